//! Following the manifest and its Secrets while the sink runs.

use std::sync::Arc;

use chsink_core::sync::lock;
use chsink_crds::report::Problem;

use super::Sink;
use crate::config::{ConfigInput, ConfigSource, invalid};
use crate::runtime::threads::blocking;

/// Puts each change of `source` in force, or records why the last good configuration stays. The files
/// are polled and not watched, since a kubelet swaps whole directories.
pub async fn follow_config(sink: Arc<Sink>, source: ConfigSource, mut in_force: ConfigInput) {
    loop {
        sink.next_tick().await;
        let problem = reload(&sink, &source, &mut in_force).await.err();
        let earlier = std::mem::replace(&mut *lock(&sink.config_problem), problem.clone());
        if problem != earlier
            && let Some(Problem { reason, message }) = problem
        {
            tracing::error!(
                reason = reason.to_string(),
                "the last good configuration stays: {message}"
            );
        }
    }
}

async fn reload(
    sink: &Sink,
    source: &ConfigSource,
    in_force: &mut ConfigInput,
) -> Result<(), Problem> {
    let source = source.clone();
    let input = blocking(move || source.read()).await.map_err(invalid)?;
    if input == *in_force {
        return Ok(());
    }
    let config = input.build().map_err(invalid)?;
    // A working configuration is not given up for one that cannot work.
    if let Some(problem) = config.secret_lost_since(&sink.config()) {
        return Err(problem.clone());
    }
    for warning in input.warnings() {
        tracing::warn!("{warning}");
    }
    tracing::info!(generation = config.generation, "a new configuration is in force");
    *in_force = input;
    // A report must not show the new generation with the old one's problem.
    *lock(&sink.config_problem) = None;
    sink.config.send_replace(Arc::new(config));
    sink.open_lanes();
    Ok(())
}
