//! The reader against arrays that the Arrow crates write.
