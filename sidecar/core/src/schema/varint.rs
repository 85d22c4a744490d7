//! Writes and reads counts and strings as all of ClickHouse's binary formats spell them.

/// Appends `number` seven bits to a byte, lowest first. Every byte but the last has its top bit
/// set.
#[inline(always)]
pub fn put_varint(out: &mut Vec<u8>, number: usize) {
    if number < 0x80 { out.push(number as u8) } else { put_long_varint(out, number) }
}

#[cold]
#[inline(never)]
fn put_long_varint(out: &mut Vec<u8>, number: usize) {
    put_varint64(out, number as u64);
}

/// [`put_varint`], for a number that is not a count. Protobuf spells its integers so too.
pub fn put_varint64(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Appends the length of `text`, and then its bytes.
#[inline(always)]
pub fn put_text(out: &mut Vec<u8>, text: impl AsRef<[u8]>) {
    put_varint(out, text.as_ref().len());
    out.extend_from_slice(text.as_ref());
}

/// Does what [`put_text`] does, for the text `source[1..][..len]`. The first byte of `source` only
/// holds a place for the length. Where `source` is long enough, this copies a block of fixed size
/// and drops the excess, which spares a call to `memcpy` and its branches on the length.
#[inline(always)]
pub fn put_text_within(out: &mut Vec<u8>, source: &[u8], len: usize) {
    match (len, source.first_chunk::<128>()) {
        (..32, Some(block)) => put_block(out, &block[..32], len),
        (..128, Some(block)) => put_block(out, block, len),
        _ => put_long_text(out, &source[1..][..len]),
    }
}

/// Appends `block`, overwrites its first byte with `len`, and keeps only `len` bytes after that.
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

/// Takes a count off the front of `bytes`. `None` if it is cut short or longer than nine bytes.
pub fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
    let len = 1 + bytes.iter().take(9).position(|byte| *byte < 0x80)?;
    let digits = bytes.split_off(..len)?.iter().rev();
    digits.fold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f)).try_into().ok()
}
