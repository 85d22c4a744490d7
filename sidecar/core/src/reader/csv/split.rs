//! Where a row's cells lie. A CSV library would not do: it takes a stray quote for the start of a
//! cell that swallows the rows after it, where this makes it cost one line.

use std::ops::Range;

use memchr::{memchr, memchr2, memchr2_iter, memchr3};

use super::Dialect;
use crate::schema::escapes;

/// A spreadsheet's cell holds 32,767 characters, so a TSV quote that stays open for longer is text.
const LONGEST_QUOTED_TSV: usize = 4 << 15;
/// A row of more cells is only counted, so that separators cannot multiply the memory it takes.
const MOST_CELLS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub struct Syntax {
    pub dialect: Dialect,
    pub separator: u8,
    /// How many cells a row should have, or zero if that is not known yet.
    pub width: usize,
}

#[derive(Clone, Default)]
pub struct Cell {
    /// Within its quotes, if it has them.
    pub text: Range<usize>,
    pub quoted: bool,
}

#[derive(Default)]
pub struct Row {
    pub cells: Vec<Cell>,
    pub count: usize,
    /// Where its text ends, and where the next row begins.
    pub end: usize,
    pub next: usize,
    pub broken: bool,
    /// More input could change how it is read.
    pub open: bool,
}

enum Quoting {
    /// Where the closing quote is, and where the cell ends.
    Closed(usize, usize),
    Stray,
    Open,
}

impl Syntax {
    /// Reads the row at `start` into `row`.
    pub fn split(self, body: &[u8], start: usize, row: &mut Row) {
        row.cells.clear();
        (row.count, row.broken, row.open) = (0, false, false);
        let mut at = start;
        loop {
            let (cell, end) = self.cell(body, at, row);
            row.count += 1;
            row.cells.extend((row.count <= MOST_CELLS).then_some(cell));
            let ending = match body[end..] {
                [byte, ..] if byte == self.separator => {
                    at = end + 1;
                    continue;
                }
                [b'\r', b'\n', ..] => 2,
                [] => 0,
                _ => 1,
            };
            row.open |= matches!(body[end..], [] | [b'\r']);
            (row.end, row.next) = (end, end + ending);
            return;
        }
    }

    /// The cell at `at`, and where it ends.
    fn cell(self, body: &[u8], at: usize, row: &mut Row) -> (Cell, usize) {
        let is_csv = !self.dialect.has_escapes();
        let open = at + if is_csv { self.padding(&body[at..]) } else { 0 };
        if body.get(open) == Some(&b'"') && self.dialect != Dialect::ClickHouseTsv {
            match self.quoting(body, open) {
                Quoting::Closed(close, end) if is_csv || self.quotes(body, open..close, row) => {
                    return (Cell { text: open + 1..close, quoted: true }, end);
                }
                Quoting::Open => row.open = true,
                _ => {}
            }
            if is_csv {
                row.broken = true;
                return (Cell { text: at..at, quoted: false }, line_end(body, at));
            }
        }
        let end = at + self.plain_len(&body[at..]);
        (Cell { text: at..end, quoted: false }, end)
    }

    /// The spaces that may stand between a quote and a separator.
    fn padding(self, text: &[u8]) -> usize {
        if self.separator == b' ' { 0 } else { spaces(text) }
    }

    fn plain_len(self, text: &[u8]) -> usize {
        if self.dialect != Dialect::ClickHouseTsv {
            return memchr3(self.separator, b'\n', b'\r', text).unwrap_or(text.len());
        }
        let escaped = |at: usize| text[..at].iter().rev().take_while(|&&b| b == b'\\').count() % 2;
        memchr2_iter(b'\t', b'\n', text).find(|&at| escaped(at) == 0).unwrap_or(text.len())
    }

    fn quoting(self, body: &[u8], open: usize) -> Quoting {
        let most = if self.dialect.has_escapes() { LONGEST_QUOTED_TSV } else { usize::MAX };
        let limit = body.len().min(open.saturating_add(most));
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
                _ => Quoting::Closed(close, end),
            };
        }
        if limit == body.len() { Quoting::Open } else { Quoting::Stray }
    }

    /// Whether the quotes around a TSV cell are a spreadsheet's, and not a part of the text.
    fn quotes(self, body: &[u8], cell: Range<usize>, row: &mut Row) -> bool {
        let text = &body[cell.start + 1..cell.end];
        let tabs = |line: Range<usize>| body[line].iter().filter(|&&byte| byte == b'\t').count();
        let first_end = line_end(&body[..cell.end], cell.start);
        if first_end < cell.end {
            // Two rows that are whole by themselves are not one with a break in a cell.
            let second = first_end + if body[first_end..].starts_with(b"\r\n") { 2 } else { 1 };
            let second_end = line_end(body, second);
            row.open |= second_end == body.len();
            let first_is_whole = row.count + tabs(cell.start..first_end) + 1 == self.width;
            return !(first_is_whole && tabs(second..second_end) + 1 == self.width.max(2));
        }
        self.dialect == Dialect::SpreadsheetTsv || memchr2(b'"', b'\t', text).is_some()
    }

    /// What a cell says. `scratch` holds it if it had to be decoded.
    pub fn decode<'a>(self, body: &'a [u8], cell: &Cell, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        let text = &body[cell.text.clone()];
        scratch.clear();
        if cell.quoted && memchr(b'"', text).is_some() {
            // Quotes come in pairs here, so every other piece between them is empty.
            text.split_inclusive(|&byte| byte == b'"').step_by(2).for_each(|x| scratch.extend(x));
            scratch
        } else if !cell.quoted && self.is_escaped(text) {
            escapes::unescape(text, scratch);
            scratch
        } else if !cell.quoted && self.dialect == Dialect::ClickHouseCsv {
            text.trim_ascii()
        } else {
            text
        }
    }

    /// A cell with a backslash that no database would have written, as in a path, has no escapes.
    fn is_escaped(self, text: &[u8]) -> bool {
        if !self.dialect.has_escapes() || memchr(b'\\', text).is_none() {
            return false;
        }
        let on_a_drive = matches!(text, [b'A'..=b'Z', b':', b'\\', next, ..] if *next != b'\\');
        let mut bytes = text.iter();
        while bytes.any(|&byte| byte == b'\\') {
            if on_a_drive || !bytes.next().is_some_and(|byte| b"\\tnr0bfv'\"".contains(byte)) {
                return self.dialect.is_exact();
            }
        }
        true
    }
}

impl Row {
    pub fn trim_starts(&mut self, body: &[u8]) {
        for cell in self.cells.iter_mut().filter(|cell| !cell.quoted) {
            cell.text.start += spaces(&body[cell.text.clone()]);
        }
    }

    pub fn filled<'a>(&'a self, body: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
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

/// How many lines end in `text`, in any of the three ways.
pub fn lines(text: &[u8]) -> u64 {
    memchr2_iter(b'\n', b'\r', text).filter(|&at| !text[at..].starts_with(b"\r\n")).count() as u64
}
