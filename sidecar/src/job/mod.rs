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

const DEFAULT_BUFFER_BYTES: usize = 1 << 20;
const DEFAULT_MAX_RECORD_BYTES: usize = 256 << 20;

/// Why input cannot be read, or a row is not what it was asked to be.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Reading from the input failed. No data is lost, and the same call may be made again.
    #[error("cannot read the input: {0}")]
    Io(#[from] io::Error),
    /// A record is over [`Reader::max_record_bytes`], or a length in it is corrupt. Every later
    /// call gives the same error.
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

/// What comes next in the input. Control records other than key switches are not events: they set
/// the indexes of the rows after them.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A row.
    Row(Row<'a>),
    /// The next row belongs to another group of a reduce.
    KeySwitch,
}

/// Reads a job's input. The reader has its own buffer, so the input need not be buffered.
pub struct Reader<R> {
    stream: YsonStream<R>,
    /// The position after the last item that was taken from the stream.
    position: StreamPosition,
    /// The event that has been found but not yet returned.
    pending: Option<PendingEvent>,
}

/// An [`Event`] that does not borrow from the buffer.
#[derive(Clone, Copy)]
enum PendingEvent {
    Row {
        /// The row's offset. The row ends at the reader's position.
        start: u64,
        /// The position before the row, which has the row's indexes.
        before: StreamPosition,
    },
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
            stream: YsonStream::new(input, DEFAULT_BUFFER_BYTES, DEFAULT_MAX_RECORD_BYTES),
            position: StreamPosition::default(),
            pending: None,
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
        let event = self.peek()?;
        self.pending = None;
        Ok(event.map(|event| self.row(event).map_or(Event::KeySwitch, Event::Row)))
    }

    /// The next row, whatever its group, or `None` at the end of the input.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>, Error> {
        self.skip_key_switches()?;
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

    fn skip_key_switches(&mut self) -> Result<(), Error> {
        while let Some(PendingEvent::KeySwitch) = self.peek()? {
            self.pending = None;
        }
        Ok(())
    }

    /// The next row, or `None` if a key switch or the end comes first. The key switch is not taken.
    fn next_row_of_group(&mut self) -> Result<Option<Row<'_>>, Error> {
        self.peek()?;
        let event = self.pending.take_if(|event| matches!(event, PendingEvent::Row { .. }));
        Ok(event.and_then(|event| self.row(event)))
    }

    /// Borrows the row of `event` from the buffer. `None` if the event is a key switch.
    fn row(&self, event: PendingEvent) -> Option<Row<'_>> {
        let PendingEvent::Row { start, before } = event else { return None };
        Some(Row { raw: self.stream.bytes(start..self.position.offset), indexes: before.indexes })
    }

    /// Finds the next event without taking it. `None` at the end of the input.
    fn peek(&mut self) -> Result<Option<PendingEvent>, Error> {
        while self.pending.is_none() {
            let before = self.position;
            let offset = before.offset;
            let item =
                self.stream.take(&mut self.position).map_err(|error| self.error(error, offset))?;
            match item {
                Some((StreamItem::Row, start)) => {
                    self.pending = Some(PendingEvent::Row { start, before });
                }
                Some((StreamItem::KeySwitch, _)) => self.pending = Some(PendingEvent::KeySwitch),
                Some((StreamItem::Control | StreamItem::Gap, _)) => {}
                Some((StreamItem::BrokenRow(error), start)) => {
                    // Stay before the row, so that every later call gives the same error.
                    self.position = before;
                    return Err(self.error(YsonStreamError::Malformed(error), start));
                }
                None => {
                    if !self.stream.wait(offset, offset)? {
                        break;
                    }
                }
            }
        }
        Ok(self.pending)
    }

    fn error(&self, error: YsonStreamError, offset: u64) -> Error {
        match error {
            YsonStreamError::TooLarge => {
                Error::RecordTooLarge { offset, limit: self.stream.record_bytes }
            }
            YsonStreamError::Malformed(error) => {
                Error::Malformed { offset, reason: error.to_string() }
            }
        }
    }
}
