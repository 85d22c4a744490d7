//! How entries lie in a file, and how reading gets past damage.
//!
//! A frame is a head of six little-endian words (magic, the lengths of its JSON and its body, their
//! checksums, and a checksum of those), then the JSON, then the body. A file is its header's frame
//! twice, then a frame for each entry. The checksum of an entry's head is seeded from the batch's id,
//! so that nothing in a producer's body can pass for a frame. The JSON of an entry with many
//! rejections is one zstd frame.

use std::io::{self, BufReader, Read, Write};
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Entry, FileHeader, VERSION};
use crate::spill::disk::{BLOCK_BYTES, File, FileCursor};

/// Its first byte occurs in no UTF-8 text, which keeps the search for a frame quick.
const MAGIC: [u8; 4] = *b"\xffCHS";
const ZSTD_MAGIC: [u8; 4] = zstd::zstd_safe::MAGICNUMBER.to_le_bytes();
const HEAD_BYTES: u64 = 24;
const HEADER_SEED: u32 = 0;
/// How much is read at once while searching past damage.
const WINDOW_BYTES: usize = 4096;

/// The seed of the head checksums of a file's entries.
pub fn seed(header: &FileHeader) -> u32 {
    crc32fast::hash(header.id.as_bytes()) | 1
}

/// A body with its checksum. That is computed early, so that the task that writes the file need not.
#[derive(Clone, Copy, Default)]
pub struct Checksummed<B> {
    pub bytes: B,
    checksum: u32,
}

impl<B: AsRef<[u8]>> Checksummed<B> {
    pub fn new(bytes: B) -> Self {
        Self { checksum: crc32fast::hash(bytes.as_ref()), bytes }
    }

    pub fn borrowed(&self) -> Checksummed<&[u8]> {
        Checksummed { bytes: self.bytes.as_ref(), checksum: self.checksum }
    }
}

pub fn write_header(out: &mut impl Write, header: &FileHeader) -> io::Result<()> {
    write(out, HEADER_SEED, header, Checksummed::default())?;
    write(out, HEADER_SEED, header, Checksummed::default())?;
    Ok(())
}

/// Gives a file a newer version in place, which needs no room on the disk. One copy of the header is
/// synced before the other is touched, so a crash leaves at least one sound.
pub fn raise_version(file: &dyn File, version: u32) -> io::Result<()> {
    let (header, frames) = Frames::open(file, file.len()?).map_err(io::Error::other)?;
    let mut copy = Vec::new();
    write(&mut copy, HEADER_SEED, &FileHeader { version, ..header }, Checksummed::default())?;
    if 2 * copy.len() as u64 != frames.next {
        return Err(io::Error::other("the file's header cannot take a newer version"));
    }
    // The first copy is the one that is read, so it changes last.
    for offset in [copy.len() as u64, 0] {
        FileCursor::new(file, offset).write_all(&copy)?;
        file.sync()?;
    }
    Ok(())
}

/// About how much memory it takes to read a frame.
fn reading_bytes(json_len: u64, body_len: u64) -> u64 {
    4 * json_len + body_len
}

/// Parses JSON whose checksum is sound. If this release does not know all of it, a newer one wrote it.
pub(super) fn parse<T: DeserializeOwned>(json: &[u8]) -> io::Result<T> {
    let mut is_known = true;
    let mut text = serde_json::Deserializer::from_slice(json);
    let parsed = serde_ignored::deserialize(&mut text, |_| is_known = false);
    parsed.ok().filter(|_| is_known).ok_or_else(|| {
        io::Error::other("the file has an entry from a newer chsink, which this one cannot read")
    })
}

/// An entry, ready to be written.
pub struct EntryFrame<'a> {
    /// As it is stored.
    json: Vec<u8>,
    /// The length of the JSON before it was compressed, if it was.
    plain_len: Option<usize>,
    body: Checksummed<&'a [u8]>,
}

impl<'a> EntryFrame<'a> {
    pub fn new(entry: &Entry, body: Checksummed<&'a [u8]>) -> io::Result<Self> {
        let json = serde_json::to_vec(entry)?;
        if !entry.is_compressed() {
            return Ok(Self { json, plain_len: None, body });
        }
        Ok(Self { json: zstd::bulk::compress(&json, 1)?, plain_len: Some(json.len()), body })
    }

    /// Adds spaces to the JSON, so that a frame which starts at `offset` ends with a block. Every release
    /// reads past them. Compressed JSON stays as it is.
    pub fn pad_to_block(&mut self, offset: u64) {
        if self.plain_len.is_none() {
            let end = offset + HEAD_BYTES + (self.json.len() + self.body.bytes.len()) as u64;
            let spaces = end.next_multiple_of(BLOCK_BYTES as u64) - end;
            self.json.resize(self.json.len() + spaces as usize, b' ');
        }
    }

    /// About how much memory it will take to read.
    pub fn reading_bytes(&self) -> u64 {
        let json_len = self.plain_len.unwrap_or(self.json.len());
        reading_bytes(json_len as u64, self.body.bytes.len() as u64)
    }

    pub fn write(&self, out: &mut impl Write, seed: u32) -> io::Result<()> {
        write_bytes(out, seed, &self.json, self.body)
    }
}

/// Writes a frame of any JSON.
pub fn write(
    out: &mut impl Write,
    seed: u32,
    content: &impl Serialize,
    body: Checksummed<&[u8]>,
) -> io::Result<()> {
    write_bytes(out, seed, &serde_json::to_vec(content)?, body)
}

fn write_bytes(
    out: &mut impl Write,
    seed: u32,
    json: &[u8],
    body: Checksummed<&[u8]>,
) -> io::Result<()> {
    let len = |bytes: &[u8]| u32::try_from(bytes.len()).map_err(io::Error::other);
    let words = [len(json)?, len(body.bytes)?, crc32fast::hash(json), body.checksum];
    let words = words.map(u32::to_le_bytes);
    let checksum = head_checksum(seed, &words);
    for part in [&MAGIC, words.as_flattened(), &checksum, json, body.bytes] {
        out.write_all(part)?;
    }
    Ok(())
}

fn head_checksum(seed: u32, words: &[[u8; 4]]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(seed);
    hasher.update(words.as_flattened());
    hasher.finalize().to_le_bytes()
}

/// Where a frame lies in its file. Its body has not been read or checked.
#[derive(Clone)]
pub struct FrameSpan {
    pub frame: Range<u64>,
    /// The length of its JSON, once that is decompressed.
    json_len: u64,
    body_len: u32,
    body_checksum: u32,
}

impl FrameSpan {
    /// About how much memory it takes to read the frame.
    pub fn reading_bytes(&self) -> u64 {
        reading_bytes(self.json_len, self.body_len.into())
    }
}

/// What comes next in a file.
#[expect(
    clippy::large_enum_variant,
    reason = "one exists at a time, and is nearly always an entry"
)]
pub enum Scanned {
    Entry(Entry, FrameSpan),
    /// Bytes that are not a sound entry.
    Damage(Range<u64>),
    /// From this offset on, the file holds a write that never finished, and so was never acknowledged.
    Torn(u64),
}

#[derive(Debug, thiserror::Error)]
pub enum UnreadableFile {
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The process died while it was making the file.
    #[error("the file is empty")]
    Empty,
    #[error("the file's header is damaged")]
    Damaged,
    #[error("the file has format version {0}, from a newer chsink; this one reads {VERSION}")]
    Newer(u32),
}

/// What lies at some offset.
enum FrameAt {
    /// A sound head and JSON.
    Whole(Vec<u8>, FrameSpan),
    /// The file ends within the frame.
    Cut,
    Bad,
}

/// Reads a file's frames in order, passing over bodies unless they are asked for.
pub struct Frames<'a> {
    reader: BufReader<FileCursor<'a>>,
    /// Where `reader` is.
    position: u64,
    /// Where the next frame starts.
    next: u64,
    len: u64,
    seed: u32,
}

impl<'a> Frames<'a> {
    pub fn open(file: &'a dyn File, len: u64) -> Result<(FileHeader, Self), UnreadableFile> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let reader = BufReader::new(FileCursor::new(file, 0));
        let mut frames = Self { reader, position: 0, next: 0, len, seed: HEADER_SEED };
        let Some((json, first)) = frames.search(0)? else {
            return Err(if frames.is_torn(0)? {
                UnreadableFile::Empty
            } else {
                UnreadableFile::Damaged
            });
        };
        let Versioned { version } =
            serde_json::from_slice(&json).map_err(|_| UnreadableFile::Damaged)?;
        if version > VERSION {
            return Err(UnreadableFile::Newer(version));
        }
        let header = parse(&json)?;
        // The two copies of the header are equally long, so either shows where the entries start.
        frames.next = 2 * (first.frame.end - first.frame.start);
        if frames.next > len {
            return Err(UnreadableFile::Empty);
        }
        frames.seed = seed(&header);
        Ok((header, frames))
    }

    pub fn next(&mut self) -> io::Result<Option<Scanned>> {
        let start = self.next;
        if start >= self.len {
            return Ok(None);
        }
        if let FrameAt::Whole(json, span) = self.frame_at(start)? {
            self.next = span.frame.end;
            return Ok(Some(Scanned::Entry(parse(&json)?, span)));
        }
        let resumed = self.search(start + 1)?.map(|(_, span)| span.frame.start);
        self.next = resumed.unwrap_or(self.len);
        let torn = resumed.is_none() && self.is_torn(start)?;
        Ok(Some(if torn { Scanned::Torn(start) } else { Scanned::Damage(start..self.next) }))
    }

    /// Goes on from `offset`, where a frame starts.
    pub fn seek(&mut self, offset: u64) {
        self.next = offset;
    }

    /// Reads a frame's body into `body`, and returns whether it is intact.
    pub fn body(&mut self, span: &FrameSpan, body: &mut Vec<u8>) -> io::Result<bool> {
        self.read(span.frame.end - u64::from(span.body_len), span.body_len.into(), body)?;
        Ok(crc32fast::hash(body) == span.body_checksum)
    }

    /// Whether a frame's body is intact. It is read through `buffer` in small parts.
    pub fn is_body_sound(&mut self, span: &FrameSpan, buffer: &mut Vec<u8>) -> io::Result<bool> {
        const PART_BYTES: usize = 1 << 16;
        let end = span.frame.end;
        let mut hasher = crc32fast::Hasher::new();
        for start in (end - u64::from(span.body_len)..end).step_by(PART_BYTES) {
            self.read(start, (end - start).min(PART_BYTES as u64), buffer)?;
            hasher.update(buffer);
        }
        Ok(hasher.finalize() == span.body_checksum)
    }

    fn read(&mut self, offset: u64, len: u64, into: &mut Vec<u8>) -> io::Result<()> {
        self.reader.seek_relative(offset as i64 - self.position as i64)?;
        into.clear();
        into.reserve_exact(len as usize);
        into.resize(len as usize, 0);
        self.position = offset + len;
        self.reader.read_exact(into)
    }

    fn frame_at(&mut self, start: u64) -> io::Result<FrameAt> {
        if start + HEAD_BYTES > self.len {
            return Ok(FrameAt::Cut);
        }
        let mut bytes = Vec::new();
        self.read(start, HEAD_BYTES, &mut bytes)?;
        let [MAGIC, words @ .., checksum] = bytes.as_chunks().0 else { return Ok(FrameAt::Bad) };
        let &[json_len, body_len, json_checksum, body_checksum] = words else {
            return Ok(FrameAt::Bad);
        };
        if *checksum != head_checksum(self.seed, words) {
            return Ok(FrameAt::Bad);
        }
        let [json_len, body_len, json_checksum, body_checksum] =
            [json_len, body_len, json_checksum, body_checksum].map(u32::from_le_bytes);
        let end = start + HEAD_BYTES + u64::from(json_len) + u64::from(body_len);
        if end > self.len {
            return Ok(FrameAt::Cut);
        }
        self.read(start + HEAD_BYTES, json_len.into(), &mut bytes)?;
        if crc32fast::hash(&bytes) != json_checksum {
            return Ok(FrameAt::Bad);
        }
        if bytes.starts_with(&ZSTD_MAGIC) {
            bytes = zstd::decode_all(&*bytes)?;
        }
        let json_len = bytes.len() as u64;
        Ok(FrameAt::Whole(
            bytes,
            FrameSpan { frame: start..end, json_len, body_len, body_checksum },
        ))
    }

    /// The first whole frame at or after `from`.
    fn search(&mut self, from: u64) -> io::Result<Option<(Vec<u8>, FrameSpan)>> {
        let mut window = Vec::new();
        for start in (from..self.len).step_by(WINDOW_BYTES) {
            self.read(start, (self.len - start).min(WINDOW_BYTES as u64), &mut window)?;
            for offset in memchr::memchr_iter(MAGIC[0], &window) {
                if let FrameAt::Whole(json, span) = self.frame_at(start + offset as u64)? {
                    return Ok(Some((json, span)));
                }
            }
        }
        Ok(None)
    }

    /// Whether the rest of the file is an unfinished write. That leaves either the start of a frame,
    /// or zeros where the file had already grown.
    fn is_torn(&mut self, from: u64) -> io::Result<bool> {
        if let FrameAt::Cut = self.frame_at(from)? {
            return Ok(true);
        }
        let mut window = Vec::new();
        for start in (from..self.len).step_by(WINDOW_BYTES) {
            self.read(start, (self.len - start).min(WINDOW_BYTES as u64), &mut window)?;
            if window.iter().any(|&byte| byte != 0) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
