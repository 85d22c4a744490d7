//! `chsink send`: loads files or standard input.
//!
//! Three stages run at once. [`Reading`] cuts the inputs into chunks and starts to check each,
//! [`Load::commit`] puts the checked chunks in the spill, and [`Load::settle`] shows the rows that
//! ClickHouse refuses.

mod reading;
mod resume;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, anyhow};
use chsink_core::encoder::Rejected;
use chsink_core::schema::TableId;
use futures_util::FutureExt;
use futures_util::future::{join_all, select_all};
use indicatif::ProgressBar;
use reading::{ChunkInCheck, Reading};
use tokio::sync::mpsc;

use super::closest::closest;
use super::inputs::{InputArgs, Inputs};
use super::output::{count, note, note_empty_rows, note_rejected};
use super::routing::{InputTable, TableRouting};
use super::running::stop_signal;
use super::target::{TargetArgs, validate};
use super::{Finished, UsageError};
use crate::catalog::read_table;
use crate::ingest::{Pending, Settled};
use crate::runtime::memory::Budget;
use crate::runtime::threads::{blocking, join, processors};
use crate::sink::Feed;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: InputArgs,
    /// Keep undelivered rows and dead letters here, for `drain` and `dead-letters`
    #[arg(long, value_name = "DIR")]
    spill_dir: Option<PathBuf>,
    /// Go on where the last run with this --spill-dir ended, so that no row is stored twice
    #[arg(long, requires = "spill_dir")]
    resume: bool,
    #[command(flatten)]
    target: TargetArgs,
}

pub async fn run(Args { inputs, spill_dir, resume, target }: Args) -> anyhow::Result<Finished> {
    let config = Arc::new(target.load()?);
    config.spec.validate_time_formats()?;
    let mut inputs = inputs.open(spill_dir.as_deref())?;
    if resume {
        if let Some(pipe) = inputs.all.iter().find(|input| input.len.is_none()) {
            let message =
                format!("--resume needs files or folders; {} cannot be read again", pipe.name);
            return Err(UsageError(message).into());
        }
        let mut paths = HashSet::new();
        inputs.all.retain(|input| paths.insert(resume::real_path(&input.path).ok()));
    }
    let mut routing = TableRouting { tables: Vec::new(), by_index: target.table.is_none() };
    for table in inputs.tables(&target, &config)? {
        let watch = read_table(&config, &table, None).await;
        let snapshot = validate(&watch)?;
        routing.tables.push(InputTable { id: table, snapshot });
    }

    let stop = stop_signal()?;
    let feed = Feed::start(config, spill_dir.as_deref(), Budget::for_this_container()).await?;
    for table in &routing.tables {
        feed.sink.lanes.table(&table.id).adopt(Arc::clone(&table.snapshot));
    }

    let load = Load {
        feed,
        routing: Arc::new(routing),
        progress: inputs.progress.clone(),
        empty_rows: 0.into(),
        sent_before: 0.into(),
    };
    let loaded = stop
        .run_until_cancelled(load.run(inputs, resume))
        .await
        .unwrap_or_else(|| Err(anyhow!("interrupted")));
    load.progress.finish_and_clear();
    load.feed.sink.lanes.stop_accepting().await;
    note_empty_rows(load.empty_rows.load(Ordering::Relaxed));
    for table in &load.routing.tables {
        for warning in load.feed.sink.source_warnings(&table.id) {
            note(format_args!("{}: warning: {}", table.id, warning.message));
        }
    }
    let rejected: u64 = load.routing.tables.iter().map(|table| load.summarize(table)).sum();
    loaded.map(|unfinished| Finished::from_rejected_rows(rejected + unfinished))
}

struct Load {
    feed: Feed,
    routing: Arc<TableRouting>,
    progress: ProgressBar,
    empty_rows: AtomicU64,
    /// The records that are in the spill only because their chunk is partly new.
    sent_before: AtomicU64,
}

/// A chunk that is in the spill.
struct CommittedChunk {
    input_name: String,
    pending: Pending,
}

impl Load {
    /// Returns how many records were left for a later run, since they are cut short.
    async fn run(&self, inputs: Inputs, resumes: bool) -> anyhow::Result<u64> {
        let (to_commit, checking) = mpsc::channel(processors());
        let (to_settle, committed) = mpsc::unbounded_channel();
        let reading = Reading::new(&self.feed, Arc::clone(&self.routing), to_commit, resumes);
        let reading = tokio::spawn(blocking(move || reading.run(&inputs)));
        let accept_and_deliver = async {
            let accept = async {
                self.commit(checking, to_settle).await?;
                join(reading).await
            };
            let accepted = tokio::select! {
                accepted = accept => accepted,
                error = self.stalled(), if !self.feed.is_durable() => return Err(error),
            };
            // Even if reading failed, the rows that were accepted before that are delivered.
            tokio::select! {
                _ = join_all(self.tables().map(|table| self.feed.deliver(table))) => Ok(accepted),
                error = self.stalled() => accepted.and(Err(error)),
            }
        };
        let (accepted, ()) = tokio::try_join!(accept_and_deliver, self.settle(committed).map(Ok))?;
        accepted
    }

    /// Returns once a batch is out of retries.
    async fn stalled(&self) -> anyhow::Error {
        let (problem, ..) =
            select_all(self.tables().map(|table| Box::pin(self.feed.await_stall(table)))).await;
        anyhow!(problem.message)
    }

    fn tables(&self) -> impl Iterator<Item = &TableId> {
        self.routing.tables.iter().map(|table| &table.id)
    }

    /// Makes the checked chunks durable, in the order of the input.
    async fn commit(
        &self,
        mut checking: mpsc::Receiver<ChunkInCheck>,
        to_settle: mpsc::UnboundedSender<CommittedChunk>,
    ) -> anyhow::Result<()> {
        while let Some(ChunkInCheck { input_name, table, records_sent_before, check }) =
            checking.recv().await
        {
            let checked = join(check).await.with_context(|| format!("stopped in {input_name}"))?;
            let receipt = self.feed.commit_in_step(&table, &checked).await;
            let receipt = receipt.map_err(|refusal| {
                let stall = self.feed.stall(&table);
                let why = stall.map(|problem| format!(": {}", problem.message)).unwrap_or_default();
                let line = checked.first_line();
                anyhow!("stopped in {input_name} before line {line}: {refusal}{why}")
            })?;
            self.show_rejected(&input_name, &checked.rejected);
            self.empty_rows.fetch_add(receipt.empty_rows as u64, Ordering::Relaxed);
            self.sent_before.fetch_add(records_sent_before.into(), Ordering::Relaxed);
            let _ = to_settle.send(CommittedChunk { input_name, pending: receipt.pending });
        }
        Ok(())
    }

    /// Shows the rows that ClickHouse refuses.
    async fn settle(&self, mut committed: mpsc::UnboundedReceiver<CommittedChunk>) {
        while let Some(CommittedChunk { input_name, mut pending }) = committed.recv().await {
            let Settled { rejected, first_rejected } = pending.settled().await;
            self.show_rejected(&input_name, &first_rejected);
            if let unlisted @ 1.. = rejected - first_rejected.len() {
                let more = count(unlisted as u64, "more row");
                self.progress
                    .suspend(|| note(format_args!("{input_name}: ClickHouse refused {more}")));
            }
        }
    }

    fn show_rejected(&self, input_name: &str, rejected: &[Rejected]) {
        if !rejected.is_empty() {
            self.progress.suspend(|| {
                for row in rejected {
                    note_rejected(input_name, row);
                }
            });
        }
    }

    /// Says what became of a table's rows, and returns how many were rejected.
    fn summarize(&self, InputTable { id: table, snapshot }: &InputTable) -> u64 {
        let counts = self.feed.rows(table);
        let rejected = counts.rejected();
        let unknown = self.feed.sink.meters().unknown_names(table);
        if !unknown.is_empty() {
            let fields = snapshot.plan.fields();
            let named = unknown.iter().map(|name| match closest(name, &fields) {
                Some(field) => format!("{name} (did you mean {field}?)"),
                None => name.clone(),
            });
            let named = named.collect::<Vec<_>>().join(", ");
            note(format_args!("warning: these fields match no column: {named}"));
        }
        if let unchanging @ 1.. =
            counts.unchanging.saturating_sub(self.sent_before.load(Ordering::Relaxed))
        {
            note(format_args!("{} without a change skipped", count(unchanging, "record")));
        }
        let waiting = match (counts.waiting(), self.feed.is_durable()) {
            (0, _) => String::new(),
            (rows, true) => format!(", {rows} waiting in the spill for `chsink drain`"),
            (rows, false) => format!(", {rows} read but not confirmed"),
        };
        note(format_args!(
            "{} stored in {table}, {rejected} rejected{waiting}",
            count(counts.stored, "row"),
        ));
        rejected
    }
}
