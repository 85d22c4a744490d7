//! Empties a block for reuse, and bounds the memory that it keeps meanwhile.

use super::Block;
use crate::encoder::column::Column;

impl Block {
    /// Drops the rows, keeps room for about as many, and returns the bytes that the block still
    /// holds. `None` if the block must not be reused, because it has a Variant, Dynamic or JSON
    /// column, which keeps state from the values that it has read.
    pub fn recycle(&mut self) -> Option<usize> {
        let bytes = self.trim()?;
        self.clear();
        Some(bytes)
    }

    /// Frees unused room, except an eighth so that the next rows seldom need more. Returns the
    /// block's [capacity](Self::capacity).
    pub fn trim(&mut self) -> Option<usize> {
        self.visit_buffers(&mut |buffer| buffer.trim())
    }

    /// The bytes that the block has room for. `None` unless it can be [recycled](Self::recycle).
    pub fn capacity(&mut self) -> Option<usize> {
        self.visit_buffers(&mut |_| {})
    }

    /// The capacity of each of the block's buffers, in bytes.
    pub fn capacities(&mut self) -> Vec<usize> {
        let mut capacities = Vec::new();
        self.visit_buffers(&mut |buffer| capacities.push(buffer.capacity_bytes()));
        capacities
    }

    /// Gives an empty block the [capacities](Self::capacities) of another block of the same plan.
    pub fn reserve(&mut self, capacities: &[usize]) {
        let mut capacities = capacities.iter();
        self.visit_buffers(&mut |buffer| {
            buffer.reserve_bytes(capacities.next().copied().unwrap_or(0))
        });
    }

    /// Calls `visit` on each buffer, and returns their total capacity afterwards. It stops with
    /// `None` at a column that cannot be recycled.
    fn visit_buffers(&mut self, visit: &mut impl FnMut(&mut dyn SizedBuffer)) -> Option<usize> {
        let mut bytes = visit_buffer(&mut self.records, visit);
        for slot in &mut self.slots {
            bytes += visit_buffer(&mut slot.gaps, visit) + visit_column(&mut slot.column, visit)?;
        }
        Some(bytes)
    }
}

fn visit_column(
    column: &mut Column,
    visit: &mut impl FnMut(&mut dyn SizedBuffer),
) -> Option<usize> {
    let within = match column {
        Column::Fixed { bytes, .. } => visit_buffer(bytes, visit),
        Column::Text { bytes, ends, .. } => {
            visit_buffer(bytes, visit) + visit_buffer(&mut ends.0, visit)
        }
        Column::Nullable { nulls, values } => {
            visit_buffer(nulls, visit) + visit_column(values, visit)?
        }
        Column::Array { ends, items } => {
            visit_buffer(&mut ends.0, visit) + visit_column(items, visit)?
        }
        Column::Map { ends, keys, values } => {
            visit_buffer(&mut ends.0, visit)
                + visit_column(keys, visit)?
                + visit_column(values, visit)?
        }
        Column::Tuple(tuple) => {
            let elements = tuple.elements.iter_mut().map(|element| visit_column(element, visit));
            elements.sum::<Option<usize>>()?
        }
        Column::Vector { items, .. } => visit_column(items, visit)?,
        Column::Variant(_) | Column::Json(_) => return None,
    };
    Some(size_of::<Column>() + within)
}

#[inline(always)]
fn visit_buffer<T>(buffer: &mut Vec<T>, visit: &mut impl FnMut(&mut dyn SizedBuffer)) -> usize {
    visit(buffer);
    buffer.capacity_bytes()
}

/// A vector of any items, measured in bytes.
trait SizedBuffer {
    fn capacity_bytes(&self) -> usize;
    fn reserve_bytes(&mut self, bytes: usize);
    fn trim(&mut self);
}

impl<T> SizedBuffer for Vec<T> {
    fn capacity_bytes(&self) -> usize {
        self.capacity() * size_of::<T>()
    }

    fn reserve_bytes(&mut self, bytes: usize) {
        self.reserve_exact(bytes / size_of::<T>());
    }

    fn trim(&mut self) {
        const SLACK_BYTES: usize = 256;
        self.shrink_to(self.len() + self.len() / 8 + SLACK_BYTES / size_of::<T>());
    }
}
