//! The step that fetches each sidecar's `/status`.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::anyhow;
use axum::body::{Body, to_bytes};
use chsink_crds::report::SidecarReport;
use futures_util::{FutureExt, StreamExt, stream};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::time::{Instant, sleep, timeout};
use tracing::debug;

use crate::pods;

/// A pod is not asked again this soon, however often its sink is reconciled.
const MIN_ASK_INTERVAL: Duration = Duration::from_secs(2);
/// A pod that misses an answer or two keeps its last report.
const MAX_REPORT_AGE: Duration = Duration::from_secs(45);
const POD_DEADLINE: Duration = Duration::from_secs(3);
/// The time for asking all of a sink's pods. Unreachable pods must not keep its claims waiting.
const ROUND_DEADLINE: Duration = Duration::from_secs(4);
const MAX_REPORT_BYTES: usize = 1 << 20;
const MAX_PODS_ASKED_AT_ONCE: usize = 16;

/// The latest report of each of a sink's pods, by uid.
#[derive(Default)]
pub struct Reports(HashMap<String, PodContact>);

/// When a pod was last asked, and the last report that it gave.
#[derive(Default)]
struct PodContact {
    asked_at: Option<Instant>,
    answer: Option<PodAnswer>,
}

struct PodAnswer {
    at: Instant,
    report: SidecarReport,
}

/// A pod to ask. The pod that has waited longest sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DuePod {
    asked_at: Option<Instant>,
    uid: String,
    address: SocketAddr,
}

impl Reports {
    /// Asks those of `pods` that are due, and forgets every pod that is not among `pods`.
    pub async fn refresh(&mut self, pods: &[&Pod]) {
        let reachable = pods.iter().filter_map(|pod| Some((pod.uid()?, pods::admin_address(pod)?)));
        let addresses: HashMap<_, _> = reachable.collect();
        self.0.retain(|uid, _| addresses.contains_key(uid));
        let mut due = Vec::new();
        for (uid, address) in addresses {
            let asked_at = self.0.get(&uid).and_then(|contact| contact.asked_at);
            if asked_at.is_none_or(|at| at.elapsed() >= MIN_ASK_INTERVAL) {
                due.push(DuePod { asked_at, uid, address });
            }
        }
        // Pods that one round has no time for come first in the next.
        due.sort();

        let answers = stream::iter(due)
            .map(|pod| timeout(POD_DEADLINE, fetch(pod.address)).map(|answer| (pod.uid, answer)))
            .buffer_unordered(MAX_PODS_ASKED_AT_ONCE)
            .take_until(sleep(ROUND_DEADLINE));
        let mut answers = std::pin::pin!(answers);
        while let Some((uid, answer)) = answers.next().await {
            let contact = self.0.entry(uid).or_default();
            contact.asked_at = Some(Instant::now());
            match answer.map_err(anyhow::Error::from).flatten() {
                Ok(report) => contact.answer = Some(PodAnswer { at: Instant::now(), report }),
                Err(error) => debug!(error = format!("{error:#}"), "a pod gave no report"),
            }
        }
    }

    /// The pod's last report, unless that is too old.
    pub fn of(&self, pod: &Pod) -> Option<&SidecarReport> {
        let answer = self.0.get(pod.metadata.uid.as_ref()?)?.answer.as_ref()?;
        (answer.at.elapsed() < MAX_REPORT_AGE).then_some(&answer.report)
    }
}

/// Fetches one report. The request uses no proxy, follows no redirect, and keeps no connection.
async fn fetch(address: SocketAddr) -> anyhow::Result<SidecarReport> {
    let client =
        Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build_http::<Body>();
    let response = client.get(format!("http://{address}/status").parse()?).await?;
    if !response.status().is_success() {
        return Err(anyhow!("{address} answered {}", response.status()));
    }
    let body = to_bytes(Body::new(response.into_body()), MAX_REPORT_BYTES).await?;
    Ok(serde_json::from_slice(&body)?)
}
