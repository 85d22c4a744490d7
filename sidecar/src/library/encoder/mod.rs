//! Encodes `Serialize` rows as the body of an INSERT, for a program that does its own sending.
//!
//! A row first tries the fast path in `direct`. If that fails, `row` matches its fields to the
//! columns one at a time, and `buffer` gives each value to its column. `classes` checks only the
//! first record.

mod buffer;
mod classes;
mod direct;
mod row;

use std::fmt;

use buffer::FrameBuffer;
use chsink_core::encoder::Plan;
use chsink_core::schema::sql;
use classes::RecordClassCheck;
use row::FieldOrderCheck;
use serde::Serialize;

use super::walk::{ValueVisitor, WalkError};
use super::{Error, Schema};
use crate::clickhouse::{JSON_AS_TEXT, JSON_READING, SettingList};

/// The format of an encoder's frames. Both begin with the columns' names and types, so that the
/// server refuses a frame for a table that has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WireFormat {
    /// `RowBinaryWithNamesAndTypes`, which is the least work for the encoder.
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
    column_names: Vec<String>,
    statement: String,
    buffer: FrameBuffer,
    state: CheckState,
}

/// How far the [`Check`] of the first record has got.
enum CheckState {
    Unchecked(Check),
    Checked,
    /// The check failed, and every later row gets this error.
    Mismatched(Error),
}

impl Encoder {
    /// Fails with [`Error::Mismatch`] if a column's type cannot be encoded.
    pub fn new(schema: &Schema, format: WireFormat, check: Check) -> Result<Self, Error> {
        let plan = schema.plan()?;
        if format == WireFormat::Native
            && let Some(column) = plan.columns().iter().find(|column| !column.is_native())
        {
            let name = sql::shown(&column.table_column.name);
            let type_name = &column.table_column.type_name;
            return Err(Error::Mismatch(format!(
                "column {name}: a Native frame cannot carry {type_name}; use WireFormat::RowBinary"
            )));
        }
        Ok(Self {
            column_names: schema.columns().map(|(name, _)| name.to_owned()).collect(),
            statement: statement(schema, &plan, format),
            buffer: FrameBuffer::new(plan, format),
            state: CheckState::Unchecked(check),
        })
    }

    /// Adds a row to the chunk.
    ///
    /// [`Error::BadRecord`] leaves the chunk as it was. [`Error::Mismatch`] means that the first
    /// record failed the [`Check`], and every later call gives the same error.
    #[inline]
    pub fn encode<T: Serialize + ?Sized>(&mut self, row: &T) -> Result<(), Error> {
        if !matches!(self.state, CheckState::Checked) {
            self.check_first_record(row)?;
        }
        self.buffer
            .push(&self.column_names, row)
            .map_err(|error| Error::bad_record(error.into_cause()))
    }

    #[cold]
    fn check_first_record<T: Serialize + ?Sized>(&mut self, row: &T) -> Result<(), Error> {
        let plan = match &self.state {
            CheckState::Mismatched(error) => return Err(error.clone()),
            CheckState::Unchecked(Check::Full) => Some(&self.buffer.plan),
            _ => None,
        };
        match FieldOrderCheck::new(&self.column_names, &mut RecordClassCheck { plan }).visit(row) {
            Ok(()) => self.state = CheckState::Checked,
            Err(WalkError::WrongType(cause)) => {
                let error = Error::Mismatch(cause.to_string());
                self.state = CheckState::Mismatched(error.clone());
                return Err(error);
            }
            // This record could not be walked to its end, so the next one is checked instead.
            Err(error) => return Err(Error::bad_record(error.into_cause())),
        }
        Ok(())
    }

    /// The number of rows in the chunk.
    pub fn buffered_rows(&self) -> usize {
        self.buffer.rows
    }

    /// The bytes that the chunk holds. For RowBinary that is the size of its frame. Native holds
    /// eight bytes more for each string, and adds its header at the end.
    pub fn buffered_bytes(&self) -> usize {
        self.buffer.bytes()
    }

    /// Takes the chunk as one whole frame, unless it has no rows, and begins the next chunk.
    pub fn finish(&mut self) -> Option<Vec<u8>> {
        (self.buffer.rows > 0).then(|| self.buffer.finish())
    }

    /// The statement to send each frame with. Over HTTP it is the `query` parameter.
    pub fn statement(&self) -> &str {
        &self.statement
    }
}

/// Builds the INSERT statement. Its settings make the server refuse a frame whose header is out of
/// date, where the server would otherwise convert or skip columns.
fn statement(schema: &Schema, plan: &Plan, format: WireFormat) -> String {
    let mut settings = vec![("input_format_skip_unknown_fields", "0")];
    if format == WireFormat::Native {
        settings.push(("input_format_native_allow_types_conversion", "0"));
    }
    // These are sent only where needed, since a server from before the JSON type lacks some.
    if plan.json_columns().next().is_some() {
        settings.extend(JSON_READING);
        settings.extend((format == WireFormat::RowBinary).then_some((JSON_AS_TEXT, "1")));
    }
    let settings: SettingList = settings.into_iter().collect();
    let format = match format {
        WireFormat::Native => "Native",
        WireFormat::RowBinary => "RowBinaryWithNamesAndTypes",
    };
    let columns: Vec<_> = schema.columns().map(|(name, _)| sql::identifier(name)).collect();
    format!("INSERT INTO {} ({}){settings} FORMAT {format}", schema.table, columns.join(", "))
}

impl fmt::Debug for Encoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoder")
            .field("statement", &self.statement)
            .field("rows", &self.buffer.rows)
            .finish_non_exhaustive()
    }
}
