//! `chsink check`

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, bail};

use super::Finished;
use super::inputs::{InputArgs, Inputs};
use super::output::{count, note, note_rejected, printable, say};
use super::target::TargetArgs;
use crate::encoder::{Block, Input, Limits};
use crate::schema::TableId;
use crate::threads::blocking;
use crate::workers::Live;

const MOST_FIELDS_NAMED: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    target: TargetArgs,
}

pub async fn run(Args { inputs, target }: Args) -> anyhow::Result<Finished> {
    let config = Arc::new(target.load()?);
    let (tables, inputs) = match inputs.files.is_empty() {
        true => (target.tables(&config)?, None),
        false => (vec![target.one_table(&config)?], Some(inputs.open()?)),
    };
    let for_letters = config.dead_letter_table();
    let (mut usable, mut failed) = (Vec::new(), 0);
    for table in tables.iter().chain(&for_letters) {
        match Live::read(&config, table, None, true).await {
            Ok(live) => {
                describe(table, &live)?;
                usable.push(live);
            }
            Err(problem) => {
                note(format_args!("{table}: {}: {}", problem.reason, problem.message));
                failed += 1;
            }
        }
    }
    if failed > 0 {
        bail!("{} cannot be written to", count(failed, "table"));
    }
    match inputs.zip(usable.into_iter().next()) {
        Some((inputs, live)) => blocking(move || try_files(&inputs, &live)).await,
        None => Ok(Finished::Clean),
    }
}

fn describe(table: &TableId, live: &Live) -> anyhow::Result<()> {
    let columns = count(live.description.schema().insertable().count() as u64, "column");
    say(format_args!(
        "{table}: matches the spec; user {} may insert into its {columns}",
        live.client.user()
    ))?;
    say(format_args!("  guarantee: {:?}", live.guarantee.level))?;
    let reasons =
        live.guarantee.reason.split(". ").map(|reason| format!("    {}", printable(reason)));
    let warnings =
        live.plan.warnings().map(|warning| format!("  warning: {}", printable(&warning)));
    reasons.chain(warnings).try_for_each(say)
}

fn try_files(inputs: &Inputs, live: &Live) -> anyhow::Result<Finished> {
    let record_bytes = live.config.spec.ingest.max_record_bytes.0 as usize;
    let limits = Limits { record_bytes, block_bytes: 0, ..Limits::NONE };
    let (mut block, mut unknown) = (Block::new(Arc::clone(&live.plan)), BTreeMap::new());
    let (mut records, mut rejected, mut refusal) = (0, 0, Ok(()));
    inputs.read(&crate::reader::Cutting::of(&live.config.spec), |name, chunk| {
        let received_at = jiff::Timestamp::now().as_nanosecond() as i64;
        let input = Input {
            body: &chunk.body,
            format: &chunk.format,
            received_at,
            first_record: 0,
            first_line: chunk.first_line,
        };
        block.clear();
        refusal = block
            .read(input, limits, |_| true)
            .with_context(|| format!("cannot read {name}"))
            .map(|found| {
                inputs
                    .progress
                    .suspend(|| found.rejected.iter().for_each(|row| note_rejected(name, row)));
                records += u64::from(found.records);
                rejected += found.rejected.len() as u64;
                for (field, rows) in found.unknown {
                    if unknown.len() < MOST_FIELDS_NAMED || unknown.contains_key(&field) {
                        *unknown.entry(field).or_insert(0) += rows;
                    }
                }
            });
        refusal.is_ok()
    })?;
    inputs.progress.finish_and_clear();
    refusal?;
    for (field, rows) in unknown {
        say(format_args!("the field {field:?} matches no column, in {}", count(rows, "row")))?;
    }
    say(format_args!("{} would be stored, {rejected} rejected", count(records - rejected, "row")))?;
    Ok(Finished::rejecting(rejected))
}
