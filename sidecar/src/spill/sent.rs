//! How far `send` has come in each file.
//!
//! That is kept as a key is: it is synced in its request's entry, and to a file of its own before that
//! entry goes.

use std::collections::BTreeMap;
use std::io;

use chsink_core::schema::TableId;
use chsink_core::sync::lock;

use super::{SentPart, Spill};

/// This file holds a JSON list of [`SentPart`].
const FILE: &str = "sent";

/// Each file's latest part, by its table and path.
pub type SentParts = BTreeMap<(TableId, String), SentPart>;

fn keep_later(parts: &mut SentParts, part: SentPart) {
    let known = parts.entry((part.table.clone(), part.path.clone())).or_default();
    if (part.round, part.end) >= (known.round, known.end) {
        *known = part;
    }
}

impl Spill {
    /// Call it once the batches are recovered.
    pub fn sent_parts(&self) -> io::Result<SentParts> {
        self.with_saved(&lock(&self.unsaved_parts))
    }

    /// Notes that these files are sent from their start again, so that a run which resumes this one
    /// skips none. Returns what [`Self::sent_parts`] would then.
    pub fn send_again(
        &self,
        table: &TableId,
        paths: impl Iterator<Item = String>,
    ) -> io::Result<SentParts> {
        let mut known = self.sent_parts()?;
        for path in paths {
            if let Some(part) = known.get_mut(&(table.clone(), path.clone())) {
                let round = part.round + 1;
                *part = SentPart { table: table.clone(), path, round, ..SentPart::default() };
                self.add_sent(part);
            }
        }
        self.save_sent()?;
        Ok(known)
    }

    /// Remembers the part of a request that is synced.
    pub(super) fn add_sent(&self, part: &SentPart) {
        keep_later(&mut lock(&self.unsaved_parts), part.clone());
    }

    pub(super) fn save_sent(&self) -> io::Result<()> {
        let mut unsaved = lock(&self.unsaved_parts);
        if !unsaved.is_empty() {
            let all = Vec::from_iter(self.with_saved(&unsaved)?.into_values());
            self.replace_small_file(FILE, &serde_json::to_vec(&all)?)?;
            unsaved.clear();
        }
        Ok(())
    }

    fn with_saved(&self, unsaved: &SentParts) -> io::Result<SentParts> {
        let json = self.read_small_file(FILE)?.unwrap_or_else(|| b"[]".into());
        let saved: Vec<SentPart> = serde_json::from_slice(&json).map_err(|_| {
            io::Error::other(format!(
                "the spill's file `{FILE}` is damaged; if you remove it, files are sent from their start"
            ))
        })?;
        let mut parts = unsaved.clone();
        saved.into_iter().for_each(|part| keep_later(&mut parts, part));
        Ok(parts)
    }
}
