//! HTTP/1.1 messages on a bare stream, for exchanges that a well-behaved library would not allow.

use std::io::{self, BufRead, ErrorKind, Read};

/// A whole request or response.
#[derive(Clone, Debug, Default)]
pub struct Message {
    /// The request line or status line.
    pub start: String,
    /// The headers, by lower-case name, without those that frame the body or manage the connection.
    pub headers: Vec<(String, String)>,
    /// The body, without its framing.
    pub body: Vec<u8>,
}

impl Message {
    /// Reads one message. A stream that ends before the message does is an error.
    pub fn read(stream: &mut impl BufRead) -> io::Result<Self> {
        let mut message = Self { start: line(stream)?, ..Self::default() };
        let mut length = 0;
        let mut chunked = false;
        while let Some((name, value)) = line(stream)?.split_once(':') {
            match (name.to_ascii_lowercase().as_str(), value.trim()) {
                ("content-length", value) => length = value.parse().map_err(io::Error::other)?,
                ("transfer-encoding", _) => chunked = true,
                ("connection" | "keep-alive", _) => {}
                (name, value) => message.headers.push((name.into(), value.into())),
            }
        }
        message.append(stream, length)?;
        while chunked {
            let length = u64::from_str_radix(&line(stream)?, 16).map_err(io::Error::other)?;
            message.append(stream, length)?;
            line(stream)?;
            chunked = length > 0;
        }
        Ok(message)
    }

    /// The message, framed by a Content-Length.
    pub fn to_bytes(&self) -> Vec<u8> {
        let headers: String = self.headers.iter().map(|(k, v)| format!("{k}: {v}\r\n")).collect();
        let head =
            format!("{}\r\n{headers}content-length: {}\r\n\r\n", self.start, self.body.len());
        [head.as_bytes(), &self.body].concat()
    }

    /// A header's value, by lower-case name.
    pub fn header(&self, name: &str) -> Option<&str> {
        lookup(&self.headers, name)
    }

    /// A response's status.
    pub fn status(&self) -> Option<u16> {
        self.start.split(' ').nth(1)?.parse().ok()
    }

    fn append(&mut self, stream: &mut impl Read, length: u64) -> io::Result<()> {
        let read = stream.take(length).read_to_end(&mut self.body)?;
        if read as u64 == length { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }
}

pub(crate) fn lookup<'a>(pairs: &'a [(String, String)], name: &str) -> Option<&'a str> {
    pairs.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
}

fn line(stream: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    stream.read_line(&mut line)?;
    Ok(line.strip_suffix("\r\n").ok_or(ErrorKind::UnexpectedEof)?.into())
}
