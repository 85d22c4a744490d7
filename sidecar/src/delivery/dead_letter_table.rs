//! Moving dead letters from the spill into `deadLetters.table`.

use std::io::{self, Write};
use std::sync::Arc;

use chsink_core::schema::varint::{put_text, put_varint};
use chsink_crds::report::{Problem, Reason};

use crate::catalog::{ReadDepth, TableWatch};
use crate::clickhouse::{InsertBody, InsertStatement};
use crate::config::DEAD_LETTER_COLUMNS;
use crate::runtime::threads::blocking;
use crate::spill::{BatchFile, DeadLetterLock, FileName, RejectedRecord, Spill, Token};

/// Stores one file's dead letters in `table`, then deletes the file.
pub async fn ship_dead_letters(
    spill: &Arc<Spill>,
    lock: &Arc<DeadLetterLock>,
    name: &FileName,
    table: &TableWatch,
) -> Result<(), Problem> {
    let spill_problem = |error: io::Error| {
        Reason::SpillFailed.because(format!("cannot move {name} to the table: {error}"))
    };
    let snapshot = table.choose_replica(&table.config().shards[0].id, ReadDepth::Quick).await?;
    let read = blocking({
        let spill = Arc::clone(spill);
        let name = name.clone();
        let snapshot = Arc::clone(&snapshot);
        move || {
            let Some(file) = spill.load(&name, None).map_err(io::Error::other)? else {
                return Ok(None);
            };
            let names = DEAD_LETTER_COLUMNS.iter().map(|(name, _)| *name);
            let token = Token::of_dead_letters(&file.progress.header);
            let settings = snapshot.settings.for_insert(file.progress.records() as usize, &token);
            let statement = InsertStatement::new(
                &snapshot.table,
                names,
                settings,
                "RowBinaryWithNamesAndTypes",
            );
            let compression = snapshot.config.spec.clickhouse.compression;
            let body = InsertBody::new(statement, compression, |out| write_rows(&file, out))?;
            Ok(Some((body, file)))
        }
    });
    let Some((body, mut file)) = read.await.map_err(spill_problem)? else { return Ok(()) };
    let sent = snapshot.client.insert(body).await;
    sent.map_err(|error| snapshot.address.blame(error.problem()))?;

    let lock = Arc::clone(lock);
    blocking(move || lock.purge(&mut file, |_| true)).await.map_err(spill_problem)
}

/// Writes RowBinary directly. A record keeps its bytes, which need not be UTF-8, so it cannot go
/// through a reader.
fn write_rows(file: &BatchFile, out: &mut dyn Write) -> io::Result<()> {
    let mut header = Vec::new();
    put_varint(&mut header, DEAD_LETTER_COLUMNS.len());
    for (name, _) in DEAD_LETTER_COLUMNS {
        put_text(&mut header, name);
    }
    for (_, type_name) in DEAD_LETTER_COLUMNS {
        put_text(&mut header, type_name);
    }
    out.write_all(&header)?;

    let table = &file.progress.header.table;
    let mut row = Vec::new();
    file.rejected_and_repair(|RejectedRecord { record, format, request, rejection, .. }| {
        row.clear();
        row.extend(rejection.at.as_millisecond().to_le_bytes());
        row.extend(request.received_at.as_millisecond().to_le_bytes());
        let cause = &rejection.cause;
        let column = cause.column.as_deref().unwrap_or_default();
        for text in [&table.database, &table.name, column, &cause.cause, &cause.reason()] {
            put_text(&mut row, text);
        }
        // A binary record means nothing without its format, which the table does not keep.
        put_text(&mut row, format.show(record));
        row.push(rejection.fate.is_maybe_stored().into());
        out.write_all(&row)
    })
}
