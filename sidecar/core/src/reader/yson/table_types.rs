//! Reads the types of a YTsaurus table. YSON does not name them, so the receiving column decides
//! what a value is.

use ethnum::I256;

use super::{YsonCursor, YsonToken};
use crate::reader::{Scalar, Shape, Want, integers};

/// Takes the scalar out of the list that `cursor` is at, where the column can only take that list
/// as an optional of an optional (`[value]`) or as a variant (`[tag;value]`). Returns the scalar
/// and a cursor past the list, or `None` if the list is to be read as a list.
pub fn unwrap_scalar(
    mut cursor: YsonCursor<'_>,
    want: Want,
) -> Option<(YsonToken<'_>, YsonCursor<'_>)> {
    if matches!(want, Want::Container | Want::Other) {
        return None;
    }
    let outer_depth = cursor.depth;
    while cursor.shape() == Shape::List {
        cursor.enter().ok()?;
        if !cursor.next_member(b']').ok()? {
            return None;
        }
    }
    let mut token = cursor.token().ok()?;
    if want == Want::Variant
        && matches!(token, YsonToken::String(_) | YsonToken::Int(0..) | YsonToken::UInt(_))
        && let mut past = cursor
        && past.next_member(b']').ok()?
    {
        // The first token was the variant's tag.
        token = past.token().ok()?;
        cursor = past;
    }
    while cursor.depth > outer_depth {
        if cursor.next_member(b']').ok()? {
            return None;
        }
    }
    Some((token, cursor))
}

/// Reads a decimal, which YTsaurus sends as text or in binary. The binary form is a scaled integer,
/// big-endian, with its top bit flipped. Its scale is not sent, so the column's is used.
pub fn decimal<'a>(bytes: &'a [u8], precision: u8, scale: u8, out: &'a mut Vec<u8>) -> Scalar<'a> {
    /// Each width of the binary form in bytes, with the maximum number of digits that it holds.
    const WIDTHS: [(usize, u8); 4] = [(4, 9), (8, 18), (16, 38), (32, 76)];
    let Some((width, digits)) = WIDTHS.into_iter().find(|&(width, _)| width == bytes.len()) else {
        return Scalar::Text(bytes);
    };
    // Printable bytes are text, except in four or eight bytes that are the column's own width.
    // There the range check below decides: digits are out of range, and letters may well be binary.
    let column_width =
        WIDTHS.iter().find(|(_, digits)| precision <= *digits).map(|(width, _)| *width);
    let printable = bytes.iter().all(|byte| (b' '..=b'~').contains(byte));
    if printable && (width > 8 || column_width != Some(width)) {
        return Scalar::Text(bytes);
    }
    let mut wide = [0; 32];
    wide[..width].copy_from_slice(bytes);
    wide[0] ^= 0x80;
    let unused_bits = 256 - 8 * width as u32;
    let scaled = I256::from_be_bytes(wide) >> unused_bits;
    let max = I256::MAX >> unused_bits;
    if scaled == max {
        Scalar::Text(b"nan")
    } else if scaled == max - 1 {
        Scalar::Text(b"inf")
    } else if scaled == 1 - max {
        Scalar::Text(b"-inf")
    } else if scaled.unsigned_abs() >= I256::new(10).pow(digits.into()).as_u256() {
        Scalar::Text(bytes)
    } else {
        Scalar::Number(integers::decimal(scaled, scale as i8, out))
    }
}

/// Reads a UUID that is sent as its sixteen bytes, or as four hexadecimal groups. The usual text of
/// five groups is passed on as text, which the column parses as it does for any format.
pub fn uuid<'a>(bytes: &'a [u8], out: &'a mut Vec<u8>) -> Scalar<'a> {
    let group = |digits: &[u8]| {
        let is_hex = digits.len() <= 8 && digits.iter().all(u8::is_ascii_hexdigit);
        u32::from_str_radix(str::from_utf8(digits).ok().filter(|_| is_hex)?, 16).ok()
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
