//! `chsink check`: diagnoses each table, and tries files against it without inserting.

use std::sync::Arc;

use anyhow::bail;
use chsink_core::schema::TableId;
use chsink_crds::report::{Guarantee, ReplicaReport};

use super::Finished;
use super::inputs::{InputArgs, Inputs};
use super::local_times::LocalTimesTrial;
use super::output::{count, note, note_rejected, printable, say};
use super::routing::{InputTable, TableRouting};
use super::target::TargetArgs;
use super::trial::Trial;
use crate::catalog::{TableSnapshot, TableWatch};
use crate::config::Config;
use crate::runtime::threads::blocking;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: InputArgs,
    /// Also exit with 3 if a field matches no column
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    target: TargetArgs,
}

pub async fn run(Args { inputs, strict, target }: Args) -> anyhow::Result<Finished> {
    let config = Arc::new(target.load()?);
    config.spec.validate_time_formats()?;
    let inputs = (!inputs.paths.is_empty()).then(|| inputs.open(None)).transpose()?;
    let tables = match &inputs {
        Some(inputs) => inputs.tables(&target, &config)?,
        None => target.tables(&config)?,
    };
    let snapshots = check_tables(&config, &tables).await?;
    let Some(inputs) = inputs else {
        for snapshot in &snapshots {
            if let Some(warning) = LocalTimesTrial::new(snapshot).and_then(|it| it.suspicion()) {
                say(format_args!("{}: warning: {}", snapshot.table, printable(&warning)))?;
            }
        }
        return Ok(Finished::Clean);
    };
    let tables =
        tables.into_iter().zip(snapshots).map(|(id, snapshot)| InputTable { id, snapshot });
    let routing = TableRouting { tables: tables.collect(), by_index: target.table.is_none() };
    blocking(move || try_files(&inputs, &routing, strict)).await
}

/// Reports on `tables`, then on the dead-letter table if there is one, and returns their snapshots
/// in that order. Fails if any table is unusable or any replica could not be checked.
async fn check_tables(
    config: &Arc<Config>,
    tables: &[TableId],
) -> anyhow::Result<Vec<Arc<TableSnapshot>>> {
    let dead_letter_table = config.dead_letter_table();
    let mut usable = Vec::new();
    let mut unusable_tables = 0;
    let mut unchecked_replicas = 0;
    for table in tables.iter().chain(&dead_letter_table) {
        let watch = TableWatch::read_once(config, table, None).await;
        let troubled_replicas = watch.replicas().in_trouble();
        let verdict = watch.usable();
        for ReplicaReport { problem, .. } in &troubled_replicas {
            if verdict.as_ref().err() != Some(problem) {
                note(format_args!("{table}: {}: {}", problem.reason, problem.message));
            }
        }
        unchecked_replicas += troubled_replicas.len();
        match verdict {
            Ok(snapshot) => {
                describe(&watch, &snapshot)?;
                usable.push(snapshot);
            }
            Err(problem) => {
                note(format_args!("{table}: {}: {}", problem.reason, problem.message));
                unusable_tables += 1;
            }
        }
    }
    if unusable_tables > 0 {
        bail!("{} cannot be written to", count(unusable_tables, "table"));
    }
    if unchecked_replicas > 0 {
        bail!("not every replica could be checked");
    }
    Ok(usable)
}

fn describe(watch: &TableWatch, snapshot: &TableSnapshot) -> anyhow::Result<()> {
    let table = &watch.id;
    let columns = count(snapshot.description.schema().insertable().count() as u64, "column");
    say(format_args!(
        "{table}: matches the spec; user {} may insert into its {columns}",
        snapshot.client.user()
    ))?;
    if let Some(Guarantee { level, reason }) = watch.replicas().guarantee() {
        say(format_args!("  guarantee: {level:?}"))?;
        for reason in reason.split(". ") {
            say(format_args!("    {}", printable(reason)))?;
        }
    }
    for warning in snapshot.warnings() {
        say(format_args!("  warning: {}", printable(&warning)))?;
    }
    Ok(())
}

fn try_files(inputs: &Inputs, routing: &TableRouting, strict: bool) -> anyhow::Result<Finished> {
    let mut trials: Vec<_> =
        routing.tables.iter().map(|table| Trial::new(&table.snapshot)).collect();
    inputs.read(&routing.cutting(), |name, chunk| {
        let rejected = trials[routing.index_of(&chunk)?].read(name, &chunk)?;
        inputs.progress.suspend(|| rejected.iter().for_each(|row| note_rejected(name, row)));
        Ok(())
    })?;
    let rejected = trials.iter().map(|trial| trial.rejected).sum();
    let fails_strictly = strict && trials.iter().any(Trial::has_unknown_fields);
    for (table, trial) in routing.tables.iter().zip(trials) {
        if routing.tables.len() > 1 {
            say(format_args!("\n{}:", table.id))?;
        }
        trial.report()?;
    }
    Ok(if fails_strictly {
        Finished::WithRejectedRows
    } else {
        Finished::from_rejected_rows(rejected)
    })
}
