//! `chsink spill list|export`. Neither changes the spill, so `serve` may be running.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use arrow_array::builder::{BinaryBuilder, TimestampNanosecondBuilder};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::writer::StreamWriter;
use chsink_core::encoder::{Block, Plan, ReadLimits};
use chsink_core::schema::TableId;
use indicatif::HumanBytes;

use super::Finished;
use super::output::{self, count, note, note_rejected, say};
use super::running::{cannot_use, existing};
use super::target::{TargetArgs, validate};
use crate::catalog::{TableWatch, read_table};
use crate::config::Config;
use crate::delivery::require_changelog;
use crate::spill::{BatchFile, FileKind, FileName, Spill, UnreadableFile};

#[derive(clap::Subcommand)]
pub enum SpillCommand {
    /// List the batches that wait, oldest first
    List {
        /// The spill
        #[arg(long, value_name = "DIR", env = "CHSINK_SPILL_DIR")]
        spill_dir: PathBuf,
    },
    /// Write each batch's waiting rows as an Arrow IPC stream
    ///
    /// With a target, the columns are the table's. Without one, ClickHouse is not needed, and they
    /// are `received_at` and `record`, which is the record as it was sent.
    Export {
        /// The spill
        #[arg(long, value_name = "DIR", env = "CHSINK_SPILL_DIR")]
        spill_dir: PathBuf,
        /// Where the files go
        #[arg(long, value_name = "DIR", default_value = ".")]
        out: PathBuf,
        #[command(flatten)]
        target: TargetArgs,
    },
}

pub async fn run(command: SpillCommand) -> anyhow::Result<Finished> {
    match command {
        SpillCommand::List { spill_dir } => list(&spill_dir),
        SpillCommand::Export { spill_dir, out, target } => export(&spill_dir, &out, &target).await,
    }
}

/// [`Spill::peek_all`], for a command's directory.
pub fn peek_all(
    spill_dir: &Path,
    kinds: &'static [FileKind],
) -> anyhow::Result<impl Iterator<Item = (FileName, Result<BatchFile, UnreadableFile>)> + use<>> {
    Spill::new(existing(spill_dir)?).peek_all(kinds).with_context(|| cannot_use(spill_dir))
}

fn list(spill_dir: &Path) -> anyhow::Result<Finished> {
    let mut rows = 0;
    let mut lines = Vec::new();
    for (name, batch) in peek_all(spill_dir, &[FileKind::Batch])? {
        lines.push(match batch.map(|batch| batch.summary()) {
            Ok(batch) => {
                rows += batch.waiting_rows;
                [
                    batch.table.to_string(),
                    batch.waiting_rows.to_string(),
                    HumanBytes(batch.bytes).to_string(),
                    format!("{:.0}", batch.created),
                    name.to_string(),
                ]
            }
            Err(why) => ["?".into(), "?".into(), "?".into(), "?".into(), format!("{name}: {why}")],
        });
    }
    let batches = lines.len() as u64;
    if batches > 0 {
        output::table(["TABLE", "ROWS", "SIZE", "CREATED", "FILE"], lines)?;
    }
    say(format_args!("{} waiting in {}", count(rows, "row"), count(batches, "batch")))?;
    for name in Spill::new(existing(spill_dir)?).list(FileKind::Damaged)? {
        say(format_args!("damaged bytes are set aside in {name}"))?;
    }
    Ok(Finished::Clean)
}

async fn export(spill_dir: &Path, out: &Path, target: &TargetArgs) -> anyhow::Result<Finished> {
    let config = target.is_given().then(|| target.load().map(Arc::new)).transpose()?;
    let batches = peek_all(spill_dir, &[FileKind::Batch])?;
    let spill = Spill::new(existing(spill_dir)?);
    std::fs::create_dir_all(out).with_context(|| format!("cannot make {}", out.display()))?;
    let mut plans = BTreeMap::new();
    let mut files_written = 0;
    let mut rejected = 0;
    let mut damaged = 0;
    for (name, batch) in batches {
        let batch = batch.with_context(|| format!("cannot read {name}"))?;
        let header = &batch.progress.header;
        if target.table.as_ref().is_some_and(|only| !header.table.is_called(only)) {
            continue;
        }
        if let Some(config) = &config
            && !plans.contains_key(&header.table)
        {
            let plan = read_plan(config, &header.table, &spill).await?;
            plans.insert(header.table.clone(), plan);
        }
        let exported = match plans.get(&header.table) {
            Some(plan) => as_table_columns(&batch, plan),
            None => as_raw_records(&batch),
        };
        let exported = exported.with_context(|| format!("cannot export {name}"))?;
        rejected += exported.rejected;
        damaged += exported.damaged;
        if let Some(rows) = exported.rows {
            let nanos = header.created.as_nanosecond();
            let process = std::process::id();
            let path = out.join(format!("batch-{nanos}-{process}-{files_written}.arrows"));
            write_stream(&path, &rows, &batch)
                .with_context(|| format!("cannot write {}", path.display()))?;
            say(path.display())?;
            files_written += 1;
        }
    }
    note(format_args!("{} exported", count(files_written, "batch")));
    if damaged > 0 {
        bail!("the export lacks {}", count(damaged as u64, "damaged request"));
    }
    Ok(Finished::from_rejected_rows(rejected))
}

/// Reads the table's plan from any replica that answers, since a backlog is most often exported
/// while some shard is down. The spill knows which columns were renamed.
async fn read_plan(
    config: &Arc<Config>,
    table: &TableId,
    spill: &Arc<Spill>,
) -> anyhow::Result<Arc<Plan>> {
    if let Some(plan) = TableWatch::read_once(config, table, Some(spill)).await.plan() {
        return Ok(plan);
    }
    // This waits out a brief failure.
    let watch = read_table(config, table, Some(spill)).await;
    Ok(Arc::clone(&validate(&watch)?.plan))
}

/// The waiting rows of one batch.
struct Exported {
    /// `None` if the batch has no row to write.
    rows: Option<RecordBatch>,
    /// How many rows do not fit the table.
    rejected: u64,
    /// How many requests cannot be read.
    damaged: usize,
}

fn as_table_columns(batch: &BatchFile, plan: &Arc<Plan>) -> anyhow::Result<Exported> {
    let mut block = Block::new(Arc::clone(plan));
    let mut rejected = 0;
    let damage = batch.read_waiting(|request, body| {
        require_changelog(request, plan).map_err(io::Error::other)?;
        let input = request.input(body, &batch.progress.header.pod);
        let found = block.read(input, ReadLimits::NONE, |record| batch.progress.waits(record));
        let found = found.map_err(io::Error::other)?;
        if let Some(renamed) = found.awaited.renamed {
            return Err(io::Error::other(renamed));
        }
        if !found.awaited.is_nothing() {
            return Err(io::Error::other(
                "some values have no column in the table yet; export without a target to keep them",
            ));
        }
        for row in found.rejected {
            note_rejected(request.source.as_deref().unwrap_or("request"), &row);
            rejected += 1;
        }
        Ok(())
    })?;
    block.finish();
    Ok(Exported {
        rows: (block.rows() > 0).then(|| block.to_arrow()).transpose()?,
        rejected,
        damaged: damage.len(),
    })
}

fn as_raw_records(batch: &BatchFile) -> anyhow::Result<Exported> {
    let mut times = TimestampNanosecondBuilder::new().with_timezone("UTC");
    let mut records = BinaryBuilder::new();
    let damage = batch.read_waiting(|request, body| {
        let waits = |index| batch.progress.waits(request.records.start + index);
        request.format.cut(body, &waits, &mut |cut| {
            let record = cut.format.show(&cut.body);
            if i32::try_from(records.values_slice().len() + record.len()).is_err() {
                return Err(io::Error::other("its records take over 2 GiB; export with a target"));
            }
            times.append_value(request.received_at.as_nanosecond() as i64);
            records.append_value(record);
            Ok(())
        })
    })?;
    let columns: [(_, ArrayRef); 2] =
        [("received_at", Arc::new(times.finish())), ("record", Arc::new(records.finish()))];
    let rows = RecordBatch::try_from_iter(columns)?;
    Ok(Exported { rows: (rows.num_rows() > 0).then_some(rows), rejected: 0, damaged: damage.len() })
}

fn write_stream(path: &Path, rows: &RecordBatch, batch: &BatchFile) -> anyhow::Result<()> {
    let table = &batch.progress.header.table;
    let metadata = [
        ("chsink.database".to_owned(), table.database.clone()),
        ("chsink.table".to_owned(), table.name.clone()),
    ];
    let schema = rows.schema().as_ref().clone().with_metadata(HashMap::from(metadata));
    let mut writer = StreamWriter::try_new_buffered(File::create_new(path)?, &schema)?;
    writer.write(rows)?;
    Ok(writer.into_inner()?.into_inner()?.sync_all()?)
}
