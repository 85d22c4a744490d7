//! Fetches each sidecar's `/status`.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::anyhow;
use axum::body::{Body, to_bytes};
use chsink_crds::report::SidecarReport;
use futures_util::{StreamExt, stream};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::time::{Instant, sleep, timeout};
use tracing::debug;

use crate::pods;

/// A pod is not asked again this soon, however often its sink is reconciled.
const FRESH: Duration = Duration::from_secs(2);
/// A pod that misses an answer or two keeps its last report.
const STALE: Duration = Duration::from_secs(45);
const POD_DEADLINE: Duration = Duration::from_secs(3);
/// Pods that cannot be reached must not keep a sink's claims waiting.
const ROUND_DEADLINE: Duration = Duration::from_secs(4);
const MAX_REPORT_BYTES: usize = 1 << 20;

/// The latest report of each of a sink's pods, by uid.
#[derive(Default)]
pub struct Reports(HashMap<String, Entry>);

#[derive(Default)]
struct Entry {
    asked: Option<Instant>,
    answer: Option<(Instant, SidecarReport)>,
}

impl Reports {
    pub async fn refresh(&mut self, pods: &[&Pod]) {
        let reachable = pods.iter().filter_map(|pod| Some((pod.uid()?, pods::admin_address(pod)?)));
        let addresses: HashMap<_, _> = reachable.collect();
        self.0.retain(|uid, _| addresses.contains_key(uid));
        let mut due: Vec<_> = addresses
            .into_iter()
            .map(|(uid, address)| (self.0.get(&uid).and_then(|entry| entry.asked), uid, address))
            .filter(|(asked, ..)| asked.is_none_or(|asked| asked.elapsed() >= FRESH))
            .collect();
        // Those that a round has no time for are the first of the next.
        due.sort();

        let answers = stream::iter(due)
            .map(async |(_, uid, address)| (uid, timeout(POD_DEADLINE, fetch(address)).await))
            .buffer_unordered(16)
            .take_until(sleep(ROUND_DEADLINE));
        let mut answers = std::pin::pin!(answers);
        while let Some((uid, answer)) = answers.next().await {
            let entry = self.0.entry(uid).or_default();
            entry.asked = Some(Instant::now());
            match answer.map_err(anyhow::Error::from).flatten() {
                Ok(report) => entry.answer = Some((Instant::now(), report)),
                Err(error) => debug!(error = format!("{error:#}"), "a pod gave no report"),
            }
        }
    }

    pub fn of(&self, pod: &Pod) -> Option<&SidecarReport> {
        let (answered, report) = self.0.get(pod.metadata.uid.as_ref()?)?.answer.as_ref()?;
        (answered.elapsed() < STALE).then_some(report)
    }
}

/// Uses no proxy, follows no redirect, and keeps no connection.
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
