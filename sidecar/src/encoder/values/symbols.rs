//! Values that are spelt rather than counted: Bool, Enum, FixedString, UUID and addresses.

use std::hint::select_unpredictable;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use foldhash::HashMap;

use super::number;
use super::{Unfit, write_int};
use crate::reader::Scalar;

pub fn bool(value: Scalar) -> Result<bool, Unfit> {
    let among = |text: &[u8], words: [&str; 3]| {
        words.iter().any(|word| text.trim_ascii().eq_ignore_ascii_case(word.as_bytes()))
    };
    match value {
        Scalar::Bool(flag) => Ok(flag),
        Scalar::Text(text) if among(text, ["true", "1", "yes"]) => Ok(true),
        Scalar::Text(text) if among(text, ["false", "0", "no"]) => Ok(false),
        Scalar::Text(_) => Err(Unfit::Kind),
        _ => match number::whole(value) {
            Ok(number @ (0 | 1)) => Ok(number == 1),
            _ => Err(Unfit::Kind),
        },
    }
}

#[derive(Debug)]
pub struct Enum {
    width: usize,
    by_name: HashMap<Box<[u8]>, i16>,
    /// In rising order.
    numbers: Vec<i16>,
}

impl Enum {
    pub fn new(bits: u32, members: &[(String, i16)]) -> Self {
        Self {
            width: bits as usize / 8,
            by_name: members.iter().map(|(name, n)| (name.as_bytes().into(), *n)).collect(),
            numbers: members.iter().map(|(_, number)| *number).collect(),
        }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn has_name(&self, name: &[u8]) -> bool {
        self.by_name.contains_key(name)
    }

    pub fn write_default(&self, out: &mut Vec<u8>) {
        write_int(self.numbers.first().map_or(0, |&least| least.into()), self.width(), out);
    }

    pub fn write(&self, value: Scalar, out: &mut Vec<u8>) -> Result<(), Unfit> {
        let number = match value {
            Scalar::Text(text) if let Some(&number) = self.by_name.get(text) => number.into(),
            _ => number::whole(value).map_err(|_| Unfit::Kind)?.into(),
        };
        self.numbers.binary_search_by_key(&number, |&n| n.into()).map_err(|_| Unfit::Kind)?;
        write_int(number, self.width(), out);
        Ok(())
    }
}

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
        return Ok(u128::from_be_bytes(bytes).rotate_left(64));
    }
    let (Scalar::Text(text) | Scalar::Bytes(text)) = value else { return Err(Unfit::Kind) };
    uuid_text(text.trim_ascii()).ok_or(Unfit::Kind)
}

/// ClickHouse keeps a UUID as two little-endian halves, the high one first.
#[inline(always)]
pub fn uuid_text(text: &[u8]) -> Option<u128> {
    Some(uuid::Uuid::try_parse_ascii(text).ok()?.as_u128().rotate_left(64))
}

/// An IPv4 address in its one standard form. The lengths of its parts cannot be predicted, so they
/// are computed with, where the standard library branches on them.
#[inline(always)]
pub fn dotted(text: &[u8]) -> Option<u32> {
    let digit = |at: usize| u32::from(text.get(at).copied().unwrap_or(b'.').wrapping_sub(b'0'));
    let (mut bits, mut at, mut valid) = (0, 0, true);
    for _ in 0..4 {
        let [first, second, third] = [digit(at), digit(at + 1), digit(at + 2)];
        let (two, three) = (second < 10, (second < 10) & (third < 10));
        let part = select_unpredictable(two, first * 10 + second, first);
        let part = select_unpredictable(three, part * 10 + third, part);
        at += 1 + usize::from(two) + usize::from(three);
        valid &= (first < 10) & (part < 256) & !(two & (first == 0));
        valid &= text.get(at).is_none_or(|&dot| dot == b'.');
        (bits, at) = (bits << 8 | part, at + 1);
    }
    (valid && at == text.len() + 1).then_some(bits)
}

fn address(text: &[u8]) -> Result<IpAddr, Unfit> {
    let text = str::from_utf8(text.trim_ascii()).map_err(|_| Unfit::Kind)?;
    let bare = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
    bare.parse().map_err(|_| Unfit::Kind)
}

#[inline]
pub fn ipv4(value: Scalar) -> Result<Ipv4Addr, Unfit> {
    match value {
        Scalar::Text(text) => match address(text)?.to_canonical() {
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
        let (mut random, mut valid) = (fastrand::Rng::with_seed(7), 0);
        let parts = [
            "0", "1", "9", "10", "99", "100", "255", "7", "42", "256", "01", "", "1000", "1:", "+1",
        ];
        for _ in 0..50_000 {
            let address: Vec<_> =
                (0..random.u8(3..6)).map(|_| random.choice(parts).unwrap()).collect();
            let address = address.join(".");
            let expected = address.parse().ok().map(Ipv4Addr::to_bits);
            assert_eq!(dotted(address.as_bytes()), expected, "{address}");
            valid += usize::from(expected.is_some());
        }
        assert!(valid > 1000);
    }
}
