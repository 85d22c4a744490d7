//! Counts and strings, as all of ClickHouse's binary formats write them.

#[inline(always)]
pub fn put_varint(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline(always)]
pub fn put_text(out: &mut Vec<u8>, text: impl AsRef<[u8]>) {
    put_varint(out, text.as_ref().len());
    out.extend_from_slice(text.as_ref());
}

/// Takes a count off the front of `bytes`.
pub fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
    let len = 1 + bytes.iter().take(9).position(|byte| *byte < 0x80)?;
    let digits = bytes.split_off(..len)?.iter().rev();
    digits.fold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f)).try_into().ok()
}
