//! What the proxy remembers of a request.

use std::io::{BufRead, BufReader, Read};

use super::Fault;
use crate::wire::{Message, lookup};

/// A request that reached the proxy whole.
#[derive(Clone, Debug)]
pub struct Request {
    /// The statement: the `query` parameter, or else the first line of the body.
    pub sql: String,
    /// The URL's parameters, decoded.
    pub parameters: Vec<(String, String)>,
    /// The headers, by lower-case name.
    pub headers: Vec<(String, String)>,
    /// The size of the body as sent.
    pub body_bytes: usize,
    /// Whether any data follows the statement.
    pub(super) has_data: bool,
    /// The fault that the proxy gave the request, if any. A rule always sees `None`.
    pub fault: Option<Fault>,
}

impl Request {
    pub(super) fn new(message: &Message) -> Self {
        let target = message.start.split(' ').nth(1).unwrap_or_default();
        let query = target.split_once('?').unwrap_or_default().1;
        let parameters: Vec<_> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let mut body = BufReader::new(decoded(message));
        let sql = match lookup(&parameters, "query") {
            Some(query) => query.into(),
            None => {
                let mut line = Vec::new();
                body.read_until(b'\n', &mut line).unwrap();
                String::from_utf8_lossy(line.trim_ascii_end()).into()
            }
        };
        let has_data = !body.fill_buf().unwrap().is_empty();
        let headers = message.headers.clone();
        let body_bytes = message.body.len();
        Self { sql, parameters, headers, body_bytes, has_data, fault: None }
    }

    /// Whether this is an INSERT with data. An INSERT without data can only be a probe of the
    /// user's rights.
    pub fn is_insert(&self) -> bool {
        self.sql.starts_with("INSERT") && self.has_data
    }

    /// Whether this has the server examine the rows of a refused insert.
    pub fn is_examination(&self) -> bool {
        self.sql.starts_with("(WITH chsink_0")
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

fn decoded(message: &Message) -> Box<dyn Read + '_> {
    let body = message.body.as_slice();
    match message.header("content-encoding") {
        Some("gzip") => Box::new(flate2::read::GzDecoder::new(body)),
        Some("lz4") => Box::new(lz4_flex::frame::FrameDecoder::new(body)),
        Some("zstd") => Box::new(zstd::Decoder::new(body).unwrap()),
        _ => Box::new(body),
    }
}
