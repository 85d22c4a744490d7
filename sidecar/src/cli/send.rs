//! `chsink send`: loads files or standard input.
//!
//! Three stages run at once. [`read`] cuts the inputs into chunks and starts to check each,
//! [`Load::commit`] puts the checked chunks in the spill, and [`Load::settle`] shows the rows that
//! ClickHouse refuses.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, anyhow};
use chsink_core::encoder::Rejected;
use chsink_core::schema::TableId;
use futures_util::FutureExt;
use futures_util::future::{OptionFuture, join_all, select_all};
use indicatif::ProgressBar;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::Finished;
use super::closest::closest;
use super::inputs::{InputArgs, InputTable, Inputs, TableRouting};
use super::output::{count, note, note_empty_rows, note_rejected};
use super::running::stop_signal;
use super::target::{TargetArgs, validate};
use crate::ingest::{self, CheckedRequest, Pending, Refusal, Request, Settled};
use crate::runtime::memory::Budget;
use crate::runtime::threads::{blocking, join, processors};
use crate::sink::{Feed, Sink};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: InputArgs,
    /// Keep undelivered rows and dead letters here, for `drain` and `dead-letters`
    #[arg(long, value_name = "DIR")]
    spill_dir: Option<PathBuf>,
    #[command(flatten)]
    target: TargetArgs,
}

pub async fn run(Args { inputs, spill_dir, target }: Args) -> anyhow::Result<Finished> {
    let config = Arc::new(target.load()?);
    config.spec.validate_time_formats()?;
    let inputs = inputs.open()?;
    let mut routing = TableRouting { tables: Vec::new(), by_index: target.table.is_none() };
    for table in inputs.tables(&target, &config)? {
        let snapshot = validate(&config, &table).await?;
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
    };
    let loaded = stop
        .run_until_cancelled(load.run(inputs))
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
    let rejected = load.routing.tables.iter().map(|table| load.summarize(table)).sum();
    loaded.map(|()| Finished::from_rejected_rows(rejected))
}

struct Load {
    feed: Feed,
    routing: Arc<TableRouting>,
    progress: ProgressBar,
    empty_rows: AtomicU64,
}

/// A chunk whose check has started.
struct ChunkInCheck {
    input_name: String,
    table: TableId,
    check: JoinHandle<Result<Arc<CheckedRequest>, Refusal>>,
}

/// A chunk that is in the spill.
struct CommittedChunk {
    input_name: String,
    pending: Pending,
}

impl Load {
    async fn run(&self, inputs: Inputs) -> anyhow::Result<()> {
        let (to_commit, checking) = mpsc::channel(processors());
        let (to_settle, committed) = mpsc::unbounded_channel();
        let reading = tokio::spawn(read(
            Arc::clone(&self.feed.sink),
            Arc::clone(&self.routing),
            inputs,
            to_commit,
        ));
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
        while let Some(ChunkInCheck { input_name, table, check }) = checking.recv().await {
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
        if counts.unchanging > 0 {
            note(format_args!("{} without a change skipped", count(counts.unchanging, "record")));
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

/// Reads the inputs and starts to check each chunk, a few ahead of the one that is being written.
async fn read(
    sink: Arc<Sink>,
    routing: Arc<TableRouting>,
    inputs: Inputs,
    to_commit: mpsc::Sender<ChunkInCheck>,
) -> anyhow::Result<()> {
    blocking(move || {
        let config = sink.config();
        // Resolves once the latest chunk of a changelog has been checked.
        let mut latest_check = None;
        inputs.read(&routing, |name, index, chunk| {
            let id = &routing.tables[index].id;
            let sink = Arc::clone(&sink);
            let request = Request { source: Some(name.into()), ..Request::new(&id.name, chunk) };
            // A changelog gets its versions as it is checked, so its chunks take turns.
            let (done, this_check) = oneshot::channel::<()>();
            let is_changelog = config.table(id).is_some_and(|table| table.changelog.is_some());
            let previous_check = if is_changelog { latest_check.replace(this_check) } else { None };
            let check = tokio::spawn(async move {
                // Dropping this sender gives the next chunk its turn.
                let _done = done;
                OptionFuture::from(previous_check).await;
                ingest::check(&sink.lanes, request).await
            });
            let chunk = ChunkInCheck { input_name: name.into(), table: id.clone(), check };
            to_commit.blocking_send(chunk).is_ok()
        })
    })
    .await
}
