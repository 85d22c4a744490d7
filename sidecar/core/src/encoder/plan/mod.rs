//! A table's schema and spec, compiled once into what the encoder needs for each row.

pub mod changes;
pub mod fields;
mod flag;
mod named;

use std::collections::BTreeMap;
use std::sync::Mutex;

use changes::Changes;
use chsink_crds::spec;
use fields::{Fields, Paths, Use};
use flag::Flag;
use named::Forms;

use crate::encoder::column::Column;
use crate::encoder::values::{TimeOptions, Unusable};
use crate::reader::Meta;
use crate::reader::changelog::zset::FLAT_WEIGHT;
use crate::reader::named::Names;
use crate::schema::{self, ColumnKind, Mismatch, TableColumn, TableSchema, Type, sql};

const RECEIVED_AT: &str = "$received_at";
const META: [(&str, Meta); 7] = [
    ("$table_index", Meta::TableIndex),
    ("$row_index", Meta::RowIndex),
    ("$range_index", Meta::RangeIndex),
    ("$group_index", Meta::GroupIndex),
    ("$operation", Meta::Operation),
    ("$weight", Meta::Weight),
    ("$emit_timestamp", Meta::EmitTimestamp),
];

#[derive(Default)]
pub struct Plan {
    /// The columns that can be encoded, in the table's order.
    pub(super) columns: Vec<Planned>,
    /// The others. Only a row that supplies one is rejected.
    pub(super) unsupported: Vec<TableColumn>,
    pub(super) paths: Paths,
    fields: Vec<String>,
    pub(super) required: Vec<usize>,
    pub(super) received_at: Vec<usize>,
    /// The columns that take what a reader knows of a record. Where it knows nothing, they take a
    /// field of that name.
    pub(super) meta: Vec<(usize, Meta)>,
    /// The arrays of each Nested column, which must be of one length in every row.
    pub(super) nests: Vec<Vec<usize>>,
    /// The column and element of each list of a Nested column that is not flattened.
    pub(super) lists: Vec<(usize, String)>,
    /// The columns in which a Tuple may meet a field that it has no element for.
    pub(super) tuples: Vec<usize>,
    pub(super) rejects_unknown: bool,
    /// The `unknownFieldsColumn`.
    pub(super) collector: Option<usize>,
    /// What earlier bodies taught about the order of their fields.
    pub(super) idle_fields: Mutex<Vec<Fields>>,
    pub(super) forms: Option<Forms>,
    pub(super) changes: Option<Changes>,
    pub(super) flag: Option<Flag>,
}

pub struct Planned {
    pub live: TableColumn,
    pub plain: Type,
    pub empty: Column,
}

impl Planned {
    /// Whether it is written in Native, as its plain type. A QBit is transposed bit by bit, and the
    /// server does not add a LowCardinality within a Variant as it does elsewhere.
    pub fn is_native(&self) -> bool {
        !self.plain.holds(&|of| matches!(of, Type::QBit { .. } | Type::LowCardinality(_)))
    }
}

impl Plan {
    pub fn compile(table: &spec::Table, schema: &TableSchema) -> Result<Self, Mismatch> {
        Ok(Self {
            forms: Some(Forms::new(table, schema)),
            ..Self::compile_for(table, schema, None)?
        })
    }

    /// `names` changes where columns take their values from, and nothing else.
    pub(super) fn compile_for(
        table: &spec::Table,
        schema: &TableSchema,
        names: Option<&Names>,
    ) -> Result<Self, Mismatch> {
        let mut wrong = schema::check(table, schema);
        let collecting = table.unknown_fields_column.as_deref();
        let (mut columns, mut unsupported) = (Vec::new(), Vec::new());
        let (mut paths, mut refused_paths) = (Vec::new(), Vec::new());
        let (mut required, mut received_at, mut meta) = (Vec::new(), Vec::new(), Vec::new());

        for live in schema.insertable() {
            let listed = table.columns.iter().find(|column| column.name == live.name);
            let from = listed.and_then(|column| column.from.as_deref());
            let from = from.filter(|_| !names.is_some_and(|names| names.has(&live.name)));
            let plain = Type::parse(&live.type_name).plain();
            let empty = match empty_column(&plain, listed, &schema.time_zone) {
                Ok(Some(empty)) => empty,
                Ok(None) => {
                    refused_paths.push(live.name.as_str());
                    unsupported.push(live.clone());
                    continue;
                }
                Err(why) => {
                    wrong.push(format!("column {}: {why}", sql::shown(&live.name)));
                    continue;
                }
            };
            match from {
                Some(RECEIVED_AT) => received_at.push(columns.len()),
                None if collecting == Some(&live.name) => {}
                _ => paths.push((from.unwrap_or(&live.name), columns.len())),
            }
            let known = META.iter().find(|(name, _)| from == Some(name));
            meta.extend(known.map(|(_, meta)| (columns.len(), *meta)));
            if listed.is_some_and(|column| column.required) {
                required.push(columns.len());
            }
            columns.push(Planned { live: live.clone(), plain, empty });
        }
        let changes = Changes::of(table, schema, &columns).unwrap_or_else(|why| {
            wrong.push(why);
            None
        });
        if !wrong.is_empty() {
            return Err(Mismatch(wrong));
        }
        paths.retain(|(_, column)| changes.as_ref().is_none_or(|it| it.marker() != Some(*column)));
        let is_zset = table.changelog.is_some_and(|it| it.format == spec::ChangelogFormat::ZSet);
        let envelope =
            Some(FLAT_WEIGHT).filter(|name| is_zset && paths.iter().all(|(path, _)| path != name));

        let left_out =
            |(path, _): &mut (&str, _)| names.is_some_and(|names| names.leaves_out(path));
        let left_out: Vec<_> = paths.extract_if(.., left_out).map(|(path, _)| path).collect();
        let computed = schema.columns.iter().filter(|live| live.kind == ColumnKind::Computed);
        let (list_paths, lists): (Vec<_>, _) =
            paths.iter().flat_map(|&(path, column)| lists(path, column, &columns)).unzip();
        let others = (computed.map(|live| live.name.as_str()).chain(left_out))
            .map(|path| (path, Use::Unknown))
            .chain(list_paths.iter().enumerate().map(|(at, path)| (path.as_str(), Use::List(at))))
            .chain(envelope.map(|path| (path, Use::Envelope)))
            .chain(collecting.map(|path| (path, Use::Collector)));
        Ok(Self {
            paths: Paths::new(&paths, &refused_paths, others),
            lists,
            fields: paths
                .iter()
                .map(|(path, _)| *path)
                .chain(envelope)
                .map(String::from)
                .chain(list_paths)
                .collect(),
            nests: nests(&columns),
            tuples: (0..columns.len())
                .filter(|&at| columns[at].plain.holds(&may_be_tuple))
                .collect(),
            collector: columns.iter().position(|column| collecting == Some(&column.live.name)),
            rejects_unknown: table.unknown_fields == spec::UnknownFields::Reject,
            idle_fields: Mutex::default(),
            forms: None,
            changes,
            flag: Flag::of(&schema.engine, &columns),
            columns,
            unsupported,
            required,
            received_at,
            meta,
        })
    }

    /// The names of the fields that fill columns.
    pub fn fields(&self) -> Vec<String> {
        self.fields.clone()
    }

    /// The columns that can be encoded, in the table's order.
    pub fn columns(&self) -> &[Planned] {
        &self.columns
    }

    /// The arrays of each Nested column, by their places among [`Self::columns`].
    pub fn nests(&self) -> &[Vec<usize>] {
        &self.nests
    }

    pub fn is_changelog(&self) -> bool {
        self.changes.is_some()
    }

    /// A sentence for each column whose type cannot be encoded.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.unsupported.iter().map(|TableColumn { name, type_name, .. }| {
            format!(
                "column {} has the type {type_name}, which chsink does not support; \
                 a row that supplies it is rejected",
                sql::shown(name)
            )
        })
    }
}

/// `None` for an unsupported type that the spec does not ask for.
fn empty_column(
    of: &Type,
    listed: Option<&spec::Column>,
    server_zone: &str,
) -> Result<Option<Column>, String> {
    let options = TimeOptions {
        server_zone,
        unit: listed.and_then(|column| column.unit),
        format: listed.and_then(|column| column.time_format.as_deref()),
    };
    let empty = match Column::new(of, options) {
        Ok(empty) => empty,
        Err(Unusable::Type) if listed.is_none() => return Ok(None),
        Err(Unusable::Type) => {
            return Err(format!("expected a type that chsink supports, found {of}"));
        }
        Err(Unusable::Zone(zone)) => {
            return Err(format!("expected a known time zone, found {zone:?}"));
        }
    };
    let stamped = listed.is_some_and(|column| column.from.as_deref() == Some(RECEIVED_AT));
    if stamped && !takes_instants(of) {
        return Err(format!("expected a date, time or String for {RECEIVED_AT}, found {of}"));
    }
    if (options.unit.is_some() || options.format.is_some()) && !of.holds(&is_time) {
        return Err(format!("expected a date or time for `unit` or `timeFormat`, found {of}"));
    }
    Ok(Some(empty))
}

/// The dotted path of each list, if the column is a Nested that is not flattened.
fn lists(path: &str, column: usize, columns: &[Planned]) -> Vec<(String, (usize, String))> {
    let Type::Nested(elements) = Type::parse(&columns[column].live.type_name) else {
        return Vec::new();
    };
    let names = elements.into_iter().filter_map(|element| element.name);
    names.map(|name| (format!("{path}.{name}"), (column, name))).collect()
}

fn may_be_tuple(of: &Type) -> bool {
    matches!(of, Type::Tuple(_) | Type::Nested(_) | Type::Dynamic { .. })
}

fn is_time(of: &Type) -> bool {
    use Type::*;
    matches!(of, Date | Date32 | DateTime { .. } | DateTime64 { .. } | Time | Time64 { .. })
}

fn takes_instants(of: &Type) -> bool {
    use Type::*;
    match of {
        Nullable(of) => takes_instants(of),
        _ => matches!(
            of,
            Date | Date32 | DateTime { .. } | DateTime64 { .. } | String | FixedString(20..)
        ),
    }
}

/// ClickHouse takes any arrays whose names agree up to the first dot for one Nested column.
fn nests(columns: &[Planned]) -> Vec<Vec<usize>> {
    let mut nests = BTreeMap::<_, Vec<_>>::new();
    for (index, column) in columns.iter().enumerate() {
        if let (Type::Array(_), Some((nest, _))) = (&column.plain, column.live.name.split_once('.'))
        {
            nests.entry(nest).or_default().push(index);
        }
    }
    nests.into_values().filter(|arrays| arrays.len() > 1).collect()
}
