//! A minimal HTTP client, so that producers take little from the cores that are measured.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};

use anyhow::{Context, Result, ensure};

pub struct Connection {
    stream: BufReader<TcpStream>,
    request: Vec<u8>,
    line: String,
    /// Lines that every request has, each with its end.
    pub headers: &'static str,
}

impl Connection {
    pub fn open(address: impl ToSocketAddrs) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(chsink_harness::PATIENCE))?;
        Ok(Self {
            stream: BufReader::new(stream),
            request: Vec::new(),
            line: String::new(),
            headers: "",
        })
    }

    /// Posts a request. Any status but 200 is an error.
    pub fn post(&mut self, path: &str, body: &[u8]) -> Result<()> {
        self.post_under(None, path, body)
    }

    /// The same, with an `Idempotency-Key` as long as a UUID if `key` is given.
    pub fn post_under(&mut self, key: Option<usize>, path: &str, body: &[u8]) -> Result<()> {
        self.request.clear();
        let length = body.len();
        write!(self.request, "POST {path} HTTP/1.1\r\nHost: bench\r\n{}", self.headers)?;
        if let Some(key) = key {
            write!(self.request, "Idempotency-Key: {key:036}\r\n")?;
        }
        write!(self.request, "Content-Length: {length}\r\n\r\n")?;
        self.request.extend_from_slice(body);
        self.stream.get_mut().write_all(&self.request)?;

        let ok = self.line()?.starts_with("HTTP/1.1 200");
        let mut length = None;
        while let Some((name, value)) = self.line()?.split_once(':') {
            if name.eq_ignore_ascii_case("content-length") {
                length = Some(value.trim().parse()?);
            }
        }
        let mut reply = String::new();
        match length {
            Some(length) => drop((&mut self.stream).take(length).read_to_string(&mut reply)?),
            None => self.read_chunks(&mut reply)?,
        }
        ensure!(ok, "the request was refused: {reply}");
        Ok(())
    }

    fn read_chunks(&mut self, reply: &mut String) -> Result<()> {
        loop {
            let length = u64::from_str_radix(self.line()?, 16).context("the reply is cut")?;
            (&mut self.stream).take(length + 2).read_to_string(reply)?;
            if length == 0 {
                return Ok(());
            }
        }
    }

    fn line(&mut self) -> Result<&str> {
        self.line.clear();
        self.stream.read_line(&mut self.line)?;
        Ok(self.line.trim_end())
    }
}
