//! Which of a table's values may differ when the same rows are inserted again.
//!
//! A value is steady if it depends only on the row. What is not known to be steady is unsteady.

use std::collections::BTreeMap;

use chsink_core::schema::engine::names_in;
use chsink_core::schema::lexer::{Lexeme, Lexer};

use super::Description;
use super::functions::is_steady_function;

/// SQL's words for the present time or user, which need no brackets.
const UNSTEADY_WORDS: [&str; 6] =
    ["CURRENT_DATE", "CURRENT_TIMESTAMP", "CURRENT_USER", "LOCALTIME", "LOCALTIMESTAMP", "SELECT"];

/// The unsteady columns of a table or a view, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unsteady(BTreeMap<String, Origin>);

/// The expression that makes a value unsteady.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// The expression of a column. `kind` is its keyword, such as DEFAULT.
    Column { table: String, name: String, kind: String, expression: String },
    /// A part of a view's query.
    View { view: String, expression: String },
}

impl Unsteady {
    /// The unsteady columns of `table`. `fed` are those among the columns that it is given, and
    /// `always_given` are the columns whose defaults are therefore never used.
    pub fn of_table(table: &Description, fed: &Self, always_given: &[String]) -> Self {
        let computed = table.columns.iter().filter(|column| !always_given.contains(&column.name));
        let definitions = computed.filter(|column| !column.default_kind.is_empty()).map(|column| {
            let origin = (!is_steady(&column.default_expression)).then(|| Origin::Column {
                table: table.id().to_string(),
                name: column.name.clone(),
                kind: column.default_kind.clone(),
                expression: column.default_expression.clone(),
            });
            (column.name.clone(), column.default_expression.as_str(), origin)
        });
        fed.clone().spread(definitions.collect())
    }

    /// The unsteady columns of `view`, which reads `source`. `self` are those of `source`.
    pub fn through_view(&self, view: &Description, source: &Description) -> Self {
        let query = &view.as_select;
        let origin = |expression: &str| Origin::View {
            view: view.id().to_string(),
            expression: expression.into(),
        };
        let aliases = aliases(query);
        let words: Vec<_> = Lexer::new(query).collect();
        let joins = words
            .windows(2)
            .any(|pair| pair[1] == Lexeme::Word("JOIN") && pair[0] != Lexeme::Word("ARRAY"));
        // A UNION fills a column by position, so there an alias does not show all that a column gets.
        let is_opaque = query.is_empty()
            || (words.contains(&Lexeme::Word("UNION")) && !calls_only_steady_functions(query));

        let mut unsteady = self.clone();
        let is_of_source = |name: &String| source.columns.iter().any(|column| column.name == *name);
        let is_alias = |name: &String| aliases.iter().any(|(alias, _)| alias == name);
        // A name that the source does not have may be the column of a joined table.
        let is_joined = |name: &String| joins && !is_of_source(name) && !is_alias(name);
        for column in &view.columns {
            if is_opaque || is_joined(&column.name) {
                unsteady.0.insert(column.name.clone(), origin(&column.name));
            }
        }
        let definitions = aliases.iter().map(|(alias, expression)| {
            let is_unsteady = !is_steady(expression) || names_in(expression).iter().any(is_joined);
            (alias.clone(), *expression, is_unsteady.then(|| origin(expression)))
        });
        let mut unsteady = unsteady.spread(definitions.collect());
        unsteady.0.retain(|name, _| view.columns.iter().any(|column| column.name == *name));
        unsteady
    }

    /// Adds each defined name that has an origin, or whose expression uses an unsteady name.
    fn spread(mut self, mut definitions: Vec<(String, &str, Option<Origin>)>) -> Self {
        loop {
            let left = definitions.len();
            definitions.retain(|(name, expression, origin)| {
                let origin = origin.as_ref().or(self.origins_in(expression).next()).cloned();
                origin.map(|origin| self.0.insert(name.clone(), origin)).is_none()
            });
            if definitions.len() == left {
                return self;
            }
        }
    }

    /// Why each unsteady column that `expression` uses is so.
    pub fn origins_in(&self, expression: &str) -> impl Iterator<Item = &Origin> + use<'_> {
        names_in(expression).into_iter().filter_map(|name| self.0.get(&name))
    }

    /// Whether `table` refuses the same rows at every attempt. `self` are its unsteady columns.
    pub fn refuses_alike(&self, table: &Description) -> bool {
        let is_steady_here = |expression: &str| {
            is_steady(expression) && self.origins_in(expression).next().is_none()
        };
        // `now()` uses nothing of the row, and so refuses no row. Nor does `toDate(at)` for a time that
        // `now()` gave, and for a time that the row gave it is steady.
        let uses_row = |expression: &str| {
            let is_column = |name: &String| table.columns.iter().any(|column| column.name == *name);
            let counts = |name: &String| !self.0.contains_key(name) || !is_steady(expression);
            names_in(expression).iter().any(|name| is_column(name) && counts(name))
        };
        let mut computed = table.columns.iter().filter(|column| column.default_kind != "ALIAS");
        computed.all(|column| {
            is_steady_here(&column.default_expression) || !uses_row(&column.default_expression)
        }) && table.checks().iter().all(|check| is_steady_here(check.expression))
            && self.origins_in(&table.partition_key).next().is_none()
    }
}

/// Whether an expression has the same value whenever its columns do.
pub fn is_steady(expression: &str) -> bool {
    let lexemes: Vec<_> = Lexer::new(expression).collect();
    let is_unsteady_word = |lexeme: &Lexeme| match lexeme {
        Lexeme::Word(word) => UNSTEADY_WORDS.iter().any(|listed| word.eq_ignore_ascii_case(listed)),
        _ => false,
    };
    // ClickHouse prints a table after IN with its database, and often in brackets.
    let reads_table = lexemes.split(|lexeme| *lexeme == Lexeme::Word("IN")).skip(1).any(|after| {
        let name = after.strip_prefix(&[Lexeme::Symbol('(')]).unwrap_or(after);
        matches!(name, [first, Lexeme::Symbol('.'), ..] if is_name(first))
    });
    calls_only_steady_functions(expression) && !lexemes.iter().any(is_unsteady_word) && !reads_table
}

fn is_name(lexeme: &Lexeme) -> bool {
    match lexeme {
        Lexeme::Word(word) => !word.starts_with(|first: char| first.is_ascii_digit()),
        _ => matches!(lexeme, Lexeme::QuotedName(_)),
    }
}

fn calls_only_steady_functions(expression: &str) -> bool {
    let mut lexer = Lexer::new(expression);
    while let Some(lexeme) = lexer.next() {
        // ClickHouse prints a space after a keyword, and none after a function's name.
        if lexer.rest().starts_with(b"(")
            && lexeme.into_text().is_some_and(|name| !is_steady_function(&name))
        {
            return false;
        }
    }
    true
}

/// Each `expression AS name` in a query, at any depth, as the name and the expression.
fn aliases(query: &str) -> Vec<(String, &str)> {
    let mut aliases = Vec::new();
    let mut lexer = Lexer::new(query);
    let mut start = 0;
    // For each open bracket, where the expression around it starts.
    let mut outer_starts = Vec::new();
    loop {
        let end = lexer.offset();
        match lexer.next() {
            None => return aliases,
            Some(Lexeme::Symbol('(' | '[')) => {
                outer_starts.push(std::mem::replace(&mut start, lexer.offset()));
            }
            Some(Lexeme::Symbol(')' | ']')) => start = outer_starts.pop().unwrap_or(0),
            Some(Lexeme::Symbol(',') | Lexeme::Word("SELECT" | "WITH" | "FROM" | "JOIN")) => {
                start = lexer.offset();
            }
            Some(Lexeme::Word("AS")) => {
                let name = lexer.clone().next().and_then(Lexeme::into_text);
                aliases.extend(name.map(|name| (name, query[start..end].trim())));
            }
            Some(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_known_to_depend_on_the_row_alone_is_steady() {
        for expression in [
            "toDate(now64(3))",
            "a + rand()",
            "my_function(a)",
            "`my function`(a)",
            "today()",
            "yesterday()",
            "UTCTimestamp()",
            "CURRENT_TIMESTAMP",
            "toDateTime(current_date)",
            "hostName()",
            "dictGet('d', 'a', id)",
            "arrayShuffle(a)",
            "id IN (SELECT id FROM d.t)",
            "id IN (d.allowed)",
            "id NOT IN d.allowed",
        ] {
            assert!(!is_steady(expression), "{expression}");
        }
        for expression in [
            "cityHash64(random_id, now)",
            "concat(a, 'now()')",
            "toUTCTimestamp(a, 'CURRENT_DATE')",
            "(a IN (1.5, 2)) AND (NOT (lower(s) LIKE 'a%'))",
            "CAST(JSONExtractString(s, 'a'), 'UInt8')",
        ] {
            assert!(is_steady(expression), "{expression}");
        }
    }

    #[test]
    fn an_alias_stands_for_the_whole_expression_before_it() {
        let query = "WITH now() AS n SELECT f(a, [b, c] AS l) + 1 AS `x y`, d FROM db.t AS s";
        let expected =
            [("n", "now()"), ("l", "[b, c]"), ("x y", "f(a, [b, c] AS l) + 1"), ("s", "db.t")];
        assert_eq!(aliases(query), expected.map(|(name, sql)| (name.to_owned(), sql)));
    }
}
