//! Checks that a request carries the sink's ingest token.

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use chsink_crds::report::Problem;
use ring::digest::{SHA256, digest};
use subtle::ConstantTimeEq;

use super::ErrorReply;
use crate::config::Config;

/// Lets a request in if it carries the token, or if the sink has no token.
///
/// `password` is the URL's parameter of that name. `how_to_send` goes into the error, to tell the
/// client where the token belongs.
pub fn admit(
    config: &Config,
    headers: &HeaderMap,
    password: Option<&str>,
    how_to_send: &str,
) -> Result<(), ErrorReply> {
    let unavailable =
        |missing: &Problem| ErrorReply::new(StatusCode::SERVICE_UNAVAILABLE, &missing.message);
    match &config.guard.as_ref().map_err(unavailable)?.token {
        Some(token) if !carries(headers, password, token) => {
            let message = format!("send this sink's token as {how_to_send}");
            Err(ErrorReply::new(StatusCode::UNAUTHORIZED, message))
        }
        _ => Ok(()),
    }
}

/// Whether the request carries `token`: as a bearer token, or as the password of any user.
fn carries(headers: &HeaderMap, password: Option<&str>, token: &str) -> bool {
    let authorization =
        headers.get(AUTHORIZATION).and_then(|value| offered_token(value.as_bytes()));
    let key = headers.get("x-clickhouse-key").map(|value| value.as_bytes().to_vec());
    // All digests have the same length, so the time taken does not reveal the token's length.
    let expected = digest(&SHA256, token.as_bytes());
    let matches =
        |offered: Vec<u8>| digest(&SHA256, &offered).as_ref().ct_eq(expected.as_ref()).into();
    authorization.into_iter().chain(key).chain(password.map(Vec::from)).any(matches)
}

/// The bearer token or the basic password in an Authorization header.
fn offered_token(authorization: &[u8]) -> Option<Vec<u8>> {
    let (scheme, value) = authorization.split_at(memchr::memchr(b' ', authorization)?);
    match scheme.to_ascii_lowercase().as_slice() {
        b"bearer" => Some(value.trim_ascii().into()),
        b"basic" => {
            let user_and_password = BASE64_STANDARD.decode(value.trim_ascii()).ok()?;
            let colon = memchr::memchr(b':', &user_and_password)?;
            Some(user_and_password[colon + 1..].into())
        }
        _ => None,
    }
}
