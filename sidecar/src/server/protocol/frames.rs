//! ClickHouse's own compressed frames: a checksum, the method, two lengths, and the bytes.

const CHECKSUM_BYTES: usize = 16;
/// The header has the method, the frame's length without its checksum, and the decoded length.
const HEADER_BYTES: usize = 9;

// The methods of compression.
const NONE: u8 = 0x02;
const LZ4: u8 = 0x82;
const ZSTD: u8 = 0x90;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("the URL says decompress=1, and the body is not whole frames of ClickHouse's")]
    Cut,
    #[error("a compressed frame does not match its checksum")]
    Checksum,
    #[error("a frame is compressed by method {0:#x}; use LZ4 or ZSTD")]
    Method(u8),
    #[error("a compressed frame does not hold the bytes that its header promises")]
    Content,
}

struct CompressedFrame<'a> {
    checksum: u128,
    /// The header and the compressed bytes, which together are what the checksum covers.
    bytes: &'a [u8],
    decoded_len: usize,
}

/// Takes the frame at the start of `body`. Returns `None` if no whole frame is there.
fn take_frame<'a>(body: &mut &'a [u8]) -> Option<CompressedFrame<'a>> {
    let (checksum, rest) = body.split_first_chunk::<CHECKSUM_BYTES>()?;
    let length_at = |at: usize| Some(u32::from_le_bytes(*rest.get(at..)?.first_chunk()?) as usize);
    let len = length_at(1).filter(|len| *len >= HEADER_BYTES)?;
    let decoded_len = length_at(5)?;
    let bytes;
    (bytes, *body) = rest.split_at_checked(len)?;
    Some(CompressedFrame { checksum: u128::from_le_bytes(*checksum), bytes, decoded_len })
}

fn checksum(bytes: &[u8]) -> u128 {
    let hash = ch_cityhash102::cityhash128(bytes);
    u128::from(hash.second) << 64 | u128::from(hash.first)
}

/// How many bytes the frames say that they hold.
pub fn decoded_len(mut body: &[u8]) -> Result<usize, FrameError> {
    let mut len = 0_usize;
    while !body.is_empty() {
        let frame = take_frame(&mut body).ok_or(FrameError::Cut)?;
        len = len.saturating_add(frame.decoded_len);
    }
    Ok(len)
}

/// Decodes every frame. The caller must first have made room for [`decoded_len`] bytes, since this
/// allocates that many.
pub fn decode(mut body: &[u8]) -> Result<Vec<u8>, FrameError> {
    let mut decoded = vec![0; decoded_len(body)?];
    let mut at = 0;
    while let Some(frame) = take_frame(&mut body) {
        if checksum(frame.bytes) != frame.checksum {
            return Err(FrameError::Checksum);
        }
        let input = &frame.bytes[HEADER_BYTES..];
        let out = &mut decoded[at..at + frame.decoded_len];
        let written = match frame.bytes[0] {
            NONE => {
                out.get_mut(..input.len()).ok_or(FrameError::Content)?.copy_from_slice(input);
                Some(input.len())
            }
            LZ4 => lz4_flex::block::decompress_into(input, out).ok(),
            ZSTD => zstd::bulk::decompress_to_buffer(input, out).ok(),
            method => return Err(FrameError::Method(method)),
        };
        at += written.filter(|len| *len == frame.decoded_len).ok_or(FrameError::Content)?;
    }
    Ok(decoded)
}

/// Decodes the first whole frames of `body` that together hold at most `max_bytes`.
pub fn decode_start(body: &[u8], mut max_bytes: usize) -> Vec<u8> {
    let mut rest = body;
    let mut len = 0;
    while let Some(left) =
        take_frame(&mut rest).and_then(|it| max_bytes.checked_sub(it.decoded_len))
    {
        max_bytes = left;
        len = body.len() - rest.len();
    }
    decode(&body[..len]).unwrap_or_default()
}

/// Compresses `bytes` into one LZ4 frame.
pub fn encode(bytes: &[u8]) -> Vec<u8> {
    let compressed = lz4_flex::block::compress(bytes);
    let len = ((HEADER_BYTES + compressed.len()) as u32).to_le_bytes();
    let decoded_len = (bytes.len() as u32).to_le_bytes();
    let frame = [&[LZ4][..], &len, &decoded_len, &compressed].concat();
    [&checksum(&frame).to_le_bytes()[..], &frame].concat()
}
