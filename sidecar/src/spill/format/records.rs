//! How a file names records: as a range, or as any set of them.

use std::ops::Range;

/// Records are numbered through the whole file, from zero.
pub type RecordRange = Range<u32>;
pub type RecordSet = roaring::RoaringBitmap;

/// Whatever a batch holds. It is also the range of a batch's first piece, and so part of a token.
pub const ALL_RECORDS: RecordRange = 0..u32::MAX;

pub fn overlap(a: &RecordRange, b: &RecordRange) -> bool {
    a.start < b.end && b.start < a.end
}

/// The smallest range that has all of `set`.
pub fn span_of(set: &RecordSet) -> RecordRange {
    set.min().unwrap_or(0)..set.max().map_or(0, |last| last + 1)
}

pub fn has_any(set: &RecordSet, records: &RecordRange) -> bool {
    set.range(records.clone()).next().is_some()
}

/// The members of `set` that are among `records`.
pub fn within(set: &RecordSet, records: &RecordRange) -> RecordSet {
    let mut within = set.clone();
    within.remove_range(..records.start);
    within.remove_range(records.end..);
    within
}

/// The members of `set`, as unbroken ranges.
pub fn ranges_of(set: &RecordSet) -> impl Iterator<Item = RecordRange> {
    let mut members = set.iter();
    std::iter::from_fn(move || members.next_range().map(|run| *run.start()..run.end() + 1))
}

/// Bytes as Base64 of zstd.
pub(super) mod compressed {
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

/// A set as it is written: the portable form of a Roaring bitmap, [`compressed`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WrittenSet(pub RecordSet);

impl serde::Serialize for WrittenSet {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        self.0.serialize_into(&mut bytes).map_err(serde::ser::Error::custom)?;
        compressed::serialize(&bytes, to)
    }
}

impl<'de> serde::Deserialize<'de> for WrittenSet {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let bytes = compressed::deserialize(from)?;
        RecordSet::deserialize_from(&*bytes).map(Self).map_err(serde::de::Error::custom)
    }
}
