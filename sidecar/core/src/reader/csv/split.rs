//! Splits a row into its cells.
//!
//! A CSV library would not do: it takes a stray quote for the start of a cell, which then swallows
//! the rows after it. Here a stray quote costs one line.

use std::ops::Range;

use memchr::{memchr, memchr2, memchr2_iter, memchr3_iter};

use super::Dialect;
use crate::schema::escapes;

/// A spreadsheet's cell holds 32,767 characters, so a TSV quote that stays open for longer is text.
const MAX_QUOTED_TSV_BYTES: usize = 4 << 15;
/// A row's further cells are counted but not kept, so that a run of separators cannot take many
/// times its size in memory.
const MAX_CELLS: usize = 1 << 16;

/// The rules by which rows are split.
#[derive(Clone, Copy)]
pub struct CsvSyntax {
    pub dialect: Dialect,
    pub separator: u8,
    /// How many cells a row should have, or zero if that is not known yet.
    pub width: usize,
    /// Whether a carriage return that is not at the end of its line belongs to its cell.
    pub keeps_returns: bool,
}

#[derive(Clone, Default)]
pub struct CsvCell {
    /// Where the cell's text lies in the body, without any quotes around it.
    pub text: Range<usize>,
    pub quoted: bool,
}

/// One row, split. The same value is filled again for each row.
#[derive(Default)]
pub struct CsvRow {
    /// The first `MAX_CELLS` cells.
    pub cells: Vec<CsvCell>,
    /// How many cells the row has, including those that were not kept.
    pub count: usize,
    /// Where the row's text ends, before its line ending.
    pub end: usize,
    /// Where the next row begins.
    pub next: usize,
    /// Whether a quoted cell is not closed, or has text after its closing quote.
    pub broken: bool,
    /// Whether more input could change how the row is read.
    pub needs_more_input: bool,
}

/// What follows a quote at the start of a cell.
enum Quoting {
    /// The closing quote is at `close`, and the cell ends at `end`.
    Closed { close: usize, end: usize },
    /// Text follows the closing quote, or no closing quote comes within the limit.
    Stray,
    /// The body ends before a closing quote.
    Open,
}

impl CsvSyntax {
    /// Reads the row at `start` into `row`.
    pub fn split(self, body: &[u8], start: usize, row: &mut CsvRow) {
        row.cells.clear();
        row.count = 0;
        row.broken = false;
        row.needs_more_input = false;
        let mut at = start;
        loop {
            let (cell, end) = self.cell(body, at, row);
            row.count += 1;
            row.cells.extend((row.count <= MAX_CELLS).then_some(cell));
            let ending_len = match body[end..] {
                [byte, ..] if byte == self.separator => {
                    at = end + 1;
                    continue;
                }
                [b'\r', b'\n', ..] => 2,
                [] => 0,
                _ => 1,
            };
            row.needs_more_input |= match body[end..] {
                [] | [b'\r'] => true,
                _ => self.keeps_returns && body[end..].iter().all(|byte| *byte == b'\r'),
            };
            row.end = end;
            row.next = end + ending_len;
            return;
        }
    }

    /// Returns the cell at `at`, and where it ends. Notes in `row` if the cell is broken or
    /// unfinished.
    fn cell(self, body: &[u8], at: usize, row: &mut CsvRow) -> (CsvCell, usize) {
        let is_csv = !self.dialect.has_escapes();
        let open = at + if is_csv { self.padding(&body[at..]) } else { 0 };
        if body.get(open) == Some(&b'"') && !self.dialect.has_only_escapes() {
            match self.quoting(body, open) {
                Quoting::Closed { close, end }
                    if is_csv || self.is_quoted_tsv_cell(body, open..close, row) =>
                {
                    return (CsvCell { text: open + 1..close, quoted: true }, end);
                }
                Quoting::Open => row.needs_more_input = true,
                _ => {}
            }
            if is_csv {
                row.broken = true;
                return (CsvCell { text: at..at, quoted: false }, line_end(body, at));
            }
        }
        // A return that begins a row is the rest of the last row's ending.
        let is_ending = self.keeps_returns && row.count == 0 && body.get(at) == Some(&b'\r');
        let end = if is_ending { at } else { at + self.plain_len(&body[at..]) };
        (CsvCell { text: at..end, quoted: false }, end)
    }

    /// Counts the spaces at the start of `text`, which may stand between a quote and a separator.
    fn padding(self, text: &[u8]) -> usize {
        if self.separator == b' ' { 0 } else { spaces(text) }
    }

    /// The length of the unquoted cell at the start of `text`.
    fn plain_len(self, text: &[u8]) -> usize {
        // A tab or newline after an odd number of backslashes is escaped.
        let backslashes = |at: usize| text[..at].iter().rev().take_while(|&&b| b == b'\\').count();
        let is_end = |at: &usize| !self.dialect.has_only_escapes() || backslashes(*at) % 2 == 0;
        if !self.keeps_returns && self.dialect != Dialect::ClickHouseTsv {
            return memchr3_iter(self.separator, b'\n', b'\r', text)
                .find(is_end)
                .unwrap_or(text.len());
        }
        let len = memchr2_iter(self.separator, b'\n', text).find(is_end).unwrap_or(text.len());
        let ends_line = self.keeps_returns && text.get(len) != Some(&self.separator);
        let returns = text[..len].iter().rev().take_while(|byte| ends_line && **byte == b'\r');
        len - returns.count()
    }

    /// Looks for the quote that closes the one at `open`.
    fn quoting(self, body: &[u8], open: usize) -> Quoting {
        let max_len = if self.dialect.has_escapes() { MAX_QUOTED_TSV_BYTES } else { usize::MAX };
        let limit = body.len().min(open.saturating_add(max_len));
        let mut at = open + 1;
        while let Some(quote) = body.get(at..limit).and_then(|rest| memchr(b'"', rest)) {
            let close = at + quote;
            if body.get(close + 1) == Some(&b'"') {
                at = close + 2;
                continue;
            }
            let end = close + 1 + self.padding(&body[close + 1..]);
            return match body.get(end) {
                Some(byte) if ![self.separator, b'\r', b'\n'].contains(byte) => Quoting::Stray,
                _ => Quoting::Closed { close, end },
            };
        }
        if limit == body.len() { Quoting::Open } else { Quoting::Stray }
    }

    /// Whether the quotes around a TSV cell are a spreadsheet's, and not a part of the text.
    fn is_quoted_tsv_cell(self, body: &[u8], cell: Range<usize>, row: &mut CsvRow) -> bool {
        let text = &body[cell.start + 1..cell.end];
        let tabs = |line: Range<usize>| body[line].iter().filter(|&&byte| byte == b'\t').count();
        let first_end = line_end(&body[..cell.end], cell.start);
        if first_end < cell.end {
            // The quotes span a line break. If both lines have a full row of cells, they are two
            // rows with stray quotes, and not one row with a break in a cell.
            let second = first_end + if body[first_end..].starts_with(b"\r\n") { 2 } else { 1 };
            let second_end = line_end(body, second);
            row.needs_more_input |= second_end == body.len();
            let first_is_whole = row.count + tabs(cell.start..first_end) + 1 == self.width;
            return !(first_is_whole && tabs(second..second_end) + 1 == self.width.max(2));
        }
        self.dialect == Dialect::SpreadsheetTsv || memchr2(b'"', b'\t', text).is_some()
    }

    /// A cell's text, with doubled quotes and escapes decoded. `scratch` holds any text that
    /// changed.
    pub fn decode<'a>(self, body: &'a [u8], cell: &CsvCell, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        let text = &body[cell.text.clone()];
        scratch.clear();
        if cell.quoted && memchr(b'"', text).is_some() {
            // Quotes come in pairs here, so every other piece is just the second quote of a pair.
            for piece in text.split_inclusive(|&byte| byte == b'"').step_by(2) {
                scratch.extend(piece);
            }
            scratch
        } else if !cell.quoted && self.has_escapes_in(text) {
            escapes::unescape(text, scratch);
            scratch
        } else if !cell.quoted && self.dialect == Dialect::ClickHouseCsv {
            text.trim_ascii()
        } else {
            text
        }
    }

    /// Whether the backslashes in `text` are escapes. None of them is if the cell has one that no
    /// database would have written, as a Windows path does, unless the writer is known.
    fn has_escapes_in(self, text: &[u8]) -> bool {
        if !self.dialect.has_escapes() || memchr(b'\\', text).is_none() {
            return false;
        }
        if self.dialect.has_only_escapes() {
            return true;
        }
        let on_a_drive = matches!(text, [b'A'..=b'Z', b':', b'\\', next, ..] if *next != b'\\');
        let mut bytes = text.iter();
        while bytes.any(|&byte| byte == b'\\') {
            if on_a_drive || !bytes.next().is_some_and(|byte| b"\\tnr0bfv'\"".contains(byte)) {
                return false;
            }
        }
        true
    }
}

impl CsvRow {
    /// Drops the spaces at the start of each unquoted cell.
    pub fn trim_starts(&mut self, body: &[u8]) {
        for cell in self.cells.iter_mut().filter(|cell| !cell.quoted) {
            cell.text.start += spaces(&body[cell.text.clone()]);
        }
    }

    /// The trimmed text of each cell that is not blank.
    pub fn filled_cells<'a>(&'a self, body: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let texts = self.cells.iter().map(|cell| body[cell.text.clone()].trim_ascii());
        texts.filter(|text| !text.is_empty())
    }
}

fn spaces(text: &[u8]) -> usize {
    text.iter().take_while(|&&byte| byte == b' ').count()
}

fn line_end(body: &[u8], at: usize) -> usize {
    memchr2(b'\n', b'\r', &body[at..]).map_or(body.len(), |len| at + len)
}

/// How many lines end in `text`, with `\n`, `\r\n` or `\r`.
pub fn count_lines(text: &[u8]) -> u64 {
    memchr2_iter(b'\n', b'\r', text).filter(|&at| !text[at..].starts_with(b"\r\n")).count() as u64
}
