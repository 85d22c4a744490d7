//! A disk in memory that fails at random and loses power. It promises only what POSIX does.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use chsink_core::sync::lock;
use jiff::Timestamp;

use super::disk::{Access, Disk, File, FileLock, VolumeSpace};

/// One process's view of the disk. It fails everything once that process is dead.
#[derive(Clone)]
pub struct FaultyDisk {
    state: Arc<Mutex<DiskState>>,
    process_number: u32,
}

pub struct DiskState {
    /// The share of changes that fail.
    pub failing: f64,
    /// The process dies after this many more changes.
    pub changes_left: Option<u32>,
    /// Syncs of files do nothing, as if the call had been removed.
    pub ignores_sync: bool,
    random: fastrand::Rng,
    process_number: u32,
    files: Vec<Content>,
    /// The names as last synced, then as they stood after each change since.
    names: Vec<BTreeMap<String, usize>>,
}

#[derive(Default)]
struct Content {
    /// Each byte, and whether the next sync writes it.
    cached: Vec<(u8, bool)>,
    synced: Vec<u8>,
}

impl FaultyDisk {
    pub fn new(seed: u64) -> Self {
        let state = DiskState {
            failing: 0.0,
            changes_left: None,
            ignores_sync: false,
            random: fastrand::Rng::with_seed(seed),
            process_number: 0,
            files: Vec::new(),
            names: vec![BTreeMap::new()],
        };
        Self { state: Arc::new(Mutex::new(state)), process_number: 0 }
    }

    pub fn state(&self) -> MutexGuard<'_, DiskState> {
        lock(&self.state)
    }

    /// The disk as the next process finds it. The page cache survives a kill.
    pub fn after_kill(&self) -> Self {
        let mut state = self.state();
        state.process_number += 1;
        state.changes_left = None;
        Self { state: Arc::clone(&self.state), process_number: state.process_number }
    }

    /// The disk after a power cut. What was not synced is gone, or there in part, or there with holes.
    pub fn after_power_cut(&self) -> Self {
        let next = self.after_kill();
        let DiskState { random, files, names, .. } = &mut *self.state();
        *names = vec![names.swap_remove(random.usize(..names.len()))];
        for Content { cached, synced } in files {
            let unsynced = cached.get(synced.len()..).unwrap_or_default();
            let kept = if random.bool() { 0 } else { random.usize(..=unsynced.len()) };
            for sector in unsynced[..kept].chunks(64) {
                let hole = random.u8(..8) == 0;
                synced.extend(sector.iter().map(|&(byte, _)| if hole { 0 } else { byte }));
            }
            *cached = synced.iter().map(|&byte| (byte, false)).collect();
        }
        next
    }

    fn alive(&self) -> io::Result<MutexGuard<'_, DiskState>> {
        let state = self.state();
        let alive = state.process_number == self.process_number && state.changes_left != Some(0);
        if alive { Ok(state) } else { Err(io::Error::other("the process is dead")) }
    }

    /// The state, and whether this change is to fail.
    fn change(&self) -> io::Result<(MutexGuard<'_, DiskState>, io::Result<()>)> {
        let mut state = self.alive()?;
        state.changes_left = state.changes_left.map(|left| left - 1);
        let fails = state.random.f64() < state.failing;
        Ok((state, if fails { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }))
    }

    fn change_names(
        &self,
        change: impl FnOnce(&mut BTreeMap<String, usize>) -> Option<()>,
    ) -> io::Result<()> {
        let (mut state, outcome) = self.change()?;
        outcome?;
        let mut names = state.current().clone();
        change(&mut names).ok_or(io::ErrorKind::NotFound)?;
        state.names.push(names);
        Ok(())
    }
}

impl DiskState {
    fn current(&self) -> &BTreeMap<String, usize> {
        &self.names[self.names.len() - 1]
    }
}

impl Disk for FaultyDisk {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.alive()?.current().keys().cloned().collect())
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        if access == Access::Create {
            let index = {
                let files = &mut self.alive()?.files;
                files.push(Content::default());
                files.len() - 1
            };
            self.change_names(|names| {
                names.insert(name.into(), index);
                Some(())
            })?;
        }
        let index = *self.alive()?.current().get(name).ok_or(io::ErrorKind::NotFound)?;
        Ok(Box::new(FaultyFile { disk: self.clone(), index }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.change_names(|names| {
            names.remove(from).map(|index| names.extend([(to.into(), index)]))
        })
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.change_names(|names| names.remove(name).map(drop))
    }

    fn sync_names(&self) -> io::Result<()> {
        let (mut state, outcome) = self.change()?;
        outcome?;
        state.names = vec![state.current().clone()];
        Ok(())
    }

    /// Only one process lives at a time.
    fn try_lock(&self, name: &str) -> io::Result<Option<FileLock>> {
        self.open(name, Access::Read).or_else(|_| self.open(name, Access::Create))?;
        Ok(Some(Box::new(())))
    }

    fn space(&self) -> io::Result<VolumeSpace> {
        Ok(VolumeSpace { free: 1 << 40, total: 1 << 40 })
    }
}

struct FaultyFile {
    disk: FaultyDisk,
    index: usize,
}

impl File for FaultyFile {
    fn len(&self) -> io::Result<u64> {
        Ok(self.disk.alive()?.files[self.index].cached.len() as u64)
    }

    fn modified(&self) -> io::Result<Timestamp> {
        Ok(Timestamp::now())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let state = self.disk.alive()?;
        let bytes = state.files[self.index].cached.iter().skip(offset as usize);
        Ok(buffer.iter_mut().zip(bytes).map(|(to, &(byte, _))| *to = byte).count())
    }

    /// A write that fails may have written a part.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        let (mut state, outcome) = self.disk.change()?;
        let len = if outcome.is_ok() { bytes.len() } else { state.random.usize(..=bytes.len()) };
        let cached = &mut state.files[self.index].cached;
        let start = offset as usize;
        cached.resize(cached.len().max(start + len), (0, true));
        for (to, &byte) in cached[start..].iter_mut().zip(&bytes[..len]) {
            *to = (byte, true);
        }
        outcome.map(|()| len)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        let (mut state, outcome) = self.disk.change()?;
        outcome?;
        state.files[self.index].cached.resize(len as usize, (0, true));
        Ok(())
    }

    /// As on Linux, a sync that fails may drop what it was to write, so that the next one succeeds
    /// without writing it.
    fn sync(&self) -> io::Result<()> {
        let (mut state, outcome) = self.disk.change()?;
        let writes = !state.ignores_sync && (outcome.is_ok() || state.random.bool());
        let Content { cached, synced } = &mut state.files[self.index];
        if writes {
            synced.resize(cached.len(), 0);
            for (&(byte, dirty), to) in cached.iter().zip(synced) {
                if dirty {
                    *to = byte;
                }
            }
        }
        for (_, dirty) in cached {
            *dirty = false;
        }
        outcome
    }
}
