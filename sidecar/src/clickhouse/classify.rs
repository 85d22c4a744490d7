//! What a failed request means for its rows. This is the only code that decides anything by
//! ClickHouse's error codes and text. The HTTP status decides nothing.

use chsink_crds::report::Reason;

use super::ClickHouseError;
use crate::spill::Definition;

/// What is known of a table that decides what a failed insert into it proves.
#[derive(Clone, Copy, Debug, Default)]
pub struct TableFacts {
    /// An insert is one part, which is written whole or not at all.
    pub atomic: bool,
    /// The table passes its rows on to others, each of which can fail by itself.
    pub forwards: bool,
    /// The table itself discards an insert whose token it has seen.
    pub deduplicates: bool,
    /// `None` if a grant hides part of the definition.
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
}

const ACCESS_DENIED: u32 = 497;
const SYNTAX_ERROR: u32 = 62;
const TOO_MANY_PARTS: u32 = 252;
const INCORRECT_DATA: u32 = 117;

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
    469,
    675,
    676,
    691,
];
/// Inside a function these are about a value. Elsewhere they are about the request or a column.
const BAD_VALUE_IN_FUNCTION: &[u32] = &[32, 33, 70];
/// A cut body, a timeout, too many queries or parts, or no memory, disk, shard or Keeper.
const BUSY: &[u32] =
    &[3, 32, 33, 159, 202, 209, 210, 216, 241, 242, 243, TOO_MANY_PARTS, 279, 285, 319, 999];
/// Parsing, constraints and the count of partitions, all of which are checked before any write.
const CHECKED_BEFORE_WRITING: &[u32] = &[6, 27, 190, TOO_MANY_PARTS, 349, 469, 691];
/// The user, the columns, the settings and the number of queries, which are checked before the body
/// is read.
const CHECKED_BEFORE_READING: &[u32] = &[16, 44, 115, 164, 192, 193, 194, 202, 452, 516];

/// Says what a failed insert into `table` means for its rows.
pub fn classify(error: &ClickHouseError, table: &TableFacts) -> Answer {
    let refused = Answer::Refused { before_writing: error.is_before_writing(table) };
    match error.reason_to_hold() {
        None => refused,
        // A view fails after its source has stored the rows. Unless the source deduplicates, waiting
        // for the view would store them there again with each attempt.
        Some(Reason::ClickHouseBusy | Reason::InsertFailed)
            if error.is_from_view() && !table.deduplicates =>
        {
            refused
        }
        Some(reason) => Answer::Held { reason, unread: error.is_before_reading(table) },
    }
}

impl ClickHouseError {
    /// What is wrong with the server, the user or the table. `None` if the rows are at fault.
    pub fn reason_to_hold(&self) -> Option<Reason> {
        let Self::Server { code, .. } = self else { return Some(Reason::Unreachable) };
        let reason = match *code {
            TOO_MANY_PARTS if self.says("Too many partitions") => return None,
            _ if self.is_among(BAD_VALUE_IN_FUNCTION) && self.is_from_function() => return None,
            INCORRECT_DATA if self.says("Unknown field") || self.says("Type of '") => {
                Reason::SchemaMismatch
            }
            _ if self.is_among(BAD_VALUE) => return None,
            _ if self.is_among(BUSY) => Reason::ClickHouseBusy,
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

    pub(super) fn is_from_function(&self) -> bool {
        self.says("while executing 'FUNCTION")
    }

    fn is_from_view(&self) -> bool {
        self.says("while pushing to view") || self.says("while writing suffix to view")
    }

    /// Whether the error may come from another table, after some table has stored the rows.
    fn may_be_passed_on(&self, table: &TableFacts) -> bool {
        self.is_from_view() || table.forwards
    }

    /// A function, or an engine's check of a sign column, can fail between two parts of one insert.
    fn is_before_writing(&self, table: &TableFacts) -> bool {
        let checked_first = self.is_among(CHECKED_BEFORE_WRITING) && !self.is_from_function();
        (checked_first || table.atomic) && !self.may_be_passed_on(table)
    }

    fn is_before_reading(&self, table: &TableFacts) -> bool {
        let turned_away = self.is_among(CHECKED_BEFORE_READING) && !self.may_be_passed_on(table);
        turned_away || matches!(self, Self::NotSent { .. })
    }

    fn is_among(&self, codes: &[u32]) -> bool {
        matches!(self, Self::Server { code, .. } if codes.contains(code))
    }

    fn says(&self, text: &str) -> bool {
        matches!(self, Self::Server { message, .. } if message.contains(text))
    }
}

#[cfg(test)]
mod tests {
    use Reason::*;
    use reqwest::StatusCode;

    use super::*;

    const PLAIN: TableFacts =
        TableFacts { atomic: false, forwards: false, deduplicates: false, definition: None };
    const ATOMIC: TableFacts = TableFacts { atomic: true, ..PLAIN };
    const DISTRIBUTED: TableFacts = TableFacts { forwards: true, ..PLAIN };
    const DEDUPLICATING: TableFacts = TableFacts { deduplicates: true, ..PLAIN };

    const IN_VIEW: &str = "Failed: while pushing to view d.v";
    const IN_FUNCTION: &str = "Failed: while executing 'FUNCTION toUInt8(a)'";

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
            (469, IN_VIEW, PLAIN, MAYBE_STORED),
            (469, IN_VIEW, ATOMIC, MAYBE_STORED),
            (6, "Cannot parse", PLAIN, NOTHING_STORED),
            (6, IN_FUNCTION, PLAIN, MAYBE_STORED),
            (6, IN_FUNCTION, ATOMIC, NOTHING_STORED),
            (117, "Incorrect data: Sign = 0", PLAIN, MAYBE_STORED),
            (117, "Incorrect data: Sign = 0", ATOMIC, NOTHING_STORED),
            (117, "Unknown field found", ATOMIC, maybe_read(SchemaMismatch)),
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
            (241, IN_VIEW, PLAIN, MAYBE_STORED),
            (9999, "while writing suffix to view d.v", PLAIN, MAYBE_STORED),
            (9999, "A code from the future", ATOMIC, maybe_read(InsertFailed)),
            (60, IN_VIEW, PLAIN, maybe_read(TableMissing)),
            (81, "Database does not exist", PLAIN, maybe_read(DatabaseMissing)),
            (16, "No such column", PLAIN, unread(SchemaMismatch)),
            (115, "Unknown setting", PLAIN, unread(SettingRefused)),
            (164, "Readonly mode", PLAIN, unread(GrantMissing)),
            (497, "Not enough privileges", PLAIN, maybe_read(GrantMissing)),
            (516, "Authentication failed", PLAIN, unread(AuthenticationFailed)),
        ] {
            let error = ClickHouseError::Server { code, message: message.into() };
            assert_eq!(classify(&error, &table), expected, "{error}, {table:?}");
        }
    }

    #[test]
    fn only_a_request_that_was_never_sent_is_unread_without_the_server_saying_so() {
        let text = String::new;
        for (error, expected) in [
            (ClickHouseError::NotSent { url: text(), why: text() }, unread(Unreachable)),
            (ClickHouseError::NoAnswer { url: text(), why: text() }, maybe_read(Unreachable)),
            (
                ClickHouseError::Foreign { url: text(), status: StatusCode::BAD_GATEWAY },
                maybe_read(Unreachable),
            ),
        ] {
            for table in [PLAIN, ATOMIC, DISTRIBUTED] {
                assert_eq!(classify(&error, &table), expected, "{error}");
            }
        }
    }
}
