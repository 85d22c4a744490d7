//! Chooses among the fields of one object that match the same column, such as `host` and `Host`.
//!
//! That takes a second pass over the object, so it is done only where the input has shown two such names.

use foldhash::HashMap;

use super::RowReader;
use crate::encoder::plan::fields::FieldUse;
use crate::encoder::plan::matcher::FieldCursor;
use crate::reader::{Malformed, Source, Spelling};

/// For each use, the last of an object's closest names. `None` if the level is not contested.
pub(super) type Winners = Option<HashMap<FieldUse, (Spelling, Vec<u8>)>>;

impl RowReader<'_> {
    /// Looks through the object that comes next. It takes nothing.
    pub(super) fn winners(
        &self,
        level: usize,
        source: &mut impl Source,
    ) -> Result<Winners, Malformed> {
        if !self.fields.is_contested(level) {
            return Ok(None);
        }
        let mut winners = HashMap::<_, (Spelling, _)>::default();
        let start = source.mark();
        source.enter()?;
        while let Some(key) = source.next_key()? {
            let (purpose, spelling) = self.plan.paths.look_up(level, key);
            if purpose.is_exclusive() && winners.get(&purpose).is_none_or(|it| spelling <= it.0) {
                winners.insert(purpose, (spelling, key.to_vec()));
            }
            source.skip()?;
        }
        source.rewind(start);
        Ok(Some(winners))
    }

    /// Takes an object's next key and returns its use, or `None` at the end. A field that loses is
    /// unknown.
    #[inline(always)]
    pub(super) fn next_use(
        &mut self,
        winners: &Winners,
        cursor: &mut FieldCursor,
        source: &mut impl Source,
    ) -> Result<Option<FieldUse>, Malformed> {
        let paths = &self.plan.paths;
        let purpose = self.fields.next(paths, cursor, source)?;
        let Some((winners, found)) = winners.as_ref().zip(purpose) else { return Ok(purpose) };
        let (_, name) = self.fields.whole_path(paths, *cursor);
        let loses = winners.get(&found).is_some_and(|(_, winner)| winner != name);
        Ok(if loses { Some(FieldUse::Unknown) } else { purpose })
    }
}
