//! Whether a Rust type is of a class that suits its column.
//!
//! The value rules are lenient: a String column takes anything as JSON, and an integer column takes
//! digits in text. From a typed program, those are more likely mistakes than meant.

use chsink_core::encoder::Plan;
use chsink_core::reader::Scalar;
use chsink_core::schema::{Element, Type};
use serde::Serialize;

use super::row::Cells;
use crate::library::json::Disguise;
use crate::library::walk::{Parts, Place, WalkError, Walked};

/// Looks at a first record, and keeps nothing of it. Without a plan it lets any value pass.
pub struct Classes<'a>(pub Option<&'a Plan>);

impl Cells for Classes<'_> {
    fn value<T: Serialize + ?Sized>(&mut self, column: usize, value: &T) -> Walked {
        let Some(plan) = self.0 else { return Ok(()) };
        match Class::of(&plan.columns()[column].plain).take(value) {
            // A bad value is found again when it is encoded, and must not hide the later fields.
            Err(WalkError::Bad(_) | WalkError::Unusual) => Ok(()),
            walked => walked,
        }
    }

    fn absent(&mut self, _: usize) -> Walked {
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Class<'a> {
    /// `None` for a type that takes any value.
    of: Option<&'a Type>,
    nullable: bool,
}

impl<'a> Class<'a> {
    const ANY: Self = Self { of: None, nullable: true };

    fn of(of: &'a Type) -> Self {
        match of {
            Type::Nullable(of) => Self { nullable: true, ..Self::of(of) },
            Type::Variant(_) | Type::Dynamic { .. } | Type::Geo(_) => Self::ANY,
            _ => Self { of: Some(of), nullable: false },
        }
    }

    fn require(self, found: &str, suits: impl Fn(&Type) -> bool) -> Walked {
        let Some(of) = self.of.filter(|of| !suits(of)) else { return Ok(()) };
        let fix = match of {
            _ if found == "an Option" => "make the column Nullable",
            Type::String | Type::FixedString(_) if found == "a list" => "use serde_bytes for bytes",
            _ => "change either type",
        };
        Err(WalkError::unlike(format_args!(
            "expected a value for {of}, found {found}; {fix}, or use Check::Names to convert it"
        )))
    }
}

fn is_time(of: &Type) -> bool {
    use Type::{Date, Date32, DateTime, DateTime64, Time, Time64};
    matches!(of, Date | Date32 | DateTime { .. } | DateTime64 { .. } | Time | Time64 { .. })
}

fn is_text(of: &Type) -> bool {
    matches!(of, Type::String | Type::FixedString(_))
}

impl<'a> Place for Class<'a> {
    type Parts = Inside<'a>;

    fn scalar(self, value: Scalar) -> Walked {
        use Type::{BFloat16, Bool, Decimal, Enum, Float32, Float64, Int, Interval, Ipv4};
        match value {
            Scalar::Null => Ok(()),
            Scalar::Bool(_) => {
                self.require("a bool", |of| matches!(of, Bool | Int { bits: 8, .. }))
            }
            Scalar::Int(_) | Scalar::UInt(_) | Scalar::Number(_) => {
                self.require("an integer", |of| {
                    is_time(of)
                        || matches!(
                            of,
                            Int { .. } | Decimal { .. } | Enum { .. } | Interval(_) | Ipv4
                        )
                })
            }
            Scalar::Float(_) | Scalar::Float32(_) => self.require("a float", |of| {
                is_time(of) || matches!(of, BFloat16 | Float32 | Float64 | Decimal { .. })
            }),
            Scalar::Bytes(_) => self.require("bytes", |of| is_text(of) || *of == Type::Uuid),
            // Rust has no type of its own for most of these, and those of crates give text.
            _ => self.require("text", |of| {
                is_text(of)
                    || is_time(of)
                    || matches!(of, Int { bits: 256, .. } | Decimal { .. } | Enum { .. })
                    || matches!(of, Type::Uuid | Ipv4 | Type::Ipv6 | Type::Json(_))
            }),
        }
    }

    fn optional<T: Serialize + ?Sized>(self, value: Option<&T>) -> Walked {
        self.require("an Option", |_| self.nullable)?;
        value.map_or(Ok(()), |value| self.take(value))
    }

    fn list(self, _: Option<usize>) -> Walked<Inside<'a>> {
        match self.of {
            Some(Type::Array(of) | Type::QBit { of, .. }) => Ok(Inside::Items(Self::of(of))),
            Some(Type::Tuple(elements)) => Ok(Inside::Elements(elements)),
            _ => self.require("a list", |of| matches!(of, Type::Map(..))).map(|()| Inside::Any),
        }
    }

    fn tuple(self, len: usize) -> Walked<Inside<'a>> {
        match (self.of, len) {
            (Some(Type::Ipv4), 4) | (Some(Type::Ipv6), 16) => Ok(Inside::Any),
            (Some(&Type::FixedString(width)), _) if width == len => Ok(Inside::Any),
            (Some(Type::Tuple(elements)), _) if elements.len() != len => {
                self.require(&format!("a tuple of {len}"), |_| false).map(|()| Inside::Any)
            }
            _ => self.list(Some(len)),
        }
    }

    fn map(self, _: Option<usize>) -> Walked<Inside<'a>> {
        match self.of {
            Some(Type::Map(key, value)) => Ok(Inside::Entries(Self::of(key), Self::of(value))),
            Some(Type::Tuple(elements)) => Ok(Inside::Fields(elements)),
            _ => {
                let suits = |of: &Type| matches!(of, Type::Json(_));
                self.require("a struct or map", suits).map(|()| Inside::Any)
            }
        }
    }

    fn record(self, type_name: &'static str, _: usize) -> Walked<Inside<'a>> {
        match Disguise::of(type_name) {
            Some(Disguise::Time) => self.require("a time", |of| is_time(of) || is_text(of))?,
            Some(Disguise::JsonText) => {}
            None => return self.map(None),
        }
        Ok(Inside::Any)
    }

    fn variant(self, _: &'static str) -> Walked<Self> {
        let suits = |of: &Type| matches!(of, Type::Json(_) | Type::Map(..));
        self.require("an enum that holds values", suits).map(|()| Self::ANY)
    }
}

enum Inside<'a> {
    Any,
    Items(Class<'a>),
    Entries(Class<'a>, Class<'a>),
    /// Those of a Tuple that are still to come.
    Elements(&'a [Element]),
    Fields(&'a [Element]),
}

impl Parts for Inside<'_> {
    fn key<T: Serialize + ?Sized>(&mut self, key: &T) -> Walked {
        if let Self::Entries(keys, _) = self { keys.take(key) } else { Ok(()) }
    }

    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Walked {
        match self {
            Self::Items(class) | Self::Entries(_, class) => class.take(value),
            Self::Elements(rest) => {
                rest.split_off_first().map_or(Ok(()), |next| Class::of(&next.of).take(value))
            }
            Self::Any | Self::Fields(_) => Ok(()),
        }
    }

    fn field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Walked {
        let Self::Fields(elements) = self else {
            return self.key(name).and_then(|()| self.value(value));
        };
        match elements.iter().find(|element| element.name.as_deref() == Some(name)) {
            Some(element) => Class::of(&element.of).take(value),
            None => Err(WalkError::unlike(format_args!("the Tuple has no element named {name}"))),
        }
    }
}
