//! Reads a request's body in bounded time and memory.

use std::io::{self, Cursor, Read};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::header::CONTENT_ENCODING;
use axum::http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout_at};

use super::ErrorReply;
use crate::runtime::memory::Reservation;
use crate::runtime::threads::compute;

/// How fast a body must arrive. A body that trickles in holds memory that other requests need.
#[derive(Clone, Copy)]
struct Pace {
    max_stall: Duration,
    min_bytes_per_second: f64,
}

/// The pace for a client that has its whole body ready.
const PROMPT: Pace = Pace { max_stall: Duration::from_secs(10), min_bytes_per_second: 32_768.0 };
/// The pace for ClickHouse's clients, which hold an insert open while they make its rows.
/// ClickHouse itself allows a stall of this length.
const GRADUAL: Pace = Pace { max_stall: Duration::from_secs(30), min_bytes_per_second: 1024.0 };
/// The most bytes that are decoded between two checks of the size limit and the memory.
const MAX_STEP_BYTES: usize = 1 << 20;
/// Caps `maxRequestBytes`, since an entry in the spill gives its length in 32 bits.
const MAX_BODY_BYTES: u64 = 1 << 30;

/// Wraps an encoded body in a reader that yields the decoded bytes.
type OpenDecoder = fn(Cursor<Vec<u8>>) -> io::Result<Box<dyn Read + Send>>;

/// Reads the body and undoes its Content-Encoding. If `is_text`, a body that starts with a byte
/// order mark is also converted to UTF-8.
///
/// `memory` grows as the body does, and includes room for the columns that are made from the body.
pub async fn read(
    headers: &HeaderMap,
    body: Body,
    limit: u64,
    is_text: bool,
    memory: &mut Reservation,
) -> Result<Vec<u8>, ErrorReply> {
    let mut reader = BodyReader::new(limit, memory);
    let mut bytes = reader.receive_and_decode(headers, body, PROMPT).await?;
    if is_text && encoding_rs::Encoding::for_bom(&bytes).is_some() {
        bytes = reader.decode(bytes, |text| Ok(Box::new(chsink_core::reader::utf8(text)))).await?;
    }
    Ok(bytes)
}

/// Like [`read`], but for a client that sends its rows as it makes them.
pub async fn read_gradual(
    headers: &HeaderMap,
    body: Body,
    limit: u64,
    memory: &mut Reservation,
) -> Result<Vec<u8>, ErrorReply> {
    BodyReader::new(limit, memory).receive_and_decode(headers, body, GRADUAL).await
}

/// Checks the limit and reserves memory, before the caller decodes a body of `encoded_len` bytes.
pub async fn make_room(
    encoded_len: usize,
    decoded_len: usize,
    limit: u64,
    memory: &mut Reservation,
) -> Result<(), ErrorReply> {
    let mut reader = BodyReader::new(limit, memory);
    reader.check_limit(decoded_len)?;
    reader.reserve(encoded_len + with_columns(decoded_len)).await
}

/// The memory to reserve for a body of `len` bytes and the columns that are made from it.
fn with_columns(len: usize) -> usize {
    2 * len
}

/// The decoder for the request's Content-Encoding, or `None` if the body is not encoded.
fn decoder_for(headers: &HeaderMap) -> Result<Option<OpenDecoder>, ErrorReply> {
    let Some(encoding) = headers.get(CONTENT_ENCODING) else { return Ok(None) };
    Ok(Some(match encoding.as_bytes().to_ascii_lowercase().as_slice() {
        b"" | b"identity" => return Ok(None),
        b"gzip" | b"x-gzip" => |bytes| Ok(Box::new(flate2::bufread::MultiGzDecoder::new(bytes))),
        b"deflate" => |bytes| Ok(Box::new(flate2::bufread::ZlibDecoder::new(bytes))),
        b"zstd" => |bytes| Ok(Box::new(zstd::Decoder::with_buffer(bytes)?)),
        b"lz4" => |bytes| Ok(Box::new(Lz4Frames::new(bytes))),
        _ => {
            let message = format!(
                "Content-Encoding {encoding:?} is not supported; use gzip, zstd, lz4 or deflate"
            );
            return Err(ErrorReply::bad_request(message));
        }
    }))
}

/// Holds a body to its size limit and its memory reservation while the body is read.
struct BodyReader<'a> {
    limit: usize,
    memory: &'a mut Reservation,
}

impl<'a> BodyReader<'a> {
    fn new(limit: u64, memory: &'a mut Reservation) -> Self {
        Self { limit: limit.min(MAX_BODY_BYTES) as usize, memory }
    }

    fn check_limit(&self, len: usize) -> Result<(), ErrorReply> {
        if len > self.limit {
            let message =
                format!("the request is larger than maxRequestBytes ({} bytes)", self.limit);
            return Err(ErrorReply::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        Ok(())
    }

    async fn reserve(&mut self, bytes: usize) -> Result<(), ErrorReply> {
        let busy = |busy| ErrorReply::new(StatusCode::SERVICE_UNAVAILABLE, busy);
        self.memory.resize_soon(bytes).await.map_err(busy)
    }

    async fn receive_and_decode(
        &mut self,
        headers: &HeaderMap,
        body: Body,
        pace: Pace,
    ) -> Result<Vec<u8>, ErrorReply> {
        let decoder = decoder_for(headers)?;
        let bytes = self.receive(body, pace).await?;
        match decoder.filter(|_| !bytes.is_empty()) {
            Some(decoder) => self.decode(bytes, decoder).await,
            None => Ok(bytes),
        }
    }

    async fn receive(&mut self, mut body: Body, pace: Pace) -> Result<Vec<u8>, ErrorReply> {
        let too_slow = |_| {
            ErrorReply::new(StatusCode::REQUEST_TIMEOUT, "the request's body arrived too slowly")
        };
        let cut_short =
            |error| ErrorReply::bad_request(format!("the request's body was cut short: {error}"));
        let declared_len = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        self.check_limit(declared_len)?;
        let mut bytes = Vec::new();
        // How long the next frame may take. Waiting spends this time, and bytes earn it back.
        let mut time_left = pace.max_stall;
        loop {
            let asked_at = Instant::now();
            let frame = timeout_at(asked_at + time_left, body.frame()).await.map_err(too_slow)?;
            let Some(frame) = frame else { return Ok(bytes) };
            let Ok(arrived) = frame.map_err(cut_short)?.into_data() else { continue };
            let earned = Duration::from_secs_f64(arrived.len() as f64 / pace.min_bytes_per_second);
            time_left = (time_left + earned).saturating_sub(asked_at.elapsed()).min(pace.max_stall);

            let new_len = bytes.len() + arrived.len();
            self.check_limit(new_len)?;
            self.reserve(with_columns(new_len)).await?;
            // Pages that are never written cost no memory, so a false Content-Length is harmless.
            bytes.reserve(declared_len.saturating_sub(bytes.len()));
            bytes.extend_from_slice(&arrived);
        }
    }

    /// Decodes in steps, so that a small body cannot expand far past the limit or the reservation.
    async fn decode(
        &mut self,
        encoded: Vec<u8>,
        open_decoder: OpenDecoder,
    ) -> Result<Vec<u8>, ErrorReply> {
        let unreadable = |error| {
            ErrorReply::bad_request(format!(
                "the body does not match its Content-Encoding: {error}"
            ))
        };
        let encoded_len = encoded.len();
        let mut step = (8 * encoded_len).clamp(4096, MAX_STEP_BYTES);
        let mut decoder = open_decoder(Cursor::new(encoded)).map_err(unreadable)?;
        let mut bytes = Vec::new();
        loop {
            self.reserve(encoded_len + with_columns(bytes.len() + step)).await?;
            let read;
            (read, decoder, bytes) = compute(move || {
                let read = decoder.by_ref().take(step as u64).read_to_end(&mut bytes);
                (read, decoder, bytes)
            })
            .await;
            self.check_limit(bytes.len())?;
            if read.map_err(unreadable)? < step {
                return Ok(bytes);
            }
            step = MAX_STEP_BYTES;
        }
    }
}

/// Decodes every LZ4 frame of a body. By itself, `lz4_flex` stops after one frame, and accepts a
/// frame that is cut short.
struct Lz4Frames(lz4_flex::frame::FrameDecoder<FailAtEnd>);

impl Lz4Frames {
    fn new(input: Cursor<Vec<u8>>) -> Self {
        Self(lz4_flex::frame::FrameDecoder::new(FailAtEnd(input)))
    }
}

impl Read for Lz4Frames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.0.read(buffer)?;
            let FailAtEnd(input) = self.0.get_ref();
            if read > 0 || input.position() == input.get_ref().len() as u64 {
                return Ok(read);
            }
        }
    }
}

/// Input that fails when it is read past its end.
struct FailAtEnd(Cursor<Vec<u8>>);

impl Read for FailAtEnd {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() => Err(io::Error::other("the last frame is cut short")),
            read => Ok(read),
        }
    }
}
