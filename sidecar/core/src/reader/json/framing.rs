//! Where JSON records begin and end, and where reading goes on after a broken one.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use memchr::{memchr, memrchr, memrchr_iter};
use serde::{Deserialize, Serialize};

use super::JsonReader;
use super::strings::outside_strings;
use crate::reader::{Format, Layout, Lines, Malformed, Records, Source};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Which part of its input a body is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Framing {
    /// All of it, or its end.
    Stream,
    /// More follows, so an array may stay open.
    Part,
    /// It begins inside an array, and more follows.
    ArrayPart,
    /// It begins inside an array, and must close it.
    ArrayEnd,
    /// Exactly one record, however broken.
    OneRecord,
    /// Lines that the library made of Rust values. Their strings may hold any bytes.
    ByteLines,
    /// Exactly one of those.
    OneByteLine,
}

impl Framing {
    fn holds_any_bytes(self) -> bool {
        matches!(self, Self::ByteLines | Self::OneByteLine)
    }
}

impl Layout for Framing {
    fn open<'a>(&'a self, body: &'a [u8]) -> impl Records + 'a {
        JsonReader::new(body, *self)
    }

    fn is_one_record(&self) -> bool {
        matches!(self, Self::OneRecord | Self::OneByteLine)
    }

    fn is_text(&self) -> bool {
        true
    }
}

/// JSON in which `null` is a record of its own, and so may come first in an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Events(pub Framing);

impl Layout for Events {
    fn open<'a>(&'a self, body: &'a [u8]) -> impl Records + 'a {
        JsonReader::of_events(body, *self)
    }

    fn is_one_record(&self) -> bool {
        self.0.is_one_record()
    }

    fn is_text(&self) -> bool {
        true
    }
}

pub struct State<'a> {
    /// See [`Events`].
    pub(super) tombstones: bool,
    lines: Lines<'a>,
    framing: Framing,
    in_array: bool,
    /// The whole body is UTF-8, or need not be, so no record needs a check of its own.
    utf8: bool,
    start: usize,
}

impl<'a> State<'a> {
    pub fn new(body: &'a [u8], framing: Framing) -> Self {
        let in_array = matches!(framing, Framing::ArrayPart | Framing::ArrayEnd);
        let utf8 = framing.holds_any_bytes() || simdutf8::basic::from_utf8(body).is_ok();
        Self { tombstones: false, lines: Lines::new(body), framing, in_array, utf8, start: 0 }
    }
}

impl State<'_> {
    fn begins_items(&self, items: &[u8]) -> bool {
        let first = items.trim_ascii_start().first();
        matches!(first, None | Some(b'{' | b']')) || self.tombstones && first == Some(&b'n')
    }
}

impl Records for JsonReader<'_> {
    #[inline(always)]
    fn begin(&mut self) -> bool {
        if !self.rest().starts_with(b"\n{") {
            return self.begin_any();
        }
        self.at += 1;
        self.frame.start = self.at;
        true
    }

    #[inline(always)]
    fn end(&mut self, read: Result<(), Malformed>) -> (Range<usize>, Result<(), Malformed>) {
        match read {
            Ok(()) if self.frame.utf8 && !self.frame.framing.is_one_record() => {
                (self.frame.start..self.at, read)
            }
            _ => self.end_any(read),
        }
    }

    fn unfinished(&self) -> Option<String> {
        let last = matches!(self.frame.framing, Framing::Stream | Framing::ArrayEnd);
        (last && self.frame.in_array)
            .then(|| "the input ends inside a JSON array; it may have been cut short".into())
    }

    fn lines_before(&mut self, span: &Range<usize>) -> u64 {
        self.frame.lines.before(span.start)
    }

    fn alone(&mut self, span: Range<usize>) -> io::Result<(Format, Cow<'_, [u8]>)> {
        let bytes = self.frame.framing.holds_any_bytes();
        let framing = if bytes { Framing::OneByteLine } else { Framing::OneRecord };
        Ok((Format::Json(framing), self.body[span].into()))
    }
}

impl JsonReader<'_> {
    #[inline(never)]
    fn begin_any(&mut self) -> bool {
        loop {
            self.peek();
            self.at += match self.rest() {
                [] => return false,
                [b'{', ..] => break,
                _ if self.frame.framing.is_one_record() => break,
                [b',', ..] => 1,
                // Files joined with `cat` keep their byte-order marks.
                rest if rest.starts_with(BYTE_ORDER_MARK) => BYTE_ORDER_MARK.len(),
                [b']', ..] if self.frame.in_array => {
                    self.frame.in_array = false;
                    1
                }
                // A log line such as `[INFO] started` opens no array.
                [b'[', items @ ..] if !self.frame.in_array && self.frame.begins_items(items) => {
                    self.frame.in_array = true;
                    1
                }
                _ => break,
            };
        }
        self.frame.start = self.at;
        true
    }

    #[inline(never)]
    fn end_any(
        &mut self,
        mut read: Result<(), Malformed>,
    ) -> (Range<usize>, Result<(), Malformed>) {
        let start = self.frame.start;
        if self.frame.framing.is_one_record() {
            if !self.rest().trim_ascii().is_empty() {
                read = read.and(Err(Malformed::ObjectEnd));
            }
            self.rewind((self.body.len(), 0));
        } else if read.is_err() {
            let len = match self.body[start..].strip_prefix(b"null").map(<[u8]>::first) {
                Some(None | Some(..=b' ' | b',' | b']' | b'{')) if self.frame.tombstones => 4,
                _ => broken_len(self.body, start, self.frame.in_array),
            };
            self.rewind((start + len, 0));
        }
        if !self.frame.utf8 && simdutf8::basic::from_utf8(&self.body[start..self.at]).is_err() {
            read = Err(Malformed::NotUtf8);
        }
        (start..self.at, read)
    }
}

/// The length of the broken record at `start`. It errs on the long side, because an object nested
/// in a broken record must never pass for a record.
#[cold]
fn broken_len(body: &[u8], start: usize, in_array: bool) -> usize {
    let (before, record) = body.split_at(start);
    let len = in_array
        .then(|| item_len(record))
        .flatten()
        .unwrap_or_else(|| lines_len(record, blanks(before.iter().rev()), in_array));
    record[..len].trim_ascii_end().len().max(1)
}

/// An array's item ends at the first comma or bracket outside its own brackets, if that comes on
/// the same line.
fn item_len(item: &[u8]) -> Option<usize> {
    let mut depth = 0_usize;
    for (offset, (byte, outside)) in outside_strings(item).enumerate() {
        match byte {
            b'\n' => break,
            _ if !outside => {}
            b',' | b']' if depth == 0 => return Some(offset),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}

/// A record's own line, and the lines after it that pretty-printing would have made of it.
fn lines_len(record: &[u8], indent: usize, in_array: bool) -> usize {
    let mut end = 0;
    while let Some(newline) = memchr(b'\n', &record[end..]) {
        end += newline + 1;
        let line = &record[end..];
        let line_indent = blanks(line.iter());
        let continues = match line.get(line_indent) {
            Some(b'"' | b'}' | b'\r' | b'\n') => true,
            Some(b']') if !in_array => true,
            _ => line_indent > indent,
        };
        if !continues {
            return end;
        }
    }
    record.len()
}

fn blanks<'a>(bytes: impl Iterator<Item = &'a u8>) -> usize {
    bytes.take_while(|byte| matches!(byte, b' ' | b'\t')).count()
}

/// The last place in `bytes` that is certainly between two records, and whether it is inside an
/// array. The rest of the stream is still unknown.
pub fn last_boundary(bytes: &[u8], in_array: bool, tombstones: bool) -> Option<(usize, bool)> {
    // No JSON value holds `}` then `{`, so JSON lines are cut without being read.
    let between_lines = |&newline: &usize| {
        bytes.get(newline + 1) == Some(&b'{') && bytes[..newline].trim_ascii_end().ends_with(b"}")
    };
    if !in_array && let Some(newline) = memrchr_iter(b'\n', bytes).find(between_lines) {
        return Some((newline + 1, false));
    }

    let mut reader =
        JsonReader::new(bytes, if in_array { Framing::ArrayPart } else { Framing::Part });
    reader.frame.tombstones = tombstones;
    let last_line = memrchr(b'\n', bytes).unwrap_or(0);
    let mut boundary = None;
    while reader.begin() {
        let (start, in_array) = (reader.at, reader.frame.in_array);
        // The indentation stays with its record, for `broken_len`.
        let cut = start - blanks(bytes[..start].iter().rev());
        if cut > 0 && bytes[start] != BYTE_ORDER_MARK[0] {
            boundary = Some((cut, in_array));
        }
        let read = if bytes[start] == b'{' { reader.skip() } else { Err(Malformed::NotAnObject) };
        // What looks broken on the last line may only be cut short.
        let whole_item = || in_array && item_len(&bytes[start..]).is_some();
        if read.is_err() && reader.at >= last_line && !whole_item() {
            break;
        }
        let _ = reader.end(read);
        // A whole line need not wait for the next one.
        if read.is_ok() && !in_array && matches!(reader.rest(), b"\n" | b"\r\n") {
            return Some((bytes.len(), false));
        }
    }
    boundary
}
