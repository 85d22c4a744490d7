//! Parses text tokens: quoted strings with their escapes, and unquoted words.

use std::num::{IntErrorKind, ParseIntError};

use memchr::{memchr, memchr2};

use super::{RawString, YsonCursor, YsonError, YsonToken};

#[inline(always)]
pub fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// Whether a byte may be part of a number, a literal or an unquoted string.
pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-' | b'+' | b'%')
}

/// Takes the text token that `cursor` is at. The cursor moves past a misspelt word too.
pub fn token<'a>(cursor: &mut YsonCursor<'a>) -> Result<YsonToken<'a>, YsonError> {
    let rest = cursor.rest();
    if let [b'"', string @ ..] = rest {
        let ClosingQuote { offset: len, has_escape } =
            closing_quote(string).map_err(|_| YsonError::Cut)?;
        cursor.at += len + 2;
        let quoted = if has_escape { RawString::Escaped } else { RawString::Plain };
        return Ok(YsonToken::String(quoted(&string[..len])));
    }
    let word_len = rest.iter().take_while(|&&byte| is_word(byte)).count();
    let word = &rest[..word_len];
    cursor.at += word.len();
    Ok(match word {
        b"%true" => YsonToken::Bool(true),
        b"%false" => YsonToken::Bool(false),
        b"%nan" => YsonToken::Double(f64::NAN),
        b"%inf" | b"%+inf" => YsonToken::Double(f64::INFINITY),
        b"%-inf" => YsonToken::Double(f64::NEG_INFINITY),
        [b'%', ..] => return Err(YsonError::Literal),
        [b'0'..=b'9' | b'+' | b'-', ..] => number(word)?,
        [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] if !word.contains(&b'+') => {
            YsonToken::String(RawString::Plain(word))
        }
        _ => return Err(YsonError::Value),
    })
}

/// Where a quoted string ends.
pub struct ClosingQuote {
    pub offset: usize,
    /// Whether an escape comes before the quote.
    pub has_escape: bool,
}

/// Finds the end of a string, given `bytes` that start inside it. If the string does not end within
/// `bytes`, the error is the offset at which to go on searching once more has arrived.
pub fn closing_quote(bytes: &[u8]) -> Result<ClosingQuote, usize> {
    let mut at = 0;
    while let Some(rest) = bytes.get(at..) {
        let found = at + memchr2(b'"', b'\\', rest).ok_or(bytes.len())?;
        if bytes[found] == b'"' {
            return Ok(ClosingQuote { offset: found, has_escape: at > 0 });
        }
        at = found + 2;
    }
    Err(at)
}

fn number(word: &[u8]) -> Result<YsonToken<'static>, YsonError> {
    if word.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E')) {
        return fast_float2::parse(word).map(YsonToken::Double).map_err(|_| YsonError::Number);
    }
    let word = str::from_utf8(word).map_err(|_| YsonError::Number)?;
    let integer = match word.strip_suffix('u') {
        Some(digits) => digits.parse().map(YsonToken::UInt),
        None => word.parse().map(YsonToken::Int),
    };
    integer.map_err(|error: ParseIntError| match error.kind() {
        IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => YsonError::Overflow,
        _ => YsonError::Number,
    })
}

/// Decodes what stands between a string's quotes, and appends it to `out`. It cannot fail: an
/// unknown escape stands for the character after the backslash.
pub fn unescape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(backslash) = memchr(b'\\', text) {
        out.extend_from_slice(&text[..backslash]);
        let escape = &text[backslash + 1..];
        if let Some((character, len)) = code_point(escape) {
            out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            text = &escape[len..];
            continue;
        }
        let (byte, len) = match *escape {
            [b'0'..=b'3', ..] => digits(escape, 8, 3),
            [b'4'..=b'7', ..] => digits(escape, 8, 2),
            [b'x', digit, ..] if digit.is_ascii_hexdigit() => {
                let (byte, len) = digits(&escape[1..], 16, 2);
                (byte, 1 + len)
            }
            [letter, ..] => match memchr(letter, b"abtnvfr") {
                // These letters stand for the bytes 7 to 13, in order.
                Some(index) => (7 + index as u32, 1),
                None => (letter.into(), 1),
            },
            [] => return,
        };
        out.push(byte as u8);
        text = &escape[len..];
    }
    out.extend_from_slice(text);
}

/// The character of a `u` or `U` escape, and the escape's length without its first backslash. The
/// two escapes of a surrogate pair count as one.
fn code_point(escape: &[u8]) -> Option<(char, usize)> {
    let hex = |text: &[u8], len| Some(digits(text, 16, len)).filter(|(_, count)| *count == len);
    let (code, len) = match escape {
        [b'u', text @ ..] => hex(text, 4)?,
        [b'U', text @ ..] => hex(text, 8)?,
        _ => return None,
    };
    let low = escape[1 + len..].strip_prefix(b"\\u").and_then(|text| hex(text, 4));
    let (code, len) = match (code, low) {
        (0xd800..0xdc00, Some((low @ 0xdc00..0xe000, _))) => {
            (0x1_0000 + ((code - 0xd800) << 10) + (low - 0xdc00), len + 6)
        }
        _ => (code, len),
    };
    Some((char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER), 1 + len))
}

/// The value of up to `max_len` leading digits, and how many digits there are.
fn digits(text: &[u8], radix: u32, max_len: usize) -> (u32, usize) {
    let digits = text.iter().take(max_len).map_while(|&byte| char::from(byte).to_digit(radix));
    digits.fold((0, 0), |(value, len), digit| (value * radix + digit, len + 1))
}
