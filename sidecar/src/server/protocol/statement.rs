//! The statements that chsink understands. Nothing here does I/O, and no text of a statement is
//! ever passed on.

use super::cursor::{ParameterLookup, StatementCursor};

/// ClickHouse's own `max_query_size`. An INSERT's data does not count.
pub const MAX_BYTES: usize = 256 << 10;
/// Of a question's items, and of its conditions. Each costs something in every row of the answer.
const MOST_LISTED: usize = 32;
/// For the names of all of the items, which JSON repeats in every row.
const MOST_NAME_BYTES: usize = 1024;

#[derive(Debug, PartialEq, Eq)]
pub enum Statement {
    Insert(InsertStatement),
    /// With the format that it asks for.
    Question(Question, Option<String>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct TableName {
    pub database: Option<String>,
    pub name: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct InsertStatement {
    pub table: TableName,
    pub columns: Option<Vec<String>>,
    pub settings: Vec<(String, String)>,
    pub format: String,
    /// Where its data begins.
    pub data_start: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Question {
    Describe(TableName),
    Select(Select),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Select {
    /// Each with the name that the answer gives it.
    pub items: Vec<(SelectItem, String)>,
    pub from: Option<TableName>,
    /// Columns, and the text that each must equal.
    pub conditions: Vec<(String, String)>,
    pub order: Option<String>,
    pub limit: Option<usize>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum SelectItem {
    Number(u8),
    Column(String),
    /// One without arguments.
    Function(String),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum StatementError {
    #[error("the statement has a syntax error at byte {position}: expected {expected}")]
    Syntax { position: usize, expected: &'static str },
    #[error("the statement is longer than {MAX_BYTES} bytes")]
    TooLong,
    #[error("the statement has the parameter {0:?}, and the URL has no param_ value for it")]
    Parameter(String),
    #[error("INSERT with {0} is not supported; send the rows as VALUES or in a FORMAT")]
    InsertFrom(&'static str),
    #[error(
        "this address takes INSERT, and answers only DESCRIBE, SELECT 1, version(), timezone() \
         and plain reads of system.settings and system.columns; send other statements to ClickHouse"
    )]
    NotAnswered,
}

/// Reads the statement at the start of `text`, of which twice [`MAX_BYTES`] are enough.
pub fn parse<'a>(
    text: &'a [u8],
    parameters: ParameterLookup<'a>,
) -> Result<Statement, StatementError> {
    let mut cursor = StatementCursor::new(&text[..text.len().min(2 * MAX_BYTES)], parameters);
    let statement = if cursor.keyword("INSERT") {
        insert(&mut cursor).map(Statement::Insert)
    } else {
        // It may well be sound SQL.
        question(&mut cursor).map_err(|unreadable| match unreadable {
            StatementError::Syntax { .. } => StatementError::NotAnswered,
            other => other,
        })
    };
    if cursor.position() > MAX_BYTES { Err(StatementError::TooLong) } else { statement }
}

fn insert(cursor: &mut StatementCursor) -> Result<InsertStatement, StatementError> {
    cursor.expect("INTO")?;
    cursor.keyword("TABLE");
    if cursor.keyword("FUNCTION") {
        return Err(StatementError::InsertFrom("a table function"));
    }
    let (table, mut columns) = (table_name(cursor)?, None);
    if cursor.symbol(b'(') {
        if cursor.keyword("SELECT") {
            return Err(StatementError::InsertFrom("SELECT"));
        }
        if !cursor.symbol(b'*') {
            columns = Some(list(cursor, column_name)?);
        }
        cursor.expect_symbol(b')', "',' or ')'")?;
    }
    let settings = settings(cursor)?;
    let format = if cursor.keyword("VALUES") {
        "Values".into()
    } else if cursor.keyword("FORMAT") {
        let format = cursor.name()?;
        cursor.end_line()?;
        format
    } else {
        let source = ["SELECT", "WITH", "FROM"].into_iter().find(|word| cursor.keyword(word));
        return Err(source.map_or(cursor.expected("VALUES or FORMAT"), StatementError::InsertFrom));
    };
    Ok(InsertStatement { table, columns, settings, format, data_start: cursor.position() })
}

fn question(cursor: &mut StatementCursor) -> Result<Statement, StatementError> {
    let question = if cursor.keyword("DESCRIBE") || cursor.keyword("DESC") {
        cursor.keyword("TABLE");
        Question::Describe(table_name(cursor)?)
    } else {
        cursor.expect("SELECT")?;
        Question::Select(select(cursor)?)
    };
    settings(cursor)?;
    let format = cursor.keyword("FORMAT").then(|| cursor.name()).transpose()?;
    settings(cursor)?;
    cursor.symbol(b';');
    cursor.expect_end()?;
    Ok(Statement::Question(question, format))
}

fn select(cursor: &mut StatementCursor) -> Result<Select, StatementError> {
    let items = list(cursor, item)?;

    let from = cursor.keyword("FROM").then(|| table_name(cursor)).transpose()?;
    let mut conditions = Vec::new();
    while cursor.keyword(if conditions.is_empty() { "WHERE" } else { "AND" }) {
        conditions.push(equation(cursor)?);
    }
    let name_bytes: usize = items.iter().map(|(_, name)| name.len()).sum();
    if items.len().max(conditions.len()) > MOST_LISTED || name_bytes > MOST_NAME_BYTES {
        return Err(StatementError::NotAnswered);
    }
    let order = cursor.keyword("ORDER").then(|| cursor.expect("BY").and_then(|()| cursor.name()));
    let order = order.transpose()?;
    let limit = cursor.keyword("LIMIT").then(|| cursor.number().ok_or(StatementError::NotAnswered));
    Ok(Select { items, from, conditions, order, limit: limit.transpose()? })
}

fn item(cursor: &mut StatementCursor) -> Result<(SelectItem, String), StatementError> {
    let (item, name) = if let Some(number) = cursor.number() {
        (SelectItem::Number(number), number.to_string())
    } else {
        let name = cursor.name()?;
        if cursor.symbol(b'(') {
            cursor.expect_symbol(b')', "')'")?;
            (SelectItem::Function(name.clone()), format!("{name}()"))
        } else {
            (SelectItem::Column(name.clone()), name)
        }
    };
    Ok((item, if cursor.keyword("AS") { cursor.name()? } else { name }))
}

fn table_name(cursor: &mut StatementCursor) -> Result<TableName, StatementError> {
    let first = cursor.name()?;
    Ok(match cursor.symbol(b'.') {
        true => TableName { database: Some(first), name: cursor.name()? },
        false => TableName { database: None, name: first },
    })
}

/// A part of a Nested column has a dot, which need not be quoted.
fn column_name(cursor: &mut StatementCursor) -> Result<String, StatementError> {
    let mut name = cursor.name()?;
    while cursor.symbol(b'.') {
        name.push('.');
        name += &cursor.name()?;
    }
    Ok(name)
}

fn settings(cursor: &mut StatementCursor) -> Result<Vec<(String, String)>, StatementError> {
    if cursor.keyword("SETTINGS") { list(cursor, equation) } else { Ok(Vec::new()) }
}

fn equation(cursor: &mut StatementCursor) -> Result<(String, String), StatementError> {
    let name = cursor.name()?;
    cursor.expect_symbol(b'=', "'='")?;
    Ok((name, cursor.value()?))
}

fn list<T>(
    cursor: &mut StatementCursor,
    item: fn(&mut StatementCursor) -> Result<T, StatementError>,
) -> Result<Vec<T>, StatementError> {
    let mut items = vec![item(cursor)?];
    while cursor.symbol(b',') {
        items.push(item(cursor)?);
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Statement, StatementError> {
        let parameters = |name: &str| (name == "t").then_some("a`; DROP");
        parse(text.as_bytes(), &parameters)
    }

    fn insert(text: &str) -> (InsertStatement, &str) {
        let Ok(Statement::Insert(insert)) = read(text) else { panic!("{:?}", read(text)) };
        let data = &text[insert.data_start..];
        (insert, data)
    }

    #[test]
    fn names_may_be_quoted_or_parameters_with_comments_between() {
        let (insert, data) = insert(
            "-- one\ninsert /* two /* three */ */ into table \"d\"\"b\".{ t : Identifier }\
             (a, `b\\`c`, n.x) # four\n SETTINGS x = -1.5, y='it''s' format csv\n1",
        );
        assert_eq!(
            insert.table,
            TableName { database: Some("d\"b".into()), name: "a`; DROP".into() }
        );
        assert_eq!(insert.columns.unwrap(), ["a", "b`c", "n.x"]);
        assert_eq!(insert.settings, [("x".into(), "-1.5".into()), ("y".into(), "it's".into())]);
        assert_eq!((insert.format.as_str(), data), ("csv", "1"));
    }

    #[test]
    fn data_keeps_every_byte_after_the_statements_line() {
        assert_eq!(insert("INSERT INTO t FORMAT RowBinary \r\n\n\t ").1, "\n\t ");
        assert_eq!(insert("INSERT INTO t (*) FORMAT JSONEachRow {}").1, "{}");
        assert_eq!(insert("INSERT INTO t FORMAT TSV\n-- x").1, "-- x");
        assert_eq!(insert("INSERT INTO t VALUES(1)").1, "(1)");
    }

    #[test]
    fn other_statements_are_told_apart_from_misspelt_inserts() {
        for text in ["", "DROP TABLE t", "SELECT 1; SELECT 2", "SELECT sleep(1)", "SELECT * FROM t"]
        {
            assert_eq!(read(text), Err(StatementError::NotAnswered), "{text}");
        }
        assert_eq!(read("INSERT INTO t SELECT 1"), Err(StatementError::InsertFrom("SELECT")));
        assert_eq!(read("DESC {u:Identifier}"), Err(StatementError::Parameter("u".into())));
        let expected = "VALUES or FORMAT";
        assert_eq!(
            read("INSERT INTO t VALUE"),
            Err(StatementError::Syntax { position: 15, expected })
        );
        let long = format!("SELECT 1{}x", " ".repeat(3 * MAX_BYTES));
        assert_eq!(read(&long), Err(StatementError::TooLong));
    }

    #[test]
    fn a_statement_that_is_cut_anywhere_has_its_data_within_it() {
        let text = "INSERT INTO `é\\x41`.{t:Identifier} (a) /**/ SETTINGS a='\\'' FORMAT TSV\r\n";
        for len in 0..=text.len() {
            if let Ok(Statement::Insert(insert)) = parse(&text.as_bytes()[..len], &|_| Some("t")) {
                assert_eq!(insert.data_start, len);
            }
        }
    }
}
