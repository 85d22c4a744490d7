//! A file's header and entries, each of which is written as JSON.

use chsink_core::encoder::{AcceptingPod, BlockInput};
use chsink_core::reader::changelog::debezium::EventOrder;
use chsink_core::reader::{Format, changelog};
use chsink_core::schema::TableId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::pack::Pack;
use super::records::compressed;
use super::{
    NEW_FILE_VERSION, Piece, RecordRange, RejectedRange, RequestKey, SentPart, ShardName,
    WrittenSet,
};
use crate::runtime::this_pod;
use crate::spill::RecordSet;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileHeader {
    pub version: u32,
    /// Random. Tokens are made from this, never from content, so equal batches are both stored.
    pub id: Uuid,
    pub table: TableId,
    pub created: Timestamp,
    /// The pod that accepted the file's requests. It needs no new version: a release that does not
    /// know it fills no column from it either.
    #[serde(default, skip_serializing_if = "AcceptingPod::is_none")]
    pub pod: AcceptingPod,
}

impl FileHeader {
    pub fn new(table: TableId) -> Self {
        Self {
            version: NEW_FILE_VERSION,
            id: Uuid::new_v4(),
            table,
            created: Timestamp::now(),
            pod: this_pod().clone(),
        }
    }
}

/// Requests and packs come first in a file. The other entries are notes, which say what became of
/// their records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Entry {
    #[serde(rename = "data")]
    Request(RequestEntry),
    Pack(Pack),
    /// Written before any shard's piece is sent. It is written twice, since it cannot be worked out
    /// again if it is damaged.
    Placed(Placement),
    /// Written before these pieces are sent. They replace the pieces of their shard that they overlap.
    Pieces(Vec<Piece>),
    /// ClickHouse confirmed these records.
    Stored(RecordRange),
    /// ClickHouse confirmed those of these records that are placed on this shard.
    StoredOn {
        shard: ShardName,
        records: RecordRange,
    },
    /// ClickHouse confirmed just these records.
    StoredOnly(WrittenSet),
    Rejected(Vec<RejectedRange>),
}

impl Entry {
    /// The note that ClickHouse has confirmed `piece`, whose `waiting` records it was sent.
    pub fn stored(piece: &Piece, waiting: RecordSet) -> Self {
        let records = piece.records.clone();
        match (&piece.only, piece.shard.clone()) {
            // The piece's own set may also have records that are placed on other shards.
            (Some(_), _) => Self::StoredOnly(WrittenSet(waiting)),
            (None, Some(shard)) => Self::StoredOn { shard, records },
            (None, None) => Self::Stored(records),
        }
    }

    /// Whether the entry has so many rejections that its JSON is stored compressed.
    pub(super) fn is_compressed(&self) -> bool {
        const MAX_PLAIN: usize = 16;
        match self {
            Self::Request(RequestEntry { rejected, .. })
            | Self::Pack(Pack { rejected, .. })
            | Self::Rejected(rejected) => rejected.len() > MAX_PLAIN,
            _ => false,
        }
    }

    /// The memory that reading it takes beyond its frame.
    pub(in crate::spill) fn unpacking_bytes(&self) -> u64 {
        if let Self::Pack(pack) = self { pack.largest.unwrap_or(0) } else { 0 }
    }

    /// The rejections that the entry holds.
    pub fn into_rejections(self) -> Vec<RejectedRange> {
        match self {
            Self::Request(RequestEntry { rejected, .. })
            | Self::Pack(Pack { rejected, .. })
            | Self::Rejected(rejected) => rejected,
            _ => Vec::new(),
        }
    }
}

/// One request. Its body follows it in the file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestEntry {
    pub records: RecordRange,
    pub received_at: Timestamp,
    pub format: Format,
    pub first_line: u64,
    /// The file that `send` read the request from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The request was accepted before the table's schema was known.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unchecked: bool,
    /// The records that were rejected as the request was accepted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rejected: Vec<RejectedRange>,
    /// In a changelog, the version of the first record. Each record takes two versions, one for each
    /// half of an update.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_version: Option<u64>,
    #[serde(default, skip_serializing_if = "EventOrder::is_plain")]
    pub order: EventOrder,
    /// In a changelog, the records that change nothing, such as tombstones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchanging: Vec<RecordRange>,
    /// For a dead letter, the number that its record had in its batch. It is part of the letter's id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub letter: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<RequestKey>,
    /// How much of its `source` is in the spill with this request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent: Option<Box<SentPart>>,
}

impl RequestEntry {
    /// A request that was received just now, and whose records are not counted yet.
    pub fn new(format: Format, first_line: u64, source: Option<String>) -> Self {
        Self {
            records: 0..0,
            received_at: Timestamp::now(),
            format,
            first_line,
            source,
            unchecked: false,
            rejected: Vec::new(),
            first_version: None,
            order: EventOrder::default(),
            unchanging: Vec::new(),
            letter: None,
            key: None,
            sent: None,
        }
    }

    /// Whether the request has a key or a sent part, which must outlive its entry.
    pub fn has_mark(&self) -> bool {
        self.key.is_some() || self.sent.is_some()
    }

    /// The request and its body, as the encoder takes them.
    pub fn input<'a>(&'a self, body: &'a [u8], pod: &'a AcceptingPod) -> BlockInput<'a> {
        BlockInput {
            pod,
            body,
            format: &self.format,
            received_at: self.received_at.as_nanosecond() as i64,
            first_record: self.records.start,
            first_line: self.first_line,
            first_version: self.first_version,
            order: &self.order,
        }
    }

    /// Has the first `count` records change nothing.
    pub fn pass_over(&mut self, count: u32) {
        if count > 0 {
            let later = self.unchanging.iter().filter(|it| it.end > count);
            let later = later.map(|it| it.start.max(count)..it.end);
            self.unchanging = std::iter::once(0..count).chain(later).collect();
        }
    }

    /// Numbers the records from `first`, where they were numbered from zero.
    pub fn renumber(&mut self, first: u32) {
        for rejection in &mut self.rejected {
            rejection.renumber(first);
        }
        for records in self.unchanging.iter_mut().chain([&mut self.records]) {
            *records = records.start + first..records.end + first;
        }
    }

    /// A request that holds only `record`. It stores the same row as it would have in this request.
    pub(in crate::spill) fn of_one_record(&self, record: u32, format: Format, line: u64) -> Self {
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
            order: self.order.of_one(record - self.records.start),
            unchanging: Vec::new(),
            letter: self.letter,
            key: None,
            sent: None,
        }
    }
}

/// The shard of each record. It never changes once it is written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub shards: Vec<ShardName>,
    /// For each record, an index into `shards`.
    #[serde(with = "compressed")]
    pub indexes: Vec<u8>,
    /// These replace all earlier pieces.
    pub pieces: Vec<Piece>,
}
