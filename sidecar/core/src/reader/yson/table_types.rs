//! The types of a YTsaurus table. YSON does not name them, so the column tells what a value is.

use ethnum::I256;

use super::{YsonCursor, YsonToken};
use crate::reader::{Scalar, Shape, Want, integers};

/// The scalar in the list that `cursor` is at, and the place after that list, if the column can
/// only mean it as an optional of an optional (`[value]`) or a variant (`[tag;value]`).
pub fn unwrap(mut cursor: YsonCursor<'_>, want: Want) -> Option<(YsonToken<'_>, YsonCursor<'_>)> {
    if matches!(want, Want::Container | Want::Other) {
        return None;
    }
    let outside = cursor.depth;
    while cursor.shape() == Shape::List {
        cursor.enter().ok()?;
        cursor.next_member(b']').ok().filter(|&item| item)?;
    }
    let mut token = cursor.token().ok()?;
    if want == Want::Variant
        && matches!(token, YsonToken::String(_) | YsonToken::Int(0..) | YsonToken::UInt(_))
        && let mut past = cursor
        && past.next_member(b']').ok()?
    {
        (token, cursor) = (past.token().ok()?, past);
    }
    while cursor.depth > outside {
        cursor.next_member(b']').ok().filter(|&item| !item)?;
    }
    Some((token, cursor))
}

/// A decimal in either mode. The binary one is a scaled integer, big-endian, with its top bit
/// flipped. Its scale is not sent, so it is taken to be the column's.
pub fn decimal<'a>(bytes: &'a [u8], precision: u8, scale: u8, out: &'a mut Vec<u8>) -> Scalar<'a> {
    /// The most digits of each width.
    const WIDTHS: [(usize, u8); 4] = [(4, 9), (8, 18), (16, 38), (32, 76)];
    let Some((width, digits)) = WIDTHS.into_iter().find(|&(width, _)| width == bytes.len()) else {
        return Scalar::Text(bytes);
    };
    // In four or eight bytes, digits are out of the binary range and letters may well be binary.
    let own_width = WIDTHS.iter().find(|(_, digits)| precision <= *digits).map(|own| own.0);
    let printable = bytes.iter().all(|byte| (b' '..=b'~').contains(byte));
    if printable && (width > 8 || own_width != Some(width)) {
        return Scalar::Text(bytes);
    }
    let mut wide = [0; 32];
    wide[..width].copy_from_slice(bytes);
    wide[0] ^= 0x80;
    let unused = 256 - 8 * width as u32;
    let (scaled, most) = (I256::from_be_bytes(wide) >> unused, I256::MAX >> unused);
    match scaled {
        _ if scaled == most => Scalar::Text(b"nan"),
        _ if scaled == most - 1 => Scalar::Text(b"inf"),
        _ if scaled == 1 - most => Scalar::Text(b"-inf"),
        _ if scaled.unsigned_abs() >= I256::new(10).pow(digits.into()).as_u256() => {
            Scalar::Text(bytes)
        }
        _ => Scalar::Number(integers::decimal(scaled, scale as i8, out)),
    }
}

/// A UUID as its sixteen bytes, or as four hexadecimal groups of them. Five groups are left to the
/// column, as any other format's are.
pub fn uuid<'a>(bytes: &'a [u8], out: &'a mut Vec<u8>) -> Scalar<'a> {
    let group = |digits: &[u8]| {
        let hex = digits.len() <= 8 && digits.iter().all(u8::is_ascii_hexdigit);
        u32::from_str_radix(str::from_utf8(digits).ok().filter(|_| hex)?, 16).ok()
    };
    let mut groups = bytes.split(|&byte| byte == b'-');
    out.clear();
    out.extend(groups.by_ref().take(4).map_while(group).flat_map(u32::to_be_bytes));
    match (out.len(), groups.next(), bytes.len()) {
        (16, None, _) => Scalar::Bytes(out),
        (_, _, 16) => Scalar::Bytes(bytes),
        _ => Scalar::Text(bytes),
    }
}
