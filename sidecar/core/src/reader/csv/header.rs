//! Finds which line is the header, and which separator it uses.

use std::collections::HashSet;

use super::split::{CsvRow, CsvSyntax, count_lines};
use super::{Dialect, Options, SentAs};
use crate::cause::excerpt;
use crate::reader::named::ColumnNames;
use crate::reader::{Chunk, ChunkError, ChunkLimits, Format, Spelling};

/// The separators that a header may use. The first is the default for CSV whose header has only one
/// name.
const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many lines are searched for the header, not counting blank ones and comments.
const MAX_HEADER_LINES: usize = 100;
/// How much of a line is read when it is tried as the header.
const MAX_HEADER_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, thiserror::Error)]
#[error("the header cannot be told from a title until the table's columns are known")]
pub struct NeedsSchema;

pub struct CsvHeader {
    pub options: Options,
    /// The offset of the header's line.
    start: usize,
    /// The offset of the first row.
    pub end: usize,
}

/// How much of an input is at hand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InputSeen {
    /// More may follow.
    Start,
    All,
}

/// A possible header, with the number of the table's fields that it names.
struct ScoredHeader {
    header: CsvHeader,
    score: usize,
}

impl ScoredHeader {
    /// Whether no later line need be tried. A title may name a column, but not every column, and
    /// not several that make up most of its cells.
    fn is_certain(&self, known_fields: usize) -> bool {
        let is_mostly_fields = self.score > 1 && 2 * self.score > self.header.options.names.len();
        self.score == known_fields || is_mostly_fields
    }
}

/// Reads the row at `start` as a header. `None` if its quotes are broken or it has too many cells.
fn read_header(syntax: CsvSyntax, body: &[u8], start: usize) -> Option<CsvHeader> {
    let mut row = CsvRow::default();
    let mut scratch = Vec::new();
    syntax.split(body, start, &mut row);
    let mut name = |cell| String::from_utf8_lossy(syntax.decode(body, cell, &mut scratch)).into();
    let names = row.cells.iter().map(&mut name).collect();
    let keeps_returns = !syntax.dialect.is_exact() && body[..row.next].ends_with(b"\n");
    let options =
        Options { keeps_returns, ..Options::new(syntax.dialect, syntax.separator, names) };
    let is_sound = !row.broken && row.count == row.cells.len();
    is_sound.then_some(CsvHeader { options, start, end: row.next })
}

/// The ways to read `line` as a header.
fn syntaxes(sent_as: SentAs, line: &[u8]) -> Vec<CsvSyntax> {
    let syntax =
        |dialect, separator| CsvSyntax { dialect, separator, width: 0, keeps_returns: false };
    if sent_as == SentAs::TabSeparated {
        return vec![syntax(Dialect::DatabaseTsv, b'\t')];
    }
    let present = SEPARATORS.into_iter().filter(|separator| line.contains(separator));
    let mut separators: Vec<_> = present.collect();
    if separators.is_empty() {
        separators.push(if sent_as == SentAs::Tsv { b'\t' } else { SEPARATORS[0] });
    }
    let dialect = |separator| match (sent_as, separator) {
        (SentAs::Tsv, b'\t') if line.starts_with(b"\"") || line.ends_with(b"\r") => {
            Dialect::SpreadsheetTsv
        }
        (SentAs::Tsv, b'\t') => Dialect::Tsv,
        _ => Dialect::Csv,
    };
    separators.into_iter().map(|separator| syntax(dialect(separator), separator)).collect()
}

/// The headers that `line`, which is at `start`, could be: one for each syntax that can read it.
fn candidates(sent_as: SentAs, body: &[u8], start: usize, line: &[u8]) -> Vec<CsvHeader> {
    let body = &body[..body.len().min(start + MAX_HEADER_BYTES)];
    syntaxes(sent_as, line)
        .into_iter()
        .filter_map(|syntax| read_header(syntax, body, start))
        .collect()
}

/// Whether more input could change the [`candidates`] of `line`.
fn needs_more_input(sent_as: SentAs, body: &[u8], start: usize, line: &[u8]) -> bool {
    let mut row = CsvRow::default();
    body.len() < start + MAX_HEADER_BYTES
        && syntaxes(sent_as, line).into_iter().any(|syntax| {
            syntax.split(body, start, &mut row);
            row.needs_more_input
        })
}

/// The lines that are not blank, each with its offset.
fn filled_lines(body: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let lines = body
        .split_inclusive(|byte| b"\r\n".contains(byte))
        .scan(0, |at, line| Some((std::mem::replace(at, *at + line.len()), line)));
    let is_blank = |byte: &u8| byte.is_ascii_whitespace() || SEPARATORS.contains(byte);
    lines.filter(move |(_, line)| !line.iter().all(is_blank))
}

/// Whether `line` begins with `#`, and not with a cell that is just that.
fn is_comment(line: &[u8]) -> bool {
    line.strip_prefix(b"#")
        .is_some_and(|rest| rest.first().is_none_or(|it| !SEPARATORS.contains(it)))
}

/// The first lines that are neither blank nor comments.
fn first_lines(body: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    filled_lines(body).filter(|(_, line)| !is_comment(line)).take(MAX_HEADER_LINES)
}

/// The forms of the names by which a header can name one of `fields`. For `a.b`, those are `a` and
/// `a.b`.
fn known_names(fields: &[String], spelling: Spelling) -> HashSet<String> {
    let with_parents = fields.iter().flat_map(|field| {
        field.match_indices('.').map(|(dot, _)| &field[..dot]).chain([field.as_str()])
    });
    with_parents.map(|name| spelling.form(name)).collect()
}

/// Finds the line that names the most of the table's fields, if those are known. Returns `None` if
/// there is no line at all, or if more of the input must be seen.
pub fn find(
    sent_as: SentAs,
    body: &[u8],
    seen: InputSeen,
    &ChunkLimits { ref fields, spelling, guesses_header, .. }: &ChunkLimits,
) -> Result<Option<CsvHeader>, ChunkError> {
    if guesses_header {
        let has_enough = seen == InputSeen::All || body.len() >= MAX_HEADER_BYTES;
        return if has_enough { guess(sent_as, body) } else { Ok(None) };
    }
    let Some(fields) = fields else { return find_without_table(sent_as, body) };
    let known = known_names(fields, spelling);
    let score = |header: &CsvHeader| {
        let names = header.options.names.iter().map(|name| spelling.form(name));
        names.filter(|name| known.contains(name)).collect::<HashSet<_>>().len()
    };
    let keep_best = |best: &mut Option<ScoredHeader>, start, line| {
        for header in candidates(sent_as, body, start, line) {
            let score = score(&header);
            if score > best.as_ref().map_or(0, |best| best.score) {
                *best = Some(ScoredHeader { header, score });
            }
        }
    };

    let more_may_follow = seen == InputSeen::Start;
    let mut best: Option<ScoredHeader> = None;
    let mut lines_left = MAX_HEADER_LINES;
    for (start, line) in first_lines(body) {
        lines_left -= 1;
        if more_may_follow && needs_more_input(sent_as, body, start, line) {
            return Ok(None);
        }
        keep_best(&mut best, start, line);
        if best.as_ref().is_some_and(|best| best.is_certain(known.len())) {
            lines_left = 0;
            break;
        }
    }
    if lines_left > 0 && more_may_follow {
        return Ok(None);
    }
    // The last comment may be the header itself, as `#chrom,pos` is, if it names more than any other line.
    if let Some((start, line)) = filled_lines(body).take_while(|(_, line)| is_comment(line)).last()
    {
        keep_best(&mut best, start, line);
    }
    match (best, first_lines(body).next()) {
        (Some(best), _) => refuse_rows_above(best.header, body).map(Some),
        (None, None) => Ok(None),
        (None, Some((_, line))) => Err(ChunkError::Unreadable(format!(
            "found no header: none of the first {MAX_HEADER_LINES} lines names a column ({}); \
             the first is {:?}",
            excerpt(fields.join(", ").as_bytes()),
            excerpt(line.trim_ascii()),
        ))),
    }
}

/// Returns `header` unless a line above it looks like a row. Those lines are dropped, so they must
/// not be data.
fn refuse_rows_above(header: CsvHeader, body: &[u8]) -> Result<CsvHeader, ChunkError> {
    let above = &body[..header.start];
    let mut row = CsvRow::default();
    let width = header.options.names.len();
    for (start, _) in first_lines(above) {
        header.options.syntax().split(above, start, &mut row);
        if width > 1 && row.count == width && 2 * row.filled_cells(above).count() > width {
            return Err(ChunkError::Unreadable(format!(
                "line {} may be a row, but the header is on line {}; \
                 remove the line, or move it below the header",
                1 + count_lines(&body[..start]),
                1 + count_lines(above),
            )));
        }
    }
    Ok(header)
}

/// Finds the header while the table's fields are unknown. The first line is taken only if it has
/// one possible reading, its cells look like names, and the next row has as many cells, at least
/// two.
fn find_without_table(sent_as: SentAs, body: &[u8]) -> Result<Option<CsvHeader>, ChunkError> {
    let Some((start, line)) = first_lines(body).next() else { return Ok(None) };
    let is_name = |name: &String| {
        name.starts_with(|c: char| c.is_alphabetic() || c == '_') && !name.contains(' ')
    };
    let heads_rows = |CsvHeader { options, end, .. }: &CsvHeader| {
        let mut row = CsvRow::default();
        options.syntax().split(body, *end, &mut row);
        options.names.iter().all(is_name) && row.count > 1 && row.count == options.names.len()
    };
    match <[_; 1]>::try_from(candidates(sent_as, body, start, line)) {
        Ok([header]) if heads_rows(&header) => Ok(Some(header)),
        _ => Err(NeedsSchema.into()),
    }
}

/// Takes the first line that has several cells, mostly filled, and as many as a row soon after it. If there
/// is none, the input has one column.
fn guess(sent_as: SentAs, body: &[u8]) -> Result<Option<CsvHeader>, ChunkError> {
    const ROWS_COMPARED: usize = 5;
    let heads_rows = |CsvHeader { options, end, .. }: &CsvHeader| {
        let width = options.names.len();
        let filled = options.names.iter().filter(|name| !name.trim().is_empty()).count();
        let mut row = CsvRow { next: *end, ..CsvRow::default() };
        let is_as_wide = |_| {
            options.syntax().split(body, row.next, &mut row);
            row.count == width
        };
        width > 1 && 2 * filled >= width && (0..ROWS_COMPARED).any(is_as_wide)
    };
    let widest =
        |headers: Vec<CsvHeader>| headers.into_iter().rev().max_by_key(|it| it.options.names.len());
    let mut readings =
        first_lines(body).map(|(start, line)| candidates(sent_as, body, start, line));
    let of_rows = readings.find_map(|all| widest(all.into_iter().filter(heads_rows).collect()));
    let Some((start, line)) = first_lines(body).next() else { return Ok(None) };
    match of_rows.or_else(|| widest(candidates(sent_as, body, start, line))) {
        Some(header) if !header.options.names[0].trim().parse().is_ok_and(f64::is_finite) => {
            refuse_rows_above(header, body).map(Some)
        }
        _ => Err(ChunkError::Unreadable(format!(
            "found no header; add a line that names the columns above {:?}",
            excerpt(line.trim_ascii())
        ))),
    }
}

/// Makes a chunk of a body in ClickHouse's format CSV or TabSeparated, with or without a header.
/// `delimiter` is the separator of CSV, and `None` means TabSeparated.
pub fn of_clickhouse(
    delimiter: Option<u8>,
    mut body: Vec<u8>,
    columns: ColumnNames,
) -> Result<Chunk, ChunkError> {
    let dialect = if delimiter.is_some() { Dialect::ClickHouseCsv } else { Dialect::ClickHouseTsv };
    let separator = delimiter.unwrap_or(b'\t');
    let syntax = CsvSyntax { dialect, separator, width: 0, keeps_returns: false };
    let line = |start| {
        read_header(syntax, &body, start)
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
            let names = line(0)?;
            let types = line(names.end)?;
            (names.options, types.end)
        }
    };
    let first_line = 1 + count_lines(body.drain(..end).as_slice());
    Ok(Chunk { first_line, ..Chunk::new(body, Format::Csv(options)) })
}
