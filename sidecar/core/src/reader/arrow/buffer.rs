//! The bytes and bitmaps of an array. They need no alignment.

use std::ops::{Deref, Range};

use bytes::Bytes;

use crate::reader::integers::signed;

#[derive(Clone)]
pub enum ArrowBuffer<'a> {
    /// A part of a body that is in memory.
    Borrowed(&'a [u8]),
    /// A part of a message that was read from a pipe.
    Shared(Bytes),
    /// Bytes that were decompressed or built here.
    Owned(Vec<u8>),
}

impl Default for ArrowBuffer<'_> {
    fn default() -> Self {
        Self::Borrowed(&[])
    }
}

impl Deref for ArrowBuffer<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Shared(bytes) => bytes,
            Self::Owned(bytes) => bytes,
        }
    }
}

impl ArrowBuffer<'_> {
    /// The bytes in `range`, or `None` if the range does not lie within the buffer.
    pub fn part(&self, range: Range<usize>) -> Option<Self> {
        let bytes = self.get(range.clone())?;
        Some(match self {
            Self::Borrowed(all) => Self::Borrowed(&all[range]),
            Self::Shared(all) => Self::Shared(all.slice(range)),
            Self::Owned(_) => Self::Owned(bytes.to_vec()),
        })
    }

    /// Changes the bytes, after copying them if they are borrowed or shared.
    #[inline]
    pub fn edit(&mut self, edit: impl FnOnce(&mut Vec<u8>)) {
        if !matches!(self, Self::Owned(_)) {
            *self = Self::Owned(self.to_vec());
        }
        if let Self::Owned(bytes) = self {
            edit(bytes);
        }
    }

    /// The value at `index`, among values of `width` bytes.
    #[inline(always)]
    pub fn value(&self, width: usize, index: usize) -> &[u8] {
        &self[index * width..][..width]
    }

    /// Reads the value at `index` as an offset or a size. A negative value comes out larger than
    /// any buffer.
    #[inline(always)]
    pub fn offset(&self, width: usize, index: usize) -> usize {
        signed(self.value(width, index)) as usize
    }
}

/// A bit for each row. Rows beyond the last byte count as set, so a bitmap with every bit set needs
/// no bytes.
#[derive(Clone, Default)]
pub struct Bits<'a>(pub ArrowBuffer<'a>);

impl Bits<'_> {
    pub fn is_all_set(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> bool {
        self.0.get(row / 8).is_none_or(|byte| byte >> (row % 8) & 1 == 1)
    }

    pub fn unset(&mut self, row: usize) {
        self.0.edit(|bytes| {
            bytes.resize(bytes.len().max(row / 8 + 1), 0xff);
            bytes[row / 8] &= !(1 << (row % 8));
        });
    }

    /// The rows among `rows` whose bit is unset, counted from `rows.start`.
    pub fn unset_among(&self, rows: Range<usize>) -> impl Iterator<Item = usize> {
        // This many bits fit into a 64-bit word, wherever in a byte they begin.
        const ROWS_PER_WORD: usize = 56;
        let end = rows.end.min(8 * self.0.len());
        (rows.start..end).step_by(ROWS_PER_WORD).flat_map(move |first| {
            let bytes = &self.0[first / 8..];
            let partial_word =
                || bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte));
            let word = bytes.first_chunk().copied().map_or_else(partial_word, u64::from_le_bytes);
            let mut unset = !word >> (first % 8) & ((1 << ROWS_PER_WORD.min(end - first)) - 1);
            (0..unset.count_ones()).map(move |_| {
                let bit = unset.trailing_zeros() as usize;
                unset &= unset - 1;
                first - rows.start + bit
            })
        })
    }

    /// A byte for each of `rows`: 1 if the row's bit is unset, and otherwise 0. Returns no bytes if
    /// every bit is set.
    pub fn unset_as_bytes(&self, rows: Range<usize>) -> Vec<u8> {
        const ONES: u64 = u64::MAX / 0xff;
        if self.unset_among(rows.clone()).next().is_none() {
            return Vec::new();
        }
        // Turns eight bits into eight bytes: byte n keeps only the inverted bit n, and the addition
        // carries that bit to the top of its byte.
        let spread = |byte: &u8| {
            let own_bits = (u64::from(!byte) * ONES) & 0x8040_2010_0804_0201;
            ((own_bits + 0x7f * ONES) >> 7 & ONES).to_le_bytes()
        };
        let bytes = &self.0[rows.start / 8..rows.end.div_ceil(8).min(self.0.len())];
        let mut unset_as_bytes = bytes.iter().map(spread).collect::<Vec<_>>().into_flattened();
        unset_as_bytes.drain(..rows.start % 8);
        unset_as_bytes.resize(rows.len(), 0);
        unset_as_bytes
    }

    /// Copies the bits of `rows` in `other` to the rows from `at` on, which must all still be set.
    pub fn copy(&mut self, at: usize, other: &Bits, rows: Range<usize>) {
        for row in other.unset_among(rows) {
            self.unset(at + row);
        }
    }

    /// The bitmap as Arrow writes it, with a bit for every one of `rows` rows.
    pub fn to_arrow_bytes(&self, rows: usize) -> Vec<u8> {
        let mut bytes = self.0.to_vec();
        bytes.resize(rows.div_ceil(8), 0xff);
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_say_what_the_bits_do_from_any_row_and_past_their_end() {
        let bits = Bits(ArrowBuffer::Borrowed(&[0b1011_0110, 0xff, 0xff, 0x00, 0b0111_1110]));
        for rows in (0..50).flat_map(|start| (start..50).map(move |end| start..end)) {
            let mut expected: Vec<_> = rows.clone().map(|row| u8::from(!bits.get(row))).collect();
            if !expected.contains(&1) {
                expected.clear();
            }
            assert_eq!(bits.unset_as_bytes(rows.clone()), expected, "{rows:?}");
        }
    }
}
