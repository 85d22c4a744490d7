//! Reads a value from a source into a column of any type.
//!
//! The methods that return a `bool` in a `Result` give false for a null, unless they say otherwise.

use super::scalar_source::ScalarSource;
use super::{Column, Ends, push_text};
use crate::cause::{Cause, excerpt};
use crate::encoder::values::{Rule, Unfit, quote, text};
use crate::growth;
use crate::reader::{Framing, Malformed, Scalar, Shape, Source, Want, json};
use crate::schema::Type;

const NOT_A_LIST: &str = "is not a list, which an Array needs";

/// Why a value was not taken. The column may hold a part of the value until it is truncated.
#[derive(Debug)]
pub enum FillError {
    /// The input's syntax is broken, so the rest of the record cannot be read.
    Malformed(Malformed),
    /// The value is well formed but does not fit the column.
    Unfit(Box<Cause>),
}

impl FillError {
    pub fn into_cause(self) -> Cause {
        match self {
            Self::Malformed(malformed) => Cause::new(malformed),
            Self::Unfit(cause) => *cause,
        }
    }
}

impl From<Malformed> for FillError {
    fn from(malformed: Malformed) -> Self {
        Self::Malformed(malformed)
    }
}

impl From<Cause> for FillError {
    fn from(cause: Cause) -> Self {
        Self::Unfit(Box::new(cause))
    }
}

impl Column {
    /// Takes the next value of `source` as a row. Returns false, and adds no row, for a null that
    /// the column cannot hold.
    #[inline(always)]
    pub fn read<S: Source>(&mut self, source: &mut S) -> Result<bool, FillError> {
        if self.take_fast(source) { Ok(true) } else { self.read_rest(source) }
    }

    /// The fast path: takes a value that is in its commonest form and fits. For any other value it
    /// takes nothing and returns false.
    #[inline(always)]
    pub fn take_fast<S: Source>(&mut self, source: &mut S) -> bool {
        match self {
            _ if S::IS_JSON => source.take_json(|json| self.json_shortcut()(self, json)),
            Self::Text { bytes, ends } => copy_text(bytes, ends, source),
            Self::Fixed { rule, bytes, .. } => rule.take_fast(source, bytes),
            Self::Nullable { nulls, values } => values.take_present(nulls, source),
            _ => false,
        }
    }

    /// [`Self::take_fast`], for the values of a Nullable column whose null map is `nulls`.
    #[inline(never)]
    fn take_present<S: Source>(&mut self, nulls: &mut Vec<u8>, source: &mut S) -> bool {
        let taken = self.take_fast(source);
        if taken {
            nulls.push(0);
        }
        taken
    }

    /// [`Self::read`], for a value that [`Self::take_fast`] has left.
    #[inline(always)]
    pub fn read_rest<S: Source>(&mut self, source: &mut S) -> Result<bool, FillError> {
        match self {
            Self::Array { .. } | Self::Map { .. } | Self::Tuple(_) => self.read_container(source),
            _ => self.read_any(source),
        }
    }

    #[inline(never)]
    fn read_any<S: Source>(&mut self, source: &mut S) -> Result<bool, FillError> {
        match self {
            Self::Fixed { rule: Rule::FixedString(_), .. } | Self::Text { .. } => {
                return self.read_text(source);
            }
            Self::Fixed { rule, bytes, value_type } => {
                return read_fixed(rule, bytes, value_type, source);
            }
            Self::Nullable { nulls, values } => {
                let present = values.read_any(source)?;
                if !present {
                    values.pad(1)?;
                }
                nulls.push((!present).into());
            }
            Self::Variant(variant) => variant.read(source)?,
            _ => return self.read_container(source),
        }
        Ok(true)
    }

    fn read_text(&mut self, source: &mut impl Source) -> Result<bool, FillError> {
        match source.shape_for(Want::Other) {
            Shape::Null => self.push(source.scalar_for(Want::Other)?),
            _ => self.push(Scalar::Text(source.text()?)),
        }
    }

    #[inline(never)]
    fn read_container<S: Source>(&mut self, source: &mut S) -> Result<bool, FillError> {
        match (self, source.shape_for(Want::Container)) {
            (_, Shape::Null) => return Ok(source.skip().map(|()| false)?),
            (Self::Array { ends, items }, Shape::List) => {
                ends.push(ends.total() + items.read_items(source)?)
            }
            (Self::Array { ends, items }, Shape::Map) => match &mut **items {
                Self::Tuple(tuple) if !tuple.names.is_empty() => {
                    ends.push(ends.total() + tuple.read_lists(source)?)
                }
                _ => return Err(unfit(source.text()?, NOT_A_LIST)),
            },
            (Self::Vector { dimension, items }, Shape::List) => {
                if items.read_items(source)? != *dimension {
                    return Err(Cause::new(format!(
                        "the QBit needs a list of {dimension} numbers"
                    ))
                    .into());
                }
            }
            (Self::Map { ends, keys, values }, Shape::Map) => {
                ends.push(ends.total() + read_entries(keys, values, source)?)
            }
            (Self::Map { ends, keys, values }, Shape::List) => {
                ends.push(ends.total() + read_pairs(keys, values, source)?)
            }
            (Self::Tuple(tuple), Shape::List) => tuple.read_list(source)?,
            (Self::Tuple(tuple), Shape::Map) => tuple.read_map(source)?,
            (Self::Json(json), shape) => return json.read(shape, source),
            (column, Shape::Scalar) => match source.scalar_for(Want::Container)? {
                Scalar::Null | Scalar::Text([]) | Scalar::Bytes([]) => return Ok(false),
                value => return Err(column.wrong_shape(quote(value))),
            },
            (column, _) => return Err(column.wrong_shape(excerpt(source.text()?))),
        }
        Ok(true)
    }

    /// Takes each item of a list as a row, and counts them.
    #[inline(never)]
    fn read_items(&mut self, source: &mut impl Source) -> Result<usize, FillError> {
        let mut count = 0;
        let item_bytes = self.item_bytes();
        source.enter()?;
        while source.next_item()? {
            growth::take(item_bytes)?;
            self.read_or_default(source)?;
            count += 1;
        }
        Ok(count)
    }

    /// Takes a map's next key as a row. At the map's end it steps out and returns false.
    #[inline(always)]
    fn read_key<S: Source>(&mut self, source: &mut S) -> Result<bool, FillError> {
        match (source.next_key()?, self) {
            (None, _) => return Ok(false),
            (Some(key), Self::Text { bytes, ends }) => push_text(bytes, ends, key),
            (Some(key), keys) => keys.push_key(key)?,
        }
        Ok(true)
    }

    /// [`Self::read_key`], for a source whose keys are typed values instead of text.
    fn read_typed_key<S: Source>(&mut self, source: &mut S) -> Result<bool, FillError> {
        if !source.next_item()? {
            return Ok(false);
        }
        if !self.read(source)? {
            return Err(Cause::new("a map's key is empty").into());
        }
        Ok(source.next_item()?)
    }

    /// Adds a key that was given as text. A key that is a list or an object is written as JSON.
    fn push_key(&mut self, key: &[u8]) -> Result<(), FillError> {
        let present = match self {
            Self::Array { .. } | Self::Map { .. } | Self::Tuple(_) => {
                from_json(key, |reader| self.read_any(reader))?
            }
            _ => self.push(Scalar::Text(key))?,
        };
        if present { Ok(()) } else { Err(Cause::new("a map's key is empty").into()) }
    }

    /// Takes the next value as a row, with the type's default in place of a null that the column
    /// cannot hold. Returns false if it added the default.
    #[inline(always)]
    pub fn read_or_default<S: Source>(&mut self, source: &mut S) -> Result<bool, FillError> {
        if self.take_fast(source) { Ok(true) } else { self.read_rest_or_default(source) }
    }

    /// [`Self::read_or_default`], for a value that [`Self::take_fast`] has left.
    #[inline(always)]
    pub fn read_rest_or_default<S: Source>(&mut self, source: &mut S) -> Result<bool, FillError> {
        let present = self.read_rest(source)?;
        if !present {
            self.pad(1)?;
        }
        Ok(present)
    }

    /// [`Self::read`], for a scalar that the caller already has.
    pub fn push(&mut self, value: Scalar) -> Result<bool, FillError> {
        match (self, value) {
            (Self::Fixed { rule, bytes, value_type }, _) => {
                push_fixed(rule, bytes, value_type, value)
            }
            (Self::Text { .. }, Scalar::Null) => Ok(false),
            (Self::Text { bytes, ends }, _) => {
                push_text(bytes, ends, &text(value));
                Ok(true)
            }
            (column, _) => column.read_any(&mut ScalarSource::new(value)),
        }
    }

    #[cold]
    fn wrong_shape(&self, value: String) -> FillError {
        let cause = match self {
            Self::Map { .. } => "is not an object, which a Map needs",
            Self::Tuple(_) => "is not a list or an object, which a Tuple needs",
            _ => NOT_A_LIST,
        };
        Cause { value: Some(value), ..Cause::new(cause) }.into()
    }
}

/// The error for a `value` that does not fit. `cause` continues a sentence that begins with the
/// value.
#[cold]
pub fn unfit(value: &[u8], cause: &str) -> FillError {
    Cause { value: Some(excerpt(value)), ..Cause::new(cause) }.into()
}

/// Calls `read` on the single JSON value that `text` holds. Broken JSON there is reported as an
/// unfit value, because the record that `text` came from is still well formed.
pub fn from_json<'a, T>(
    text: &'a [u8],
    read: impl FnOnce(&mut json::JsonReader<'a>) -> Result<T, FillError>,
) -> Result<T, FillError> {
    let mut reader = json::JsonReader::new(text, Framing::Stream);
    match read(&mut reader) {
        Err(FillError::Malformed(malformed)) => {
            Err(unfit(text, &format!("cannot be read: {malformed}")))
        }
        Ok(_) if !text.iter().skip(reader.offset()).all(u8::is_ascii_whitespace) => {
            Err(unfit(text, "goes on after its JSON value"))
        }
        other => other,
    }
}

/// Takes each entry of a map as a row of `keys` and of `values`, and counts them.
#[inline(never)]
fn read_entries(
    keys: &mut Column,
    values: &mut Column,
    source: &mut impl Source,
) -> Result<usize, FillError> {
    let mut count = 0;
    let typed = source.has_typed_keys();
    let entry_bytes = keys.item_bytes() + values.item_bytes();
    source.enter()?;
    while if typed { keys.read_typed_key(source)? } else { keys.read_key(source)? } {
        growth::take(entry_bytes)?;
        values.read_or_default(source)?;
        count += 1;
    }
    Ok(count)
}

/// [`read_entries`], for a map that is given as a list of `[key, value]` pairs.
fn read_pairs(
    keys: &mut Column,
    values: &mut Column,
    source: &mut impl Source,
) -> Result<usize, FillError> {
    let require = |is_pair: bool| {
        if is_pair {
            Ok(())
        } else {
            let cause = Cause::new("a Map needs an object, or a list of [key, value] pairs");
            Err(FillError::from(cause))
        }
    };
    let mut count = 0;
    source.enter()?;
    while source.next_item()? {
        growth::take(keys.item_bytes() + values.item_bytes())?;
        require(source.shape() == Shape::List)?;
        source.enter()?;
        require(source.next_item()? && keys.read(source)? && source.next_item()?)?;
        values.read_or_default(source)?;
        require(!source.next_item()?)?;
        count += 1;
    }
    Ok(count)
}

fn read_fixed(
    rule: &Rule,
    bytes: &mut Vec<u8>,
    value_type: &Type,
    source: &mut impl Source,
) -> Result<bool, FillError> {
    // Arrow has no integers wider than 64 bits, so ClickHouse writes them as fixed-size binary.
    if let Rule::Int(int) = rule
        && int.width() > size_of::<u64>()
        && let Some(little_endian) = source.fixed_binary(int.width())
    {
        bytes.extend_from_slice(little_endian);
        return Ok(true);
    }
    let want = rule.want();
    match source.shape_for(want) {
        Shape::Null | Shape::Scalar => {
            push_fixed(rule, bytes, value_type, source.scalar_for(want)?)
        }
        Shape::List | Shape::Map => {
            Err(Unfit::Kind.explain(excerpt(source.text()?), value_type).into())
        }
    }
}

#[inline(always)]
fn copy_text(bytes: &mut Vec<u8>, ends: &mut Ends, source: &mut impl Source) -> bool {
    let taken = source.copy_plain_text(bytes);
    if taken {
        ends.push(bytes.len());
    }
    taken
}

fn push_fixed(
    rule: &Rule,
    bytes: &mut Vec<u8>,
    value_type: &Type,
    value: Scalar,
) -> Result<bool, FillError> {
    if rule.is_null(value) {
        return Ok(false);
    }
    if let Rule::FixedString(len) = rule {
        growth::take(len.saturating_sub(text(value).len()))?;
    }
    rule.write(value, bytes).map_err(|unfit| unfit.explain(quote(value), value_type))?;
    Ok(true)
}
