//! A piece, which is one INSERT, and what makes it safe to send again.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{FileHeader, RecordRange, Scope, ShardName};

/// One INSERT: the records in a range that still wait for one shard.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Piece {
    pub records: RecordRange,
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
}

impl Piece {
    /// A piece that has never been sent.
    pub fn new(scope: &Scope, records: RecordRange) -> Self {
        let shard = scope.shard().cloned();
        Self { records, doubt: Doubt::None, token: None, shard, urls: Vec::new() }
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
