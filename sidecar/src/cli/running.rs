//! What the commands that run a pipeline share: the spill's lock, reloading, and stopping.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use chsink_crds::report::Remains;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::config::ConfigSource;
use crate::runtime::memory::Budget;
pub use crate::sink::cannot_use;
use crate::sink::{Retarget, Sink, follow_config};
use crate::spill::{Directory, Spill};

pub const POLL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct ServiceArgs {
    /// Where accepted rows are kept until they are stored
    #[arg(long, value_name = "DIR", env = "CHSINK_SPILL_DIR")]
    pub spill_dir: PathBuf,
    /// Write what is left in the spill to this file on exit, as JSON
    #[arg(long, value_name = "FILE")]
    termination_log: Option<PathBuf>,
}

impl ServiceArgs {
    /// Starts a pipeline that follows `source`, once no other process has the spill.
    pub async fn start(
        &self,
        source: ConfigSource,
        disk: Directory,
        retarget: Retarget,
    ) -> anyhow::Result<Arc<Sink>> {
        let snapshot = source.read()?;
        snapshot.warnings().for_each(|warning| tracing::warn!("{warning}"));
        let config = Arc::new(snapshot.build()?);
        let (spill, path) = (Spill::new(disk), self.spill_dir.display());
        let mut told = false;
        let lock = loop {
            match spill.try_lock().with_context(|| cannot_use(&self.spill_dir))? {
                Some(lock) => break lock,
                None if !std::mem::replace(&mut told, true) => {
                    tracing::warn!(
                        "another process is using the spill in {path}; waiting for it to stop"
                    );
                }
                None => tokio::time::sleep(POLL).await,
            }
        };
        let sink = Sink::start(config, spill, lock, Budget::for_this_container(), retarget).await;
        let sink = sink.with_context(|| cannot_use(&self.spill_dir))?;
        tokio::spawn(follow_config(Arc::clone(&sink), source, snapshot));
        Ok(sink)
    }

    pub fn report_remains(&self, sink: &Sink) -> anyhow::Result<Remains> {
        let remains = sink.remains().with_context(|| cannot_use(&self.spill_dir))?;
        if let Some(path) = &self.termination_log {
            let written = std::fs::write(path, serde_json::to_vec(&remains)?);
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(remains)
    }
}

/// A spill that a command only works on, so that a mistyped path is an error and not an empty spill.
pub fn existing(spill_dir: &Path) -> anyhow::Result<Directory> {
    Directory::existing(spill_dir).with_context(|| cannot_use(spill_dir))
}

/// A token that SIGTERM or an interrupt cancels.
pub fn stop_signal() -> anyhow::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signal, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signal.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}
