//! Gives each sink a task that reconciles it when one of its objects changes, and on a timer.
//!
//! A task belongs to a name, not to an object: it runs for as long as a sink or claim bears that
//! name, so claims are drained after their sink is gone.

mod api;
mod cache;
mod children;
mod claims;
mod finalizer;
mod reconcile;
mod reload;
mod reports;
mod rollout;
mod status;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use kube::Client;
use kube::runtime::events::{Recorder, Reporter};
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::{Instrument, info_span, warn};

use self::cache::Cache;
use self::reconcile::Reconciler;
use crate::metrics::Metrics;
use crate::names;
use crate::settings::OperatorSettings;

/// How many sinks talk to the API at once.
const MAX_SINKS_AT_API: usize = 4;
/// The wait before each pass, so that a burst of changes leads to only one.
const DEBOUNCE: Duration = Duration::from_millis(200);
const PASS_DEADLINE: Duration = Duration::from_secs(180);
/// The pause after a failed pass. It doubles with each further failure in a row.
const MIN_RETRY_PAUSE: Duration = Duration::from_secs(1);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(32);

/// A sink's name, whether or not the sink exists.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct SinkKey {
    namespace: String,
    name: String,
}

/// What every sink's task shares.
struct ControllerContext {
    client: Client,
    settings: Arc<OperatorSettings>,
    metrics: Arc<Metrics>,
    recorder: Recorder,
    /// A pass holds a permit while it talks to the API.
    api_turns: Semaphore,
    /// A Standalone sink holds a permit while an upgrade replaces its pods.
    rollout_turns: Arc<Semaphore>,
}

/// Runs the controller. Dropping the future stops every sink's task.
pub async fn run(
    client: &Client,
    settings: &Arc<OperatorSettings>,
    metrics: &Arc<Metrics>,
) -> anyhow::Result<()> {
    let reporter =
        Reporter { controller: names::MANAGER.into(), instance: Some(settings.identity.clone()) };
    let context = Arc::new(ControllerContext {
        client: client.clone(),
        settings: Arc::clone(settings),
        metrics: Arc::clone(metrics),
        recorder: Recorder::new(client.clone(), reporter),
        api_turns: Semaphore::new(MAX_SINKS_AT_API),
        rollout_turns: Arc::new(Semaphore::new(rollout::MAX_AT_ONCE)),
    });
    if settings.namespaces.is_empty() {
        return watch(&context, None).await;
    }
    // Each namespace has its own cache, so that a namespace that is gone holds up no other.
    try_join_all(settings.namespaces.iter().map(|name| watch(&context, Some(name)))).await?;
    Ok(())
}

/// Starts or wakes a sink's task on each change in `namespace`, where `None` is every namespace.
async fn watch(context: &Arc<ControllerContext>, namespace: Option<&str>) -> anyhow::Result<()> {
    let (cache, mut changes) = Cache::watch(&context.client, namespace);
    let cache = Arc::new(cache);
    let mut wakers: HashMap<SinkKey, Arc<Notify>> = HashMap::new();
    let mut tasks = JoinSet::new();
    loop {
        let key = tokio::select! {
            Some(key) = changes.next() => key,
            Some(ended) = tasks.join_next() => {
                let key = ended?;
                wakers.remove(&key);
                // Something may have appeared while the task was ending.
                if cache.read(&key).is_empty() { continue } else { key }
            }
            else => anyhow::bail!("the watches ended"),
        };
        let waker = wakers.entry(key).or_insert_with_key(|key| {
            let waker = Arc::default();
            let span = info_span!("sink", namespace = key.namespace, sink = key.name);
            let reconciler = Reconciler::new(key.clone(), Arc::clone(context), Arc::clone(&cache));
            tasks.spawn(reconcile_until_gone(reconciler, Arc::clone(&waker)).instrument(span));
            waker
        });
        waker.notify_one();
    }
}

/// A sink's task. It returns the sink's key once nothing bears that name.
async fn reconcile_until_gone(mut reconciler: Reconciler, waker: Arc<Notify>) -> SinkKey {
    let metrics = Arc::clone(&reconciler.api.context.metrics);
    let mut pause = Duration::ZERO;
    let mut retry_pause = MIN_RETRY_PAUSE;
    loop {
        let _ = timeout(pause, waker.notified()).await;
        sleep(DEBOUNCE).await;
        let timer = metrics.reconcile_duration.start_timer();
        // Boxed, so that a waiting sink does not hold the memory of a pass.
        let result = timeout(PASS_DEADLINE, Box::pin(reconciler.pass())).await;
        timer.observe_duration();
        let result = result.map_err(anyhow::Error::from).flatten();
        let outcome = if result.is_ok() { "ok" } else { "error" };
        metrics.reconciles.with_label_values(&[outcome]).inc();
        match result {
            Ok(None) => return reconciler.api.key.clone(),
            Ok(Some(next_pause)) => {
                pause = next_pause;
                retry_pause = MIN_RETRY_PAUSE;
            }
            Err(error) => {
                warn!(error = format!("{error:#}"), "will try again");
                pause = retry_pause;
                retry_pause = (retry_pause * 2).min(MAX_RETRY_PAUSE);
            }
        }
    }
}
