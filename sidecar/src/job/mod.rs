//! Reads the input of a YTsaurus job: YSON rows, binary or text, with their control records.
//!
//! Rows borrow from one buffer, so input of any length takes 1 MiB, or about as much as its largest
//! record needs.
//!
//! ```
//! use chsink::job::Reader;
//!
//! #[derive(serde::Deserialize)]
//! struct Visit<'a> {
//!     page: &'a str,
//!     seconds: u64,
//! }
//!
//! let input = r#"
//!     {user=ann; page="/a"; seconds=3}; {user=ann; page="/b"; seconds=4};
//!     <key_switch=%true>#;
//!     {user=bob; page="/a"; seconds=5};
//! "#;
//! // A job calls `Reader::stdin()`.
//! let mut reader = Reader::new(input.as_bytes());
//! let mut totals = Vec::new();
//! let mut groups = reader.groups_by(["user"]);
//! while let Some(mut group) = groups.next_group()? {
//!     let user: &str = group.key().get("user")?;
//!     let mut seconds = 0;
//!     while let Some(row) = group.next_row()? {
//!         let visit: Visit = row.parse()?;
//!         assert!(visit.page.starts_with('/'));
//!         seconds += visit.seconds;
//!     }
//!     totals.push(format!("{user} {seconds}"));
//! }
//! assert_eq!(totals, ["ann 7", "bob 5"]);
//! # Ok::<(), chsink::job::Error>(())
//! ```

mod groups;
mod row;
mod value;

use std::io::{self, Read, StdinLock};

use chsink_core::reader::yson::{StreamItem, StreamPosition, YsonStream, YsonStreamError};
pub use groups::{Group, Groups};
pub use row::Row;

const BUFFER_BYTES: usize = 1 << 20;
const RECORD_BYTES: usize = 256 << 20;

/// Why input cannot be read, or a row is not what it was asked to be.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input itself failed. The same call may be made again, and loses nothing.
    #[error("cannot read the input: {0}")]
    Io(#[from] io::Error),
    /// A record is over [`Reader::max_record_bytes`], or a length in it is corrupt. Every later call
    /// gives the same error.
    #[error(
        "record too large: the one at byte {offset} is over {limit} bytes, or a length in it is \
         corrupt; the limit is max_record_bytes"
    )]
    RecordTooLarge {
        /// Where the record starts in the input.
        offset: u64,
        /// The limit, in bytes.
        limit: usize,
    },
    /// The input is not YSON, or is cut short. Every later call gives the same error.
    #[error("cannot read the record at byte {offset}: {reason}")]
    Malformed {
        /// Where the record starts in the input.
        offset: u64,
        /// What is wrong with it.
        reason: String,
    },
    /// A value does not fit the Rust type that it was read as. Other rows can still be read.
    #[error("{0}")]
    Mismatch(String),
}

/// What comes next in the input. The other control records show in each row's indexes.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A row.
    Row(Row<'a>),
    /// The next row belongs to another group of a reduce.
    KeySwitch,
}

/// Reads a job's input. It has a buffer of its own, so the input needs none.
pub struct Reader<R> {
    stream: YsonStream<R>,
    at: StreamPosition,
    /// The event that was found and not yet given out.
    ahead: Option<Found>,
}

/// An event without its borrow.
#[derive(Clone, Copy)]
enum Found {
    Row { start: u64, before: StreamPosition },
    KeySwitch,
}

impl Reader<StdinLock<'static>> {
    /// Reads standard input, which it locks until it is dropped.
    pub fn stdin() -> Self {
        Self::new(io::stdin().lock())
    }
}

impl<R: Read> Reader<R> {
    /// Reads `input`.
    pub fn new(input: R) -> Self {
        Self {
            stream: YsonStream::new(input, BUFFER_BYTES, RECORD_BYTES),
            at: StreamPosition::default(),
            ahead: None,
        }
    }

    /// Sets the size at which the buffer starts, 1 MiB by default. It grows for a larger record.
    #[must_use]
    pub fn buffer_bytes(mut self, bytes: usize) -> Self {
        self.stream.buffer_bytes = bytes;
        self
    }

    /// Sets the size of the largest record, 256 MiB by default.
    #[must_use]
    pub fn max_record_bytes(mut self, bytes: usize) -> Self {
        self.stream.record_bytes = bytes;
        self
    }

    /// The next row or key switch, or `None` at the end of the input.
    pub fn next_event(&mut self) -> Result<Option<Event<'_>>, Error> {
        let found = self.peek()?;
        self.ahead = None;
        Ok(found.map(|found| self.row(found).map_or(Event::KeySwitch, Event::Row)))
    }

    /// The next row, whatever its group, or `None` at the end of the input.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>, Error> {
        self.pass_key_switches()?;
        self.next_row_of_group()
    }

    /// The rest of the input, as the groups that key switches separate. The operation must have
    /// `enable_key_switch` set; without that, all rows are one group.
    pub fn groups(&mut self) -> Groups<'_, R> {
        Groups::new(self, Vec::new())
    }

    /// [`Self::groups`], each with a [key](Group::key) made of these columns of its first row.
    pub fn groups_by(
        &mut self,
        columns: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Groups<'_, R> {
        Groups::new(self, columns.into_iter().map(|column| column.as_ref().into()).collect())
    }

    fn pass_key_switches(&mut self) -> Result<(), Error> {
        while let Some(Found::KeySwitch) = self.peek()? {
            self.ahead = None;
        }
        Ok(())
    }

    /// The next row, unless a key switch comes first. That is left in place.
    fn next_row_of_group(&mut self) -> Result<Option<Row<'_>>, Error> {
        self.peek()?;
        let found = self.ahead.take_if(|found| matches!(found, Found::Row { .. }));
        Ok(found.and_then(|found| self.row(found)))
    }

    fn row(&self, found: Found) -> Option<Row<'_>> {
        let Found::Row { start, before } = found else { return None };
        Some(Row { raw: self.stream.bytes(start..self.at.offset), indexes: before.indexes })
    }

    fn peek(&mut self) -> Result<Option<Found>, Error> {
        while self.ahead.is_none() {
            let (before, offset) = (self.at, self.at.offset);
            match self.stream.take(&mut self.at).map_err(|failure| self.error(failure, offset))? {
                Some((StreamItem::Row, start)) => self.ahead = Some(Found::Row { start, before }),
                Some((StreamItem::KeySwitch, _)) => self.ahead = Some(Found::KeySwitch),
                Some((StreamItem::Control | StreamItem::Gap, _)) => {}
                Some((StreamItem::BrokenRow(fault), start)) => {
                    self.at = before;
                    return Err(self.error(YsonStreamError::Malformed(fault), start));
                }
                None if self.stream.wait(offset, offset)? => {}
                None => break,
            }
        }
        Ok(self.ahead)
    }

    fn error(&self, failure: YsonStreamError, offset: u64) -> Error {
        match failure {
            YsonStreamError::TooLarge => {
                Error::RecordTooLarge { offset, limit: self.stream.record_bytes }
            }
            YsonStreamError::Malformed(fault) => {
                Error::Malformed { offset, reason: fault.to_string() }
            }
        }
    }
}
