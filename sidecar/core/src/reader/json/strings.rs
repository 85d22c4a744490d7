//! The slow paths of JSON text: escapes, and values copied without their layout.

use super::scan::{first_stop, plain_len};
use crate::reader::Malformed;
use crate::simd;

/// Decodes the string that begins `bytes`, just after its opening quote, into `out`. Returns how
/// many bytes it took, with the closing quote.
pub fn unescape(bytes: &[u8], out: &mut Vec<u8>) -> Result<usize, Malformed> {
    decode(bytes, out).map(|(len, _)| len)
}

/// [`unescape`], which also says whether the string has a control character without an escape. Any
/// but a line feed is kept, as ClickHouse keeps it.
pub fn decode(bytes: &[u8], out: &mut Vec<u8>) -> Result<(usize, bool), Malformed> {
    out.clear();
    append_decoded(bytes, out)
}

/// The byte that each letter stands for after a backslash, or zero.
const ESCAPED: [u8; 256] = {
    let (letters, bytes) = (b"\"\\/bfnrt", b"\"\\/\x08\x0c\n\r\t");
    let mut escaped = [0; 256];
    let mut index = 0;
    while index < letters.len() {
        escaped[letters[index] as usize] = bytes[index];
        index += 1;
    }
    escaped
};

/// Appends the plain text that `bytes` starts with, and returns the rest. Whole blocks are copied as they are
/// scanned, and what lies past the text is dropped. A block has two parts, so that a branch is easy to predict both
/// where escapes are dense, as in quoted JSON, and where they end lines.
#[inline(always)]
fn append_plain<'a>(mut bytes: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
    while let Some(block) = bytes.first_chunk::<128>() {
        out.reserve(block.len());
        let (Some(near), Some(far)) = (block.first_chunk::<32>(), block.last_chunk::<96>()) else {
            break;
        };
        if let Some(stop) = first_stop(near) {
            simd::append(out, near, stop);
            return &bytes[stop..];
        }
        let stop = first_stop(far).map(|stop| near.len() + stop);
        simd::append(out, block, stop.unwrap_or(block.len()));
        match stop {
            Some(stop) => return &bytes[stop..],
            None => bytes = &bytes[block.len()..],
        }
    }
    let (plain, rest) = bytes.split_at(plain_len(bytes));
    out.extend_from_slice(plain);
    rest
}

/// [`decode`], which keeps what `out` has.
pub fn append_decoded(bytes: &[u8], out: &mut Vec<u8>) -> Result<(usize, bool), Malformed> {
    let mut has_control = false;
    let mut rest = bytes;
    loop {
        // Escapes often come in a row, as a line break and an indent do.
        let after = if rest.starts_with(b"\\") { rest } else { append_plain(rest, out) };
        rest = match after {
            [b'\\', letter, after @ ..] if let byte @ 1.. = ESCAPED[usize::from(*letter)] => {
                out.push(byte);
                after
            }
            [b'"', after @ ..] => return Ok((bytes.len() - after.len(), has_control)),
            [control @ ..b' ', after @ ..] if *control != b'\n' => {
                has_control = true;
                out.push(*control);
                after
            }
            [b'\\', b'u', ..] => {
                let (character, after) = unicode(after).ok_or(Malformed::Escape)?;
                out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                after
            }
            [b'\\', _, ..] => return Err(Malformed::Escape),
            _ => return Err(Malformed::String),
        };
    }
}

/// Decodes one `\uXXXX`, or a surrogate pair of two, and returns the bytes after it. An unpaired
/// surrogate becomes U+FFFD and is no error, since cutting a string inside an emoji leaves one.
fn unicode(bytes: &[u8]) -> Option<(char, &[u8])> {
    let (first, rest) = code_unit(bytes)?;
    if let (0xd800..0xdc00, Some((second @ 0xdc00..0xe000, rest))) = (first, code_unit(rest)) {
        let code = 0x1_0000 + ((first - 0xd800) << 10) + (second - 0xdc00);
        return Some((char::from_u32(code)?, rest));
    }
    Some((char::from_u32(first).unwrap_or(char::REPLACEMENT_CHARACTER), rest))
}

fn code_unit(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let (digits, rest) = bytes.strip_prefix(b"\\u")?.split_first_chunk::<4>()?;
    let add = |unit, &digit| Some(unit * 16 + char::from(digit).to_digit(16)?);
    Some((digits.iter().try_fold(0, add)?, rest))
}

/// Pairs each byte with whether it lies outside every string.
pub fn outside_strings(json: &[u8]) -> impl Iterator<Item = (u8, bool)> {
    let mut inside = false;
    let mut escaped = false;
    json.iter().map(move |&byte| {
        let outside = !inside && byte != b'"';
        inside ^= byte == b'"' && !escaped;
        escaped = inside && byte == b'\\' && !escaped;
        (byte, outside)
    })
}

/// Copies valid JSON without its white space, so that pretty-printing changes nothing stored.
pub fn compact(json: &[u8], out: &mut Vec<u8>) {
    out.clear();
    let kept = outside_strings(json).filter(|(byte, outside)| !(*outside && *byte <= b' '));
    out.extend(kept.map(|(byte, _)| byte));
}
