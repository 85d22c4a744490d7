//! Notes how far `send` has come in a file, and passes over what an earlier run has sent.
//!
//! The earlier run may have cut its chunks elsewhere. So text is measured over all the chunks' bodies, which
//! gives the same wherever they are cut. Arrow is measured in rows, and known by the file's own bytes.

use std::fs::File;
use std::hash::Hasher;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{bail, ensure};
use chsink_core::reader::{Chunk, Consumer, Format, Records};
use chsink_core::schema::TableId;
use twox_hash::XxHash64;

use crate::cli::input::Input;
use crate::spill::{SentPart, SentParts};

const CHANGED: &str = "the part of it that was sent has changed; put that back, or send what is new \
                       from a file of another name";

/// A chunk with some records that were not sent before.
pub struct UnsentChunk {
    pub chunk: Chunk,
    pub sent: Option<Box<SentPart>>,
    pub records_sent_before: u32,
}

/// One file, as it is read from its start.
pub struct FileProgress {
    is_text: bool,
    resumes: bool,
    earlier: SentPart,
    /// As far as the chunks so far reach.
    part: SentPart,
    hasher: XxHash64,
    whole: (u64, i64, i64),
    /// A chunk waits here until it is known whether it is the last.
    latest: Option<Chunk>,
    /// The line of a last record that is cut short, and was left for a later run.
    pub unfinished_line: Option<u64>,
}

/// The name under which a file's progress is kept.
pub fn real_path(path: &Path) -> io::Result<String> {
    Ok(path.canonicalize()?.as_os_str().as_encoded_bytes().escape_ascii().to_string())
}

impl FileProgress {
    /// `None` if all of the file has been sent.
    pub fn start(
        input: &Input,
        table: &TableId,
        known: &SentParts,
        resumes: bool,
    ) -> anyhow::Result<Option<Self>> {
        let metadata = input.path.metadata()?;
        let whole = (metadata.len(), metadata.ctime(), metadata.ctime_nsec());
        let path = real_path(&input.path)?;
        let earlier = known.get(&(table.clone(), path.clone())).cloned().unwrap_or_default();
        if earlier.whole == Some(whole) {
            return Ok(None);
        }
        let mut part =
            SentPart { table: table.clone(), path, round: earlier.round, ..SentPart::default() };
        let is_text = input.format.is_text();
        if !is_text {
            let (mut file, mut hasher) = (File::open(&input.path)?, XxHash64::default());
            hash(file.by_ref().take(earlier.file_bytes), &mut hasher)?;
            ensure!(earlier.end == 0 || hasher.finish() == earlier.checksum, CHANGED);
            part.file_bytes = earlier.file_bytes + hash(file, &mut hasher)?;
            part.checksum = hasher.finish();
        }
        let hasher = XxHash64::default();
        Ok(Some(Self {
            is_text,
            resumes,
            earlier,
            part,
            hasher,
            whole,
            latest: None,
            unfinished_line: None,
        }))
    }

    /// Takes the next chunk, and returns what is unsent of the one before it.
    pub fn take(&mut self, chunk: Chunk) -> anyhow::Result<Option<UnsentChunk>> {
        let Some(before) = self.latest.replace(chunk) else { return Ok(None) };
        self.measure(before)
    }

    /// Drops the chunk that waits. Call it if the one before it was not sent, so that no gap is left.
    pub fn abandon(&mut self) {
        self.latest = None;
    }

    /// Returns what is unsent of the last chunk. `has_ended` is false if the file could not be read to its end.
    pub fn finish(&mut self, has_ended: bool) -> anyhow::Result<Option<UnsentChunk>> {
        let mut last = self.latest.take();
        if let Some(chunk) = last.as_mut().filter(|_| has_ended && self.is_text && self.resumes) {
            self.hold_back_unfinished(chunk);
        }
        self.part.whole = (has_ended && self.unfinished_line.is_none()).then_some(self.whole);
        let unsent = last.map(|chunk| self.measure(chunk)).transpose()?.flatten();
        ensure!(!has_ended || self.part.end >= self.earlier.end, CHANGED);
        Ok(unsent)
    }

    /// Cuts off a last record that its writer may be in the middle of.
    fn hold_back_unfinished(&mut self, chunk: &mut Chunk) {
        if let Some(BrokenRecord { span, lines_before }) =
            open_quote(chunk).or_else(|| broken_end(chunk))
            && self.part.end + span.start as u64 >= self.earlier.end
        {
            chunk.body.truncate(span.start);
            self.unfinished_line = Some(chunk.first_line + lines_before);
        }
    }

    fn measure(&mut self, chunk: Chunk) -> anyhow::Result<Option<UnsentChunk>> {
        let len = chunk.rows.unwrap_or(chunk.body.len() as u64);
        let sent_before = self.earlier.end.saturating_sub(self.part.end).min(len);
        let reaches_earlier_end =
            sent_before > 0 && self.part.end + sent_before == self.earlier.end;
        self.part.end += len;
        if self.is_text {
            let (old, new) = chunk.body.split_at(sent_before as usize);
            self.hasher.write(old);
            ensure!(!reaches_earlier_end || self.hasher.finish() == self.earlier.checksum, CHANGED);
            self.hasher.write(new);
            self.part.checksum = self.hasher.finish();
        }
        let records_sent_before = match sent_before {
            _ if sent_before == len => return Ok(None),
            1.. if self.is_text => match survey(&chunk, sent_before as usize) {
                Survey { is_divided: true, .. } => {
                    bail!("its last line was sent unfinished, so {CHANGED}")
                }
                Survey { records_before, .. } => records_before,
            },
            rows => rows as u32,
        };
        Ok(Some(UnsentChunk { chunk, sent: Some(self.part.clone().into()), records_sent_before }))
    }
}

/// A broken record that reaches the end of a last line without a line end.
fn broken_end(chunk: &Chunk) -> Option<BrokenRecord> {
    let last = chunk.body.trim_ascii_end().len().checked_sub(1)?;
    survey(chunk, last).broken.filter(|_| !chunk.body[last..].contains(&b'\n'))
}

/// A CSV row with a quote that is still open at the end. The lines after it may be the rest of its cell.
fn open_quote(Chunk { body, format, .. }: &Chunk) -> Option<BrokenRecord> {
    let is_quote = |byte: &u8| *byte == b'"';
    let Format::Csv(_) = format else { return None };
    // Two quotes in a row stand for one, so only an odd run opens a cell.
    let mut end = body.len();
    let mut runs =
        body.chunk_by(|a, b| is_quote(a) == is_quote(b)).rev().inspect(|run| end -= run.len());
    runs.find(|run| is_quote(&run[0]) && run.len() % 2 == 1)?;
    let row = format.read(body, Survey { offset: end, ..Survey::default() }).broken?;
    (body[row.span.clone()].iter().filter(|byte| is_quote(byte)).count() % 2 == 1).then_some(row)
}

/// Returns how many bytes there were.
fn hash(bytes: impl Read, hasher: &mut XxHash64) -> io::Result<u64> {
    let mut bytes = BufReader::with_capacity(1 << 16, bytes);
    let mut total = 0;
    while let len @ 1.. = bytes.fill_buf()?.len() {
        hasher.write(bytes.buffer());
        bytes.consume(len);
        total += len as u64;
    }
    Ok(total)
}

/// A chunk's records, as they lie around an offset.
#[derive(Default)]
struct Survey {
    offset: usize,
    records_before: u32,
    /// The offset is within a record.
    is_divided: bool,
    /// The record that has the byte at the offset, if it is broken.
    broken: Option<BrokenRecord>,
}

struct BrokenRecord {
    span: Range<usize>,
    lines_before: u64,
}

fn survey(chunk: &Chunk, offset: usize) -> Survey {
    chunk.format.read(&chunk.body, Survey { offset, ..Survey::default() })
}

impl Consumer for Survey {
    type Output = Self;

    fn consume(mut self, mut records: impl Records) -> Self {
        while records.begin() {
            let (span, read) = records.skip_record();
            self.records_before += u32::from(span.start < self.offset);
            self.is_divided |= span.start < self.offset && self.offset < span.end;
            if read.is_err() && span.contains(&self.offset) {
                self.broken =
                    Some(BrokenRecord { lines_before: records.lines_before(&span), span });
            }
        }
        self
    }
}
