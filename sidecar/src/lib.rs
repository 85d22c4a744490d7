//! chsink.
