//! Reads Parquet as an Arrow stream.
//!
//! The `parquet` crate trusts a file enough to panic, or to take any amount of memory, when that is damaged.
//! So it runs in a process of its own, whose death costs only that input.

mod decode;
mod int96;

use std::fs::File;
use std::io::{self, Read};
use std::process::{Child, Command, Stdio};

pub use decode::{Args, run};

/// The hidden command that decodes.
pub const COMMAND: &str = "decode-parquet";

/// The stream that a decoding process writes. Dropping it ends the process.
pub struct ArrowStream {
    decoder: Child,
    /// How many rows the file says that it has.
    pub rows: u64,
}

impl ArrowStream {
    /// Decoding may take `max_bytes` of memory, if that is given.
    pub fn of(file: File, max_bytes: Option<usize>) -> io::Result<Self> {
        let mut command = Command::new("/proc/self/exe");
        command.arg(COMMAND).args(max_bytes.map(|bytes| bytes.to_string())).env_clear();
        let decoder = command.stdin(file).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let mut stream = Self { decoder, rows: 0 };
        let mut rows = [0; 8];
        stream.read_exact(&mut rows)?;
        stream.rows = u64::from_le_bytes(rows);
        Ok(stream)
    }

    /// Says why the process failed, if it did.
    fn finish(&mut self) -> io::Result<()> {
        let said =
            self.decoder.stderr.take().map(io::read_to_string).transpose()?.unwrap_or_default();
        let status = self.decoder.wait()?;
        match status.code() {
            Some(0) => Ok(()),
            Some(_) => Err(io::Error::new(io::ErrorKind::InvalidData, said.trim())),
            None => Err(io::Error::new(
                io::ErrorKind::OutOfMemory,
                "the Parquet file is damaged, or decoding it takes more memory than there is; \
                 write smaller pages, or send fewer columns",
            )),
        }
    }
}

impl Read for ArrowStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.decoder.stdout.as_mut().map_or(Ok(0), |stream| stream.read(buffer))? {
            0 if !buffer.is_empty() => self.finish().map(|()| 0),
            len => Ok(len),
        }
    }
}

impl Drop for ArrowStream {
    fn drop(&mut self) {
        let _ = self.decoder.kill();
        let _ = self.decoder.wait();
    }
}
