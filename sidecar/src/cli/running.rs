//! What the commands that run a pipeline share: the spill's lock, reloading, and stopping.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use chsink_crds::report::{Reason, Remains};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::config::{ConfigInput, ConfigSource};
pub use crate::pipeline::feed::cannot_use;
use crate::pipeline::{Retarget, Sink};
use crate::runtime::memory::Budget;
use crate::runtime::threads::blocking;
use crate::spill::{Directory, Spill};

pub const POLL: Duration = Duration::from_millis(50);
const RELOAD: Duration = Duration::from_secs(1);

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
        tokio::spawn(reload(Arc::clone(&sink), source, snapshot));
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

/// Follows the manifest and its Secrets. They are polled, since a kubelet swaps whole directories.
async fn reload(sink: Arc<Sink>, source: ConfigSource, mut in_force: ConfigInput) {
    let mut refused = None;
    loop {
        tokio::time::sleep(RELOAD).await;
        let reader = source.clone();
        let invalid = |error: anyhow::Error| Reason::InvalidConfig.because(format!("{error:#}"));
        let update = blocking(move || reader.read()).await.map_err(invalid).and_then(|snapshot| {
            if snapshot == in_force {
                return Ok(None);
            }
            let config = snapshot.build().map_err(invalid)?;
            // A working configuration is not given up for one that cannot work.
            if let (Some(missing), None) = (config.missing_secret(), sink.config().missing_secret())
            {
                return Err(missing.clone());
            }
            snapshot.warnings().for_each(|warning| tracing::warn!("{warning}"));
            tracing::info!(generation = config.generation, "a new configuration is in force");
            in_force = snapshot;
            Ok(Some(config))
        });
        let problem = update.as_ref().err().cloned();
        if let Some(problem) = problem.as_ref().filter(|_| problem != refused) {
            tracing::error!(
                reason = problem.reason.to_string(),
                "the last good configuration stays: {}",
                problem.message
            );
        }
        refused = problem;
        sink.reconfigure(update);
    }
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
