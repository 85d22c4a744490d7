//! A value of a request, by where it lies in the body.

use super::fields::{NumberType, RowField};
use super::wire::Extent;

/// A value that has not been taken. A list is the fields in `list` that have `number`.
#[derive(Clone, Copy)]
pub enum Value {
    Unset,
    Text(Extent),
    Name(&'static str),
    Id {
        bytes: Extent,
        len: u8,
        is_padded: bool,
    },
    Bytes(Extent),
    Bool(bool),
    Int(i64),
    UInt(u64),
    /// A number of the record itself.
    Float(f64),
    /// An attribute's number, which has the exporter's spelling wherever it goes.
    Double(f64),
    Time(u64),
    /// An index into the reader's `paths`.
    Path(usize),
    /// The AnyValues of an ArrayValue.
    Items(Extent),
    Entries {
        list: Extent,
        number: u32,
    },
    Paths {
        list: Extent,
        number: u32,
    },
    Numbers {
        list: Extent,
        number: u32,
        of: NumberType,
    },
    Objects {
        list: Extent,
        number: u32,
        fields: &'static [RowField],
    },
    /// `message` is `None` for the row itself.
    Object {
        message: Option<Extent>,
        fields: &'static [RowField],
    },
}

impl Value {
    #[inline(always)]
    pub fn of_any(body: &[u8], mut any: Extent) -> Self {
        let mut value = Self::Unset;
        while let Some(field) = any.take_field(body) {
            let found = field.found;
            value = match field.number {
                1 => Self::Text(found.content()),
                2 => Self::Bool(found.value != 0),
                3 => Self::Int(found.value as i64),
                4 => Self::Double(f64::from_bits(found.value)),
                5 => Self::Items(found.content()),
                6 => Self::Entries { list: found.content(), number: 1 },
                7 => Self::Bytes(found.content()),
                _ => value,
            };
        }
        value
    }
}
