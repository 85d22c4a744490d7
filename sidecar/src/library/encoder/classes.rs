//! Checks that the class of each field's Rust type, such as integer or text, suits its column.
//!
//! The value rules are lenient: a String column takes anything as JSON, and an integer column takes
//! digits in text. From a typed program, such a value is probably a mistake.

use chsink_core::encoder::Plan;
use chsink_core::reader::Scalar;
use chsink_core::schema::{Element, Type};
use serde::Serialize;

use super::row::CellVisitor;
use crate::library::json::Disguise;
use crate::library::walk::{PartsVisitor, ValueVisitor, WalkError, WalkResult};

/// Checks the values of the first record, and stores none of them.
pub struct RecordClassCheck<'a> {
    /// `None` lets any value pass, for a check of the names alone.
    pub plan: Option<&'a Plan>,
}

impl CellVisitor for RecordClassCheck<'_> {
    fn value<T: Serialize + ?Sized>(&mut self, column: usize, value: &T) -> WalkResult {
        let Some(plan) = self.plan else { return Ok(()) };
        match ClassCheck::new(&plan.columns()[column].plain).visit(value) {
            // A bad value is found again when it is encoded, and must not hide the later fields.
            Err(WalkError::BadValue(_) | WalkError::Unhandled) => Ok(()),
            result => result,
        }
    }

    fn absent(&mut self, _: usize) -> WalkResult {
        Ok(())
    }
}

/// Checks the class of one value against a ClickHouse type.
#[derive(Clone, Copy)]
struct ClassCheck<'a> {
    /// The type without its Nullable, or `None` for a type that takes any value.
    expected: Option<&'a Type>,
    nullable: bool,
}

impl<'a> ClassCheck<'a> {
    const ANY: Self = Self { expected: None, nullable: true };

    fn new(expected: &'a Type) -> Self {
        match expected {
            Type::Nullable(inner) => Self { nullable: true, ..Self::new(inner) },
            Type::Variant(_) | Type::Dynamic { .. } | Type::Geo(_) => Self::ANY,
            _ => Self { expected: Some(expected), nullable: false },
        }
    }

    /// Fails unless the expected type `suits` the value. `found` names the value's class in the
    /// message.
    fn require(self, found: &str, suits: impl Fn(&Type) -> bool) -> WalkResult {
        let Some(expected) = self.expected else { return Ok(()) };
        if suits(expected) {
            return Ok(());
        }
        let fix = match expected {
            _ if found == "an Option" => "make the column Nullable",
            Type::String | Type::FixedString(_) if found == "a list" => "use serde_bytes for bytes",
            _ => "change either type",
        };
        Err(WalkError::wrong_type(format_args!(
            "expected a value for {expected}, found {found}; {fix}, or use Check::Names to \
             convert it"
        )))
    }
}

fn is_text(expected: &Type) -> bool {
    matches!(expected, Type::String | Type::FixedString(_))
}

impl<'a> ValueVisitor for ClassCheck<'a> {
    type Parts = PartsCheck<'a>;

    fn scalar(self, value: Scalar) -> WalkResult {
        use Type::{BFloat16, Bool, Decimal, Enum, Float32, Float64, Int, Interval, Ipv4};
        match value {
            Scalar::Null => Ok(()),
            Scalar::Bool(_) => {
                self.require("a bool", |expected| matches!(expected, Bool | Int { bits: 8, .. }))
            }
            Scalar::Int(_) | Scalar::UInt(_) | Scalar::Number(_) => {
                self.require("an integer", |expected| {
                    expected.is_time()
                        || matches!(
                            expected,
                            Int { .. } | Decimal { .. } | Enum { .. } | Interval(_) | Ipv4
                        )
                })
            }
            Scalar::Float(_) | Scalar::Float32(_) => self.require("a float", |expected| {
                expected.is_time()
                    || matches!(expected, BFloat16 | Float32 | Float64 | Decimal { .. })
            }),
            Scalar::Bytes(_) => {
                self.require("bytes", |expected| is_text(expected) || *expected == Type::Uuid)
            }
            // Rust has no type of its own for most of these columns, and the types that crates
            // offer for them serialize as text.
            _ => self.require("text", |expected| {
                is_text(expected)
                    || expected.is_time()
                    || matches!(expected, Int { bits: 256, .. } | Decimal { .. } | Enum { .. })
                    || matches!(expected, Type::Uuid | Ipv4 | Type::Ipv6 | Type::Json(_))
            }),
        }
    }

    fn optional<T: Serialize + ?Sized>(self, value: Option<&T>) -> WalkResult {
        self.require("an Option", |_| self.nullable)?;
        value.map_or(Ok(()), |value| self.visit(value))
    }

    fn list(self, _: Option<usize>) -> WalkResult<PartsCheck<'a>> {
        match self.expected {
            Some(Type::Array(item) | Type::QBit { of: item, .. }) => {
                Ok(PartsCheck::Items(Self::new(item)))
            }
            Some(Type::Tuple(elements)) => Ok(PartsCheck::Elements(elements)),
            _ => {
                self.require("a list", |expected| matches!(expected, Type::Map(..)))?;
                Ok(PartsCheck::Any)
            }
        }
    }

    fn tuple(self, len: usize) -> WalkResult<PartsCheck<'a>> {
        match (self.expected, len) {
            (Some(Type::Ipv4), 4) | (Some(Type::Ipv6), 16) => Ok(PartsCheck::Any),
            (Some(&Type::FixedString(width)), _) if width == len => Ok(PartsCheck::Any),
            (Some(Type::Tuple(elements)), _) if elements.len() != len => {
                self.require(&format!("a tuple of {len}"), |_| false)?;
                Ok(PartsCheck::Any)
            }
            _ => self.list(Some(len)),
        }
    }

    fn map(self, _: Option<usize>) -> WalkResult<PartsCheck<'a>> {
        match self.expected {
            Some(Type::Map(key, value)) => {
                Ok(PartsCheck::Entries { keys: Self::new(key), values: Self::new(value) })
            }
            Some(Type::Tuple(elements)) => Ok(PartsCheck::Fields(elements)),
            _ => {
                let suits = |expected: &Type| matches!(expected, Type::Json(_));
                self.require("a struct or map", suits)?;
                Ok(PartsCheck::Any)
            }
        }
    }

    fn record(self, type_name: &'static str, _: usize) -> WalkResult<PartsCheck<'a>> {
        match Disguise::of(type_name) {
            Some(Disguise::Time) => {
                self.require("a time", |expected| expected.is_time() || is_text(expected))?
            }
            Some(Disguise::JsonText) => {}
            None => return self.map(None),
        }
        Ok(PartsCheck::Any)
    }

    fn variant(self, _: &'static str) -> WalkResult<Self> {
        let suits = |expected: &Type| matches!(expected, Type::Json(_) | Type::Map(..));
        self.require("an enum that holds values", suits)?;
        Ok(Self::ANY)
    }
}

/// Checks the classes of the values within a list, a map or a struct.
enum PartsCheck<'a> {
    /// Any contents pass.
    Any,
    Items(ClassCheck<'a>),
    Entries {
        keys: ClassCheck<'a>,
        values: ClassCheck<'a>,
    },
    /// The elements still to come of a Tuple that is filled by position.
    Elements(&'a [Element]),
    /// The elements of a Tuple that is filled by name.
    Fields(&'a [Element]),
}

impl PartsVisitor for PartsCheck<'_> {
    fn key<T: Serialize + ?Sized>(&mut self, key: &T) -> WalkResult {
        if let Self::Entries { keys, .. } = self { keys.visit(key) } else { Ok(()) }
    }

    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> WalkResult {
        match self {
            Self::Items(check) | Self::Entries { values: check, .. } => check.visit(value),
            Self::Elements(rest) => match rest.split_off_first() {
                Some(element) => ClassCheck::new(&element.of).visit(value),
                None => Ok(()),
            },
            Self::Any | Self::Fields(_) => Ok(()),
        }
    }

    fn field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> WalkResult {
        let Self::Fields(elements) = self else {
            self.key(name)?;
            return self.value(value);
        };
        match elements.iter().find(|element| element.name.as_deref() == Some(name)) {
            Some(element) => ClassCheck::new(&element.of).visit(value),
            None => {
                Err(WalkError::wrong_type(format_args!("the Tuple has no element named {name}")))
            }
        }
    }
}
