//! The statements that chsink understands. Nothing here does I/O, and no text of a statement is
//! ever passed on.

use super::words::{Parameters, Words};

/// ClickHouse's own `max_query_size`. An INSERT's data does not count.
pub const MOST_BYTES: usize = 256 << 10;
/// Of a question's items, and of its conditions. Each costs something in every row of the answer.
const MOST_LISTED: usize = 32;
/// For the names of all of the items, which JSON repeats in every row.
const MOST_NAME_BYTES: usize = 1024;

#[derive(Debug, PartialEq, Eq)]
pub enum Statement {
    Insert(Insert),
    /// With the format that it asks for.
    Question(Question, Option<String>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct TableName {
    pub database: Option<String>,
    pub name: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Insert {
    pub table: TableName,
    pub columns: Option<Vec<String>>,
    pub settings: Vec<(String, String)>,
    pub format: String,
    /// Where its data begins.
    pub data: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Question {
    Describe(TableName),
    Select(Select),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Select {
    /// Each with the name that the answer gives it.
    pub items: Vec<(Item, String)>,
    pub from: Option<TableName>,
    /// Columns, and the text that each must equal.
    pub conditions: Vec<(String, String)>,
    pub order: Option<String>,
    pub limit: Option<usize>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Item {
    Number(u8),
    Column(String),
    /// One without arguments.
    Function(String),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("the statement has a syntax error at byte {position}: expected {expected}")]
    Syntax { position: usize, expected: &'static str },
    #[error("the statement is longer than {MOST_BYTES} bytes")]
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

/// Reads the statement at the start of `text`, of which twice [`MOST_BYTES`] are enough.
pub fn parse<'a>(text: &'a [u8], parameters: Parameters<'a>) -> Result<Statement, Unreadable> {
    let mut words = Words::new(&text[..text.len().min(2 * MOST_BYTES)], parameters);
    let statement = if words.keyword("INSERT") {
        insert(&mut words).map(Statement::Insert)
    } else {
        // It may well be sound SQL.
        question(&mut words).map_err(|unreadable| match unreadable {
            Unreadable::Syntax { .. } => Unreadable::NotAnswered,
            other => other,
        })
    };
    if words.position() > MOST_BYTES { Err(Unreadable::TooLong) } else { statement }
}

fn insert(words: &mut Words) -> Result<Insert, Unreadable> {
    words.expect("INTO")?;
    words.keyword("TABLE");
    if words.keyword("FUNCTION") {
        return Err(Unreadable::InsertFrom("a table function"));
    }
    let (table, mut columns) = (table_name(words)?, None);
    if words.symbol(b'(') {
        if words.keyword("SELECT") {
            return Err(Unreadable::InsertFrom("SELECT"));
        }
        if !words.symbol(b'*') {
            columns = Some(list(words, column_name)?);
        }
        words.expect_symbol(b')', "',' or ')'")?;
    }
    let settings = settings(words)?;
    let format = if words.keyword("VALUES") {
        "Values".into()
    } else if words.keyword("FORMAT") {
        let format = words.name()?;
        words.end_line()?;
        format
    } else {
        let source = ["SELECT", "WITH", "FROM"].into_iter().find(|word| words.keyword(word));
        return Err(source.map_or(words.expected("VALUES or FORMAT"), Unreadable::InsertFrom));
    };
    Ok(Insert { table, columns, settings, format, data: words.position() })
}

fn question(words: &mut Words) -> Result<Statement, Unreadable> {
    let question = if words.keyword("DESCRIBE") || words.keyword("DESC") {
        words.keyword("TABLE");
        Question::Describe(table_name(words)?)
    } else {
        words.expect("SELECT")?;
        Question::Select(select(words)?)
    };
    settings(words)?;
    let format = words.keyword("FORMAT").then(|| words.name()).transpose()?;
    settings(words)?;
    words.symbol(b';');
    words.expect_end()?;
    Ok(Statement::Question(question, format))
}

fn select(words: &mut Words) -> Result<Select, Unreadable> {
    let items = list(words, item)?;

    let from = words.keyword("FROM").then(|| table_name(words)).transpose()?;
    let mut conditions = Vec::new();
    while words.keyword(if conditions.is_empty() { "WHERE" } else { "AND" }) {
        conditions.push(equation(words)?);
    }
    let name_bytes: usize = items.iter().map(|(_, name)| name.len()).sum();
    if items.len().max(conditions.len()) > MOST_LISTED || name_bytes > MOST_NAME_BYTES {
        return Err(Unreadable::NotAnswered);
    }
    let order = words.keyword("ORDER").then(|| words.expect("BY").and_then(|()| words.name()));
    let order = order.transpose()?;
    let limit = words.keyword("LIMIT").then(|| words.number().ok_or(Unreadable::NotAnswered));
    Ok(Select { items, from, conditions, order, limit: limit.transpose()? })
}

fn item(words: &mut Words) -> Result<(Item, String), Unreadable> {
    let (item, name) = if let Some(number) = words.number() {
        (Item::Number(number), number.to_string())
    } else {
        let name = words.name()?;
        if words.symbol(b'(') {
            words.expect_symbol(b')', "')'")?;
            (Item::Function(name.clone()), format!("{name}()"))
        } else {
            (Item::Column(name.clone()), name)
        }
    };
    Ok((item, if words.keyword("AS") { words.name()? } else { name }))
}

fn table_name(words: &mut Words) -> Result<TableName, Unreadable> {
    let first = words.name()?;
    Ok(match words.symbol(b'.') {
        true => TableName { database: Some(first), name: words.name()? },
        false => TableName { database: None, name: first },
    })
}

/// A part of a Nested column has a dot, which need not be quoted.
fn column_name(words: &mut Words) -> Result<String, Unreadable> {
    let mut name = words.name()?;
    while words.symbol(b'.') {
        name.push('.');
        name += &words.name()?;
    }
    Ok(name)
}

fn settings(words: &mut Words) -> Result<Vec<(String, String)>, Unreadable> {
    if words.keyword("SETTINGS") { list(words, equation) } else { Ok(Vec::new()) }
}

fn equation(words: &mut Words) -> Result<(String, String), Unreadable> {
    let name = words.name()?;
    words.expect_symbol(b'=', "'='")?;
    Ok((name, words.value()?))
}

fn list<T>(
    words: &mut Words,
    item: fn(&mut Words) -> Result<T, Unreadable>,
) -> Result<Vec<T>, Unreadable> {
    let mut items = vec![item(words)?];
    while words.symbol(b',') {
        items.push(item(words)?);
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Statement, Unreadable> {
        let parameters = |name: &str| (name == "t").then_some("a`; DROP");
        parse(text.as_bytes(), &parameters)
    }

    fn insert(text: &str) -> (Insert, &str) {
        let Ok(Statement::Insert(insert)) = read(text) else { panic!("{:?}", read(text)) };
        let data = &text[insert.data..];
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
            assert_eq!(read(text), Err(Unreadable::NotAnswered), "{text}");
        }
        assert_eq!(read("INSERT INTO t SELECT 1"), Err(Unreadable::InsertFrom("SELECT")));
        assert_eq!(read("DESC {u:Identifier}"), Err(Unreadable::Parameter("u".into())));
        let expected = "VALUES or FORMAT";
        assert_eq!(read("INSERT INTO t VALUE"), Err(Unreadable::Syntax { position: 15, expected }));
        let long = format!("SELECT 1{}x", " ".repeat(3 * MOST_BYTES));
        assert_eq!(read(&long), Err(Unreadable::TooLong));
    }

    #[test]
    fn a_statement_that_is_cut_anywhere_has_its_data_within_it() {
        let text = "INSERT INTO `é\\x41`.{t:Identifier} (a) /**/ SETTINGS a='\\'' FORMAT TSV\r\n";
        for len in 0..=text.len() {
            if let Ok(Statement::Insert(insert)) = parse(&text.as_bytes()[..len], &|_| Some("t")) {
                assert_eq!(insert.data, len);
            }
        }
    }
}
