//! The fast path for values that are in their commonest form and fit their column. Any other value
//! is left unread for [`Rule::write`]. Both paths store the same bytes.

use super::{Rule, symbols};
use crate::reader::Source;

impl Rule {
    /// Takes the next value of `source` and appends it. Returns false if it took nothing.
    #[inline(always)]
    pub fn take_fast(&self, source: &mut impl Source, out: &mut Vec<u8>) -> bool {
        match self {
            Self::Int(int) => attempt(source, |source| int.write_i64(source.integer()?, out).ok()),
            Self::Float64 => attempt(source, |source| {
                source.float().map(|number| out.extend_from_slice(&number.to_le_bytes()))
            }),
            Self::Time(time) => attempt(source, |source| match source.plain_text() {
                Some(text) => time.write_iso(text, out),
                None => time.write_count(source.integer()?, out),
            }),
            Self::Uuid => attempt(source, |source| {
                let id = symbols::hyphenated(source.plain_text()?.try_into().ok()?);
                id.map(|id| out.extend_from_slice(&id.to_le_bytes()))
            }),
            Self::Ipv4 => attempt(source, |source| {
                let bits = symbols::dotted_whole(source.plain_text()?);
                bits.map(|bits| out.extend_from_slice(&bits.to_le_bytes()))
            }),
            _ => false,
        }
    }
}

/// Runs `take`, and rewinds the source if that fails. It is never inlined, since the loop over a
/// record's fields has no registers to spare.
#[inline(never)]
fn attempt<S: Source>(source: &mut S, take: impl FnOnce(&mut S) -> Option<()>) -> bool {
    let start = source.mark();
    let taken = take(source).is_some();
    if !taken {
        source.rewind(start);
    }
    taken
}
