//! The fast path, which writes common values straight to a column or to the RowBinary body.
//!
//! The column's [`Rule`] still decides which bytes a value becomes. Nothing here rejects a row. A
//! value that needs more work, or that does not fit, only ends the walk with an error. The caller
//! then undoes what was written, and has the column read the value like any other input.

use chsink_core::encoder::{Column, Ends, Rule, push_text, stored_uuid};
use chsink_core::reader::Scalar;
use chsink_core::schema::varint::{put_text, put_varint};
use serde::Serialize;

use crate::library::walk::{PartsVisitor, ValueVisitor, WalkError, WalkResult};

/// Writes one value. With `ROW_BINARY`, the value goes to `body` as RowBinary, and `column` only
/// gives its type. Otherwise the value goes into `column`.
pub struct ValueWriter<'a, const ROW_BINARY: bool> {
    pub column: &'a mut Column,
    pub body: &'a mut Vec<u8>,
}

impl<'a, const ROW_BINARY: bool> ValueWriter<'a, ROW_BINARY> {
    /// For a Nullable column, writes the flag that says "not null", and returns the writer for the
    /// inner column. Any other column is left as it is.
    #[inline(always)]
    fn not_null(self) -> Self {
        let Self { column, body } = self;
        match column {
            Column::Nullable { nulls, values } => {
                if ROW_BINARY { &mut *body } else { nulls }.push(0);
                Self { column: values, body }
            }
            column => Self { column, body },
        }
    }

    #[inline(always)]
    fn null(self) -> WalkResult {
        match self.column {
            Column::Nullable { .. } if ROW_BINARY => self.body.push(1),
            Column::Nullable { .. } => self.column.push_defaults(1),
            _ => return Err(WalkError::Unhandled),
        }
        Ok(())
    }

    /// Writes one of the commonest pairs of value and column, and returns whether it did. Once this is
    /// inlined the variant of `value` is known, so the compiler keeps only the arms for that variant. It
    /// leaves growing `body`, or a column of fixed width, to [`Self::write_rare`].
    #[inline(always)]
    fn write_common(&mut self, value: Scalar) -> bool {
        match (&mut *self.column, value) {
            (Column::Text { .. }, Scalar::Text(text) | Scalar::Bytes(text)) if ROW_BINARY => {
                return put_short_text(text, self.body);
            }
            (Column::Text { bytes, ends, .. }, Scalar::Text(text) | Scalar::Bytes(text)) => {
                push_text(bytes, ends, text)
            }
            (Column::Fixed { rule, bytes, .. }, _) => {
                return write_fixed(rule, value, if ROW_BINARY { self.body } else { bytes });
            }
            _ => return false,
        }
        true
    }

    /// Writes any other scalar. It is a function of its own so that a struct's `serialize` stays small
    /// enough to be inlined.
    #[cold]
    #[inline(never)]
    fn write_rare(self, value: Scalar) -> WalkResult {
        if matches!(value, Scalar::Null) {
            return self.null();
        }
        let mut present = self.not_null();
        if present.write_common(value) {
            return Ok(());
        }
        let Self { column, body } = present;
        match (column, value) {
            (Column::Text { .. }, Scalar::Text(text) | Scalar::Bytes(text)) if ROW_BINARY => {
                put_text(body, text)
            }
            (Column::Fixed { rule, bytes, .. }, _) => {
                let out = if ROW_BINARY { body } else { bytes };
                out.reserve(size_of::<u128>());
                require(write_fixed(rule, value, out) || write_fixed_by_rule(rule, value, out))?;
            }
            _ => return Err(WalkError::Unhandled),
        }
        Ok(())
    }
}

impl<'a, const ROW_BINARY: bool> ValueVisitor for ValueWriter<'a, ROW_BINARY> {
    type Parts = PartsWriter<'a, ROW_BINARY>;

    #[inline(always)]
    fn scalar(mut self, value: Scalar) -> WalkResult {
        if self.write_common(value) { Ok(()) } else { self.write_rare(value) }
    }

    #[inline(always)]
    fn optional<T: Serialize + ?Sized>(self, value: Option<&T>) -> WalkResult {
        match value {
            Some(value) => self.not_null().visit(value),
            None => self.null(),
        }
    }

    #[inline(always)]
    fn list(self, len: Option<usize>) -> WalkResult<Self::Parts> {
        let Column::Array { ends, items } = self.column else { return Err(WalkError::Unhandled) };
        PartsWriter::counted(PartsTarget::Array { ends, items }, len, self.body)
    }

    #[inline(always)]
    fn map(self, len: Option<usize>) -> WalkResult<Self::Parts> {
        let Column::Map { ends, keys, values } = self.column else {
            return Err(WalkError::Unhandled);
        };
        PartsWriter::counted(PartsTarget::Map { ends, keys, values }, len, self.body)
    }

    #[inline(always)]
    fn tuple(self, len: usize) -> WalkResult<Self::Parts> {
        let Self { column, body } = self.not_null();
        let container = match column {
            Column::Fixed { rule, bytes, .. } => match rule {
                _ if rule.width() != len => return Err(WalkError::Unhandled),
                Rule::Ipv4 => PartsTarget::Ipv4 { bytes, bits: 0 },
                Rule::FixedString(_) | Rule::Ipv6 => PartsTarget::Octets(bytes),
                _ => return Err(WalkError::Unhandled),
            },
            Column::Tuple(tuple) => {
                require(tuple.elements.len() == len)?;
                PartsTarget::Tuple {
                    names: &[],
                    elements: &mut tuple.elements,
                    rows: &mut tuple.rows,
                }
            }
            _ => return Self { column, body }.list(Some(len)),
        };
        Ok(PartsWriter::new(container, Some(len), body))
    }

    #[inline(always)]
    fn record(self, type_name: &'static str, len: usize) -> WalkResult<Self::Parts> {
        let Column::Tuple(tuple) = self.column else { return Err(WalkError::Unhandled) };
        let writer = StructWriter {
            names: &tuple.names,
            columns: &mut tuple.elements,
            rows: &mut tuple.rows,
            body: self.body,
        };
        writer.record(type_name, len)
    }

    /// Asks for the bytes of a UUID or an IP address, which saves printing and parsing its text.
    #[inline(always)]
    fn wants_text(&self) -> bool {
        let column = match &*self.column {
            Column::Nullable { values, .. } => values,
            column => column,
        };
        !matches!(column, Column::Fixed { rule: Rule::Uuid | Rule::Ipv4 | Rule::Ipv6, .. })
    }
}

/// Writes a struct that has a field for each of `columns`, in order: a whole row, or the value of a
/// named Tuple.
pub struct StructWriter<'a, const ROW_BINARY: bool> {
    pub names: &'a [String],
    pub columns: &'a mut [Column],
    /// The number of rows in `columns`. It goes up by one, unless the struct is written as
    /// RowBinary.
    pub rows: &'a mut usize,
    pub body: &'a mut Vec<u8>,
}

impl<'a, const ROW_BINARY: bool> ValueVisitor for StructWriter<'a, ROW_BINARY> {
    type Parts = PartsWriter<'a, ROW_BINARY>;

    #[inline(always)]
    fn record(self, _: &'static str, len: usize) -> WalkResult<Self::Parts> {
        let Self { names, columns, rows, body } = self;
        require(len > 0 && names.len() == len && columns.len() == len)?;
        Ok(PartsWriter::new(PartsTarget::Tuple { names, elements: columns, rows }, Some(len), body))
    }
}

/// Leaves the fast path unless `condition` holds.
#[inline(always)]
fn require(condition: bool) -> WalkResult {
    if condition { Ok(()) } else { Err(WalkError::Unhandled) }
}

/// Writes a common value of fixed width, and returns whether it did.
#[inline(always)]
fn write_fixed(rule: &Rule, value: Scalar, out: &mut Vec<u8>) -> bool {
    match (rule, value) {
        (Rule::Int(int), Scalar::Int(number)) => int.put_i64(number, out).is_some(),
        (Rule::Int(int), Scalar::UInt(number)) => int.put_u64(number, out).is_some(),
        (Rule::Time(time), Scalar::Int(count)) => time.write_count(count, out).is_some(),
        (Rule::Float64, Scalar::Float(number)) => put(&number.to_le_bytes(), out),
        (Rule::Bool, Scalar::Bool(flag)) => put(&[flag.into()], out),
        (Rule::Uuid, Scalar::Bytes(bytes)) if let Ok(bytes) = bytes.try_into() => {
            put(&stored_uuid(bytes).to_le_bytes(), out)
        }
        _ => false,
    }
}

/// Appends `bytes`, unless `out` would have to grow. Returns whether it did.
#[inline(always)]
fn put(bytes: &[u8], out: &mut Vec<u8>) -> bool {
    let has_room = bytes.len() <= out.capacity() - out.len();
    if has_room {
        out.extend_from_slice(bytes);
    }
    has_room
}

/// Appends a text whose length takes one byte, unless `out` would have to grow. Returns whether it did.
#[inline(always)]
fn put_short_text(text: &[u8], out: &mut Vec<u8>) -> bool {
    let fits = text.len() < 0x80 && text.len() < out.capacity() - out.len();
    fits && put(&[text.len() as u8], out) && put(text, out)
}

/// Whether `number` may lie halfway between two values of a narrower float. Its shortest digits,
/// which the writer sends, then lie to one side, and so may round the other way.
fn may_be_a_tie(number: f64) -> bool {
    // A tie has at most one bit more than an `f32`, whose mantissa is 29 bits shorter.
    number.to_bits().trailing_zeros() >= 28
}

/// Writes the rarer values of fixed width, and returns whether it could.
fn write_fixed_by_rule(rule: &Rule, value: Scalar, out: &mut Vec<u8>) -> bool {
    match (rule, value) {
        (Rule::Time(time), Scalar::Text(text)) if time.write_iso(text, out).is_some() => true,
        (Rule::Float32, Scalar::Float32(_))
        | (Rule::Uuid | Rule::FixedString(_), Scalar::Bytes(_)) => rule.write(value, out).is_ok(),
        // Through JSON, an `f32` reaches the rules as digits and bytes reach them as text. These go
        // that way too, so that the encoder stores the same as the writer.
        (_, Scalar::Float32(_) | Scalar::Bytes(_)) => false,
        (Rule::Float32 | Rule::BFloat16, Scalar::Float(number)) if may_be_a_tie(number) => false,
        _ => !rule.is_null(value) && rule.write(value, out).is_ok(),
    }
}

/// Writes the contents of a list, a tuple, a map or a struct.
pub struct PartsWriter<'a, const ROW_BINARY: bool> {
    container: PartsTarget<'a>,
    body: &'a mut Vec<u8>,
    /// The length that the value announced. A faulty `Serialize` may give more or fewer parts.
    len: Option<usize>,
    keys_seen: usize,
    values_seen: usize,
}

/// Where the parts of a compound value go. The variant is known where the methods of
/// [`PartsWriter`] are inlined, so it is not tested again for each part.
enum PartsTarget<'a> {
    Array {
        ends: &'a mut Ends,
        items: &'a mut Column,
    },
    Map {
        ends: &'a mut Ends,
        keys: &'a mut Column,
        values: &'a mut Column,
    },
    Tuple {
        names: &'a [String],
        elements: &'a mut [Column],
        rows: &'a mut usize,
    },
    /// A FixedString or an IPv6 address, given as an array of bytes.
    Octets(&'a mut Vec<u8>),
    /// An IPv4 address, given as four bytes. They gather in `bits`, to be stored in reverse order.
    Ipv4 {
        bytes: &'a mut Vec<u8>,
        bits: u32,
    },
}

impl<'a, const ROW_BINARY: bool> PartsWriter<'a, ROW_BINARY> {
    #[inline(always)]
    fn new(container: PartsTarget<'a>, len: Option<usize>, body: &'a mut Vec<u8>) -> Self {
        Self { container, body, len, keys_seen: 0, values_seen: 0 }
    }

    /// Begins an Array or a Map. RowBinary starts those with their length, so it needs `len`.
    #[inline(always)]
    fn counted(
        container: PartsTarget<'a>,
        len: Option<usize>,
        body: &'a mut Vec<u8>,
    ) -> WalkResult<Self> {
        if ROW_BINARY {
            put_varint(body, len.ok_or(WalkError::Unhandled)?);
        }
        Ok(Self::new(container, len, body))
    }
}

impl<const ROW_BINARY: bool> PartsVisitor for PartsWriter<'_, ROW_BINARY> {
    #[inline(always)]
    fn key<T: Serialize + ?Sized>(&mut self, key: &T) -> WalkResult {
        let PartsTarget::Map { keys, .. } = &mut self.container else {
            return Err(WalkError::Unhandled);
        };
        require(self.keys_seen == self.values_seen)?;
        self.keys_seen += 1;
        ValueWriter::<ROW_BINARY> { column: keys, body: self.body }.visit(key)
    }

    #[inline(always)]
    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> WalkResult {
        let body = &mut *self.body;
        let index = self.values_seen;
        self.values_seen += 1;
        let column = match &mut self.container {
            PartsTarget::Array { items, .. } => items,
            PartsTarget::Map { values, .. } if self.keys_seen == self.values_seen => values,
            PartsTarget::Map { .. } => return Err(WalkError::Unhandled),
            PartsTarget::Tuple { elements, .. } => {
                elements.get_mut(index).ok_or(WalkError::Unhandled)?
            }
            PartsTarget::Octets(bytes) => {
                return OctetVisitor(|octet| if ROW_BINARY { body } else { bytes }.push(octet))
                    .visit(value);
            }
            PartsTarget::Ipv4 { bits, .. } => {
                return OctetVisitor(|octet| *bits = *bits << 8 | u32::from(octet)).visit(value);
            }
        };
        ValueWriter::<ROW_BINARY> { column, body }.visit(value)
    }

    #[inline(always)]
    fn field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> WalkResult {
        let PartsTarget::Tuple { names, elements, .. } = &mut self.container else {
            return Err(WalkError::Unhandled);
        };
        let index = self.values_seen;
        let (expected, column) =
            names.get(index).zip(elements.get_mut(index)).ok_or(WalkError::Unhandled)?;
        require(expected == name)?;
        self.values_seen += 1;
        ValueWriter::<ROW_BINARY> { column, body: self.body }.visit(value)
    }

    fn skipped(&mut self, _: &'static str) -> WalkResult {
        Err(WalkError::Unhandled)
    }

    #[inline(always)]
    fn end(self) -> WalkResult {
        let Self { container, body, len, keys_seen, values_seen } = self;
        require(len.is_none_or(|len| len == values_seen) && keys_seen <= values_seen)?;
        match container {
            PartsTarget::Ipv4 { bytes, bits } => {
                if ROW_BINARY { body } else { bytes }.extend_from_slice(&bits.to_le_bytes());
            }
            _ if ROW_BINARY => {}
            PartsTarget::Array { ends, .. } | PartsTarget::Map { ends, .. } => {
                ends.push(ends.total() + values_seen);
            }
            PartsTarget::Tuple { rows, .. } => *rows += 1,
            PartsTarget::Octets(_) => {}
        }
        Ok(())
    }
}

/// Hands an integer from 0 to 255 to a function, as a byte.
struct OctetVisitor<F>(F);

impl<F: FnOnce(u8)> ValueVisitor for OctetVisitor<F> {
    type Parts = ();

    #[inline(always)]
    fn scalar(self, value: Scalar) -> WalkResult {
        let Scalar::Int(octet @ 0..=255) = value else { return Err(WalkError::Unhandled) };
        self.0(octet as u8);
        Ok(())
    }
}
