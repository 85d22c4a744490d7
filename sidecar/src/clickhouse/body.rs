//! The compressed body of an INSERT.

use std::io::{self, Write};

use bytes::Bytes;
use chsink_crds::spec::Compression;
use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};

use super::InsertStatement;

/// The statement, a newline and the data, compressed together.
///
/// The body is made whole before the request starts, since ClickHouse would take a body that stops
/// within a compressed frame for a complete one.
#[derive(Clone)]
pub struct InsertBody {
    pub(super) statement: InsertStatement,
    pub(super) bytes: Bytes,
    pub(super) encoding: Option<&'static str>,
}

impl InsertBody {
    /// Fails with [`io::ErrorKind::OutOfMemory`] once the compressed body passes `max_bytes`.
    pub fn new(
        statement: InsertStatement,
        compression: Compression,
        max_bytes: usize,
        write_data: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Self> {
        let write = |out: &mut dyn Write| {
            writeln!(out, "{}", statement.text)?;
            write_data(out)
        };
        let mut bytes = BoundedBytes { bytes: Vec::new(), max_bytes };
        let encoding = match compression {
            Compression::None => write(&mut bytes).map(|()| None)?,
            Compression::Lz4 => {
                let blocks = FrameInfo::new().block_size(BlockSize::Max256KB);
                let mut encoder = FrameEncoder::with_frame_info(blocks, &mut bytes);
                write(&mut encoder)?;
                encoder.finish().map(|_| Some("lz4"))?
            }
            Compression::Zstd => {
                let mut encoder = zstd::Encoder::new(&mut bytes, 1)?;
                encoder.include_checksum(true)?;
                write(&mut encoder)?;
                encoder.finish().map(|_| Some("zstd"))?
            }
            Compression::Gzip => {
                let mut encoder =
                    flate2::write::GzEncoder::new(&mut bytes, flate2::Compression::fast());
                write(&mut encoder)?;
                encoder.finish().map(|_| Some("gzip"))?
            }
        };
        Ok(Self { statement, bytes: bytes.bytes.into(), encoding })
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }
}

struct BoundedBytes {
    bytes: Vec<u8>,
    max_bytes: usize,
}

impl Write for BoundedBytes {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + more.len() > self.max_bytes {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.bytes.write(more)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
