//! The keys of accepted requests, by which a resend is recognised.
//!
//! A key is synced in its request's entry. Before that file is deleted or rewritten, the key is synced
//! to a file of keys. So a key is on the disk from the moment that its rows are.

mod book;
mod files;

use std::io;
use std::sync::Mutex;

use book::KeyBook;
pub use book::KeyLimits;
use chsink_core::sync::lock;
use chsink_crds::report::KeysReport;
use files::KeyFiles;
use jiff::Timestamp;

use super::Spill;
use super::format::{KeyId, KeyRecord};

/// A full book lies in this many files, so that few forgotten keys stay on the disk.
const FILES_PER_BOOK: usize = 8;
/// The keys' files take at most this part of the spill: a sixteenth.
const SHARE_OF_SPILL: u64 = 16;

/// Whoever needs both takes `files` first. The book is never locked while the disk is touched, except
/// at the start.
#[derive(Default)]
pub struct Keys {
    book: Mutex<KeyBook>,
    files: Mutex<KeyFiles>,
}

impl KeyLimits {
    /// How many keys a spill of this size has room for.
    pub fn count_within(spill_bytes: u64) -> usize {
        let records = (spill_bytes / SHARE_OF_SPILL) as usize / KeyRecord::BYTES;
        // The oldest file may be all but forgotten, and be twice as long as is aimed for.
        records / (FILES_PER_BOOK + 2) * FILES_PER_BOOK
    }
}

fn now() -> u32 {
    Timestamp::now().as_second() as u32
}

impl Spill {
    /// Reads the files of keys. Call it once, before any batch is recovered.
    pub fn load_keys(&self, limits: KeyLimits) -> io::Result<()> {
        let mut files = lock(&self.keys.files);
        let mut book = lock(&self.keys.book);
        book.limits = limits;
        let now = now();
        *files = KeyFiles::read(&*self.disk, |record| {
            book.add_found(record, now);
            book.next_serial()
        })?;
        self.inventory().key_bytes = files.charge();
        Ok(())
    }

    /// What was accepted under this key within the window, if anything was.
    pub fn find_key(&self, id: &KeyId) -> Option<KeyRecord> {
        lock(&self.keys.book).find(id, now())
    }

    /// Remembers the keys of requests that have just been synced.
    pub(super) fn add_keys(&self, records: Vec<KeyRecord>) {
        let mut book = lock(&self.keys.book);
        records.into_iter().for_each(|record| book.add(record));
    }

    /// Remembers the key of a request that an earlier process left.
    pub(super) fn add_found_key(&self, record: KeyRecord) {
        lock(&self.keys.book).add_found(record, now());
    }

    /// Syncs every remembered key to the files of keys.
    pub(super) fn save_keys(&self) -> io::Result<()> {
        let mut files = lock(&self.keys.files);
        let end = lock(&self.keys.book).next_serial();
        while files.saved_until < end {
            let book = lock(&self.keys.book);
            let first = book.first_serial();
            let start = files.saved_until.max(first);
            let file_records = book.limits.count.div_ceil(FILES_PER_BOOK).max(1);
            let mut bytes = Vec::new();
            book.since(start).take(file_records).for_each(|record| record.write(&mut bytes));
            drop(book);
            files.drop_before(&*self.disk, first)?;
            match bytes.len() / KeyRecord::BYTES {
                0 => files.saved_until = start,
                count => {
                    files.append(&*self.disk, &bytes, start + count as u64, file_records as u64)?;
                }
            }
            self.inventory().key_bytes = files.charge();
        }
        Ok(())
    }

    /// Forgets the keys that `limits` no longer keep, and deletes their files.
    pub fn expire_keys(&self, limits: KeyLimits) -> io::Result<()> {
        let mut files = lock(&self.keys.files);
        let mut book = lock(&self.keys.book);
        book.limits = limits;
        book.expire(now());
        let first = book.first_serial();
        drop(book);
        let dropped = files.drop_before(&*self.disk, first);
        self.inventory().key_bytes = files.charge();
        dropped
    }

    pub fn keys_report(&self) -> KeysReport {
        let book = lock(&self.keys.book);
        KeysReport { count: book.len() as u64, window_seconds: book.window(now()).as_secs() }
    }
}
