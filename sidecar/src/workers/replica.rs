//! One address of ClickHouse, as one table finds it: its last reading, and its circuit breaker.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chsink_crds::report::{Problem, Reason};
use chsink_crds::spec::Retry;

use super::{TableSnapshot, backoff};
use crate::config::Address;

/// A replica rests this many times as long as its failed insert took, so that one that hangs can
/// cost its shard only a small part of a worker's time.
const REST_PER_WAIT: u32 = 5;

pub(super) struct Replica {
    pub address: Address,
    /// The last reading, unless the table is known not to match the spec. An outage keeps it.
    pub snapshot: Option<Arc<TableSnapshot>>,
    /// Why the last reading failed. It is read in the background until one succeeds.
    pub unusable: Option<Problem>,
    /// Why it cannot hold the same data as another address of its shard.
    pub apart: Option<Problem>,
    /// Why its last insert failed, and when it may be tried again.
    resting: Option<(Problem, Instant)>,
    failed_inserts: u32,
    /// When it was last chosen for an insert.
    pub chosen: Option<Instant>,
}

impl Replica {
    pub fn new(address: Address) -> Self {
        let (snapshot, unusable, apart, resting, failed_inserts, chosen) = Default::default();
        Self { address, snapshot, unusable, apart, resting, failed_inserts, chosen }
    }

    /// What pauses its whole shard, since replicas must be alike.
    pub fn mismatch(&self) -> Option<&Problem> {
        self.unusable.as_ref().filter(|problem| is_mismatch(problem)).or(self.apart.as_ref())
    }

    /// Why it is passed over while its shard has another.
    pub fn problem(&self) -> Option<&Problem> {
        let resting = self.resting.as_ref().filter(|(_, until)| *until > Instant::now());
        self.unusable.as_ref().or(self.apart.as_ref()).or(resting.map(|(problem, _)| problem))
    }

    pub fn insert_succeeded(&mut self) {
        (self.resting, self.failed_inserts) = (None, 0);
    }

    pub fn insert_failed(&mut self, problem: Problem, took: Duration, retry: &Retry) {
        self.failed_inserts = self.failed_inserts.saturating_add(1);
        let rest = backoff(retry, self.failed_inserts) + took * REST_PER_WAIT;
        self.resting = Some((problem, Instant::now() + rest));
    }

    /// Proof that rows sent here would not reach `other`.
    pub fn apart_from(&self, other: &Self) -> Option<Problem> {
        let (mine, theirs) = (self.snapshot.as_ref()?, other.snapshot.as_ref()?);
        let table = mine.unreplicated.as_ref().or(theirs.unreplicated.as_ref())?;
        let different = self.address.shard == other.address.shard
            && mine.identity.as_ref()? != theirs.identity.as_ref()?;
        different.then(|| {
            self.address.blame(Reason::NotReplicated.because(format!(
                "{} and {} are different servers, and {table} is not replicated, so each would get \
                 only some of the rows; use a Replicated engine, list one address, or list them as \
                 separate clickhouse.shards",
                self.address.url, other.address.url
            )))
        })
    }
}

pub(super) fn is_mismatch(problem: &Problem) -> bool {
    [Reason::SchemaMismatch, Reason::TableMissing, Reason::DatabaseMissing, Reason::GrantMissing]
        .contains(&problem.reason)
}
