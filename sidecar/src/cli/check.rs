//! `chsink check`

use std::sync::Arc;

use anyhow::{Context, bail};
use chsink_core::schema::TableId;
use chsink_crds::report::ReplicaReport;

use super::Finished;
use super::inputs::{Destinations, InputArgs, Inputs};
use super::output::{count, note, note_rejected, printable, say};
use super::target::TargetArgs;
use super::trial::Trial;
use crate::catalog::{TableSnapshot, TableWatch};
use crate::runtime::threads::blocking;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    target: TargetArgs,
}

pub async fn run(Args { inputs, target }: Args) -> anyhow::Result<Finished> {
    let config = Arc::new(target.load()?);
    let inputs = (!inputs.files.is_empty()).then(|| inputs.open()).transpose()?;
    let tables = match &inputs {
        Some(inputs) => inputs.tables(&target, &config)?,
        None => target.tables(&config)?,
    };
    let for_letters = config.dead_letter_table();
    let (mut usable, mut failed, mut unread) = (Vec::new(), 0, 0);
    for table in tables.iter().chain(&for_letters) {
        let surveyed = TableWatch::read_once(&config, table).await;
        let skipped = surveyed.replicas().in_trouble();
        let verdict = surveyed.usable();
        for ReplicaReport { problem, .. } in &skipped {
            if verdict.as_ref().err() != Some(problem) {
                note(format_args!("{table}: {}: {}", problem.reason, problem.message));
            }
        }
        unread += skipped.len();
        match verdict {
            Ok(snapshot) => {
                describe(table, &snapshot)?;
                usable.push(snapshot);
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
    if unread > 0 {
        bail!("not every replica could be checked");
    }
    let Some(inputs) = inputs else { return Ok(Finished::Clean) };
    let tables = tables.into_iter().zip(usable).collect();
    let to = Destinations { tables, by_index: target.table.is_none() };
    blocking(move || try_files(&inputs, &to)).await
}

fn describe(table: &TableId, snapshot: &TableSnapshot) -> anyhow::Result<()> {
    let columns = count(snapshot.description.schema().insertable().count() as u64, "column");
    say(format_args!(
        "{table}: matches the spec; user {} may insert into its {columns}",
        snapshot.client.user()
    ))?;
    say(format_args!("  guarantee: {:?}", snapshot.guarantee.level))?;
    let reasons =
        snapshot.guarantee.reason.split(". ").map(|reason| format!("    {}", printable(reason)));
    let warnings =
        snapshot.plan.warnings().map(|warning| format!("  warning: {}", printable(&warning)));
    reasons.chain(warnings).try_for_each(say)
}

fn try_files(inputs: &Inputs, to: &Destinations) -> anyhow::Result<Finished> {
    let mut trials: Vec<_> = to.tables.iter().map(|(_, snapshot)| Trial::new(snapshot)).collect();
    let mut refusal = Ok(());
    inputs.read(to, |name, table, chunk| {
        let read = trials[table].read(name, &chunk).with_context(|| format!("cannot read {name}"));
        refusal = read.map(|rejected| {
            inputs.progress.suspend(|| rejected.iter().for_each(|row| note_rejected(name, row)));
        });
        refusal.is_ok()
    })?;
    inputs.progress.finish_and_clear();
    refusal?;
    let rejected = trials.iter().map(|trial| trial.rejected).sum();
    for ((table, _), trial) in to.tables.iter().zip(trials) {
        if to.tables.len() > 1 {
            say(format_args!("\n{table}:"))?;
        }
        trial.report()?;
    }
    Ok(Finished::rejecting(rejected))
}
