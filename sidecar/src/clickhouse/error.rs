//! What a failed request means. ClickHouse's code decides, not the HTTP status.

use chsink_crds::report::{Problem, Reason};
use reqwest::StatusCode;

use super::Description;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ClickHouseError {
    #[error("cannot connect to ClickHouse at {url}: {why}")]
    NotSent { url: String, why: String },
    #[error("no answer from ClickHouse at {url}: {why}")]
    NoAnswer { url: String, why: String },
    /// Its text is left out, because a proxy may echo our headers.
    #[error("{url} answered {status}, but not as ClickHouse does; a proxy may be in the way")]
    Foreign { url: String, status: StatusCode },
    /// The message can hold rows' values.
    #[error("ClickHouse error {code}: {message}")]
    Server { code: u32, message: String },
}

/// What to do about an error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Class {
    /// Keep the rows and try again, until time or a person mends it.
    Hold(Reason),
    /// The block spans too many partitions.
    Partitions,
    /// ClickHouse will not take some row.
    Data,
}

const ACCESS_DENIED: u32 = 497;
const SYNTAX_ERROR: u32 = 62;
const TOO_MANY_PARTS: u32 = 252;

impl ClickHouseError {
    pub(super) fn from_reply(
        url: &str,
        status: StatusCode,
        code: Option<u32>,
        reply: &str,
    ) -> Self {
        let exception = reply.split_once("Code: ").and_then(|(_, rest)| {
            let (code, rest) = rest.split_once('.')?;
            Some((code.parse().ok()?, rest.trim_start().strip_prefix("DB::")?.split_once(": ")?.1))
        });
        let Some(code) = code.or(exception.map(|(code, _)| code)) else {
            return Self::Foreign { url: url.into(), status };
        };
        let message = exception.map_or(reply, |(_, message)| message);
        let message = message.rsplit_once(" (version ").map_or(message, |(message, _)| message);
        Self::Server { code, message: message.split_whitespace().collect::<Vec<_>>().join(" ") }
    }

    pub fn class(&self) -> Class {
        let Self::Server { code, message } = self else { return Class::Hold(Reason::Unreachable) };
        let says = |text| message.contains(text);
        Class::Hold(match *code {
            TOO_MANY_PARTS if says("Too many partitions") => return Class::Partitions,
            // Inside a function, these speak of a value, not of the request or a column.
            32 | 33 | 70 if self.is_from_expression() => return Class::Data,
            // A cut body, a timeout, too many queries or parts, or no memory, disk, shard or Keeper.
            3 | 32 | 33 | 159 | 202 | 209 | 210 | 216 | 241 | 242 | 243 | 252 | 279 | 285 | 319
            | 999 => Reason::ClickHouseBusy,
            192..=194 | 516 => Reason::AuthenticationFailed,
            164 | ACCESS_DENIED => Reason::GrantMissing,
            81 => Reason::DatabaseMissing,
            60 => Reason::TableMissing,
            115 | 452 => Reason::SettingRefused,
            117 if says("Unknown field") || says("Type of '") => Reason::SchemaMismatch,
            // A constraint, a value that cannot be parsed, or a function that refuses one.
            6
            | 25..=27
            | 36
            | 38
            | 41
            | 69
            | 72
            | 117
            | 131
            | 153
            | 190
            | 321
            | 349
            | 376
            | 377
            | 395
            | 407
            | 467
            | 469
            | 675
            | 676
            | 691 => return Class::Data,
            16 | 43 | 44 | 47 | 50 | 53 | 70 => Reason::SchemaMismatch,
            _ => Reason::InsertFailed,
        })
    }

    fn says(&self, text: &str) -> bool {
        matches!(self, Self::Server { message, .. } if message.contains(text))
    }

    /// A view fails after its source has stored the rows.
    pub fn is_from_view(&self) -> bool {
        self.says("while pushing to view") || self.says("while writing suffix to view")
    }

    fn is_from_expression(&self) -> bool {
        self.says("while executing 'FUNCTION")
    }

    /// Whether a refusal of the rows proves that `table` stored none of them. Parsing, constraints
    /// and the count of partitions come before any write. An expression, or an engine's check of a
    /// sign column (117), can fail between two parts.
    pub fn is_before_writing(&self, table: &Description) -> bool {
        let checked_first =
            matches!(self, Self::Server { code: 6 | 27 | 190 | 252 | 349 | 469 | 691, .. });
        let first = checked_first && !self.is_from_expression() || table.is_atomic();
        first && !self.is_from_view() && !table.forwards()
    }

    /// Whether the request was turned away before ClickHouse read its rows. A table that forwards
    /// them may be passing on the answer of one shard.
    pub fn is_before_reading(&self, table: &Description) -> bool {
        match self {
            Self::NotSent { .. } => true,
            Self::Server { code, .. } => {
                matches!(code, 16 | 44 | 115 | 164 | 192..=194 | 202 | 452 | 516)
                    && !self.is_from_view()
                    && !table.forwards()
            }
            Self::NoAnswer { .. } | Self::Foreign { .. } => false,
        }
    }

    pub fn is_denied(&self) -> bool {
        matches!(self, Self::Server { code: ACCESS_DENIED, .. })
    }

    pub fn is_syntax(&self) -> bool {
        matches!(self, Self::Server { code: SYNTAX_ERROR, .. })
    }

    /// The error without any row's values: `error 469 (VIOLATED_CONSTRAINT)`.
    pub fn name(&self) -> String {
        let Self::Server { code, message } = self else { return self.to_string() };
        let name =
            message.strip_suffix(')').and_then(|rest| rest.rsplit_once('(')).map(|(_, name)| name);
        match name.filter(|name| name.bytes().all(|b| b.is_ascii_uppercase() || b == b'_')) {
            Some(name) => format!("error {code} ({name})"),
            None => format!("error {code}"),
        }
    }

    /// What ClickHouse said, cut to a length that a dead letter can carry. The end names the view.
    pub fn detail(&self) -> String {
        const KEPT: usize = 250;
        let Self::Server { message, .. } = self else { return self.to_string() };
        if message.len() <= 2 * KEPT {
            return message.clone();
        }
        let (head, tail) =
            (message.floor_char_boundary(KEPT), message.floor_char_boundary(message.len() - KEPT));
        format!("{}…{}", &message[..head], &message[tail..])
    }

    /// For status, which never holds a row's values.
    pub fn problem(&self) -> Problem {
        let reason =
            if let Class::Hold(reason) = self.class() { reason } else { Reason::InsertFailed };
        let fix = match reason {
            Reason::Unreachable => {
                return reason.because(format!("{self}; check clickhouse.urls and the server"));
            }
            Reason::AuthenticationFailed => {
                return reason.because(format!(
                    "ClickHouse refused the user or password, with {}; correct the Secret in \
                     credentialsSecretRef, or CLICKHOUSE_USER and CLICKHOUSE_PASSWORD",
                    self.name()
                ));
            }
            Reason::GrantMissing => "grant that to the user",
            Reason::DatabaseMissing => "create it, or correct clickhouse.database",
            Reason::TableMissing => "create the table",
            Reason::SettingRefused => "correct clickhouse.settings or the user's profile",
            Reason::SchemaMismatch => "correct the table or its views",
            _ => "the rows are kept and will be sent again",
        };
        let may_hold_values = matches!(reason, Reason::InsertFailed | Reason::SchemaMismatch)
            || self.is_from_expression();
        reason.because(if may_hold_values {
            format!("ClickHouse answered with {}, whose text is in the log; {fix}", self.name())
        } else {
            format!("ClickHouse answered: {}; {fix}", self.detail())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(code: Option<u32>, text: &str) -> ClickHouseError {
        ClickHouseError::from_reply("http://ch/", StatusCode::OK, code, text)
    }

    #[test]
    fn one_code_with_two_meanings_is_told_apart_by_its_text() {
        let class = |text| reply(Some(252), text).class();
        assert_eq!(class("Code: 252. DB::Exception: Too many partitions for"), Class::Partitions);
        assert_eq!(
            class("Code: 252. DB::Exception: Too many parts"),
            Class::Hold(Reason::ClickHouseBusy)
        );
    }

    #[test]
    fn a_distributed_table_that_turns_an_insert_away_may_have_stored_some_of_it() {
        let busy = reply(Some(202), "Code: 202. DB::Exception: Too many simultaneous queries");
        let table = |engine: &str| Description { engine: engine.into(), ..Description::default() };
        assert!(busy.is_before_reading(&table("MergeTree")));
        assert!(!busy.is_before_reading(&table("Distributed")));
    }

    #[test]
    fn an_exception_in_the_body_alone_is_found() {
        let error =
            reply(None, "\nCode: 209. DB::NetException: Timeout. (SOCKET_TIMEOUT) (version 24.8)");
        assert_eq!(error.name(), "error 209 (SOCKET_TIMEOUT)");
    }

    #[test]
    fn unknown_codes_and_other_servers_hold_the_rows_and_show_none_of_their_text() {
        for error in [reply(Some(9999), "value hunter2"), reply(None, "<html>hunter2")] {
            assert!(
                matches!(error.class(), Class::Hold(_))
                    && !error.is_before_reading(&Description::default())
            );
            assert!(!error.problem().message.contains("hunter2"));
        }
    }
}
