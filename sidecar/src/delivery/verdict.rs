//! What to do with a piece whose insert failed. A wrong answer here loses rows or stores them twice,
//! so these functions are pure, and their callers only act.

use chsink_crds::spec::OnBadRow;

use crate::clickhouse::{Answer, TableFacts};
use crate::spill::{Doubt, Fate};

/// A piece that may be partly stored is parked once ClickHouse has refused its rows this often.
const MAX_REFUSALS: u32 = 3;

/// What the attempts at a piece have shown so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct History {
    pub doubt: Doubt,
    /// How often ClickHouse has refused the rows without proof that it holds none of them.
    pub refusals: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Send the piece again under the same token.
    Retry,
    /// None of the rows is stored. Halve the piece, under new tokens, to find the bad ones.
    Split,
    /// The piece is one row, which is bad and is not stored.
    RejectRow,
    /// Some of the rows may be stored, and ClickHouse keeps refusing them. Keep them all as dead
    /// letters, with their token.
    Park,
}

/// Judges a failed attempt. Returns what to do next, and the history with this attempt in it.
///
/// `table` is the table as it was read before the attempt. `table_changed` says that it was different,
/// or could not be read, after a refusal.
pub fn verdict(
    answer: &Answer,
    table: &TableFacts,
    table_changed: bool,
    past: History,
    waiting_rows: usize,
) -> (Verdict, History) {
    let stored_nothing = match *answer {
        Answer::Held { unread, .. } => unread,
        Answer::Refused { before_writing } => before_writing,
    };
    let mut history = past;
    if !stored_nothing {
        history.doubt = past.doubt.after_attempt(table.definition);
    }
    // If the table changed, the refusal may be of rows that were encoded for its old form.
    if matches!(answer, Answer::Held { .. }) || table_changed {
        return (Verdict::Retry, history);
    }

    let earlier_stored_nothing = match past.doubt {
        Doubt::None => true,
        // The same definition must have refused the unconfirmed attempts in the same way.
        Doubt::Under(definition) => table.definition == Some(definition),
        Doubt::Any => false,
    };
    if stored_nothing && earlier_stored_nothing {
        let verdict = if waiting_rows > 1 { Verdict::Split } else { Verdict::RejectRow };
        return (verdict, history);
    }

    history.refusals += 1;
    // Otherwise, each further attempt could store the rows once more.
    let is_safe_to_retry = table.deduplicates || stored_nothing;
    let retries = is_safe_to_retry && history.refusals < MAX_REFUSALS;
    (if retries { Verdict::Retry } else { Verdict::Park }, history)
}

/// What becomes of a bad row that is found during delivery. `doubt` is that of its piece.
pub fn fate(policy: OnBadRow, doubt: Doubt, replayed: bool) -> Fate {
    // A replayed dead letter that is rejected again stays a dead letter, whatever the policy.
    if policy == OnBadRow::Skip && !replayed {
        return Fate::Skipped;
    }
    match doubt {
        Doubt::None => Fate::Untold,
        Doubt::Under(_) | Doubt::Any => Fate::IN_DOUBT,
    }
}

#[cfg(test)]
mod tests {
    use Verdict::{Park, RejectRow, Retry, Split};
    use chsink_crds::report::Reason;

    use super::*;
    use crate::spill::Definition;

    const NO_DOUBT: Doubt = Doubt::None;
    const UNDER_THIS: Doubt = Doubt::Under(Definition(1));
    const UNDER_OTHER: Doubt = Doubt::Under(Definition(2));
    const ANY: Doubt = Doubt::Any;

    const PLAIN: TableFacts = TableFacts {
        atomic: false,
        forwards: false,
        deduplicates: false,
        definition: Some(Definition(1)),
    };
    const DEDUPLICATING: TableFacts = TableFacts { deduplicates: true, ..PLAIN };
    const HIDDEN: TableFacts = TableFacts { definition: None, ..PLAIN };

    const UNREAD: Answer = Answer::Held { reason: Reason::Unreachable, unread: true };
    const LOST: Answer = Answer::Held { reason: Reason::Unreachable, unread: false };
    const BEFORE_WRITING: Answer = Answer::Refused { before_writing: true };
    const WHILE_WRITING: Answer = Answer::Refused { before_writing: false };

    fn history(doubt: Doubt, refusals: u32) -> History {
        History { doubt, refusals }
    }

    #[test]
    fn a_failed_attempt_at_an_unchanged_table_has_this_verdict() {
        #[rustfmt::skip]
        let cases = [
            // Answer, table, history, rows, then the verdict and the new history.
            (UNREAD, PLAIN, history(NO_DOUBT, 0), 9, Retry, history(NO_DOUBT, 0)),
            (UNREAD, PLAIN, history(UNDER_OTHER, 2), 9, Retry, history(UNDER_OTHER, 2)),
            (LOST, PLAIN, history(NO_DOUBT, 0), 9, Retry, history(UNDER_THIS, 0)),
            (LOST, PLAIN, history(UNDER_OTHER, 2), 1, Retry, history(ANY, 2)),
            (LOST, HIDDEN, history(NO_DOUBT, 0), 9, Retry, history(ANY, 0)),

            (BEFORE_WRITING, PLAIN, history(NO_DOUBT, 0), 2, Split, history(NO_DOUBT, 0)),
            (BEFORE_WRITING, PLAIN, history(NO_DOUBT, 0), 1, RejectRow, history(NO_DOUBT, 0)),
            (BEFORE_WRITING, HIDDEN, history(NO_DOUBT, 0), 9, Split, history(NO_DOUBT, 0)),
            (BEFORE_WRITING, PLAIN, history(UNDER_THIS, 0), 9, Split, history(UNDER_THIS, 0)),
            (BEFORE_WRITING, PLAIN, history(UNDER_THIS, 0), 1, RejectRow, history(UNDER_THIS, 0)),
            (BEFORE_WRITING, PLAIN, history(UNDER_OTHER, 0), 9, Retry, history(UNDER_OTHER, 1)),
            (BEFORE_WRITING, HIDDEN, history(UNDER_THIS, 0), 9, Retry, history(UNDER_THIS, 1)),
            (BEFORE_WRITING, PLAIN, history(ANY, 1), 9, Retry, history(ANY, 2)),
            (BEFORE_WRITING, PLAIN, history(ANY, 2), 1, Park, history(ANY, 3)),

            (WHILE_WRITING, PLAIN, history(NO_DOUBT, 0), 9, Park, history(UNDER_THIS, 1)),
            (WHILE_WRITING, PLAIN, history(NO_DOUBT, 0), 1, Park, history(UNDER_THIS, 1)),
            (WHILE_WRITING, DEDUPLICATING, history(NO_DOUBT, 0), 9, Retry, history(UNDER_THIS, 1)),
            (WHILE_WRITING, DEDUPLICATING, history(UNDER_THIS, 1), 9, Retry, history(UNDER_THIS, 2)),
            (WHILE_WRITING, DEDUPLICATING, history(UNDER_THIS, 2), 9, Park, history(UNDER_THIS, 3)),
        ];
        for (answer, table, past, rows, expected, after) in cases {
            let judged = verdict(&answer, &table, false, past, rows);
            assert_eq!(judged, (expected, after), "{answer:?}, {table:?}, {past:?}, {rows} rows");
        }
    }

    #[test]
    fn a_refusal_by_a_table_that_has_changed_is_retried_and_not_counted() {
        for (answer, past, after) in [
            (BEFORE_WRITING, history(NO_DOUBT, 0), history(NO_DOUBT, 0)),
            (BEFORE_WRITING, history(ANY, 2), history(ANY, 2)),
            (WHILE_WRITING, history(NO_DOUBT, 2), history(UNDER_THIS, 2)),
        ] {
            assert_eq!(
                verdict(&answer, &PLAIN, true, past, 9),
                (Retry, after),
                "{answer:?}, {past:?}"
            );
        }
    }

    #[test]
    fn a_bad_row_is_skipped_only_if_the_policy_says_so_and_it_was_no_dead_letter() {
        for (policy, doubt, replayed, expected) in [
            (OnBadRow::DeadLetter, NO_DOUBT, false, Fate::Untold),
            (OnBadRow::DeadLetter, UNDER_THIS, false, Fate::IN_DOUBT),
            (OnBadRow::DeadLetter, ANY, true, Fate::IN_DOUBT),
            (OnBadRow::Fail, NO_DOUBT, false, Fate::Untold),
            (OnBadRow::Skip, NO_DOUBT, false, Fate::Skipped),
            (OnBadRow::Skip, ANY, false, Fate::Skipped),
            (OnBadRow::Skip, NO_DOUBT, true, Fate::Untold),
            (OnBadRow::Skip, ANY, true, Fate::IN_DOUBT),
        ] {
            assert_eq!(
                fate(policy, doubt, replayed),
                expected,
                "{policy:?}, {doubt:?}, {replayed}"
            );
        }
    }
}
