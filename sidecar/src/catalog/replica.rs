//! One address of ClickHouse, as one table finds it: its last snapshot, and its circuit breaker.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chsink_crds::report::{Problem, Reason};
use chsink_crds::spec::Retry;

use super::{TableSnapshot, is_mismatch};
use crate::config::Address;
use crate::runtime::backoff;

/// A replica is passed over for this many times as long as its failed insert took. So a replica that hangs costs
/// its shard only a small part of a worker's time.
const COOLDOWN_PER_WAIT: u32 = 5;

pub(super) struct Replica {
    pub address: Address,
    /// The last reading. An outage keeps it, but a table that does not match the spec clears it.
    pub snapshot: Option<Arc<TableSnapshot>>,
    /// Why the last reading failed. The table is read in the background until a reading succeeds.
    pub read_failure: Option<Problem>,
    /// Set if this address cannot hold the same rows as another address of its shard.
    pub not_replicated: Option<Problem>,
    cooldown: Option<Cooldown>,
    /// How many inserts have failed in a row.
    failed_inserts: u32,
    /// When it was last chosen for an insert.
    pub chosen: Option<Instant>,
}

/// The pause after a failed insert.
struct Cooldown {
    why: Problem,
    until: Instant,
}

impl Replica {
    pub fn new(address: Address) -> Self {
        Self {
            address,
            snapshot: None,
            read_failure: None,
            not_replicated: None,
            cooldown: None,
            failed_inserts: 0,
            chosen: None,
        }
    }

    /// Whether the last reading succeeded.
    pub fn is_read(&self) -> bool {
        self.snapshot.is_some() && self.read_failure.is_none()
    }

    /// A problem that only another reading can show to be gone.
    pub fn needs_reading(&self) -> Option<&Problem> {
        self.read_failure.as_ref().or(self.not_replicated.as_ref())
    }

    /// A problem that pauses the whole shard, since its replicas must be alike.
    pub fn mismatch(&self) -> Option<&Problem> {
        let of_table = self.read_failure.as_ref().filter(|problem| is_mismatch(problem));
        of_table.or(self.not_replicated.as_ref())
    }

    /// Why this replica is passed over while its shard has another.
    pub fn problem(&self) -> Option<&Problem> {
        let cooldown = self.cooldown.as_ref().filter(|cooldown| cooldown.until > Instant::now());
        self.needs_reading().or(cooldown.map(|cooldown| &cooldown.why))
    }

    pub fn insert_succeeded(&mut self) {
        self.cooldown = None;
        self.failed_inserts = 0;
    }

    pub fn insert_failed(&mut self, why: Problem, took: Duration, retry: &Retry) {
        self.failed_inserts = self.failed_inserts.saturating_add(1);
        let length = backoff(retry, self.failed_inserts) + took * COOLDOWN_PER_WAIT;
        self.cooldown = Some(Cooldown { why, until: Instant::now() + length });
    }

    /// Why an insert that is tried here and then at `other` can be stored twice, if it can.
    pub fn gap_with(&self, other: &Self) -> Option<String> {
        let mine = &self.snapshot.as_ref()?.storage.view_identities;
        let theirs = &other.snapshot.as_ref()?.storage.view_identities;
        let mut views = mine.keys();
        let view =
            views.find(|view| theirs.get(view).is_some_and(|theirs| *theirs != mine[view]))?;
        Some(format!(
            "{} and {} know the view {view} by different UUIDs, so a retry at the other replica can \
             store rows twice in its target; upgrade both to ClickHouse 25.5 or later, or create the \
             view with one UUID, as ON CLUSTER does",
            self.address.url, other.address.url
        ))
    }

    /// A problem if `other` is of the same shard, and rows sent here would certainly not reach it.
    pub fn not_replicated_with(&self, other: &Self) -> Option<Problem> {
        let mine = self.snapshot.as_ref()?;
        let theirs = other.snapshot.as_ref()?;
        let table = mine.storage.unreplicated.as_ref().or(theirs.storage.unreplicated.as_ref())?;
        if self.address.shard != other.address.shard
            || mine.server_identity.as_ref()? == theirs.server_identity.as_ref()?
        {
            return None;
        }
        Some(self.address.blame(Reason::NotReplicated.because(format!(
            "{} and {} are different servers, and {table} is not replicated, so each would get \
             only some of the rows; use a Replicated engine, list one address, or list them as \
             separate clickhouse.shards",
            self.address.url, other.address.url
        ))))
    }
}
