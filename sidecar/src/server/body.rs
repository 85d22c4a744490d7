//! Reads a request's body in bounded time and memory.

use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::header::CONTENT_ENCODING;
use axum::http::{HeaderMap, StatusCode};
use chsink_core::reader::arrow;
use futures_util::{Stream, stream};
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout_at};

use super::ErrorReply;
use crate::ingest::Lanes;
use crate::runtime::memory::Reservation;
use crate::runtime::threads::{blocking, compute};
use crate::spill::{Upload, UploadError};

/// How fast a body must arrive.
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
/// A body that has kept the server waiting for this long in all moves to the spill's volume until it is
/// whole. In memory, it would hold up the requests that need that memory.
const PATIENCE: Duration = Duration::from_millis(250);
/// The most bytes that are decoded between two checks of the size limit and the memory.
const MAX_STEP_BYTES: usize = 1 << 20;

/// Wraps an encoded body in a reader that yields the decoded bytes.
pub type OpenDecoder = fn(Cursor<Vec<u8>>) -> io::Result<Box<dyn Read + Send>>;

/// Reads the body and undoes its Content-Encoding. If `is_text`, a body that starts with a byte
/// order mark is also converted to UTF-8.
///
/// `memory` grows as the body does, and includes room for the columns that are made from the body.
pub async fn read(
    headers: &HeaderMap,
    body: Body,
    lanes: &Lanes,
    is_text: bool,
    memory: &mut Reservation,
) -> Result<Vec<u8>, ErrorReply> {
    let mut reader = BodyReader { lanes, memory };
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
    lanes: &Lanes,
    memory: &mut Reservation,
) -> Result<Vec<u8>, ErrorReply> {
    BodyReader { lanes, memory }.receive_and_decode(headers, body, GRADUAL).await
}

/// Checks the limit and reserves memory, before the caller decodes a body of `encoded_len` bytes.
pub async fn make_room(
    encoded_len: usize,
    decoded_len: usize,
    lanes: &Lanes,
    memory: &mut Reservation,
) -> Result<(), ErrorReply> {
    let mut reader = BodyReader { lanes, memory };
    reader.check_limit(decoded_len)?;
    reader.reserve(encoded_len + with_columns(decoded_len)).await
}

/// Reserves the memory that reading `body` as Arrow takes, if its buffers are compressed.
pub async fn make_room_for_arrow(
    body: &[u8],
    lanes: &Lanes,
    memory: &mut Reservation,
) -> Result<(), ErrorReply> {
    // The reader refuses a body that states more than the limit.
    match arrow::decompressed_bytes(body).min(lanes.request_limit().0) {
        0 => Ok(()),
        decompressed => make_room(body.len(), decompressed, lanes, memory).await,
    }
}

/// The memory to reserve for a body of `len` bytes and the columns that are made from it.
fn with_columns(len: usize) -> usize {
    2 * len
}

/// The decoder for the request's Content-Encoding, or `None` if the body is not encoded.
pub fn decoder_for(headers: &HeaderMap) -> Result<Option<OpenDecoder>, ErrorReply> {
    let Some(encoding) = headers.get(CONTENT_ENCODING) else { return Ok(None) };
    if encoding.is_empty() || encoding.as_bytes().eq_ignore_ascii_case(b"identity") {
        return Ok(None);
    }
    decoder_named(encoding.as_bytes()).map(Some).ok_or_else(|| {
        ErrorReply::bad_request(format!(
            "Content-Encoding {encoding:?} is not supported; use gzip, zstd, lz4, br or deflate"
        ))
    })
}

pub fn decoder_named(name: &[u8]) -> Option<OpenDecoder> {
    Some(match name.to_ascii_lowercase().as_slice() {
        b"gzip" | b"x-gzip" => |bytes| Ok(Box::new(flate2::bufread::MultiGzDecoder::new(bytes))),
        b"deflate" => |bytes| Ok(Box::new(flate2::bufread::ZlibDecoder::new(bytes))),
        b"zstd" => |bytes| Ok(Box::new(zstd::Decoder::with_buffer(bytes)?)),
        b"br" => |bytes| Ok(Box::new(brotli_decompressor::Decompressor::new(bytes, 1 << 16))),
        b"lz4" => |bytes| Ok(Box::new(Lz4Frames::new(bytes))),
        _ => return None,
    })
}

/// Decodes a body that has been read, within the limit on a request.
pub async fn decode(
    encoded: Vec<u8>,
    decoder: OpenDecoder,
    lanes: &Lanes,
    memory: &mut Reservation,
) -> Result<Vec<u8>, ErrorReply> {
    BodyReader { lanes, memory }.decode(encoded, decoder).await
}

/// Holds a body to its size limit and its memory reservation while the body is read.
struct BodyReader<'a> {
    lanes: &'a Lanes,
    memory: &'a mut Reservation,
}

impl BodyReader<'_> {
    fn check_limit(&self, len: usize) -> Result<(), ErrorReply> {
        let (limit, name) = self.lanes.request_limit();
        if len > limit {
            let message = format!("the request is larger than {name} ({limit} bytes)");
            return Err(ErrorReply::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        Ok(())
    }

    async fn reserve(&mut self, bytes: usize) -> Result<(), ErrorReply> {
        self.memory.resize_soon(bytes).await.map_err(ErrorReply::unavailable)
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

    async fn receive(&mut self, body: Body, pace: Pace) -> Result<Vec<u8>, ErrorReply> {
        let declared_len = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        self.check_limit(declared_len)?;
        let mut arrival = PacedBody::new(body, pace);
        let mut bytes = Vec::new();
        loop {
            let patience = if bytes.is_empty() { Duration::MAX } else { PATIENCE };
            let arrived = match arrival.next(patience).await? {
                Arrived::Bytes(arrived) => arrived,
                Arrived::End => return Ok(bytes),
                Arrived::Slowly => return self.receive_on_disk(bytes, arrival).await,
            };
            let new_len = bytes.len() + arrived.len();
            self.check_limit(new_len)?;
            self.reserve(with_columns(new_len)).await?;
            // Pages that are never written cost no memory, so a false Content-Length is harmless.
            bytes.reserve(declared_len.saturating_sub(bytes.len()));
            bytes.extend_from_slice(&arrived);
        }
    }

    /// Receives the rest of a body that starts with `start`, and holds no memory until it is whole.
    async fn receive_on_disk(
        &mut self,
        start: Vec<u8>,
        mut arrival: PacedBody,
    ) -> Result<Vec<u8>, ErrorReply> {
        let unavailable = |error: UploadError| ErrorReply::unavailable(error);
        let spill = Arc::clone(&self.lanes.resources().spill);
        let mut upload = blocking(move || Ok(Upload::new(&spill)?)).await.map_err(unavailable)?;
        let mut len = 0;
        let mut next = Arrived::Bytes(start.into());
        while let Arrived::Bytes(arrived) = next {
            len += arrived.len();
            self.check_limit(len)?;
            let capacity = self.lanes.config().spill_capacity();
            let append = blocking(move || upload.append(&arrived, &capacity).map(|()| upload));
            upload = append.await.map_err(unavailable)?;
            self.memory.try_resize(0);
            next = arrival.next(Duration::MAX).await?;
        }
        self.reserve(with_columns(len)).await?;
        blocking(move || Ok(upload.into_bytes()?)).await.map_err(unavailable)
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

/// A body as it comes from the network, held to its pace.
pub struct PacedBody {
    body: Body,
    pace: Pace,
    /// How long the next bytes may take. Waiting spends this time, and bytes earn it back.
    time_left: Duration,
    /// How long the server has waited in all.
    waited: Duration,
}

enum Arrived {
    Bytes(bytes::Bytes),
    End,
    /// Nothing, before the wait in all passed the caller's patience.
    Slowly,
}

impl PacedBody {
    fn new(body: Body, pace: Pace) -> Self {
        Self { body, pace, time_left: pace.max_stall, waited: Duration::ZERO }
    }

    /// For a client that sends its rows as it makes them.
    pub fn gradual(body: Body) -> Self {
        Self::new(body, GRADUAL)
    }

    /// `None` at the body's end.
    pub async fn next_bytes(&mut self) -> Result<Option<bytes::Bytes>, ErrorReply> {
        Ok(match self.next(Duration::MAX).await? {
            Arrived::Bytes(bytes) => Some(bytes),
            Arrived::End | Arrived::Slowly => None,
        })
    }

    /// What has not been taken yet.
    pub fn into_rest(self) -> Body {
        self.body
    }

    pub fn into_stream(self) -> impl Stream<Item = io::Result<bytes::Bytes>> {
        stream::try_unfold(self, async |mut body| {
            let bytes = body.next_bytes().await.map_err(|error| io::Error::other(error.message))?;
            Ok(bytes.map(|bytes| (bytes, body)))
        })
    }

    async fn next(&mut self, patience: Duration) -> Result<Arrived, ErrorReply> {
        loop {
            let asked_at = Instant::now();
            let patience_left = patience.saturating_sub(self.waited);
            let is_last_wait = self.time_left <= patience_left;
            let frame =
                timeout_at(asked_at + self.time_left.min(patience_left), self.body.frame()).await;
            self.waited += asked_at.elapsed();
            self.time_left = self.time_left.saturating_sub(asked_at.elapsed());
            let frame = match frame {
                Ok(Some(frame)) => frame.map_err(|error| {
                    ErrorReply::bad_request(format!("the request's body was cut short: {error}"))
                })?,
                Ok(None) => return Ok(Arrived::End),
                Err(_) if is_last_wait => {
                    let message = "the request's body arrived too slowly";
                    return Err(ErrorReply::new(StatusCode::REQUEST_TIMEOUT, message));
                }
                Err(_) => return Ok(Arrived::Slowly),
            };
            if let Ok(arrived) = frame.into_data() {
                let earned = arrived.len() as f64 / self.pace.min_bytes_per_second;
                self.time_left =
                    (self.time_left + Duration::from_secs_f64(earned)).min(self.pace.max_stall);
                return Ok(Arrived::Bytes(arrived));
            }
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
