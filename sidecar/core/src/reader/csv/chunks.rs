//! Takes the header off an input, and cuts the rest into bodies of whole rows.

use std::io::Read;

use super::split::{Row, lines};
use super::{Options, header, numbers};
use crate::reader::chunks::Pending;
use crate::reader::{Chunk, ChunkError, ChunkLimits, Format};

pub fn whole(
    is_tsv: bool,
    mut body: Vec<u8>,
    chunk_limits: &ChunkLimits,
) -> Result<Chunk, ChunkError> {
    let Some(mut header) = header::find(is_tsv, &body, true, chunk_limits.fields.as_deref())?
    else {
        return Ok(Chunk::new(Vec::new(), Format::JSON));
    };
    let first_line = 1 + lines(body.drain(..header.end).as_slice());
    Ok(chunk(&mut header.options, body, first_line))
}

fn chunk(options: &mut Options, body: Vec<u8>, first_line: u64) -> Chunk {
    if options.separator == ';' && !options.decimal_comma {
        options.decimal_comma = numbers::shows_decimal_comma(&body);
    }
    Chunk { first_line, ..Chunk::new(body, Format::Csv(options.clone())) }
}

pub struct Chunks<'a, R> {
    is_tsv: bool,
    fields: Option<&'a [String]>,
    pending: Pending<'a, R>,
    options: Option<Options>,
    line: u64,
}

impl<'a, R: Read> Chunks<'a, R> {
    pub fn new(is_tsv: bool, input: R, chunk_limits: &'a ChunkLimits) -> Self {
        let (fields, pending) = (chunk_limits.fields.as_deref(), Pending::new(input, chunk_limits));
        Self { is_tsv, fields, pending, options: None, line: 1 }
    }

    fn take_header(&mut self) -> Result<Option<Options>, ChunkError> {
        let find = |bytes: &[u8], ended| header::find(self.is_tsv, bytes, ended, self.fields);
        let early = self.pending.read_until(1, |bytes| find(bytes, false).transpose())?;
        let header = early.or_else(|| find(&self.pending.bytes, true).transpose()).transpose()?;
        Ok(header.map(|header| {
            self.line += lines(&self.pending.cut(header.end));
            header.options
        }))
    }

    fn cut(&mut self) -> Result<Option<Chunk>, ChunkError> {
        if self.options.is_none() {
            self.options = self.take_header()?;
        }
        let Some(options) = &mut self.options else { return Ok(None) };
        let found = self.pending.read_until(self.line, |bytes| last_boundary(options, bytes))?;
        let (body, first_line) =
            (self.pending.cut(found.unwrap_or(self.pending.bytes.len())), self.line);
        self.line += lines(&body);
        Ok((!body.is_empty()).then(|| chunk(options, body, first_line)))
    }
}

impl<R: Read> Iterator for Chunks<'_, R> {
    type Item = Result<Chunk, ChunkError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.cut().transpose()
    }
}

/// The last place in `bytes` that is certainly between two rows.
fn last_boundary(options: &Options, bytes: &[u8]) -> Option<usize> {
    if memchr::memchr(b'"', bytes).is_none()
        && let Some(newline) = memchr::memrchr(b'\n', bytes)
    {
        return Some(newline + 1);
    }
    let (syntax, mut row, mut boundary) = (options.syntax(), Row::default(), None);
    loop {
        syntax.split(bytes, boundary.unwrap_or(0), &mut row);
        if row.open {
            return boundary;
        }
        boundary = Some(row.next);
    }
}
