//! A reader's value into a column of any shape.

use super::column::{Column, Ends, push_text};
use super::values::{Rule, Unfit, quote, text};
use super::wire::put_varint;
use crate::cause::{Cause, excerpt};
use crate::reader::{Malformed, Scalar, Shape, Source, Want};
use crate::schema::Type;

/// Why a value was not taken. The column may hold a part of it, until it is truncated.
#[derive(Debug)]
pub enum Fault {
    Malformed(Malformed),
    Unfit(Box<Cause>),
}

impl From<Malformed> for Fault {
    fn from(malformed: Malformed) -> Self {
        Self::Malformed(malformed)
    }
}

impl From<Cause> for Fault {
    fn from(cause: Cause) -> Self {
        Self::Unfit(Box::new(cause))
    }
}

impl Column {
    /// Takes the next value of `source` as a row. Returns false, and adds no row, for a null that
    /// the column cannot hold.
    #[inline(always)]
    pub fn read<S: Source>(&mut self, source: &mut S) -> Result<bool, Fault> {
        let taken = match self {
            Self::Text { bytes, ends } => copy_text(bytes, ends, source),
            Self::Fixed { rule, bytes, .. } => rule.take_usual(source, bytes),
            _ => false,
        };
        if taken { Ok(true) } else { self.read_any(source) }
    }

    /// The rest of [`Self::read`]. It recurses, so it cannot be inlined as the usual cases are.
    fn read_any<S: Source>(&mut self, source: &mut S) -> Result<bool, Fault> {
        if let Self::Nullable { nulls, values } = self {
            let present = values.read_or_default(source)?;
            nulls.push((!present).into());
            return Ok(true);
        }
        let want = if let Self::Fixed { rule, .. } = self {
            rule.want()
        } else if let Self::Text { .. } = self {
            Want::Other
        } else {
            Want::Container
        };
        match (self, source.shape_for(want)) {
            (Self::Map { ends, keys, values }, Shape::List) => {
                let (mut end, pair) =
                    (ends.total(), || Cause::new("a Map's list needs [key, value] pairs"));
                source.enter()?;
                while source.next_item()? {
                    if source.shape() != Shape::List {
                        return Err(pair().into());
                    }
                    source.enter()?;
                    if !(source.next_item()? && keys.read(source)? && source.next_item()?) {
                        return Err(pair().into());
                    }
                    values.read_or_default(source)?;
                    if source.next_item()? {
                        return Err(pair().into());
                    }
                    end += 1;
                }
                ends.push(end);
            }
            (Self::Array { ends, items }, Shape::List) => {
                let mut end = ends.total();
                source.enter()?;
                while source.next_item()? {
                    items.read_or_default(source)?;
                    end += 1;
                }
                ends.push(end);
            }
            (Self::Map { ends, keys, values }, Shape::Map) => {
                let mut end = ends.total();
                source.enter()?;
                while keys.read_key(source)? {
                    values.read_or_default(source)?;
                    end += 1;
                }
                ends.push(end);
            }
            (column, Shape::Null) => return column.push(source.scalar_for(want)?),
            (column @ (Self::Text { .. } | Self::Fixed { rule: Rule::FixedString(_), .. }), _) => {
                return column.push(Scalar::Text(source.text()?));
            }
            (column, Shape::Scalar) => return column.push(source.scalar_for(want)?),
            (column, Shape::List | Shape::Map) => {
                return Err(column.wrong_shape(excerpt(source.text()?)));
            }
        }
        Ok(true)
    }

    /// Takes a map's next key as a row, or steps out of the map.
    #[inline(always)]
    fn read_key<S: Source>(&mut self, source: &mut S) -> Result<bool, Fault> {
        match (source.next_key()?, self) {
            (None, _) => return Ok(false),
            (Some(key), Self::Text { bytes, ends }) => push_text(bytes, ends, key),
            (Some(key), keys) => {
                if !keys.push(Scalar::Text(key))? {
                    return Err(Cause::new("a map's key is empty").into());
                }
            }
        }
        Ok(true)
    }

    /// Takes the next value as a row, whatever it is. Returns whether it was not null.
    #[inline(always)]
    pub fn read_or_default<S: Source>(&mut self, source: &mut S) -> Result<bool, Fault> {
        let present = self.read(source)?;
        if !present {
            self.push_defaults(1);
        }
        Ok(present)
    }

    /// Like [`Self::read`], for a value that is already in hand.
    pub fn push(&mut self, value: Scalar) -> Result<bool, Fault> {
        match (self, value) {
            (Self::Fixed { rule, bytes, of }, _) => return push_fixed(rule, bytes, of, value),
            (Self::Nullable { nulls, values }, _) => {
                let present = values.push(value)?;
                values.push_defaults((!present).into());
                nulls.push((!present).into());
            }
            (_, Scalar::Null) => return Ok(false),
            (Self::Text { bytes, ends }, _) => push_text(bytes, ends, &text(value)),
            (_, Scalar::Text([])) => return Ok(false),
            (column, _) => return Err(column.wrong_shape(quote(value))),
        }
        Ok(true)
    }

    #[cold]
    fn wrong_shape(&self, value: String) -> Fault {
        let cause = match self {
            Self::Fixed { of, .. } => return Unfit::Kind.explain(value, of).into(),
            Self::Map { .. } => "is not an object, which a Map needs",
            _ => "is not a list, which an Array needs",
        };
        Cause { value: Some(value), ..Cause::new(cause) }.into()
    }
}

/// The length comes first but is known last, and nearly always takes one byte.
#[inline(always)]
fn copy_text(bytes: &mut Vec<u8>, ends: &mut Ends, source: &mut impl Source) -> bool {
    let start = bytes.len();
    bytes.push(0);
    if !source.copy_plain_text(bytes) {
        bytes.truncate(start);
        return false;
    }
    match bytes.len() - start - 1 {
        len @ ..0x80 => bytes[start] = len as u8,
        len => widen_length(bytes, start, len),
    }
    ends.push(bytes.len());
    true
}

fn widen_length(bytes: &mut Vec<u8>, start: usize, len: usize) {
    bytes[start] = len as u8 | 0x80;
    put_varint(bytes, len >> 7);
    let text_and_rest = &mut bytes[start + 1..];
    text_and_rest.rotate_right(text_and_rest.len() - len);
}

fn push_fixed(rule: &Rule, bytes: &mut Vec<u8>, of: &Type, value: Scalar) -> Result<bool, Fault> {
    if rule.is_null(value) {
        return Ok(false);
    }
    rule.write(value, bytes).map_err(|unfit| unfit.explain(quote(value), of))?;
    Ok(true)
}
