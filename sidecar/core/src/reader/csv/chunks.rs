//! Takes the header off an input, and cuts the rest into bodies of whole rows.

use std::io::Read;

use super::header::InputSeen;
use super::split::{CsvRow, count_lines};
use super::{Options, SentAs, header, numbers};
use crate::reader::chunks::PendingInput;
use crate::reader::{Chunk, ChunkError, ChunkLimits, Format};

/// Takes all of an input as one chunk. An input of only blank lines gives an empty chunk.
pub fn whole(
    sent_as: SentAs,
    mut body: Vec<u8>,
    chunk_limits: &ChunkLimits,
) -> Result<Chunk, ChunkError> {
    let fields = chunk_limits.fields.as_deref();
    let Some(mut header) = header::find(sent_as, &body, InputSeen::All, fields)? else {
        return Ok(Chunk::new(Vec::new(), Format::JSON));
    };
    let first_line = 1 + count_lines(body.drain(..header.end).as_slice());
    Ok(chunk(&mut header.options, body, first_line))
}

/// Makes a chunk of `body`. If the body shows a decimal comma, `options` keeps that for later
/// chunks.
fn chunk(options: &mut Options, body: Vec<u8>, first_line: u64) -> Chunk {
    if options.separator == ';' && !options.decimal_comma {
        options.decimal_comma = numbers::shows_decimal_comma(&body);
    }
    Chunk { first_line, ..Chunk::new(body, Format::Csv(options.clone())) }
}

pub struct Chunks<'a, R> {
    sent_as: SentAs,
    fields: Option<&'a [String]>,
    pending: PendingInput<'a, R>,
    /// `None` until the header has been read.
    options: Option<Options>,
    /// The line on which the next chunk begins.
    line: u64,
}

impl<'a, R: Read> Chunks<'a, R> {
    pub fn new(sent_as: SentAs, input: R, chunk_limits: &'a ChunkLimits) -> Self {
        let fields = chunk_limits.fields.as_deref();
        let pending = PendingInput::new(input, chunk_limits);
        Self { sent_as, fields, pending, options: None, line: 1 }
    }

    /// Reads and drops the input up to the end of its header. `None` if it has only blank lines.
    fn take_header(&mut self) -> Result<Option<Options>, ChunkError> {
        let find = |bytes: &[u8], seen| header::find(self.sent_as, bytes, seen, self.fields);
        let early =
            self.pending.read_until(1, |bytes| find(bytes, InputSeen::Start).transpose())?;
        let header = match early {
            Some(found) => Some(found?),
            None => find(&self.pending.bytes, InputSeen::All)?,
        };
        let Some(header) = header else { return Ok(None) };
        self.line += count_lines(&self.pending.cut(header.end));
        Ok(Some(header.options))
    }

    fn cut(&mut self) -> Result<Option<Chunk>, ChunkError> {
        if self.options.is_none() {
            self.options = self.take_header()?;
        }
        let Some(options) = &mut self.options else { return Ok(None) };
        let found = self.pending.read_until(self.line, |bytes| last_boundary(options, bytes))?;
        let body = self.pending.cut(found.unwrap_or(self.pending.bytes.len()));
        let first_line = self.line;
        self.line += count_lines(&body);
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
    // Without quotes, no cell can hold a newline.
    if memchr::memchr(b'"', bytes).is_none()
        && let Some(newline) = memchr::memrchr(b'\n', bytes)
    {
        return Some(newline + 1);
    }
    let syntax = options.syntax();
    let mut row = CsvRow::default();
    let mut boundary = None;
    loop {
        syntax.split(bytes, boundary.unwrap_or(0), &mut row);
        if row.needs_more_input {
            return boundary;
        }
        boundary = Some(row.next);
    }
}
