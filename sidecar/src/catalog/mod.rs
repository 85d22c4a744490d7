//! What each table is now, at each of its addresses. The catalog knows nothing of batches.
//!
//! A [`TableWatch`] reads one table at all of its addresses. Each reading that matches the spec is a
//! [`TableSnapshot`], and [`Replicas`] holds the last one of each address with that address's health.

mod history;
mod new_columns;
mod plans;
mod replica;
mod replicas;
mod snapshot;
mod table_watch;
mod version_lift;

use std::sync::Arc;

use chsink_core::schema::TableId;
use chsink_crds::report::{Problem, Reason};
pub use replicas::Replicas;
pub use snapshot::TableSnapshot;
pub use table_watch::{ReadDepth, TableWatch};

use crate::config::Config;
use crate::runtime::backoff;
use crate::spill::Spill;

/// Whether the problem may go away with time alone.
pub fn is_transient(problem: &Problem) -> bool {
    matches!(problem.reason, Reason::Unreachable | Reason::ClickHouseBusy)
}

/// Whether the problem is that a table or its grants are not what the spec needs.
fn is_mismatch(problem: &Problem) -> bool {
    matches!(
        problem.reason,
        Reason::SchemaMismatch
            | Reason::TableMissing
            | Reason::DatabaseMissing
            | Reason::GrantMissing
    )
}

/// [`TableWatch::read_once`], for a caller that cannot go on without the table. Only transient problems
/// are retried.
pub async fn read_table(
    config: &Arc<Config>,
    table: &TableId,
    spill: Option<&Arc<Spill>>,
) -> Arc<TableWatch> {
    let retry = &config.spec.retry;
    let mut failures = 0;
    loop {
        let watch = TableWatch::read_once(config, table, spill).await;
        match watch.usable() {
            Err(problem) if is_transient(&problem) && failures < retry.max_retries => failures += 1,
            _ => return watch,
        }
        tokio::time::sleep(backoff(retry, failures)).await;
    }
}
