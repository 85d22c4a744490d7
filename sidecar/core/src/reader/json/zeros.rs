//! Drops the zero bytes that a rotated log has before its records, or that GELF has between them.

use memchr::{memchr, memrchr};

use super::strings::outside_strings;

/// Drops each run of zeros that begins a line or follows an object, outside any string. `bytes` must
/// begin between two records.
pub fn drop_zeros(bytes: &mut Vec<u8>) {
    let Some(first) = memchr(0, bytes) else { return };
    let start = memrchr(b'\n', &bytes[..first]).map_or(0, |newline| newline + 1);
    let mut kept = Vec::new();
    // No string spans two lines, so a broken one hides nothing after its own.
    for line in bytes[start..].split_inclusive(|byte| *byte == b'\n') {
        let mut is_between = true;
        for (byte, outside) in outside_strings(line) {
            if byte != 0 || !is_between {
                kept.push(byte);
                is_between = outside && byte == b'}';
            }
        }
    }
    bytes.truncate(start);
    bytes.extend(kept);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_zeros_between_records_are_dropped() {
        for (text, expected) in [
            ("\0\0{}\n\0\n{}\0{}\0", "{}\n\n{}{}"),
            ("{\"a\":\"}\0\"}\n{\"a\":1\0\x002}", "{\"a\":\"}\0\"}\n{\"a\":1\0\x002}"),
            ("{\"a\":\"open\n\0{}", "{\"a\":\"open\n{}"),
        ] {
            let mut bytes = text.into();
            drop_zeros(&mut bytes);
            assert_eq!(bytes, expected.as_bytes(), "{text:?}");
        }
    }
}
