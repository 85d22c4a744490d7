//! What an OTLP client is told, in the messages of its protocol.

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use chsink_core::reader::otlp::Signal;
use chsink_core::reader::otlp::wire::{Extent, VARINT, put_delimited, put_message, put_tag};
use chsink_core::schema::varint::put_varint64;
use serde_json::{Value, json};

use crate::server::{ErrorReply, with_retry_after};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Protobuf,
    Json,
    Grpc,
}

/// The `partial_success` of a request that was accepted.
#[derive(Default)]
pub struct ExportReply {
    rejected: u64,
    message: String,
}

impl ExportReply {
    pub fn add(&mut self, rejected: u64, why: String) {
        self.rejected += rejected;
        self.message += if self.message.is_empty() { "" } else { ". " };
        self.message += &why;
    }

    pub fn to_protobuf(&self) -> Vec<u8> {
        let mut out = Vec::new();
        if self.rejected > 0 {
            put_message(&mut out, 1, |out| put_number_and_text(out, self.rejected, &self.message));
        }
        out
    }

    /// Reads the reply of the replica that owns the request's key.
    pub async fn of_owner(reply: Response, is_json: bool) -> Result<Self, ErrorReply> {
        let status = reply.status();
        let body = axum::body::to_bytes(reply.into_body(), usize::MAX).await.unwrap_or_default();
        let (rejected, message) = if is_json {
            let json: Value = serde_json::from_slice(&body).unwrap_or_default();
            let partial = &json["partialSuccess"];
            let mut counts = partial
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(name, _)| name.starts_with("rejected"));
            let message = partial["errorMessage"].as_str().or(json["message"].as_str());
            let count = counts.find_map(|(_, count)| count.as_str()?.parse().ok());
            (count.unwrap_or(0), message.unwrap_or_default().into())
        } else {
            let whole = Extent::of(&body);
            let inner = if status.is_success() { whole.find(&body, 1).content() } else { whole };
            let text = body.get(inner.find(&body, 2).content().range()).unwrap_or_default();
            (inner.find(&body, 1).value, String::from_utf8_lossy(text).into())
        };
        if status.is_success() {
            Ok(Self { rejected, message })
        } else {
            Err(ErrorReply::new(status, message))
        }
    }
}

/// Both a partial success and a `google.rpc.Status` have this form.
fn put_number_and_text(out: &mut Vec<u8>, number: u64, text: &str) {
    put_tag(out, 1, VARINT);
    put_varint64(out, number);
    put_delimited(out, 2, text.as_bytes());
}

/// The HTTP status and the gRPC code for an error that chsink's own routes answer with `status`.
///
/// OTLP's clients drop their records after a 408 or a 500, so whatever may pass is a 503.
pub fn codes_for(status: StatusCode) -> (StatusCode, u8) {
    match status {
        StatusCode::UNAUTHORIZED => (status, 16),
        StatusCode::NOT_FOUND | StatusCode::UNSUPPORTED_MEDIA_TYPE => (status, 12),
        StatusCode::PAYLOAD_TOO_LARGE => (status, 8),
        StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY => (StatusCode::BAD_REQUEST, 3),
        _ => (StatusCode::SERVICE_UNAVAILABLE, 14),
    }
}

pub fn over_http(
    outcome: Result<ExportReply, ErrorReply>,
    signal: Signal,
    encoding: Encoding,
) -> Response {
    let is_json = encoding == Encoding::Json;
    let (status, body) = match outcome {
        Ok(reply) if !is_json => (StatusCode::OK, reply.to_protobuf()),
        Ok(ExportReply { rejected: 0, .. }) => (StatusCode::OK, "{}".into()),
        Ok(ExportReply { rejected, message }) => {
            let count_name = match signal {
                Signal::Logs => "rejectedLogRecords",
                Signal::Traces => "rejectedSpans",
                Signal::Metrics => "rejectedDataPoints",
            };
            let partial = json!({count_name: rejected.to_string(), "errorMessage": message});
            (StatusCode::OK, json!({"partialSuccess": partial}).to_string().into())
        }
        Err(ErrorReply { status, message }) => {
            let (status, code) = codes_for(status);
            let mut body = Vec::new();
            if is_json {
                body = json!({"code": code, "message": message}).to_string().into();
            } else {
                put_number_and_text(&mut body, code.into(), &message);
            }
            (status, body)
        }
    };
    let content_type = if is_json { "application/json" } else { "application/x-protobuf" };
    with_retry_after((status, [(CONTENT_TYPE, content_type)], body).into_response())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_may_pass_gets_a_status_that_clients_retry() {
        for (own, http, grpc) in [
            (400, 400, 3),
            (401, 401, 16),
            (408, 503, 14),
            (413, 413, 8),
            (422, 400, 3),
            (500, 503, 14),
            (503, 503, 14),
        ] {
            let (status, code) = codes_for(StatusCode::from_u16(own).unwrap());
            assert_eq!((status.as_u16(), code), (http, grpc), "{own}");
        }
    }
}
