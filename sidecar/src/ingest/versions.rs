//! The versions of a changelog's records. They are fixed when the request is accepted, so that every
//! later reading of it stores the same rows.

use std::sync::Arc;

use chsink_core::reader::changelog::{self, ChangelogSurvey};
use chsink_core::schema::TableId;
use chsink_crds::spec::{Changelog, ChangelogFormat};

use super::Refusal;
use crate::runtime::threads::{blocking, compute};
use crate::spill::{RequestEntry, Spill, WriteFailed};

/// There is a limit because each range is written to the spill.
const MAX_UNCHANGING_RANGES: usize = 500_000;

/// Gives `entry` versions above those of every request that was checked before, and marks its records
/// that change nothing. Returns `body` as it was.
pub(super) async fn assign_versions(
    spill: &Arc<Spill>,
    table: &TableId,
    changelog: &Changelog,
    entry: &mut RequestEntry,
    body: Vec<u8>,
) -> Result<Vec<u8>, Refusal> {
    if changelog.format == ChangelogFormat::Debezium {
        entry.format.allow_tombstones();
    }
    let failed = |error| Refusal::Write(WriteFailed::before_writing(error).into());
    let earlier_logs = spill.sources_of(table).map_err(failed)?.logs;
    let (format, changelog, logs) = (entry.format.clone(), changelog.clone(), earlier_logs.clone());
    let (mut survey, body) =
        compute(move || (ChangelogSurvey::of(&changelog, logs, &format, &body), body)).await;
    if survey.unchanging.len() + survey.order.parts() > MAX_UNCHANGING_RANGES {
        return Err(Refusal::TooLarge(format!(
            "a request may hold {MAX_UNCHANGING_RANGES} tombstones; send less at once"
        )));
    }
    // A record's time may not take the versions into the future. A new spill starts from the present,
    // so its changes would lose to them.
    let received_at = entry.received_at.as_nanosecond().try_into().unwrap_or(0);
    let wanted = survey.latest.map_or(received_at, |latest| latest.min(received_at));
    let count = changelog::version(0, survey.records);
    // Other requests may have moved the other logs meanwhile.
    survey.logs.retain(|name, log| earlier_logs.get(name) != Some(log));
    let (spill, table) = (Arc::clone(spill), table.clone());
    let first = blocking(move || {
        spill.change_sources(&table, |sources| sources.logs.extend(survey.logs))?;
        spill.take_versions(wanted, count)
    });
    entry.first_version = Some(first.await.map_err(failed)?);
    entry.order = survey.order;
    entry.unchanging = survey.unchanging;
    Ok(body)
}
