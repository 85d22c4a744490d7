//! Where each of a table's columns takes its value from.

use chsink_crds::spec;

use super::Planned;
use super::fields::ColumnPath;
use super::supplied::Supplied;
use crate::encoder::column::Column;
use crate::encoder::values::{RuleError, ValueOptions};
use crate::reader::named::Names;
use crate::reader::{Meta, Spelling};
use crate::schema::{ColumnKind, TableColumn, TableSchema, Type, sql};

const RECEIVED_AT: &str = "$received_at";
/// The values of a column's `from` that name something a reader knows about a record.
const META_FIELDS: [(&str, Meta); 7] = [
    ("$table_index", Meta::TableIndex),
    ("$row_index", Meta::RowIndex),
    ("$range_index", Meta::RangeIndex),
    ("$group_index", Meta::GroupIndex),
    ("$operation", Meta::Operation),
    ("$weight", Meta::Weight),
    ("$emit_timestamp", Meta::EmitTimestamp),
];

/// A table's columns, and where each takes its value from. Most fields move into the plan.
#[derive(Default)]
pub(super) struct ColumnSources<'a> {
    pub columns: Vec<Planned>,
    pub unsupported: Vec<TableColumn>,
    pub paths: Vec<ColumnPath<'a>>,
    /// The name of each column in `unsupported`.
    pub unsupported_paths: Vec<&'a str>,
    pub required: Vec<usize>,
    pub received_at: Vec<usize>,
    pub supplied: Vec<(usize, Supplied)>,
    pub meta: Vec<(usize, Meta)>,
}

impl<'a> ColumnSources<'a> {
    /// Adds a sentence to `problems` for each column that cannot be filled as the spec asks.
    pub fn new(
        table: &'a spec::Table,
        schema: &'a TableSchema,
        names: Option<&Names>,
        problems: &mut Vec<String>,
    ) -> Self {
        let collector_name = table.unknown_fields_column.as_deref();
        let mut sources = Self::default();
        for table_column in schema.insertable() {
            let listed = table.column(&table_column.name);
            // A body that names the column fills it directly, whatever its `from` says.
            let is_named = names.is_some_and(|names| names.has(&table_column.name));
            let from = listed.and_then(|column| column.from.as_deref()).filter(|_| !is_named);
            let declared = Type::parse(&table_column.type_name);
            let plain = declared.plain();
            let mut empty = match empty_column(&plain, table_column, table, schema) {
                Ok(Some(empty)) => empty,
                Ok(None) => {
                    sources.unsupported_paths.push(table_column.name.as_str());
                    sources.unsupported.push(table_column.clone());
                    continue;
                }
                Err(problem) => {
                    problems.push(format!("column {}: {problem}", sql::shown(&table_column.name)));
                    continue;
                }
            };
            empty.name_shapes(&declared);
            let index = sources.columns.len();
            let constant = listed.and_then(|column| column.value.as_ref());
            match constant.map(|value| Supplied::constant(value, &empty)) {
                Some(Ok(constant)) => sources.supplied.push((index, constant)),
                Some(Err(problem)) => {
                    problems.push(format!("column {}: {problem}", sql::shown(&table_column.name)));
                }
                None => {
                    let of_pod = from.and_then(Supplied::of_pod);
                    sources.supplied.extend(of_pod.map(|name| (index, name)));
                }
            }
            match from {
                Some(RECEIVED_AT) => sources.received_at.push(index),
                None if constant.is_some() && !is_named => {}
                None if collector_name == Some(&table_column.name) => {}
                _ => sources.add_paths(from.unwrap_or(&table_column.name), listed, index),
            }
            if let Some((_, meta)) = META_FIELDS.iter().find(|(name, _)| from == Some(name)) {
                sources.meta.push((index, *meta));
            }
            if listed.is_some_and(|column| column.required) {
                sources.required.push(index);
            }
            let native = declared.native();
            sources.columns.push(Planned {
                table_column: table_column.clone(),
                plain,
                native,
                empty,
            });
        }
        sources
    }

    /// Lets the field `own` fill `column`, and the aliases that the spec lists.
    fn add_paths(&mut self, own: &'a str, listed: Option<&'a spec::Column>, column: usize) {
        let aliases = listed.map_or(&[][..], |listed| &listed.aliases);
        let paths = [own].into_iter().chain(aliases.iter().map(String::as_str));
        for (rank, path) in paths.enumerate() {
            let rank = (!aliases.is_empty()).then_some(rank);
            self.paths.push(ColumnPath { path, column, rank });
        }
    }
}

/// An empty column of the type `value_type`. `None` means that the type is unsupported, which is an
/// error only if the spec lists the column.
fn empty_column(
    value_type: &Type,
    table_column: &TableColumn,
    table: &spec::Table,
    schema: &TableSchema,
) -> Result<Option<Column>, String> {
    let listed = table.column(&table_column.name);
    let options = ValueOptions {
        server_zone: &schema.time_zone,
        lacked_types: &schema.lacked_types,
        unit: listed.and_then(|column| column.unit),
        format: listed.and_then(|column| column.time_format.as_deref()),
        calendar: schema.calendar,
        clamps: listed.is_some_and(|column| column.out_of_range == Some(spec::OutOfRange::Clamp)),
        own_null_values: listed.map_or(&[], |column| &column.null_values),
        table_null_values: &table.null_values,
        spelling: Spelling::allowed_by(table),
        has_fallback: table_column.kind == ColumnKind::Defaulted,
    };
    let empty = match Column::new(value_type, options) {
        Ok(empty) => empty,
        Err(RuleError::UnsupportedType) if listed.is_none() => return Ok(None),
        Err(RuleError::UnsupportedType) => {
            return Err(format!("expected a type that chsink supports, found {value_type}"));
        }
        Err(RuleError::UnknownZone(zone)) => {
            return Err(format!("expected a known time zone, found {zone:?}"));
        }
    };
    let takes_received_at =
        listed.is_some_and(|column| column.from.as_deref() == Some(RECEIVED_AT));
    if takes_received_at && !takes_instants(value_type) {
        return Err(format!(
            "expected a date, time or String for {RECEIVED_AT}, found {value_type}"
        ));
    }
    if (options.unit.is_some() || options.format.is_some()) && !value_type.holds(&Type::is_time) {
        return Err(format!(
            "expected a date or time for `unit` or `timeFormat`, found {value_type}"
        ));
    }
    if options.clamps && !value_type.holds(&Type::is_time) {
        return Err(format!("expected a date or time for `outOfRange`, found {value_type}"));
    }
    Ok(Some(empty))
}

fn takes_instants(value_type: &Type) -> bool {
    use Type::*;
    match value_type {
        Nullable(value_type) => takes_instants(value_type),
        _ => matches!(
            value_type,
            Date | Date32 | DateTime { .. } | DateTime64 { .. } | String | FixedString(20..)
        ),
    }
}
