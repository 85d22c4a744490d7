//! Counts and strings, as all of ClickHouse's binary formats write them.

#[inline(always)]
pub fn put_varint(out: &mut Vec<u8>, number: usize) {
    if number < 0x80 { out.push(number as u8) } else { put_long_varint(out, number) }
}

#[cold]
#[inline(never)]
fn put_long_varint(out: &mut Vec<u8>, number: usize) {
    out.push(number as u8 | 0x80);
    put_varint(out, number >> 7);
}

#[inline(always)]
pub fn put_text(out: &mut Vec<u8>, text: impl AsRef<[u8]>) {
    put_varint(out, text.as_ref().len());
    out.extend_from_slice(text.as_ref());
}

/// [`put_text`] for the `len` bytes that follow the first of `source`. Copying a block of fixed size
/// and dropping its end spares a call to `memcpy`, and its guess at the length.
#[inline(always)]
pub fn put_text_within(out: &mut Vec<u8>, source: &[u8], len: usize) {
    match (len, source.first_chunk::<128>()) {
        (..32, Some(block)) => put_block(out, &block[..32], len),
        (..128, Some(block)) => put_block(out, block, len),
        _ => put_long_text(out, &source[1..][..len]),
    }
}

#[inline(always)]
fn put_block(out: &mut Vec<u8>, block: &[u8], len: usize) {
    let start = out.len();
    out.extend_from_slice(block);
    out[start] = len as u8;
    out.truncate(start + 1 + len);
}

#[inline(never)]
fn put_long_text(out: &mut Vec<u8>, text: &[u8]) {
    put_text(out, text);
}

/// Takes a count off the front of `bytes`.
pub fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
    let len = 1 + bytes.iter().take(9).position(|byte| *byte < 0x80)?;
    let digits = bytes.split_off(..len)?.iter().rev();
    digits.fold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f)).try_into().ok()
}
