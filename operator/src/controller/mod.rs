//! Gives each sink a task that reconciles it when something of its changes, and on a timer.
//!
//! A task belongs to a name, not to an object: it runs for as long as a sink or claim bears that
//! name, so claims are drained after their sink is gone.

mod api;
mod cache;
mod children;
mod reconcile;
mod reports;
mod volumes;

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
use crate::settings::Settings;

/// How many sinks talk to the API at once.
const CONCURRENCY: usize = 4;
/// Lets a burst of changes become one pass.
const DEBOUNCE: Duration = Duration::from_millis(200);
const PASS_DEADLINE: Duration = Duration::from_secs(180);

/// A sink's name, whether or not the sink exists.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Key {
    namespace: String,
    name: String,
}

/// What every sink's task shares.
struct Shared {
    client: Client,
    settings: Arc<Settings>,
    metrics: Arc<Metrics>,
    recorder: Recorder,
    turns: Semaphore,
}

/// Runs until it is dropped, which stops every task.
pub async fn run(
    client: &Client,
    settings: &Arc<Settings>,
    metrics: &Arc<Metrics>,
) -> anyhow::Result<()> {
    let reporter =
        Reporter { controller: names::MANAGER.into(), instance: Some(settings.identity.clone()) };
    let shared = Arc::new(Shared {
        client: client.clone(),
        settings: Arc::clone(settings),
        metrics: Arc::clone(metrics),
        recorder: Recorder::new(client.clone(), reporter),
        turns: Semaphore::new(CONCURRENCY),
    });
    if settings.namespaces.is_empty() {
        return watch(&shared, None).await;
    }
    // A cache each, so that a namespace that is gone holds up no other.
    try_join_all(settings.namespaces.iter().map(|name| watch(&shared, Some(name)))).await?;
    Ok(())
}

async fn watch(shared: &Arc<Shared>, namespace: Option<&str>) -> anyhow::Result<()> {
    let (cache, mut changes) = Cache::watch(&shared.client, namespace);
    let cache = Arc::new(cache);
    let mut wakers: HashMap<Key, Arc<Notify>> = HashMap::new();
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
            let reconciler = Reconciler::new(key.clone(), Arc::clone(shared), Arc::clone(&cache));
            tasks.spawn(work(reconciler, Arc::clone(&waker)).instrument(span));
            waker
        });
        waker.notify_one();
    }
}

async fn work(mut reconciler: Reconciler, waker: Arc<Notify>) -> Key {
    let metrics = Arc::clone(&reconciler.api.shared.metrics);
    let (mut pause, mut failures) = (Duration::ZERO, 0);
    loop {
        let _ = timeout(pause, waker.notified()).await;
        sleep(DEBOUNCE).await;
        let timer = metrics.reconcile_duration.start_timer();
        // Boxed, so that a waiting sink does not hold the memory of a pass.
        let passed = timeout(PASS_DEADLINE, Box::pin(reconciler.pass())).await;
        timer.observe_duration();
        let passed = passed.map_err(anyhow::Error::from).flatten();
        metrics.reconciles.with_label_values(&[if passed.is_ok() { "ok" } else { "error" }]).inc();
        match passed {
            Ok(None) => return reconciler.api.key.clone(),
            Ok(Some(next)) => (pause, failures) = (next, 0),
            Err(error) => {
                warn!(error = format!("{error:#}"), "will try again");
                pause = Duration::from_secs(1 << failures);
                failures = (failures + 1).min(5);
            }
        }
    }
}
