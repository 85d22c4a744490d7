//! Moving dead letters from the spill into `deadLetters.table`.

use std::io::{self, Write};
use std::sync::Arc;

use chsink_core::schema::varint::{put_text, put_varint};
use chsink_crds::report::{Problem, Reason};
use chsink_crds::spec;

use super::TableWatch;
use crate::clickhouse::{Client, InsertBody};
use crate::runtime::threads::{blocking, compute};
use crate::spill::{BatchFile, DeadLetterLock, FileName, RejectedRecord, Spill};

const COLUMNS: [(&str, &str); 9] = [
    ("rejected_at", "DateTime64(3, 'UTC')"),
    ("received_at", "DateTime64(3, 'UTC')"),
    ("database", "String"),
    ("table", "String"),
    ("column", "String"),
    ("cause", "String"),
    ("reason", "String"),
    ("record", "String"),
    ("maybe_stored", "Bool"),
];

/// What the table must have.
pub(super) fn spec(name: &str) -> spec::Table {
    let column = |(name, of): (&str, &str)| spec::Column {
        name: name.into(),
        r#type: Some(of.into()),
        ..Default::default()
    };
    spec::Table { name: name.into(), columns: COLUMNS.map(column).into(), ..Default::default() }
}

/// Stores one file's letters in `target`, then deletes the file.
pub async fn ship_dead_letters(
    spill: &Arc<Spill>,
    dead: &Arc<DeadLetterLock>,
    name: &FileName,
    target: &TableWatch,
) -> Result<(), Problem> {
    let failed = |error: io::Error| {
        Reason::SpillFailed.because(format!("cannot move {name} to the table: {error}"))
    };
    let snapshot = target.choose(&target.config().shards[0].name, false).await?;
    let (spill, file, compression) =
        (Arc::clone(spill), name.clone(), snapshot.config.spec.clickhouse.compression);
    let read = compute(move || {
        let Some(batch) = spill.load(&file, None).map_err(io::Error::other)? else {
            return Ok(None);
        };
        Ok(Some((InsertBody::new(compression, |out| write(&batch, out))?, batch)))
    });
    let Some((body, mut batch)) = read.await.map_err(failed)? else { return Ok(()) };

    let names = COLUMNS.iter().map(|(name, _)| *name);
    let statement = Client::insert_statement(&target.id, names, "RowBinaryWithNamesAndTypes");
    let token = format!("{}-dead", batch.progress.header.id);
    let settings = snapshot.settings.for_insert(batch.progress.records() as usize);
    snapshot
        .client
        .insert(&statement, &token, settings, body)
        .await
        .map_err(|error| snapshot.address.blame(error.problem()))?;
    let dead = Arc::clone(dead);
    blocking(move || dead.purge(&mut batch, |_| true)).await.map_err(failed)
}

/// The record keeps its bytes, which need not be UTF-8, so this does not go through a reader.
fn write(batch: &BatchFile, out: &mut dyn Write) -> io::Result<()> {
    let (table, mut row) = (&batch.progress.header.table, Vec::new());
    put_varint(&mut row, COLUMNS.len());
    COLUMNS.iter().for_each(|(name, _)| put_text(&mut row, name));
    COLUMNS.iter().for_each(|(_, of)| put_text(&mut row, of));
    out.write_all(&row)?;
    batch.rejected_and_repair(|RejectedRecord { record, format, request, rejection, .. }| {
        row.clear();
        row.extend(rejection.at.as_millisecond().to_le_bytes());
        row.extend(request.received_at.as_millisecond().to_le_bytes());
        let (cause, reason) = (&rejection.cause, rejection.cause.reason());
        let column = cause.column.as_deref().unwrap_or_default();
        for text in [&table.database, &table.name, column, &cause.cause, &reason] {
            put_text(&mut row, text);
        }
        // A binary record means nothing without its format, which the table does not keep.
        put_text(&mut row, format.show(record));
        row.push(rejection.fate.is_maybe_stored().into());
        out.write_all(&row)
    })
}
