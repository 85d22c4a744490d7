//! Reads the envelopes that say what a record does to its table: ZSet's and Debezium's.

pub mod debezium;
mod survey;
pub mod zset;

pub use survey::{ChangelogSurvey, is_among};

use super::{Malformed, Scalar, Shape, Source, Ticks, Want};

/// The last millisecond of 2200. Later times would use up the versions that fit a column.
const MAX_MILLIS: i64 = 7_289_654_399_999;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeOperation {
    Insert,
    Delete,
    UpdateBefore,
    UpdateAfter,
}

impl ChangeOperation {
    const ALL: [Self; 4] = [Self::Insert, Self::Delete, Self::UpdateBefore, Self::UpdateAfter];

    pub fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Delete => "delete",
            Self::UpdateBefore => "update_before",
            Self::UpdateAfter => "update_after",
        }
    }

    /// 1 if the operation adds a row, and -1 if it takes one away.
    pub fn sign(self) -> i128 {
        if matches!(self, Self::Insert | Self::UpdateAfter) { 1 } else { -1 }
    }
}

/// What happens to one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    pub operation: ChangeOperation,
    /// How many copies of the row are added or taken away. It has the operation's sign.
    pub weight: i128,
    /// When the producer emitted the change, if the record says.
    pub emitted: Option<Ticks>,
    /// The change's place in the source database's log, as a version, if the record says.
    pub position: Option<u128>,
}

impl Change {
    pub fn retracts(&self) -> bool {
        self.weight < 0
    }
}

/// The version of the record at `index` in a request whose versions start at `first`. Each record
/// takes two, so that the second half of an update has its own. Spill files store only `first`, so
/// this formula must not change.
pub fn version(first: u64, index: u32) -> u64 {
    first.saturating_add(2 * u64::from(index))
}

/// Takes a value of the envelope. A list or a map is offered as its JSON text.
fn field(source: &mut impl Source, want: Want) -> Result<Scalar<'_>, Malformed> {
    match source.shape_for(want) {
        Shape::Null | Shape::Scalar => source.scalar_for(want),
        Shape::List | Shape::Map => source.text().map(Scalar::Text),
    }
}

/// Reads a time from 1970 to 2200. A number counts milliseconds, microseconds or nanoseconds: the
/// first of those units that puts it in that range.
fn timestamp(value: Scalar) -> Option<Ticks> {
    let within =
        |ticks: &Ticks| (0..=MAX_MILLIS.into()).contains(&ticks.nanos().div_euclid(1_000_000));
    let ticks = match (value, value.whole_number()) {
        (_, Some(count)) => {
            let count = count.try_into().ok()?;
            return [3, 6, 9].map(|scale| Ticks { count, scale }).into_iter().find(within);
        }
        (Scalar::Instant(ticks), _) => ticks,
        (Scalar::Text(text), _) => {
            let instant: jiff::Timestamp = str::from_utf8(text).ok()?.parse().ok()?;
            Ticks::of_nanos(instant.as_nanosecond().try_into().ok()?)
        }
        _ => return None,
    };
    Some(ticks).filter(within)
}
