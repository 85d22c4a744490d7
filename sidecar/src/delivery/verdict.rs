//! Whether a piece's rows keep their token, and where they may go. A wrong answer here loses rows or
//! stores them twice, so these functions are pure, and their callers only act.

use chsink_crds::spec::OnBadRow;

use crate::clickhouse::{Answer, TableFacts};
use crate::config::ConfiguredShard;
use crate::spill::{Doubt, Fate, Piece};

/// A piece that may be partly stored is parked after this many refusals, or after the first if another
/// attempt could store its rows twice.
const MAX_REFUSALS: u32 = 3;
/// After this many rows in a row were refused alone, rows that seem to go on like them are given up.
const LONG_STREAK: u64 = 10;
/// Each further row that is refused alone lets this many times the streak's length be given up.
const STREAK_GROWTH: u64 = 3;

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
    /// None of the rows is stored. Divide the piece, under new tokens.
    Split,
    /// The piece is one row, which is bad and is not stored.
    RejectRow,
    /// Reject the rows that were found to be bad, with this doubt. The others keep their token.
    RejectFound(Doubt),
    /// ClickHouse refuses the rows, but may hold some. Keep them all as dead letters, with their token.
    Park,
}

/// What was learned after a refusal.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    /// The table was different, or could not be read.
    pub table_changed: bool,
    pub waiting_rows: u64,
    /// How many of those the server refused when it examined them.
    pub bad_rows: u64,
    /// It refused some of them at a step that comes before any write.
    pub bad_before_writing: bool,
}

/// Judges a failed attempt. Returns what to do next, and the history with this attempt in it.
///
/// `table` is the table as it was read before the attempt.
pub fn verdict(
    answer: &Answer,
    table: &TableFacts,
    past: History,
    Evidence { table_changed, waiting_rows, bad_rows, bad_before_writing }: Evidence,
) -> (Verdict, History) {
    // A table that always refuses alike must have stopped the insert at the same step.
    let was_stopped_early = bad_before_writing && table.definition.is_some() && !table_changed;
    let stored_nothing = match *answer {
        Answer::Held { unread, .. } => unread,
        Answer::Refused { before_writing } => before_writing || was_stopped_early,
        Answer::TooLarge => true,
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
        // A proxy may have had another limit then.
        _ if *answer == Answer::TooLarge => false,
        // The same definition must have refused the unconfirmed attempts in the same way.
        Doubt::Under(definition) => table.definition == Some(definition),
        Doubt::Any => false,
    };
    if stored_nothing && earlier_stored_nothing {
        let verdict = match waiting_rows {
            _ if bad_rows > 0 => Verdict::RejectFound(Doubt::None),
            2.. => Verdict::Split,
            _ => Verdict::RejectRow,
        };
        return (verdict, History { doubt: Doubt::None, ..history });
    }

    // A table that does not deduplicate would keep whatever each failed attempt wrote.
    let is_safe_to_retry = table.deduplicates || stored_nothing;
    // If every row is bad, they are better parked, since that keeps their token for a replay.
    if is_safe_to_retry && (1..waiting_rows).contains(&bad_rows) {
        return (Verdict::RejectFound(history.doubt), history);
    }
    history.refusals += 1;
    let retries = is_safe_to_retry && history.refusals < MAX_REFUSALS;
    (if retries { Verdict::Retry } else { Verdict::Park }, history)
}

/// The rows that were rejected since any was stored. It keeps a batch that is refused throughout from
/// taking an insert for each row.
#[derive(Clone, Copy, Debug, Default)]
pub struct Streak {
    rows: u64,
    /// How many rows may be given up before another is tried alone.
    credit: u64,
}

impl Streak {
    pub fn add_refused_alone(&mut self) {
        self.rows += 1;
        if self.rows >= LONG_STREAK {
            self.credit = STREAK_GROWTH * self.rows;
        }
    }

    pub fn add_given_up(&mut self, rows: u64) {
        self.rows += rows;
        self.credit = self.credit.saturating_sub(rows);
    }
}

/// Where to divide a refused piece of `rows` rows, as the number of rows before each cut. `None` if the
/// piece is to be rejected whole instead.
///
/// `named` is the first bad row, if the server has named it. It goes alone, so that it is rejected only
/// once it is refused by itself.
pub fn cuts(rows: u64, named: Option<u64>, streak: Streak) -> Option<Vec<u64>> {
    match named.filter(|row| *row < rows) {
        None | Some(0) if rows <= streak.credit => None,
        None | Some(0) if streak.rows >= LONG_STREAK => {
            Some(vec![1, 1 + STREAK_GROWTH * streak.rows])
        }
        None => Some(vec![rows / 2]),
        // Halving the rest keeps each row from being sent once for every bad row before it.
        Some(row) => Some(vec![row, row + 1, (row + 1).midpoint(rows)]),
    }
}

/// What becomes of a bad row that is found during delivery. `doubt` is that of its piece.
///
/// `must_keep` is for a row that is a dead letter whatever the policy: one that was a dead letter
/// before, or that was given up without being tried alone.
pub fn fate(policy: OnBadRow, doubt: Doubt, must_keep: bool) -> Fate {
    if policy == OnBadRow::Skip && !must_keep {
        return Fate::Skipped;
    }
    match doubt {
        Doubt::None => Fate::Untold,
        Doubt::Under(_) | Doubt::Any => Fate::IN_DOUBT,
    }
}

/// Whether a piece that is too large for memory or for a proxy may be divided before it is sent, which
/// gives its rows new tokens. One that may be stored must stay whole.
pub fn may_split_for_size(doubt: Doubt, waiting_rows: u64) -> bool {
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
    use Verdict::{Park, RejectFound, RejectRow, Retry, Split};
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
        refuses_first: false,
        has_views: false,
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
            (BEFORE_WRITING, PLAIN, history(UNDER_THIS, 0), 9, Split, history(NO_DOUBT, 0)),
            (BEFORE_WRITING, PLAIN, history(UNDER_THIS, 0), 1, RejectRow, history(NO_DOUBT, 0)),
            (BEFORE_WRITING, PLAIN, history(UNDER_OTHER, 0), 9, Retry, history(UNDER_OTHER, 1)),
            (BEFORE_WRITING, HIDDEN, history(UNDER_THIS, 0), 9, Retry, history(UNDER_THIS, 1)),
            (BEFORE_WRITING, PLAIN, history(ANY, 1), 9, Retry, history(ANY, 2)),
            (BEFORE_WRITING, PLAIN, history(ANY, 2), 1, Park, history(ANY, 3)),

            (WHILE_WRITING, PLAIN, history(NO_DOUBT, 0), 9, Park, history(UNDER_THIS, 1)),
            (WHILE_WRITING, PLAIN, history(NO_DOUBT, 0), 1, Park, history(UNDER_THIS, 1)),
            (WHILE_WRITING, DEDUPLICATING, history(NO_DOUBT, 0), 9, Retry, history(UNDER_THIS, 1)),
            (WHILE_WRITING, DEDUPLICATING, history(UNDER_THIS, 1), 9, Retry, history(UNDER_THIS, 2)),
            (WHILE_WRITING, DEDUPLICATING, history(UNDER_THIS, 2), 9, Park, history(UNDER_THIS, 3)),

            (Answer::TooLarge, DEDUPLICATING, history(NO_DOUBT, 0), 9, Split, history(NO_DOUBT, 0)),
            (Answer::TooLarge, DEDUPLICATING, history(NO_DOUBT, 0), 1, RejectRow, history(NO_DOUBT, 0)),
            (Answer::TooLarge, DEDUPLICATING, history(UNDER_THIS, 0), 9, Retry, history(UNDER_THIS, 1)),
            (Answer::TooLarge, DEDUPLICATING, history(UNDER_THIS, 2), 9, Park, history(UNDER_THIS, 3)),
        ];
        for (answer, table, past, rows, expected, after) in cases {
            let judged = verdict(
                &answer,
                &table,
                past,
                Evidence { waiting_rows: rows, ..Evidence::default() },
            );
            assert_eq!(judged, (expected, after), "{answer:?}, {table:?}, {past:?}, {rows} rows");
        }
    }

    #[test]
    fn rows_that_were_found_to_be_bad_are_rejected_only_if_the_others_can_go_on() {
        #[rustfmt::skip]
        let cases = [
            // Answer, table, doubt, bad rows of nine, whether they fail before writing, then the verdict.
            (BEFORE_WRITING, PLAIN, NO_DOUBT, 9, true, RejectFound(NO_DOUBT)),
            (BEFORE_WRITING, PLAIN, UNDER_THIS, 2, true, RejectFound(NO_DOUBT)),
            (BEFORE_WRITING, HIDDEN, NO_DOUBT, 2, true, RejectFound(NO_DOUBT)),
            (BEFORE_WRITING, HIDDEN, ANY, 2, true, RejectFound(ANY)),
            (BEFORE_WRITING, PLAIN, UNDER_OTHER, 2, true, RejectFound(UNDER_OTHER)),
            (BEFORE_WRITING, HIDDEN, ANY, 9, true, Retry),
            (WHILE_WRITING, PLAIN, NO_DOUBT, 2, true, RejectFound(NO_DOUBT)),
            (WHILE_WRITING, HIDDEN, NO_DOUBT, 2, true, Park),
            (WHILE_WRITING, PLAIN, NO_DOUBT, 2, false, Park),
            (WHILE_WRITING, DEDUPLICATING, NO_DOUBT, 2, false, RejectFound(UNDER_THIS)),
            (WHILE_WRITING, DEDUPLICATING, NO_DOUBT, 9, false, Retry),
        ];
        for (answer, table, doubt, bad_rows, bad_before_writing, expected) in cases {
            let evidence =
                Evidence { table_changed: false, waiting_rows: 9, bad_rows, bad_before_writing };
            let (judged, _) = verdict(&answer, &table, history(doubt, 0), evidence);
            assert_eq!(judged, expected, "{answer:?}, {table:?}, {doubt:?}, {evidence:?}");
        }
    }

    #[test]
    fn a_piece_is_given_up_only_in_proportion_to_a_streak_and_never_for_a_later_row() {
        for (named, refused_alone, given_up, expected) in [
            (None, 0, 0, Some(vec![50])),
            (Some(100), 9, 0, Some(vec![50])),
            (Some(0), 9, 0, Some(vec![0, 1, 50])),
            (Some(19), 40, 0, Some(vec![19, 20, 60])),
            (None, 10, 0, Some(vec![1, 31])),
            (Some(0), 34, 0, None),
            (None, 34, 0, None),
            (None, 34, 6, Some(vec![1, 121])),
        ] {
            let mut streak = Streak::default();
            (0..refused_alone).for_each(|_| streak.add_refused_alone());
            streak.add_given_up(given_up);
            assert_eq!(cuts(100, named, streak), expected, "{named:?}, {streak:?}");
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
                verdict(
                    &answer,
                    &PLAIN,
                    past,
                    Evidence {
                        table_changed: true,
                        waiting_rows: 9,
                        bad_rows: 1,
                        bad_before_writing: true
                    }
                ),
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
