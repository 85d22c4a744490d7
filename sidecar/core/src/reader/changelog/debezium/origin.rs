//! Reads an event's `source`: the event's table, and its place in the database's log.

use crate::cause::Cause;
use crate::reader::changelog::{ChangeOperation, field, timestamp, whole_number};
use crate::reader::{Malformed, Scalar, Source, Ticks, Want};

#[derive(Default)]
pub struct EventSource {
    pub table: Option<Vec<u8>>,
    pub time: Option<Ticks>,
    /// Whether the row comes from a snapshot, and not from the log.
    pub snapshot: bool,
    /// Whether there is a field for a log position, even an empty one, as in an incremental
    /// snapshot.
    has_log: bool,
    /// Whether the Postgres connector has streamed no transaction yet.
    before_first_commit: bool,
    /// The log sequence number of Postgres.
    lsn: Option<u64>,
    /// The number that ends the name of MySQL's binlog file.
    file: Option<u32>,
    /// The offset of the binlog event in that file.
    offset: Option<u64>,
    /// The index of the row in the binlog event.
    row: Option<u64>,
}

impl EventSource {
    /// Takes the map that `source` is at.
    pub fn read(source: &mut impl Source) -> Result<Self, Malformed> {
        let count = |value: Scalar| u64::try_from(whole_number(value)?).ok();
        let mut origin = Self::default();
        source.enter()?;
        while let Some(key) = source.next_key()? {
            origin.has_log |= matches!(key, b"lsn" | b"file");
            match key {
                b"table" => origin.table = text(field(source, Want::Other)?).map(<[u8]>::to_vec),
                b"ts_ms" => origin.time = timestamp(field(source, Want::Integer)?),
                b"snapshot" => {
                    let value = field(source, Want::Other)?;
                    let flag = matches!(value, Scalar::Bool(true));
                    origin.snapshot = text(value).map_or(flag, |part| part != b"false");
                }
                b"sequence" => {
                    let commit_and_lsn = text(field(source, Want::Other)?);
                    origin.before_first_commit =
                        commit_and_lsn.is_some_and(|pair| pair.starts_with(b"[null"));
                }
                b"lsn" => origin.lsn = count(field(source, Want::Integer)?),
                b"file" => origin.file = text(field(source, Want::Other)?).and_then(file_number),
                b"pos" => origin.offset = count(field(source, Want::Integer)?),
                b"row" => origin.row = count(field(source, Want::Integer)?),
                _ => source.skip()?,
            }
        }
        Ok(origin)
    }

    /// The log position as a version, or `None` if the event has no position. Users' tables hold
    /// these versions, so their layout must never change.
    ///
    /// The lowest two bits order what shares a position: a snapshot's row, then a retraction, then
    /// an insertion. Above them is the LSN, or MySQL's row (10 bits), offset (32) and file.
    pub fn position(&self, operation: ChangeOperation) -> Result<Option<u128>, Cause> {
        let place = match (self.lsn, self.file, self.offset) {
            // A transaction that is open as the first snapshot is taken is missing from it, and
            // yet its changes have lower LSNs.
            _ if self.snapshot && self.before_first_commit => 0,
            (Some(lsn), ..) => u128::from(lsn),
            (_, Some(_), Some(0x1_0000_0000..)) => {
                return Err(Cause::new(
                    "the binlog position is past 4 GiB, which no version holds; \
                     lower max_binlog_size, and snapshot the table again",
                ));
            }
            // A row index past 10 bits carries into the offset, but stays below the next event's
            // offset.
            (_, Some(file), Some(offset)) => {
                (u128::from(file) << 42)
                    + (u128::from(offset) << 10)
                    + u128::from(self.row.unwrap_or(0))
            }
            // With `None`, the version would be a timestamp, which outranks every later position.
            _ if self.snapshot && self.has_log => 0,
            _ => return Ok(None),
        };
        let rank = if self.snapshot {
            0
        } else if operation.sign() < 0 {
            1
        } else {
            2
        };
        Ok(Some(place << 2 | rank))
    }
}

fn text(value: Scalar<'_>) -> Option<&[u8]> {
    if let Scalar::Text(text) = value { Some(text) } else { None }
}

/// The number at the end of a name such as `mysql-bin.000003`.
fn file_number(name: &[u8]) -> Option<u32> {
    let digits = name.rsplit(|byte| !byte.is_ascii_digit()).next()?;
    str::from_utf8(digits).ok()?.parse().ok()
}
