//! What is known of one table now, shared by the requests and the workers that write to it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chsink_crds::report::Problem;
use tokio::sync::{Mutex, watch};

use super::survey::{Live, expected};
use crate::config::Config;
use crate::encoder::Plan;
use crate::problem::Reason;
use crate::schema::TableId;

/// A row is not rejected on the word of a schema that is older than this.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// How long a request waits for ClickHouse to describe the table.
const AT_ONCE: Duration = Duration::from_millis(500);
/// A table that a person is mending should not wait long to be noticed.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct Target {
    pub id: TableId,
    config: watch::Receiver<Arc<Config>>,
    state: watch::Sender<State>,
    /// Requests that want a fresh schema share one reading of it.
    refreshing: Mutex<()>,
}

#[derive(Default)]
pub struct State {
    /// The last reading, unless the table is known not to match the spec. An outage keeps it.
    pub live: Option<Arc<Live>>,
    pub schema_valid: Option<bool>,
    /// Why the table could not be read or used.
    unusable: Option<Problem>,
    asked: Option<Instant>,
    /// The batches whose last attempt failed, and whether they are out of retries.
    failing: BTreeMap<String, (Problem, bool)>,
}

impl State {
    pub fn problem(&self) -> Option<&Problem> {
        self.unusable.as_ref().or(self.failing.values().next().map(|(problem, _)| problem))
    }

    /// Whether a batch's last attempt failed.
    pub fn is_failing(&self) -> bool {
        !self.failing.is_empty()
    }

    /// Why a batch is out of retries, if one is.
    pub fn stalled(&self) -> Option<&Problem> {
        self.failing.values().find_map(|(problem, stalled)| stalled.then_some(problem))
    }
}

impl Target {
    pub fn new(id: TableId, config: watch::Receiver<Arc<Config>>) -> Arc<Self> {
        Arc::new(Self { id, config, state: watch::Sender::default(), refreshing: Mutex::new(()) })
    }

    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&self.config.borrow())
    }

    pub fn state(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }

    /// The plan for the spec in force, if the table has been read and matches.
    pub fn plan(&self) -> Option<Arc<Plan>> {
        let (config, live) = (self.config(), self.state.borrow().live.clone()?);
        let current = Arc::ptr_eq(&live.config, &config)
            || live.config.table(&self.id) == config.table(&self.id);
        current.then(|| Arc::clone(&live.plan))
    }

    /// Whether ClickHouse has yet to be asked about the table under the spec in force.
    pub fn is_unasked(&self) -> bool {
        let state = self.state.borrow();
        state.unusable.is_none() && (state.asked.is_none() || state.live.is_some())
    }

    /// The plan, read again first if it is old and ClickHouse answers at once.
    pub async fn fresh_plan(&self) -> Option<Arc<Plan>> {
        let _turn = self.refreshing.lock().await;
        if self.state.borrow().asked.is_none_or(|asked| asked.elapsed() > FRESH_FOR) {
            // A failure is kept in the state, and the old plan serves.
            let _ = tokio::time::timeout(AT_ONCE, self.refresh(false)).await;
            self.state.send_if_modified(|state| {
                state.asked = Some(Instant::now());
                false
            });
        }
        self.plan()
    }

    /// Reads the table. `thorough` reads the grants and settings too, even if it has not changed.
    pub async fn refresh(&self, thorough: bool) -> Result<Arc<Live>, Problem> {
        let (last, recovering) = {
            let state = self.state.borrow();
            (state.live.clone(), state.unusable.is_some())
        };
        let asked = Instant::now();
        let read = Live::read(&self.config(), &self.id, last, thorough || recovering).await;
        self.state.send_modify(|state| {
            state.asked = state.asked.max(Some(asked));
            match &read {
                Ok(live) => self.found(state, live),
                Err(problem) => Self::lost(state, problem),
            }
        });
        read
    }

    /// Takes a reading that was made elsewhere.
    pub fn assume(&self, live: Arc<Live>) {
        self.state.send_modify(|state| {
            state.live.get_or_insert(live);
        });
    }

    fn found(&self, state: &mut State, live: &Arc<Live>) {
        let (table, last) = (&self.id, state.live.replace(Arc::clone(live)));
        if !last.as_ref().is_some_and(|last| Arc::ptr_eq(&last.plan, &live.plan)) {
            live.plan.warnings().for_each(|warning| tracing::warn!(%table, "{warning}"));
        }
        if state.unusable.take().is_some()
            || last.is_none_or(|last| last.guarantee != live.guarantee)
        {
            let (guarantee, why) = (live.guarantee.level, &live.guarantee.reason);
            tracing::info!(%table, ?guarantee, why, "the table matches the spec");
        }
        state.schema_valid = Some(true);
    }

    fn lost(state: &mut State, problem: &Problem) {
        let invalid = [
            Reason::SchemaMismatch,
            Reason::TableMissing,
            Reason::DatabaseMissing,
            Reason::GrantMissing,
        ];
        if invalid.iter().any(|reason| reason.is(problem)) {
            (state.live, state.schema_valid) = (None, Some(false));
        }
        state.unusable = Some(problem.clone());
    }

    /// Records how a batch's last attempt went: its problem, and whether it is out of retries.
    pub fn report(&self, batch: &str, failure: Option<(Problem, bool)>) {
        self.state.send_if_modified(|state| match failure {
            Some(failure) => state.failing.insert(batch.into(), failure.clone()) != Some(failure),
            None => state.failing.remove(batch).is_some(),
        });
    }

    /// Sleeps, unless the configuration changes from `tried` first.
    pub async fn pause(&self, delay: Duration, tried: &Arc<Config>) {
        let mut config = self.config.clone();
        let changed = async {
            if config.wait_for(|config| !Arc::ptr_eq(config, tried)).await.is_err() {
                std::future::pending().await
            }
        };
        let _ = tokio::time::timeout(delay, changed).await;
    }

    /// Validates the table at startup, after each change of configuration, and for as long as it
    /// has a problem. A valid table is left alone, so that an idle ClickHouse can sleep.
    pub async fn watch(self: Arc<Self>) {
        let (mut state, mut failures) = (self.state(), 0_u32);
        loop {
            let config = self.config();
            if expected(&config, &self.id).is_none() {
                self.state.send_modify(|state| (state.unusable, state.live) = (None, None));
                self.pause(Duration::MAX, &config).await;
                continue;
            }
            if let Err(problem) = self.refresh(false).await {
                failures = failures.saturating_add(1);
                if failures.is_power_of_two() {
                    tracing::warn!(table = %self.id, reason = problem.reason, "{}", problem.message);
                }
            } else {
                failures = 0;
                tokio::select! {
                    () = self.pause(Duration::MAX, &config) => continue,
                    _ = state.wait_for(|state| state.unusable.is_some()) => {}
                }
            }
            self.pause(super::backoff(&config.spec.retry, failures).min(LONGEST_PAUSE), &config)
                .await;
        }
    }
}
