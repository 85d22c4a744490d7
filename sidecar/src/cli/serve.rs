//! `chsink serve`: accepts rows over HTTP and delivers them, until a signal stops it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::time::timeout;

use super::Finished;
use super::running::{ServiceArgs, cannot_use, stop_signal};
use super::target::{ConfigUse, TargetArgs};
use crate::server::{self, ListenAddress};
use crate::spill::Directory;

// Together, these two timeouts fit in a pod's default grace period of 30 seconds.
const LAST_REPLIES_TIMEOUT: Duration = Duration::from_secs(5);
const LAST_FLUSH_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    service: ServiceArgs,
    /// Where producers connect; `:PORT` is every interface [default: 127.0.0.1:8124, or the
    /// manifest's ingest.port]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<ListenAddress>,
    /// Where probes, metrics and status are served [default: 127.0.0.1:9124, or the manifest's
    /// ingest.adminPort]
    #[arg(long, value_name = "ADDRESS")]
    admin_listen: Option<ListenAddress>,
    #[command(flatten)]
    target: TargetArgs,
}

pub async fn run(Args { service, listen, admin_listen, target }: Args) -> anyhow::Result<Finished> {
    let stop = stop_signal()?;
    let source = target.source(ConfigUse::Serving)?;
    let disk =
        Directory::create(&service.spill_dir).with_context(|| cannot_use(&service.spill_dir))?;
    let keep_tables = Box::new(Clone::clone);
    let start = service.start(source, disk, keep_tables);
    let Some(sink) = stop.run_until_cancelled(start).await else {
        return Ok(Finished::Clean);
    };
    let sink = sink?;
    let config = sink.config();
    if let Some(missing) = config.missing_secret() {
        tracing::error!(reason = missing.reason.to_string(), "{}", missing.message);
    }

    let bind = async |address: Option<ListenAddress>, port| {
        let address = address.unwrap_or_else(|| ListenAddress::loopback(port));
        server::bind(&address).await.with_context(|| format!("cannot listen on {address}"))
    };
    let ingest = bind(listen, config.spec.ingest.port).await?;
    let admin = bind(admin_listen, config.spec.ingest.admin_port).await?;
    tracing::info!(ingest = %ingest.local_addr()?, admin = %admin.local_addr()?, "listening");
    tokio::spawn(server::admin(admin, Arc::clone(&sink)));
    let serving = tokio::spawn(server::ingest(ingest, Arc::clone(&sink), stop.clone()));

    stop.cancelled().await;
    tracing::info!("stopping");
    // Either timeout may expire safely: a row is then unacknowledged, or else it is in the spill.
    let _ = timeout(LAST_REPLIES_TIMEOUT, serving).await;
    sink.lanes.stop_accepting().await;
    let _ = timeout(LAST_FLUSH_TIMEOUT, sink.lanes.flush_healthy_shards()).await;
    let remains = service.report_remains(&sink)?;
    tracing::info!(
        waiting_batches = remains.waiting_batches,
        dead_letters = remains.dead_letters,
        "stopped"
    );
    Ok(Finished::Clean)
}
