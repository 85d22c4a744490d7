//! The slow paths of JSON text: escapes, and values copied without their layout.

use super::scan::plain_len;
use crate::reader::Malformed;

/// Decodes the string that begins `bytes`, just after its opening quote, into `out`. Returns how
/// many bytes it took, with the closing quote.
pub fn unescape(bytes: &[u8], out: &mut Vec<u8>) -> Result<usize, Malformed> {
    decode(bytes, out).map(|(len, _)| len)
}

/// [`unescape`], which also says whether the string has a control character without an escape. Any
/// but a line feed is kept, as ClickHouse keeps it.
pub fn decode(bytes: &[u8], out: &mut Vec<u8>) -> Result<(usize, bool), Malformed> {
    out.clear();
    let mut has_control = false;
    let mut rest = bytes;
    loop {
        let (plain, after) = rest.split_at(plain_len(rest));
        out.extend_from_slice(plain);
        rest = match after {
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
            [b'\\', letter, after @ ..] => {
                out.push(match letter {
                    b'"' | b'\\' | b'/' => *letter,
                    b'b' => 0x08,
                    b'f' => 0x0c,
                    b'n' => b'\n',
                    b'r' => b'\r',
                    b't' => b'\t',
                    _ => return Err(Malformed::Escape),
                });
                after
            }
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
