//! Reads an event's `source`: the event's table, and its place in the database's log.

use super::SourceName;
use super::order::LogPlace;
use crate::reader::changelog::{field, timestamp};
use crate::reader::{Malformed, Scalar, Source, Ticks, Want};

#[derive(Default)]
pub struct EventSource {
    pub name: SourceName,
    /// Whether the source is a collection of MongoDB.
    pub is_collection: bool,
    pub time: Option<Ticks>,
    /// Whether the row comes from a snapshot, and not from the log.
    pub snapshot: bool,
    pub place: LogPlace,
}

impl EventSource {
    /// Takes the map that `source` is at.
    pub fn read(source: &mut impl Source) -> Result<Self, Malformed> {
        let count = |value: Scalar| u64::try_from(value.whole_number()?).ok();
        let name = |value: Scalar| text(value).map(|name| String::from_utf8_lossy(name).into());
        let mut origin = Self::default();
        let mut has_log = false;
        let (mut lsn, mut commit, mut file, mut offset) = (None, None, None, None);
        source.enter()?;
        while let Some(key) = source.next_key()? {
            has_log |= matches!(key, b"lsn" | b"file");
            origin.is_collection |= key == b"collection";
            match key {
                b"db" => origin.name.database = name(field(source, Want::Other)?),
                b"schema" => origin.name.schema = name(field(source, Want::Other)?),
                b"table" | b"collection" => origin.name.table = name(field(source, Want::Other)?),
                b"ts_ms" => origin.time = timestamp(field(source, Want::Integer)?),
                b"snapshot" => {
                    let value = field(source, Want::Other)?;
                    let flag = matches!(value, Scalar::Bool(true));
                    origin.snapshot = text(value).map_or(flag, |part| part != b"false");
                }
                b"sequence" => commit = text(field(source, Want::Other)?).and_then(last_commit),
                b"lsn" => lsn = count(field(source, Want::Integer)?),
                b"file" => file = text(field(source, Want::Other)?).and_then(file_number),
                b"pos" => offset = count(field(source, Want::Integer)?),
                _ => source.skip()?,
            }
        }
        origin.place = match (commit, lsn, file.zip(offset)) {
            (Some(commit), ..) if has_log => LogPlace::Postgres { lsn, commit },
            (_, Some(lsn), _) => LogPlace::Lsn(lsn),
            (.., Some((file, offset))) => LogPlace::Binlog { file, offset },
            _ if has_log => LogPlace::Empty,
            _ => LogPlace::None,
        };
        Ok(origin)
    }
}

fn text(value: Scalar<'_>) -> Option<&[u8]> {
    if let Scalar::Text(text) = value { Some(text) } else { None }
}

/// The first item of Postgres's `sequence`, such as `["22235560","22236008"]`. It may be null.
fn last_commit(sequence: &[u8]) -> Option<Option<u64>> {
    let first = str::from_utf8(sequence).ok()?.strip_prefix('[')?.split(',').next()?;
    match first.trim_matches([' ', '"']) {
        "null" => Some(None),
        digits => digits.parse().ok().map(Some),
    }
}

/// The number at the end of a name such as `mysql-bin.000003`.
fn file_number(name: &[u8]) -> Option<u32> {
    let digits = name.rsplit(|byte| !byte.is_ascii_digit()).next()?;
    str::from_utf8(digits).ok()?.parse().ok()
}
