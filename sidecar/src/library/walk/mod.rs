//! Walks a `Serialize` value as the scalars, lists and maps that columns know.
//!
//! Everything in the library that reads a Rust value implements [`ValueVisitor`], which is serde's
//! data model cut down to those three. So the writer and the encoder see a value in the same way.

mod serializer;

use std::fmt::Display;

use chsink_core::cause::Cause;
use chsink_core::reader::Scalar;
use serde::ser::{self, Serialize};
use serializer::Walker;

/// Why a value was not walked to its end.
#[derive(Debug, thiserror::Error)]
pub enum WalkError {
    /// The visitor does not handle this value, so the caller must take a slower path. This error
    /// allocates nothing, since it may happen in every row.
    #[error("the value is of an unusual kind")]
    Unhandled,
    /// The value is at fault. Another value of the same Rust type may pass.
    #[error("{0}")]
    BadValue(Box<Cause>),
    /// The value's Rust type, or the names of its fields, do not suit the columns.
    #[error("{0}")]
    WrongType(Box<Cause>),
}

pub type WalkResult<T = ()> = Result<T, WalkError>;

impl WalkError {
    #[cold]
    pub fn bad(cause: impl Display) -> Self {
        Self::BadValue(Box::new(Cause::new(cause)))
    }

    #[cold]
    pub fn wrong_type(cause: impl Display) -> Self {
        Self::WrongType(Box::new(Cause::new(cause)))
    }

    /// Names the column that is at fault.
    #[cold]
    pub fn in_column(mut self, name: &str) -> Self {
        if let Self::BadValue(cause) | Self::WrongType(cause) = &mut self {
            cause.column = Some(name.into());
        }
        self
    }

    pub fn into_cause(self) -> Cause {
        match self {
            Self::BadValue(cause) | Self::WrongType(cause) => *cause,
            Self::Unhandled => Cause::new(self),
        }
    }
}

impl ser::Error for WalkError {
    fn custom<T: Display>(message: T) -> Self {
        Self::bad(message)
    }
}

/// Receives one value, through the method for the value's shape. A shape that the visitor does not
/// implement gives [`WalkError::Unhandled`].
pub trait ValueVisitor: Sized {
    /// Receives the contents of a list, a tuple, a map or a struct.
    type Parts: PartsVisitor;

    fn scalar(self, _: Scalar) -> WalkResult {
        Err(WalkError::Unhandled)
    }

    fn list(self, _len: Option<usize>) -> WalkResult<Self::Parts> {
        Err(WalkError::Unhandled)
    }

    fn map(self, _len: Option<usize>) -> WalkResult<Self::Parts> {
        Err(WalkError::Unhandled)
    }

    /// Begins an enum's variant that holds values, which stands for a map of one entry. Returns the
    /// visitor for that entry's value.
    fn variant(self, _name: &'static str) -> WalkResult<Self> {
        Err(WalkError::Unhandled)
    }

    /// Begins a tuple, or an array of fixed length.
    #[inline(always)]
    fn tuple(self, len: usize) -> WalkResult<Self::Parts> {
        self.list(Some(len))
    }

    /// Begins a struct with named fields. `len` does not count the fields that are skipped.
    #[inline(always)]
    fn record(self, _type_name: &'static str, len: usize) -> WalkResult<Self::Parts> {
        self.map(Some(len))
    }

    #[inline(always)]
    fn optional<T: Serialize + ?Sized>(self, value: Option<&T>) -> WalkResult {
        match value {
            Some(value) => self.visit(value),
            None => self.scalar(Scalar::Null),
        }
    }

    /// Whether a type with two forms, such as a UUID, should give its text.
    fn wants_text(&self) -> bool {
        true
    }

    /// Walks `value` with this visitor.
    #[inline(always)]
    fn visit<T: Serialize + ?Sized>(self, value: &T) -> WalkResult {
        value.serialize(Walker(self))
    }
}

/// Receives the items of a list, the entries of a map or the fields of a struct. By default a key
/// or a value gives [`WalkError::Unhandled`].
pub trait PartsVisitor: Sized {
    fn key<T: Serialize + ?Sized>(&mut self, _: &T) -> WalkResult {
        Err(WalkError::Unhandled)
    }

    /// Receives a list's next item, or the value of the last key.
    fn value<T: Serialize + ?Sized>(&mut self, _: &T) -> WalkResult {
        Err(WalkError::Unhandled)
    }

    fn field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> WalkResult {
        self.key(name)?;
        self.value(value)
    }

    /// Receives the name of a field that `skip_serializing_if` left out.
    fn skipped(&mut self, _name: &'static str) -> WalkResult {
        Ok(())
    }

    fn end(self) -> WalkResult {
        Ok(())
    }
}

/// For a visitor that takes only scalars.
impl PartsVisitor for () {}

/// Hands a map's key to a function. A key must be a scalar other than null.
pub struct KeyVisitor<F>(pub F);

impl<F: FnOnce(Scalar) -> WalkResult> ValueVisitor for KeyVisitor<F> {
    type Parts = ();

    fn scalar(self, key: Scalar) -> WalkResult {
        if key == Scalar::Null { Err(invalid_key()) } else { self.0(key) }
    }

    fn list(self, _: Option<usize>) -> WalkResult {
        Err(invalid_key())
    }

    fn map(self, _: Option<usize>) -> WalkResult {
        Err(invalid_key())
    }

    fn variant(self, _: &'static str) -> WalkResult<Self> {
        Err(WalkError::bad("a map's key may not be an enum's variant that holds a value"))
    }
}

#[cold]
fn invalid_key() -> WalkError {
    WalkError::bad("a map's key must be text, bytes, a number or a bool")
}
