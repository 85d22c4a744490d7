//! The running service: it starts the lanes on a spill, follows the configuration, does the upkeep,
//! and reports on it all.

mod dead_letters;
mod feed;
mod metrics;
#[cfg(test)]
mod model;
mod reload;
mod source_warnings;
mod status;
mod upkeep;

use std::io;
use std::sync::{Arc, Mutex};

use chsink_core::schema::TableId;
use chsink_crds::report::Problem;
use dead_letters::DeadLetterState;
pub use feed::{Feed, cannot_use};
pub use metrics::metrics_page;
pub use reload::follow_config;
use tokio::sync::watch;
use upkeep::SpillGrowth;

use crate::config::Config;
use crate::delivery::Resources;
use crate::ingest::Lanes;
use crate::runtime::memory::Budget;
use crate::runtime::meters::Meters;
use crate::runtime::threads::blocking;
use crate::spill::{FileKind, FileLock, FileName, KeyLimits, Spill};

/// For the table in a batch's header, gives the table that the batch is to be delivered to.
pub type Retarget = Box<dyn Fn(&TableId) -> TableId + Send + Sync>;

pub struct Sink {
    pub lanes: Lanes,
    config: watch::Sender<Arc<Config>>,
    /// Why the newest manifest or Secret was refused.
    config_problem: Mutex<Option<Problem>>,
    retarget: Retarget,
    started: tokio::time::Instant,
    growth: SpillGrowth,
    dead_letters: DeadLetterState,
    _spill_lock: FileLock,
}

impl Sink {
    /// Recovers what the spill holds, and starts to deliver it.
    pub async fn start(
        config: Arc<Config>,
        spill: Arc<Spill>,
        spill_lock: FileLock,
        budget: Budget,
        retarget: Retarget,
    ) -> io::Result<Arc<Self>> {
        let resources = Resources::new(Arc::clone(&spill), budget).map_err(io::Error::other)?;
        let config = watch::Sender::new(config);
        let sink = Arc::new(Self {
            lanes: Lanes::new(Arc::new(resources), config.subscribe()),
            config,
            config_problem: Mutex::default(),
            retarget,
            started: tokio::time::Instant::now(),
            growth: SpillGrowth::default(),
            dead_letters: DeadLetterState::default(),
            _spill_lock: spill_lock,
        });
        let key_limits = sink.key_limits();
        let batches = blocking(move || {
            spill.load_keys(key_limits)?;
            spill.remove_temporaries(FileKind::Batch)?;
            spill.remove_temporaries(FileKind::Damaged)?;
            spill.list(FileKind::Batch)
        });
        sink.recover(batches.await?).await;
        sink.open_lanes();
        // Dead letters that cannot be read stop the start, since a report without them would mislead.
        dead_letters::tend(&sink, false).await?;
        let spill = Arc::clone(sink.spill());
        blocking(move || spill.measure_volume()).await;
        tokio::spawn(upkeep::run(Arc::clone(&sink)));
        tokio::spawn(dead_letters::run(Arc::clone(&sink)));
        Ok(sink)
    }

    /// Reads batch files, and queues each in its table's lane.
    async fn recover(self: &Arc<Self>, batches: Vec<FileName>) {
        let this = Arc::clone(self);
        let recovered = blocking(move || {
            let recovered = this.spill().recover(batches, &this.retarget);
            // Delivery must know from its first note on whether the volume is full.
            if !recovered.is_empty() {
                this.spill().measure_volume();
            }
            recovered
        })
        .await;
        if !recovered.is_empty() {
            tracing::info!(batches = recovered.len(), "found a backlog in the spill");
        }
        for (name, table) in recovered {
            self.lanes.of(&table).enqueue(name);
        }
    }

    /// Starts a lane for each table of the spec, so that each is validated before its first request.
    fn open_lanes(&self) {
        for table in self.config().table_ids() {
            self.lanes.of(&table);
        }
    }

    fn key_limits(&self) -> KeyLimits {
        let spec = &self.config().spec;
        let in_memory = self.lanes.resources().budget.keys;
        let count = in_memory.min(KeyLimits::count_within(spec.spill.size.0));
        KeyLimits { window: spec.ingest.idempotency_window(), count }
    }

    pub fn config(&self) -> Arc<Config> {
        self.lanes.config()
    }

    pub fn spill(&self) -> &Arc<Spill> {
        &self.lanes.resources().spill
    }

    pub fn meters(&self) -> &Meters {
        &self.lanes.resources().meters
    }
}
