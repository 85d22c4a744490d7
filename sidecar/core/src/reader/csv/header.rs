//! Which line is the header, and which separator it uses.

use std::collections::HashSet;

use super::split::{Row, Syntax, lines};
use super::{Dialect, Options};
use crate::cause::excerpt;
use crate::reader::{Chunk, ChunkError, Format, fold};

/// The first is used where a header of one name shows none.
const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header is among this many lines.
const MOST_LINES: usize = 100;
const LONGEST_LINE: usize = 1 << 20;

#[derive(Clone, Debug, thiserror::Error)]
#[error("the header cannot be told from a title until the table's columns are known")]
pub struct NeedsSchema;

pub struct Header {
    pub options: Options,
    /// Where it starts, and where the rows do.
    start: usize,
    pub end: usize,
}

fn read(syntax: Syntax, body: &[u8], start: usize) -> Option<Header> {
    let (mut row, mut scratch) = (Row::default(), Vec::new());
    syntax.split(body, start, &mut row);
    let mut name = |cell| String::from_utf8_lossy(syntax.decode(body, cell, &mut scratch)).into();
    let options =
        Options::new(syntax.dialect, syntax.separator, row.cells.iter().map(&mut name).collect());
    (!row.broken && row.count == row.cells.len()).then_some(Header {
        options,
        start,
        end: row.next,
    })
}

/// The ways to read `line` as a header.
fn syntaxes(is_tsv: bool, line: &[u8]) -> Vec<Syntax> {
    let shown = SEPARATORS.into_iter().filter(|separator| line.contains(separator));
    let mut separators: Vec<_> = shown.collect();
    if separators.is_empty() {
        separators.push(if is_tsv { b'\t' } else { SEPARATORS[0] });
    }
    let dialect = |separator| match (is_tsv, separator) {
        (true, b'\t') if line.starts_with(b"\"") || line.ends_with(b"\r") => {
            Dialect::SpreadsheetTsv
        }
        (true, b'\t') => Dialect::Tsv,
        _ => Dialect::Csv,
    };
    let syntax = |separator| Syntax { dialect: dialect(separator), separator, width: 0 };
    separators.into_iter().map(syntax).collect()
}

fn readings(is_tsv: bool, body: &[u8], start: usize, line: &[u8]) -> Vec<Header> {
    let body = &body[..body.len().min(start + LONGEST_LINE)];
    syntaxes(is_tsv, line).into_iter().filter_map(|syntax| read(syntax, body, start)).collect()
}

/// Whether more input could change those.
fn is_open(is_tsv: bool, body: &[u8], start: usize, line: &[u8]) -> bool {
    let mut row = Row::default();
    body.len() < start + LONGEST_LINE
        && syntaxes(is_tsv, line).into_iter().any(|syntax| {
            syntax.split(body, start, &mut row);
            row.open
        })
}

/// The first lines that are not blank, each with its offset.
fn first_lines(body: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let lines = body
        .split_inclusive(|byte| b"\r\n".contains(byte))
        .scan(0, |at, line| Some((std::mem::replace(at, *at + line.len()), line)));
    let is_blank = |byte: &u8| byte.is_ascii_whitespace() || SEPARATORS.contains(byte);
    lines.filter(move |(_, line)| !line.iter().all(is_blank)).take(MOST_LINES)
}

/// Finds the line that names the most of `fields`. `None` if there is no line at all, or if the
/// input has not `ended` and more of it must be seen.
pub fn find(
    is_tsv: bool,
    body: &[u8],
    ended: bool,
    fields: Option<&[String]>,
) -> Result<Option<Header>, ChunkError> {
    let Some(fields) = fields else { return evident(is_tsv, body) };
    let with_parents = fields.iter().flat_map(|field| {
        field.match_indices('.').map(|(dot, _)| &field[..dot]).chain([field.as_str()])
    });
    let known: HashSet<_> = with_parents.map(fold).collect();
    let score = |header: &Header| {
        let names = header.options.names.iter().map(|name| fold(name));
        names.filter(|name| known.contains(name)).collect::<HashSet<_>>().len()
    };

    let (mut best, mut seen) = (None::<(usize, Header)>, 0);
    for (start, line) in first_lines(body) {
        seen += 1;
        if !ended && is_open(is_tsv, body, start, line) {
            return Ok(None);
        }
        for header in readings(is_tsv, body, start, line) {
            let score = score(&header);
            if score > best.as_ref().map_or(0, |(best, _)| *best) {
                best = Some((score, header));
            }
        }
        // A title may name a column, but not most of several.
        if best.as_ref().is_some_and(|(score, header)| {
            *score == known.len() || *score > 1 && 2 * score > header.options.names.len()
        }) {
            seen = MOST_LINES;
            break;
        }
    }
    match (best, first_lines(body).next()) {
        _ if seen < MOST_LINES && !ended => Ok(None),
        (Some((_, header)), _) => without_rows_above(header, body).map(Some),
        (None, None) => Ok(None),
        (None, Some((_, line))) => Err(ChunkError::Unreadable(format!(
            "found no header: none of the first {MOST_LINES} lines names a column ({}); \
             the first is {:?}",
            excerpt(fields.join(", ").as_bytes()),
            excerpt(line.trim_ascii()),
        ))),
    }
}

/// What is above the header is dropped, so it must not be data.
fn without_rows_above(header: Header, body: &[u8]) -> Result<Header, ChunkError> {
    let (above, mut row) = (&body[..header.start], Row::default());
    let width = header.options.names.len();
    for (start, _) in first_lines(above) {
        header.options.syntax().split(above, start, &mut row);
        if width > 1 && row.count == width && 2 * row.filled(above).count() > width {
            return Err(ChunkError::Unreadable(format!(
                "line {} may be a row, but the header is on line {}; \
                 remove the line, or move it below the header",
                1 + lines(&body[..start]),
                1 + lines(above),
            )));
        }
    }
    Ok(header)
}

/// Without the table: the first line, if it can only be read one way, as names for the rows below.
fn evident(is_tsv: bool, body: &[u8]) -> Result<Option<Header>, ChunkError> {
    let Some((start, line)) = first_lines(body).next() else { return Ok(None) };
    let is_name = |name: &String| {
        name.starts_with(|c: char| c.is_alphabetic() || c == '_') && !name.contains(' ')
    };
    let heads_rows = |Header { options, end, .. }: &Header| {
        let mut row = Row::default();
        options.syntax().split(body, *end, &mut row);
        options.names.iter().all(is_name) && row.count > 1 && row.count == options.names.len()
    };
    match <[_; 1]>::try_from(readings(is_tsv, body, start, line)) {
        Ok([header]) if heads_rows(&header) => Ok(Some(header)),
        _ => Err(NeedsSchema.into()),
    }
}

/// Where the names of a body in one of ClickHouse's formats come from.
pub enum ColumnNames {
    Given(Vec<String>),
    Names,
    NamesAndTypes,
}

/// A body as ClickHouse reads its formats CSV or TabSeparated, and their forms with a header.
/// Only CSV has a `delimiter`.
pub fn of_clickhouse(
    delimiter: Option<u8>,
    mut body: Vec<u8>,
    columns: ColumnNames,
) -> Result<Chunk, ChunkError> {
    let (dialect, separator) =
        delimiter.map_or((Dialect::ClickHouseTsv, b'\t'), |byte| (Dialect::ClickHouseCsv, byte));
    let syntax = Syntax { dialect, separator, width: 0 };
    let line = |start| {
        read(syntax, &body, start)
            .ok_or_else(|| ChunkError::Unreadable("the header cannot be read".into()))
    };
    let (options, end) = match columns {
        ColumnNames::Given(names) => {
            let options = Options::new(dialect, separator, names);
            // The server, too, passes over a header that it was not told of.
            let header = line(0).ok().filter(|header| header.options == options);
            (options, header.map_or(0, |header| header.end))
        }
        ColumnNames::Names => line(0).map(|header| (header.options, header.end))?,
        ColumnNames::NamesAndTypes => {
            line(0).and_then(|header| Ok((header.options, line(header.end)?.end)))?
        }
    };
    let first_line = 1 + lines(body.drain(..end).as_slice());
    Ok(Chunk { first_line, ..Chunk::new(body, Format::Csv(options)) })
}
