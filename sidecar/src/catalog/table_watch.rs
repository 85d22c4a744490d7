//! Reading one table at all of its addresses, for the requests and the workers that write to it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use chsink_core::encoder::{NewColumn, Plan};
use chsink_core::schema::TableId;
use chsink_core::sync::lock;
use chsink_crds::report::{Problem, Reason};
use futures_util::future::{join_all, select_ok};
use tokio::sync::watch;

use super::history::History;
use super::plans::Plans;
use super::replica::Replica;
use super::{Replicas, TableSnapshot, is_mismatch};
use crate::config::{Address, Config, ShardId};
use crate::runtime::backoff;
use crate::spill::Spill;

/// Before a row is rejected, the table is read again if the last reading is older than this.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// How long a request waits for that reading.
const REQUEST_WAIT: Duration = Duration::from_millis(500);
/// How long that reading may take in all. It goes on after the request has stopped waiting, or else a
/// change to the table of a distant server would never be seen.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest pause between readings that fail, so that a mended table is noticed soon.
const MAX_PAUSE: Duration = Duration::from_secs(5);

pub struct TableWatch {
    pub id: TableId,
    config: watch::Receiver<Arc<Config>>,
    applied: Mutex<Option<AppliedConfig>>,
    replicas: watch::Sender<Replicas>,
    plans: Plans,
    pub(super) history: History,
    /// The columns that were added elsewhere, and that an address has yet to get.
    pub(super) owed_columns: Mutex<Vec<(Address, NewColumn)>>,
    /// Lets one worker at a time add columns. The next then finds most of its own there.
    pub(super) altering: tokio::sync::Mutex<()>,
    /// Makes the requests that want a fresh plan share one reading.
    refreshing: tokio::sync::Mutex<()>,
}

/// The configuration whose addresses `replicas` has.
#[derive(Clone)]
struct AppliedConfig {
    config: Arc<Config>,
    since: Instant,
}

/// How much is read of a table that has not changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReadDepth {
    /// Only enough to see that it has not changed.
    Quick,
    /// Its grants and settings too.
    Full,
}

impl TableWatch {
    /// The `spill` remembers the table's columns, so that renames are noticed.
    pub fn new(
        id: TableId,
        config: watch::Receiver<Arc<Config>>,
        spill: Option<Arc<Spill>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            id,
            config,
            applied: Mutex::default(),
            replicas: watch::Sender::default(),
            plans: Plans::default(),
            history: History::new(spill),
            owed_columns: Mutex::default(),
            altering: tokio::sync::Mutex::default(),
            refreshing: tokio::sync::Mutex::default(),
        })
    }

    /// Reads the table once at every address, under a configuration that will not change.
    /// `spill` holds the rows that it is read for, and knows which of their columns were renamed.
    pub async fn read_once(
        config: &Arc<Config>,
        id: &TableId,
        spill: Option<&Arc<Spill>>,
    ) -> Arc<Self> {
        let (_, fixed_config) = watch::channel(Arc::clone(config));
        let table = Self::new(id.clone(), fixed_config, spill.cloned());
        table.apply_config();
        let addresses = config.addresses(id);
        join_all(addresses.iter().map(|address| table.read(address, ReadDepth::Full))).await;
        table
    }

    /// The table as it was last read, if every shard can take rows.
    pub fn usable(&self) -> Result<Arc<TableSnapshot>, Problem> {
        let replicas = self.replicas();
        match (replicas.unusable(), replicas.weakest()) {
            (None, Some(snapshot)) => Ok(Arc::clone(snapshot)),
            (problem, _) => Err(problem.cloned().unwrap_or_default()),
        }
    }

    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&self.config.borrow())
    }

    /// What is known of the table now. Readings wait while this is held.
    pub fn replicas(&self) -> watch::Ref<'_, Replicas> {
        self.replicas.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<Replicas> {
        self.replicas.subscribe()
    }

    /// Gives `replicas` the addresses of the configuration in force, unless it has them already.
    fn apply_config(&self) -> AppliedConfig {
        let mut applied = lock(&self.applied);
        let config = self.config();
        if let Some(applied) = &*applied
            && Arc::ptr_eq(&applied.config, &config)
        {
            return applied.clone();
        }
        self.replicas.send_modify(|replicas| replicas.set_addresses(config.addresses(&self.id)));
        applied.insert(AppliedConfig { config, since: Instant::now() }).clone()
    }

    /// The snapshot that requests are checked against, unless the table's spec has changed since.
    pub fn snapshot(&self) -> Option<Arc<TableSnapshot>> {
        let config = self.config();
        let snapshot = self.replicas().leading.clone()?;
        let is_current = Arc::ptr_eq(&snapshot.config, &config)
            || snapshot.config.table(&self.id) == config.table(&self.id);
        is_current.then_some(snapshot)
    }

    pub fn plan(&self) -> Option<Arc<Plan>> {
        self.snapshot().map(|snapshot| Arc::clone(&snapshot.plan))
    }

    /// The plan. Without one, this waits a moment for it, unless ClickHouse has failed to give one.
    pub async fn plan_or_ask(self: &Arc<Self>) -> Option<Arc<Plan>> {
        match self.plan() {
            None if self.is_worth_asking() => self.fresh_plan().await,
            plan => plan,
        }
    }

    /// For a table without a plan: whether ClickHouse has yet to be asked under the spec in force.
    fn is_worth_asking(&self) -> bool {
        let replicas = self.replicas();
        let is_of_older_spec = replicas.leading.is_some();
        replicas.unusable().is_none() && (replicas.asked.is_none() || is_of_older_spec)
    }

    /// The plan, read again first if it is old and ClickHouse answers at once.
    pub async fn fresh_plan(self: &Arc<Self>) -> Option<Arc<Plan>> {
        let _turn = self.refreshing.lock().await;
        if self.replicas().asked.is_none_or(|asked| asked.elapsed() > FRESH_FOR) {
            // A failure is recorded in `replicas`, and the old plan is used.
            let this = Arc::clone(self);
            let read = async move { tokio::time::timeout(READ_TIMEOUT, this.read_any()).await };
            let _ = tokio::time::timeout(REQUEST_WAIT, tokio::spawn(read)).await;
            self.change_quietly(|replicas| replicas.asked = Some(Instant::now()));
        }
        self.plan()
    }

    /// Reads the table from whichever shard answers first.
    pub async fn read_any(&self) -> Result<Arc<TableSnapshot>, Problem> {
        let config = self.apply_config().config;
        let shards = config.shards_of(&self.id).iter();
        let reads =
            shards.map(|shard| Box::pin(self.read_shard(&shard.id, ReadDepth::Quick, |_| {})));
        let (snapshot, _slower) = select_ok(reads).await?;
        Ok(snapshot)
    }

    /// Chooses the replica of `shard` that is to take the next insert, and reads the table there.
    pub async fn choose_replica(
        &self,
        shard: &ShardId,
        depth: ReadDepth,
    ) -> Result<Arc<TableSnapshot>, Problem> {
        loop {
            let applied = self.apply_config();
            self.await_first_readings(shard, &applied).await;
            let take_turn = |replica: &mut Replica| replica.chosen = Some(Instant::now());
            let chosen = self.read_shard(shard, depth, take_turn).await.and_then(|snapshot| {
                let mismatch = self.replicas().of(shard).find_map(Replica::mismatch).cloned();
                mismatch.map_or(Ok(snapshot), Err)
            });
            // A new configuration may have dropped the chosen address, and with it the problems that
            // were known of it. So the choice is made again.
            if Arc::ptr_eq(&applied.config, &self.config()) {
                return chosen;
            }
        }
    }

    /// Nothing may be sent to a shard before its replicas have been compared. This waits until each has
    /// been read under `applied`, but no longer than `connectTimeout`, since one of them may hang.
    async fn await_first_readings(&self, shard: &ShardId, applied: &AppliedConfig) {
        let is_current =
            |snapshot: &Arc<TableSnapshot>| Arc::ptr_eq(&snapshot.config, &applied.config);
        let has_answered = |replica: &Replica| {
            replica.read_failure.is_some() || replica.snapshot.as_ref().is_some_and(is_current)
        };
        let mut replicas = self.subscribe();
        let all_answered = replicas.wait_for(|replicas| {
            replicas.of(shard).count() < 2 || replicas.of(shard).all(has_answered)
        });
        let deadline = applied.since + applied.config.spec.clickhouse.connect_timeout.0;
        drop(tokio::time::timeout_at(deadline.into(), all_answered).await);
    }

    /// Reads the table at one replica of `shard` after another, until one can be read or shows a
    /// mismatch. `before_reading` is called on each.
    async fn read_shard(
        &self,
        shard: &ShardId,
        depth: ReadDepth,
        before_reading: impl Fn(&mut Replica),
    ) -> Result<Arc<TableSnapshot>, Problem> {
        let candidates = self.replicas().candidates(shard);
        let mut last_failure = None;
        for address in candidates {
            self.change_replica(&address, &before_reading);
            match self.read(&address, depth).await {
                Err(problem) if !is_mismatch(&problem) => last_failure = Some(problem),
                read => return read,
            }
        }
        Err(last_failure.unwrap_or_else(|| {
            Reason::ShardNotInSpec.because(format!(
                "the spill holds rows for shard {}, which the spec does not list; list it \
                 again until they are delivered, with weight 0 if it is to get no others",
                shard.label()
            ))
        }))
    }

    /// Reads the table at one address.
    pub async fn read(
        &self,
        address: &Address,
        depth: ReadDepth,
    ) -> Result<Arc<TableSnapshot>, Problem> {
        let trusted = self
            .replicas()
            .at(address)
            .filter(|replica| depth == ReadDepth::Quick && replica.needs_reading().is_none())
            .and_then(|replica| replica.snapshot.clone());
        let asked = Instant::now();
        let Self { id, plans, history, .. } = self;
        let read = TableSnapshot::read(&self.config(), id, address, trusted, plans, history).await;
        let read = read.map_err(|problem| address.blame(problem));
        self.replicas.send_modify(|replicas| {
            replicas.asked = replicas.asked.max(Some(asked));
            match &read {
                Ok(snapshot) => replicas.read_succeeded(snapshot),
                Err(problem) => replicas.read_failed(address, problem),
            }
        });
        read
    }

    /// Makes a change that no subscriber needs to be woken for.
    fn change_quietly(&self, change: impl FnOnce(&mut Replicas)) {
        self.replicas.send_if_modified(|replicas| {
            change(replicas);
            false
        });
    }

    fn change_replica(&self, address: &Address, change: impl FnOnce(&mut Replica)) {
        self.change_quietly(|replicas| {
            if let Some(replica) = replicas.at_mut(address) {
                change(replica);
            }
        });
    }

    /// Tells the circuit breaker of the snapshot's address how an insert went.
    pub fn record_insert(
        &self,
        snapshot: &TableSnapshot,
        failure: Option<Problem>,
        took: Duration,
    ) {
        self.change_replica(&snapshot.address, |replica| match failure {
            Some(problem) => replica.insert_failed(problem, took, &snapshot.config.spec.retry),
            None => replica.insert_succeeded(),
        });
    }

    /// Whether an insert that has just failed at `tried` replicas of `shard` can go to another now.
    pub fn can_fail_over(&self, shard: &ShardId, tried: usize) -> bool {
        let replicas = self.replicas();
        tried < replicas.of(shard).count()
            && replicas.of(shard).any(|replica| replica.problem().is_none())
    }

    /// Uses a snapshot that was made elsewhere, until the table has been read here.
    pub fn adopt(&self, snapshot: Arc<TableSnapshot>) {
        self.plans.adopt(&snapshot);
        self.replicas.send_modify(|replicas| {
            replicas.leading.get_or_insert(snapshot);
        });
    }

    /// Returns once a configuration other than `old` is in force.
    pub async fn config_changed(&self, old: &Arc<Config>) {
        if self.config.clone().wait_for(|config| !Arc::ptr_eq(config, old)).await.is_err() {
            std::future::pending().await
        }
    }

    /// Validates the table at each address: at startup, after each change of configuration, and for
    /// as long as that fails. A valid table is left alone, so that an idle ClickHouse can sleep.
    pub async fn watch(self: Arc<Self>) {
        loop {
            let config = self.apply_config().config;
            if config.expected_of(&self.id).is_none() {
                self.replicas.send_modify(Replicas::forget);
                self.config_changed(&config).await;
                continue;
            }
            let addresses = config.addresses(&self.id);
            let watching = addresses.iter().map(|address| self.watch_address(address, &config));
            tokio::select! {
                () = self.config_changed(&config) => {}
                _ = join_all(watching) => {}
            }
        }
    }

    async fn watch_address(&self, address: &Address, config: &Config) {
        let mut replicas = self.subscribe();
        let mut failures = 0_u32;
        let problem_in = |replicas: &Replicas| replicas.at(address)?.needs_reading().cloned();
        loop {
            let _ = self.read(address, ReadDepth::Quick).await;
            let problem = problem_in(&replicas.borrow());
            if let Some(Problem { reason, message }) = problem {
                failures = failures.saturating_add(1);
                if failures.is_power_of_two() {
                    tracing::warn!(table = %self.id, reason = reason.to_string(), "{message}");
                }
            } else {
                failures = 0;
                self.add_owed_columns(address).await;
                drop(replicas.wait_for(|replicas| problem_in(replicas).is_some()).await);
            }
            tokio::time::sleep(backoff(&config.spec.retry, failures).min(MAX_PAUSE)).await;
        }
    }
}
