//! A table's schema and spec, compiled once into what the encoder needs for each row.
//!
//! Throughout the plan, a column is named by its index in [`Plan::columns`].

pub mod changes;
pub mod fields;
mod flag;
pub mod matcher;
mod named;
mod sources;
pub mod supplied;
pub mod unknown;

use std::collections::BTreeMap;
use std::sync::Mutex;

use changes::ChangelogPlan;
use chsink_crds::spec;
use fields::{ColumnPath, FieldPaths, FieldUse, UnfilledPaths};
use flag::EngineFlag;
use matcher::FieldMatcher;
use named::NamedPlans;
use sources::ColumnSources;
use supplied::{AcceptingPod, Supplied};
use unknown::{Renamed, UnknownPolicy};

use crate::encoder::column::Column;
use crate::reader::changelog::zset::FLAT_WEIGHT;
use crate::reader::named::Names;
use crate::reader::{Meta, Scalar, Spelling, fold, otlp};
use crate::schema::{self, ColumnKind, Mismatch, TableColumn, TableSchema, Type, sql};

#[derive(Default)]
pub struct Plan {
    /// The columns that can be encoded, in the table's order.
    pub(super) columns: Vec<Planned>,
    /// About how many bytes a row of defaults takes.
    pub(super) row_bytes: usize,
    /// The columns whose types cannot be encoded. Only a row that supplies one is rejected.
    pub(super) unsupported: Vec<TableColumn>,
    pub(super) paths: FieldPaths,
    /// How far a field's name may be from its path.
    pub spelling: Spelling,
    pub(super) replaces_invalid_utf8: bool,
    /// The names of the fields that fill columns.
    fields: Vec<String>,
    /// Those of them that are aliases.
    aliases: Vec<String>,
    /// The columns that every row must supply.
    pub(super) required: Vec<usize>,
    /// The columns that take the time at which the request was received.
    pub(super) received_at: Vec<usize>,
    /// The columns that take a constant or one of the pod's names, unless the record fills them.
    pub(super) supplied: Vec<(usize, Supplied)>,
    /// The columns that take something a reader knows about a record, such as its row index. If the
    /// reader does not know it, the column takes a field of that name.
    pub(super) meta: Vec<(usize, Meta)>,
    /// The arrays of each Nested column, which must be of one length in every row.
    pub(super) nests: Vec<Vec<usize>>,
    /// The lists of the Nested columns that are not flattened.
    pub(super) lists: Vec<NestedList>,
    /// The columns in which a Tuple may meet a field that it has no element for.
    pub(super) tuples: Vec<usize>,
    pub(super) unknown: UnknownPolicy,
    pub(super) renamed: Vec<Renamed>,
    /// The `unknownFieldsColumn`.
    pub(super) collector: Option<usize>,
    /// The matchers that no read is using. Each remembers the field order of earlier bodies.
    pub(super) idle_matchers: Mutex<Vec<FieldMatcher>>,
    /// The variants of this plan for bodies that name their columns. `None` in such a variant.
    pub(super) named_plans: Option<NamedPlans>,
    /// `None` unless the table is a changelog.
    pub(super) changes: Option<ChangelogPlan>,
    pub(super) flag: Option<EngineFlag>,
}

/// One of the parallel lists of a Nested column that is not flattened.
pub struct NestedList {
    pub column: usize,
    /// The name of the Nested column's element that the list holds.
    pub element: String,
}

/// A column of the table that can be encoded.
pub struct Planned {
    /// The column as the server describes it.
    pub table_column: TableColumn,
    /// The column's [plain](Type::plain) type.
    pub plain: Type,
    /// The column's [type in Native](Type::native).
    pub native: Type,
    /// A column of no rows, which each new block clones.
    pub empty: Column,
}

impl Planned {
    pub fn index_of(columns: &[Self], name: &str) -> Option<usize> {
        columns.iter().position(|column| column.table_column.name == name)
    }

    /// Whether the column can be sent in Native. A QBit cannot, because Native
    /// transposes it bit by bit. Nor can a LowCardinality within a Variant, which the server does
    /// not convert to as it does elsewhere.
    pub fn is_native(&self) -> bool {
        !self
            .plain
            .holds(&|value_type| matches!(value_type, Type::QBit { .. } | Type::LowCardinality(_)))
    }
}

impl Plan {
    /// Fails with every way in which the table differs from its spec.
    pub fn compile(table: &spec::Table, schema: &TableSchema) -> Result<Self, Mismatch> {
        Ok(Self {
            named_plans: Some(NamedPlans::new(table, schema)),
            ..Self::compile_for(table, schema, None)?
        })
    }

    /// Compiles a plan for a body that gives the column `names`, if any. The names change only
    /// which fields the columns take their values from.
    pub(super) fn compile_for(
        table: &spec::Table,
        schema: &TableSchema,
        names: Option<&Names>,
    ) -> Result<Self, Mismatch> {
        let mut problems = schema::check(table, schema);
        let ColumnSources {
            columns,
            unsupported,
            mut paths,
            unsupported_paths,
            required,
            received_at,
            supplied,
            meta,
        } = ColumnSources::new(table, schema, names, &mut problems);
        let changes = ChangelogPlan::new(table, schema, &columns).unwrap_or_else(|problem| {
            problems.push(problem);
            None
        });
        if !problems.is_empty() {
            return Err(Mismatch(problems));
        }

        let marker = changes.as_ref().and_then(ChangelogPlan::marker);
        let is_ignored = |path| table.ignore_fields.iter().any(|name| fold(name) == fold(path));
        paths.retain(|filling| marker != Some(filling.column) && !is_ignored(filling.path));
        let renamed = Renamed::all(&schema.history.renames, &columns, &paths, names);
        // A Z-set's weight may lie among the row's own fields. It is not an unknown field there.
        let is_zset = table
            .changelog
            .as_ref()
            .is_some_and(|changelog| changelog.format == spec::ChangelogFormat::ZSet);
        let envelope =
            Some(FLAT_WEIGHT).filter(|name| is_zset && paths.iter().all(|it| it.path != *name));

        let is_left_out =
            |filling: &mut ColumnPath| names.is_some_and(|names| names.leaves_out(filling.path));
        let left_out: Vec<_> = paths.extract_if(.., is_left_out).map(|it| it.path).collect();
        let computed =
            schema.columns.iter().filter(|table_column| table_column.kind == ColumnKind::Computed);
        let unknown = computed.map(|table_column| table_column.name.as_str()).chain(left_out);
        let (list_paths, lists): (Vec<_>, _) =
            paths.iter().flat_map(|it| nested_lists(it.path, it.column, &columns)).unzip();
        let collector_name = table.unknown_fields_column.as_deref();
        let list_uses = list_paths
            .iter()
            .enumerate()
            .map(|(index, path)| (path.as_str(), FieldUse::List(index)));
        let other_uses = unknown
            .map(|path| (path, FieldUse::Unknown))
            .chain(list_uses)
            .chain(envelope.map(|path| (path, FieldUse::Ignored)))
            .chain(collector_name.map(|path| (path, FieldUse::Collector)));
        let field_names = paths.iter().map(|it| it.path).chain(envelope).map(String::from);
        let spelling = Spelling::allowed_by(table);
        // A table chooses among OpenTelemetry's fields by having their columns.
        let is_renamed =
            |name: &str| renamed.iter().any(|it| it.field.field.split('.').next() == Some(name));
        let optional =
            table.otlp.into_iter().flat_map(otlp::field_names).filter(|it| !is_renamed(it));
        let unfilled = UnfilledPaths {
            ignored: table
                .ignore_fields
                .iter()
                .cloned()
                .chain(optional.map(String::from))
                .collect(),
            renamed: renamed.iter().map(|renamed| renamed.field.field.clone()).collect(),
        };
        Ok(Self {
            paths: FieldPaths::new(&paths, &unsupported_paths, other_uses, unfilled, spelling),
            spelling,
            replaces_invalid_utf8: table.invalid_utf8 == Some(spec::InvalidUtf8::Replace),
            row_bytes: columns.iter().map(|column| column.empty.default_bytes()).sum(),
            lists,
            fields: field_names.chain(list_paths).collect(),
            aliases: table.columns.iter().flat_map(|column| column.aliases.clone()).collect(),
            nests: nests(&columns),
            tuples: (0..columns.len())
                .filter(|&column| columns[column].plain.holds(&may_be_tuple))
                .collect(),
            collector: columns
                .iter()
                .position(|column| collector_name == Some(&column.table_column.name)),
            unknown: UnknownPolicy::new(table, schema, names),
            renamed,
            idle_matchers: Mutex::default(),
            named_plans: None,
            changes,
            flag: EngineFlag::new(&schema.engine, &columns),
            columns,
            unsupported,
            required,
            received_at,
            supplied,
            meta,
        })
    }

    /// The names of the fields that fill columns.
    pub fn fields(&self) -> Vec<String> {
        self.fields.clone()
    }

    /// Whether a statement may list this name, although no column has it: it is an alias, is ignored,
    /// was renamed, or may get a column.
    pub fn expects_field(&self, name: &str) -> bool {
        matches!(self.unknown, UnknownPolicy::AddColumn(_))
            || self.aliases.iter().any(|alias| alias == name)
            || self.paths.unfilled.use_of(name) != FieldUse::Unknown
    }

    /// The columns that can be encoded, in the table's order.
    pub fn columns(&self) -> &[Planned] {
        &self.columns
    }

    /// The columns that have a JSON in their type, at any depth.
    pub fn json_columns(&self) -> impl Iterator<Item = &TableColumn> {
        self.columns_holding(|value_type| matches!(value_type, Type::Json(_)))
    }

    /// The columns that have such a type in theirs, at any depth.
    pub fn columns_holding(
        &self,
        is_meant: fn(&Type) -> bool,
    ) -> impl Iterator<Item = &TableColumn> {
        let columns = self.columns.iter().filter(move |column| column.plain.holds(&is_meant));
        columns.map(|column| &column.table_column)
    }

    /// The arrays of each flattened Nested column, as indexes into [`Self::columns`].
    pub fn nests(&self) -> &[Vec<usize>] {
        &self.nests
    }

    pub fn is_changelog(&self) -> bool {
        self.changes.is_some()
    }

    /// The columns that take a name which `pod` lacks.
    pub fn columns_unnamed_by(&self, pod: &AcceptingPod) -> impl Iterator<Item = &TableColumn> {
        let unnamed = self.supplied.iter().filter(|(_, name)| name.value(pod) == Scalar::Null);
        unnamed.map(|(column, _)| &self.columns[*column].table_column)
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

/// Each list with its dotted path, if the column is a Nested that is not flattened.
fn nested_lists(path: &str, column: usize, columns: &[Planned]) -> Vec<(String, NestedList)> {
    let Type::Nested(elements) = Type::parse(&columns[column].table_column.type_name) else {
        return Vec::new();
    };
    let names = elements.into_iter().filter_map(|element| element.name);
    names.map(|name| (format!("{path}.{name}"), NestedList { column, element: name })).collect()
}

fn may_be_tuple(value_type: &Type) -> bool {
    matches!(value_type, Type::Tuple(_) | Type::Nested(_) | Type::Dynamic { .. })
}

/// Groups the arrays by Nested column. ClickHouse treats any arrays whose names agree up to the
/// first dot as one Nested column.
fn nests(columns: &[Planned]) -> Vec<Vec<usize>> {
    let mut nests = BTreeMap::<_, Vec<_>>::new();
    for (index, column) in columns.iter().enumerate() {
        if let (Type::Array(_), Some((nest, _))) =
            (&column.plain, column.table_column.name.split_once('.'))
        {
            nests.entry(nest).or_default().push(index);
        }
    }
    nests.into_values().filter(|arrays| arrays.len() > 1).collect()
}
