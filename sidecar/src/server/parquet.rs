//! A request's body of Parquet.

use std::fs::File;
use std::io::{self, Read, Write};

use axum::http::StatusCode;
use rustix::fs::{MemfdFlags, memfd_create};

use super::{ErrorReply, body};
use crate::ingest::Lanes;
use crate::parquet::ArrowStream;
use crate::runtime::memory::Reservation;
use crate::runtime::threads::blocking;

/// What the decoding process needs for any file, however low `maxRequestBytes` is.
const MIN_DECODER_BYTES: usize = 16 << 20;

/// Decodes it to an Arrow stream, which is held to the limit on a request.
pub async fn to_arrow(
    parquet: Vec<u8>,
    lanes: &Lanes,
    memory: &mut Reservation,
) -> Result<Vec<u8>, ErrorReply> {
    let limit = lanes.request_limit().0;
    // The decoder takes the room of the columns, which are made only once it has ended.
    body::make_room(parquet.len(), limit, lanes, memory).await?;
    let decode = move || {
        let mut file = File::from(memfd_create("parquet", MemfdFlags::CLOEXEC)?);
        file.write_all(&parquet)?;
        drop(parquet);
        let stream = ArrowStream::of(file, Some(limit.max(MIN_DECODER_BYTES)))?;
        let mut arrow = Vec::new();
        stream.take(limit as u64 + 1).read_to_end(&mut arrow).map(|_| arrow)
    };
    let arrow = blocking(decode).await.map_err(|error| {
        let status = match error.kind() {
            io::ErrorKind::InvalidData => StatusCode::BAD_REQUEST,
            io::ErrorKind::OutOfMemory => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        ErrorReply::new(status, error)
    })?;
    body::make_room(0, arrow.len(), lanes, memory).await?;
    Ok(arrow)
}
