//! Reads a value from a source into a column of any type.
//!
//! The methods that return a `bool` in a `Result` give false for a null, unless they say otherwise.

use super::scalar_source::ScalarSource;
use super::{Column, Ends, pairs, postgres_list, push_text};
use crate::cause::{Cause, excerpt};
use crate::encoder::values::{Rule, quote, text};
use crate::growth;
use crate::reader::{Encoded, Framing, Malformed, Scalar, Shape, Source, Want, json};
use crate::schema::varint::put_text_within;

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
            _ if self.hides_values() => false,
            Self::Text { bytes, ends, .. } => copy_text(bytes, ends, source),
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
            Self::Fixed { .. } => return self.read_fixed(source),
            Self::Nullable { nulls, values } => {
                let present = !source.is_blank() && values.read_any(source)?;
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
        if source.shape_for(Want::Other) != Shape::Null {
            let start = source.mark();
            match source.text()? {
                // Only the scalar says whether this had quotes.
                b"NaN" => source.rewind(start),
                text => return self.push(Scalar::Text(text)),
            }
        }
        self.push(source.scalar_for(Want::Other)?)
    }

    fn read_fixed(&mut self, source: &mut impl Source) -> Result<bool, FillError> {
        let Self::Fixed { rule, bytes, .. } = self else { return Ok(false) };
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
            Shape::Scalar if source.is_clock_reading() => {
                self.push_clock_reading(source.scalar_for(want)?)
            }
            Shape::Null | Shape::Scalar => self.push(source.scalar_for(want)?),
            Shape::List | Shape::Map => self.read_wrapped(want, source),
        }
    }

    /// [`Self::push`], for which a time is what the clocks of the column's zone show.
    fn push_clock_reading(&mut self, value: Scalar) -> Result<bool, FillError> {
        if let Self::Fixed { rule: Rule::Time(time), bytes, value_type, null_values } = self
            && !null_values.has(value)
            && let Some(written) = time.write_clock_reading(value, bytes)
        {
            written.map_err(|unfit| unfit.explain(quote(value), value_type))?;
            return Ok(true);
        }
        self.push(value)
    }

    #[inline(never)]
    fn read_container<S: Source>(&mut self, source: &mut S) -> Result<bool, FillError> {
        if !S::IS_JSON
            && let Some(json) = self.encoded_kind().and_then(|kind| source.take_encoded(kind))
        {
            return from_json(&json, |reader| self.read_container(reader));
        }
        let shape = source.shape_for(Want::Container);
        if shape == Shape::Map && self.geo().is_some() && self.read_geojson(source)? {
            return Ok(true);
        }
        match (self, shape) {
            (_, Shape::Null) => return Ok(source.skip().map(|()| false)?),
            (Self::Array { ends, items }, Shape::List) => {
                ends.push(ends.total() + items.read_items(source)?)
            }
            (Self::Array { ends, items }, Shape::Map) => match &mut **items {
                Self::Tuple(tuple) if !tuple.names.is_empty() => {
                    ends.push(ends.total() + tuple.read_lists(source)?)
                }
                _ => match source.text()? {
                    // Lua has one type for lists and objects.
                    b"{}" => ends.push(ends.total()),
                    text => return Err(unfit(text, NOT_A_LIST)),
                },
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
                ends.push(ends.total() + pairs::read(keys, values, source)?)
            }
            (Self::Tuple(tuple), Shape::List) => tuple.read_list(source)?,
            (Self::Tuple(tuple), Shape::Map) => tuple.read_map(source)?,
            (Self::Json(json), Shape::Map | Shape::List) => return json.read(shape, source),
            (column, Shape::Scalar) => {
                return column.push_for_container(source.scalar_for(Want::Container)?);
            }
            (column, _) => return Err(column.wrong_shape(excerpt(source.text()?))),
        }
        Ok(true)
    }

    /// What the column takes in a form of a format's own.
    #[inline(always)]
    fn encoded_kind(&self) -> Option<Encoded> {
        match self.geo() {
            Some(_) => Some(Encoded::Geometry),
            None => matches!(self, Self::Array { .. }).then_some(Encoded::List),
        }
    }

    /// Takes a scalar where a list or an object belongs. It may be a null, or text that holds one.
    #[inline(never)]
    fn push_for_container(&mut self, value: Scalar) -> Result<bool, FillError> {
        let is_listed = self.null_values().is_some_and(|it| it.has_for_container(value));
        match (self, value) {
            (_, Scalar::Null | Scalar::Text([]) | Scalar::Bytes([])) => Ok(false),
            _ if is_listed || value.is_nan() => Ok(false),
            (Self::Json(json), _) => json.read(Shape::Scalar, &mut ScalarSource::new(value)),
            (
                column @ (Self::Array { .. } | Self::Vector { .. }),
                Scalar::Text(text) | Scalar::Bytes(text),
            ) if let Some(json) = postgres_list::as_json(text) => {
                from_json(&json, |reader| column.read_container(reader))
            }
            (column, _) => Err(column.wrong_shape(quote(value))),
        }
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
            (Some(key), Self::Text { bytes, ends, .. }) => push_text(bytes, ends, key),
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
            (Self::Fixed { null_values, .. } | Self::Text { null_values, .. }, _)
                if null_values.has(value) =>
            {
                Ok(false)
            }
            (Self::Fixed { rule, .. }, _) if rule.is_null(value) => Ok(false),
            (Self::Fixed { rule, bytes, value_type, .. }, _) => {
                if let Rule::FixedString(len) = rule {
                    growth::take(len.saturating_sub(text(value).len()))?;
                }
                rule.write(value, bytes)
                    .map_err(|unfit| unfit.explain(quote(value), value_type))?;
                Ok(true)
            }
            (Self::Text { .. }, _) if value == Scalar::Null || value.is_nan() => Ok(false),
            (Self::Text { bytes, ends, .. }, _) => {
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
    let entry_bytes = keys.item_bytes() + values.item_bytes();
    if let Some(count) = copy_text_entries(keys, values, source).transpose()? {
        growth::take(count * entry_bytes)?;
        return Ok(count);
    }
    let mut count = 0;
    let typed = source.has_typed_keys();
    source.enter()?;
    while if typed { keys.read_typed_key(source)? } else { keys.read_key(source)? } {
        growth::take(entry_bytes)?;
        values.read_or_default(source)?;
        count += 1;
    }
    Ok(count)
}

/// The fast path of [`read_entries`], for a map of texts.
#[inline(always)]
fn copy_text_entries(
    keys: &mut Column,
    values: &mut Column,
    source: &mut impl Source,
) -> Option<Result<usize, Malformed>> {
    let hides_values = values.hides_values();
    let (
        Column::Text { bytes: key_bytes, ends: key_ends, .. },
        Column::Text { bytes, ends, .. },
        false,
    ) = (keys, values, hides_values)
    else {
        return None;
    };
    source.take_text_entries(
        #[inline(always)]
        |(key, key_len), (value, len)| {
            put_text_within(key_bytes, key, key_len);
            key_ends.push(key_bytes.len());
            put_text_within(bytes, value, len);
            ends.push(bytes.len());
        },
    )
}

#[inline(always)]
fn copy_text(bytes: &mut Vec<u8>, ends: &mut Ends, source: &mut impl Source) -> bool {
    let taken = source.copy_plain_text(bytes);
    if taken {
        ends.push(bytes.len());
    }
    taken
}
