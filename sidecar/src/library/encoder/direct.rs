//! The usual values, written straight to where they belong.
//!
//! Which bytes a value becomes is still its column's rule's to say. Anything that needs more than
//! that, a value that does not fit included, stops here with nothing decided, and is undone and
//! read by the column like any other input.

use serde::Serialize;

use crate::encoder::{Column, Rule, push_text};
use crate::library::walk::{Key, Parts, Place, Stop, Walked};
use crate::reader::Scalar;
use crate::schema::Type;
use crate::schema::varint::{put_text, put_varint};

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

    fn null(self) -> Walked {
        match self.column {
            Column::Nullable { .. } if BY_ROW => self.row.push(1),
            Column::Nullable { .. } => self.column.push_defaults(1),
            _ => return Err(Stop::Unusual),
        }
        Ok(())
    }

    /// RowBinary puts a count first, so it must be known.
    #[inline(always)]
    fn counted(self, len: Option<usize>) -> Walked<Inside<'a, BY_ROW>> {
        if BY_ROW {
            put_varint(self.row, len.ok_or(Stop::Unusual)?);
        }
        Ok(self.inside(len))
    }

    #[inline(always)]
    fn inside(self, len: Option<usize>) -> Inside<'a, BY_ROW> {
        Inside { place: self, len, keys: 0, values: 0 }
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
            (Column::Fixed { rule, bytes, of }, _) => {
                return write_fixed(rule, of, value, if BY_ROW { row } else { bytes });
            }
            (Column::Text { bytes, ends }, Scalar::Text(text) | Scalar::Bytes(text)) => {
                if BY_ROW {
                    put_text(row, text)
                } else {
                    push_text(bytes, ends, text)
                }
            }
            _ => return Err(Stop::Unusual),
        }
        Ok(())
    }

    #[inline(always)]
    fn list(self, len: Option<usize>) -> Walked<Self::Parts> {
        if matches!(self.column, Column::Array { .. }) {
            self.counted(len)
        } else {
            Err(Stop::Unusual)
        }
    }

    #[inline(always)]
    fn map(self, len: Option<usize>) -> Walked<Self::Parts> {
        if matches!(self.column, Column::Map { .. }) {
            self.counted(len)
        } else {
            Err(Stop::Unusual)
        }
    }

    #[inline(always)]
    fn tuple(self, len: usize) -> Walked<Self::Parts> {
        let place = self.present();
        match &*place.column {
            Column::Tuple(tuple) if tuple.elements.len() == len => Ok(place.inside(Some(len))),
            Column::Fixed {
                rule: rule @ (Rule::FixedString(_) | Rule::Ipv4 | Rule::Ipv6), ..
            } if rule.width() == len => Ok(place.inside(Some(len))),
            _ => place.list(Some(len)),
        }
    }

    #[inline(always)]
    fn record(self, _: &'static str, len: usize) -> Walked<Self::Parts> {
        match &*self.column {
            Column::Tuple(tuple) if tuple.names.len() == len && len > 0 => {
                Ok(self.inside(Some(len)))
            }
            _ => Err(Stop::Unusual),
        }
    }

    fn variant(self, _: &'static str) -> Walked<Self> {
        Err(Stop::Unusual)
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

/// The value's kind is known once this is inlined, so only one arm is left of it.
#[inline(always)]
fn write_fixed(rule: &Rule, of: &Type, value: Scalar, out: &mut Vec<u8>) -> Walked {
    let written = match (rule, value) {
        (Rule::Int(int), Scalar::Int(number)) => int.write_i64(number, out).is_ok(),
        (_, Scalar::UInt(number)) if matches!(of, Type::Int { bits: 64, signed: false }) => {
            out.extend_from_slice(&number.to_le_bytes());
            true
        }
        (Rule::Int(int), Scalar::UInt(number @ ..0x8000_0000_0000_0000)) => {
            int.write_i64(number.cast_signed(), out).is_ok()
        }
        (Rule::Float64, Scalar::Float(number)) => {
            out.extend_from_slice(&number.to_le_bytes());
            true
        }
        (Rule::Float32, Scalar::Float32(_))
        | (Rule::Uuid | Rule::FixedString(_), Scalar::Bytes(_)) => rule.write(value, out).is_ok(),
        // The writer gives these to the rules as digits and as text, and both must store the same.
        (_, Scalar::Float32(_) | Scalar::Bytes(_)) => false,
        _ => !rule.is_null(value) && rule.write(value, out).is_ok(),
    };
    if written { Ok(()) } else { Err(Stop::Unusual) }
}

pub struct Inside<'a, const BY_ROW: bool> {
    place: Direct<'a, BY_ROW>,
    /// What the value announced, which a faulty `Serialize` may not keep to.
    len: Option<usize>,
    keys: usize,
    values: usize,
}

impl<const BY_ROW: bool> Parts for Inside<'_, BY_ROW> {
    #[inline(always)]
    fn key<T: Serialize + ?Sized>(&mut self, key: &T) -> Walked {
        let Direct { column: Column::Map { keys, .. }, row } = &mut self.place else {
            return Err(Stop::Unusual);
        };
        if self.keys != self.values {
            return Err(Stop::Unusual);
        }
        self.keys += 1;
        Direct::<BY_ROW> { column: keys, row }.take(key)
    }

    #[inline(always)]
    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Walked {
        let Direct { column, row } = &mut self.place;
        self.values += 1;
        let column = match column {
            Column::Array { items, .. } => items,
            Column::Map { values, .. } if self.keys == self.values => values,
            Column::Tuple(tuple) => tuple.elements.get_mut(self.values - 1).ok_or(Stop::Unusual)?,
            Column::Fixed { bytes, .. } => {
                return Key(|octet: Scalar| push_octet(octet, if BY_ROW { row } else { bytes }))
                    .take(value);
            }
            _ => return Err(Stop::Unusual),
        };
        Direct::<BY_ROW> { column, row }.take(value)
    }

    #[inline(always)]
    fn field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Walked {
        match &*self.place.column {
            Column::Tuple(tuple)
                if tuple.names.get(self.values).is_some_and(|next| next == name) =>
            {
                self.value(value)
            }
            _ => Err(Stop::Unusual),
        }
    }

    #[inline(always)]
    fn end(self) -> Walked {
        let Self { place: Direct { column, row }, len, keys, values } = self;
        if len.is_some_and(|len| len != values) || keys > values {
            return Err(Stop::Unusual);
        }
        match column {
            Column::Fixed { rule: Rule::Ipv4, bytes, .. } => {
                // The octets came in network order, and ClickHouse keeps a little-endian number.
                let out = if BY_ROW { row } else { bytes };
                out.last_chunk_mut::<4>().ok_or(Stop::Unusual)?.reverse();
            }
            Column::Array { ends, .. } | Column::Map { ends, .. } if !BY_ROW => {
                ends.push(ends.total() + values);
            }
            Column::Tuple(tuple) if !BY_ROW => tuple.end_rows(1),
            _ => {}
        }
        Ok(())
    }
}

#[inline(always)]
fn push_octet(octet: Scalar, out: &mut Vec<u8>) -> Walked {
    let Scalar::Int(octet @ 0..=255) = octet else { return Err(Stop::Unusual) };
    out.push(octet as u8);
    Ok(())
}
