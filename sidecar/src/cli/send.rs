//! `chsink send`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use chsink_core::encoder::Rejected;
use chsink_core::schema::TableId;
use futures_util::FutureExt;
use futures_util::future::{OptionFuture, join_all, select_all};
use indicatif::ProgressBar;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::Finished;
use super::inputs::{Destinations, InputArgs, Inputs};
use super::output::{count, note, note_rejected};
use super::running::stop_signal;
use super::suggest::closest;
use super::target::{TargetArgs, validate};
use crate::catalog::TableSnapshot;
use crate::ingest::{self, CheckedRequest, Receipt, Refusal, Request};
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
    let inputs = inputs.open()?;
    let mut to = Destinations { tables: Vec::new(), by_index: target.table.is_none() };
    for table in inputs.tables(&target, &config)? {
        let snapshot = validate(&config, &table).await?;
        to.tables.push((table, snapshot));
    }

    let stop = stop_signal()?;
    let feed = Feed::start(config, spill_dir.as_deref(), Budget::for_this_container()).await?;
    for (table, snapshot) in &to.tables {
        feed.sink.lanes.table(table).adopt(Arc::clone(snapshot));
    }

    let load = Load { feed, to: Arc::new(to), progress: inputs.progress.clone() };
    let loaded = stop
        .run_until_cancelled(load.run(inputs))
        .await
        .unwrap_or_else(|| Err(anyhow!("interrupted")));
    load.progress.finish_and_clear();
    load.feed.sink.lanes.stop_accepting().await;
    let rejected =
        load.to.tables.iter().map(|(table, snapshot)| load.summarize(table, snapshot)).sum();
    loaded.map(|()| Finished::rejecting(rejected))
}

struct Load {
    feed: Feed,
    to: Arc<Destinations>,
    progress: ProgressBar,
}

/// A chunk on its way, with the name of its input.
type Named<T> = (String, T);
type Checking = (TableId, JoinHandle<Result<Arc<CheckedRequest>, Refusal>>);

impl Load {
    async fn run(&self, inputs: Inputs) -> anyhow::Result<()> {
        let (to_commit, checking) = mpsc::channel(processors());
        let (to_settle, receipts) = mpsc::unbounded_channel();
        let reading = tokio::spawn(read(
            Arc::clone(&self.feed.sink),
            Arc::clone(&self.to),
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
            // What was accepted before a failure to read more is still delivered.
            tokio::select! {
                _ = join_all(self.tables().map(|table| self.feed.deliver(table))) => Ok(accepted),
                error = self.stalled() => accepted.and(Err(error)),
            }
        };
        tokio::try_join!(accept_and_deliver, self.settle(receipts).map(Ok))?.0
    }

    /// Returns once a batch is out of retries.
    async fn stalled(&self) -> anyhow::Error {
        let (problem, ..) =
            select_all(self.tables().map(|table| Box::pin(self.feed.await_stall(table)))).await;
        anyhow!(problem.message)
    }

    fn tables(&self) -> impl Iterator<Item = &TableId> {
        self.to.tables.iter().map(|(table, _)| table)
    }

    /// Makes the checked chunks durable, in the order of the input.
    async fn commit(
        &self,
        mut checking: mpsc::Receiver<Named<Checking>>,
        to_settle: mpsc::UnboundedSender<Named<Receipt>>,
    ) -> anyhow::Result<()> {
        while let Some((name, (table, checked))) = checking.recv().await {
            let checked = join(checked).await.with_context(|| format!("stopped in {name}"))?;
            let receipt = self.feed.commit_in_step(&table, &checked).await;
            let receipt = receipt.map_err(|refusal| {
                let stall = self.feed.stall(&table);
                let why = stall.map(|problem| format!(": {}", problem.message)).unwrap_or_default();
                anyhow!("stopped in {name} before line {}: {refusal}{why}", checked.first_line())
            })?;
            self.show(&name, &receipt.rejected);
            let _ = to_settle.send((name, receipt));
        }
        Ok(())
    }

    /// Shows the rows that ClickHouse refuses.
    async fn settle(&self, mut receipts: mpsc::UnboundedReceiver<Named<Receipt>>) {
        while let Some((name, mut receipt)) = receipts.recv().await {
            self.show(&name, &receipt.settled().await);
        }
    }

    fn show(&self, name: &str, rejected: &[Rejected]) {
        if !rejected.is_empty() {
            self.progress.suspend(|| rejected.iter().for_each(|row| note_rejected(name, row)));
        }
    }

    /// Says what became of the rows, and returns how many were rejected.
    fn summarize(&self, table: &TableId, snapshot: &TableSnapshot) -> u64 {
        let moved = self.feed.rows(table);
        let rejected = moved.rejected();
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
        if moved.unchanging > 0 {
            note(format_args!("{} without a change skipped", count(moved.unchanging, "record")));
        }
        let waiting = match (moved.waiting(), self.feed.is_durable()) {
            (0, _) => String::new(),
            (rows, true) => format!(", {rows} waiting in the spill for `chsink drain`"),
            (rows, false) => format!(", {rows} read but not confirmed"),
        };
        note(format_args!(
            "{} stored in {table}, {rejected} rejected{waiting}",
            count(moved.stored, "row"),
        ));
        rejected
    }
}

/// Reads the inputs and starts to check each chunk, a few ahead of the one that is being written.
async fn read(
    sink: Arc<Sink>,
    to: Arc<Destinations>,
    inputs: Inputs,
    to_commit: mpsc::Sender<Named<Checking>>,
) -> anyhow::Result<()> {
    blocking(move || {
        let (config, mut turn) = (sink.config(), None);
        inputs.read(&to, |name, index, chunk| {
            let (id, _) = &to.tables[index];
            let sink = Arc::clone(&sink);
            let request = Request { source: Some(name.into()), ..Request::new(&id.name, chunk) };
            // A changelog gets its versions as it is checked, so its chunks take turns.
            let (checked, next_turn) = oneshot::channel::<()>();
            let is_changelog = config.table(id).is_some_and(|table| table.changelog.is_some());
            let turn = if is_changelog { turn.replace(next_turn) } else { None };
            let checking = tokio::spawn(async move {
                let _until_checked = checked;
                OptionFuture::from(turn).await;
                ingest::check(&sink.lanes, request).await
            });
            to_commit.blocking_send((name.into(), (id.clone(), checking))).is_ok()
        })
    })
    .await
}
