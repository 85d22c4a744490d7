//! The lane of each table. No lane waits for another, so one table's trouble holds up no other table.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use chsink_core::reader::ChunkLimits;
use chsink_core::schema::TableId;
use chsink_core::sync::lock;
use chsink_crds::report::Problem;
use futures_util::future::join_all;
use tokio::sync::watch;

use super::Lane;
use crate::catalog::TableWatch;
use crate::config::Config;
use crate::delivery::Resources;
use crate::runtime::memory::Reservation;

/// Caps `maxRequestBytes`, since an entry in the spill gives its length in 32 bits.
const MAX_BODY_BYTES: usize = 1 << 30;

pub struct Lanes {
    resources: Arc<Resources>,
    config: watch::Receiver<Arc<Config>>,
    intake: Arc<Intake>,
    by_table: Mutex<BTreeMap<TableId, Lane>>,
}

/// What all lanes share, and what the sink's readiness depends on.
#[derive(Default)]
pub(super) struct Intake {
    pub stopping: AtomicBool,
    /// Why the last write of a request failed, until a write succeeds.
    pub write_failure: Mutex<Option<String>>,
}

impl Lanes {
    pub fn new(resources: Arc<Resources>, config: watch::Receiver<Arc<Config>>) -> Self {
        Self { resources, config, intake: Arc::default(), by_table: Mutex::default() }
    }

    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&self.config.borrow())
    }

    pub fn resources(&self) -> &Arc<Resources> {
        &self.resources
    }

    /// The size of the largest request, and the name of the limit that it comes from.
    pub fn request_limit(&self) -> (usize, &'static str) {
        let in_spec = (self.config().spec.ingest.max_request_bytes.0 as usize).min(MAX_BODY_BYTES);
        match self.resources.budget.request_bytes {
            affordable if affordable < in_spec => (affordable, "an eighth of the memory limit"),
            _ => (in_spec, "maxRequestBytes"),
        }
    }

    /// The limits on a request's body, once it is read in its format.
    pub fn chunk_limits(&self) -> ChunkLimits {
        ChunkLimits {
            request_bytes: self.request_limit().0,
            ..ChunkLimits::of(&self.config().spec)
        }
    }

    /// Memory for a request to grow into as it is read.
    pub fn request_memory(&self) -> Reservation {
        self.resources.budget.requests.reservation()
    }

    /// A table's lane. It is started if there is none, and then lasts as long as the process.
    pub fn of(&self, table: &TableId) -> Lane {
        let mut lanes = lock(&self.by_table);
        if let Some(lane) = lanes.get(table) {
            return lane.clone();
        }
        let spill = Arc::clone(&self.resources.spill);
        let watch = TableWatch::new(table.clone(), self.config.clone(), Some(spill));
        let lane = Lane::start(Arc::clone(&self.resources), Arc::clone(&self.intake), watch);
        lanes.insert(table.clone(), lane.clone());
        lane
    }

    pub fn all(&self) -> Vec<Lane> {
        lock(&self.by_table).values().cloned().collect()
    }

    /// What the catalog knows of a table.
    pub fn table(&self, table: &TableId) -> Arc<TableWatch> {
        Arc::clone(&self.of(table).destination.table)
    }

    /// Why rows do not reach some shard of a table.
    pub fn problem(&self, table: &TableId) -> Option<Problem> {
        self.of(table).destination.problem()
    }

    /// Returns once all that was accepted before the call is stored or rejected.
    pub async fn flush(&self) {
        join_all(self.all().iter().map(Lane::flush)).await;
    }

    /// Flushes each table and shard for as long as its attempts succeed.
    pub async fn flush_healthy_shards(&self) {
        join_all(self.all().iter().map(Lane::flush_healthy_shards)).await;
    }

    /// Has each open batch sent as soon as a worker is free.
    pub async fn hurry(&self) {
        join_all(self.all().iter().map(Lane::hurry)).await;
    }

    /// Refuses requests from now on. When this returns, no request is still being written.
    pub async fn stop_accepting(&self) {
        self.intake.stopping.store(true, SeqCst);
        self.hurry().await;
    }

    pub fn is_stopping(&self) -> bool {
        self.intake.stopping.load(SeqCst)
    }

    /// Why the last write of a request failed, unless the disk has worked since.
    pub fn write_failure(&self) -> Option<String> {
        lock(&self.intake.write_failure).clone()
    }

    pub fn clear_write_failure(&self) {
        *lock(&self.intake.write_failure) = None;
    }
}
