//! The cursor that every format offers to the columns.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use super::inference::ValueKind;
use super::json::{JsonMembers, Rest};
use super::{Format, KnownKey, MAX_DEPTH, ShortKey, Ticks};
use crate::cause::Cause;
use crate::schema::varint::put_text;

/// What kind of value comes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Null,
    Scalar,
    List,
    Map,
}

/// A value that holds no others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar<'a> {
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float(f64),
    /// Not widened to `Float`, because its shortest digits are not those of the equal `f64`.
    Float32(f32),
    /// A number as decimal text, so that no digit is lost before the column's type is known.
    /// Binary formats offer their decimals and wide integers in this form too.
    Number(&'a [u8]),
    /// A string. One from a binary format need not be UTF-8.
    Text(&'a [u8]),
    /// Bytes that the format declares to be binary. A UUID or IPv6 column takes sixteen of them in
    /// network order; other columns take them as they take text.
    Bytes(&'a [u8]),
    /// Days since 1970.
    Date(i64),
    /// The time since 1970 in UTC.
    Instant(Ticks),
    /// A time of day, or a duration.
    Clock(Ticks),
    /// An integer for a time column, from a format whose own times count microseconds but are not
    /// marked as times.
    Unitless(i64),
}

impl Scalar<'_> {
    /// Whether this is a NaN without quotes, which is what pandas writes for a missing value.
    #[inline(always)]
    pub fn is_nan(self) -> bool {
        match self {
            Self::Float(number) => number.is_nan(),
            Self::Float32(number) => number.is_nan(),
            Self::Number(text) => text == b"NaN",
            _ => false,
        }
    }

    /// The whole number that this is or spells, if it is exactly one.
    pub fn whole_number(self) -> Option<i128> {
        // Beyond 2^53 a float may stand for another number than the one that was written.
        let exact =
            |float: f64| (float.fract() == 0.0 && float.abs() < 9e15).then_some(float as i128);
        match self {
            Self::Int(number) | Self::Unitless(number) => Some(number.into()),
            Self::UInt(number) => Some(number.into()),
            Self::Float(number) => exact(number),
            Self::Float32(number) => exact(number.into()),
            Self::Number(text) | Self::Text(text) => {
                let text = str::from_utf8(text).ok()?.trim();
                text.parse().ok().or_else(|| exact(text.parse().ok()?))
            }
            _ => None,
        }
    }
}

/// The kind of column that takes the next value. Some formats cannot be read without this: a YSON
/// string may be a decimal, and a CSV cell a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    Integer,
    Float,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Bool,
    Uuid,
    Date,
    DateTime,
    Clock,
    /// An Array, Map, Tuple or JSON.
    Container,
    /// A Variant none of whose members takes a list.
    Variant,
    Other,
}

/// What a format may hold in a form of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoded {
    List,
    /// Its JSON is GeoJSON.
    Geometry,
}

/// A fact about a record that is not one of its fields. A column takes one with `from: $name`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meta {
    TableIndex,
    RowIndex,
    RangeIndex,
    GroupIndex,
    Operation,
    Weight,
    EmitTimestamp,
}

/// Integers or floats that lie side by side, as they do in a column of the type `of`.
pub struct Numbers<'a> {
    pub of: crate::schema::Type,
    pub bytes: &'a [u8],
    /// A byte for each number: 1 if it is null, and 0 if not. Empty if no number is null.
    pub nulls: Vec<u8>,
}

/// Why a record cannot be read. The hot path returns it, so it holds no text; a reader that has
/// more to say does so in [`Records::explain`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("the record is not a JSON object")]
    NotAnObject,
    #[error("invalid JSON: expected a value")]
    Value,
    #[error("invalid JSON: expected a field name in double quotes, then ':'")]
    Key,
    #[error("invalid JSON: expected ',' or '}}'")]
    ObjectEnd,
    #[error("invalid JSON: expected ',' or ']'")]
    ListEnd,
    #[error("invalid JSON: a string is not closed on its line")]
    String,
    #[error("invalid JSON: a string holds an unknown escape")]
    Escape,
    #[error("invalid JSON: a number is misspelt")]
    Number,
    #[error("the record nests more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("the record is not UTF-8; save the file as UTF-8, or set `invalidUtf8: Replace`")]
    NotUtf8,
    #[error("the value has no list at the path of `recordsAt`; correct either, and send it again")]
    NoRecords,
    #[error(transparent)]
    Literal(#[from] super::literal::LiteralError),
    #[error(transparent)]
    Values(#[from] super::values::ValuesError),
    #[error(transparent)]
    Binary(#[from] super::binary::BinaryError),
    #[error(transparent)]
    Csv(#[from] super::csv::CsvError),
    #[error(transparent)]
    Arrow(#[from] super::arrow::ArrowError),
    #[error(transparent)]
    Otlp(#[from] super::otlp::OtlpError),
    #[error(transparent)]
    Yson(#[from] super::yson::YsonError),
}

/// A cursor over the values of one record.
pub trait Source {
    /// A position that [`Self::rewind`] can come back to.
    type Mark: Copy;
    /// Whether the reader's shortcuts for values are [`Self::take_json`] and
    /// [`Self::take_members`].
    const IS_JSON: bool = false;

    /// Looks at the next value without taking it.
    fn shape(&mut self) -> Shape;
    /// Takes a null or a scalar.
    fn scalar(&mut self) -> Result<Scalar<'_>, Malformed>;
    /// Takes any value: text as it is, anything else as its JSON text.
    fn text(&mut self) -> Result<&[u8], Malformed>;
    /// Takes any value and drops it.
    fn skip(&mut self) -> Result<(), Malformed>;
    /// Steps into a list or a map.
    fn enter(&mut self) -> Result<(), Malformed>;
    /// Moves to a list's next item. If there is none, steps out of the list and returns false.
    fn next_item(&mut self) -> Result<bool, Malformed>;
    /// Takes a map's next key. If there is none, steps out of the map and returns `None`.
    fn next_key(&mut self) -> Result<Option<&[u8]>, Malformed>;
    /// Marks the start of the next value. The mark holds while the list or map around it is open.
    fn mark(&self) -> Self::Mark;
    /// Goes back to a mark, so that the value there can be read again.
    fn rewind(&mut self, mark: Self::Mark);

    /// [`Self::skip`], for a format whose values do not say how long they are.
    #[inline(always)]
    fn skip_by_walking(&mut self) -> Result<(), Malformed> {
        match self.shape() {
            Shape::Null | Shape::Scalar => drop(self.scalar()?),
            Shape::List => {
                self.enter()?;
                while self.next_item()? {
                    self.skip()?;
                }
            }
            Shape::Map => {
                self.enter()?;
                while self.next_key()?.is_some() {
                    self.skip()?;
                }
            }
        }
        Ok(())
    }
    /// Whether the next value is empty text that its writer means as NULL, if the column has that.
    /// It need not be taken then.
    fn is_blank(&self) -> bool {
        false
    }
    /// Takes the next value if its type is binary of exactly this many bytes.
    fn fixed_binary(&mut self, _: usize) -> Option<&[u8]> {
        None
    }
    /// [`Self::shape`], for a column of this kind.
    fn shape_for(&mut self, _: Want) -> Shape {
        self.shape()
    }
    /// [`Self::scalar`], for a column of this kind.
    fn scalar_for(&mut self, _: Want) -> Result<Scalar<'_>, Malformed> {
        self.scalar()
    }
    /// The ClickHouse type of the next value, where the format gives one. A Variant or Dynamic
    /// column stores the value under that type.
    fn declared_type(&mut self) -> Option<&str> {
        None
    }

    /// The kind of column that the next value needs, where the format says more than its value does.
    fn declared_kind(&mut self) -> Option<ValueKind> {
        let is_scalar = self.shape() == Shape::Scalar;
        self.declared_type().filter(|_| is_scalar).and_then(ValueKind::of_declared)
    }
    /// Takes the next value if it is a `kind` in a form of the format's own, and returns it as JSON.
    fn take_encoded(&mut self, _kind: Encoded) -> Option<Vec<u8>> {
        None
    }
    /// Whether the next value, if it is a time, counts a clock's reading and not an instant.
    fn is_clock_reading(&self) -> bool {
        false
    }

    /// Whether the next value is a map that can be read as a list of its keys and values in turn,
    /// so that the keys need not be text.
    fn has_typed_keys(&mut self) -> bool {
        false
    }

    // Shortcuts for the commonest cases. Each may decline any input by returning false or `None`.
    // It has then taken nothing, and the caller falls back on the methods above.

    /// Takes a map's next key if it is short.
    fn short_key(&mut self) -> Option<ShortKey> {
        None
    }
    /// Takes a map's next key if it equals the given key.
    fn key_is(&mut self, _: &KnownKey) -> bool {
        false
    }
    /// Steps out of a map that has no more keys.
    fn leave_map(&mut self) -> bool {
        false
    }
    /// Hands `take` the JSON text from the next value on. `take` reads that value, which may nest
    /// one deep at most, and returns the text after it.
    fn take_json(&mut self, _take: impl FnOnce(Rest) -> Option<Rest>) -> bool {
        false
    }
    /// Hands `take` the open map's remaining members as JSON text. `take` reads as many keys and
    /// values as it can; the values may nest one deep at most.
    fn take_members<T>(&mut self, _take: impl FnOnce(&mut JsonMembers) -> T) -> Option<T> {
        None
    }
    /// Takes text that needs no decoding.
    fn plain_text(&mut self) -> Option<&[u8]> {
        None
    }
    /// Takes text that needs no decoding, and appends its length and its bytes to `out`.
    fn copy_plain_text(&mut self, out: &mut Vec<u8>) -> bool {
        self.plain_text().map(|text| put_text(out, text)).is_some()
    }
    /// Takes a map whose values are all wanted as text, and returns how many entries it has. `put` gets each
    /// key and value as [`put_text_within`](crate::schema::varint::put_text_within) takes them.
    fn take_text_entries(
        &mut self,
        _put: impl FnMut((&[u8], usize), (&[u8], usize)),
    ) -> Option<Result<usize, Malformed>> {
        None
    }
    /// Takes a whole number.
    fn integer(&mut self) -> Option<i64> {
        None
    }
    /// Takes a number, as the nearest `f64`.
    fn float(&mut self) -> Option<f64> {
        None
    }
}

/// A cursor over the records of one body. A broken record costs only itself.
pub trait Records: Source {
    /// Whether the format keeps its records in columns, and so offers [runs](Self::run).
    const IN_COLUMNS: bool = false;

    /// Moves to the start of the next record, which must then be read whole as a map. Returns false
    /// if there are no more records.
    fn begin(&mut self) -> bool;
    /// Ends the record, given how reading it went. Returns the record's span and whether the record
    /// is sound. The caller checks the span's length against `maxRecordBytes`.
    fn end(&mut self, read: Result<(), Malformed>) -> (Range<usize>, Result<(), Malformed>);
    /// Asked after the last record: why the body is cut short or cannot be read further, or `None`
    /// if it ended properly. An unfinished body is refused as a whole.
    fn unfinished(&self) -> Option<String>;
    /// How many lines come before the record that just ended. A format without lines counts
    /// records.
    fn lines_before(&mut self, span: &Range<usize>) -> u64;
    /// Makes the record that just ended a body of its own, which reads the same. Dead letters are
    /// kept in this form.
    fn alone(&mut self, span: Range<usize>) -> io::Result<(Format, Cow<'_, [u8]>)>;

    /// A fact about the record that is being read or just ended. Null if the format lacks that
    /// fact.
    fn meta(&self, _: Meta) -> Scalar<'_> {
        Scalar::Null
    }
    /// How many rows were passed over so far, since all their cells are empty. They are no records.
    fn empty_rows(&self) -> usize {
        0
    }
    /// Says what is wrong with the record that just ended.
    fn explain(&self, malformed: Malformed) -> Cause {
        Cause::new(malformed)
    }

    /// About how many more bytes the record that just ended takes [alone](Self::alone).
    fn growth_alone(&self, _span: &Range<usize>) -> usize {
        0
    }

    // A format that keeps its records in columns lets a run of them be read one field at a time.
    // The run's first record has begun, and its keys are taken as usual.

    /// How many records, starting with the current one, have the same fields and fit the limits.
    fn run(&self, _max_records: usize, _max_bytes: usize) -> usize {
        0
    }
    /// Goes to a field's value in the record at `offset` of the run. `field` is the mark of that
    /// field in the run's first record.
    fn visit(&mut self, _field: Self::Mark, _offset: usize) {}
    /// The next `count` values of the field whose key was just taken, if they are plain numbers.
    fn numbers(&self, _count: usize) -> Option<Numbers<'_>> {
        None
    }
    /// Ends the run, of which `count` records were read.
    fn end_run(&mut self, _count: usize) {}

    /// Passes over the record that has begun, and returns what [`Self::end`] does.
    fn skip_record(&mut self) -> (Range<usize>, Result<(), Malformed>) {
        let read =
            if self.shape() == Shape::Map { self.skip() } else { Err(Malformed::NotAnObject) };
        self.end(read)
    }
}
