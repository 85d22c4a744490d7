//! The SELECTs that do to some rows what an insert would, and write nothing.
//!
//! The rows are in the query, and the table function `format` makes a table of them, with the real
//! table's defaults. Each view is then a subquery over that.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

use chsink_core::encoder::Block;
use chsink_core::schema::engine::names_in;
use chsink_core::schema::lexer::{Lexeme, Lexer};
use chsink_core::schema::{TableId, sql};

use crate::clickhouse::classify::{INCORRECT_DATA, VIOLATED_CONSTRAINT};
use crate::clickhouse::table::{TableCheck, take_table_id};
use crate::clickhouse::{ClickHouseError, ColumnInfo, Description};

/// The rows of one query take about this much. In hexadecimal, they still fit in a statement.
const DATA_BYTES: usize = 100 << 10;

/// Where the rows are on their way: in the insert's table, or in the target of a view.
#[derive(Clone, Default)]
pub struct Route {
    /// The subqueries that lead there from `chsink_0`, each after a comma.
    subqueries: String,
    /// How many views lie between.
    pub depth: usize,
}

impl Route {
    /// The route on through `view`, which reads `source`, into `target`.
    pub fn through(&self, source: &TableId, view: &Description, target: &Description) -> Self {
        let selected = view.selected_columns();
        let column = |column: &ColumnInfo| {
            let name = sql::identifier(&column.name);
            let type_name = sql::literal(&column.type_name);
            let value = match column.default_expression.as_str() {
                _ if selected.contains(&column.name) => name.clone(),
                "" => format!("defaultValueOfTypeName({type_name})"),
                expression => expression.into(),
            };
            format!("CAST({value}, {type_name}) AS {name}")
        };
        let columns = target.columns.iter().map(column).collect::<Vec<_>>().join(", ");
        let query = reading_from(&view.as_select, source, &format!("chsink_{}", self.depth));
        let depth = self.depth + 1;
        let subquery = format!("chsink_{depth} AS (SELECT {columns} FROM ({query}))");
        Self { subqueries: format!("{}, {subquery}", self.subqueries), depth }
    }
}

/// `query` with `instead` in the first place where it reads `table`. ClickHouse puts an insert's rows
/// in only that place.
fn reading_from(query: &str, table: &TableId, instead: &str) -> String {
    let mut lexer = Lexer::new(query);
    while let Some(lexeme) = lexer.next() {
        let mut after = lexer.clone();
        if lexeme == Lexeme::Word("FROM") && take_table_id(&mut after).as_ref() == Some(table) {
            let rest = &query[after.offset()..];
            let alias = format!(" AS {}", sql::identifier(&table.name));
            let alias = if after.take_keyword("AS") { "" } else { &alias };
            return format!("{} {instead}{alias}{rest}", &query[..lexer.offset()]);
        }
    }
    query.into()
}

/// One step of an insert, at which rows can be refused.
pub struct Step {
    route: Route,
    /// What every row must meet, and the error of a row that does not.
    pub conditions: Vec<(String, ClickHouseError)>,
    /// What is computed from every row, and may fail.
    expressions: Vec<String>,
}

impl Step {
    /// All that `table` does before it writes a part: defaults, CHECKs and the partition key.
    pub fn before_writing(route: &Route, table: &Description) -> Self {
        let condition = |check: TableCheck| {
            let message = format!(
                "Constraint {} for table {} is violated. Expression: {}. (VIOLATED_CONSTRAINT)",
                sql::identifier(&check.name),
                table.id(),
                check.expression
            );
            (
                check.expression.into(),
                ClickHouseError::Server { code: VIOLATED_CONSTRAINT, message },
            )
        };
        // The server may refuse the text of a JSON column, and a view's value for any column.
        let may_fail = |column: &&ColumnInfo| match column.default_kind.as_str() {
            "ALIAS" => false,
            "" => route.depth > 0 || column.type_name.contains("JSON"),
            _ => true,
        };
        let columns = table.columns.iter().filter(may_fail);
        let columns = columns.map(|column| sql::identifier(&column.name));
        Self {
            route: route.clone(),
            conditions: table.checks().into_iter().map(condition).collect(),
            expressions: columns.chain([table.partition_key.clone()]).collect(),
        }
    }

    /// What `table` does for each part: the sorting key, the indexes and the engine's flag.
    pub fn while_writing(route: &Route, table: &Description) -> Self {
        let condition = |(column, values): (String, _)| {
            let column = sql::identifier(&column);
            let message = format!("{column} is not one of {values}. (INCORRECT_DATA)");
            (
                format!("{column} IN {values}"),
                ClickHouseError::Server { code: INCORRECT_DATA, message },
            )
        };
        let indexes = table.index_expressions().into_iter().map(String::from);
        Self {
            route: route.clone(),
            conditions: table.flag().map(condition).into_iter().collect(),
            expressions: indexes.chain([table.sorting_key.clone()]).collect(),
        }
    }

    /// The query, which gives `at` and `found` for each row that breaks a condition. `found` is the
    /// number of that condition, from one. Behind a view, `at` is null.
    pub fn query<'a>(&self, table: &Description, block: &'a Block) -> RowsQuery<'a> {
        let expressions = self.expressions.iter().map(String::as_str).filter(|sql| !sql.is_empty());
        let arguments: Vec<_> = expressions.chain(["materialize('')"]).collect();
        // This is always zero, but unlike with `ignore` the server must compute the arguments to know.
        let mut found = format!("byteSize({}) = 0", arguments.join(", "));
        for (index, (condition, _)) in self.conditions.iter().enumerate().rev() {
            found = format!("if(ifNull({condition}, 0), {found}, {})", index + 1);
        }
        RowsQuery::new(table, block, &self.route, &found, "chsink_found > 0")
    }
}

/// A query that still lacks its rows.
pub struct RowsQuery<'a> {
    block: &'a Block,
    /// The columns of `chsink_0` after the row's number, each as its index in the plan if it is there.
    columns: Vec<Option<usize>>,
    structure: String,
    /// All that follows `chsink_0`.
    rest: String,
}

impl<'a> RowsQuery<'a> {
    /// A query that gives each row's number as `at`, and a hash of its partition as `found`.
    pub fn of_partitions(table: &Description, block: &'a Block) -> Self {
        let hash = format!("cityHash64(toString(tuple({})))", table.partition_key);
        Self::new(table, block, &Route::default(), &hash, "1")
    }

    fn new(
        table: &Description,
        block: &'a Block,
        route: &Route,
        found: &str,
        filter: &str,
    ) -> Self {
        let Route { subqueries, depth } = route;
        let at = if *depth == 0 { "chsink_row" } else { "NULL" };
        let rest = format!(
            "{subqueries} SELECT chsink_at AS at, toString(chsink_found) AS found FROM (SELECT {at} \
             AS chsink_at, {found} AS chsink_found FROM chsink_{depth} WHERE {filter})"
        );
        let mut structure = String::from("chsink_row UInt32");
        let mut columns = Vec::new();
        for column in columns_used(table, &rest) {
            structure += &format!(", {} {}", sql::identifier(&column.name), column.type_name);
            if !column.default_expression.is_empty() {
                structure += &format!(" DEFAULT {}", column.default_expression);
            }
            let mut planned = block.plan().columns().iter();
            columns.push(planned.position(|planned| planned.table_column.name == column.name));
        }
        Self { block, columns, structure: sql::literal(&structure), rest }
    }

    /// Divides the block's `rows` among queries.
    pub fn portions(&self, rows: Range<usize>) -> Vec<Range<usize>> {
        let mut portions = Vec::new();
        let mut start = rows.start;
        let mut data = Vec::new();
        for row in rows.clone() {
            self.put_row(row, &mut data);
            if data.len() > DATA_BYTES || row + 1 == rows.end {
                portions.push(start..row + 1);
                start = row + 1;
                data.clear();
            }
        }
        portions
    }

    /// The query for these rows of the block.
    pub fn sql(&self, rows: Range<usize>) -> String {
        let mut data = Vec::new();
        for row in rows {
            self.put_row(row, &mut data);
        }
        let mut hex = String::with_capacity(2 * data.len());
        for byte in &data {
            let _ = write!(hex, "{byte:02x}");
        }
        let Self { structure, rest, .. } = self;
        // Older releases cannot make a table of no data with `format`.
        let source = if data.is_empty() {
            format!("null({structure})")
        } else {
            format!("format(RowBinaryWithDefaults, {structure}, unhex('{hex}'))")
        };
        format!("WITH chsink_0 AS (SELECT * FROM {source}){rest}")
    }

    fn put_row(&self, row: usize, out: &mut Vec<u8>) {
        out.push(0);
        out.extend((row as u32).to_le_bytes());
        for column in &self.columns {
            match column {
                Some(column) => self.block.put_value_or_default(*column, row, out),
                None => out.push(1),
            }
        }
    }
}

/// The columns that `query` names or selects with a star, and those that their defaults need.
fn columns_used<'a>(table: &'a Description, query: &str) -> impl Iterator<Item = &'a ColumnInfo> {
    let lexemes: Vec<_> = Lexer::new(query).collect();
    let uses_all = lexemes.windows(2).any(|pair| match pair {
        [before, Lexeme::Symbol('*')] => {
            matches!(before, Lexeme::Word("SELECT" | "DISTINCT") | Lexeme::Symbol(',' | '.' | '('))
        }
        [word, _] => *word == Lexeme::Word("COLUMNS"),
        _ => false,
    });
    let mut used = BTreeSet::new();
    let mut pending = names_in(query);
    while let Some(name) = pending.pop() {
        // `t.a` may be the column `a` of the table `t`.
        pending.extend(name.split_once('.').map(|(_, rest)| rest.to_owned()));
        let column = table.columns.iter().find(|column| column.name == name);
        if let Some(column) = column.filter(|_| used.insert(name)) {
            pending.extend(names_in(&column.default_expression));
        }
    }
    table.columns.iter().filter(move |column| uses_all || used.contains(&column.name))
}
