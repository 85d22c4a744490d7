//! The ingest token.

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use chsink_crds::report::Problem;
use ring::digest::{SHA256, digest};
use subtle::ConstantTimeEq;

use super::Failure;
use crate::config::Config;

/// Lets a request in if it has the token, or the sink has none. `password` is the URL's, and `how`
/// says the way to send the token.
pub fn admit(
    config: &Config,
    headers: &HeaderMap,
    password: Option<&str>,
    how: &str,
) -> Result<(), Failure> {
    let unavailable =
        |missing: &Problem| Failure::new(StatusCode::SERVICE_UNAVAILABLE, &missing.message);
    match &config.guard.as_ref().map_err(unavailable)?.token {
        Some(token) if !carries(headers, password, token) => {
            Err(Failure(StatusCode::UNAUTHORIZED, format!("send this sink's token as {how}")))
        }
        _ => Ok(()),
    }
}

/// Whether the request carries `token`: as a bearer token, or as the password of any user.
fn carries(headers: &HeaderMap, password: Option<&str>, token: &str) -> bool {
    let authorization = headers.get(AUTHORIZATION).and_then(|value| offered(value.as_bytes()));
    let key = headers.get("x-clickhouse-key").map(|value| value.as_bytes().to_vec());
    // Digests are of one length, so the time taken does not tell the token's either.
    let expected = digest(&SHA256, token.as_bytes());
    let matches =
        |offered: Vec<u8>| digest(&SHA256, &offered).as_ref().ct_eq(expected.as_ref()).into();
    authorization.into_iter().chain(key).chain(password.map(Vec::from)).any(matches)
}

fn offered(authorization: &[u8]) -> Option<Vec<u8>> {
    let (scheme, value) = authorization.split_at(memchr::memchr(b' ', authorization)?);
    match scheme.to_ascii_lowercase().as_slice() {
        b"bearer" => Some(value.trim_ascii().into()),
        b"basic" => {
            let pair = BASE64_STANDARD.decode(value.trim_ascii()).ok()?;
            Some(pair[memchr::memchr(b':', &pair)? + 1..].into())
        }
        _ => None,
    }
}
