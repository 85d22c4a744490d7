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
