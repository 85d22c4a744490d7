//! Rows as JSON, CSV, TSV and YSON.

use fastrand::Rng;

use super::model::Value;
use super::quoted;
use super::scalars::{Leaf, Yson};
use crate::yson::{binary_string, varint};

pub type Row = Vec<(String, Value)>;

fn join(open: &str, items: impl Iterator<Item = String>, close: &str) -> String {
    format!("{open}{}{close}", Vec::from_iter(items).join(","))
}

fn has_names(fields: &[(String, Value)]) -> bool {
    fields.iter().all(|(name, _)| !name.is_empty())
}

pub fn json(value: &Value) -> String {
    let string = |text: &str| serde_json::Value::from(text).to_string();
    let field = |name: &str, value| format!("{}:{}", string(name), json(value));
    match value {
        Value::Null => "null".into(),
        Value::Leaf(Leaf { text, quoted: true, .. }) => string(text),
        Value::Leaf(leaf) => leaf.text.clone(),
        Value::List(items) => join("[", items.iter().map(json), "]"),
        Value::Map(entries) => join("{", entries.iter().map(|(k, v)| field(&k.text, v)), "}"),
        Value::Tuple(fields) if has_names(fields) => {
            join("{", fields.iter().map(|(name, value)| field(name, value)), "}")
        }
        Value::Tuple(fields) => join("[", fields.iter().map(|(_, value)| json(value)), "]"),
        Value::Member(_, value) | Value::Json(value) => json(value),
    }
}

/// A value as ClickHouse's SQL writes it.
fn literal(value: &Value) -> String {
    let leaf = |leaf: &Leaf| if leaf.quoted { quoted(&leaf.text, '\'') } else { leaf.text.clone() };
    match value {
        Value::Null => "NULL".into(),
        Value::Leaf(value) => leaf(value),
        Value::List(items) => join("[", items.iter().map(literal), "]"),
        Value::Map(entries) => {
            join("{", entries.iter().map(|(k, v)| format!("{}:{}", leaf(k), literal(v))), "}")
        }
        Value::Tuple(fields) => join("(", fields.iter().map(|(_, value)| literal(value)), ")"),
        Value::Member(_, value) => literal(value),
        Value::Json(value) => quoted(&json(value), '\''),
    }
}

/// A row as a map, in any order, with some of its nulls left out.
fn record(rng: &mut Rng, row: &Row) -> Value {
    let mut row = row.clone();
    row.retain(|(_, value)| !matches!(value, Value::Null) || rng.bool());
    if rng.bool() {
        rng.shuffle(&mut row);
    }
    Value::Tuple(row)
}

pub fn json_lines(rng: &mut Rng, rows: &[Row]) -> Vec<u8> {
    rows.iter().flat_map(|row| (json(&record(rng, row)) + "\n").into_bytes()).collect()
}

/// The rows as CSV or TSV, with a header.
pub fn cells(rng: &mut Rng, rows: &[Row], tsv: bool) -> Vec<u8> {
    let text = |rng: &mut Rng, text: &str| {
        if tsv {
            quoted(text, '"').strip_prefix('"').unwrap().strip_suffix('"').unwrap().to_owned()
        } else if text.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && rng.bool()
            && !text.is_empty()
        {
            text.into()
        } else {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
    };
    let mut lines = vec![Vec::from_iter(rows[0].iter().map(|(name, _)| text(rng, name)))];
    for row in rows {
        let cell = |(_, value): &(String, Value)| match value {
            Value::Null => "\\N".into(),
            Value::Leaf(leaf) => text(rng, &leaf.text),
            _ if matches!(value, Value::Json(_)) || rng.bool() => text(rng, &json(value)),
            // In TSV, a literal is not escaped again.
            _ if tsv => literal(value),
            _ => text(rng, &literal(value)),
        };
        lines.push(row.iter().map(cell).collect());
    }
    let line = |cells: &Vec<String>| cells.join(if tsv { "\t" } else { "," }) + "\n";
    String::from_iter(lines.iter().map(line)).into()
}

pub fn yson_rows(rng: &mut Rng, rows: &[Row], binary: bool) -> Vec<u8> {
    let mut writer = YsonWriter { rng, binary, out: Vec::new() };
    for row in rows {
        let Value::Tuple(fields) = record(writer.rng, row) else { unreachable!() };
        writer.map(fields.iter().map(|(name, value)| (name, value)), false);
        writer.out.push(b';');
    }
    writer.out
}

struct YsonWriter<'a> {
    rng: &'a mut Rng,
    binary: bool,
    out: Vec<u8>,
}

impl YsonWriter<'_> {
    /// Writes a value. A named Tuple is sometimes written as a list, unless it is within JSON.
    fn value(&mut self, value: &Value, in_json: bool) {
        match value {
            Value::Null => self.out.push(b'#'),
            Value::Leaf(leaf) => self.scalar(&leaf.yson),
            Value::List(items) => self.list(items.iter(), in_json),
            Value::Map(entries) if self.rng.bool() => {
                self.map(entries.iter().map(|(key, value)| (&key.text, value)), in_json)
            }
            Value::Map(entries) => {
                let pair =
                    |(k, v): &(Leaf, Value)| Value::List(vec![Value::Leaf(k.clone()), v.clone()]);
                self.list(Vec::from_iter(entries.iter().map(pair)).iter(), in_json)
            }
            Value::Tuple(fields) if has_names(fields) && (in_json || self.rng.bool()) => {
                self.map(fields.iter().map(|(name, value)| (name, value)), in_json)
            }
            Value::Tuple(fields) => self.list(fields.iter().map(|(_, value)| value), in_json),
            Value::Member(_, value) => self.value(value, in_json),
            Value::Json(value) => self.value(value, true),
        }
    }

    fn list<'v>(&mut self, items: impl Iterator<Item = &'v Value>, in_json: bool) {
        self.out.push(b'[');
        for item in items {
            self.value(item, in_json);
            self.out.push(b';');
        }
        self.out.push(b']');
    }

    fn map<'v>(&mut self, fields: impl Iterator<Item = (&'v String, &'v Value)>, in_json: bool) {
        self.out.push(b'{');
        for (name, value) in fields {
            self.scalar(&Yson::String(name.as_bytes().into()));
            self.out.push(b'=');
            self.value(value, in_json);
            self.out.push(b';');
        }
        self.out.push(b'}');
    }

    fn scalar(&mut self, value: &Yson) {
        self.out.extend::<Vec<u8>>(match (value, self.binary) {
            (Yson::Bool(flag), true) => vec![4 + u8::from(*flag)],
            (Yson::Int(number), true) => varint(2, (number << 1 ^ number >> 63) as u64),
            (Yson::UInt(number), true) => varint(6, *number),
            (Yson::Double(number), true) => [&[3], &number.to_le_bytes()[..]].concat(),
            (Yson::String(bytes), true) => binary_string(bytes),
            (Yson::Bool(flag), false) => format!("%{flag}").into(),
            (Yson::Int(number), false) => number.to_string().into(),
            (Yson::UInt(number), false) => format!("{number}u").into(),
            (Yson::Double(number), false) if number.is_finite() => format!("{number:?}").into(),
            (Yson::Double(number), false) => format!("%{number}").to_lowercase().into(),
            (Yson::String(bytes), false) => format!("\"{}\"", bytes.escape_ascii()).into(),
        });
    }
}
