//! How a file says that records were rejected, and what became of them.

use chsink_core::cause::Cause;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{RecordRange, ShardName, Token};

/// Neighbouring records that were rejected together, for one cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RejectedRange {
    pub records: RecordRange,
    pub at: Timestamp,
    pub fate: Fate,
    #[serde(flatten)]
    pub cause: Cause,
}

impl RejectedRange {
    /// Adds this to `ranges`, by extending the last range if it can. One mistake often rejects every row.
    pub fn add_to(self, ranges: &mut Vec<Self>) {
        match ranges.last_mut() {
            Some(last) if self.continues(last) => last.records.end = self.records.end,
            _ => ranges.push(self),
        }
    }

    fn continues(&self, earlier: &Self) -> bool {
        earlier.records.end == self.records.start
            && earlier.at == self.at
            && earlier.fate == self.fate
            && earlier.cause == self.cause
    }
}

/// What became of a rejected record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fate {
    /// A dead letter that the producer was told about in its reply. It may be dropped for space.
    Told,
    /// A dead letter that the producer was not told about.
    Untold,
    /// A dead letter that ClickHouse may hold already.
    MaybeStored {
        /// The token of its parked piece, under which a replay is safe. A row that was rejected apart
        /// from the rest of its piece has none.
        token: Option<Token>,
        /// The shard that knows the token, if the sink has shards.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        shard: Option<ShardName>,
    },
    /// Dropped, as `onBadRow: Skip` asks.
    Skipped,
    /// Its entry failed its checksum, and was set aside whole.
    Damaged,
}

impl Fate {
    /// The fate of a row that ClickHouse may hold, and that no token covers any more.
    pub const IN_DOUBT: Self = Self::MaybeStored { token: None, shard: None };

    pub fn is_dead_letter(&self) -> bool {
        !matches!(self, Self::Skipped | Self::Damaged)
    }

    pub fn is_maybe_stored(&self) -> bool {
        matches!(self, Self::MaybeStored { .. })
    }

    pub fn token(&self) -> Option<&Token> {
        if let Self::MaybeStored { token, .. } = self { token.as_ref() } else { None }
    }
}
