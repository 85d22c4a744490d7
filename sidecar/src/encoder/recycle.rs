//! Emptying a block for another use, and bounding what it keeps meanwhile.

use super::Block;
use super::column::Column;

impl Block {
    /// Drops the rows, keeps room for about as many, and gives the bytes that this holds on to.
    /// `None` if it must not be used again, since its columns remember the types that they met.
    pub fn recycle(&mut self) -> Option<usize> {
        let columns = self.slots.iter_mut().map(|slot| trim_column(&mut slot.column));
        let bytes = columns.sum::<Option<usize>>()? + trim(&mut self.records);
        self.clear();
        Some(bytes)
    }
}

fn trim_column(column: &mut Column) -> Option<usize> {
    let within = match column {
        Column::Fixed { bytes, .. } => trim(bytes),
        Column::Text { bytes, ends } => trim(bytes) + trim(&mut ends.0),
        Column::Nullable { nulls, values } => trim(nulls) + trim_column(values)?,
        Column::Array { ends, items } => trim(&mut ends.0) + trim_column(items)?,
        Column::Map { ends, keys, values } => {
            trim(&mut ends.0) + trim_column(keys)? + trim_column(values)?
        }
        Column::Tuple(tuple) => {
            tuple.strays = Default::default();
            tuple.elements.iter_mut().map(trim_column).sum::<Option<usize>>()?
        }
        Column::Vector { items, .. } => trim_column(items)?,
        Column::Variant(_) | Column::Json(_) => return None,
    };
    Some(size_of::<Column>() + within)
}

/// Leaves an eighth more than is in use, so that the next use seldom grows it, and gives that size.
fn trim<T>(buffer: &mut Vec<T>) -> usize {
    const SLACK_BYTES: usize = 256;
    buffer.shrink_to(buffer.len() + buffer.len() / 8 + SLACK_BYTES / size_of::<T>());
    buffer.capacity() * size_of::<T>()
}
