//! Takes one request's records to their tables.

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue};
use chsink_core::reader::otlp::{self, OtlpPart, Signal};
use chsink_crds::spec;

use super::reply::ExportReply;
use crate::ingest::{self, Receipt, Refusal, Request};
use crate::runtime::memory::Reservation;
use crate::runtime::threads::compute_unless;
use crate::server::ErrorReply;
use crate::server::keys::{self, RequestName};
use crate::server::peers::{PassedRequest, Peers};
use crate::sink::Sink;

/// Protobuf up to this size is quick to survey.
const MAX_INLINE_BYTES: usize = 256 << 10;

/// A request whose body is decoded.
pub struct Export {
    pub signal: Signal,
    /// The signal's route over HTTP.
    pub path: &'static str,
    pub is_json: bool,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub memory: Reservation,
}

impl Export {
    pub async fn accept(self, sink: &Sink, peers: &Peers) -> Result<ExportReply, ErrorReply> {
        let Self { signal, path, is_json, mut headers, body, memory } = self;
        let config = sink.config();
        let is_of_signal = |table: &&spec::Table| table.otlp.map(Signal::of) == Some(signal);
        let tables = Vec::from_iter(config.spec.tables.iter().filter(is_of_signal));
        let (name, body) =
            RequestName::of(keys::given(&headers)?, tables.iter().copied(), "", body).await;
        // All of a request's keys live with the owner of its first.
        let first_key = tables.iter().find_map(|table| name.key_for(table));
        if let Some(owner) = peers.other_owner(first_key, &headers) {
            if !is_json {
                headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
            }
            let request = PassedRequest { path_and_query: path, headers: &headers, body, memory };
            return ExportReply::of_owner(peers.pass(owner, request).await?, is_json).await;
        }

        let lanes = &sink.lanes;
        let kinds = Vec::from_iter(tables.iter().filter_map(|table| table.otlp));
        let max_bytes = lanes.request_limit().0;
        let is_quick = !is_json && body.len() <= MAX_INLINE_BYTES;
        let split = move || otlp::split(signal, body, is_json, |it| kinds.contains(&it), max_bytes);
        let parts = compute_unless(is_quick, split).await;
        let mut reply = ExportReply::default();
        let mut receipts = Vec::new();
        let mut requests = Vec::new();
        let mut unwanted = Vec::new();
        for OtlpPart { kind, records, chunk } in parts.map_err(Refusal::from)? {
            let Some((table, chunk)) = tables.iter().find(|it| it.otlp == Some(kind)).zip(chunk)
            else {
                unwanted.push((kind, records));
                continue;
            };
            let key = name.key_for(table);
            match ingest::recall(lanes, &config.table_id(&table.name), key)? {
                Some(first) => receipts.push(first),
                None => requests.push(Request { key, ..Request::new(&table.name, chunk) }),
            }
        }
        if let [only] = &mut requests[..] {
            only.memory = Some(memory);
            let checked = ingest::check(lanes, requests.remove(0)).await?;
            receipts.push(ingest::commit(lanes, &checked).await?);
        } else {
            receipts.extend(ingest::accept_routed(lanes, requests, &memory).await?);
        }

        for (kind, records) in unwanted {
            sink.meters().without_table(kind, records);
            reply.add(
                records,
                format!("no table of this sink has `otlp: {kind:?}`, so {records} were not kept"),
            );
        }
        for Receipt { table, rejected, first_rejected, .. } in
            receipts.iter().filter(|it| it.rejected > 0)
        {
            let first = first_rejected
                .first()
                .map(|row| format!("; the first is number {}: {}", row.line, row.cause));
            reply.add(
                *rejected as u64,
                format!("table {table} rejected {rejected}{}", first.unwrap_or_default()),
            );
        }
        Ok(reply)
    }
}
