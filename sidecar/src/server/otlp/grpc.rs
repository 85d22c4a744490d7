//! A call of gRPC with one message each way.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};

use super::reply::{ExportReply, codes_for};
use crate::ingest::Lanes;
use crate::runtime::memory::Reservation;
use crate::server::{ErrorReply, body};

/// A byte that says whether the message is compressed, and its length.
const PREFIX_BYTES: usize = 5;

pub async fn read_message(
    headers: &HeaderMap,
    body: Body,
    lanes: &Lanes,
    memory: &mut Reservation,
) -> Result<Vec<u8>, ErrorReply> {
    let mut bytes = body::read(&HeaderMap::new(), body, lanes, false, memory).await?;
    let is_compressed = match bytes.split_first_chunk::<PREFIX_BYTES>() {
        Some((&[flag @ (0 | 1), len @ ..], message))
            if u32::from_be_bytes(len) as usize == message.len() =>
        {
            flag == 1
        }
        _ => return Err(ErrorReply::bad_request("the call does not hold just one whole message")),
    };
    bytes.drain(..PREFIX_BYTES);
    if !is_compressed {
        return Ok(bytes);
    }
    let name = headers.get("grpc-encoding").map_or(&b""[..], HeaderValue::as_bytes);
    let decoder = body::decoder_named(name).ok_or_else(|| {
        ErrorReply::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "compress the message with gzip or zstd",
        )
    })?;
    body::decode(bytes, decoder, lanes, memory).await
}

pub fn reply(outcome: Result<ExportReply, ErrorReply>) -> Response {
    let head = [
        (CONTENT_TYPE.as_str(), "application/grpc"),
        ("grpc-accept-encoding", "gzip, deflate, zstd"),
    ];
    match outcome {
        Ok(reply) => {
            let message = reply.to_protobuf();
            let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
            let mut trailers = HeaderMap::new();
            trailers.insert("grpc-status", 0.into());
            let body = Full::new(Bytes::from(frame))
                .with_trailers(async { Some(Ok::<_, Infallible>(trailers)) });
            (head, Body::new(body)).into_response()
        }
        Err(ErrorReply { status, message }) => {
            let escape = |byte: u8| match byte {
                b' '..=b'~' if byte != b'%' => char::from(byte).to_string(),
                _ => format!("%{byte:02X}"),
            };
            let (counted_as, code) = codes_for(status);
            let status = [
                ("grpc-status", code.to_string()),
                ("grpc-message", message.bytes().map(escape).collect()),
            ];
            (head, status, axum::Extension(counted_as), ()).into_response()
        }
    }
}
