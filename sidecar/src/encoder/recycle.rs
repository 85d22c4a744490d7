//! Emptying a block for another use, and bounding what it keeps meanwhile.

use super::Block;
use super::block::Slot;
use super::column::Column;

impl Block {
    /// Drops the rows, keeps room for about as many, and gives the bytes that this holds on to.
    /// `None` if it must not be used again, since its columns remember the types that they met.
    pub fn recycle(&mut self) -> Option<usize> {
        let bytes = self.trim()?;
        self.clear();
        Some(bytes)
    }

    /// Gives back the room that it does not use, but for an eighth, so that the next rows seldom grow
    /// it. Returns its [capacity](Self::capacity).
    pub fn trim(&mut self) -> Option<usize> {
        self.measure::<true>()
    }

    /// The bytes that it has room for. `None` unless it can be [recycled](Self::recycle).
    pub fn capacity(&mut self) -> Option<usize> {
        self.measure::<false>()
    }

    fn measure<const TRIM: bool>(&mut self) -> Option<usize> {
        let slot = |slot: &mut Slot| {
            Some(of_column::<TRIM>(&mut slot.column)? + room(&mut slot.gaps, TRIM))
        };
        Some(
            self.slots.iter_mut().map(slot).sum::<Option<usize>>()? + room(&mut self.records, TRIM),
        )
    }
}

fn of_column<const TRIM: bool>(column: &mut Column) -> Option<usize> {
    let inner = of_column::<TRIM>;
    let within = match column {
        Column::Fixed { bytes, .. } => room(bytes, TRIM),
        Column::Text { bytes, ends } => room(bytes, TRIM) + room(&mut ends.0, TRIM),
        Column::Nullable { nulls, values } => room(nulls, TRIM) + inner(values)?,
        Column::Array { ends, items } => room(&mut ends.0, TRIM) + inner(items)?,
        Column::Map { ends, keys, values } => {
            room(&mut ends.0, TRIM) + inner(keys)? + inner(values)?
        }
        Column::Tuple(tuple) => {
            tuple.strays.shrink_to_fit();
            tuple.elements.iter_mut().map(inner).sum::<Option<usize>>()?
        }
        Column::Vector { items, .. } => inner(items)?,
        Column::Variant(_) | Column::Json(_) => return None,
    };
    Some(size_of::<Column>() + within)
}

#[inline(always)]
fn room<T>(buffer: &mut Vec<T>, trim: bool) -> usize {
    const SLACK_BYTES: usize = 256;
    if trim {
        buffer.shrink_to(buffer.len() + buffer.len() / 8 + SLACK_BYTES / size_of::<T>());
    }
    buffer.capacity() * size_of::<T>()
}
