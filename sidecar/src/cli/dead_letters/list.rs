//! `chsink dead-letters list`

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use chsink_core::schema::TableId;
use serde_json::json;

use super::{Choice, Groups};
use crate::cli::Finished;
use crate::cli::output::{count, offer, say};
use crate::spill::{FileKind, RejectedRecord};

pub fn run(choice: &Choice, json: bool) -> anyhow::Result<Finished> {
    let (mut groups, mut said) = (Groups::default(), Ok(true));
    for batch in choice.peek(&[FileKind::Batch, FileKind::Dead])? {
        if !json {
            groups.add_letters(&batch, choice.letters(&batch));
            continue;
        }
        let read = batch.rejected(|letter| {
            if matches!(said, Ok(true)) && choice.has(letter.rejection) {
                said = offer(as_json(&batch.progress.header.table, &letter));
            }
            Ok(())
        });
        match read {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            _ if !matches!(said, Ok(true)) => break,
            _ => {}
        }
    }
    if !json {
        say(count(groups.show()?, "dead letter"))?;
    }
    said.map(|_| Finished::Clean)
}

fn as_json(
    table: &TableId,
    &RejectedRecord { record, format, line, request, rejection, .. }: &RejectedRecord,
) -> serde_json::Value {
    let record = &*format.show(record);
    let mut letter = json!({
        "database": table.database,
        "table": table.name,
        "column": rejection.cause.column,
        "cause": rejection.cause.cause,
        "reason": rejection.cause.reason(),
        "record": String::from_utf8_lossy(record),
        "line": line,
        "receivedAt": request.received_at,
        "rejectedAt": rejection.at,
        "maybeStored": rejection.fate.is_maybe_stored(),
    });
    if let Some(source) = &request.source {
        letter["file"] = source.as_str().into();
    }
    if str::from_utf8(record).is_err() {
        letter["recordBase64"] = BASE64_STANDARD.encode(record).into();
    }
    letter
}
