//! What the proxy remembers of a request.

use super::Fault;
use crate::wire::{Message, lookup};

/// A request that reached the proxy whole.
#[derive(Clone, Debug)]
pub struct Request {
    /// The statement: the `query` parameter, or else the body.
    pub sql: String,
    /// The URL's parameters, decoded.
    pub parameters: Vec<(String, String)>,
    /// The headers, by lower-case name.
    pub headers: Vec<(String, String)>,
    /// The size of the body as sent.
    pub body_bytes: usize,
    /// The fault that the proxy gave the request, if any. A rule always sees `None`.
    pub fault: Option<Fault>,
}

impl Request {
    pub(super) fn new(message: &Message) -> Self {
        let target = message.start.split(' ').nth(1).unwrap_or_default();
        let query = target.split_once('?').unwrap_or_default().1;
        let parameters: Vec<_> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let sql = lookup(&parameters, "query")
            .map_or_else(|| String::from_utf8_lossy(&message.body).into(), String::from);
        let headers = message.headers.clone();
        let body_bytes = message.body.len();
        Self { sql, parameters, headers, body_bytes, fault: None }
    }

    /// Whether this is an INSERT with data. An INSERT without data can only be a probe of the
    /// user's rights.
    pub fn is_insert(&self) -> bool {
        self.sql.starts_with("INSERT") && self.parameter("query").is_some() && self.body_bytes > 0
    }

    /// A URL parameter's value.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        lookup(&self.parameters, name)
    }

    /// A header's value, by lower-case name.
    pub fn header(&self, name: &str) -> Option<&str> {
        lookup(&self.headers, name)
    }

    /// The insert's deduplication token.
    pub fn token(&self) -> Option<&str> {
        self.parameter("insert_deduplication_token")
    }
}
