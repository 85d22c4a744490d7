//! serde's data model, cut down to the scalars, lists and maps that columns know.
//!
//! All that takes a Rust value implements [`Place`], so each sees the value in the same way.

mod serializer;

use std::fmt::Display;

use chsink_core::cause::Cause;
use chsink_core::reader::Scalar;
use serde::ser::{self, Serialize};
use serializer::Walk;

/// Why a value was not walked to its end.
#[derive(Debug, thiserror::Error)]
pub enum WalkError {
    /// A shortcut does not apply. It costs no allocation, since it may happen in every row.
    #[error("the value is of an unusual kind")]
    Unusual,
    /// The value is at fault.
    #[error("{0}")]
    Bad(Box<Cause>),
    /// Its type is.
    #[error("{0}")]
    Unlike(Box<Cause>),
}

pub type Walked<T = ()> = Result<T, WalkError>;

impl WalkError {
    #[cold]
    pub fn bad(cause: impl Display) -> Self {
        Self::Bad(Box::new(Cause::new(cause)))
    }

    #[cold]
    pub fn unlike(cause: impl Display) -> Self {
        Self::Unlike(Box::new(Cause::new(cause)))
    }

    #[cold]
    pub fn in_column(mut self, name: &str) -> Self {
        if let Self::Bad(cause) | Self::Unlike(cause) = &mut self {
            cause.column = Some(name.into());
        }
        self
    }

    pub fn into_cause(self) -> Cause {
        match self {
            Self::Bad(cause) | Self::Unlike(cause) => *cause,
            Self::Unusual => Cause::new(self),
        }
    }
}

impl ser::Error for WalkError {
    fn custom<T: Display>(message: T) -> Self {
        Self::bad(message)
    }
}

/// Where one value goes. By default it takes nothing.
pub trait Place: Sized {
    type Parts: Parts;

    fn scalar(self, _: Scalar) -> Walked {
        Err(WalkError::Unusual)
    }

    fn list(self, _len: Option<usize>) -> Walked<Self::Parts> {
        Err(WalkError::Unusual)
    }

    fn map(self, _len: Option<usize>) -> Walked<Self::Parts> {
        Err(WalkError::Unusual)
    }

    /// The place for the content of an enum's variant, which stands for a map of one entry.
    fn variant(self, _name: &'static str) -> Walked<Self> {
        Err(WalkError::Unusual)
    }

    /// A tuple, or an array of fixed length.
    #[inline(always)]
    fn tuple(self, len: usize) -> Walked<Self::Parts> {
        self.list(Some(len))
    }

    #[inline(always)]
    fn record(self, _type_name: &'static str, len: usize) -> Walked<Self::Parts> {
        self.map(Some(len))
    }

    #[inline(always)]
    fn optional<T: Serialize + ?Sized>(self, value: Option<&T>) -> Walked {
        match value {
            Some(value) => self.take(value),
            None => self.scalar(Scalar::Null),
        }
    }

    /// Whether a type with two forms, such as a UUID, should give its text.
    fn wants_text(&self) -> bool {
        true
    }

    #[inline(always)]
    fn take<T: Serialize + ?Sized>(self, value: &T) -> Walked {
        value.serialize(Walk(self))
    }
}

/// The inside of a list or a map. By default it takes nothing.
pub trait Parts: Sized {
    fn key<T: Serialize + ?Sized>(&mut self, _: &T) -> Walked {
        Err(WalkError::Unusual)
    }

    /// A list's next item, or the value of the last key.
    fn value<T: Serialize + ?Sized>(&mut self, _: &T) -> Walked {
        Err(WalkError::Unusual)
    }

    fn field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Walked {
        self.key(name)?;
        self.value(value)
    }

    /// A field that `skip_serializing_if` left out.
    fn skipped(&mut self, _name: &'static str) -> Walked {
        Ok(())
    }

    fn end(self) -> Walked {
        Ok(())
    }
}

impl Parts for () {}

/// Hands a map's key to a function. Only a scalar can be one.
pub struct Key<F>(pub F);

impl<F: FnOnce(Scalar) -> Walked> Place for Key<F> {
    type Parts = ();

    fn scalar(self, key: Scalar) -> Walked {
        if key == Scalar::Null { self.map(None) } else { self.0(key) }
    }

    fn list(self, _: Option<usize>) -> Walked {
        self.map(None)
    }

    fn map(self, _: Option<usize>) -> Walked {
        Err(WalkError::bad("a map's key must be text, bytes, a number or a bool"))
    }

    fn variant(self, _: &'static str) -> Walked<Self> {
        Err(WalkError::bad("a map's key may not be an enum's variant that holds a value"))
    }
}
