//! Takes the header off an input, and cuts the rest into bodies of whole rows.

use std::io::Read;

use memchr::{memchr, memchr_iter, memmem, memrchr};

use super::header::InputSeen;
use super::split::{CsvRow, count_lines};
use super::{Dialect, Options, SentAs, header, numbers};
use crate::reader::chunks::PendingInput;
use crate::reader::{Chunk, ChunkError, ChunkLimits, Format};

/// Takes all of an input as one chunk. An input of only blank lines gives an empty chunk.
pub fn whole(
    sent_as: SentAs,
    mut body: Vec<u8>,
    chunk_limits: &ChunkLimits,
) -> Result<Chunk, ChunkError> {
    let Some(mut header) = header::find(sent_as, &body, InputSeen::All, chunk_limits)? else {
        return Ok(Chunk::new(Vec::new(), Format::JSON));
    };
    let first_line = 1 + count_lines(body.drain(..header.end).as_slice());
    Ok(chunk(&mut header.options, body, first_line))
}

/// Makes a chunk of `body`. What the body shows of its writer stays in `options` for later chunks.
fn chunk(options: &mut Options, body: Vec<u8>, first_line: u64) -> Chunk {
    if options.separator == ';' && !options.decimal_comma {
        options.decimal_comma = numbers::shows_decimal_comma(&body);
    }
    note_database(options, &body);
    // A body is marked only if that matters, so that an earlier release can still read the others.
    let is_lone = |at: usize| body.get(at + 1).is_some_and(|next| *next != b'\n');
    let keeps_returns = options.keeps_returns && memchr_iter(b'\r', &body).any(is_lone);
    let format = Format::Csv(Options { keeps_returns, ..options.clone() });
    Chunk { first_line, ..Chunk::new(body, format) }
}

/// Notes a cell that is just `\N` among `rows`, which only a database writes.
fn note_database(options: &mut Options, rows: &[u8]) {
    let edges = [options.separator as u8, b'\r', b'\n'];
    let is_edge = |byte: &u8| edges.contains(byte);
    let has_cell = |text: &[u8; 2]| {
        memmem::find_iter(rows, text)
            .any(|at| rows[..at].last().is_none_or(is_edge) && rows.get(at + 2).is_none_or(is_edge))
    };
    match options.dialect {
        Dialect::Tsv | Dialect::SpreadsheetTsv if has_cell(b"\\N") => {
            options.dialect = Dialect::DatabaseTsv;
        }
        // A writer that quotes the empty string means something else by an empty cell.
        Dialect::Csv if !options.marks_nulls => {
            options.marks_nulls = has_cell(b"\\N") && !has_cell(b"\"\"");
        }
        _ => {}
    }
}

pub struct Chunks<'a, R> {
    sent_as: SentAs,
    chunk_limits: &'a ChunkLimits,
    pending: PendingInput<'a, R>,
    /// `None` until the header has been read.
    options: Option<Options>,
    /// The line on which the next chunk begins.
    line: u64,
}

impl<'a, R: Read> Chunks<'a, R> {
    pub fn new(sent_as: SentAs, input: R, chunk_limits: &'a ChunkLimits) -> Self {
        let pending = PendingInput::new(input, chunk_limits);
        Self { sent_as, chunk_limits, pending, options: None, line: 1 }
    }

    /// Reads and drops the input up to the end of its header. `None` if it has only blank lines.
    fn take_header(&mut self) -> Result<Option<Options>, ChunkError> {
        let find = |bytes: &[u8], seen| header::find(self.sent_as, bytes, seen, self.chunk_limits);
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
        let found = self.pending.read_until(self.line, |bytes| {
            // The last line may go on.
            note_database(options, &bytes[..memrchr(b'\n', bytes).unwrap_or(0)]);
            last_boundary(options, bytes)
        })?;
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
    // Only quotes or a backslash can put a newline in a cell.
    if (options.dialect.has_only_escapes() || memchr(b'"', bytes).is_none())
        && let Some(newline) = memrchr(b'\n', bytes)
        && !bytes[..newline].ends_with(b"\\")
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
