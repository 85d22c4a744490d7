//! The other replicas of a Standalone sink. Each key has one owner among the replicas, which alone
//! remembers it. The others pass its requests on.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use chsink_core::sync::lock;
use futures_util::future::try_join_all;
use futures_util::stream;

use super::ErrorReply;
use super::keys::IDEMPOTENCY_KEY;
use crate::clickhouse::ClientTls;
use crate::config::Config;
use crate::runtime::memory::Reservation;
use crate::runtime::this_pod;
use crate::runtime::threads::blocking;
use crate::sink::Sink;
use crate::spill::{RequestKey, Upload, UploadError};

/// The operator sets this to `HOST:PORT`, with `#` in place of a replica's number.
const ADDRESS_VARIABLE: &str = "CHSINK_REPLICAS_AT";
/// Names the replica that a request is passed to. That replica repeats it in the reply.
pub const OWNER: HeaderName = HeaderName::from_static("x-chsink-owner");
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Covers the owner's waits for memory and for `wait=stored`.
const REPLY_TIMEOUT: Duration = Duration::from_secs(40);
const PART_BYTES: u64 = 64 << 10;

pub struct Peers {
    sink: Arc<Sink>,
    /// `None` unless this process is a replica of a Standalone sink.
    place: Option<ReplicaPlace>,
    /// A client, and the certificate that it trusts.
    client: Mutex<Option<(Option<Vec<u8>>, reqwest::Client)>>,
    /// The replicas that requests have been passed to.
    used: Mutex<BTreeSet<u32>>,
}

struct ReplicaPlace {
    address_pattern: String,
    number: u32,
}

impl ReplicaPlace {
    fn of_this_pod() -> Option<Self> {
        let (_, number) = this_pod().name.as_ref()?.rsplit_once('-')?;
        let address_pattern = std::env::var(ADDRESS_VARIABLE).ok()?;
        Some(Self { address_pattern, number: number.parse().ok()? })
    }

    fn address_of(&self, replica: u32) -> String {
        self.address_pattern.replace('#', &replica.to_string())
    }

    /// What [`OWNER`] calls a replica. No other pod of the cluster has this name.
    fn name_of(&self, replica: u32) -> String {
        let namespace = this_pod().namespace.as_deref().unwrap_or_default();
        format!("{namespace}/{}", self.address_of(replica))
    }
}

/// A request for its key's owner. Its body is decoded.
pub struct PassedRequest<'a> {
    pub path_and_query: &'a str,
    pub headers: &'a HeaderMap,
    pub body: Vec<u8>,
    pub memory: Reservation,
}

/// The replica with the highest score for the key. So when one is added or removed, only the keys that
/// it gains or had change their owner. Replicas of different releases must agree on this.
fn owner_among(replicas: u32, key: &RequestKey) -> u32 {
    let [.., a, b, c, d, e, f, g, h] = key.id;
    let seed = u64::from_le_bytes([a, b, c, d, e, f, g, h]);
    let score = |replica: &u32| twox_hash::XxHash64::oneshot(seed, &replica.to_le_bytes());
    (0..replicas).max_by_key(score).unwrap_or(0)
}

impl Peers {
    pub fn new(sink: Arc<Sink>) -> Arc<Self> {
        let place = ReplicaPlace::of_this_pod();
        Arc::new(Self { sink, place, client: Mutex::default(), used: Mutex::default() })
    }

    /// Whether an [`OWNER`] header names this replica. An old answer from DNS can lead to another pod.
    pub fn is_named_by(&self, owner: &HeaderValue) -> bool {
        self.place.as_ref().is_some_and(|place| *owner == place.name_of(place.number))
    }

    /// The replica that a request must be passed to. `None` if it is this one's to take, as is every
    /// request that has been passed on already.
    pub fn other_owner(&self, key: Option<RequestKey>, headers: &HeaderMap) -> Option<u32> {
        let (key, place) = key.zip(self.place.as_ref())?;
        let replicas = self.sink.config().spec.replicas;
        let owner = owner_among(replicas, &key);
        (replicas > 0 && owner != place.number && !headers.contains_key(OWNER)).then_some(owner)
    }

    /// Returns the owner's reply.
    pub async fn pass(
        &self,
        owner: u32,
        request: PassedRequest<'_>,
    ) -> Result<Response, ErrorReply> {
        let PassedRequest { path_and_query, headers, body, mut memory } = request;
        lock(&self.used).insert(owner);
        // Two replicas that each held their overdraft while they waited for the other would be stuck.
        let body = if memory.try_resize(body.len()) {
            body.into()
        } else {
            let on_disk = self.move_to_disk(body).await;
            memory.try_resize(0);
            on_disk.map_err(ErrorReply::unavailable)?
        };
        let reply = self.post(owner, path_and_query, headers, body);
        let reply = tokio::time::timeout(REPLY_TIMEOUT, reply).await;
        let reply = reply.unwrap_or_else(|_| Err(anyhow::anyhow!("no reply came in time")));
        reply.map_err(|error| {
            let why = error.root_cause();
            let message = format!(
                "replica {owner} owns this request's key, and cannot be reached: {why}; send the \
                 request again, which stores it once"
            );
            ErrorReply::unavailable(message)
        })
    }

    /// Flushes the replicas that this one has passed requests to, unless the flush was passed on itself.
    pub async fn flush(&self, headers: &HeaderMap) -> Result<(), ErrorReply> {
        if headers.contains_key(OWNER) {
            return Ok(());
        }
        let replicas = self.sink.config().spec.replicas;
        let used: Vec<_> = lock(&self.used).range(..replicas).copied().collect();
        let flush =
            async |replica| match self.post(replica, "/v1/flush", headers, Vec::new().into()).await
            {
                Ok(reply) if reply.status() == StatusCode::OK => Ok(()),
                _ => Err(ErrorReply::unavailable(format!(
                    "replica {replica} took some of the requests, and cannot be flushed"
                ))),
            };
        try_join_all(used.into_iter().map(flush)).await.map(drop)
    }

    async fn move_to_disk(&self, body: Vec<u8>) -> Result<reqwest::Body, UploadError> {
        let spill = Arc::clone(self.sink.spill());
        let capacity = self.sink.config().spill_capacity();
        let upload = blocking(move || {
            let mut upload = Upload::new(&spill)?;
            upload.append(&body, &capacity).map(|()| upload)
        });
        let parts = stream::try_unfold((upload.await?, 0), |(upload, offset)| {
            blocking(move || {
                let part = upload.part(offset, PART_BYTES)?;
                let next = offset + part.len() as u64;
                io::Result::Ok((!part.is_empty()).then_some((part, (upload, next))))
            })
        });
        Ok(reqwest::Body::wrap_stream(parts))
    }

    async fn post(
        &self,
        replica: u32,
        path_and_query: &str,
        headers: &HeaderMap,
        body: reqwest::Body,
    ) -> anyhow::Result<Response> {
        let place = self.place.as_ref().ok_or(io::Error::other("this process is no replica"))?;
        let (scheme, client) = self.client(&self.sink.config())?;
        let url = format!("{scheme}://{}{path_and_query}", place.address_of(replica));
        let name = place.name_of(replica);
        let request = client.post(url).headers(end_to_end(headers)).header(OWNER, &name).body(body);
        // The URL may hold the token.
        let reply = request.send().await.map_err(reqwest::Error::without_url)?;
        let is_from_owner = reply.headers().get(OWNER).is_some_and(|owner| *owner == name);
        anyhow::ensure!(is_from_owner, "something else answers at its address");
        let head = (reply.status(), end_to_end(reply.headers()));
        Ok((head.0, head.1, reply.bytes().await.map_err(reqwest::Error::without_url)?)
            .into_response())
    }

    /// Under TLS, a replica is trusted for having this replica's own certificate.
    fn client(&self, config: &Config) -> anyhow::Result<(&'static str, reqwest::Client)> {
        let certificate = config.guard.as_ref().ok().and_then(|guard| guard.certificate.as_ref());
        let scheme = if certificate.is_some() { "https" } else { "http" };
        let mut cached = lock(&self.client);
        if let Some((_, client)) = cached.as_ref().filter(|(it, _)| it.as_ref() == certificate) {
            return Ok((scheme, client.clone()));
        }
        let tls = ClientTls { authority: certificate.cloned(), identity: None };
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(tls.config()?)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            // A stopping replica waits for idle connections to close.
            .pool_idle_timeout(Duration::from_secs(2))
            .build()?;
        *cached = Some((certificate.cloned(), client.clone()));
        Ok((scheme, client))
    }
}

/// The headers that mean something to chsink or to a producer, and do not describe one connection.
fn end_to_end(headers: &HeaderMap) -> HeaderMap {
    let is_kept = |name: &HeaderName| {
        [AUTHORIZATION, CONTENT_TYPE, IDEMPOTENCY_KEY, RETRY_AFTER, WWW_AUTHENTICATE].contains(name)
            || name.as_str().starts_with("x-clickhouse-")
    };
    let kept = headers.iter().filter(|(name, _)| is_kept(name));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ingest::KeySource;

    #[test]
    fn keys_are_spread_evenly_and_move_only_to_a_new_replica() {
        let keys = (0..4000).map(|key| KeySource::Token(key.to_string()).key_for("t"));
        let mut counts = [0; 4];
        for key in keys {
            let owner = owner_among(4, &key);
            assert!(owner == 3 || owner == owner_among(3, &key));
            counts[owner as usize] += 1;
        }
        assert_eq!(counts, [1008, 976, 1002, 1014], "another release must choose the same owners");
    }
}
