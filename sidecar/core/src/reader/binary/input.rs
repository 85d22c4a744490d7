//! Takes values from the front of some bytes. No length is trusted beyond the bytes that are there.

use super::{BinaryError, MAX_COLUMNS};
use crate::schema::varint::take_varint;

/// The bytes that have not been taken yet.
#[derive(Clone, Copy, Default)]
pub struct BinaryInput<'a>(pub &'a [u8]);

impl<'a> BinaryInput<'a> {
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], BinaryError> {
        self.0.split_off(..len).ok_or(BinaryError::Cut)
    }

    /// Takes `count` values of `width` bytes.
    pub fn values(&mut self, count: usize, width: usize) -> Result<Self, BinaryError> {
        self.take(count.saturating_mul(width)).map(Self)
    }

    pub fn byte(&mut self) -> Result<u8, BinaryError> {
        self.0.split_off_first().copied().ok_or(BinaryError::Cut)
    }

    /// Takes a byte that must be 0 or 1.
    pub fn flag(&mut self) -> Result<bool, BinaryError> {
        match self.byte()? {
            flag @ (0 | 1) => Ok(flag == 1),
            _ => Err(BinaryError::Damaged),
        }
    }

    /// Takes a little-endian number of up to eight bytes.
    pub fn number(&mut self, width: usize) -> Result<usize, BinaryError> {
        let digits = self.take(width)?.iter().rev();
        let number = digits.fold(0, |sum, byte| sum << 8 | u64::from(*byte));
        usize::try_from(number).map_err(|_| BinaryError::Damaged)
    }

    /// Takes a varint.
    pub fn count(&mut self) -> Result<usize, BinaryError> {
        take_varint(&mut self.0).ok_or(BinaryError::Cut)
    }

    /// Takes a varint length and that many bytes, and returns the bytes.
    pub fn string(&mut self) -> Result<&'a [u8], BinaryError> {
        let len = self.count()?;
        self.take(len)
    }

    /// Takes a value of `width` bytes, or a string if `width` is `None`, and returns its content.
    pub fn value(&mut self, width: Option<usize>) -> Result<&'a [u8], BinaryError> {
        match width {
            Some(width) => self.take(width),
            None => self.string(),
        }
    }

    /// Runs `read`, and returns the bytes that it took.
    pub fn span<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, BinaryError>,
    ) -> Result<&'a [u8], BinaryError> {
        let start = self.0;
        read(self)?;
        Ok(&start[..start.len() - self.0.len()])
    }

    pub fn column_count(&mut self) -> Result<usize, BinaryError> {
        let count = self.count()?;
        if count <= MAX_COLUMNS { Ok(count) } else { Err(BinaryError::Header) }
    }

    /// Takes a name or a type. Its bytes are subtracted from `budget`, which is what the header may
    /// still take.
    pub fn header_text(&mut self, budget: &mut usize) -> Result<String, BinaryError> {
        let text = self.string()?;
        *budget = budget.checked_sub(1 + text.len()).ok_or(BinaryError::Header)?;
        Ok(String::from_utf8_lossy(text).into())
    }
}
