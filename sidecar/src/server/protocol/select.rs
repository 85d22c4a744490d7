//! Parses the few forms of SELECT that clients send before they insert.

use chsink_core::schema::sql;

use super::cursor::StatementCursor;
use super::statement::{
    StatementError, TableName, clause, column_name, list, list_to_bracket, table_name,
};

/// The most items that a SELECT may have, and the most values in its conditions, unless it asks for no
/// rows. Each costs work in every row of the answer.
const MAX_LIST_LEN: usize = 32;
/// The limit on the total length of the items' names and texts, which every row repeats.
const MAX_TEXT_BYTES: usize = 1024;

#[derive(Debug, PartialEq, Eq)]
pub struct Select {
    /// Each item, with the name of its column in the answer. Empty for `*`.
    pub items: Vec<(SelectItem, String)>,
    pub from: Option<TableName>,
    /// Each condition's column, and the texts of which it must equal one.
    pub conditions: Vec<(String, Vec<String>)>,
    /// The column after ORDER BY.
    pub order: Option<String>,
    /// Zero too for a condition that never holds, such as `1 = 0`.
    pub limit: Option<usize>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum SelectItem {
    Number(u8),
    Text(String),
    Column(String),
    /// The name of a function that is called without arguments.
    Function(String),
    /// The value of a setting, or `fallback` if the server has no such setting, as this type.
    Setting {
        name: String,
        fallback: String,
        type_name: &'static str,
    },
}

/// Parses what follows the word SELECT.
pub fn parse(cursor: &mut StatementCursor) -> Result<Select, StatementError> {
    let items = if cursor.take_symbol(b'*') { Vec::new() } else { list(cursor, named_item)? };
    let from = clause(cursor, "FROM", table_name)?;
    let mut select = Select { items, from, conditions: Vec::new(), order: None, limit: None };
    let mut has_condition = cursor.take_keyword("WHERE");
    while has_condition {
        match cursor.take_number::<u8>() {
            Some(number) if holds(number, cursor)? => {}
            Some(_) => select.limit = Some(0),
            None => select.conditions.push(condition(cursor)?),
        }
        has_condition = cursor.take_keyword("AND");
    }
    select.order = clause(cursor, "ORDER", |cursor| {
        cursor.expect_keyword("BY")?;
        cursor.name()
    })?;
    let limit =
        clause(cursor, "LIMIT", |cursor| cursor.take_number().ok_or(StatementError::NotAnswered))?;
    select.limit = select.limit.or(limit);
    if select.is_small() { Ok(select) } else { Err(StatementError::NotAnswered) }
}

impl Select {
    fn is_small(&self) -> bool {
        let text_len = |(item, name): &(SelectItem, String)| match item {
            SelectItem::Text(text) | SelectItem::Setting { fallback: text, .. } => {
                name.len() + text.len()
            }
            _ => name.len(),
        };
        let values: usize = self.conditions.iter().map(|(_, values)| values.len()).sum();
        let is_column = |(item, _): &(SelectItem, _)| matches!(item, SelectItem::Column(_));
        let is_header = self.limit == Some(0) && self.items.iter().all(is_column);
        let are_items_few = self.items.len() <= MAX_LIST_LEN
            && self.items.iter().map(text_len).sum::<usize>() <= MAX_TEXT_BYTES;
        values <= MAX_LIST_LEN && (are_items_few || is_header)
    }
}

/// Parses the rest of a condition that begins with `number`, and says whether it holds.
fn holds(number: u8, cursor: &mut StatementCursor) -> Result<bool, StatementError> {
    if !cursor.take_symbol(b'=') {
        return Ok(number != 0);
    }
    cursor.take_number::<u8>().map(|other| other == number).ok_or(StatementError::NotAnswered)
}

/// Parses `a = 'x'` or `a IN ('x', 'y')`.
fn condition(cursor: &mut StatementCursor) -> Result<(String, Vec<String>), StatementError> {
    let name = cursor.name()?;
    if cursor.take_keyword("IN") {
        cursor.expect_symbol(b'(', "'('")?;
        return Ok((name, list_to_bracket(cursor, |cursor| cursor.constant())?));
    }
    cursor.expect_symbol(b'=', "'='")?;
    Ok((name, vec![cursor.constant()?]))
}

/// Parses one item, and returns it with the name of its column in the answer.
fn named_item(cursor: &mut StatementCursor) -> Result<(SelectItem, String), StatementError> {
    let item = item(cursor)?;
    let has_alias = cursor.take_keyword("AS") || cursor.is_at_bare_alias();
    let name = match &item {
        _ if has_alias => cursor.name()?,
        SelectItem::Number(number) => number.to_string(),
        SelectItem::Text(text) => sql::literal(text),
        SelectItem::Function(name) => format!("{name}()"),
        SelectItem::Column(name) => name.clone(),
        SelectItem::Setting { .. } => return Err(StatementError::NotAnswered),
    };
    Ok((item, name))
}

fn item(cursor: &mut StatementCursor) -> Result<SelectItem, StatementError> {
    if let Some(number) = cursor.take_number() {
        return Ok(SelectItem::Number(number));
    }
    if cursor.peek_byte() == Some(b'\'') {
        return cursor.value().map(SelectItem::Text);
    }
    if cursor.take_symbol(b'(') {
        return setting(cursor, "String");
    }
    let name = column_name(cursor)?;
    match (cursor.take_symbol(b'('), name.as_str()) {
        (false, _) => Ok(SelectItem::Column(name)),
        (true, "toInt8") => setting(cursor, "Int8"),
        (true, "toUInt8") => setting(cursor, "UInt8"),
        (true, "toUInt64") => setting(cursor, "UInt64"),
        (true, _) => cursor.expect_symbol(b')', "')'").map(|()| SelectItem::Function(name)),
    }
}

/// Parses how the older JDBC driver asks for a setting, after the first bracket.
fn setting(
    cursor: &mut StatementCursor,
    type_name: &'static str,
) -> Result<SelectItem, StatementError> {
    cursor.expect_all("ifNull ( ( SELECT value FROM system . settings WHERE name =")?;
    let name = cursor.constant()?;
    cursor.expect_all(") ,")?;
    let fallback = cursor.constant()?;
    cursor.expect_all(") )")?;
    Ok(SelectItem::Setting { name, fallback, type_name })
}
