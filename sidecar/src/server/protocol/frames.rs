//! ClickHouse's own compressed frames: a checksum, the method, two lengths, and the bytes.

const CHECKSUM: usize = 16;
const HEADER: usize = 9;
const NONE: u8 = 0x02;
const LZ4: u8 = 0x82;
const ZSTD: u8 = 0x90;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("the URL says decompress=1, and the body is not whole frames of ClickHouse's")]
    Cut,
    #[error("a compressed frame does not match its checksum")]
    Checksum,
    #[error("a frame is compressed by method {0:#x}; use LZ4 or ZSTD")]
    Method(u8),
    #[error("a compressed frame does not hold the bytes that its header promises")]
    Content,
}

struct Frame<'a> {
    checksum: u128,
    /// From the header on, which is what the checksum covers.
    bytes: &'a [u8],
    decoded_len: usize,
}

fn take<'a>(body: &mut &'a [u8]) -> Option<Frame<'a>> {
    let (checksum, rest) = body.split_first_chunk::<CHECKSUM>()?;
    let length = |at: usize| Some(u32::from_le_bytes(*rest.get(at..)?.first_chunk()?) as usize);
    let (len, decoded_len) = (length(1).filter(|len| *len >= HEADER)?, length(5)?);
    let bytes;
    (bytes, *body) = rest.split_at_checked(len)?;
    Some(Frame { checksum: u128::from_le_bytes(*checksum), bytes, decoded_len })
}

fn checksum(bytes: &[u8]) -> u128 {
    let hash = ch_cityhash102::cityhash128(bytes);
    u128::from(hash.second) << 64 | u128::from(hash.first)
}

/// How many bytes the frames say that they hold.
pub fn decoded_len(mut body: &[u8]) -> Result<usize, Damage> {
    let mut len = 0_usize;
    while !body.is_empty() {
        len = len.saturating_add(take(&mut body).ok_or(Damage::Cut)?.decoded_len);
    }
    Ok(len)
}

/// It allocates [`decoded_len`] bytes, which the caller must have allowed.
pub fn decode(mut body: &[u8]) -> Result<Vec<u8>, Damage> {
    let (mut decoded, mut at) = (vec![0; decoded_len(body)?], 0);
    while let Some(frame) = take(&mut body) {
        if checksum(frame.bytes) != frame.checksum {
            return Err(Damage::Checksum);
        }
        let (input, out) = (&frame.bytes[HEADER..], &mut decoded[at..at + frame.decoded_len]);
        let written = match frame.bytes[0] {
            NONE => out
                .get_mut(..input.len())
                .map(|out| out.copy_from_slice(input))
                .map(|()| input.len()),
            LZ4 => lz4_flex::block::decompress_into(input, out).ok(),
            ZSTD => zstd::bulk::decompress_to_buffer(input, out).ok(),
            method => return Err(Damage::Method(method)),
        };
        at += written.filter(|len| *len == frame.decoded_len).ok_or(Damage::Content)?;
    }
    Ok(decoded)
}

/// One LZ4 frame.
pub fn encode(bytes: &[u8]) -> Vec<u8> {
    let compressed = lz4_flex::block::compress(bytes);
    let [len, decoded_len] =
        [HEADER + compressed.len(), bytes.len()].map(|len| (len as u32).to_le_bytes());
    let frame = [&[LZ4][..], &len, &decoded_len, &compressed].concat();
    [&checksum(&frame).to_le_bytes()[..], &frame].concat()
}
