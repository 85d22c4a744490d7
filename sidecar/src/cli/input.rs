//! One file or pipe of records.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use chsink_core::reader::{Chunk, ChunkLimits, InputFormat, mislabelled};
use indicatif::ProgressBar;

use crate::parquet::ArrowStream;

pub const STANDARD_INPUT: &str = "-";

pub struct Input {
    pub path: PathBuf,
    /// What messages call it.
    pub name: String,
    pub format: InputFormat,
    /// Whether the user gave the format, and not the name.
    is_format_given: bool,
    /// A pipe or a device has no length.
    pub len: Option<u64>,
}

/// How inputs are cut into chunks.
pub struct Cutting {
    pub limits: ChunkLimits,
    pub records_at: Option<String>,
}

/// Wraps a file's bytes in a reader that decompresses them.
type Decompressor = fn(Box<dyn Read>) -> io::Result<Box<dyn Read>>;

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// The decompressor that a file's extension calls for, or `None` if the file is not compressed.
fn decompressor(path: &Path) -> Option<Decompressor> {
    match extension(path).as_str() {
        "gz" => Some(|input| Ok(Box::new(flate2::read::MultiGzDecoder::new(input)))),
        "zst" => Some(|input| Ok(Box::new(zstd::Decoder::new(input)?))),
        _ => None,
    }
}

impl Input {
    /// Checks that `path` can be read. Without `format`, it goes by the extension before any `.gz` or `.zst`.
    pub fn new(path: &Path, format: Option<InputFormat>) -> io::Result<Self> {
        let plain_name = if decompressor(path).is_some() { &path.with_extension("") } else { path };
        let is_format_given = format.is_some();
        let format = format.unwrap_or_else(|| InputFormat::of_extension(&extension(plain_name)));
        if path == Path::new(STANDARD_INPUT) {
            return Ok(Self {
                path: path.into(),
                name: "stdin".into(),
                format,
                is_format_given,
                len: None,
            });
        }
        let metadata = path.metadata()?;
        if metadata.is_file() {
            File::open(path)?;
        }
        let len = metadata.is_file().then_some(metadata.len());
        Ok(Self {
            path: path.into(),
            name: path.display().to_string(),
            format,
            is_format_given,
            len,
        })
    }

    /// Hands `each` the chunks, and moves `progress` on by the input's length.
    pub fn read(
        &self,
        Cutting { limits, records_at }: &Cutting,
        progress: &ProgressBar,
        mut each: impl FnMut(Chunk) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut limits = ChunkLimits { may_pause: self.len.is_none(), ..limits.clone() };
        // An envelope is never cut, so it may be as large as a request.
        if records_at.is_some() && self.format == InputFormat::Json {
            limits.record_bytes = limits.request_bytes;
        }
        if self.format == InputFormat::Parquet {
            return self.read_parquet(&limits, progress, each);
        }
        for chunk in self.format.chunks(self.open(progress)?, &limits) {
            let mut chunk = chunk?;
            chunk.format.find_records_at(records_at.as_deref());
            each(chunk)?;
        }
        Ok(())
    }

    fn read_parquet(
        &self,
        limits: &ChunkLimits,
        progress: &ProgressBar,
        mut each: impl FnMut(Chunk) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut bytes = self.open(&ProgressBar::hidden())?;
        let file = if self.len.is_some() && decompressor(&self.path).is_none() {
            File::open(&self.path)?
        } else {
            let mut copy = tempfile::tempfile().context(
                "Parquet is read from its end, and so from a temporary copy; set TMPDIR to a directory for it",
            )?;
            io::copy(&mut bytes, &mut copy)?;
            copy
        };
        let start = progress.position();
        let len = self.len.unwrap_or(file.metadata()?.len());
        let stream = ArrowStream::of(file, None)?;
        let bytes_per_row = len as f64 / stream.rows.max(1) as f64;
        for chunk in self.format.chunks(stream, &ChunkLimits { may_pause: false, ..limits.clone() })
        {
            let chunk = chunk?;
            progress.set_position(start + (chunk.first_line as f64 * bytes_per_row) as u64);
            each(chunk)?;
        }
        progress.set_position(start + len);
        Ok(())
    }

    /// The bytes, which are decompressed and move `progress` as they are read.
    fn open(&self, progress: &ProgressBar) -> anyhow::Result<impl Read + use<>> {
        let raw: Box<dyn Read> = if self.path == Path::new(STANDARD_INPUT) {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(&self.path)?)
        };
        let raw = Box::new(progress.wrap_read(raw));
        let plain = match decompressor(&self.path) {
            Some(decompress) => decompress(raw)?,
            None => raw,
        };
        let mut plain = BufReader::with_capacity(1 << 16, plain);
        let start = plain.fill_buf()?;
        mislabelled::check_signature(self.format, start)?;
        // A pipe may have given only a banner so far.
        if self.len.is_some() && !self.is_format_given {
            mislabelled::check_text(self.format, start)?;
        }
        Ok(plain)
    }
}
