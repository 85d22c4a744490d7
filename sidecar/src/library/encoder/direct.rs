//! The usual values, written straight to where they belong.
//!
//! Which bytes a value becomes is still its column's rule's to say. Anything that needs more than
//! that, a value that does not fit included, stops here with nothing decided, and is undone and
//! read by the column like any other input.

use chsink_core::encoder::{Column, Ends, Rule, push_text, stored_uuid};
use chsink_core::reader::Scalar;
use chsink_core::schema::varint::{put_text, put_varint};
use serde::Serialize;

use crate::library::walk::{Parts, Place, WalkError, Walked};

/// With `BY_ROW`, a value goes to `row` as RowBinary, and the column only guides it. Otherwise it
/// goes into the column.
pub struct Direct<'a, const BY_ROW: bool> {
    pub column: &'a mut Column,
    pub row: &'a mut Vec<u8>,
}

impl<'a, const BY_ROW: bool> Direct<'a, BY_ROW> {
    /// Steps into a Nullable, for a value that is not null.
    #[inline(always)]
    fn present(self) -> Self {
        let Self { column, row } = self;
        match column {
            Column::Nullable { nulls, values } => {
                if BY_ROW { &mut *row } else { nulls }.push(0);
                Self { column: values, row }
            }
            column => Self { column, row },
        }
    }

    #[inline(always)]
    fn null(self) -> Walked {
        match self.column {
            Column::Nullable { .. } if BY_ROW => self.row.push(1),
            Column::Nullable { .. } => self.column.push_defaults(1),
            _ => return Err(WalkError::Unusual),
        }
        Ok(())
    }
}

impl<'a, const BY_ROW: bool> Place for Direct<'a, BY_ROW> {
    type Parts = Inside<'a, BY_ROW>;

    #[inline(always)]
    fn scalar(self, value: Scalar) -> Walked {
        if matches!(value, Scalar::Null) {
            return self.null();
        }
        let Self { column, row } = self.present();
        match (column, value) {
            (Column::Fixed { rule, bytes, .. }, _) => {
                return write_fixed(rule, value, if BY_ROW { row } else { bytes });
            }
            (Column::Text { bytes, ends }, Scalar::Text(text) | Scalar::Bytes(text)) => {
                if BY_ROW {
                    put_text(row, text)
                } else {
                    push_text(bytes, ends, text)
                }
            }
            _ => return Err(WalkError::Unusual),
        }
        Ok(())
    }

    #[inline(always)]
    fn list(self, len: Option<usize>) -> Walked<Self::Parts> {
        let Column::Array { ends, items } = self.column else { return Err(WalkError::Unusual) };
        Inside::counted(Container::Array { ends, items }, len, self.row)
    }

    #[inline(always)]
    fn map(self, len: Option<usize>) -> Walked<Self::Parts> {
        let Column::Map { ends, keys, values } = self.column else {
            return Err(WalkError::Unusual);
        };
        Inside::counted(Container::Map { ends, keys, values }, len, self.row)
    }

    #[inline(always)]
    fn tuple(self, len: usize) -> Walked<Self::Parts> {
        let Self { column, row } = self.present();
        let of = match column {
            Column::Fixed { rule, bytes, .. } => match rule {
                _ if rule.width() != len => return Err(WalkError::Unusual),
                Rule::Ipv4 => Container::Ipv4 { bytes, bits: 0 },
                Rule::FixedString(_) | Rule::Ipv6 => Container::Octets(bytes),
                _ => return Err(WalkError::Unusual),
            },
            Column::Tuple(tuple) => {
                usual(tuple.elements.len() == len)?;
                let (elements, rows) = (&mut tuple.elements, &mut tuple.rows);
                Container::Tuple { names: &[], elements, rows }
            }
            _ => return Self { column, row }.list(Some(len)),
        };
        Ok(Inside::new(of, Some(len), row))
    }

    #[inline(always)]
    fn record(self, type_name: &'static str, len: usize) -> Walked<Self::Parts> {
        let Column::Tuple(tuple) = self.column else { return Err(WalkError::Unusual) };
        let (names, elements, rows) = (&tuple.names, &mut tuple.elements, &mut tuple.rows);
        Record { names, columns: elements, rows, row: self.row }.record(type_name, len)
    }

    /// The compact forms save printing an address only to parse it.
    #[inline(always)]
    fn wants_text(&self) -> bool {
        let column = match &*self.column {
            Column::Nullable { values, .. } => values,
            column => column,
        };
        !matches!(column, Column::Fixed { rule: Rule::Uuid | Rule::Ipv4 | Rule::Ipv6, .. })
    }
}

/// A struct with a field for each of these columns, in order.
pub struct Record<'a, const BY_ROW: bool> {
    pub names: &'a [String],
    pub columns: &'a mut [Column],
    /// It counts the struct, if that goes into the columns.
    pub rows: &'a mut usize,
    pub row: &'a mut Vec<u8>,
}

impl<'a, const BY_ROW: bool> Place for Record<'a, BY_ROW> {
    type Parts = Inside<'a, BY_ROW>;

    #[inline(always)]
    fn record(self, _: &'static str, len: usize) -> Walked<Self::Parts> {
        let Self { names, columns, rows, row } = self;
        usual(len > 0 && names.len() == len && columns.len() == len)?;
        Ok(Inside::new(Container::Tuple { names, elements: columns, rows }, Some(len), row))
    }
}

#[inline(always)]
fn usual(is: bool) -> Walked {
    if is { Ok(()) } else { Err(WalkError::Unusual) }
}

/// The value's kind is known once this is inlined, so only one arm is left of it.
#[inline(always)]
fn write_fixed(rule: &Rule, value: Scalar, out: &mut Vec<u8>) -> Walked {
    usual(match (rule, value) {
        (Rule::Int(int), Scalar::Int(number)) => int.write_i64(number, out).is_ok(),
        (Rule::Int(int), Scalar::UInt(number)) => int.write_u64(number, out).is_ok(),
        (Rule::Time(time), Scalar::Int(count)) if time.write_count(count, out).is_some() => true,
        (Rule::Float64, Scalar::Float(number)) => {
            out.extend_from_slice(&number.to_le_bytes());
            true
        }
        (Rule::Bool, Scalar::Bool(flag)) => {
            out.push(flag.into());
            true
        }
        (Rule::Uuid, Scalar::Bytes(bytes)) if let Ok(bytes) = bytes.try_into() => {
            out.extend_from_slice(&stored_uuid(bytes).to_le_bytes());
            true
        }
        _ => write_any(rule, value, out),
    })
}

/// It is kept apart, so that the usual cases are small enough for a struct's `serialize` to inline.
#[cold]
#[inline(never)]
fn write_any(rule: &Rule, value: Scalar, out: &mut Vec<u8>) -> bool {
    match (rule, value) {
        (Rule::Time(time), Scalar::Text(text)) if time.write_iso(text, out).is_some() => true,
        (Rule::Float32, Scalar::Float32(_))
        | (Rule::Uuid | Rule::FixedString(_), Scalar::Bytes(_)) => rule.write(value, out).is_ok(),
        // The writer gives these to the rules as digits and as text, and both must store the same.
        (_, Scalar::Float32(_) | Scalar::Bytes(_)) => false,
        _ => !rule.is_null(value) && rule.write(value, out).is_ok(),
    }
}

pub struct Inside<'a, const BY_ROW: bool> {
    of: Container<'a>,
    row: &'a mut Vec<u8>,
    /// What the value announced, which a faulty `Serialize` may not keep to.
    len: Option<usize>,
    keys: usize,
    values: usize,
}

/// Its variant is known where the methods are inlined, so no value has to look at it again.
enum Container<'a> {
    Array { ends: &'a mut Ends, items: &'a mut Column },
    Map { ends: &'a mut Ends, keys: &'a mut Column, values: &'a mut Column },
    Tuple { names: &'a [String], elements: &'a mut [Column], rows: &'a mut usize },
    Octets(&'a mut Vec<u8>),
    Ipv4 { bytes: &'a mut Vec<u8>, bits: u32 },
}

impl<'a, const BY_ROW: bool> Inside<'a, BY_ROW> {
    #[inline(always)]
    fn new(of: Container<'a>, len: Option<usize>, row: &'a mut Vec<u8>) -> Self {
        Self { of, row, len, keys: 0, values: 0 }
    }

    /// RowBinary puts a count first, so it must be known.
    #[inline(always)]
    fn counted(of: Container<'a>, len: Option<usize>, row: &'a mut Vec<u8>) -> Walked<Self> {
        if BY_ROW {
            put_varint(row, len.ok_or(WalkError::Unusual)?);
        }
        Ok(Self::new(of, len, row))
    }
}

impl<const BY_ROW: bool> Parts for Inside<'_, BY_ROW> {
    #[inline(always)]
    fn key<T: Serialize + ?Sized>(&mut self, key: &T) -> Walked {
        let Container::Map { keys, .. } = &mut self.of else { return Err(WalkError::Unusual) };
        usual(self.keys == self.values)?;
        self.keys += 1;
        Direct::<BY_ROW> { column: keys, row: self.row }.take(key)
    }

    #[inline(always)]
    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Walked {
        let (row, at) = (&mut *self.row, self.values);
        self.values += 1;
        let column = match &mut self.of {
            Container::Array { items, .. } => items,
            Container::Map { values, .. } if self.keys == self.values => values,
            Container::Map { .. } => return Err(WalkError::Unusual),
            Container::Tuple { elements, .. } => elements.get_mut(at).ok_or(WalkError::Unusual)?,
            Container::Octets(bytes) => {
                return Octet(|octet| if BY_ROW { row } else { bytes }.push(octet)).take(value);
            }
            Container::Ipv4 { bits, .. } => {
                return Octet(|octet| *bits = *bits << 8 | u32::from(octet)).take(value);
            }
        };
        Direct::<BY_ROW> { column, row }.take(value)
    }

    #[inline(always)]
    fn field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Walked {
        let Container::Tuple { names, elements, .. } = &mut self.of else {
            return Err(WalkError::Unusual);
        };
        let (expected, column) =
            names.get(self.values).zip(elements.get_mut(self.values)).ok_or(WalkError::Unusual)?;
        usual(expected == name)?;
        self.values += 1;
        Direct::<BY_ROW> { column, row: self.row }.take(value)
    }

    fn skipped(&mut self, _: &'static str) -> Walked {
        Err(WalkError::Unusual)
    }

    #[inline(always)]
    fn end(self) -> Walked {
        let Self { of, row, len, keys, values } = self;
        usual(len.is_none_or(|len| len == values) && keys <= values)?;
        match of {
            Container::Ipv4 { bytes, bits } => {
                if BY_ROW { row } else { bytes }.extend_from_slice(&bits.to_le_bytes());
            }
            _ if BY_ROW => {}
            Container::Array { ends, .. } | Container::Map { ends, .. } => {
                ends.push(ends.total() + values);
            }
            Container::Tuple { rows, .. } => *rows += 1,
            Container::Octets(_) => {}
        }
        Ok(())
    }
}

/// Hands a byte to a function.
struct Octet<F>(F);

impl<F: FnOnce(u8)> Place for Octet<F> {
    type Parts = ();

    #[inline(always)]
    fn scalar(self, value: Scalar) -> Walked {
        let Scalar::Int(octet @ 0..=255) = value else { return Err(WalkError::Unusual) };
        self.0(octet as u8);
        Ok(())
    }
}
