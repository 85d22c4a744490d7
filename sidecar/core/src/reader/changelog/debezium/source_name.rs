//! The name of a source table, and the tables of the spec that it fills.

use chsink_crds::spec::Table;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceName {
    pub database: Option<String>,
    pub schema: Option<String>,
    /// For MongoDB, the collection.
    pub table: Option<String>,
}

fn joined(parts: &[&Option<String>]) -> String {
    let parts = parts.iter().filter_map(|part| part.as_deref().filter(|it| !it.is_empty()));
    Vec::from_iter(parts).join(".")
}

fn sources(table: &Table) -> &[String] {
    table.changelog.as_ref().map_or(&[], |changelog| &changelog.sources)
}

/// Whether `pattern` is `name`, with any text in place of each `*`.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let within = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    let find =
        |text| middle.split('*').try_fold(text, |text: &str, it| Some(text.split_once(it)?.1));
    within.and_then(find).is_some()
}

impl SourceName {
    /// The name that [`Self::shown_among`] gave.
    pub fn parse(shown: &str) -> Self {
        let mut parts = shown.rsplitn(3, '.').map(String::from);
        Self { table: parts.next(), schema: parts.next(), database: parts.next() }
    }

    pub fn full(&self) -> String {
        joined(&[&self.database, &self.schema, &self.table])
    }

    /// The name for a person: the table's own, unless the spec tells sources apart.
    pub fn shown_among(&self, tables: &[Table]) -> String {
        let is_bare = tables.iter().all(|table| sources(table).is_empty());
        if is_bare { joined(&[&self.table]) } else { self.full() }
    }

    pub fn is_among(&self, patterns: &[String]) -> bool {
        let Self { database, schema, table } = self;
        let names = [joined(&[schema, table]), joined(&[database, table]), self.full()];
        patterns.iter().any(|pattern| names.iter().any(|name| matches(pattern, name)))
    }

    /// The tables whose `sources` have this one. If none has, the one of its name that lists none.
    pub fn destinations<'a>(&self, tables: &'a [Table]) -> Vec<&'a str> {
        let chosen = |is_chosen: &dyn Fn(&Table) -> bool| {
            let tables = tables.iter().filter(|table| table.is_debezium() && is_chosen(table));
            Vec::from_iter(tables.map(|table| table.name.as_str()))
        };
        let listing = chosen(&|table| self.is_among(sources(table)));
        if !listing.is_empty() {
            return listing;
        }
        chosen(&|table| sources(table).is_empty() && self.table.as_ref() == Some(&table.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_fills_the_tables_that_list_it_or_else_its_namesake() {
        let tables: Vec<Table> = serde_saphyr::from_str(
            "[{name: orders, changelog: {format: Debezium}},
              {name: eu, changelog: {format: Debezium, sources: [eu.orders]}},
              {name: users, changelog: {format: Debezium, sources: ['shop*.users', 'e*u*.*s']}},
              {name: plain}]",
        )
        .unwrap();
        for (source, expected) in [
            ("db.public.orders", &["orders"][..]),
            ("db.eu.orders", &["eu", "users"]),
            ("eu.public.orders", &["eu", "users"]),
            ("shop.users", &["users"]),
            ("shop_2.public.users", &["users"]),
            ("shop.users_old", &[]),
            ("crm.users", &[]),
            ("db.plain", &[]),
        ] {
            assert_eq!(SourceName::parse(source).destinations(&tables), expected, "{source}");
        }
    }
}
