//! Finds what a request is known by, if it is sent again.

use axum::http::{HeaderMap, HeaderName};
use chsink_crds::spec;

use super::ErrorReply;
use crate::ingest::KeySource;
use crate::runtime::threads::compute_unless;
use crate::spill::RequestKey;

pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const MAX_KEY_BYTES: usize = 255;
/// A body up to this size is quick to hash.
const MAX_INLINE_BYTES: usize = 16 << 10;

/// The request's `Idempotency-Key`, if it has one.
pub fn given(headers: &HeaderMap) -> Result<Option<Vec<u8>>, ErrorReply> {
    let mut keys = headers.get_all(IDEMPOTENCY_KEY).iter();
    let Some(key) = keys.next() else { return Ok(None) };
    if !(1..=MAX_KEY_BYTES).contains(&key.len()) || keys.any(|other| other != key) {
        let message = format!("give one Idempotency-Key, of 1 to {MAX_KEY_BYTES} bytes");
        return Err(ErrorReply::bad_request(message));
    }
    Ok(Some(key.as_bytes().into()))
}

/// What a request's keys are made from. A key that the producer gave comes before the request's bytes.
pub struct RequestName(Option<KeySource>);

impl RequestName {
    pub fn of_token(token: &str) -> Self {
        Self(Some(KeySource::Token(token.into())))
    }

    /// The request's content is `statement` and `body`. It is hashed only if one of the `tables` that it
    /// may be for drops identical requests. Returns `body` as it was.
    pub async fn of<'a>(
        given: Option<Vec<u8>>,
        tables: impl IntoIterator<Item = &'a spec::Table>,
        statement: &str,
        body: Vec<u8>,
    ) -> (Self, Vec<u8>) {
        if given.is_none() && !tables.into_iter().any(spec::Table::drops_identical_requests) {
            return (Self(None), body);
        }
        let is_quick = body.len() <= MAX_INLINE_BYTES;
        let statement = statement.to_owned();
        let name = move || {
            let source = match given {
                Some(text) => {
                    let mut checksum = crc32fast::Hasher::new();
                    checksum.update(statement.as_bytes());
                    checksum.update(&body);
                    KeySource::Header { text, checksum: checksum.finalize() }
                }
                None => KeySource::of_content(&[statement.as_bytes(), &body]),
            };
            (Self(Some(source)), body)
        };
        compute_unless(is_quick, name).await
    }

    /// The key of the request's rows for `table`, if they have one.
    pub fn key_for(&self, table: &spec::Table) -> Option<RequestKey> {
        match &self.0 {
            Some(KeySource::Content(_)) if !table.drops_identical_requests() => None,
            source => source.as_ref().map(|source| source.key_for(&table.name)),
        }
    }
}
