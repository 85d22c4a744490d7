//! The spill's directory, behind a trait so that tests can make it fail and lose power.

use std::any::Any;
use std::fs::{self, OpenOptions, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

/// A multiple of the sector of any common disk.
pub const BLOCK_BYTES: usize = 4096;

pub trait Disk: Send + Sync {
    fn list(&self) -> io::Result<Vec<String>>;
    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes new, changed and removed names survive a power cut.
    fn sync_names(&self) -> io::Result<()>;
    /// Takes a lock that holds until it is dropped or the process dies. `None` if another has it.
    fn try_lock(&self, name: &str) -> io::Result<Option<FileLock>>;
    fn space(&self) -> io::Result<VolumeSpace>;
}

pub trait File: Send + Sync {
    fn len(&self) -> io::Result<u64>;
    fn modified(&self) -> io::Result<Timestamp>;
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize>;
    /// False if it is never synced, and so need never reach the disk.
    fn is_durable(&self) -> bool {
        true
    }
    /// Writes whole blocks past the page cache. It fails where the volume cannot do that.
    fn write_direct_at(&self, _blocks: &[u8], _offset: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    fn set_len(&self, len: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

pub type FileLock = Box<dyn Any + Send + Sync>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// Makes the file, or empties it.
    Create,
}

/// The volume's size in bytes.
#[derive(Clone, Copy)]
pub struct VolumeSpace {
    pub free: u64,
    pub total: u64,
}

/// Reads or writes a file from an offset on, so that the standard library's buffers can be used.
pub struct FileCursor<'a> {
    pub file: &'a dyn File,
    pub offset: u64,
}

impl<'a> FileCursor<'a> {
    pub fn new(file: &'a dyn File, offset: u64) -> Self {
        Self { file, offset }
    }

    /// Writes whole blocks, directly if the volume can. Volumes refuse that with different errors, so
    /// any error leads to a plain write, which meets a real fault again.
    pub fn write_blocks(&mut self, blocks: &[u8]) -> io::Result<()> {
        if self.file.write_direct_at(blocks, self.offset).is_err() {
            return self.write_all(blocks);
        }
        self.offset += blocks.len() as u64;
        Ok(())
    }
}

impl Read for FileCursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read_at(buffer, self.offset)?;
        self.offset += read as u64;
        Ok(read)
    }
}

impl Write for FileCursor<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write_at(bytes, self.offset)?;
        self.offset += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for FileCursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.offset = match to {
            SeekFrom::Start(offset) => offset,
            SeekFrom::Current(step) => self.offset.saturating_add_signed(step),
            SeekFrom::End(step) => self.file.len()?.saturating_add_signed(step),
        };
        Ok(self.offset)
    }
}

/// A real directory.
pub struct Directory {
    path: PathBuf,
    /// Whether syncs are made.
    durable: bool,
}

impl Directory {
    pub fn existing(path: &Path) -> io::Result<Self> {
        fs::read_dir(path)?;
        Ok(Self { path: path.into(), durable: true })
    }

    /// Makes the directory if it is missing.
    pub fn create(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let missing = path.ancestors().take_while(|directory| !directory.exists()).count();
        fs::create_dir_all(&path)?;
        for parent in path.ancestors().skip(1).take(missing) {
            fs::File::open(parent)?.sync_all()?;
        }
        Self::existing(&path)
    }

    /// A directory that is deleted when the process ends. It is never synced, as that would protect nothing.
    pub fn scratch(path: &Path) -> Self {
        Self { path: path.into(), durable: false }
    }

    fn options(write: bool) -> OpenOptions {
        let mut options = OpenOptions::new();
        options.read(true).write(write).mode(0o660);
        options
    }
}

impl Disk for Directory {
    fn list(&self) -> io::Result<Vec<String>> {
        let names =
            fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().into_string().ok()));
        names.filter_map(Result::transpose).collect()
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        let create = access == Access::Create;
        let mut options = Self::options(access != Access::Read);
        let file = options.create(create).truncate(create).open(self.path.join(name))?;
        Ok(Box::new(DirectoryFile { file, durable: self.durable }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync_names(&self) -> io::Result<()> {
        if self.durable { fs::File::open(&self.path)?.sync_all() } else { Ok(()) }
    }

    fn try_lock(&self, name: &str) -> io::Result<Option<FileLock>> {
        let file = Self::options(true).create(true).open(self.path.join(name))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Box::new(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn space(&self) -> io::Result<VolumeSpace> {
        let volume = rustix::fs::statvfs(&self.path)?;
        let bytes = |blocks: u64| blocks.saturating_mul(volume.f_frsize);
        Ok(VolumeSpace { free: bytes(volume.f_bavail), total: bytes(volume.f_blocks) })
    }
}

struct DirectoryFile {
    file: fs::File,
    durable: bool,
}

impl File for DirectoryFile {
    fn len(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn modified(&self) -> io::Result<Timestamp> {
        self.file.metadata()?.modified()?.try_into().map_err(io::Error::other)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file.read_at(buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.file.write_at(bytes, offset)
    }

    fn is_durable(&self) -> bool {
        self.durable
    }

    #[cfg(target_os = "linux")]
    fn write_direct_at(&self, blocks: &[u8], offset: u64) -> io::Result<()> {
        use rustix::fs::{OFlags, fcntl_setfl};

        fcntl_setfl(&self.file, OFlags::DIRECT)?;
        let written = self.file.write_all_at(blocks, offset);
        fcntl_setfl(&self.file, OFlags::empty())?;
        written
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.file.set_len(len)
    }

    fn sync(&self) -> io::Result<()> {
        if self.durable { self.file.sync_data() } else { Ok(()) }
    }
}
