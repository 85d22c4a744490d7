//! `chsink serve`

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::time::timeout;

use super::Finished;
use super::running::{ServiceArgs, cannot_use, stop_signal};
use super::target::TargetArgs;
use crate::server::{self, Address};
use crate::spill::Directory;

/// With the next, this fits in a pod's default grace period of 30 seconds.
const LAST_REPLIES: Duration = Duration::from_secs(5);
const LAST_FLUSH: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    service: ServiceArgs,
    /// Where producers connect; `:PORT` is every interface [default: 127.0.0.1:8124, or the
    /// manifest's ingest.port]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<Address>,
    /// Where probes, metrics and status are served [default: 127.0.0.1:9124, or the manifest's
    /// ingest.adminPort]
    #[arg(long, value_name = "ADDRESS")]
    admin_listen: Option<Address>,
    #[command(flatten)]
    target: TargetArgs,
}

pub async fn run(Args { service, listen, admin_listen, target }: Args) -> anyhow::Result<Finished> {
    let (stop, source) = (stop_signal()?, target.source(true)?);
    let disk =
        Directory::create(&service.spill_dir).with_context(|| cannot_use(&service.spill_dir))?;
    let Some(sink) =
        stop.run_until_cancelled(service.start(source, disk, Box::new(Clone::clone))).await
    else {
        return Ok(Finished::Clean);
    };
    let sink = sink?;
    let config = sink.config();
    if let Some(missing) = config.missing_secret() {
        tracing::error!(reason = missing.reason.to_string(), "{}", missing.message);
    }

    let bind = async |address: Option<Address>, port| {
        let address = address.unwrap_or_else(|| Address::loopback(port));
        server::bind(&address).await.with_context(|| format!("cannot listen on {address}"))
    };
    let ingest = bind(listen, config.spec.ingest.port).await?;
    let admin = bind(admin_listen, config.spec.ingest.admin_port).await?;
    tracing::info!(ingest = %ingest.local_addr()?, admin = %admin.local_addr()?, "listening");
    tokio::spawn(server::admin(admin, Arc::clone(&sink)));
    let serving = tokio::spawn(server::ingest(ingest, Arc::clone(&sink), stop.clone()));

    stop.cancelled().await;
    tracing::info!("stopping");
    // Whatever these two leave undone is safe: unanswered, or in the spill.
    let _ = timeout(LAST_REPLIES, serving).await;
    sink.lanes.stop_accepting().await;
    let _ = timeout(LAST_FLUSH, sink.lanes.flush_healthy_shards()).await;
    let remains = service.report_remains(&sink)?;
    tracing::info!(
        waiting_batches = remains.waiting_batches,
        dead_letters = remains.dead_letters,
        "stopped"
    );
    Ok(Finished::Clean)
}
