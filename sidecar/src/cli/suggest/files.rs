//! The table for some files.

use chsink_core::reader::ChunkLimits;
use chsink_core::schema::sql;
use chsink_core::suggestion::Suggestion;
use chsink_crds::spec::SinkSpec;

use super::SuggestedTable;
use crate::cli::input::Cutting;
use crate::cli::inputs::Inputs;
use crate::cli::output::note_rejected;

/// Also returns how many records no table can take. It shows each of those.
pub fn table(inputs: &Inputs) -> anyhow::Result<(SuggestedTable, u64)> {
    let limits = ChunkLimits {
        guesses_header: true,
        table_is_named: true,
        ..ChunkLimits::of(&SinkSpec::default())
    };
    let mut suggestion = Suggestion::default();
    let mut rejected_rows = 0;
    inputs.read(&Cutting { limits, records_at: None }, |name, chunk| {
        let rejected = suggestion.observe(&chunk)?;
        inputs.progress.suspend(|| rejected.iter().for_each(|row| note_rejected(name, row)));
        rejected_rows += rejected.len() as u64;
        Ok(())
    })?;
    let columns = suggestion.columns()?;
    let order =
        suggestion.order(&columns).into_iter().map(|index| sql::identifier(&columns[index].name));
    let order_by = match &Vec::from_iter(order)[..] {
        [] => "tuple()".into(),
        keys => format!("({})", keys.join(", ")),
    };
    let columns = columns.into_iter().map(|column| (column.name, column.type_name)).collect();
    Ok((SuggestedTable { columns, index: None, partition_by: None, order_by }, rejected_rows))
}
