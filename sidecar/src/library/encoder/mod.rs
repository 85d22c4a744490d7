//! `Serialize` rows into the body of an INSERT, for a program that sends it itself.

mod buffer;
mod classes;
mod direct;
mod row;

use std::fmt;

use buffer::Buffer;
use chsink_core::encoder::{Plan, Planned};
use chsink_core::schema::{Type, sql};
use classes::Classes;
use row::Row;
use serde::Serialize;

use super::walk::{Place, WalkError};
use super::{Error, Schema};

/// The format of an encoder's frames. Both begin with the columns' names and types, so that the
/// server refuses a frame for a table that has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WireFormat {
    /// `RowBinaryWithNamesAndTypes`, which is the least work here.
    RowBinary,
    /// One `Native` block, which is the least work for the server and compresses best.
    Native,
}

/// How much of the first record must agree with the schema. Every value of every record is held to
/// its column's type in either case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Check {
    /// The names and order of its fields. A value of another class is converted if it can be,
    /// such as `"42"` for an integer column.
    Names,
    /// Also the class of each field's type: no text for an integer column, no struct for a String,
    /// no `Option` for a column that is not Nullable.
    Full,
}

/// Encodes rows into frames, each the whole body of one INSERT. It does no I/O.
///
/// A row is a struct, owned or borrowed, with a field for each of the [`Schema`]'s columns in
/// order. See the [crate's example](crate#encoding-rows).
pub struct Encoder {
    names: Vec<String>,
    statement: String,
    buffer: Buffer,
    state: State,
}

enum State {
    Unchecked(Check),
    Checked,
    Mismatched(Error),
}

impl Encoder {
    /// Fails with [`Error::Mismatch`] if a column's type cannot be encoded.
    pub fn new(schema: &Schema, format: WireFormat, check: Check) -> Result<Self, Error> {
        let plan = schema.plan()?;
        let beyond = |column: &&Planned| format == WireFormat::Native && !column.is_native();
        if let Some(Planned { live, .. }) = plan.columns().iter().find(beyond) {
            let (name, of) = (sql::shown(&live.name), &live.type_name);
            return Err(Error::Mismatch(format!(
                "column {name}: a Native frame cannot carry {of}; use WireFormat::RowBinary"
            )));
        }
        Ok(Self {
            names: schema.columns().map(|(name, _)| name.to_owned()).collect(),
            statement: statement(schema, &plan, format),
            buffer: Buffer::new(plan, format),
            state: State::Unchecked(check),
        })
    }

    /// Adds a row to the chunk.
    ///
    /// [`Error::BadRecord`] leaves the chunk as it was. [`Error::Mismatch`] means that the first
    /// record failed the [`Check`], and every later call gives it again.
    #[inline]
    pub fn encode<T: Serialize + ?Sized>(&mut self, row: &T) -> Result<(), Error> {
        if !matches!(self.state, State::Checked) {
            self.check(row)?;
        }
        self.buffer.push(&self.names, row).map_err(|stop| Error::bad_record(stop.into_cause()))
    }

    #[cold]
    fn check<T: Serialize + ?Sized>(&mut self, row: &T) -> Result<(), Error> {
        let plan = match &self.state {
            State::Mismatched(error) => return Err(error.clone()),
            State::Unchecked(Check::Full) => Some(&self.buffer.plan),
            _ => None,
        };
        match Row::new(&self.names, &mut Classes(plan)).take(row) {
            Ok(()) => self.state = State::Checked,
            Err(WalkError::Unlike(cause)) => {
                let error = Error::Mismatch(cause.to_string());
                self.state = State::Mismatched(error.clone());
                return Err(error);
            }
            // It could not be seen to its end, so the next record is checked in its place.
            Err(stop) => return Err(Error::bad_record(stop.into_cause())),
        }
        Ok(())
    }

    /// The rows in the chunk.
    pub fn buffered_rows(&self) -> usize {
        self.buffer.rows
    }

    /// The bytes that the chunk holds. For RowBinary that is the size of its frame. Native holds
    /// eight bytes more for each string, and adds its header at the end.
    pub fn buffered_bytes(&self) -> usize {
        self.buffer.bytes()
    }

    /// Takes the chunk as one whole frame, unless it has no rows, and begins the next.
    pub fn finish(&mut self) -> Option<Vec<u8>> {
        (self.buffer.rows > 0).then(|| self.buffer.finish())
    }

    /// The statement to send each frame with. Over HTTP it is the `query` parameter.
    pub fn statement(&self) -> &str {
        &self.statement
    }
}

/// Its settings make the server refuse a frame whose header is out of date, not convert it.
fn statement(schema: &Schema, plan: &Plan, format: WireFormat) -> String {
    let is_open = |of: &Type| matches!(of, Type::Json(_) | Type::Dynamic { .. });
    let (setting, format) = match format {
        WireFormat::Native => (", input_format_native_allow_types_conversion = 0", "Native"),
        // A server from before the JSON type does not know its setting.
        WireFormat::RowBinary
            if plan.columns().iter().any(|column| column.plain.holds(&is_open)) =>
        {
            (", input_format_binary_read_json_as_string = 1", "RowBinaryWithNamesAndTypes")
        }
        WireFormat::RowBinary => ("", "RowBinaryWithNamesAndTypes"),
    };
    let columns: Vec<_> = schema.columns().map(|(name, _)| sql::identifier(name)).collect();
    format!(
        "INSERT INTO {} ({}) SETTINGS input_format_skip_unknown_fields = 0{setting} FORMAT {format}",
        schema.table,
        columns.join(", ")
    )
}

impl fmt::Debug for Encoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoder")
            .field("statement", &self.statement)
            .field("rows", &self.buffer.rows)
            .finish_non_exhaustive()
    }
}
