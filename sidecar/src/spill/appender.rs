//! Gathers the bytes that one sync adds to a file, and sends a large amount past the page cache.
//!
//! A batch's file is seldom read. Caching its pages, writing them back and dropping them takes the kernel
//! several times as long as a direct write does. That needs whole blocks, from memory that starts on one.

use std::io::{self, Read, Write};

use super::disk::{BLOCK_BYTES, File, FileCursor};

/// Less than this goes through the page cache, since padding it to a block would waste too much room.
const MIN_DIRECT_BYTES: usize = 32 << 10;
const BUFFER_BYTES: usize = 512 << 10;

pub struct Appender<'a> {
    /// It is where the gathered bytes belong.
    cursor: FileCursor<'a>,
    is_direct: bool,
    /// It never grows, so it never moves.
    buffer: Vec<u8>,
    /// Where the gathered bytes start in `buffer`. Its address is a multiple of a block.
    start: usize,
    /// Where they end once there is no room for more.
    end: usize,
}

impl<'a> Appender<'a> {
    /// `least_bytes` is about how much will be written from `offset` on, or less.
    pub fn new(file: &'a dyn File, offset: u64, least_bytes: usize) -> io::Result<Self> {
        let is_direct = file.is_durable() && least_bytes >= MIN_DIRECT_BYTES;
        let room = if is_direct { BUFFER_BYTES } else { 2 * MIN_DIRECT_BYTES };
        let mut buffer = Vec::<u8>::with_capacity(BLOCK_BYTES + room);
        let start = buffer.as_ptr().addr().wrapping_neg() % BLOCK_BYTES;
        // A block that has begun is written again with the others. Left in the page cache, its new bytes
        // could reach the disk after theirs, and a power cut would leave a gap that looks like damage.
        let begun = if is_direct { offset % BLOCK_BYTES as u64 } else { 0 };
        buffer.resize(start + begun as usize, 0);
        FileCursor::new(file, offset - begun).read_exact(&mut buffer[start..])?;
        Ok(Self {
            cursor: FileCursor::new(file, offset - begun),
            is_direct,
            buffer,
            start,
            end: start + room,
        })
    }

    /// Whether the bytes should end with a block. A part of one costs the disk another write.
    pub fn is_direct(&self) -> bool {
        self.is_direct
    }

    /// Where the next byte goes in the file.
    pub fn offset(&self) -> u64 {
        self.cursor.offset + (self.buffer.len() - self.start) as u64
    }
}

impl Write for Appender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // The page cache takes bytes from anywhere, so a large amount need not be gathered.
        if !self.is_direct && bytes.len() >= MIN_DIRECT_BYTES {
            self.flush()?;
            return self.cursor.write(bytes);
        }
        if self.buffer.len() == self.end {
            self.flush()?;
        }
        let taken = bytes.len().min(self.end - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut gathered = &self.buffer[self.start..];
        if self.is_direct {
            let (blocks, rest) = gathered.as_chunks::<BLOCK_BYTES>();
            self.cursor.write_blocks(blocks.as_flattened())?;
            gathered = rest;
        }
        self.cursor.write_all(gathered)?;
        self.buffer.truncate(self.start);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::Mutex;

    use jiff::Timestamp;

    use super::*;
    use crate::spill::disk::{Access, Directory, Disk};

    /// A real file, which counts the bytes of its direct writes and holds them to their rules.
    struct Watched(Box<dyn File>, Mutex<usize>);

    impl File for Watched {
        fn len(&self) -> io::Result<u64> {
            self.0.len()
        }

        fn modified(&self) -> io::Result<Timestamp> {
            self.0.modified()
        }

        fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
            self.0.read_at(buffer, offset)
        }

        fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
            assert_eq!(offset, self.len()?);
            self.0.write_at(bytes, offset)
        }

        fn is_durable(&self) -> bool {
            self.0.is_durable()
        }

        fn write_direct_at(&self, blocks: &[u8], offset: u64) -> io::Result<()> {
            assert_eq!(offset, self.len()? / 4096 * 4096);
            let places = [blocks.as_ptr().addr(), blocks.len(), offset as usize];
            assert_eq!(places.map(|place| place % BLOCK_BYTES), [0; 3]);
            *self.1.lock().unwrap() += blocks.len();
            self.0.write_direct_at(blocks, offset)
        }

        fn set_len(&self, len: u64) -> io::Result<()> {
            self.0.set_len(len)
        }

        fn sync(&self) -> io::Result<()> {
            self.0.sync()
        }
    }

    /// Appends random bytes of many lengths, and checks the file. Returns how many bytes were written directly,
    /// and how many lie in the whole blocks of the large amounts.
    fn direct_and_large_bytes(open: fn(&Path) -> Directory) -> (usize, usize) {
        let folder = tempfile::tempdir().unwrap();
        let file = open(folder.path()).open("file", Access::Create).unwrap();
        let file = Watched(file, Mutex::default());
        let mut random = fastrand::Rng::with_seed(1);
        let mut expected = Vec::new();
        let mut large = 0;
        for len in [40_960, 1, 32_767, 32_768, 4_095, 70_001, 1_200_000, 0, 524_288, 100] {
            let bytes: Vec<_> = (0..len).map(|_| random.u8(..)).collect();
            let start = expected.len();
            let mut appender = Appender::new(&file, start as u64, len).unwrap();
            let (head, body) = bytes.split_at(len.min(100));
            appender.write_all(head).unwrap();
            for part in body.chunks(random.usize(1..700_000)) {
                appender.write_all(part).unwrap();
            }
            appender.flush().unwrap();
            expected.extend(bytes);
            assert_eq!(appender.offset(), expected.len() as u64);
            if len >= 32_768 {
                large += (expected.len() / 4096 - start / 4096) * 4096;
            }
        }
        assert!(std::fs::read(folder.path().join("file")).unwrap() == expected);
        (file.1.into_inner().unwrap(), large)
    }

    #[test]
    fn a_file_gets_every_byte_in_order_and_each_whole_block_of_a_large_amount_directly() {
        let (direct, large) = direct_and_large_bytes(|path| Directory::existing(path).unwrap());
        assert_eq!(direct, large);
    }

    #[test]
    fn a_file_that_is_never_synced_gets_every_byte_through_the_page_cache() {
        assert_eq!(direct_and_large_bytes(Directory::scratch).0, 0);
    }
}
