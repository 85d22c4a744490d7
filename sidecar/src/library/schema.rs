//! The columns that an encoder fills.

use chsink_core::encoder::Plan;
use chsink_core::schema::{self, ColumnKind, TableColumn, Type, sql};
use chsink_crds::spec;

use super::{Error, TimeUnit};

/// A table's name, and the columns that an [`Encoder`](crate::Encoder) fills, in order.
///
/// [`Builder::fetch_schema`](crate::Builder::fetch_schema) reads one from a server, with every
/// column that an insert may name.
#[derive(Clone, Debug)]
pub struct Schema {
    /// Quoted.
    pub(super) table: String,
    live: schema::TableSchema,
    units: Vec<(String, TimeUnit)>,
}

impl Schema {
    /// From the names and types of the columns, as `DESCRIBE TABLE` prints them. The database is
    /// the one that the insert's connection uses, and the server's time zone is taken to be UTC.
    pub fn new<N: Into<String>, T: Into<String>>(
        table: &str,
        columns: impl IntoIterator<Item = (N, T)>,
    ) -> Self {
        let column = |(name, type_name): (N, T)| {
            let type_name = type_name.into();
            // It may have a DEFAULT, and then a zero in place of a missing value would be wrong.
            let kind = match Type::parse(&type_name).plain() {
                Type::Nullable(_) => ColumnKind::Plain,
                _ => ColumnKind::Defaulted,
            };
            TableColumn { name: name.into(), type_name, kind }
        };
        let columns = columns.into_iter().map(column).collect();
        Self::of_live(
            sql::identifier(table),
            schema::TableSchema { columns, time_zone: "UTC".into(), engine: Default::default() },
        )
    }

    pub(super) fn of_live(table: String, mut live: schema::TableSchema) -> Self {
        live.columns.retain(|column| column.kind != ColumnKind::Computed);
        Self { table, live, units: Vec::new() }
    }

    /// Keeps only these columns, in this order. The server gives the others their defaults.
    pub fn select(
        mut self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, Error> {
        let selected = names.into_iter().map(|name| self.column(name.as_ref()).cloned());
        self.live.columns = selected.collect::<Result<_, _>>()?;
        self.units.retain(|(name, _)| self.live.columns.iter().any(|column| column.name == *name));
        Ok(self)
    }

    /// Says what the numbers for a date or time column count. Without it they are days for a date,
    /// and for a time whichever unit lands in 1974 to 2200.
    pub fn unit(mut self, column: &str, unit: TimeUnit) -> Result<Self, Error> {
        self.column(column)?;
        self.units.retain(|(name, _)| name != column);
        self.units.push((column.into(), unit));
        Ok(self)
    }

    /// The server's time zone, such as `Europe/Paris`. It applies where neither a column nor a
    /// value names one.
    #[must_use]
    pub fn time_zone(mut self, zone: impl Into<String>) -> Self {
        self.live.time_zone = zone.into();
        self
    }

    /// The name and type of each column.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.live.columns.iter().map(|column| (column.name.as_str(), column.type_name.as_str()))
    }

    fn column(&self, name: &str) -> Result<&TableColumn, Error> {
        self.live.columns.iter().find(|column| column.name == name).ok_or_else(|| {
            let names: Vec<_> = self.columns().map(|(name, _)| sql::shown(name)).collect();
            let (name, names) = (sql::shown(name), names.join(", "));
            Error::Mismatch(format!("expected column {name}, found only {names}"))
        })
    }

    /// Every column is listed in the spec, so that one which cannot be encoded is an error.
    pub(super) fn plan(&self) -> Result<Plan, Error> {
        let mut names = std::collections::HashSet::new();
        if let Some((name, _)) = self.columns().find(|(name, _)| !names.insert(*name)) {
            let name = sql::shown(name);
            return Err(Error::Mismatch(format!("column {name} is listed twice; remove one")));
        }
        if names.is_empty() {
            return Err(Error::Mismatch("the schema has no columns; name at least one".into()));
        }
        let listed = |(name, _): (&str, _)| {
            let unit = self.units.iter().find(|(column, _)| column == name);
            let unit = unit.map(|(_, unit)| unit.in_spec());
            spec::Column { name: name.into(), unit, ..Default::default() }
        };
        let table =
            spec::Table { columns: self.columns().map(listed).collect(), ..Default::default() };
        Plan::compile(&table, &self.live).map_err(|mismatch| Error::Mismatch(mismatch.to_string()))
    }
}
