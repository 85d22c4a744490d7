//! The memory budget: a third of the container's limit, in four pools that never wait for each
//! other.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const WITHOUT_LIMIT: usize = 160 << 20;
const PATIENCE: Duration = Duration::from_secs(10);
/// The unit of a permit.
const KIB: usize = 1024;

#[derive(Clone, Debug, thiserror::Error)]
#[error("too many requests are in progress")]
pub struct Busy;

pub struct Budget {
    /// Requests, from their first byte until they are synced.
    pub requests: Pool,
    /// Columns kept until their batch is sent. A batch that finds no room is read from its file.
    pub columns: Pool,
    /// Batches that are being read from their files.
    pub replay: Pool,
    /// The emptied columns of requests, kept for the next ones.
    pub spare: Pool,
    /// The most that one block may grow to.
    pub block_bytes: usize,
}

impl Budget {
    pub fn for_this_container() -> Self {
        let limit = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]
            .into_iter()
            .find_map(|path| std::fs::read_to_string(path).ok()?.trim().parse::<usize>().ok());
        // Version 1 of cgroups spells "no limit" as a huge number.
        Self::new(limit.filter(|limit| *limit < 1 << 50).map_or(WITHOUT_LIMIT, |limit| limit / 3))
    }

    /// A fifth is left for the overdrafts.
    pub fn new(bytes: usize) -> Self {
        let [requests, columns, replay, spare] = [8, 2, 8, 20].map(|part| Pool::new(bytes / part));
        Self { requests, columns, replay, spare, block_bytes: bytes / 2 }
    }
}

/// One holder at a time may overdraw a pool. So work that is larger than the pool still gets done,
/// and holders that each need more cannot wait for each other.
#[derive(Clone)]
pub struct Pool {
    free: Arc<Semaphore>,
    size: usize,
    overdraft: Arc<Semaphore>,
}

impl Pool {
    fn new(bytes: usize) -> Self {
        let size = (bytes / KIB).min(u32::MAX as usize >> 3);
        Self { free: Semaphore::new(size).into(), size, overdraft: Semaphore::new(1).into() }
    }

    pub fn bytes(&self) -> usize {
        self.size * KIB
    }

    /// Whether a quarter would be free with `bytes` more in use.
    pub fn can_spare(&self, bytes: usize) -> bool {
        self.free.available_permits() >= bytes.div_ceil(KIB) + self.size / 4
    }

    pub fn reservation(&self) -> Reservation {
        Reservation { pool: self.clone(), held: None, overdraft: None }
    }
}

pub struct Reservation {
    pool: Pool,
    held: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedSemaphorePermit>,
}

impl Reservation {
    fn held(&self) -> usize {
        self.held.as_ref().map_or(0, OwnedSemaphorePermit::num_permits)
    }

    /// The permits that `bytes` would take beyond those held, unless the pool is too small.
    fn missing(&self, bytes: usize) -> Option<u32> {
        let permits = bytes.div_ceil(KIB);
        (permits <= self.pool.size).then(|| permits.saturating_sub(self.held()) as u32)
    }

    fn add(&mut self, permits: OwnedSemaphorePermit) {
        match &mut self.held {
            Some(held) => held.merge(permits),
            None => self.held = Some(permits),
        }
    }

    /// Holds exactly `bytes` of the pool, if they are free now.
    pub fn try_resize(&mut self, bytes: usize) -> bool {
        let more = self
            .missing(bytes)
            .map(|more| Arc::clone(&self.pool.free).try_acquire_many_owned(more));
        let Some(Ok(more)) = more else { return false };
        self.add(more);
        let spare = self.held() - bytes.div_ceil(KIB);
        drop(self.held.as_mut().and_then(|held| held.split(spare)));
        self.overdraft = None;
        true
    }

    /// What it holds of the pool.
    pub fn bytes(&self) -> usize {
        self.held() * KIB
    }

    pub fn is_overdrawn(&self) -> bool {
        self.overdraft.is_some()
    }

    /// Like [`Self::resize`], for a producer who would rather be told to come back.
    pub async fn resize_soon(&mut self, bytes: usize) -> Result<(), Busy> {
        tokio::time::timeout(PATIENCE, self.resize(bytes)).await.map_err(|_| Busy)
    }

    /// Waits until `bytes` may be used.
    pub async fn resize(&mut self, bytes: usize) {
        if self.try_resize(bytes) || self.overdraft.is_some() {
            return;
        }
        let Pool { free, overdraft, .. } = self.pool.clone();
        let missing = self.missing(bytes);
        tokio::select! {
            biased;
            Ok(more) = free.acquire_many_owned(missing.unwrap_or(0)), if missing.is_some() => self.add(more),
            Ok(permit) = overdraft.acquire_owned() => (self.held, self.overdraft) = (None, Some(permit)),
            else => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn one_holder_at_a_time_may_exceed_the_pool_while_small_ones_pass() {
        let pool = Pool::new(10 * KIB);
        let (mut first, mut second, mut small) =
            (pool.reservation(), pool.reservation(), pool.reservation());
        assert!(first.resize(50 * KIB).now_or_never().is_some());
        assert!(second.resize(11 * KIB).now_or_never().is_none());
        assert!(small.try_resize(6 * KIB) && !second.try_resize(6 * KIB));

        assert!(first.try_resize(4 * KIB));
        assert!(second.resize(11 * KIB).now_or_never().is_some());
        drop((first, small));
        assert!(pool.reservation().try_resize(10 * KIB));
    }
}
