//! The rules for Bool, Enum, FixedString, UUID and IP addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use foldhash::HashMap;

use super::number;
use super::{Unfit, write_int};
use crate::reader::Scalar;
use crate::simd;

pub fn bool(value: Scalar) -> Result<bool, Unfit> {
    const TRUE: [&str; 8] = ["true", "1", "yes", "t", "y", "on", "enable", "enabled"];
    const FALSE: [&str; 8] = ["false", "0", "no", "f", "n", "off", "disable", "disabled"];
    let is_one_of = |text: &[u8], words: &[&str]| {
        words.iter().any(|word| text.trim_ascii().eq_ignore_ascii_case(word.as_bytes()))
    };
    match value {
        Scalar::Bool(flag) => Ok(flag),
        Scalar::Text(text) if is_one_of(text, &TRUE) => Ok(true),
        Scalar::Text(text) if is_one_of(text, &FALSE) => Ok(false),
        Scalar::Text(_) => Err(Unfit::Kind),
        _ => match number::whole(value) {
            Ok(number @ (0 | 1)) => Ok(number == 1),
            _ => Err(Unfit::Kind),
        },
    }
}

#[derive(Debug)]
pub struct EnumRule {
    width: usize,
    by_name: HashMap<Box<[u8]>, i16>,
    /// The members' numbers, in rising order.
    numbers: Vec<i16>,
    /// Empty text is never taken for the first name, which is what a null would otherwise become.
    pub empty_is_null: bool,
}

impl EnumRule {
    pub fn new(bits: u32, members: &[(String, i16)], has_fallback: bool) -> Self {
        Self {
            empty_is_null: has_fallback && members.iter().all(|(name, _)| !name.is_empty()),
            width: bits as usize / 8,
            by_name: members
                .iter()
                .map(|(name, number)| (name.as_bytes().into(), *number))
                .collect(),
            numbers: members.iter().map(|(_, number)| *number).collect(),
        }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn has_name(&self, name: &[u8]) -> bool {
        self.by_name.contains_key(name)
    }

    /// An Enum's default is the member with the lowest number.
    pub fn write_default(&self, out: &mut Vec<u8>) {
        write_int(self.numbers.first().map_or(0, |&min| min.into()), self.width(), out);
    }

    pub fn write(&self, value: Scalar, out: &mut Vec<u8>) -> Result<(), Unfit> {
        let number = match value {
            Scalar::Text(text) if let Some(&number) = self.by_name.get(text) => number.into(),
            Scalar::Text([]) => return Err(Unfit::EmptyName),
            _ => number::whole(value).map_err(|_| Unfit::Kind)?.into(),
        };
        self.numbers
            .binary_search_by_key(&number, |&number| number.into())
            .map_err(|_| Unfit::Kind)?;
        write_int(number, self.width(), out);
        Ok(())
    }
}

/// Appends a FixedString of `len` bytes, padded with zeros.
pub fn write_padded(value: Scalar, len: usize, out: &mut Vec<u8>) -> Result<(), Unfit> {
    let text = &*super::text(value);
    let padding = len.checked_sub(text.len()).ok_or(Unfit::Range)?;
    out.extend_from_slice(text);
    out.resize(out.len() + padding, 0);
    Ok(())
}

fn sixteen_bytes(value: Scalar) -> Option<[u8; 16]> {
    if let Scalar::Bytes(bytes) = value { bytes.try_into().ok() } else { None }
}

pub fn uuid(value: Scalar) -> Result<u128, Unfit> {
    if let Some(bytes) = sixteen_bytes(value) {
        return Ok(stored_uuid(bytes));
    }
    let (Scalar::Text(text) | Scalar::Bytes(text)) = value else { return Err(Unfit::Kind) };
    let id = uuid::Uuid::try_parse_ascii(text.trim_ascii()).map_err(|_| Unfit::Kind)?;
    Ok(stored_uuid(id.into_bytes()))
}

/// ClickHouse keeps a UUID as two little-endian halves, the high one first.
#[inline(always)]
pub fn stored_uuid(bytes: [u8; 16]) -> u128 {
    u128::from_be_bytes(bytes).rotate_left(64)
}

/// Parses a UUID in the standard form, 8-4-4-4-12 digits, into its [stored form](stored_uuid).
#[inline(always)]
pub fn hyphenated(text: &[u8; 36]) -> Option<u128> {
    let mut digits = [[0; 4]; 8];
    for (group, offset) in digits.iter_mut().zip([0, 4, 9, 14, 19, 24, 28, 32]) {
        group.copy_from_slice(&text[offset..offset + 4]);
    }
    let bytes = simd::hexadecimal(digits.as_flattened().first_chunk()?)?;
    [8, 13, 18, 23].iter().all(|&offset| text[offset] == b'-').then(|| stored_uuid(bytes))
}

/// Parses the dotted IPv4 address at the start of `text`, and returns its bits and its length.
///
/// The standard library branches on each octet's length, which the processor cannot predict. This
/// parser uses arithmetic instead.
#[inline(always)]
pub fn dotted(text: &[u8; 16]) -> Option<(u32, usize)> {
    /// For an octet of one, two or three digits: the factor that moves the digits to the top of a
    /// word, and the smallest value that has no leading zero.
    const BY_DIGIT_COUNT: [(u32, u32); 3] = [(1 << 24, 0), (1 << 16, 10), (1 << 8, 100)];
    let mut ends = simd::non_digits(text);
    let mut start = 0;
    let mut bits = 0;
    for octet_index in 0..4 {
        let end = ends.trailing_zeros() as usize;
        let (shift, min) = BY_DIGIT_COUNT.get(end.wrapping_sub(start + 1))?;
        let word = u32::from_le_bytes(*text.get(start..)?.first_chunk()?);
        let pairs = (word.wrapping_mul(*shift) & 0x0f0f_0f0f).wrapping_mul(10 << 8 | 1) >> 8;
        let octet = (pairs & 0x00ff_00ff).wrapping_mul(100 << 16 | 1) >> 16;
        if octet < *min || octet > 255 || octet_index < 3 && text[end] != b'.' {
            return None;
        }
        ends &= ends - 1;
        start = end + 1;
        bits = bits << 8 | octet;
    }
    Some((bits, start - 1))
}

/// [`dotted`], for an address that must be all of `text`.
#[inline(always)]
pub fn dotted_whole(text: &[u8]) -> Option<u32> {
    let mut padded = [0; 16];
    padded.get_mut(..text.len())?.copy_from_slice(text);
    dotted(&padded).filter(|(_, len)| *len == text.len()).map(|(bits, _)| bits)
}

/// Parses an IPv4 or IPv6 address, which may be in brackets.
fn address(text: &[u8]) -> Result<IpAddr, Unfit> {
    let text = str::from_utf8(text.trim_ascii()).map_err(|_| Unfit::Kind)?;
    let bare = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
    bare.parse().map_err(|_| Unfit::Kind)
}

#[inline]
pub fn ipv4(value: Scalar) -> Result<Ipv4Addr, Unfit> {
    let is_number = |text: &[u8]| text.trim_ascii().iter().all(u8::is_ascii_digit);
    match value {
        Scalar::Text(text) if !is_number(text) => match address(text)?.to_canonical() {
            IpAddr::V4(address) => Ok(address),
            IpAddr::V6(_) => Err(Unfit::Range),
        },
        _ => number::whole(value)?.try_into().map(Ipv4Addr::from_bits).map_err(|_| Unfit::Range),
    }
}

pub fn ipv6(value: Scalar) -> Result<Ipv6Addr, Unfit> {
    if let Some(bytes) = sixteen_bytes(value) {
        return Ok(bytes.into());
    }
    let (Scalar::Text(text) | Scalar::Bytes(text)) = value else { return Err(Unfit::Kind) };
    Ok(match address(text)? {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => address,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dotted_addresses_read_as_the_standard_library_reads_them() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut valid = 0;
        let parts = [
            "0", "1", "9", "10", "99", "100", "255", "7", "42", "256", "01", "", "1000", "1:", "+1",
        ];
        for _ in 0..50_000 {
            let address: Vec<_> =
                (0..random.u8(3..6)).map(|_| random.choice(parts).unwrap()).collect();
            let address = address.join(".");
            let expected = address.parse().ok().map(Ipv4Addr::to_bits);
            assert_eq!(dotted_whole(address.as_bytes()), expected, "{address}");
            valid += usize::from(expected.is_some());
        }
        assert!(valid > 1000);
    }
}
