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
    let unavailable = |missing: &Problem| ErrorReply::unavailable(&missing.message);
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
    let basic = basic_user_and_password(headers);
    let offers = [
        credentials(headers, "bearer"),
        basic.as_ref().map(|(_, password)| password.as_slice()),
        headers.get("x-clickhouse-key").map(|value| value.as_bytes()),
        password.map(str::as_bytes),
    ];
    offers.into_iter().flatten().any(|offered| is_token(offered, token))
}

/// What follows `scheme` in the request's Authorization header.
fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a [u8]> {
    let authorization = headers.get(AUTHORIZATION)?.as_bytes();
    let (named, value) = authorization.split_at(memchr::memchr(b' ', authorization)?);
    named.eq_ignore_ascii_case(scheme.as_bytes()).then(|| value.trim_ascii())
}

fn basic_user_and_password(headers: &HeaderMap) -> Option<(Vec<u8>, Vec<u8>)> {
    let both = BASE64_STANDARD.decode(credentials(headers, "basic")?).ok()?;
    let colon = memchr::memchr(b':', &both)?;
    Some((both[..colon].into(), both[colon + 1..].into()))
}

pub fn basic_user(headers: &HeaderMap) -> Option<String> {
    basic_user_and_password(headers).map(|(user, _)| String::from_utf8_lossy(&user).into())
}

/// Whether the request's bearer token is the sink's own, and so means nothing to ClickHouse.
pub fn bears_own_token(config: &Config, headers: &HeaderMap) -> bool {
    let token = config.guard.as_ref().ok().and_then(|guard| guard.token.as_ref());
    token
        .zip(credentials(headers, "bearer"))
        .is_some_and(|(token, offered)| is_token(offered, token))
}

/// All digests have the same length, so the time taken does not reveal the token's length.
fn is_token(offered: &[u8], token: &str) -> bool {
    let [offered, expected] = [offered, token.as_bytes()].map(|text| digest(&SHA256, text));
    offered.as_ref().ct_eq(expected.as_ref()).into()
}
