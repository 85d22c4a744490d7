//! `chsink drain`: delivers what a spill holds, and exits.

use std::time::Duration;

use anyhow::{Context, bail};
use chsink_core::schema::TableId;
use chsink_crds::spec;

use super::Finished;
use super::output::count;
use super::running::{POLL, ServiceArgs, existing, stop_signal};
use super::target::{ConfigUse, TargetArgs};
use crate::config::SpecOrigin;
use crate::sink::{Retarget, Sink};
use crate::spill::{FileKind, ShardName};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    service: ServiceArgs,
    /// Send the backlog of table OLD to table NEW, which the target must list; repeatable
    #[arg(long, value_name = "OLD=NEW", value_parser = parse_table_move)]
    retarget: Vec<TableMove>,
    /// Give up after this long, such as 10m; without it, ClickHouse is waited for
    #[arg(long, value_name = "DURATION")]
    timeout: Option<spec::Duration>,
    #[command(flatten)]
    target: TargetArgs,
}

/// The two table names of one `--retarget`.
#[derive(Clone)]
struct TableMove {
    old: String,
    new: String,
}

fn parse_table_move(text: &str) -> Result<TableMove, &'static str> {
    let (old, new) = text.split_once('=').ok_or("expected OLD=NEW")?;
    Ok(TableMove { old: old.into(), new: new.into() })
}

pub async fn run(Args { service, retarget, timeout, target }: Args) -> anyhow::Result<Finished> {
    let stop = stop_signal()?;
    let mut source = target.source(ConfigUse::OneJob)?;
    if let SpecOrigin::Spec(spec) = &mut source.origin {
        // The spill's real size is unknown, so no dead letter is dropped to fit a guess.
        spec.spill.size = spec::Size(u64::MAX);
    }
    let listed = source.read()?.build()?.table_ids();
    let retarget = resolve_moves(retarget, &listed)?;

    let deadline = stop.clone();
    tokio::spawn(async move {
        tokio::time::sleep(timeout.map_or(Duration::MAX, |timeout| timeout.0)).await;
        deadline.cancel();
    });
    let start = service.start(source, existing(&service.spill_dir)?, retarget);
    let sink =
        stop.run_until_cancelled(start).await.context("stopped before the spill was free")??;
    stop.run_until_cancelled(async {
        while has_deliverable(&sink) || sink.is_shipping_dead_letters() {
            tokio::time::sleep(POLL).await;
        }
        // A table or shard that has left the spec reports that problem only after one attempt.
        sink.lanes.flush_healthy_shards().await;
    })
    .await;

    let remains = service.report_remains(&sink)?;
    if remains.waiting_batches > 0 {
        let report = sink.report();
        let waiting = report.tables.into_iter().filter(|table| table.backlog.batches > 0);
        let problems = waiting.filter_map(|table| table.problem).chain(sink.unreadable());
        let why: String = problems.map(|problem| format!(": {}", problem.message)).collect();
        bail!("the spill still holds {}{why}", count(remains.waiting_batches, "batch"));
    }
    tracing::info!(dead_letters = remains.dead_letters, "nothing waits in the spill");
    Ok(Finished::Clean)
}

/// Finds each move's new table among the `listed` ones. A table that no move names keeps its rows.
fn resolve_moves(moves: Vec<TableMove>, listed: &[TableId]) -> anyhow::Result<Retarget> {
    let mut resolved = Vec::new();
    for TableMove { old, new } in moves {
        let table = listed.iter().find(|table| table.is_called(&new));
        let table =
            table.with_context(|| format!("--retarget: the target has no table {new:?}"))?;
        resolved.push((old, table.clone()));
    }
    Ok(Box::new(move |table: &TableId| {
        let found = resolved.iter().find(|(old, _)| table.is_called(old));
        found.map_or(table, |(_, new)| new).clone()
    }))
}

/// Whether the spill holds a batch that can make progress under the current configuration.
fn has_deliverable(sink: &Sink) -> bool {
    let config = sink.config();
    sink.spill().inventory().of_kind(FileKind::Batch).any(|(_, batch)| {
        let is_listed =
            |(shard, _): &(ShardName, u64)| config.shard_names().any(|name| name == shard);
        let has_shard =
            batch.waiting_by_shard.is_empty() || batch.waiting_by_shard.iter().any(is_listed);
        let has_table = config.table(&batch.table).is_some() || batch.waiting_rows == 0;
        batch.unreadable.is_none() && has_shard && has_table
    })
}
