//! The columns that an encoder fills.

use std::collections::HashSet;

use chsink_core::encoder::Plan;
use chsink_core::schema::{ColumnKind, TableColumn, TableSchema, Type, sql};
use chsink_crds::spec;

use super::{Error, TimeUnit};

/// A table's name, and the columns that an [`Encoder`](crate::Encoder) fills, in order.
///
/// [`Builder::fetch_schema`](crate::Builder::fetch_schema) reads one from a server, with every
/// column that an insert may name.
#[derive(Clone, Debug)]
pub struct Schema {
    /// The table's name, quoted for SQL.
    pub(super) table: String,
    definition: TableSchema,
    /// The units given to [`Self::unit`], by column name.
    units: Vec<(String, TimeUnit)>,
}

impl Schema {
    /// Makes a schema from the names and types of the columns, as `DESCRIBE TABLE` prints them. The
    /// database is the one that the insert's connection uses, and the server's time zone is taken
    /// to be UTC.
    pub fn new<N: Into<String>, T: Into<String>>(
        table: &str,
        columns: impl IntoIterator<Item = (N, T)>,
    ) -> Self {
        let column = |(name, type_name): (N, T)| {
            let type_name = type_name.into();
            // A column that is not Nullable may have a DEFAULT, and then a zero in place of a
            // missing value would be wrong.
            let kind = match Type::parse(&type_name).plain() {
                Type::Nullable(_) => ColumnKind::Plain,
                _ => ColumnKind::Defaulted,
            };
            TableColumn { name: name.into(), type_name, kind }
        };
        let columns = columns.into_iter().map(column).collect();
        let definition = TableSchema { columns, ..TableSchema::of(&[]) };
        Self::of_table_schema(sql::identifier(table), definition)
    }

    /// Keeps the columns of `definition` that an insert may name. `table` must be quoted already.
    pub(super) fn of_table_schema(table: String, mut definition: TableSchema) -> Self {
        definition.columns.retain(|column| column.kind != ColumnKind::Computed);
        Self { table, definition, units: Vec::new() }
    }

    /// Keeps only these columns, in this order. The server gives the others their defaults.
    pub fn select(
        mut self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, Error> {
        let selected = names.into_iter().map(|name| self.column(name.as_ref()).cloned());
        self.definition.columns = selected.collect::<Result<_, _>>()?;
        self.units
            .retain(|(name, _)| self.definition.columns.iter().any(|column| column.name == *name));
        Ok(self)
    }

    /// Sets the unit of the numbers given for a date or time column. By default a date's numbers
    /// are days, and a time's are in whichever unit puts them between 1974 and 2200.
    pub fn unit(mut self, column: &str, unit: TimeUnit) -> Result<Self, Error> {
        self.column(column)?;
        self.units.retain(|(name, _)| name != column);
        self.units.push((column.into(), unit));
        Ok(self)
    }

    /// Sets the server's time zone, such as `Europe/Paris`. It applies where neither the column nor
    /// the value names a zone.
    #[must_use]
    pub fn time_zone(mut self, zone: impl Into<String>) -> Self {
        self.definition.time_zone = zone.into();
        self
    }

    /// The name and type of each column.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.definition
            .columns
            .iter()
            .map(|column| (column.name.as_str(), column.type_name.as_str()))
    }

    fn column(&self, name: &str) -> Result<&TableColumn, Error> {
        self.definition.column(name).ok_or_else(|| {
            let names: Vec<_> = self.columns().map(|(name, _)| sql::shown(name)).collect();
            let names = names.join(", ");
            let name = sql::shown(name);
            Error::Mismatch(format!("expected column {name}, found only {names}"))
        })
    }

    /// Compiles the columns for an encoder.
    pub(super) fn plan(&self) -> Result<Plan, Error> {
        let mut names = HashSet::new();
        if let Some((name, _)) = self.columns().find(|(name, _)| !names.insert(*name)) {
            let name = sql::shown(name);
            return Err(Error::Mismatch(format!("column {name} is listed twice; remove one")));
        }
        if names.is_empty() {
            return Err(Error::Mismatch("the schema has no columns; name at least one".into()));
        }
        // The spec lists every column, so that a column which cannot be encoded is an error.
        let column_spec = |(name, _): (&str, _)| {
            let unit = self.units.iter().find(|(column, _)| column == name);
            let unit = unit.map(|(_, unit)| unit.in_spec());
            spec::Column { name: name.into(), unit, ..Default::default() }
        };
        let table = spec::Table {
            columns: self.columns().map(column_spec).collect(),
            ..Default::default()
        };
        Plan::compile(&table, &self.definition)
            .map_err(|mismatch| Error::Mismatch(mismatch.to_string()))
    }
}
