//! What a failed request means for its rows. This is the only code that decides anything by
//! ClickHouse's error codes and text.
//!
//! A message may quote a row, which can say anything. So text counts only where no row can have put
//! it: at the message's start, or in the context that the server appends last.

use chsink_core::schema::TableId;
use chsink_core::schema::lexer::{Lexeme, Lexer};
use chsink_crds::report::Reason;

use super::ClickHouseError;
use super::functions::is_steady_function;
use super::table::take_table_id;
use crate::spill::Definition;

/// What is known of a table that decides what a failed insert into it proves.
#[derive(Clone, Copy, Debug, Default)]
pub struct TableFacts {
    /// Whatever the table itself refuses, it refuses before it has written any part of the insert.
    pub refuses_first: bool,
    pub has_views: bool,
    /// The table passes its rows on to others, each of which can fail by itself.
    pub forwards: bool,
    /// The table itself discards an insert whose token it has seen.
    pub deduplicates: bool,
    /// `None` unless the table is known to refuse the same rows at every attempt.
    pub definition: Option<Definition>,
}

/// What a failed insert says about its rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The rows are not at fault. They must be kept until time or a person mends `reason`.
    Held {
        reason: Reason,
        /// ClickHouse certainly read none of the rows, so it stored none.
        unread: bool,
    },
    /// ClickHouse will not take these rows together.
    Refused {
        /// ClickHouse certainly stored none of the rows in this attempt.
        before_writing: bool,
    },
    /// A proxy refused the request for its size, so ClickHouse never saw it.
    TooLarge,
}

const ACCESS_DENIED: u32 = 497;
const SYNTAX_ERROR: u32 = 62;
const TOO_MANY_PARTS: u32 = 252;
pub(super) const INCORRECT_DATA: u32 = 117;
pub(super) const VIOLATED_CONSTRAINT: u32 = 469;

/// How the errors about a body's header start.
const OF_HEADER: [&str; 3] = ["Unknown field found ", "Unknown column with name ", "Type of '"];
/// What the server appends to an error from a function, and then to one from a view.
const IN_FUNCTION: &str = "while executing 'FUNCTION ";
const IN_VIEW: [&str; 2] = ["while pushing to view ", "while writing suffix to view "];

/// A constraint, a value that cannot be parsed, or a function that refuses a value.
const BAD_VALUE: &[u32] = &[
    6,
    25,
    26,
    27,
    36,
    38,
    41,
    69,
    72,
    INCORRECT_DATA,
    131,
    153,
    190,
    321,
    349,
    376,
    377,
    395,
    407,
    467,
    VIOLATED_CONSTRAINT,
    675,
    676,
    691,
];
/// Inside a function these are about a value. Elsewhere the request was cut short.
const CUT_SHORT: &[u32] = &[32, 33];
/// A cut body, a timeout, a cancelled query, too many queries or parts, or no memory, disk, shard or Keeper.
const BUSY: &[u32] = &[
    3,
    32,
    33,
    159,
    160,
    173,
    202,
    209,
    210,
    216,
    241,
    242,
    243,
    TOO_MANY_PARTS,
    279,
    285,
    319,
    394,
    439,
    999,
];
/// Parsing, constraints and the count of partitions, all of which are checked before any write.
const CHECKED_BEFORE_WRITING: &[u32] = &[6, 27, 190, TOO_MANY_PARTS, 349, VIOLATED_CONSTRAINT, 691];
/// The user, the columns, the settings and the number of queries, which are checked before the body
/// is read.
const CHECKED_BEFORE_READING: &[u32] = &[16, 44, 115, 164, 192, 193, 194, 202, 452, 516];

/// Says what a failed insert into the table `id` means for its rows.
pub fn classify(error: &ClickHouseError, id: &TableId, table: &TableFacts) -> Answer {
    let is_from_view = table.has_views && error.may_be_from_view(id);
    // Such an error may come after some table has stored the rows.
    let is_passed_on = is_from_view || table.forwards;
    // A function, or an engine's check of a sign column, can fail between two parts of one insert.
    let is_checked_first = error.is_among(CHECKED_BEFORE_WRITING) && !error.is_from_function();
    let refused = Answer::Refused {
        before_writing: (is_checked_first || table.refuses_first) && !is_passed_on,
    };
    match error.reason_to_hold() {
        _ if matches!(error, ClickHouseError::TooLarge { .. }) => Answer::TooLarge,
        None => refused,
        // A view fails after its source has stored the rows. Unless the source deduplicates, waiting
        // for the view would store them there again with each attempt.
        Some(Reason::ClickHouseBusy | Reason::InsertFailed)
            if is_from_view && !table.deduplicates =>
        {
            refused
        }
        Some(reason) => {
            let is_turned_away = error.is_among(CHECKED_BEFORE_READING) && !is_passed_on;
            let unread = is_turned_away || matches!(error, ClickHouseError::NotSent { .. });
            Answer::Held { reason, unread }
        }
    }
}

/// What the start of a CHECK's error says.
struct Violation {
    table: TableId,
    /// Counted from zero.
    row: Option<usize>,
}

impl ClickHouseError {
    /// What is wrong with the server, the user or the table. `None` if the rows are at fault.
    pub fn reason_to_hold(&self) -> Option<Reason> {
        let Self::Server { code, message } = self else { return Some(Reason::Unreachable) };
        // Only a steady function is sure to have failed for its arguments alone.
        let is_about_arguments = self.failed_function().is_some_and(is_steady_function);
        let reason = match *code {
            _ if self.is_too_many_partitions() => return None,
            _ if self.is_among(CUT_SHORT) && self.is_from_function() => return None,
            INCORRECT_DATA if OF_HEADER.iter().any(|start| message.starts_with(start)) => {
                Reason::SchemaMismatch
            }
            _ if self.is_among(BAD_VALUE) => return None,
            _ if self.is_among(BUSY) => Reason::ClickHouseBusy,
            70 if self.is_from_function() => return None,
            _ if is_about_arguments => return None,
            192..=194 | 516 => Reason::AuthenticationFailed,
            164 | ACCESS_DENIED => Reason::GrantMissing,
            81 => Reason::DatabaseMissing,
            60 => Reason::TableMissing,
            115 | 452 => Reason::SettingRefused,
            16 | 43 | 44 | 47 | 50 | 53 | 70 => Reason::SchemaMismatch,
            _ => Reason::InsertFailed,
        };
        Some(reason)
    }

    pub fn is_denied(&self) -> bool {
        self.is_among(&[ACCESS_DENIED])
    }

    pub fn is_syntax(&self) -> bool {
        self.is_among(&[SYNTAX_ERROR])
    }

    pub fn is_too_many_partitions(&self) -> bool {
        self.is_among(&[TOO_MANY_PARTS]) && self.message().starts_with("Too many partitions")
    }

    /// The first row of the insert that a CHECK of the table `id` itself refuses, if the error says.
    pub fn named_row(&self, id: &TableId) -> Option<usize> {
        self.violation().filter(|violation| violation.table == *id)?.row
    }

    /// Reads ``Constraint `c` for table d.t (UUID) is violated at row 2. Expression: ...``.
    fn violation(&self) -> Option<Violation> {
        let after_word = self.message().strip_prefix("Constraint ");
        let mut lexer = Lexer::new(after_word.filter(|_| self.is_among(&[VIOLATED_CONSTRAINT]))?);
        let _name = lexer.next()?;
        let is_for_table = lexer.take_keyword("for") && lexer.take_keyword("table");
        let table = take_table_id(&mut lexer).filter(|_| is_for_table)?;
        lexer.find(|lexeme| *lexeme == Lexeme::Word("violated"))?;
        let names_row = lexer.take_keyword("at") && lexer.take_keyword("row");
        let row = lexer.take_number::<usize>().filter(|_| names_row);
        Some(Violation { table, row: row.and_then(|row| row.checked_sub(1)) })
    }

    /// The function whose execution failed. The server names it after any text of the row.
    fn failed_function(&self) -> Option<&str> {
        // A CHECK's error ends with the row's values, and is never a function's.
        let (_, call) = self.message().rsplit_once(IN_FUNCTION)?;
        Some(call.split_once('(')?.0).filter(|_| !self.is_among(&[VIOLATED_CONSTRAINT]))
    }

    pub(super) fn is_from_function(&self) -> bool {
        self.failed_function().is_some()
    }

    /// For an insert into the table `id`, which has views. A row cannot hide that its error came from a
    /// view, since the server says so last of all.
    fn may_be_from_view(&self, id: &TableId) -> bool {
        if let Some(violation) = self.violation() {
            return violation.table != *id;
        }
        let message = self.message();
        let view_at = IN_VIEW.iter().filter_map(|phrase| message.rfind(phrase)).max();
        let function_at = message.rfind(IN_FUNCTION).filter(|_| self.is_from_function());
        // A message without its error's name has lost its end.
        let is_cut = matches!(self, Self::Server { .. }) && self.error_name().is_none();
        view_at > function_at || is_cut
    }

    fn message(&self) -> &str {
        if let Self::Server { message, .. } = self { message } else { "" }
    }

    fn is_among(&self, codes: &[u32]) -> bool {
        matches!(self, Self::Server { code, .. } if codes.contains(code))
    }
}

#[cfg(test)]
mod tests {
    use Reason::*;
    use reqwest::StatusCode;

    use super::*;

    const PLAIN: TableFacts = TableFacts {
        refuses_first: false,
        has_views: false,
        forwards: false,
        deduplicates: false,
        definition: None,
    };
    const ATOMIC: TableFacts = TableFacts { refuses_first: true, ..PLAIN };
    const DISTRIBUTED: TableFacts = TableFacts { forwards: true, ..PLAIN };
    const VIEWED: TableFacts = TableFacts { has_views: true, ..ATOMIC };
    const DEDUPLICATING: TableFacts = TableFacts { deduplicates: true, ..VIEWED };

    const IN_VIEW: &str = "Failed: while pushing to view d.v";
    const IN_FUNCTION: &str = "Failed: while executing 'FUNCTION toUInt8(a)'";
    const IN_DICTIONARY: &str = "Failed: while executing 'FUNCTION dictGet(a)'";
    const IN_BOTH: &str =
        "Failed: while executing 'FUNCTION toUInt8(a)': while pushing to view d.v";
    const OWN_CHECK: &str =
        "Constraint `c` for table d.t (1-2) is violated at row 3. Values: s = 'x'";
    const TARGET_S_CHECK: &str = "Constraint `c` for table d.u is violated at row 3.";

    const NOTHING_STORED: Answer = Answer::Refused { before_writing: true };
    const MAYBE_STORED: Answer = Answer::Refused { before_writing: false };

    fn unread(reason: Reason) -> Answer {
        Answer::Held { reason, unread: true }
    }

    fn maybe_read(reason: Reason) -> Answer {
        Answer::Held { reason, unread: false }
    }

    #[test]
    fn an_error_of_the_server_is_classed_by_its_code_its_text_and_the_table() {
        for (code, message, table, expected) in [
            (469, "Constraint is violated", PLAIN, NOTHING_STORED),
            (469, "Constraint is violated", DISTRIBUTED, MAYBE_STORED),
            (469, OWN_CHECK, VIEWED, NOTHING_STORED),
            (469, TARGET_S_CHECK, VIEWED, MAYBE_STORED),
            (469, IN_VIEW, VIEWED, MAYBE_STORED),
            (6, IN_FUNCTION, VIEWED, NOTHING_STORED),
            (6, IN_BOTH, VIEWED, MAYBE_STORED),
            (427, IN_FUNCTION, ATOMIC, NOTHING_STORED),
            (43, IN_FUNCTION, PLAIN, MAYBE_STORED),
            (241, IN_FUNCTION, ATOMIC, maybe_read(ClickHouseBusy)),
            (156, IN_DICTIONARY, ATOMIC, maybe_read(InsertFailed)),
            (117, "Unknown column with name a found", ATOMIC, maybe_read(SchemaMismatch)),
            (6, "Cannot parse", PLAIN, NOTHING_STORED),
            (6, IN_FUNCTION, PLAIN, MAYBE_STORED),
            (6, IN_FUNCTION, ATOMIC, NOTHING_STORED),
            (117, "Incorrect data: Sign = 0", PLAIN, MAYBE_STORED),
            (117, "Incorrect data: Sign = 0", ATOMIC, NOTHING_STORED),
            (117, "Unknown field found in format header", ATOMIC, maybe_read(SchemaMismatch)),
            (117, "Type of 'a' must be UInt8", PLAIN, maybe_read(SchemaMismatch)),
            (252, "Too many partitions for", PLAIN, NOTHING_STORED),
            (252, "Too many parts", PLAIN, maybe_read(ClickHouseBusy)),
            (33, "Cannot read all data", PLAIN, maybe_read(ClickHouseBusy)),
            (33, IN_FUNCTION, PLAIN, MAYBE_STORED),
            (70, "Cannot convert", PLAIN, maybe_read(SchemaMismatch)),
            (70, IN_FUNCTION, ATOMIC, NOTHING_STORED),
            (202, "Too many simultaneous queries", PLAIN, unread(ClickHouseBusy)),
            (202, "Too many simultaneous queries", DISTRIBUTED, maybe_read(ClickHouseBusy)),
            (202, IN_VIEW, DEDUPLICATING, maybe_read(ClickHouseBusy)),
            (241, IN_VIEW, VIEWED, MAYBE_STORED),
            (9999, "while writing suffix to view d.v", VIEWED, MAYBE_STORED),
            (9999, "A code from the future", ATOMIC, maybe_read(InsertFailed)),
            (60, IN_VIEW, VIEWED, maybe_read(TableMissing)),
            (81, "Database does not exist", PLAIN, maybe_read(DatabaseMissing)),
            (16, "No such column", PLAIN, unread(SchemaMismatch)),
            (115, "Unknown setting", PLAIN, unread(SettingRefused)),
            (164, "Readonly mode", PLAIN, unread(GrantMissing)),
            (497, "Not enough privileges", PLAIN, maybe_read(GrantMissing)),
            (516, "Authentication failed", PLAIN, unread(AuthenticationFailed)),
        ] {
            let error = server_error(code, message);
            assert_eq!(classify(&error, &id(), &table), expected, "{error}, {table:?}");
        }
    }

    fn server_error(code: u32, message: &str) -> ClickHouseError {
        ClickHouseError::Server { code, message: format!("{message}. (A_NAME)") }
    }

    fn id() -> TableId {
        TableId::new("d", "t")
    }

    #[test]
    fn no_text_of_a_row_changes_the_answer() {
        let in_function = "Cannot parse '@': while executing 'FUNCTION toUInt8(a)'";
        let in_view = format!("{in_function}: while pushing to view d.v");
        let in_check = OWN_CHECK.replace("'x'", "'@'");
        let in_target = format!("{TARGET_S_CHECK} Values: s = '@': while pushing to view d.v");
        let texts = [IN_VIEW, IN_FUNCTION, IN_DICTIONARY, OWN_CHECK, "Too many partitions"];
        for (code, message) in [
            (6, in_function),
            (117, in_function),
            (427, &in_view),
            (469, &in_check),
            (469, &in_target),
        ] {
            for table in [PLAIN, ATOMIC, VIEWED, DEDUPLICATING] {
                let outcome = |text| {
                    let error = server_error(code, &message.replace('@', text));
                    (classify(&error, &id(), &table), error.named_row(&id()))
                };
                for text in texts.into_iter().chain(OF_HEADER) {
                    assert_eq!(outcome(text), outcome("x"), "{message} with {text}, {table:?}");
                }
            }
        }
    }

    #[test]
    fn only_a_check_of_the_table_itself_names_a_row() {
        let without_row = "Constraint `c` for table d.t is violated. Expression: at row 3";
        for (message, row) in [(OWN_CHECK, Some(2)), (TARGET_S_CHECK, None), (without_row, None)] {
            assert_eq!(server_error(469, message).named_row(&id()), row, "{message}");
        }
    }

    #[test]
    fn only_a_request_that_was_never_sent_is_unread_without_the_server_saying_so() {
        let text = String::new;
        for (error, expected) in [
            (ClickHouseError::NotSent { url: text(), why: text() }, unread(Unreachable)),
            (ClickHouseError::TooLarge { url: text(), bytes: 1 }, Answer::TooLarge),
            (ClickHouseError::NoAnswer { url: text(), why: text() }, maybe_read(Unreachable)),
            (
                ClickHouseError::Foreign { url: text(), status: StatusCode::BAD_GATEWAY },
                maybe_read(Unreachable),
            ),
        ] {
            for table in [PLAIN, ATOMIC, DISTRIBUTED] {
                assert_eq!(classify(&error, &id(), &table), expected, "{error}");
            }
        }
    }
}
