//! Decodes the escapes in ClickHouse's string literals, quoted names and TabSeparated fields.

/// Decodes the `text` that follows an opening `quote` into `out`, which is cleared first. Returns
/// how many bytes were read, the closing quote included, or `None` if the quote is never closed.
pub fn unquote(text: &[u8], quote: u8, out: &mut Vec<u8>) -> Option<usize> {
    out.clear();
    let mut rest = text;
    loop {
        let (plain, special) = rest.split_at(memchr::memchr2(quote, b'\\', rest)?);
        out.extend_from_slice(plain);
        rest = match special {
            [b'\\', escape @ ..] => unescape_one(escape, out),
            // A doubled quote stands for one quote.
            [_, second, after @ ..] if *second == quote => {
                out.push(quote);
                after
            }
            _ => return Some(text.len() - special.len() + 1),
        };
    }
}

/// Appends `text` to `out`, with its backslash escapes decoded.
pub fn unescape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(backslash) = memchr::memchr(b'\\', text) {
        out.extend_from_slice(&text[..backslash]);
        text = unescape_one(&text[backslash + 1..], out);
    }
    out.extend_from_slice(text);
}

/// Decodes the escape that follows a backslash, and returns the text after the escape.
///
/// As in ClickHouse, an unknown escape keeps its backslash. So does a `\x` without two hexadecimal
/// digits, of which ClickHouse makes a meaningless byte or an error.
fn unescape_one<'a>(escape: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
    const LETTERS: &[u8; 9] = b"0abtnvfre";
    const BYTES_OF_LETTERS: &[u8; 9] = b"\0\x07\x08\t\n\x0b\x0c\r\x1b";

    let hex = |digit: &u8| char::from(*digit).to_digit(16);
    let (byte, len) = match escape {
        [b'x', high, low, ..] => match hex(high).zip(hex(low)) {
            Some((high, low)) => ((high << 4 | low) as u8, 3),
            None => (b'\\', 0),
        },
        // Within text, ClickHouse reads `\N` as no bytes at all.
        [b'N', rest @ ..] => return rest,
        [byte @ (b'\\' | b'\'' | b'"' | b'`' | b'/' | b'=' | ..b' '), ..] => (*byte, 1),
        [letter, ..] => match LETTERS.iter().position(|known| known == letter) {
            Some(index) => (BYTES_OF_LETTERS[index], 1),
            None => (b'\\', 0),
        },
        [] => (b'\\', 0),
    };
    out.push(byte);
    &escape[len..]
}
