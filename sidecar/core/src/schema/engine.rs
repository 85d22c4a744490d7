//! A table's engine and keys, which say how its rows replace and cancel one another.

use super::{TableId, sql};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Engine {
    pub table: TableId,
    /// Such as `ReplicatedReplacingMergeTree`.
    pub name: String,
    /// The columns that its arguments name. `None` where a grant hides them.
    pub columns: Option<Vec<String>>,
    pub sorting_key: String,
    pub partition_key: String,
    /// How the table works out the columns that rows need not supply.
    pub expressions: Vec<Expression>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expression {
    pub column: String,
    /// Such as `DEFAULT` or `MATERIALIZED`.
    pub kind: String,
    pub sql: String,
}

impl Engine {
    /// The columns among the arguments in `engine_full`. A replica's path and name are literals.
    pub fn columns_in(engine_full: &str) -> Option<Vec<String>> {
        let (_, arguments, _) = sql::call(engine_full)?;
        Some(arguments.into_iter().flat_map(names_in).collect())
    }

    /// The name without `Replicated` or `Shared`, which change nothing about what rows mean.
    pub fn family(&self) -> &str {
        let plain = ["Replicated", "Shared"].iter().find_map(|form| self.name.strip_prefix(form));
        plain.unwrap_or(&self.name)
    }

    /// The column that is the engine's argument at `place`.
    pub fn column(&self, place: usize) -> Option<&str> {
        self.columns.as_ref()?.get(place).map(String::as_str)
    }

    pub fn expression(&self, column: &str) -> Option<&Expression> {
        self.expressions.iter().find(|expression| expression.column == column)
    }
}

/// The names in an expression that are neither functions nor literals. A name with dots comes with
/// each of its prefixes, since `a.b` may be a column or a part of `a`.
pub fn names_in(mut expression: &str) -> Vec<String> {
    let (mut names, mut dotted) = (Vec::<String>::new(), false);
    while let Some(first) = expression.chars().next() {
        let taken = sql::take_name(expression).filter(|_| !first.is_whitespace());
        let Some((name, rest)) = taken else {
            (expression, dotted) = (&expression[first.len_utf8()..], false);
            continue;
        };
        if first != '\'' && !first.is_ascii_digit() && !rest.starts_with('(') {
            let path = names.last().filter(|_| dotted).map(|before| format!("{before}.{name}"));
            names.push(path.unwrap_or(name));
        }
        (expression, dotted) = rest.strip_prefix('.').map_or((rest, false), |rest| (rest, true));
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_engine_s_columns_are_found_however_they_are_written() {
        let columns = |engine: &str| Engine::columns_in(engine).unwrap();
        let replicated = "ReplicatedReplacingMergeTree('/t/{shard}', '{replica}', `a b`, gone)";
        assert_eq!(columns(&format!("{replicated} ORDER BY id")), ["a b", "gone"]);
        assert_eq!(columns("SummingMergeTree((w, x)) ORDER BY id"), ["w", "x"]);
        assert_eq!(columns("SharedMergeTree('/t', 'r') ORDER BY (a, b)"), [""; 0]);
        assert_eq!(Engine::columns_in(""), None);
    }

    #[test]
    fn functions_and_literals_are_not_names() {
        assert_eq!(names_in("toDate(ts, 'a b'), id % 10, t.x"), ["ts", "id", "t", "t.x"]);
    }
}
