//! `chsink send`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use futures_util::FutureExt;
use indicatif::ProgressBar;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::Finished;
use super::inputs::{InputArgs, Inputs};
use super::output::{count, note, note_rejected};
use super::running::stop_signal;
use super::target::{TargetArgs, validate};
use crate::encoder::Rejected;
use crate::memory::Budget;
use crate::pipeline::feed::Feed;
use crate::pipeline::{Pipeline, Prepared, Receipt, Refusal, Request};
use crate::schema::TableId;
use crate::threads::{blocking, join, processors};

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
    let config = target.load()?;
    let table = target.one_table(&config)?;
    let inputs = inputs.open()?;
    let config = Arc::new(config);
    let live = validate(&config, &table).await?;

    let stop = stop_signal()?;
    let feed = Feed::start(config, spill_dir.as_deref(), Budget::for_this_container()).await?;
    feed.pipeline.target(&table).assume(live);

    let load = Load { feed, table, progress: inputs.progress.clone() };
    let loaded = stop
        .run_until_cancelled(load.run(inputs))
        .await
        .unwrap_or_else(|| Err(anyhow!("interrupted")));
    load.progress.finish_and_clear();
    load.feed.pipeline.stop_accepting().await;
    let rejected = load.summarize();
    loaded.map(|()| Finished::rejecting(rejected))
}

struct Load {
    feed: Feed,
    table: TableId,
    progress: ProgressBar,
}

/// A chunk on its way, with the name of its input.
type Named<T> = (String, T);
type Checking = JoinHandle<Result<Arc<Prepared>, Refusal>>;

impl Load {
    async fn run(&self, inputs: Inputs) -> anyhow::Result<()> {
        let (to_commit, checking) = mpsc::channel(processors());
        let (to_settle, receipts) = mpsc::unbounded_channel();
        let reading = tokio::spawn(read(
            Arc::clone(&self.feed.pipeline),
            self.table.name.clone(),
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
                () = self.feed.deliver(&self.table) => Ok(accepted),
                error = self.stalled() => accepted.and(Err(error)),
            }
        };
        tokio::try_join!(accept_and_deliver, self.settle(receipts).map(Ok))?.0
    }

    /// Returns once a batch is out of retries.
    async fn stalled(&self) -> anyhow::Error {
        anyhow!(self.feed.stalled(&self.table).await.message)
    }

    /// Makes the checked chunks durable, in the order of the input.
    async fn commit(
        &self,
        mut checking: mpsc::Receiver<Named<Checking>>,
        to_settle: mpsc::UnboundedSender<Named<Receipt>>,
    ) -> anyhow::Result<()> {
        while let Some((name, checked)) = checking.recv().await {
            let prepared = join(checked).await.with_context(|| format!("stopped in {name}"))?;
            let receipt = self.feed.commit_in_step(&self.table, &prepared).await;
            let receipt = receipt.map_err(|refusal| {
                let stall = self.feed.stall(&self.table);
                let why = stall.map(|problem| format!(": {}", problem.message)).unwrap_or_default();
                anyhow!("stopped in {name} before line {}: {refusal}{why}", prepared.first_line())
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
    fn summarize(&self) -> u64 {
        let moved = self.feed.pipeline.spill().inventory().totals(&self.table).moved;
        let rejected = moved.dead + moved.skipped;
        let unknown = self.feed.pipeline.meters().unknown_names(&self.table);
        if !unknown.is_empty() {
            note(format_args!("warning: these fields match no column: {}", unknown.join(", ")));
        }
        let waiting = match (moved.accepted - moved.stored - rejected, self.feed.is_durable()) {
            (0, _) => String::new(),
            (rows, true) => format!(", {rows} waiting in the spill for `chsink drain`"),
            (rows, false) => format!(", {rows} read but not confirmed"),
        };
        note(format_args!(
            "{} stored in {}, {rejected} rejected{waiting}",
            count(moved.stored, "row"),
            self.table
        ));
        rejected
    }
}

/// Reads the inputs and starts to check each chunk, a few ahead of the one that is being written.
async fn read(
    pipeline: Arc<Pipeline>,
    table: String,
    inputs: Inputs,
    to_commit: mpsc::Sender<Named<Checking>>,
) -> anyhow::Result<()> {
    let cutting = crate::reader::Cutting::of(&pipeline.config().spec);
    blocking(move || {
        inputs.read(&cutting, |name, chunk| {
            let (pipeline, table) = (Arc::clone(&pipeline), table.clone());
            let request = Request { chunk, source: Some(name.into()), memory: None };
            let checking = tokio::spawn(async move { pipeline.check(&table, request).await });
            to_commit.blocking_send((name.into(), checking)).is_ok()
        })
    })
    .await
}
