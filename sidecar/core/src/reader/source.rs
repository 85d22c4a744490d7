//! The cursor that every format offers to the columns.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use super::json::{JsonMembers, Rest};
use super::{Format, KnownKey, MAX_DEPTH, ShortKey};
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
    /// It is kept apart because its shortest digits are not those of the `f64` that equals it.
    Float32(f32),
    /// A number as decimal text, so that no digit is lost before the column's type is known.
    /// Decimals and wide integers of binary formats are offered so too.
    Number(&'a [u8]),
    /// From a binary format it may be any bytes.
    Text(&'a [u8]),
    /// Bytes that the format declares to be no text. Sixteen fill a UUID or an IPv6 address, in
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

/// `count` units of 10^-`scale` seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticks {
    pub count: i64,
    /// From 0 to 9.
    pub scale: u8,
}

impl Ticks {
    pub fn of_nanos(count: i64) -> Self {
        Self { count, scale: 9 }
    }

    pub fn nanos(self) -> i128 {
        i128::from(self.count) * 10_i128.pow(9 - u32::from(self.scale.min(9)))
    }
}

/// The kind of column that takes the next value. Some formats cannot be read without it: a YSON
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

/// What is known of a record besides its fields. A column takes it with `from: $name`.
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
    /// One for each that is null and zero for the others, or empty if none is.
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
    #[error("invalid JSON: a string is not closed, or holds a control character")]
    String,
    #[error("invalid JSON: a string holds an unknown escape")]
    Escape,
    #[error("invalid JSON: a number is misspelt")]
    Number,
    #[error("the record nests more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("the record is not UTF-8; save the file as UTF-8")]
    NotUtf8,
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
    Yson(#[from] super::yson::YsonError),
}

/// A cursor over the values of one record.
pub trait Source {
    /// A place to come back to.
    type Mark: Copy;
    /// Whether its shortcuts for values are [`Self::take_json`] and [`Self::take_members`].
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
    /// Moves to a list's next item, or out of the list.
    fn next_item(&mut self) -> Result<bool, Malformed>;
    /// Takes a map's next key, or steps out of the map.
    fn next_key(&mut self) -> Result<Option<&[u8]>, Malformed>;
    /// Marks the start of the next value. The mark holds while the list or map around it is open.
    fn mark(&self) -> Self::Mark;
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
    /// column keeps it.
    fn declared_type(&mut self) -> Option<&str> {
        None
    }

    /// Whether the next value is a map that can be read as a list of its keys and values in turn,
    /// so that the keys need not be text.
    fn has_typed_keys(&mut self) -> bool {
        false
    }

    // Shortcuts for the commonest cases. Each may say no to anything, and then takes nothing.

    /// Takes a map's next key if it is short.
    fn short_key(&mut self) -> Option<ShortKey> {
        None
    }
    /// Takes a map's next key if it is this one.
    fn key_is(&mut self, _: &KnownKey) -> bool {
        false
    }
    /// Steps out of a map that has no more keys.
    fn leave_map(&mut self) -> bool {
        false
    }
    /// Lets `take` take the next value, which nests one deep at most.
    fn take_json(&mut self, _take: impl FnOnce(Rest) -> Option<Rest>) -> bool {
        false
    }
    /// Lets `take` take a map's next keys, and such values.
    fn take_members<T>(&mut self, _take: impl FnOnce(&mut JsonMembers) -> T) -> Option<T> {
        None
    }
    /// Takes text that needs no decoding.
    fn plain_text(&mut self) -> Option<&[u8]> {
        None
    }
    /// The same, appended to `out` after its length.
    fn copy_plain_text(&mut self, out: &mut Vec<u8>) -> bool {
        self.plain_text().map(|text| put_text(out, text)).is_some()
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
    /// Whether it offers [runs](Self::run).
    const IN_COLUMNS: bool = false;

    /// Moves to the start of the next record, which must then be read whole as a map.
    fn begin(&mut self) -> bool;
    /// Ends the record, given how reading it went. Returns where it lies, whose length is held to
    /// `maxRecordBytes`, and whether it is sound.
    fn end(&mut self, read: Result<(), Malformed>) -> (Range<usize>, Result<(), Malformed>);
    /// After the last record: why the body is cut short or cannot be read on. All of it is refused.
    fn unfinished(&self) -> Option<String>;
    /// How many lines come before the record that just ended. A format without lines counts records.
    fn lines_before(&mut self, span: &Range<usize>) -> u64;
    /// The record that just ended as a body of its own, which reads the same. Dead letters are that.
    fn alone(&mut self, span: Range<usize>) -> io::Result<(Format, Cow<'_, [u8]>)>;

    /// Of the record that is being read, or just ended.
    fn meta(&self, _: Meta) -> Scalar<'_> {
        Scalar::Null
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

    /// How many records from this one have the same fields, within these limits.
    fn run(&self, _most: usize, _most_bytes: usize) -> usize {
        0
    }
    /// Goes to the value of a field, marked in the run's first record, `offset` records on.
    fn visit(&mut self, _field: Self::Mark, _offset: usize) {}
    /// The next `count` values of the field whose key was just taken, if they are plain numbers.
    fn numbers(&self, _count: usize) -> Option<Numbers<'_>> {
        None
    }
    /// Ends this many records.
    fn end_run(&mut self, _count: usize) {}

    /// Ends the record unread.
    fn skip_record(&mut self) -> Range<usize> {
        let read =
            if self.shape() == Shape::Map { self.skip() } else { Err(Malformed::NotAnObject) };
        self.end(read).0
    }
}
