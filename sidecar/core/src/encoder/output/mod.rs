//! A block's rows as the body of an INSERT, an Arrow export or a preview.

mod arrow;
pub mod insert;
pub mod preview;
