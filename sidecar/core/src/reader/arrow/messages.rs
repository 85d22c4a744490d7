//! Splits an input into messages: those of a stream in turn, or those that a file's footer lists.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

use arrow_ipc::{CompressionType, Endianness, FieldNode, MetadataVersion};
use flatbuffers::VerifierOptions;

use super::buffer::ArrowBuffer;
use super::limits::{MAX_BYTES, MAX_METADATA_BYTES, too_many_bytes};
use super::{IpcError, damaged};
use crate::reader::integers::unsigned;

/// The marker that starts each message.
pub const CONTINUATION: [u8; 4] = [0xff; 4];
/// A file starts and ends with these bytes.
const MAGIC: &[u8] = b"ARROW1";
/// The length of what starts a message (the marker and the metadata's length), and also of what
/// starts a file (the magic and its padding).
const PREFIX_BYTES: u64 = 8;
/// The length of what ends a file: the footer's length and the magic.
const TAIL_BYTES: u64 = 10;

/// Where the bytes of the messages come from.
pub enum IpcInput<'a> {
    Body {
        bytes: &'a [u8],
        at: usize,
    },
    Pipe(BufReader<Box<dyn Read + 'a>>),
    /// A temporary copy of a pipe that held a file, since a file is read from its end.
    TempFile(File),
}

impl<'a> IpcInput<'a> {
    pub fn body(bytes: &'a [u8]) -> Self {
        Self::Body { bytes, at: 0 }
    }

    pub fn pipe(input: impl Read + 'a) -> Self {
        Self::Pipe(BufReader::with_capacity(1 << 16, Box::new(input)))
    }

    /// Reads `len` bytes, or fewer if the input ends first. Memory grows with the bytes that
    /// arrive, never with the length that the input claims.
    fn read_up_to(&mut self, len: u64) -> io::Result<ArrowBuffer<'a>> {
        let mut read = Vec::new();
        match self {
            Self::Body { bytes, at } => {
                let rest = bytes.get(*at..).unwrap_or_default();
                let part = rest.get(..len as usize).unwrap_or(rest);
                *at += part.len();
                return Ok(ArrowBuffer::Borrowed(part));
            }
            Self::Pipe(pipe) => pipe.take(len).read_to_end(&mut read)?,
            Self::TempFile(file) => file.take(len).read_to_end(&mut read)?,
        };
        Ok(ArrowBuffer::Shared(read.into()))
    }

    /// Reads exactly `len` bytes. A length above `max_len` is refused before anything is read.
    fn read_exactly(&mut self, len: u64, max_len: u64) -> Result<ArrowBuffer<'a>, IpcError> {
        if len > max_len {
            return Err(too_many_bytes(max_len));
        }
        let bytes = self.read_up_to(len)?;
        if bytes.len() as u64 == len { Ok(bytes) } else { Err(IpcError::CutShort) }
    }

    /// Makes the whole input seekable, and returns its length. `prefix` is what has been read so
    /// far.
    fn make_seekable(&mut self, prefix: &[u8]) -> io::Result<u64> {
        match self {
            Self::Body { bytes, .. } => Ok(bytes.len() as u64),
            Self::TempFile(file) => file.seek(SeekFrom::End(0)),
            Self::Pipe(pipe) => {
                let mut file = tempfile::tempfile().map_err(|error| {
                    let reason = "an Arrow file is read from its end, and so from a temporary copy";
                    io::Error::other(format!("{reason}; set TMPDIR to a directory for it: {error}"))
                })?;
                file.write_all(prefix)?;
                io::copy(pipe, &mut file)?;
                *self = Self::TempFile(file);
                self.make_seekable(prefix)
            }
        }
    }

    fn seek(&mut self, to: u64) -> io::Result<()> {
        match self {
            Self::Body { at, .. } => *at = to as usize,
            Self::TempFile(file) => drop(file.seek(SeekFrom::Start(to))?),
            Self::Pipe(_) => return Err(io::ErrorKind::NotSeekable.into()),
        }
        Ok(())
    }
}

pub enum IpcMessage<'a> {
    Schema(arrow_schema::Schema),
    Rows(EncodedBatch<'a>),
    Dictionary {
        id: i64,
        /// Whether `values` are added to the dictionary. Otherwise they replace it.
        is_delta: bool,
        values: EncodedBatch<'a>,
    },
    EndOfStream,
}

/// A record batch as it was sent, not checked yet. The decoder takes from each list in turn.
pub struct EncodedBatch<'a> {
    pub rows: i64,
    /// The length and the number of nulls of each array.
    pub nodes: std::vec::IntoIter<FieldNode>,
    /// Where each buffer lies in `body`.
    pub buffers: std::vec::IntoIter<arrow_ipc::Buffer>,
    /// For each array of views, how many buffers its views point into.
    pub heap_counts: std::vec::IntoIter<i64>,
    pub codec: Option<CompressionType>,
    /// Whether a union has a validity buffer, as it does before metadata version 5.
    pub unions_have_validity: bool,
    pub body: ArrowBuffer<'a>,
}

impl EncodedBatch<'_> {
    /// The sum of the lengths that its compressed buffers start with.
    pub fn decompressed_bytes(&self) -> usize {
        let stated_length = |buffer: &arrow_ipc::Buffer| {
            let start = self.body.get(usize::try_from(buffer.offset()).ok()?..)?;
            usize::try_from(i64::from_le_bytes(*start.first_chunk()?)).ok()
        };
        let buffers = self.buffers.as_slice().iter();
        let compressed = buffers.filter(|buffer| self.codec.is_some() && buffer.length() > 0);
        compressed.filter_map(stated_length).fold(0, usize::saturating_add)
    }
}

pub struct IpcMessages<'a> {
    input: IpcInput<'a>,
    /// Whether the first message has been asked for.
    begun: bool,
    /// The offsets of a file's remaining messages. `None` if the input is a stream.
    file_offsets: Option<std::vec::IntoIter<u64>>,
}

impl<'a> IpcMessages<'a> {
    pub fn new(input: IpcInput<'a>) -> Self {
        Self { input, begun: false, file_offsets: None }
    }

    /// Returns the next message, or `None` at the end of the input.
    pub fn next(&mut self) -> Result<Option<IpcMessage<'a>>, IpcError> {
        if let Some(file_offsets) = &mut self.file_offsets {
            let Some(offset) = file_offsets.next() else { return Ok(None) };
            self.input.seek(offset)?;
        }
        let is_first = !std::mem::replace(&mut self.begun, true);
        let prefix = self.input.read_up_to(PREFIX_BYTES)?;
        // A prefix that is cut short matches if the bytes that it has do.
        let starts_with = |start: &[u8]| start.iter().zip(prefix.iter()).all(|(a, b)| a == b);
        let message = match prefix.split_at_checked(4) {
            _ if prefix.is_empty() && self.file_offsets.is_none() => return Ok(None),
            _ if is_first && starts_with(MAGIC) => return self.open_file(&prefix).map(Some),
            Some((_, len @ [_, _, _, _])) if starts_with(&CONTINUATION) => {
                self.read(unsigned(len))?
            }
            _ if starts_with(&CONTINUATION) => return Err(IpcError::CutShort),
            _ if (is_first || self.file_offsets.is_some()) && is_old_prefix(&prefix) => {
                return Err(IpcError::OldFraming);
            }
            _ if !is_first => return Err(damaged("expected the start of a message")),
            Some((b"PAR1", _)) => {
                return Err(IpcError::NotArrow(", but Parquet; give its format as parquet"));
            }
            Some((b"FEA1", _)) => return Err(IpcError::NotArrow("; write Feather version 2")),
            _ => return Err(IpcError::NotArrow("; check its format")),
        };
        match message {
            IpcMessage::Schema(_) | IpcMessage::EndOfStream if self.file_offsets.is_some() => {
                Err(damaged("the footer lists something that is not a batch"))
            }
            _ => Ok(Some(message)),
        }
    }

    /// Whether [`Self::next`] would return without waiting for a writer.
    pub fn is_ready(&self) -> bool {
        let IpcInput::Pipe(pipe) = &self.input else { return true };
        let is_message_buffered = || {
            let (prefix, rest) = pipe.buffer().split_at_checked(PREFIX_BYTES as usize)?;
            let metadata_len = unsigned(&prefix[4..]) as usize;
            let (metadata, rest) = rest.split_at_checked(metadata_len)?;
            Some(verify_message(metadata).ok()?.bodyLength() <= rest.len() as i64)
        };
        is_message_buffered().unwrap_or(false)
    }

    /// Reads the message whose prefix was just taken.
    fn read(&mut self, metadata_len: u64) -> Result<IpcMessage<'a>, IpcError> {
        if metadata_len == 0 {
            return Ok(IpcMessage::EndOfStream);
        }
        let metadata = self.input.read_exactly(metadata_len, MAX_METADATA_BYTES)?;
        let message = verify_message(&metadata)?;
        let body = self.input.read_exactly(message.bodyLength() as u64, MAX_BYTES)?;
        let encoded = |batch: arrow_ipc::RecordBatch| EncodedBatch {
            rows: batch.length(),
            nodes: Vec::from_iter(batch.nodes().into_iter().flatten().copied()).into_iter(),
            buffers: Vec::from_iter(batch.buffers().into_iter().flatten().copied()).into_iter(),
            heap_counts: Vec::from_iter(batch.variadicBufferCounts().into_iter().flatten())
                .into_iter(),
            codec: batch.compression().map(|compression| compression.codec()),
            unions_have_validity: message.version() < MetadataVersion::V5,
            body,
        };
        if let Some(found) = message.header_as_schema() {
            convert_schema(found)
        } else if let Some(batch) = message.header_as_record_batch() {
            Ok(IpcMessage::Rows(encoded(batch)))
        } else if let Some(batch) = message.header_as_dictionary_batch()
            && let Some(values) = batch.data()
        {
            Ok(IpcMessage::Dictionary {
                id: batch.id(),
                is_delta: batch.isDelta(),
                values: encoded(values),
            })
        } else {
            Err(damaged("a message is not a schema, a record batch or a dictionary"))
        }
    }

    /// Reads a file's footer, notes where its messages are, and returns its schema. Only the footer
    /// gives the right order: a file may hold a dictionary after the rows that use it.
    fn open_file(&mut self, prefix: &[u8]) -> Result<IpcMessage<'a>, IpcError> {
        let len = self.input.make_seekable(prefix)?;
        let tail_at = len
            .checked_sub(TAIL_BYTES)
            .filter(|at| *at >= PREFIX_BYTES)
            .ok_or(IpcError::CutShort)?;
        self.input.seek(tail_at)?;
        let tail = self.input.read_up_to(TAIL_BYTES)?;
        let footer_len = unsigned(tail.strip_suffix(MAGIC).ok_or(IpcError::CutShort)?);
        let footer_at = tail_at.checked_sub(footer_len).ok_or(IpcError::CutShort)?;
        self.input.seek(footer_at)?;
        let footer = self.input.read_exactly(footer_len, MAX_METADATA_BYTES)?;
        let footer = arrow_ipc::root_as_footer_with_opts(&verifier_limits(&footer), &footer);
        let footer = footer.map_err(verifier_error)?;

        let blocks = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
        let blocks: Vec<_> = blocks.map(FileBlock::new).collect();
        check_blocks(&blocks, footer_at, footer_len)?;
        self.file_offsets =
            Some(Vec::from_iter(blocks.iter().map(|block| block.offset)).into_iter());
        convert_schema(footer.schema().ok_or_else(|| damaged("the footer has no schema"))?)
    }
}

/// Before Arrow 0.15, a message began with its metadata's length, padded to end at a multiple of 8.
/// The metadata begins with the offset of its root table.
fn is_old_prefix(prefix: &[u8]) -> bool {
    let Some((len, root @ [_, _, _, _])) = prefix.split_at_checked(4) else { return false };
    let (len, root) = (unsigned(len), unsigned(root));
    len % 4 == 0 && len <= MAX_METADATA_BYTES && root % 4 == 0 && (4..len.min(64)).contains(&root)
}

/// Where a message lies in a file, according to the footer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FileBlock {
    offset: u64,
    len: u64,
}

impl FileBlock {
    fn new(block: &arrow_ipc::Block) -> Self {
        let len = block.bodyLength().saturating_add(block.metaDataLength().into());
        Self { offset: block.offset() as u64, len: len as u64 }
    }
}

/// Checks that the blocks lie before the footer without overlapping, and reach nearly up to it.
fn check_blocks(blocks: &[FileBlock], footer_at: u64, footer_len: u64) -> Result<(), IpcError> {
    let mut sorted = blocks.to_vec();
    sorted.sort_unstable();
    let mut end = PREFIX_BYTES;
    for FileBlock { offset, len } in sorted {
        match offset.checked_add(len) {
            Some(block_end) if offset >= end && len > 0 && block_end <= footer_at => {
                end = block_end;
            }
            _ => return Err(damaged("the footer's blocks overlap or lie outside the file")),
        }
    }
    // Files that were joined end to end would otherwise be read as a mix of the two. In a file
    // without blocks, the schema's message lies in the gap too.
    let max_gap = 128 + if blocks.is_empty() { 2 * footer_len } else { 0 };
    if footer_at.saturating_sub(end) > max_gap {
        return Err(damaged("the footer leaves out a part of the file; send one file at a time"));
    }
    Ok(())
}

fn convert_schema<'a>(schema: arrow_ipc::Schema) -> Result<IpcMessage<'a>, IpcError> {
    if schema.endianness() != Endianness::Little {
        return Err(IpcError::BigEndian);
    }
    arrow_ipc::convert::try_fb_to_schema(schema).map(IpcMessage::Schema).map_err(damaged)
}

fn verify_message(metadata: &[u8]) -> Result<arrow_ipc::Message<'_>, IpcError> {
    arrow_ipc::root_as_message_with_opts(&verifier_limits(metadata), metadata)
        .map_err(verifier_error)
}

/// Limits for the flatbuffers verifier. Metadata may refer to one table many times, so without
/// limits a few bytes could unfold into a vast schema.
fn verifier_limits(metadata: &[u8]) -> VerifierOptions {
    VerifierOptions {
        max_depth: 64,
        max_tables: metadata.len().min(2 << 20) / 4,
        max_apparent_size: 8 * metadata.len(),
        ignore_missing_null_terminator: true,
    }
}

fn verifier_error(error: flatbuffers::InvalidFlatbuffer) -> IpcError {
    match error {
        flatbuffers::InvalidFlatbuffer::DepthLimitReached => {
            damaged("its types nest more than 60 deep")
        }
        _ => damaged("a message's metadata is not valid"),
    }
}
