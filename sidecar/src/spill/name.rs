//! The names of a spill's files, which sort oldest first.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Rows on their way to ClickHouse.
    Batch,
    /// The dead letters of a finished batch.
    Dead,
    /// Bytes that failed their checksum.
    Damaged,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    /// Twenty digits that rise from batch to batch, then something unique.
    stem: String,
    pub kind: Kind,
}

impl Name {
    pub(super) fn batch(order: u64, id: uuid::Uuid) -> Self {
        Self { stem: format!("{order:020}-{}", id.simple()), kind: Kind::Batch }
    }

    pub(super) fn parse(file: &str) -> Option<Self> {
        let (stem, extension) = file.rsplit_once('.')?;
        let kind = match extension {
            "batch" => Kind::Batch,
            "dead" => Kind::Dead,
            "damaged" => Kind::Damaged,
            _ => return None,
        };
        Some(Self { stem: stem.into(), kind })
    }

    pub(super) fn order(&self) -> u64 {
        self.stem.get(..20).and_then(|digits| digits.parse().ok()).unwrap_or(0)
    }

    pub(super) fn as_kind(&self, kind: Kind) -> Self {
        Self { stem: self.stem.clone(), kind }
    }

    /// Where the damage at `offset` of this file is kept.
    pub(super) fn damage(&self, offset: u64) -> Self {
        Self { stem: format!("{self}-{offset}"), kind: Kind::Damaged }
    }

    /// Where this file's replacement is written.
    pub(super) fn temporary(&self) -> String {
        format!("{self}.tmp")
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extension = match self.kind {
            Kind::Batch => "batch",
            Kind::Dead => "dead",
            Kind::Damaged => "damaged",
        };
        f.pad(&format!("{}.{extension}", self.stem))
    }
}
