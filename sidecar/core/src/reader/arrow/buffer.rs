//! An array's bytes, which need no alignment.

use std::ops::{Deref, Range};

use bytes::Bytes;

use crate::reader::integers::signed;

#[derive(Clone)]
pub enum Buffer<'a> {
    Borrowed(&'a [u8]),
    /// A part of a message that was read from a pipe.
    Shared(Bytes),
    Owned(Vec<u8>),
}

impl Default for Buffer<'_> {
    fn default() -> Self {
        Self::Borrowed(&[])
    }
}

impl Deref for Buffer<'_> {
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

impl Buffer<'_> {
    pub fn part(&self, range: Range<usize>) -> Option<Self> {
        let bytes = self.get(range.clone())?;
        Some(match self {
            Self::Borrowed(all) => Self::Borrowed(&all[range]),
            Self::Shared(all) => Self::Shared(all.slice(range)),
            Self::Owned(_) => Self::Owned(bytes.to_vec()),
        })
    }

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

    /// An offset or a size. A negative one comes out larger than any buffer.
    #[inline(always)]
    pub fn offset(&self, width: usize, index: usize) -> usize {
        signed(self.value(width, index)) as usize
    }
}

/// A bit for each row. Rows beyond its bytes are set, so that it is empty when all are.
#[derive(Clone, Default)]
pub struct Bits<'a>(pub Buffer<'a>);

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

    /// Those of `rows` that are unset, counted from the first of them.
    pub fn unset_among(&self, rows: Range<usize>) -> impl Iterator<Item = usize> {
        // So many rows fit a word, wherever in a byte they begin.
        const STEP: usize = 56;
        let end = rows.end.min(8 * self.0.len());
        (rows.start..end).step_by(STEP).flat_map(move |first| {
            let bytes = &self.0[first / 8..];
            let short = || bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte));
            let word = bytes.first_chunk().copied().map_or_else(short, u64::from_le_bytes);
            let mut unset = !word >> (first % 8) & ((1 << STEP.min(end - first)) - 1);
            (0..unset.count_ones()).map(move |_| {
                let place = unset.trailing_zeros() as usize;
                unset &= unset - 1;
                first - rows.start + place
            })
        })
    }

    /// A byte for each of `rows`, which is one where it is unset. Empty if none is.
    pub fn marks(&self, rows: Range<usize>) -> Vec<u8> {
        const ONES: u64 = u64::MAX / 0xff;
        if self.unset_among(rows.clone()).next().is_none() {
            return Vec::new();
        }
        let spread = |byte: &u8| {
            let own_bits = (u64::from(!byte) * ONES) & 0x8040_2010_0804_0201;
            ((own_bits + 0x7f * ONES) >> 7 & ONES).to_le_bytes()
        };
        let bytes = &self.0[rows.start / 8..rows.end.div_ceil(8).min(self.0.len())];
        let mut marks = bytes.iter().map(spread).collect::<Vec<_>>().into_flattened();
        marks.drain(..rows.start % 8);
        marks.resize(rows.len(), 0);
        marks
    }

    /// Copies `rows` of `other` to `at`, after which none of these is unset yet.
    pub fn copy(&mut self, at: usize, other: &Bits, rows: Range<usize>) {
        other.unset_among(rows).for_each(|row| self.unset(at + row));
    }

    /// As Arrow writes it, with a bit for each of `rows`.
    pub fn filled(&self, rows: usize) -> Vec<u8> {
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
        let bits = Bits(Buffer::Borrowed(&[0b1011_0110, 0xff, 0xff, 0x00, 0b0111_1110]));
        for rows in (0..50).flat_map(|start| (start..50).map(move |end| start..end)) {
            let mut expected: Vec<_> = rows.clone().map(|row| u8::from(!bits.get(row))).collect();
            if !expected.contains(&1) {
                expected.clear();
            }
            assert_eq!(bits.marks(rows.clone()), expected, "{rows:?}");
        }
    }
}
