//! A piece, which is one INSERT, and what makes it safe to send again.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::records::{has_any, overlap, span_of, within};
use super::{FileHeader, RecordRange, RecordSet, Scope, ShardName, WrittenSet};

/// One INSERT: the records in a range that still wait for one shard.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Piece {
    pub records: RecordRange,
    /// Set if only these of the range's records belong to the piece. The range starts at one of them,
    /// so pieces whose ranges overlap still have different tokens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only: Option<WrittenSet>,
    pub doubt: Doubt,
    /// Set if the piece must keep the token of an earlier piece, such as a parked one that it replays.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<Token>,
    /// Set once the batch is placed. The replay of a piece that was parked on a shard has it from the start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<ShardName>,
    /// The `clickhouse.urls` that a piece without a shard was sent to. If the spec gains shards,
    /// they show which shard knows the token.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub urls: Vec<String>,
    /// When the first attempt that left doubt was sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_at: Option<Timestamp>,
}

impl Piece {
    /// A piece that has never been sent.
    pub fn new(scope: &Scope, records: RecordRange) -> Self {
        let shard = scope.shard().cloned();
        let doubt = Doubt::None;
        Self { records, only: None, doubt, token: None, shard, urls: Vec::new(), sent_at: None }
    }

    /// A piece of just these records, which has never been sent.
    pub fn of_only(scope: &Scope, records: RecordSet) -> Self {
        let piece = Self::new(scope, span_of(&records));
        Self { only: Some(WrittenSet(records)), ..piece }
    }

    /// The part of this piece that is among `records`, as a piece that has never been sent.
    pub fn part(&self, scope: &Scope, records: RecordRange) -> Self {
        let only = self.only.as_ref().map(|only| WrittenSet(within(&only.0, &records)));
        Self { only, ..Self::new(scope, records) }
    }

    /// Whether `record` belongs to the piece, if it is of the piece's shard.
    pub fn has(&self, record: u32) -> bool {
        self.records.contains(&record)
            && self.only.as_ref().is_none_or(|only| only.0.contains(record))
    }

    /// Whether some record belongs to both pieces, if they are of one shard.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (&self.only, &other.only) {
            (Some(own), Some(others)) => !own.0.is_disjoint(&others.0),
            (Some(own), None) => has_any(&own.0, &other.records),
            (None, Some(others)) => has_any(&others.0, &self.records),
            (None, None) => overlap(&self.records, &other.records),
        }
    }

    pub fn scope(&self) -> Scope {
        self.shard.clone().map_or(Scope::Whole, Scope::On)
    }
}

/// An INSERT's `insert_deduplication_token`. ClickHouse discards an insert whose token it has seen.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Token(pub(in crate::spill) String);

impl Token {
    /// The token of a piece of the batch with this header.
    pub fn of_piece(header: &FileHeader, piece: &Piece) -> Self {
        let id = header.id;
        let RecordRange { start, end } = piece.records;
        match (&piece.token, &piece.shard) {
            (Some(kept), _) => kept.clone(),
            // Two shards may prove to be one server, so their tokens must differ.
            (None, Some(shard)) => Self(format!("{id}-{start}-{end}-{shard}")),
            (None, None) => Self(format!("{id}-{start}-{end}")),
        }
    }

    /// The token under which a file's dead letters go to `deadLetters.table`.
    pub fn of_dead_letters(header: &FileHeader) -> Self {
        Self(format!("{}-dead", header.id))
    }

    /// The token of one slice of a file's `letters`. Dropping a letter moves others into earlier
    /// slices, so it must change every slice's token.
    pub fn of_slice(header: &FileHeader, letters: u64, slice: u32) -> Self {
        Self(format!("{}-dead-{letters}-{slice}", header.id))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A checksum of everything that decides whether a table takes a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Definition(pub u32);

/// Whether an attempt that was not confirmed may have stored some of a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Doubt {
    /// No attempt can have.
    None,
    /// Some may have, and the table had this definition during all of them.
    Under(Definition),
    /// Some may have, under several definitions or an unknown one.
    Any,
}

impl Doubt {
    /// The doubt after one more unconfirmed attempt. `definition` is `None` if a grant hides it.
    pub fn after_attempt(self, definition: Option<Definition>) -> Self {
        match (self, definition) {
            (Self::None, Some(definition)) => Self::Under(definition),
            (Self::Under(earlier), Some(definition)) if earlier == definition => self,
            _ => Self::Any,
        }
    }
}
