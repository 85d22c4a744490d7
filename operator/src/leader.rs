//! Runs the controller while this replica holds the Lease.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use kube::Client;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::controller;
use crate::metrics::Metrics;
use crate::settings::OperatorSettings;

const LEASE_SECONDS: u64 = 20;
/// The lease is renewed this long before it runs out.
const GRACE_SECONDS: u64 = 10;

/// Competes for the Lease. Returns on SIGTERM, once the Lease is released.
pub async fn run(
    client: &Client,
    settings: &Arc<OperatorSettings>,
    metrics: &Arc<Metrics>,
) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let (mut leading, renewal) = tokio::select! {
        lease = open_lease(client, settings) => lease.watch().await,
        _ = terminate.recv() => return Ok(()),
    };
    let stopped = tokio::select! {
        failed = lead(&mut leading, client, settings, metrics) => failed,
        _ = terminate.recv() => Ok(()),
    };
    // Dropping the receiver makes the renewal task release the Lease.
    drop(leading);
    if !matches!(timeout(Duration::from_secs(5), renewal).await, Ok(Ok(Ok(_)))) {
        warn!("could not release the Lease; another replica takes over when it runs out");
    }
    stopped
}

/// Opens the Lease, and tries again until that succeeds.
async fn open_lease(client: &Client, settings: &OperatorSettings) -> LeaseManager {
    loop {
        let builder = LeaseManagerBuilder::new(client.clone(), &settings.name)
            .with_namespace(client.default_namespace())
            .with_identity(&settings.identity)
            .with_duration(LEASE_SECONDS)
            .with_grace(GRACE_SECONDS);
        match builder.build().await {
            Ok(lease) => return lease,
            Err(error) => warn!(%error, "cannot open the Lease"),
        }
        sleep(Duration::from_secs(2)).await;
    }
}

/// Starts the controller whenever `leading` turns true, and stops it whenever it turns false.
async fn lead(
    leading: &mut watch::Receiver<bool>,
    client: &Client,
    settings: &Arc<OperatorSettings>,
    metrics: &Arc<Metrics>,
) -> anyhow::Result<()> {
    loop {
        leading.wait_for(|leading| *leading).await.context("the Lease is no longer renewed")?;
        info!("leading");
        metrics.leader.set(1);
        tokio::select! {
            failed = controller::run(client, settings, metrics) => return failed,
            _ = leading.wait_for(|leading| !leading) => info!("no longer leading"),
        }
        metrics.leader.set(0);
    }
}
