//! Chooses among the fields of one object that match the same element of a Tuple.

use super::fill::FillError;
use super::tuple::TupleColumn;
use crate::reader::{Source, Spelling};

type ClosestKeys = Vec<Option<(Spelling, Vec<u8>)>>;

impl TupleColumn {
    /// [`Self::read_map`], for an object that may spell a name in several ways.
    #[cold]
    pub(super) fn read_closest(&mut self, source: &mut impl Source) -> Result<(), FillError> {
        let closest = self.closest_keys(source)?;
        source.enter()?;
        while let Some(index) = self.next_closest(&closest, source)? {
            self.elements[index].truncate(self.rows);
            self.elements[index].read_or_default(source)?;
        }
        for element in &mut self.elements {
            element.pad_to(self.rows + 1)?;
        }
        self.rows += 1;
        Ok(())
    }

    /// For each element, the last of the next object's closest keys. It takes nothing.
    pub(super) fn closest_keys(&self, source: &mut impl Source) -> Result<ClosestKeys, FillError> {
        let start = source.mark();
        let mut closest: ClosestKeys = vec![None; self.elements.len()];
        source.enter()?;
        while let Some(key) = source.next_key()? {
            if let Some((index, spelling)) = self.find_spelt(key)
                && closest[index].as_ref().is_none_or(|(best, _)| spelling <= *best)
            {
                closest[index] = Some((spelling, key.into()));
            }
            source.skip()?;
        }
        source.rewind(start);
        Ok(closest)
    }

    /// Moves to the value of the next field among the `closest`, and returns its element. Any other
    /// field is an extra one.
    pub(super) fn next_closest(
        &mut self,
        closest: &ClosestKeys,
        source: &mut impl Source,
    ) -> Result<Option<usize>, FillError> {
        while let Some(key) = source.next_key()? {
            let is_closest = |index: &usize| closest[*index].as_ref().is_some_and(|it| it.1 == key);
            if let Some(index) = self.find(key).filter(is_closest) {
                return Ok(Some(index));
            }
            self.keep_extra_field(key.into(), source)?;
        }
        Ok(None)
    }
}
