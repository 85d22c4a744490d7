//! What a changelog's request is given at acceptance, so that no later reading can differ.

use std::sync::Arc;

use chsink_core::reader::changelog::{self, ChangelogSurvey};
use chsink_crds::spec::ChangelogFormat;

use super::{Refusal, Sink};
use crate::runtime::threads::{blocking, compute};
use crate::spill::{RequestEntry, WriteFailed};

/// Each is written to the spill.
const MOST_UNCHANGING_RUNS: usize = 500_000;

impl Sink {
    /// Gives `data` its versions, which are above those of every request that was checked before,
    /// and sets aside the records that change nothing.
    pub(super) async fn stamp(
        &self,
        envelope: ChangelogFormat,
        data: &mut RequestEntry,
        body: Vec<u8>,
    ) -> Result<Vec<u8>, Refusal> {
        if envelope == ChangelogFormat::Debezium {
            data.format.allow_tombstones();
        }
        let format = data.format.clone();
        let (survey, body) =
            compute(move || (ChangelogSurvey::of(envelope, &format, &body), body)).await;
        if survey.unchanging.len() > MOST_UNCHANGING_RUNS {
            return Err(Refusal::TooLarge(format!(
                "a request may hold {MOST_UNCHANGING_RUNS} tombstones; send less at once"
            )));
        }
        let received_at = data.received_at.as_nanosecond().try_into().unwrap_or(0);
        // A new spill starts from the present, and its changes would lose to versions beyond that.
        let wanted = survey.latest.map_or(received_at, |latest| latest.min(received_at));
        let count = changelog::version(0, survey.records);
        let spill = Arc::clone(self.spill());
        let first = blocking(move || spill.take_versions(wanted, count)).await;
        let failed = |error| Refusal::Write(Arc::new(WriteFailed { error, undone: true }));
        (data.first_version, data.unchanging) = (Some(first.map_err(failed)?), survey.unchanging);
        Ok(body)
    }
}
