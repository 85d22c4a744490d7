//! A pack: an entry that stands for several requests, and holds their records compressed, or only some.
//!
//! Its body is one zstd frame. For each record, that holds the JSON of a request of that record alone
//! and then the record's bytes, each after a 4-byte length. A request may also be there whole, in the same way.

use std::io::{self, BufRead, BufReader, Read, Write};

use chsink_core::reader::Format;
use serde::{Deserialize, Serialize};

use super::frame::{self, Checksummed};
use super::{Entry, FileHeader, RecordRange, RejectedRange, RequestEntry, min_version};

/// A pack that is this large takes no more requests, so that a damaged byte costs little.
const PACK_BYTES: usize = 64 << 10;
/// Nor does one with this many rejections, which are all in memory while it is read.
const PACK_REJECTIONS: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pack {
    /// All the records that the requests had.
    pub records: RecordRange,
    /// How many of them are in the body.
    pub held: u32,
    /// The size of those in the body, before compression.
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rejected: Vec<RejectedRange>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchanging: Vec<RecordRange>,
    /// The records are dead letters, or were until their replay began.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub letters: bool,
    /// The length of the largest request that it holds whole, if it holds any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub largest: Option<u64>,
}

impl Pack {
    /// A pack that stands for `request`, and holds none of its records yet.
    pub fn standing_for(request: &RequestEntry) -> Self {
        Self {
            records: request.records.clone(),
            held: 0,
            bytes: 0,
            rejected: request.rejected.clone(),
            unchanging: request.unchanging.clone(),
            letters: request.format.is_one_record(),
            largest: None,
        }
    }
}

impl RequestEntry {
    /// About how many bytes the request's format takes in the spill, if it leaves so many dead letters.
    pub fn format_bytes(&self, dead_letters: usize) -> usize {
        if matches!(self.format, Format::Json(_)) {
            return 0;
        }
        let bytes = serde_json::to_vec(&self.format).map_or(0, |json| json.len());
        // Each letter repeats the format. A pack compresses that away, unless one copy nearly fills it.
        if bytes < PACK_BYTES / 2 { bytes } else { bytes * (1 + dead_letters) }
    }
}

/// Writes a file's entries, and gathers neighbouring records into packs.
pub struct PackWriter<'a> {
    out: &'a mut dyn Write,
    seed: u32,
    open: Option<OpenPack>,
    /// The version that the entries so far need.
    version: u32,
}

struct OpenPack {
    pack: Pack,
    body: zstd::Encoder<'static, Vec<u8>>,
}

impl<'a> PackWriter<'a> {
    pub fn new(out: &'a mut dyn Write, header: &FileHeader) -> Self {
        Self { out, seed: frame::seed(header), open: None, version: header.version }
    }

    pub fn write_note(&mut self, entry: &Entry) -> io::Result<()> {
        self.close_pack()?;
        self.write(entry, &[])
    }

    fn write(&mut self, entry: &Entry, body: &[u8]) -> io::Result<()> {
        self.version = self.version.max(min_version(entry));
        frame::EntryFrame::new(entry, Checksummed::new(body))?.write(&mut self.out, self.seed)
    }

    /// Packs a request of one record.
    pub fn write_packed(&mut self, request: &RequestEntry, record: &[u8]) -> io::Result<()> {
        self.stand_for(Pack::standing_for(request))?;
        self.add_record(&RequestEntry { rejected: Vec::new(), ..request.clone() }, record)
    }

    /// Makes the open pack stand for the requests of `next` too, or opens `next` as a new pack.
    pub fn stand_for(&mut self, next: Pack) -> io::Result<()> {
        if let Some(OpenPack { pack, body }) = &mut self.open
            && pack.records.end == next.records.start
            && body.get_ref().len() < PACK_BYTES
            && pack.rejected.len() < PACK_REJECTIONS
        {
            pack.records.end = next.records.end;
            for rejection in next.rejected {
                rejection.add_to(&mut pack.rejected);
            }
            pack.unchanging.extend(next.unchanging);
            return Ok(());
        }
        self.close_pack()?;
        self.open = Some(OpenPack { pack: next, body: zstd::Encoder::new(Vec::new(), 1)? });
        Ok(())
    }

    /// Puts a record or a whole request in the open pack, which must stand for it already.
    pub fn add_record(&mut self, request: &RequestEntry, record: &[u8]) -> io::Result<()> {
        let Some(OpenPack { pack, body }) = &mut self.open else { return Ok(()) };
        for part in [&serde_json::to_vec(request)?, record] {
            let len = u32::try_from(part.len()).map_err(io::Error::other)?;
            body.write_all(&len.to_le_bytes())?;
            body.write_all(part)?;
        }
        if !request.format.is_one_record() {
            pack.largest = pack.largest.max(Some(record.len() as u64));
        }
        pack.held += request.records.len() as u32;
        pack.bytes += record.len() as u64;
        Ok(())
    }

    /// Returns the version that the file needs.
    pub fn finish(mut self) -> io::Result<u32> {
        self.close_pack()?;
        self.out.flush()?;
        Ok(self.version)
    }

    fn close_pack(&mut self) -> io::Result<()> {
        let Some(OpenPack { pack, body }) = self.open.take() else { return Ok(()) };
        self.write(&Entry::Pack(pack), &body.finish()?)
    }
}

/// Hands `each` the requests in a pack's body. A record that was cut out is a request of its own.
pub fn unpack<E: From<io::Error>>(
    body: &[u8],
    mut each: impl FnMut(&RequestEntry, &[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let mut bytes = BufReader::new(zstd::Decoder::with_buffer(body)?);
    let mut json = Vec::new();
    let mut record = Vec::new();
    while !bytes.fill_buf()?.is_empty() {
        for part in [&mut json, &mut record] {
            let mut len = [0; 4];
            bytes.read_exact(&mut len)?;
            let len = u32::from_le_bytes(len);
            part.clear();
            part.reserve_exact(len as usize);
            bytes.by_ref().take(len.into()).read_to_end(part)?;
        }
        let request = frame::parse(&json)?;
        each(&request, &record)?;
    }
    Ok(())
}
