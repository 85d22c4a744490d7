//! The versions that changes get at acceptance. They only rise, also through a restart that finds no
//! batch to read the last one from.

use std::io::{self, Read, Write};
use std::sync::Mutex;

use chsink_core::sync::lock;
use jiff::Timestamp;

use super::Spill;
use super::disk::{Access, FileCursor};

/// It holds a number, in digits, that is above every version given out so far.
const FILE: &str = "version";
const DRAFT: &str = "version.new";
/// The file runs a second ahead, so that most requests need no sync for it.
const LEAD: u64 = 1_000_000_000;

/// It is read from the disk when the first change arrives.
#[derive(Default)]
pub struct Clock(Mutex<Option<Reading>>);

#[derive(Clone, Copy)]
struct Reading {
    next: u64,
    synced: u64,
}

impl Spill {
    /// Gives out `count` consecutive versions, and returns the first. That is `wanted`, in
    /// nanoseconds since 1970, unless it would not be above all earlier ones.
    pub fn take_versions(&self, wanted: u64, count: u64) -> io::Result<u64> {
        let mut clock = lock(&self.versions.0);
        let Reading { next, mut synced } = clock.map_or_else(|| self.read_clock(), Ok)?;
        let first = next.max(wanted);
        let next = first.saturating_add(count);
        if next > synced {
            synced = next.saturating_add(LEAD);
            let draft = self.disk.open(DRAFT, Access::Create)?;
            FileCursor(&*draft, 0).write_all(synced.to_string().as_bytes())?;
            draft.sync()?;
            self.disk.rename(DRAFT, FILE)?;
            self.disk.sync_names()?;
        }
        *clock = Some(Reading { next, synced });
        Ok(first)
    }

    /// It never starts before the present, so a new spill carries on from the one that it replaces.
    fn read_clock(&self) -> io::Result<Reading> {
        let mut digits = Vec::new();
        match self.disk.open(FILE, Access::Read) {
            Ok(file) => drop(FileCursor(&*file, 0).read_to_end(&mut digits)?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => digits.push(b'0'),
            Err(error) => return Err(error),
        }
        let synced = String::from_utf8_lossy(&digits).parse().unwrap_or_else(|_| {
            tracing::error!(file = FILE, "the file is damaged; versions go on from the present");
            0
        });
        let now = u64::try_from(Timestamp::now().as_nanosecond()).unwrap_or(0);
        Ok(Reading { next: now.max(synced), synced })
    }
}
