//! An event's `source`: its table, and its place in the database's log.

use crate::cause::Cause;
use crate::reader::changelog::{ChangeOperation, field, timestamp, whole_number};
use crate::reader::{Malformed, Scalar, Source, Ticks, Want};

#[derive(Default)]
pub struct Origin {
    pub table: Option<Vec<u8>>,
    pub time: Option<Ticks>,
    pub snapshot: bool,
    /// It has a field for a position, which an incremental snapshot leaves empty.
    has_log: bool,
    /// The Postgres connector has streamed no transaction yet.
    before_first_commit: bool,
    lsn: Option<u64>,
    /// The number that ends the name of MySQL's binlog file.
    file: Option<u32>,
    offset: Option<u64>,
    row: Option<u64>,
}

impl Origin {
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
                        commit_and_lsn.is_some_and(|it| it.starts_with(b"[null"));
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

    /// The log position as a version. Tables hold these, so their layout is for ever.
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
            // A later row carries into the offset, but stays short of the next event's.
            (_, Some(file), Some(offset)) => {
                (u128::from(file) << 42)
                    + (u128::from(offset) << 10)
                    + u128::from(self.row.unwrap_or(0))
            }
            // A timestamp would outrank every position that follows.
            _ if self.snapshot && self.has_log => 0,
            _ => return Ok(None),
        };
        let rank = match operation.sign() {
            _ if self.snapshot => 0,
            ..0 => 1,
            _ => 2,
        };
        Ok(Some(place << 2 | rank))
    }
}

fn text(value: Scalar<'_>) -> Option<&[u8]> {
    if let Scalar::Text(text) = value { Some(text) } else { None }
}

fn file_number(name: &[u8]) -> Option<u32> {
    let digits = name.rsplit(|byte| !byte.is_ascii_digit()).next()?;
    str::from_utf8(digits).ok()?.parse().ok()
}
