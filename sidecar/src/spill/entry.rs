//! What a spill file says. These types are the format: a change needs a new [`VERSION`].

use std::ops::Range;

use chsink_core::cause::Cause;
use chsink_core::reader::{Format, changelog};
use chsink_core::schema::TableId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub const VERSION: u32 = 2;

/// Records are numbered through the whole file, from zero.
pub type RecordRange = Range<u32>;

/// Whatever a batch holds. It is also the range of its first piece, and so part of its token.
pub const ALL_RECORDS: RecordRange = 0..u32::MAX;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileHeader {
    pub version: u32,
    /// Random. Tokens are made from it, never from content.
    pub id: Uuid,
    pub table: TableId,
    pub created: Timestamp,
}

impl FileHeader {
    pub fn new(table: TableId) -> Self {
        Self { version: VERSION, id: Uuid::new_v4(), table, created: Timestamp::now() }
    }
}

/// Data entries come first. The others are notes on what became of their records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Entry {
    #[serde(rename = "data")]
    Request(RequestEntry),
    Pack(Pack),
    /// It is written twice, since nothing else can say it, and before any shard's piece is sent.
    Placed(Placement),
    /// These pieces replace those of their shard that they overlap. It is written before they are sent.
    Pieces(Vec<Piece>),
    Stored(RecordRange),
    StoredOn {
        shard: String,
        records: RecordRange,
    },
    Rejected(Vec<RejectedRange>),
}

impl Entry {
    pub fn stored(Piece { shard, records, .. }: &Piece) -> Self {
        match shard.is_empty() {
            true => Self::Stored(records.clone()),
            false => Self::StoredOn { shard: shard.clone(), records: records.clone() },
        }
    }
}

/// One request. Its body follows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestEntry {
    pub records: RecordRange,
    pub received_at: Timestamp,
    pub format: Format,
    pub first_line: u64,
    /// The file that `send` read it from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// It was accepted before the table's schema was known.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unchecked: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rejected: Vec<RejectedRange>,
    /// Of a changelog: the version of its first record. Each record takes two, for an update's halves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_version: Option<u64>,
    /// Of a changelog: the records that change nothing, such as tombstones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchanging: Vec<RecordRange>,
}

impl RequestEntry {
    /// Numbers the records from `first`, where they were numbered from zero.
    pub fn renumber(&mut self, first: u32) {
        let ranges = self.rejected.iter_mut().map(|rejection| &mut rejection.records);
        for records in ranges.chain(&mut self.unchanging).chain([&mut self.records]) {
            *records = records.start + first..records.end + first;
        }
    }

    /// One of its records, cut out as a request that is stored just as it would have been.
    pub(super) fn alone(&self, record: u32, format: Format, line: u64) -> Self {
        let version = |first| changelog::version(first, record - self.records.start);
        Self {
            records: record..record + 1,
            received_at: self.received_at,
            format,
            first_line: line,
            source: self.source.clone(),
            unchecked: self.unchecked,
            rejected: Vec::new(),
            first_version: self.first_version.map(version),
            unchanging: Vec::new(),
        }
    }
}

/// Requests of which only some records are still needed. Its body is those, compressed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pack {
    /// All that the requests had.
    pub records: RecordRange,
    /// How many are in the body, and their bytes before compression.
    pub held: u32,
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rejected: Vec<RejectedRange>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchanging: Vec<RecordRange>,
    /// Its records are dead letters, or were until their replay began.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub letters: bool,
}

impl Pack {
    pub(super) fn of(
        RequestEntry { records, format, rejected, unchanging, .. }: &RequestEntry,
    ) -> Self {
        let (records, rejected, unchanging) =
            (records.clone(), rejected.clone(), unchanging.clone());
        Self { records, held: 0, bytes: 0, rejected, unchanging, letters: format.is_one_record() }
    }
}

/// The shard of each record, for good.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub shards: Vec<String>,
    /// For each record, an index into `shards`.
    #[serde(with = "compressed")]
    pub indexes: Vec<u8>,
    /// They replace all earlier ones.
    pub pieces: Vec<Piece>,
}

/// Bytes as Base64 of zstd.
mod compressed {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    pub fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        let bytes = zstd::bulk::compress(bytes, 1).map_err(ser::Error::custom)?;
        to.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        let bytes =
            BASE64_STANDARD.decode(String::deserialize(from)?).map_err(de::Error::custom)?;
        zstd::decode_all(&*bytes).map_err(de::Error::custom)
    }
}

/// One INSERT: the records in a range that still wait for one shard.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Piece {
    pub records: RecordRange,
    pub doubt: Doubt,
    /// The token of an earlier piece whose rows it has, such as a parked one that it replays.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// Before the batch is placed, only a piece that replays a shard's has one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub shard: String,
    /// Where an attempt was made that was not for a shard.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub urls: Vec<String>,
}

impl Piece {
    /// One that has never been sent.
    pub fn new(shard: &str, records: RecordRange) -> Self {
        Self { records, doubt: Doubt::None, token: None, shard: shard.into(), urls: Vec::new() }
    }
}

/// Whether an attempt may have stored some of a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Doubt {
    None,
    /// Only an attempt made while the table had the definition with this checksum.
    Under(u32),
    Any,
}

impl Doubt {
    /// The doubt once an attempt under `definition` is lost.
    pub fn after_attempt(self, definition: u32) -> Self {
        match self {
            Self::None => Self::Under(definition),
            Self::Under(earlier) if earlier == definition => self,
            Self::Under(_) | Self::Any => Self::Any,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RejectedRange {
    pub records: RecordRange,
    pub at: Timestamp,
    pub fate: Fate,
    #[serde(flatten)]
    pub cause: Cause,
}

impl RejectedRange {
    /// Joins it to the last of `earlier` where it can, since one mistake often rejects every row.
    pub fn add_to(self, earlier: &mut Vec<Self>) {
        match earlier.last_mut() {
            Some(last)
                if last.records.end == self.records.start
                    && (last.at, &last.fate, &last.cause) == (self.at, &self.fate, &self.cause) =>
            {
                last.records.end = self.records.end;
            }
            _ => earlier.push(self),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fate {
    /// A dead letter that the producer was told about, so that it may be dropped for space.
    Told,
    /// A dead letter that was found after the reply.
    Untold,
    /// A dead letter that ClickHouse may hold. With the token of its piece it can be replayed
    /// safely; a row that has left its piece has none.
    MaybeStored {
        token: Option<String>,
        /// The shard that knows the token.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        shard: String,
    },
    /// Dropped, as `onBadRow: Skip` asks.
    Skipped,
    /// Its entry failed its checksum, and was set aside whole.
    Damaged,
}

impl Fate {
    /// Of a row that ClickHouse may hold, and that no token covers any more.
    pub const IN_DOUBT: Self = Self::MaybeStored { token: None, shard: String::new() };

    pub fn is_letter(&self) -> bool {
        !matches!(self, Self::Skipped | Self::Damaged)
    }

    pub fn is_maybe_stored(&self) -> bool {
        matches!(self, Self::MaybeStored { .. })
    }

    pub fn token(&self) -> Option<&str> {
        if let Self::MaybeStored { token, .. } = self { token.as_deref() } else { None }
    }

    /// The token and shard of its parked piece.
    pub(super) fn parked(&self) -> Option<(&str, &str)> {
        let Self::MaybeStored { token, shard } = self else { return None };
        Some((token.as_deref()?, shard))
    }
}
