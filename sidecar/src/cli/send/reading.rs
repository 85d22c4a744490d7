//! Reads the inputs and starts to check each chunk, a few ahead of the one that is being written.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use chsink_core::schema::TableId;
use futures_util::future::OptionFuture;
use indicatif::ProgressBar;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::resume::{FileProgress, UnsentChunk, real_path};
use crate::cli::input::{Cutting, Input};
use crate::cli::inputs::Inputs;
use crate::cli::output::{count, note};
use crate::cli::routing::TableRouting;
use crate::ingest::{self, CheckedRequest, Refusal, Request};
use crate::sink::{Feed, Sink};
use crate::spill::SentParts;

/// A chunk whose check has started.
pub struct ChunkInCheck {
    pub input_name: String,
    pub table: TableId,
    pub records_sent_before: u32,
    pub check: JoinHandle<Result<Arc<CheckedRequest>, Refusal>>,
}

pub struct Reading {
    sink: Arc<Sink>,
    routing: Arc<TableRouting>,
    to_commit: mpsc::Sender<ChunkInCheck>,
    /// Whether the spill is kept, and so a later run may resume this one.
    notes_progress: bool,
    resumes: bool,
    /// Resolves once the latest chunk of a changelog has been checked.
    latest_check: Option<oneshot::Receiver<()>>,
    skipped_files: u64,
    unfinished_records: u64,
}

impl Reading {
    pub fn new(
        feed: &Feed,
        routing: Arc<TableRouting>,
        to_commit: mpsc::Sender<ChunkInCheck>,
        resumes: bool,
    ) -> Self {
        Self {
            sink: Arc::clone(&feed.sink),
            routing,
            to_commit,
            notes_progress: feed.is_durable(),
            resumes,
            latest_check: None,
            skipped_files: 0,
            unfinished_records: 0,
        }
    }

    /// Blocks its thread. Returns how many records were left for a later run, since they are cut short.
    pub fn run(mut self, Inputs { all, progress }: &Inputs) -> anyhow::Result<u64> {
        let cutting = self.routing.cutting();
        let known = if self.resumes {
            self.sink.spill().sent_parts()?
        } else {
            let paths = all.iter().filter_map(|input| real_path(&input.path).ok());
            self.sink.spill().send_again(&self.routing.tables[0].id, paths)?
        };
        for input in all {
            let read = if self.notes_progress && input.len.is_some() {
                self.read_unsent(input, &known, &cutting, progress)
            } else {
                let whole = |chunk| UnsentChunk { chunk, sent: None, records_sent_before: 0 };
                input.read(&cutting, progress, |chunk| self.start_check(input, Some(whole(chunk))))
            };
            read.with_context(|| format!("cannot read {}", input.name))?;
        }
        if self.skipped_files > 0 {
            progress.suspend(|| {
                note(format_args!("{} sent before, and skipped", count(self.skipped_files, "file")))
            });
        }
        Ok(self.unfinished_records)
    }

    fn read_unsent(
        &mut self,
        input: &Input,
        known: &SentParts,
        cutting: &Cutting,
        progress: &ProgressBar,
    ) -> anyhow::Result<()> {
        let Some(mut file) =
            FileProgress::start(input, &self.routing.tables[0].id, known, self.resumes)?
        else {
            self.skipped_files += 1;
            progress.dec_length(input.len.unwrap_or(0));
            return Ok(());
        };
        let read = input.read(cutting, progress, |chunk| {
            let started = file.take(chunk).and_then(|unsent| self.start_check(input, unsent));
            started.inspect_err(|_| file.abandon())
        });
        self.start_check(input, file.finish(read.is_ok())?)?;
        if let Some(line) = file.unfinished_line {
            self.unfinished_records += 1;
            let why =
                "this record is unfinished at the end of the file, so it is left for the next run";
            progress.suspend(|| note(format_args!("{}:{line}: {why}", input.name)));
        }
        read
    }

    fn start_check(&mut self, input: &Input, unsent: Option<UnsentChunk>) -> anyhow::Result<()> {
        let Some(UnsentChunk { chunk, sent, records_sent_before }) = unsent else { return Ok(()) };
        let table = self.routing.tables[self.routing.index_of(&chunk)?].id.clone();
        let source = Some(input.name.clone());
        let request =
            Request { source, sent, records_sent_before, ..Request::new(&table.name, chunk) };
        // A changelog gets its versions as it is checked, so its chunks take turns.
        let (done, this_check) = oneshot::channel::<()>();
        let is_changelog =
            self.sink.config().table(&table).is_some_and(|it| it.changelog.is_some());
        let previous_check =
            if is_changelog { self.latest_check.replace(this_check) } else { None };
        let sink = Arc::clone(&self.sink);
        let check = tokio::spawn(async move {
            // Dropping this sender gives the next chunk its turn.
            let _done = done;
            OptionFuture::from(previous_check).await;
            ingest::check(&sink.lanes, request).await
        });
        let chunk =
            ChunkInCheck { input_name: input.name.clone(), table, records_sent_before, check };
        self.to_commit.blocking_send(chunk).map_err(|_| anyhow!("the load has stopped"))
    }
}
