//! One table's servers, shared by the requests and the workers that write to it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chsink_core::encoder::Plan;
use chsink_core::schema::TableId;
use chsink_crds::report::{Problem, Reason};
use futures_util::future::{join_all, select_ok};
use tokio::sync::{Mutex, watch};

use super::plans::Plans;
use super::replica::{Replica, is_mismatch};
use super::survey::{TableSnapshot, expected};
use super::{State, backoff};
use crate::config::{Address, Config};

/// A row is not rejected on the word of a schema that is older than this.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// How long a request waits for ClickHouse to describe the table.
const AT_ONCE: Duration = Duration::from_millis(500);
/// The reading goes on without it, or the changes to a distant server's table would never be seen.
const IN_THE_END: Duration = Duration::from_secs(10);
/// A table that a person is mending should not wait long to be noticed.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct TableWatch {
    pub id: TableId,
    config: watch::Receiver<Arc<Config>>,
    /// The configuration whose addresses `state` lists, and since when.
    listed: std::sync::Mutex<Option<(Arc<Config>, Instant)>>,
    state: watch::Sender<State>,
    plans: Plans,
    /// Requests that want a fresh schema share one reading of it.
    refreshing: Mutex<()>,
}

impl TableWatch {
    pub fn new(id: TableId, config: watch::Receiver<Arc<Config>>) -> Arc<Self> {
        let (listed, state, plans, refreshing) = Default::default();
        Arc::new(Self { id, config, listed, state, plans, refreshing })
    }

    /// Reads the table once at every address, under a configuration that will not change.
    pub async fn survey(config: &Arc<Config>, id: &TableId) -> Arc<Self> {
        let target = Self::new(id.clone(), watch::channel(Arc::clone(config)).1);
        target.follow();
        let addresses = config.addresses(id);
        join_all(addresses.iter().map(|address| target.read(address, true))).await;
        target
    }

    /// The table as it was last read, if every shard can take rows.
    pub fn usable(&self) -> Result<Arc<TableSnapshot>, Problem> {
        let state = self.state.borrow();
        match (state.unusable(), state.weakest()) {
            (None, Some(snapshot)) => Ok(Arc::clone(snapshot)),
            (problem, _) => Err(problem.cloned().unwrap_or_default()),
        }
    }

    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&self.config.borrow())
    }

    /// Lists the addresses of the configuration in force. Returns it, and when that was first done.
    fn follow(&self) -> (Arc<Config>, Instant) {
        let mut listed = chsink_core::sync::lock(&self.listed);
        let config = self.config();
        listed.take_if(|(listed, _)| !Arc::ptr_eq(listed, &config));
        let list = || {
            self.state.send_modify(|state| state.list(config.addresses(&self.id)));
            (config, Instant::now())
        };
        listed.get_or_insert_with(list).clone()
    }

    pub fn state(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }

    /// The last reading, if it matched the spec that is in force now.
    pub fn snapshot(&self) -> Option<Arc<TableSnapshot>> {
        let (config, snapshot) = (self.config(), self.state.borrow().snapshot.clone()?);
        let current = Arc::ptr_eq(&snapshot.config, &config)
            || snapshot.config.table(&self.id) == config.table(&self.id);
        current.then_some(snapshot)
    }

    pub fn plan(&self) -> Option<Arc<Plan>> {
        self.snapshot().map(|snapshot| Arc::clone(&snapshot.plan))
    }

    /// The plan, which is waited for only if ClickHouse has not had its chance to give one.
    pub async fn plan_or_ask(self: &Arc<Self>) -> Option<Arc<Plan>> {
        match self.plan() {
            None if self.is_unasked() => self.fresh_plan().await,
            plan => plan,
        }
    }

    /// Whether ClickHouse has yet to be asked about the table under the spec in force.
    fn is_unasked(&self) -> bool {
        let state = self.state.borrow();
        state.unusable().is_none() && (state.asked.is_none() || state.snapshot.is_some())
    }

    /// The plan, read again first if it is old and ClickHouse answers at once.
    pub async fn fresh_plan(self: &Arc<Self>) -> Option<Arc<Plan>> {
        let _turn = self.refreshing.lock().await;
        if self.state.borrow().asked.is_none_or(|asked| asked.elapsed() > FRESH_FOR) {
            // A failure is kept in the state, and the old plan serves.
            let this = Arc::clone(self);
            let read = async move { tokio::time::timeout(IN_THE_END, this.read_any()).await };
            let _ = tokio::time::timeout(AT_ONCE, tokio::spawn(read)).await;
            self.state.send_if_modified(|state| {
                state.asked = Some(Instant::now());
                false
            });
        }
        self.plan()
    }

    /// Reads the table from whichever shard answers first.
    pub(super) async fn read_any(&self) -> Result<Arc<TableSnapshot>, Problem> {
        let (config, _) = self.follow();
        let shards = config.shards_of(&self.id).iter();
        let reads = shards.map(|shard| Box::pin(self.read_shard(&shard.name, false, false)));
        Ok(select_ok(reads).await?.0)
    }

    /// Reads the table at the replica of `shard` that is to take the next insert. `thorough` reads
    /// the grants and settings too, even if the table has not changed.
    pub async fn choose(&self, shard: &str, thorough: bool) -> Result<Arc<TableSnapshot>, Problem> {
        loop {
            let (config, since) = self.follow();
            let chosen = self.choose_under(&config, since, shard, thorough).await;
            // Otherwise the address may have left the spec, and with it what was known against it.
            if Arc::ptr_eq(&config, &self.config()) {
                return chosen;
            }
        }
    }

    async fn choose_under(
        &self,
        config: &Arc<Config>,
        since: Instant,
        shard: &str,
        thorough: bool,
    ) -> Result<Arc<TableSnapshot>, Problem> {
        // Nothing is sent before the replicas are validated, but one that hangs is not waited out.
        let heard = |replica: &Replica| {
            replica.unusable.is_some()
                || replica
                    .snapshot
                    .as_ref()
                    .is_some_and(|snapshot| Arc::ptr_eq(&snapshot.config, config))
        };
        let mut state = self.state();
        let all = state.wait_for(|state| state.of(shard).count() < 2 || state.of(shard).all(heard));
        let deadline = since + config.spec.clickhouse.connect_timeout.0;
        drop(tokio::time::timeout_at(deadline.into(), all).await);

        let snapshot = self.read_shard(shard, thorough, true).await?;
        let mismatch = self.state.borrow().of(shard).find_map(Replica::mismatch).cloned();
        mismatch.map_or(Ok(snapshot), Err)
    }

    async fn read_shard(
        &self,
        shard: &str,
        thorough: bool,
        takes_turn: bool,
    ) -> Result<Arc<TableSnapshot>, Problem> {
        let candidates = self.state.borrow().candidates(shard);
        let mut problem = None;
        for address in candidates {
            if takes_turn {
                self.change(&address, |replica| replica.chosen = Some(Instant::now()));
            }
            match self.read(&address, thorough).await {
                Err(failed) if !is_mismatch(&failed) => problem = Some(failed),
                read => return read,
            }
        }
        Err(problem.unwrap_or_else(|| {
            Reason::ShardNotInSpec.because(format!(
                "the spill holds rows for shard {shard}, which the spec does not list; list it \
                 again until they are delivered, with weight 0 if it is to get no others"
            ))
        }))
    }

    /// Reads the table at one address.
    pub(super) async fn read(
        &self,
        address: &Address,
        thorough: bool,
    ) -> Result<Arc<TableSnapshot>, Problem> {
        let (last, recovering) = self.state.borrow().at(address).map_or((None, true), |replica| {
            (replica.snapshot.clone(), replica.unusable.is_some() || replica.apart.is_some())
        });
        let (asked, config) = (Instant::now(), self.config());
        let last = last.filter(|_| !thorough && !recovering);
        let read = TableSnapshot::read(&config, &self.id, address, last, &self.plans).await;
        let read = read.map_err(|problem| address.blame(problem));
        self.state.send_modify(|state| {
            state.asked = state.asked.max(Some(asked));
            match &read {
                Ok(snapshot) => state.found(snapshot),
                Err(problem) => state.lost(address, problem),
            }
        });
        read
    }

    /// Changes what no one waits for.
    fn change(&self, address: &Address, change: impl FnOnce(&mut Replica)) {
        self.state.send_if_modified(|state| {
            state.at_mut(address).map(change);
            false
        });
    }

    /// Tells an address's circuit breaker how an insert went.
    pub(super) fn inserted(
        &self,
        snapshot: &TableSnapshot,
        failure: Option<Problem>,
        took: Duration,
    ) {
        self.change(&snapshot.address, |replica| match failure {
            Some(problem) => replica.insert_failed(problem, took, &snapshot.config.spec.retry),
            None => replica.insert_succeeded(),
        });
    }

    /// Whether a piece that has just failed at `tried` replicas of `shard` can go to another now.
    pub(super) fn can_fail_over(&self, shard: &str, tried: usize) -> bool {
        let state = self.state.borrow();
        tried < state.of(shard).count() && state.of(shard).any(|it| it.problem().is_none())
    }

    /// Takes a reading that was made elsewhere.
    pub fn assume(&self, snapshot: Arc<TableSnapshot>) {
        self.plans.adopt(&snapshot);
        self.state.send_modify(|state| {
            state.snapshot.get_or_insert(snapshot);
        });
    }

    /// Records how a batch's last attempt at a shard went: its problem, and whether it is out of
    /// retries.
    pub fn report(&self, shard: &str, batch: &str, failure: Option<(Problem, bool)>) {
        let key = (shard.into(), batch.into());
        self.state.send_if_modified(|state| match failure {
            Some(failure) => state.failing.insert(key, failure.clone()) != Some(failure),
            None => state.failing.remove(&key).is_some(),
        });
    }

    async fn changed(&self, tried: &Arc<Config>) {
        if self.config.clone().wait_for(|config| !Arc::ptr_eq(config, tried)).await.is_err() {
            std::future::pending().await
        }
    }

    /// Sleeps, unless the configuration changes from `tried` first.
    pub async fn pause(&self, delay: Duration, tried: &Arc<Config>) {
        let _ = tokio::time::timeout(delay, self.changed(tried)).await;
    }

    /// Validates the table at each address: at startup, after each change of configuration, and for
    /// as long as that fails. A valid table is left alone, so that an idle ClickHouse can sleep.
    pub async fn watch(self: Arc<Self>) {
        loop {
            let (config, _) = self.follow();
            if expected(&config, &self.id).is_none() {
                self.state.send_modify(|state| {
                    state.replicas.iter_mut().for_each(|it| *it = Replica::new(it.address.clone()));
                    state.snapshot = None;
                });
                self.changed(&config).await;
                continue;
            }
            let addresses = config.addresses(&self.id);
            tokio::select! {
                () = self.changed(&config) => {}
                _ = join_all(addresses.iter().map(|it| self.watch_one(it, &config))) => {}
            }
        }
    }

    async fn watch_one(&self, address: &Address, config: &Config) {
        let (mut state, mut failures) = (self.state(), 0_u32);
        let fault = |state: &State| {
            state.at(address).and_then(|it| it.unusable.as_ref().or(it.apart.as_ref()).cloned())
        };
        loop {
            let _ = self.read(address, false).await;
            let problem = fault(&state.borrow());
            if let Some(problem) = problem {
                failures = failures.saturating_add(1);
                if failures.is_power_of_two() {
                    tracing::warn!(table = %self.id, reason = problem.reason.to_string(), "{}", problem.message);
                }
            } else {
                failures = 0;
                drop(state.wait_for(|state| fault(state).is_some()).await);
            }
            tokio::time::sleep(backoff(&config.spec.retry, failures).min(LONGEST_PAUSE)).await;
        }
    }
}
