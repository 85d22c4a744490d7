//! Where JSON records begin and end, and where reading goes on after a broken one.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use memchr::{memchr, memrchr, memrchr_iter};
use serde::{Deserialize, Serialize};

use super::strings::outside_strings;
use super::{Envelopes, JsonMark, JsonReader};
use crate::reader::{BYTE_ORDER_MARK, Format, Layout, Lines, Malformed, Records, Source};

/// Which part of its input a body of JSON is.
///
/// It is stored in spill files as a part of [`Format`], so a change needs a look at `spill/format`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Framing {
    /// The whole input, or a last part that begins outside any array.
    Stream,
    /// A part that begins outside any array. More follows, so an array may stay open.
    Part,
    /// A part that begins inside an array. More follows.
    ArrayPart,
    /// A last part that begins inside an array, and so must close the array.
    ArrayEnd,
    /// Exactly one record, however broken.
    OneRecord,
    /// Lines that the library made of Rust values. Their strings may hold any bytes.
    ByteLines,
    /// Exactly one record of [`Self::ByteLines`].
    OneByteLine,
}

impl Framing {
    pub(in crate::reader) fn holds_any_bytes(self) -> bool {
        matches!(self, Self::ByteLines | Self::OneByteLine)
    }

    /// Whether the body is a producer's own text, or a part of it.
    pub(in crate::reader) fn is_as_sent(self) -> bool {
        matches!(self, Self::Stream | Self::Part | Self::ArrayPart | Self::ArrayEnd)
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

/// JSON in which `null` is a record of its own, and so may come first in an array. Debezium sends
/// such records, and calls them tombstones.
///
/// It is stored in spill files as a part of [`Format`], so a change needs a look at `spill/format`.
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

/// Something about the current record that its end must see to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Oddity {
    None,
    /// A string has a control character without an escape.
    ControlCharacter,
    /// The record should have been an envelope of records.
    NoRecords,
}

/// What a [`JsonReader`] keeps from one record to the next.
pub struct FramingState<'a> {
    /// Whether `null` is a record. See [`Events`].
    pub(super) tombstones: bool,
    lines: Lines<'a>,
    pub(super) framing: Framing,
    /// Whether the reader is inside an array whose items are the records.
    in_array: bool,
    /// True if the whole body is UTF-8, or need not be, so that no record needs a check of its own.
    pub(super) skips_utf8_check: bool,
    /// The offset of the current record.
    pub(super) start: usize,
    oddity: Oddity,
    /// Whether a record that reads well needs no further check.
    ends_plainly: bool,
    /// The path of the records within each value, if the body is [`Envelopes`].
    pub(super) records_at: Option<&'a str>,
    /// Where the envelope ends whose records are being read.
    pub(super) envelope_end: Option<usize>,
}

impl<'a> FramingState<'a> {
    pub fn new(body: &'a [u8], framing: Framing) -> Self {
        let in_array = matches!(framing, Framing::ArrayPart | Framing::ArrayEnd);
        let skips_utf8_check =
            framing.holds_any_bytes() || simdutf8::basic::from_utf8(body).is_ok();
        Self {
            tombstones: false,
            lines: Lines::new(body),
            framing,
            in_array,
            skips_utf8_check,
            start: 0,
            oddity: Oddity::None,
            ends_plainly: skips_utf8_check && !framing.is_one_record(),
            records_at: None,
            envelope_end: None,
        }
    }

    pub(super) fn note(&mut self, oddity: Oddity) {
        self.oddity = self.oddity.max(oddity);
        self.ends_plainly = false;
    }

    fn take_oddity(&mut self) -> Oddity {
        self.ends_plainly = self.skips_utf8_check && !self.framing.is_one_record();
        std::mem::replace(&mut self.oddity, Oddity::None)
    }

    /// Whether `items`, the text after a `[`, starts as an array of records does.
    fn looks_like_array(&self, items: &[u8]) -> bool {
        let first = items.trim_ascii_start().first();
        matches!(first, None | Some(b'{' | b']')) || self.tombstones && first == Some(&b'n')
    }
}

impl Records for JsonReader<'_> {
    #[inline(always)]
    fn begin(&mut self) -> bool {
        if let Some(path) = self.frame.records_at {
            return self.begin_in_envelope(path);
        }
        // In JSON lines, the next record follows one newline.
        if !self.rest().starts_with(b"\n{") {
            return self.begin_slow();
        }
        self.at += 1;
        self.frame.start = self.at;
        true
    }

    #[inline(always)]
    fn end(&mut self, read: Result<(), Malformed>) -> (Range<usize>, Result<(), Malformed>) {
        match read {
            Ok(()) if self.frame.ends_plainly => (self.frame.start..self.at, read),
            _ => self.end_slow(read),
        }
    }

    fn unfinished(&self) -> Option<String> {
        let is_last_part = matches!(self.frame.framing, Framing::Stream | Framing::ArrayEnd);
        (is_last_part && self.frame.in_array)
            .then(|| "the input ends inside a JSON array; it may have been cut short".into())
    }

    fn lines_before(&mut self, span: &Range<usize>) -> u64 {
        self.frame.lines.before(span.start)
    }

    fn alone(&mut self, span: Range<usize>) -> io::Result<(Format, Cow<'_, [u8]>)> {
        let any_bytes = self.frame.framing.holds_any_bytes();
        let framing = if any_bytes { Framing::OneByteLine } else { Framing::OneRecord };
        let format = match (self.frame.records_at, self.frame.envelope_end) {
            (Some(path), None) => Format::JsonEnvelopes(Envelopes { path: path.into(), framing }),
            _ => Format::Json(framing),
        };
        Ok((format, self.body[span].into()))
    }
}

impl JsonReader<'_> {
    /// [`Records::begin`] for any layout: passes whatever may stand between two records.
    #[inline(never)]
    pub(super) fn begin_slow(&mut self) -> bool {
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
                [b'[', items @ ..]
                    if !self.frame.in_array && self.frame.looks_like_array(items) =>
                {
                    self.frame.in_array = true;
                    1
                }
                _ => break,
            };
        }
        self.frame.start = self.at;
        true
    }

    /// [`Records::end`] for a record that is broken or odd, is alone in its body, or needs a check of
    /// its UTF-8.
    #[inline(never)]
    fn end_slow(
        &mut self,
        mut read: Result<(), Malformed>,
    ) -> (Range<usize>, Result<(), Malformed>) {
        let start = self.frame.start;
        let oddity = self.frame.take_oddity();
        if self.frame.envelope_end.is_some() {
            // The envelope's syntax has been checked.
            self.rewind(JsonMark { at: start, depth: 0 });
            read = self.skip().and(read);
            self.frame.take_oddity();
        } else if self.frame.framing.is_one_record() {
            if !self.rest().trim_ascii().is_empty() {
                read = read.and(Err(Malformed::ObjectEnd));
            }
            self.rewind(JsonMark { at: self.body.len(), depth: 0 });
        } else if read.is_err() || oddity == Oddity::ControlCharacter && !self.ends_as_if_broken() {
            read = read.and(Err(Malformed::String));
            // A tombstone is not an object, so it gets here. It ends with the word `null`.
            let byte_after_null = self.body[start..].strip_prefix(b"null").map(<[u8]>::first);
            let len = match byte_after_null {
                Some(None | Some(..=b' ' | b',' | b']' | b'{')) if self.frame.tombstones => 4,
                _ => broken_len(self.body, start, self.frame.in_array),
            };
            self.rewind(JsonMark { at: start + len, depth: 0 });
        }
        if oddity == Oddity::NoRecords {
            read = read.and(Err(Malformed::NoRecords));
        }
        if !self.frame.skips_utf8_check
            && simdutf8::basic::from_utf8(&self.body[start..self.at]).is_err()
        {
            read = Err(Malformed::NotUtf8);
        }
        (start..self.at, read)
    }

    /// Whether the record that was just read ends where a broken one would. A spill may be from a
    /// release for which a control character broke its record, and the records must count the same.
    fn ends_as_if_broken(&self) -> bool {
        let end = self.frame.start + broken_len(self.body, self.frame.start, self.frame.in_array);
        self.body
            .get(self.at..end)
            .is_some_and(|between| matches!(between.trim_ascii(), b"" | b","))
    }
}

/// The length of the broken record at `start`. It errs on the long side, because an object nested
/// in a broken record must never pass for a record.
#[cold]
fn broken_len(body: &[u8], start: usize, in_array: bool) -> usize {
    let (before, record) = body.split_at(start);
    let as_item = if in_array { item_len(record) } else { None };
    let len =
        as_item.unwrap_or_else(|| lines_len(record, count_blanks(before.iter().rev()), in_array));
    record[..len].trim_ascii_end().len().max(1)
}

/// The length of an array's item, which ends at the first comma or `]` outside its own brackets.
/// `None` if the line ends first.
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

/// The length of a record's first line, plus the following lines that look like the rest of a
/// pretty-printed record. `indent` is the indentation of the first line.
fn lines_len(record: &[u8], indent: usize, in_array: bool) -> usize {
    let mut end = 0;
    while let Some(newline) = memchr(b'\n', &record[end..]) {
        end += newline + 1;
        let line = &record[end..];
        let line_indent = count_blanks(line.iter());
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

fn count_blanks<'a>(bytes: impl Iterator<Item = &'a u8>) -> usize {
    bytes.take_while(|byte| matches!(byte, b' ' | b'\t')).count()
}

/// A place between two records, where a stream can be cut.
pub struct JsonBoundary {
    pub offset: usize,
    /// Whether the place is inside an array of records.
    pub in_array: bool,
}

/// The last place in `bytes` that is between two records, whatever the rest of the stream turns out
/// to be. `in_array` says whether `bytes` begins inside an array.
pub fn last_boundary(bytes: &[u8], in_array: bool, tombstones: bool) -> Option<JsonBoundary> {
    // No JSON value holds `}` then `{`, so JSON lines are cut without being read.
    let between_lines = |&newline: &usize| {
        bytes.get(newline + 1) == Some(&b'{') && bytes[..newline].trim_ascii_end().ends_with(b"}")
    };
    if !in_array && let Some(newline) = memrchr_iter(b'\n', bytes).find(between_lines) {
        return Some(JsonBoundary { offset: newline + 1, in_array: false });
    }

    let mut reader =
        JsonReader::new(bytes, if in_array { Framing::ArrayPart } else { Framing::Part });
    reader.frame.tombstones = tombstones;
    let last_line = memrchr(b'\n', bytes).unwrap_or(0);
    let mut boundary = None;
    while reader.begin() {
        let start = reader.at;
        let in_array = reader.frame.in_array;
        // The indentation stays with its record, for `broken_len`.
        let cut = start - count_blanks(bytes[..start].iter().rev());
        if cut > 0 && bytes[start] != BYTE_ORDER_MARK[0] {
            boundary = Some(JsonBoundary { offset: cut, in_array });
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
            return Some(JsonBoundary { offset: bytes.len(), in_array: false });
        }
    }
    boundary
}
