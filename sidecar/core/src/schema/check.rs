//! Checks that the live table has the columns that the spec expects.

use std::fmt;

use chsink_crds::spec;

use super::{ColumnKind, Engine, TableSchema, Type, sql};

/// Each way in which a table is not what the spec expects.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub struct Mismatch(pub Vec<String>);

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("; "))
    }
}

/// What is wrong with each of the spec's columns that the table lacks or declares otherwise.
pub fn check(table: &spec::Table, schema: &TableSchema) -> Vec<String> {
    let columns = table.columns.iter().filter_map(|wanted| column_problem(wanted, schema));
    let of_unknown_fields =
        unknown_fields_column_problem(table, schema).or_else(|| add_column_problem(table, schema));
    columns.chain(of_unknown_fields).collect()
}

/// Why `unknownFields: AddColumn` cannot serve this table. `None` if it can, or is not asked for.
fn add_column_problem(table: &spec::Table, schema: &TableSchema) -> Option<String> {
    let adds = table.unknown_fields == spec::UnknownFields::AddColumn;
    (adds && Engine::forwards(&schema.engine.name)).then(|| {
        format!(
            "unknownFields is AddColumn: expected a table that stores its own rows, found a {} \
             one, whose target would lack the new columns",
            schema.engine.name
        )
    })
}

/// How the live table differs from one of the spec's columns. `None` if it does not.
fn column_problem(wanted: &spec::Column, schema: &TableSchema) -> Option<String> {
    let name = sql::shown(&wanted.name);
    let Some(found) = schema.column(&wanted.name) else {
        let of_type = wanted.r#type.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
        return Some(format!(
            "expected column {name}{of_type}, found only {}",
            column_names(schema)
        ));
    };
    if found.kind == ColumnKind::Computed {
        return Some(format!(
            "column {name}: expected one that takes values, found MATERIALIZED or ALIAS"
        ));
    }
    let expected = wanted.r#type.as_ref()?;
    if Type::parse(expected).describes(&Type::parse(&found.type_name)) {
        return None;
    }
    Some(format!("column {name}: expected {expected}, found {}", found.type_name))
}

/// What is wrong with the `unknownFieldsColumn`. `None` if nothing is, or if the spec names none.
fn unknown_fields_column_problem(table: &spec::Table, schema: &TableSchema) -> Option<String> {
    let name = table.unknown_fields_column.as_ref()?;
    let why = match schema.column(name) {
        None => format!("expected such a column, found only {}", column_names(schema)),
        Some(found) if found.kind == ColumnKind::Computed => {
            "expected a column that takes values, found MATERIALIZED or ALIAS".into()
        }
        Some(found) if !can_collect_fields(&Type::parse(&found.type_name).plain()) => {
            format!("expected a String, a Map with String keys or JSON, found {}", found.type_name)
        }
        _ if table.columns.iter().any(|column| column.name == *name && column.from.is_some()) => {
            "expected a column without `from`".into()
        }
        _ if table.unknown_fields == spec::UnknownFields::Reject => {
            "expected unknownFields to be Ignore, since Reject leaves none to collect".into()
        }
        _ => return None,
    };
    Some(format!("unknownFieldsColumn {}: {why}", sql::shown(name)))
}

/// Whether a column of this type can hold a row's unknown fields without dropping any.
fn can_collect_fields(of: &Type) -> bool {
    let drops_fields = |of: &Type| matches!(of, Type::Other(_) | Type::Tuple(_));
    match of {
        Type::Nullable(of) => can_collect_fields(of),
        Type::Map(key, value) => **key == Type::String && !value.holds(&drops_fields),
        _ => matches!(of, Type::String | Type::Json(_)),
    }
}

/// The table's columns as a list for a message. A long list is cut short.
fn column_names(schema: &TableSchema) -> String {
    const MAX_SHOWN: usize = 30;
    let shown = schema.columns.iter().take(MAX_SHOWN);
    let mut names: Vec<_> = shown.map(|column| sql::shown(&column.name)).collect();
    if schema.columns.len() > MAX_SHOWN {
        names.push(format!("and {} more", schema.columns.len() - MAX_SHOWN));
    }
    names.join(", ")
}
