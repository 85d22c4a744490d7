//! The messages of a stream in turn, or those that a file's footer lists.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

use arrow_ipc::{CompressionType, Endianness, FieldNode, MetadataVersion};
use flatbuffers::VerifierOptions;

use super::buffer::Buffer;
use super::limits::{MOST_BYTES, MOST_METADATA, too_many_bytes};
use super::{Unreadable, damaged};
use crate::reader::integers::unsigned;

pub const CONTINUATION: [u8; 4] = [0xff; 4];
const MAGIC: &[u8] = b"ARROW1";
/// The marker and the metadata's length, or the magic and its padding.
const PREFIX: u64 = 8;

pub enum Input<'a> {
    Body { bytes: &'a [u8], at: usize },
    Pipe(BufReader<Box<dyn Read + 'a>>),
    Copy(File),
}

impl<'a> Input<'a> {
    pub fn body(bytes: &'a [u8]) -> Self {
        Self::Body { bytes, at: 0 }
    }

    pub fn pipe(input: impl Read + 'a) -> Self {
        Self::Pipe(BufReader::with_capacity(1 << 16, Box::new(input)))
    }

    /// Memory grows with the bytes that come, never with those that are claimed.
    fn up_to(&mut self, len: u64) -> io::Result<Buffer<'a>> {
        let mut read = Vec::new();
        match self {
            Self::Body { bytes, at } => {
                let rest = bytes.get(*at..).unwrap_or_default();
                let part = rest.get(..len as usize).unwrap_or(rest);
                *at += part.len();
                return Ok(Buffer::Borrowed(part));
            }
            Self::Pipe(pipe) => pipe.take(len).read_to_end(&mut read)?,
            Self::Copy(file) => file.take(len).read_to_end(&mut read)?,
        };
        Ok(Buffer::Shared(read.into()))
    }

    fn exactly(&mut self, len: u64, most: u64) -> Result<Buffer<'a>, Unreadable> {
        if len > most {
            return Err(too_many_bytes(most));
        }
        let bytes = self.up_to(len)?;
        if bytes.len() as u64 == len { Ok(bytes) } else { Err(Unreadable::Cut) }
    }

    /// Makes all of an input that began with `prefix` reachable, and returns its length.
    fn keep(&mut self, prefix: &[u8]) -> io::Result<u64> {
        match self {
            Self::Body { bytes, .. } => Ok(bytes.len() as u64),
            Self::Copy(file) => file.seek(SeekFrom::End(0)),
            Self::Pipe(pipe) => {
                let mut file = tempfile::tempfile().map_err(|error| {
                    let why = "an Arrow file is read from its end, and so from a temporary copy";
                    io::Error::other(format!("{why}; set TMPDIR to a directory for it: {error}"))
                })?;
                file.write_all(prefix)?;
                io::copy(pipe, &mut file)?;
                *self = Self::Copy(file);
                self.keep(prefix)
            }
        }
    }

    fn seek(&mut self, to: u64) -> io::Result<()> {
        match self {
            Self::Body { at, .. } => *at = to as usize,
            Self::Copy(file) => drop(file.seek(SeekFrom::Start(to))?),
            Self::Pipe(_) => return Err(io::ErrorKind::NotSeekable.into()),
        }
        Ok(())
    }
}

pub enum Message<'a> {
    Schema(arrow_schema::Schema),
    Rows(Encoded<'a>),
    Dictionary { id: i64, delta: bool, values: Encoded<'a> },
    EndOfStream,
}

/// A record batch as it was sent.
pub struct Encoded<'a> {
    pub rows: i64,
    pub nodes: std::vec::IntoIter<FieldNode>,
    pub buffers: std::vec::IntoIter<arrow_ipc::Buffer>,
    /// How many buffers the views of each array point into.
    pub heaps: std::vec::IntoIter<i64>,
    pub codec: Option<CompressionType>,
    /// Before version 5, a union had a validity buffer.
    pub old_unions: bool,
    pub body: Buffer<'a>,
}

pub struct Messages<'a> {
    input: Input<'a>,
    begun: bool,
    /// Where a file's remaining messages are.
    listed: Option<std::vec::IntoIter<u64>>,
}

impl<'a> Messages<'a> {
    pub fn new(input: Input<'a>) -> Self {
        Self { input, begun: false, listed: None }
    }

    pub fn next(&mut self) -> Result<Option<Message<'a>>, Unreadable> {
        if let Some(listed) = &mut self.listed {
            let Some(offset) = listed.next() else { return Ok(None) };
            self.input.seek(offset)?;
        }
        let (first, prefix) =
            (!std::mem::replace(&mut self.begun, true), self.input.up_to(PREFIX)?);
        let begins = |start: &[u8]| start.iter().zip(prefix.iter()).all(|(a, b)| a == b);
        let message = match prefix.split_at_checked(4) {
            _ if prefix.is_empty() && self.listed.is_none() => return Ok(None),
            _ if first && begins(MAGIC) => return self.open_file(&prefix).map(Some),
            Some((_, len @ [_, _, _, _])) if begins(&CONTINUATION) => self.read(unsigned(len))?,
            _ if begins(&CONTINUATION) => return Err(Unreadable::Cut),
            _ if !first => return Err(damaged("expected the start of a message")),
            Some((b"PAR1", _)) => return Err(Unreadable::NotArrow(", but Parquet; convert it")),
            Some((b"FEA1", _)) => return Err(Unreadable::NotArrow("; write Feather version 2")),
            _ => return Err(Unreadable::NotArrow("; check its format")),
        };
        match message {
            Message::Schema(_) | Message::EndOfStream if self.listed.is_some() => {
                Err(damaged("the footer lists something that is not a batch"))
            }
            _ => Ok(Some(message)),
        }
    }

    /// Whether [`Self::next`] would return without waiting for a writer.
    pub fn is_ready(&self) -> bool {
        let Input::Pipe(pipe) = &self.input else { return true };
        let ready = || {
            let (prefix, rest) = pipe.buffer().split_at_checked(PREFIX as usize)?;
            let (metadata, rest) = rest.split_at_checked(unsigned(&prefix[4..]) as usize)?;
            Some(verified(metadata).ok()?.bodyLength() <= rest.len() as i64)
        };
        ready().unwrap_or(false)
    }

    fn read(&mut self, metadata_len: u64) -> Result<Message<'a>, Unreadable> {
        if metadata_len == 0 {
            return Ok(Message::EndOfStream);
        }
        let metadata = self.input.exactly(metadata_len, MOST_METADATA)?;
        let message = verified(&metadata)?;
        let body = self.input.exactly(message.bodyLength() as u64, MOST_BYTES)?;
        let encoded = |batch: arrow_ipc::RecordBatch| Encoded {
            rows: batch.length(),
            nodes: Vec::from_iter(batch.nodes().into_iter().flatten().copied()).into_iter(),
            buffers: Vec::from_iter(batch.buffers().into_iter().flatten().copied()).into_iter(),
            heaps: Vec::from_iter(batch.variadicBufferCounts().into_iter().flatten()).into_iter(),
            codec: batch.compression().map(|compression| compression.codec()),
            old_unions: message.version() < MetadataVersion::V5,
            body,
        };
        let dictionary = message.header_as_dictionary_batch();
        if let Some(found) = message.header_as_schema() {
            schema(found)
        } else if let Some(batch) = message.header_as_record_batch() {
            Ok(Message::Rows(encoded(batch)))
        } else if let Some((batch, values)) = dictionary.zip(dictionary.and_then(|d| d.data())) {
            Ok(Message::Dictionary {
                id: batch.id(),
                delta: batch.isDelta(),
                values: encoded(values),
            })
        } else {
            Err(damaged("a message is not a schema, a record batch or a dictionary"))
        }
    }

    /// Only the footer can be trusted: a file may hold a dictionary after the rows that use it.
    fn open_file(&mut self, prefix: &[u8]) -> Result<Message<'a>, Unreadable> {
        let len = self.input.keep(prefix)?;
        let tail_at = len.checked_sub(10).filter(|at| *at >= PREFIX).ok_or(Unreadable::Cut)?;
        self.input.seek(tail_at)?;
        let tail = self.input.up_to(10)?;
        let footer_len = unsigned(tail.strip_suffix(MAGIC).ok_or(Unreadable::Cut)?);
        let footer_at = tail_at.checked_sub(footer_len).ok_or(Unreadable::Cut)?;
        self.input.seek(footer_at)?;
        let footer = self.input.exactly(footer_len, MOST_METADATA)?;
        let footer = arrow_ipc::root_as_footer_with_opts(&bounds(&footer), &footer);
        let footer = footer.map_err(unverified)?;

        let blocks = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
        let place = |block: &arrow_ipc::Block| {
            let len = block.bodyLength().saturating_add(block.metaDataLength().into());
            (block.offset() as u64, len as u64)
        };
        let blocks: Vec<_> = blocks.map(place).collect();
        let mut sorted = blocks.clone();
        sorted.sort_unstable();
        let end = sorted.iter().try_fold(PREFIX, |end, &(offset, len)| {
            offset.checked_add(len).filter(|next| offset >= end && len > 0 && *next <= footer_at)
        });
        let end =
            end.ok_or_else(|| damaged("the footer's blocks overlap or lie outside the file"))?;
        // Files that were joined end to end would otherwise be read as a mix of the two.
        let unlisted = 128 + if blocks.is_empty() { 2 * footer_len } else { 0 };
        if footer_at.saturating_sub(end) > unlisted {
            return Err(damaged(
                "the footer leaves out a part of the file; send one file at a time",
            ));
        }
        self.listed = Some(Vec::from_iter(blocks.iter().map(|block| block.0)).into_iter());
        schema(footer.schema().ok_or_else(|| damaged("the footer has no schema"))?)
    }
}

fn schema<'a>(schema: arrow_ipc::Schema) -> Result<Message<'a>, Unreadable> {
    if schema.endianness() != Endianness::Little {
        return Err(Unreadable::BigEndian);
    }
    arrow_ipc::convert::try_fb_to_schema(schema).map(Message::Schema).map_err(damaged)
}

fn verified(metadata: &[u8]) -> Result<arrow_ipc::Message<'_>, Unreadable> {
    arrow_ipc::root_as_message_with_opts(&bounds(metadata), metadata).map_err(unverified)
}

/// Tables may be shared, so that a few could unfold into a vast schema.
fn bounds(metadata: &[u8]) -> VerifierOptions {
    VerifierOptions {
        max_depth: 64,
        max_tables: metadata.len().min(2 << 20) / 4,
        max_apparent_size: 8 * metadata.len(),
        ignore_missing_null_terminator: true,
    }
}

fn unverified(error: flatbuffers::InvalidFlatbuffer) -> Unreadable {
    match error {
        flatbuffers::InvalidFlatbuffer::DepthLimitReached => {
            damaged("its types nest more than 60 deep")
        }
        _ => damaged("a message's metadata is not valid"),
    }
}
