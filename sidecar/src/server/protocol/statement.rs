//! Parses the statements that chsink understands. Nothing here does I/O.

use super::cursor::{ParameterLookup, StatementCursor};
use super::select::{self, Select};

/// The longest statement, which is ClickHouse's default `max_query_size`. An INSERT's data does not
/// count.
pub const MAX_BYTES: usize = 256 << 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Statement {
    Insert(InsertStatement),
    /// A question, and the format that it asks for, if it names one.
    Question(Question, Option<String>),
}

/// A table as a statement names it.
#[derive(Debug, PartialEq, Eq)]
pub struct TableName {
    pub database: Option<String>,
    pub name: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct InsertStatement {
    pub table: TableName,
    /// `None` if the statement lists no columns, or lists `*`.
    pub columns: Option<Vec<String>>,
    /// The columns after `* EXCEPT`.
    pub excepted: Vec<String>,
    /// Each setting's name and value.
    pub settings: Vec<(String, String)>,
    pub format: String,
    /// The offset in the parsed text at which the data begins.
    pub data_start: usize,
}

/// A read that clients make before they insert, and that chsink answers itself.
#[derive(Debug, PartialEq, Eq)]
pub enum Question {
    Describe(TableName),
    Select(Select),
}

/// Why a statement is refused.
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
        "this address takes INSERT, and answers only what clients ask about the server and a table's \
         columns; send other statements to ClickHouse, or set ingest.otherQueries to Forward"
    )]
    NotAnswered,
}

/// Parses the statement at the start of `text`. Only the first `2 * MAX_BYTES` bytes are looked at,
/// so a caller need not pass more.
pub fn parse<'a>(
    text: &'a [u8],
    parameters: ParameterLookup<'a>,
) -> Result<Statement, StatementError> {
    let mut cursor = StatementCursor::new(&text[..text.len().min(2 * MAX_BYTES)], parameters);
    let statement = if cursor.take_keyword("INSERT") {
        insert(&mut cursor).map(Statement::Insert)
    } else {
        // What this small grammar cannot parse may still be valid SQL, so it is no syntax error.
        question(&mut cursor).map_err(|error| match error {
            StatementError::Syntax { .. } => StatementError::NotAnswered,
            other => other,
        })
    };
    if cursor.position() > MAX_BYTES { Err(StatementError::TooLong) } else { statement }
}

/// Parses what follows the word INSERT, up to the data.
fn insert(cursor: &mut StatementCursor) -> Result<InsertStatement, StatementError> {
    cursor.expect_keyword("INTO")?;
    cursor.take_keyword("TABLE");
    if cursor.take_keyword("FUNCTION") {
        return Err(StatementError::InsertFrom("a table function"));
    }
    let table = table_name(cursor)?;
    let mut excepted = Vec::new();
    let columns = insert_columns(cursor, &mut excepted)?;
    let settings = settings(cursor)?;
    let format = insert_format(cursor)?;
    Ok(InsertStatement {
        table,
        columns,
        excepted,
        settings,
        format,
        data_start: cursor.position(),
    })
}

/// Parses an INSERT's list of columns. `None` if there is no list, or if it has `*`.
fn insert_columns(
    cursor: &mut StatementCursor,
    excepted: &mut Vec<String>,
) -> Result<Option<Vec<String>>, StatementError> {
    if !cursor.take_symbol(b'(') {
        return Ok(None);
    }
    if cursor.take_keyword("SELECT") {
        return Err(StatementError::InsertFrom("SELECT"));
    }
    let columns = if cursor.take_symbol(b'*') { None } else { Some(list(cursor, column_name)?) };
    if columns.is_none() && cursor.take_keyword("EXCEPT") {
        *excepted = if cursor.take_symbol(b'(') {
            list_to_bracket(cursor, column_name)?
        } else {
            vec![column_name(cursor)?]
        };
    }
    cursor.expect_symbol(b')', "',' or ')'")?;
    Ok(columns)
}

/// Parses `VALUES` or `FORMAT name`, and returns the format's name.
fn insert_format(cursor: &mut StatementCursor) -> Result<String, StatementError> {
    if cursor.take_keyword("VALUES") {
        return Ok("Values".into());
    }
    if cursor.take_keyword("FORMAT") {
        let format = cursor.name()?;
        cursor.skip_to_data()?;
        return Ok(format);
    }
    for source in ["SELECT", "WITH", "FROM"] {
        if cursor.take_keyword(source) {
            return Err(StatementError::InsertFrom(source));
        }
    }
    Err(cursor.expected("VALUES or FORMAT"))
}

fn question(cursor: &mut StatementCursor) -> Result<Statement, StatementError> {
    let question = if cursor.take_keyword("DESCRIBE") || cursor.take_keyword("DESC") {
        cursor.take_keyword("TABLE");
        Question::Describe(table_name(cursor)?)
    } else {
        cursor.expect_keyword("SELECT")?;
        Question::Select(select::parse(cursor)?)
    };
    // Settings may come before or after FORMAT. They do not change the answer.
    settings(cursor)?;
    let format = clause(cursor, "FORMAT", |cursor| cursor.name())?;
    settings(cursor)?;
    cursor.take_symbol(b';');
    cursor.expect_end()?;
    Ok(Statement::Question(question, format))
}

pub(super) fn table_name(cursor: &mut StatementCursor) -> Result<TableName, StatementError> {
    let first = cursor.name()?;
    if cursor.take_symbol(b'.') {
        Ok(TableName { database: Some(first), name: cursor.name()? })
    } else {
        Ok(TableName { database: None, name: first })
    }
}

/// Parses a column's name. The name of a part of a Nested column has a dot, and need not be quoted.
pub(super) fn column_name(cursor: &mut StatementCursor) -> Result<String, StatementError> {
    let mut name = cursor.name()?;
    while cursor.take_symbol(b'.') {
        name.push('.');
        name += &cursor.name()?;
    }
    Ok(name)
}

/// Parses a SETTINGS clause, if one comes next.
fn settings(cursor: &mut StatementCursor) -> Result<Vec<(String, String)>, StatementError> {
    if cursor.take_keyword("SETTINGS") { list(cursor, name_and_value) } else { Ok(Vec::new()) }
}

/// Parses `name = value`.
fn name_and_value(cursor: &mut StatementCursor) -> Result<(String, String), StatementError> {
    let name = cursor.name()?;
    cursor.expect_symbol(b'=', "'='")?;
    Ok((name, cursor.value()?))
}

/// Parses an optional clause that starts with `keyword`. `None` if something else comes next.
pub(super) fn clause<T>(
    cursor: &mut StatementCursor,
    keyword: &str,
    parse_body: fn(&mut StatementCursor) -> Result<T, StatementError>,
) -> Result<Option<T>, StatementError> {
    if cursor.take_keyword(keyword) { parse_body(cursor).map(Some) } else { Ok(None) }
}

/// Parses one or more items that are separated by commas.
pub(super) fn list<T>(
    cursor: &mut StatementCursor,
    parse_item: fn(&mut StatementCursor) -> Result<T, StatementError>,
) -> Result<Vec<T>, StatementError> {
    let mut items = vec![parse_item(cursor)?];
    while cursor.take_symbol(b',') {
        items.push(parse_item(cursor)?);
    }
    Ok(items)
}

/// Parses such a list after its opening bracket, and the closing one.
pub(super) fn list_to_bracket<T>(
    cursor: &mut StatementCursor,
    parse_item: fn(&mut StatementCursor) -> Result<T, StatementError>,
) -> Result<Vec<T>, StatementError> {
    let items = list(cursor, parse_item)?;
    cursor.expect_symbol(b')', "',' or ')'")?;
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Statement, StatementError> {
        let parameters = |name: &str| (name == "t").then_some("a`; DROP");
        parse(text.as_bytes(), &parameters)
    }

    /// Parses an INSERT, and returns it with its data.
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
        assert_eq!(insert.format, "csv");
        assert_eq!(data, "1");
    }

    #[test]
    fn data_keeps_every_byte_after_the_statements_line() {
        assert_eq!(insert("INSERT INTO t FORMAT RowBinary \r\n\n\t ").1, "\n\t ");
        assert_eq!(insert("INSERT INTO t (*) FORMAT JSONEachRow {}").1, "{}");
        assert_eq!(insert("INSERT INTO t FORMAT TSV\n-- x").1, "-- x");
        assert_eq!(insert("INSERT INTO t VALUES(1)").1, "(1)");
        assert_eq!(insert("INSERT INTO t FORMAT CSVé").1, "é");
    }

    #[test]
    fn other_statements_are_told_apart_from_misspelt_inserts() {
        for text in
            ["", "DROP TABLE t", "SELECT 1; SELECT 2", "SELECT sleep(1)", "SELECT a + 1 FROM t"]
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
