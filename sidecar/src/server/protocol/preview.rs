//! Looks at the start of a request, so that one which is for ClickHouse need not be read whole.

use std::io::{Cursor, Read};

use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, stream};

use super::error::Exception;
use super::format::ClickHouseFormat;
use super::statement::{MAX_BYTES, Statement};
use super::{Call, frames};
use crate::runtime::threads::compute;
use crate::server::body::{self, OpenDecoder, PacedBody};

/// The most of a body that is looked at, before and after it is decoded. A client's frame holds a MiB.
const MAX_PREVIEW_BYTES: usize = 4 << 20;

/// Whether the start of the request shows that chsink does not serve it. Returns the body whole.
pub async fn is_foreign(call: &Call, body: Body) -> Result<(bool, Body), Exception> {
    let decoder = match body::decoder_for(&call.headers) {
        Ok(decoder) if !call.is_multipart() => decoder,
        // chsink cannot read this body, so the statement in the URL decides.
        _ => return Ok((call.may_bypass(&[]), body)),
    };
    let is_in_frames = call.is_on("decompress");
    let mut memory = call.sink.lanes.request_memory();
    let mut body = PacedBody::gradual(body);
    let mut start = Vec::new();
    let mut text = Vec::new();
    let is_foreign = loop {
        if let Some(is_foreign) = judge(call, &text) {
            break is_foreign;
        }
        let wanted = 2 * start.len();
        let mut has_ended = false;
        while start.len() <= wanted && !has_ended {
            match body.next_bytes().await? {
                Some(arrived) => start.extend_from_slice(&arrived),
                None => has_ended = true,
            }
        }
        // What is still unclear is read whole, and may be forwarded then.
        if has_ended || start.len() > MAX_PREVIEW_BYTES {
            break false;
        }
        let is_encoded = decoder.is_some() || is_in_frames;
        let decoded_len = if is_encoded { MAX_PREVIEW_BYTES } else { start.len() };
        // What is forwarded is not held to the limit on a request.
        let room = (decoded_len / 2).min(call.sink.lanes.request_limit().0);
        body::make_room(start.len(), room, &call.sink.lanes, &mut memory).await?;
        let encoded = start.clone();
        text = if is_encoded {
            compute(move || decode_start(encoded, decoder, is_in_frames)).await
        } else {
            encoded
        };
        text.truncate(2 * MAX_BYTES);
        text.shrink_to_fit();
        memory.try_resize(start.len() + text.len());
    };
    let start = stream::iter([Ok(Bytes::from(start))]);
    Ok((is_foreign, Body::from_stream(start.chain(body.into_rest().into_data_stream()))))
}

/// `None` if more of the body than `text` is needed to tell.
fn judge(call: &Call, text: &[u8]) -> Option<bool> {
    match call.parse(text) {
        // The format's name may go on, unless something follows it.
        Ok(Statement::Insert(insert))
            if text.is_empty() || insert.data_start < call.query().len() + text.len() =>
        {
            let is_served = call.table(&insert.table).is_ok()
                && ClickHouseFormat::for_insert(&insert.format).is_ok();
            Some(!is_served && call.may_bypass(text))
        }
        _ => (text.len() > MAX_BYTES).then_some(true),
    }
}

/// Decodes as much of a body as its start allows.
fn decode_start(mut bytes: Vec<u8>, decoder: Option<OpenDecoder>, is_in_frames: bool) -> Vec<u8> {
    if let Some(open) = decoder {
        let limit = if is_in_frames { MAX_PREVIEW_BYTES } else { 2 * MAX_BYTES };
        let encoded = Cursor::new(std::mem::take(&mut bytes));
        // The input is cut short, and what came before that error is kept.
        let _ = open(encoded).and_then(|it| it.take(limit as u64).read_to_end(&mut bytes));
    }
    if is_in_frames { frames::decode_start(&bytes, MAX_PREVIEW_BYTES) } else { bytes }
}
