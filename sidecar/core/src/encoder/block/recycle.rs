//! Emptying a block for another use, and bounding what it keeps meanwhile.

use super::Block;
use crate::encoder::column::Column;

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
        self.each_buffer(&mut |buffer| buffer.trim())
    }

    /// The bytes that it has room for. `None` unless it can be [recycled](Self::recycle).
    pub fn capacity(&mut self) -> Option<usize> {
        self.each_buffer(&mut |_| {})
    }

    /// The bytes that each of its buffers has room for.
    pub fn rooms(&mut self) -> Vec<usize> {
        let mut rooms = Vec::new();
        self.each_buffer(&mut |buffer| rooms.push(buffer.room()));
        rooms
    }

    /// Gives an empty block the [rooms](Self::rooms) of another of its plan.
    pub fn reserve(&mut self, rooms: &[usize]) {
        let mut rooms = rooms.iter();
        self.each_buffer(&mut |buffer| buffer.make_room(rooms.next().copied().unwrap_or(0)));
    }

    /// Returns the capacity afterwards.
    fn each_buffer(&mut self, visit: &mut impl FnMut(&mut dyn Buffer)) -> Option<usize> {
        let mut bytes = visited(&mut self.records, visit);
        for slot in &mut self.slots {
            bytes += visited(&mut slot.gaps, visit) + each_within(&mut slot.column, visit)?;
        }
        Some(bytes)
    }
}

fn each_within(column: &mut Column, visit: &mut impl FnMut(&mut dyn Buffer)) -> Option<usize> {
    let within = match column {
        Column::Fixed { bytes, .. } => visited(bytes, visit),
        Column::Text { bytes, ends } => visited(bytes, visit) + visited(&mut ends.0, visit),
        Column::Nullable { nulls, values } => visited(nulls, visit) + each_within(values, visit)?,
        Column::Array { ends, items } => visited(&mut ends.0, visit) + each_within(items, visit)?,
        Column::Map { ends, keys, values } => {
            visited(&mut ends.0, visit) + each_within(keys, visit)? + each_within(values, visit)?
        }
        Column::Tuple(tuple) => {
            tuple.extra_fields.shrink_to_fit();
            let elements = tuple.elements.iter_mut().map(|element| each_within(element, visit));
            elements.sum::<Option<usize>>()?
        }
        Column::Vector { items, .. } => each_within(items, visit)?,
        Column::Variant(_) | Column::Json(_) => return None,
    };
    Some(size_of::<Column>() + within)
}

#[inline(always)]
fn visited<T>(buffer: &mut Vec<T>, visit: &mut impl FnMut(&mut dyn Buffer)) -> usize {
    visit(buffer);
    buffer.room()
}

/// A vector of any items, measured in bytes.
trait Buffer {
    fn room(&self) -> usize;
    fn make_room(&mut self, bytes: usize);
    fn trim(&mut self);
}

impl<T> Buffer for Vec<T> {
    fn room(&self) -> usize {
        self.capacity() * size_of::<T>()
    }

    fn make_room(&mut self, bytes: usize) {
        self.reserve_exact(bytes / size_of::<T>());
    }

    fn trim(&mut self) {
        const SLACK_BYTES: usize = 256;
        self.shrink_to(self.len() + self.len() / 8 + SLACK_BYTES / size_of::<T>());
    }
}
