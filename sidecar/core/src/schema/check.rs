//! Holds the spec's columns to the live table.

use std::fmt;

use chsink_crds::spec;

use super::{ColumnKind, TableSchema, Type, sql};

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
    let difference = |wanted: &spec::Column| {
        let name = sql::shown(&wanted.name);
        let Some(live) = schema.columns.iter().find(|live| live.name == wanted.name) else {
            let typed = wanted.r#type.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
            return Some(format!("expected column {name}{typed}, found only {}", names(schema)));
        };
        if live.kind == ColumnKind::Computed {
            return Some(format!(
                "column {name}: expected one that takes values, found MATERIALIZED or ALIAS"
            ));
        }
        let expected = wanted.r#type.as_ref()?;
        (!Type::parse(expected).describes(&Type::parse(&live.type_name)))
            .then(|| format!("column {name}: expected {expected}, found {}", live.type_name))
    };
    table.columns.iter().filter_map(difference).chain(collector(table, schema)).collect()
}

/// What is wrong with the `unknownFieldsColumn`.
fn collector(table: &spec::Table, schema: &TableSchema) -> Option<String> {
    let name = table.unknown_fields_column.as_ref()?;
    let why = match schema.columns.iter().find(|live| live.name == *name) {
        None => format!("expected such a column, found only {}", names(schema)),
        Some(live) if live.kind == ColumnKind::Computed => {
            "expected a column that takes values, found MATERIALIZED or ALIAS".into()
        }
        Some(live) if !collects(&Type::parse(&live.type_name).plain()) => {
            format!("expected a String, a Map with String keys or JSON, found {}", live.type_name)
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

fn collects(of: &Type) -> bool {
    let drops_fields = |of: &Type| matches!(of, Type::Other(_) | Type::Tuple(_));
    match of {
        Type::Nullable(of) => collects(of),
        Type::Map(key, value) => **key == Type::String && !value.holds(&drops_fields),
        _ => matches!(of, Type::String | Type::Json(_)),
    }
}

fn names(schema: &TableSchema) -> String {
    const MOST: usize = 30;
    let mut names: Vec<_> = schema.columns.iter().take(MOST).map(|c| sql::shown(&c.name)).collect();
    if schema.columns.len() > MOST {
        names.push(format!("and {} more", schema.columns.len() - MOST));
    }
    names.join(", ")
}
