//! Whether a piece's rows keep their token, and where they may go. A wrong answer here loses rows or
//! stores them twice, so these functions are pure, and their callers only act.

use chsink_crds::spec::OnBadRow;

use crate::clickhouse::{Answer, TableFacts};
use crate::config::ConfiguredShard;
use crate::spill::{Doubt, Fate, Piece};

/// A piece that may be partly stored is parked after this many refusals, or after the first if another
/// attempt could store its rows twice.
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
    /// ClickHouse refuses the rows, but may hold some. Keep them all as dead letters, with their token.
    Park,
}

/// Judges a failed attempt. Returns what to do next, and the history with this attempt in it.
///
/// `table` is the table as it was read before the attempt. `table_changed` says that it was different,
/// or could not be read, after a refusal. That and `waiting_rows` matter only for a refusal.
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
    // A table that does not deduplicate would keep whatever each failed attempt wrote.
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

/// Whether a piece that is too large for memory may be halved, which gives its rows new tokens. One
/// that may be stored must stay whole. It has been encoded once before, so it does fit.
pub fn may_split_for_size(doubt: Doubt, waiting_rows: usize) -> bool {
    doubt == Doubt::None && waiting_rows > 1
}

/// Where a piece's rows go when its batch is placed.
#[derive(Debug, PartialEq, Eq)]
pub enum Placing {
    /// None of them can be stored, so each may go to any shard, under a new token.
    Anywhere,
    /// They may be stored. They keep their token, and go to the shard with this index, which would know it.
    OnlyOn(usize),
    /// They may be stored, and there is no one shard that would know their token. They are parked.
    Nowhere,
}

pub fn placing(piece: &Piece, shards: &[ConfiguredShard]) -> Placing {
    if piece.doubt == Doubt::None && piece.shard.is_none() {
        return Placing::Anywhere;
    }
    let knows_token = |shard: &ConfiguredShard| match &piece.shard {
        None => shards.len() == 1 || shard.urls.iter().any(|url| piece.urls.contains(url)),
        Some(name) => piece.token.is_some() && shard.id.name() == Some(name),
    };
    let mut knowing = (0..shards.len()).filter(|index| knows_token(&shards[*index]));
    match (knowing.next(), knowing.next()) {
        (Some(index), None) => Placing::OnlyOn(index),
        _ => Placing::Nowhere,
    }
}

#[cfg(test)]
mod tests {
    use Verdict::{Park, RejectRow, Retry, Split};
    use chsink_crds::report::Reason;
    use serde_json::json;

    use super::*;
    use crate::config::ShardId;
    use crate::spill::{Definition, ShardName};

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
    fn only_a_piece_of_several_rows_that_cannot_be_stored_is_split_for_its_size() {
        for (doubt, rows, expected) in
            [(NO_DOUBT, 2, true), (NO_DOUBT, 1, false), (UNDER_THIS, 2, false), (ANY, 2, false)]
        {
            assert_eq!(may_split_for_size(doubt, rows), expected, "{doubt:?}, {rows} rows");
        }
    }

    #[test]
    fn a_piece_that_may_be_stored_is_placed_only_where_its_token_is_known() {
        let shards = ["a", "b"].map(|name| ConfiguredShard {
            id: ShardId::Named(ShardName::of(name)),
            urls: vec![format!("{name}1"), format!("{name}2")],
            weight: 1,
        });
        let both = &shards[..];
        let only_a = &shards[..1];
        for (mut piece, shards, expected) in [
            (json!({"doubt": "none"}), both, Placing::Anywhere),
            (json!({"doubt": "none", "urls": ["b1"]}), both, Placing::Anywhere),
            (json!({"doubt": "any", "urls": ["b2"]}), both, Placing::OnlyOn(1)),
            (json!({"doubt": {"under": 1}, "urls": ["a1", "c1"]}), both, Placing::OnlyOn(0)),
            (json!({"doubt": "any", "urls": ["c1"]}), only_a, Placing::OnlyOn(0)),
            (json!({"doubt": "any", "urls": ["c1"]}), both, Placing::Nowhere),
            (json!({"doubt": "any", "urls": ["a1", "b1"]}), both, Placing::Nowhere),
            (json!({"doubt": "any"}), both, Placing::Nowhere),
            (json!({"doubt": "any", "shard": "b", "token": "t"}), both, Placing::OnlyOn(1)),
            (json!({"doubt": "any", "shard": "b", "token": "t"}), only_a, Placing::Nowhere),
            (json!({"doubt": "none", "shard": "b"}), both, Placing::Nowhere),
        ] {
            piece["records"] = json!({"start": 0, "end": 9});
            let piece: Piece = serde_json::from_value(piece).unwrap();
            assert_eq!(placing(&piece, shards), expected, "{piece:?}");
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
