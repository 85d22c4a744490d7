//! Reading a request's body in bounded time and memory.

use std::io::{self, Cursor, Read};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::header::CONTENT_ENCODING;
use axum::http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout_at};

use super::Failure;
use crate::runtime::memory::Reservation;
use crate::runtime::threads::compute;

/// A body that trickles in holds memory that others need.
#[derive(Clone, Copy)]
struct Pace {
    /// How long it may stall.
    patience: Duration,
    least_bytes_per_second: f64,
}

const PROMPT: Pace = Pace { patience: Duration::from_secs(10), least_bytes_per_second: 32_768.0 };
/// ClickHouse's clients hold an insert open while their rows come, and it waits this long for them.
const GRADUAL: Pace = Pace { patience: Duration::from_secs(30), least_bytes_per_second: 1024.0 };
const DECODED_STEP: usize = 1 << 20;
/// Entries give their length in 32 bits.
const MOST_BYTES: u64 = 1 << 30;

type Decoder = fn(Cursor<Vec<u8>>) -> io::Result<Box<dyn Read + Send>>;

/// The body without its Content-Encoding. `memory` grows ahead of it, with room for its columns.
pub async fn read(
    headers: &HeaderMap,
    body: Body,
    limit: u64,
    is_text: bool,
    memory: &mut Reservation,
) -> Result<Vec<u8>, Failure> {
    let mut reading = Reading::new(limit, memory);
    let mut bytes = reading.content(headers, body, PROMPT).await?;
    if is_text && encoding_rs::Encoding::for_bom(&bytes).is_some() {
        bytes = reading.decode(bytes, |text| Ok(Box::new(chsink_core::reader::utf8(text)))).await?;
    }
    Ok(bytes)
}

/// [`read`], for a client that sends its rows as it makes them.
pub async fn read_gradual(
    headers: &HeaderMap,
    body: Body,
    limit: u64,
    memory: &mut Reservation,
) -> Result<Vec<u8>, Failure> {
    Reading::new(limit, memory).content(headers, body, GRADUAL).await
}

/// Allows for a body of `held` bytes that says it holds `len`.
pub async fn make_room(
    held: usize,
    len: usize,
    limit: u64,
    memory: &mut Reservation,
) -> Result<(), Failure> {
    let mut reading = Reading::new(limit, memory);
    reading.allow(len)?;
    reading.reserve(held + 2 * len).await
}

fn decoder(headers: &HeaderMap) -> Result<Option<Decoder>, Failure> {
    let Some(encoding) = headers.get(CONTENT_ENCODING) else { return Ok(None) };
    Ok(Some(match encoding.as_bytes().to_ascii_lowercase().as_slice() {
        b"" | b"identity" => return Ok(None),
        b"gzip" | b"x-gzip" => |bytes| Ok(Box::new(flate2::bufread::MultiGzDecoder::new(bytes))),
        b"deflate" => |bytes| Ok(Box::new(flate2::bufread::ZlibDecoder::new(bytes))),
        b"zstd" => |bytes| Ok(Box::new(zstd::Decoder::with_buffer(bytes)?)),
        b"lz4" => |bytes| Ok(Box::new(Lz4(lz4_flex::frame::FrameDecoder::new(Whole(bytes))))),
        _ => {
            let message = format!(
                "Content-Encoding {encoding:?} is not supported; use gzip, zstd, lz4 or deflate"
            );
            return Err(Failure(StatusCode::BAD_REQUEST, message));
        }
    }))
}

struct Reading<'a> {
    limit: usize,
    memory: &'a mut Reservation,
}

impl<'a> Reading<'a> {
    fn new(limit: u64, memory: &'a mut Reservation) -> Self {
        Self { limit: limit.min(MOST_BYTES) as usize, memory }
    }

    fn allow(&self, len: usize) -> Result<(), Failure> {
        let message =
            || format!("the request is larger than maxRequestBytes ({} bytes)", self.limit);
        if len > self.limit {
            Err(Failure(StatusCode::PAYLOAD_TOO_LARGE, message()))
        } else {
            Ok(())
        }
    }

    async fn reserve(&mut self, bytes: usize) -> Result<(), Failure> {
        let busy = |busy| Failure::new(StatusCode::SERVICE_UNAVAILABLE, busy);
        self.memory.resize_soon(bytes).await.map_err(busy)
    }

    async fn content(
        &mut self,
        headers: &HeaderMap,
        body: Body,
        pace: Pace,
    ) -> Result<Vec<u8>, Failure> {
        let decoder = decoder(headers)?;
        let bytes = self.receive(body, pace).await?;
        match decoder.filter(|_| !bytes.is_empty()) {
            Some(decoder) => self.decode(bytes, decoder).await,
            None => Ok(bytes),
        }
    }

    async fn receive(&mut self, mut body: Body, pace: Pace) -> Result<Vec<u8>, Failure> {
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        self.allow(declared)?;
        let (mut bytes, mut credit) = (Vec::new(), pace.patience);
        loop {
            let asked = Instant::now();
            let slow = |_| {
                Failure::new(StatusCode::REQUEST_TIMEOUT, "the request's body arrived too slowly")
            };
            let Some(frame) = timeout_at(asked + credit, body.frame()).await.map_err(slow)? else {
                return Ok(bytes);
            };
            let cut = |error| {
                Failure(
                    StatusCode::BAD_REQUEST,
                    format!("the request's body was cut short: {error}"),
                )
            };
            let Ok(data) = frame.map_err(cut)?.into_data() else { continue };
            let earned = Duration::from_secs_f64(data.len() as f64 / pace.least_bytes_per_second);
            credit = (credit + earned).saturating_sub(asked.elapsed()).min(pace.patience);

            self.allow(bytes.len() + data.len())?;
            self.reserve(2 * (bytes.len() + data.len())).await?;
            // Pages that are never written cost no memory, so a false length costs none.
            bytes.reserve(declared.saturating_sub(bytes.len()));
            bytes.extend_from_slice(&data);
        }
    }

    async fn decode(&mut self, encoded: Vec<u8>, decoder: Decoder) -> Result<Vec<u8>, Failure> {
        let unreadable = |error| {
            Failure(
                StatusCode::BAD_REQUEST,
                format!("the body does not match its Content-Encoding: {error}"),
            )
        };
        let (held, mut step) = (encoded.len(), (8 * encoded.len()).clamp(4096, DECODED_STEP));
        let (mut decoder, mut bytes) =
            (decoder(Cursor::new(encoded)).map_err(unreadable)?, Vec::new());
        loop {
            self.reserve(held + 2 * (bytes.len() + step)).await?;
            let read;
            (read, decoder, bytes) = compute(move || {
                let read = decoder.by_ref().take(step as u64).read_to_end(&mut bytes);
                (read, decoder, bytes)
            })
            .await;
            self.allow(bytes.len())?;
            if read.map_err(unreadable)? < step {
                return Ok(bytes);
            }
            step = DECODED_STEP;
        }
    }
}

/// Reads frame after frame. The library's decoder stops after one, and takes a cut frame for whole.
struct Lz4(lz4_flex::frame::FrameDecoder<Whole>);

impl Read for Lz4 {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.0.read(buffer)?;
            let Whole(input) = self.0.get_ref();
            if read > 0 || input.position() == input.get_ref().len() as u64 {
                return Ok(read);
            }
        }
    }
}

/// Input that fails when it is read past its end.
struct Whole(Cursor<Vec<u8>>);

impl Read for Whole {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() => Err(io::Error::other("the last frame is cut short")),
            read => Ok(read),
        }
    }
}
