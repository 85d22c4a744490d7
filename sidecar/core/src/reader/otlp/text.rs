//! Values as the exporter spells them in a String.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// As JavaScript prints a number, but for `-0`.
pub fn write_double(number: f64, out: &mut Vec<u8>) {
    // Writing to a vector cannot fail.
    let _ = match number.abs() {
        f64::INFINITY => write!(out, "{}Infinity", if number < 0.0 { "-" } else { "" }),
        size if size >= 1e21 => write!(out, "{}", format!("{number:e}").replace('e', "e+")),
        size if size < 1e-6 && size > 0.0 => write!(out, "{number:e}"),
        _ => write!(out, "{number}"),
    };
}

pub fn write_base64(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend(BASE64_STANDARD.encode(bytes).into_bytes());
}

#[inline]
pub fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'a' - 10 };
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    for (pair, byte) in out[start..].as_chunks_mut().0.iter_mut().zip(bytes) {
        *pair = [digit(byte >> 4), digit(byte & 15)];
    }
}

/// As Go's JSON has a string.
pub fn write_quoted(text: &[u8], out: &mut Vec<u8>) {
    let quoted = serde_json::Value::from(String::from_utf8_lossy(text)).to_string();
    out.extend(quoted.replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029").into_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_double_is_spelt_as_the_exporter_spells_it() {
        for text in
            ["2", "-0", "0.000001", "1.5e-7", "100000000000000000000", "1e+21", "NaN", "-Infinity"]
        {
            let mut spelt = Vec::new();
            write_double(text.parse().unwrap(), &mut spelt);
            assert_eq!(spelt, text.as_bytes(), "{text}");
        }
    }
}
