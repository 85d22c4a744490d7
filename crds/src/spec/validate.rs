//! Checks the rules that every spec must keep, in a cluster or outside one.

use std::collections::HashSet;

use url::{ParseError, Url};

use super::{ClickHouse, SecretKey, ShardKey, SinkSpec, Table, UnknownFields};
use crate::pins;

/// The spill names a row's shard in one byte. This limit and [`MAX_REPLICAS`] also bound the cost
/// of the CRD's rules, which the API server restricts.
pub(crate) const MAX_SHARDS: usize = 128;
/// The addresses of one shard, or of a server without shards.
pub(crate) const MAX_REPLICAS: usize = 16;
pub(crate) const MAX_WEIGHT: u32 = 1_000_000;
pub(crate) const MAX_WORKERS: u32 = 64;

/// A field that breaks a rule, and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("spec.{field}: {fix}")]
pub struct Invalid {
    field: String,
    fix: String,
}

/// Fails, with the `field` and its `fix`, unless the rule `holds`.
pub fn require(holds: bool, field: &str, fix: &str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid { field: field.into(), fix: fix.into() }) }
}

impl SinkSpec {
    /// Finds the first field that breaks a rule.
    pub fn validate(&self) -> Result<(), Invalid> {
        check_clickhouse(&self.clickhouse)?;
        require(!self.tables.is_empty(), "tables", "name at least one table")?;
        check_unique_names("tables", self.tables.iter().map(|table| &table.name))?;
        for (index, table) in self.tables.iter().enumerate() {
            let has_database = table.database.as_deref() != Some("");
            require(has_database, &format!("tables[{index}].database"), "fill it in or remove it")?;
            check_records_at(index, table)?;
            check_otlp(index, &self.tables)?;
            check_columns(index, table)?;
            check_unknown_fields(index, table)?;
        }
        for (index, table) in self.tables.iter().enumerate() {
            check_shard_by(&format!("tables[{index}].shardBy"), table, &self.clickhouse)?;
        }
        check_changelogs(self)?;
        check_above_zero(self)?;

        let fix = format!("set it to {MAX_WORKERS} or fewer");
        require(self.workers <= MAX_WORKERS, "workers", &fix)?;
        let ingest = &self.ingest;
        require(ingest.port != ingest.admin_port, "ingest.adminPort", "must differ from port")?;
        require(
            !(ingest.anonymous && ingest.token_secret_ref.is_some()),
            "ingest.anonymous",
            "remove either it or tokenSecretRef",
        )?;
        if let Some(name) = &self.dead_letters.table {
            let is_separate =
                !name.is_empty() && self.tables.iter().all(|table| table.name != *name);
            require(is_separate, "deadLetters.table", "name a table that is not in spec.tables")?;
        }
        self.secret_keys().try_for_each(check_secret_key)
    }
}

fn check_above_zero(spec: &SinkSpec) -> Result<(), Invalid> {
    for (field, positive) in [
        ("clickhouse.connectTimeout", !spec.clickhouse.connect_timeout.0.is_zero()),
        ("clickhouse.readTimeout", !spec.clickhouse.read_timeout.0.is_zero()),
        ("batch.maxRows", spec.batch.max_rows > 0),
        ("batch.maxBytes", spec.batch.max_bytes.0 > 0),
        ("batch.maxInsertsPerSecond", spec.batch.max_inserts_per_second.is_none_or(|it| it > 0.0)),
        ("workers", spec.workers > 0),
        ("retry.baseDelay", !spec.retry.base_delay.0.is_zero()),
        ("retry.maxDelay", !spec.retry.max_delay.0.is_zero()),
        ("spill.size", spec.spill.size.0 > 0),
        ("deadLetters.retention", !spec.dead_letters.retention.0.is_zero()),
        ("ingest.port", spec.ingest.port > 0),
        ("ingest.adminPort", spec.ingest.admin_port > 0),
        ("ingest.idempotencyWindow", !spec.ingest.idempotency_window().is_zero()),
        ("ingest.maxRequestBytes", spec.ingest.max_request_bytes.0 > 0),
        ("ingest.maxRecordBytes", spec.ingest.max_record_bytes.0 > 0),
    ] {
        require(positive, field, "set it above zero")?;
    }
    Ok(())
}

fn check_clickhouse(server: &ClickHouse) -> Result<(), Invalid> {
    if server.shards.is_empty() {
        check_urls("clickhouse.urls", &server.urls)?;
    } else {
        require(server.urls.is_empty(), "clickhouse.urls", "remove either it or shards")?;
        check_shards(server)?;
    }
    require(!server.database.is_empty(), "clickhouse.database", "name a database")?;
    for (name, value) in &server.settings {
        let is_word = !name.is_empty()
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        require(is_word, "clickhouse.settings", &format!("{name:?} is not the name of a setting"))?;
        let fix =
            format!("remove {name}; chsink sets it so that no row is lost, repeated or changed");
        require(!pins::refuses(name, &value.0), "clickhouse.settings", &fix)?;
    }
    Ok(())
}

fn check_changelogs(spec: &SinkSpec) -> Result<(), Invalid> {
    for (index, table) in spec.tables.iter().enumerate() {
        let Some(changelog) = &table.changelog else { continue };
        let field = |name| format!("tables[{index}].changelog.{name}");
        for (name, is_set) in [
            ("decimals", changelog.decimals.is_some()),
            ("sources", !changelog.sources.is_empty()),
            ("order", changelog.order.is_some()),
            ("localTimes", changelog.local_times.is_some()),
        ] {
            let fix = "remove it; it is only for the format Debezium";
            require(table.is_debezium() || !is_set, &field(name), fix)?;
        }
        let is_qualified = |source: &String| source.contains(['.', '*']);
        let fix = "write each as schema.table or database.table, such as public.orders or *.orders";
        require(changelog.sources.iter().all(is_qualified), &field("sources"), fix)?;
        let fix = "set it to 1, since only one spill keeps a changelog's changes in order";
        require(spec.replicas <= 1, "replicas", fix)?;
    }
    Ok(())
}

/// The messages never repeat a URL, which may hold a password.
fn check_urls(field: &str, urls: &[String]) -> Result<(), Invalid> {
    require(!urls.is_empty(), field, "give at least one, such as http://clickhouse:8123")?;
    require(urls.len() <= MAX_REPLICAS, field, &format!("give {MAX_REPLICAS} or fewer"))?;
    let mut seen = HashSet::new();
    for url in urls {
        let url = Url::parse(url);
        require(url != Err(ParseError::InvalidPort), field, "give a port from 1 to 65535")?;
        let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let Some(url) = url else {
            let fix = "give an http or https URL, such as http://clickhouse:8123";
            return Err(Invalid { field: field.into(), fix: fix.into() });
        };
        let anonymous = url.username().is_empty() && url.password().is_none();
        let fix = "move the user and password to credentialsSecretRef, or outside a cluster to \
                   CLICKHOUSE_USER and CLICKHOUSE_PASSWORD";
        require(anonymous, field, fix)?;
        let plain = url.query().is_none() && url.fragment().is_none();
        require(plain, field, "remove the query; use the fields database and settings")?;
        require(seen.insert(url), field, "an address is listed twice; remove one")?;
    }
    Ok(())
}

fn check_shards(ClickHouse { shards, .. }: &ClickHouse) -> Result<(), Invalid> {
    let list = "clickhouse.shards";
    require(shards.len() <= MAX_SHARDS, list, &format!("give {MAX_SHARDS} or fewer"))?;
    check_unique_names(list, shards.iter().map(|shard| &shard.name))?;
    for (index, shard) in shards.iter().enumerate() {
        let field = |name| format!("{list}[{index}].{name}");
        // A shard's name becomes part of tokens and of metrics' labels.
        let fix = "use at most 63 letters, digits, '-', '_' and '.'";
        require(is_plain(&shard.name) && shard.name.len() <= 63, &field("name"), fix)?;
        check_urls(&field("urls"), &shard.urls)?;
        let fix = format!("set it to {MAX_WEIGHT} or less");
        require(shard.weight <= MAX_WEIGHT, &field("weight"), &fix)?;
    }
    require(shards.iter().any(|shard| shard.weight > 0), list, "give one a weight above zero")
}

fn check_shard_by(field: &str, table: &Table, server: &ClickHouse) -> Result<(), Invalid> {
    let Some(key) = &table.shard_by else {
        let fix = "set it, so that all changes to a row reach the same shard";
        return require(table.changelog.is_none() || server.shards.len() < 2, field, fix);
    };
    let fix = "remove it, or list clickhouse.shards; a Distributed table has its own key";
    require(!server.shards.is_empty(), field, fix)?;
    key.parse::<ShardKey>().map(drop).map_err(|fix| Invalid { field: field.into(), fix })
}

fn check_otlp(index: usize, tables: &[Table]) -> Result<(), Invalid> {
    let Some(kind) = tables[index].otlp else { return Ok(()) };
    let field = format!("tables[{index}].otlp");
    require(tables[index].changelog.is_none(), &field, "remove it, or the table's changelog")?;
    let fix = format!(
        "an earlier table takes {kind:?}; fill the second from it with a materialized view"
    );
    require(tables[..index].iter().all(|earlier| earlier.otlp != Some(kind)), &field, &fix)
}

fn check_records_at(table_index: usize, table: &Table) -> Result<(), Invalid> {
    let Some(path) = &table.records_at else { return Ok(()) };
    let field = format!("tables[{table_index}].recordsAt");
    require(!path.is_empty(), &field, "give a path such as data.items, or remove it")?;
    require(!table.is_debezium(), &field, "remove it; Debezium's events have their own envelope")
}

fn check_columns(table_index: usize, table: &Table) -> Result<(), Invalid> {
    let list = format!("tables[{table_index}].columns");
    check_unique_names(&list, table.columns.iter().map(|column| &column.name))?;
    for (index, column) in table.columns.iter().enumerate() {
        let texts =
            [("from", &column.from), ("type", &column.r#type), ("timeFormat", &column.time_format)];
        for (field, text) in texts {
            let field = format!("{list}[{index}].{field}");
            require(text.as_deref() != Some(""), &field, "fill it in or remove it")?;
        }
        let field = format!("{list}[{index}].aliases");
        require(!column.aliases.contains(&String::new()), &field, "remove the empty name")?;
        let is_supplied = column.value.is_some()
            || column.from.as_deref() == Some("$received_at")
            || table.unknown_fields_column.as_ref() == Some(&column.name);
        let fix = "remove them; this column takes no field";
        require(column.aliases.is_empty() || !is_supplied, &field, fix)?;
        if let Some(value) = &column.value {
            let field = format!("{list}[{index}].value");
            require(column.from.is_none(), &field, "remove either it or `from`")?;
            let is_scalar = value.is_string() || value.is_number() || value.is_boolean();
            require(is_scalar, &field, "give a text, a number, true or false")?;
        }
    }
    Ok(())
}

fn check_unknown_fields(table_index: usize, table: &Table) -> Result<(), Invalid> {
    let field = |name| format!("tables[{table_index}].{name}");
    for name in &table.ignore_fields {
        require(!name.is_empty(), &field("ignoreFields"), "remove the empty name")?;
        let mut taken = table.columns.iter().flat_map(|it| it.from.iter().chain(&it.aliases));
        let fix = format!("a column takes {name:?}; remove it from one of the two");
        require(taken.all(|path| path != name), &field("ignoreFields"), &fix)?;
    }
    require(table.max_columns() > 0, &field("maxColumns"), "set it above zero")?;
    require(
        table.unknown_fields != UnknownFields::AddColumn || table.unknown_fields_column.is_none(),
        &field("unknownFieldsColumn"),
        "remove it, since AddColumn leaves no field to collect",
    )
}

fn check_unique_names<'a>(
    list: &str,
    names: impl Iterator<Item = &'a String>,
) -> Result<(), Invalid> {
    let mut seen = HashSet::new();
    for (index, name) in names.enumerate() {
        let field = format!("{list}[{index}].name");
        require(!name.is_empty(), &field, "give a name")?;
        require(seen.insert(name), &field, &format!("{name:?} is listed twice; remove one"))?;
    }
    Ok(())
}

/// A Secret's name becomes a directory's and a key's a file's, so neither may be a path.
fn check_secret_key(SecretKey { field, secret, key, chosen_by }: SecretKey) -> Result<(), Invalid> {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    require(
        secret.len() <= 253 && secret.split('.').all(is_label),
        &format!("{field}.name"),
        "give a Secret's name, made of lower-case letters, digits, '-' and '.'",
    )?;
    let Some(chooser) = chosen_by else { return Ok(()) };
    require(
        (1..=253).contains(&key.len()) && is_plain(key) && key != "." && !key.starts_with(".."),
        &format!("{field}.{chooser}"),
        "give a key of the Secret, made of letters, digits, '-', '_' and '.'",
    )
}

fn is_plain(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SERVER: &str = "clickhouse: {urls: ['http://clickhouse:8123']}";
    const SHARDS: &str =
        "clickhouse: {shards: [{name: a, urls: ['http://a']}, {name: b, urls: ['http://b']}]}";
    const TABLES: &str = "tables: [{name: events}]";

    fn spec(lines: &[&str]) -> SinkSpec {
        serde_saphyr::from_str(&lines.join("\n")).unwrap()
    }

    #[test]
    fn a_url_and_a_table_are_enough_and_the_rest_are_defaults() {
        let spec = spec(&[SERVER, TABLES, "fromANewerRelease: 1"]);
        assert_eq!(spec.validate(), Ok(()));
        let clickhouse = spec.clickhouse.clone();
        let tables = spec.tables.clone();
        assert_eq!(spec, SinkSpec { clickhouse, tables, ..SinkSpec::default() });
    }

    #[test]
    fn each_broken_rule_names_its_field() {
        let cases: &[(&[&str], &str)] = &[
            (
                &["clickhouse: {urls: ['http://a'], settings: {async_insert: 1}}", TABLES],
                "clickhouse.settings: remove async_insert",
            ),
            (&["clickhouse: {}", TABLES], "clickhouse.urls: give at least one"),
            (&["clickhouse: {urls: ['http://a', 'http://A:80/']}", TABLES], "clickhouse.urls: an"),
            (
                &["clickhouse: {urls: ['http://a'], shards: [{name: a, urls: []}]}", TABLES],
                "clickhouse.urls: remove either",
            ),
            (
                &["clickhouse: {shards: [{name: a, urls: ['http://u:hunter2@a']}]}", TABLES],
                "clickhouse.shards[0].urls: move",
            ),
            (&["clickhouse: {shards: [{name: a b, urls: []}]}", TABLES], "clickhouse.shards[0].na"),
            (
                &["clickhouse: {shards: [{name: a, urls: ['http://a'], weight: 0}]}", TABLES],
                "clickhouse.shards: give one a weight",
            ),
            (&[SERVER, "tables: [{name: a, shardBy: id}]"], "tables[0].shardBy: remove it, or"),
            (&[SHARDS, "tables: [{name: a, shardBy: rand()}]"], "tables[0].shardBy: remove it:"),
            (&[SHARDS, "tables: [{name: a, changelog: {format: ZSet}}]"], "tables[0].shardBy: set"),
            (&["clickhouse: {urls: ['ch:9000']}", TABLES], "clickhouse.urls: give an http"),
            (&["clickhouse: {urls: ['http://u:hunter2@ch']}", TABLES], "clickhouse.urls: move"),
            (
                &["clickhouse: {urls: ['http://ch?password=hunter2']}", TABLES],
                "clickhouse.urls: re",
            ),
            (&["clickhouse: {urls: ['http://ch'], settings: {a&b: 1}}", TABLES], "clickhouse.sett"),
            (&["clickhouse: {urls: ['http://ch:81233']}", TABLES], "clickhouse.urls: give a port"),
            (
                &["clickhouse: {urls: ['http://a'], tlsSecretRef: {name: a, caKey: ../b}}", TABLES],
                "clickhouse.tlsSecretRef.caKey",
            ),
            (&[SERVER, "tables: [{name: a, database: ''}]"], "tables[0].database"),
            (
                &[SERVER, "tables: [{name: a, columns: [{name: b, from: c, value: d}]}]"],
                "tables[0].columns[0].value: remove",
            ),
            (
                &[SERVER, "tables: [{name: a, columns: [{name: b, value: [c]}]}]"],
                "tables[0].columns[0].value: give",
            ),
            (
                &[SERVER, "tables: [{name: a, columns: [{name: b, value: 1, aliases: [c]}]}]"],
                "tables[0].columns[0].aliases: remove them",
            ),
            (
                &[
                    SERVER,
                    "tables: [{name: a, columns: [{name: b, aliases: [c]}], ignoreFields: [c]}]",
                ],
                "tables[0].ignoreFields: a column takes",
            ),
            (&[SERVER, "tables: [{name: a, maxColumns: 0}]"], "tables[0].maxColumns"),
            (
                &[SERVER, "tables: [{name: a, unknownFields: AddColumn, unknownFieldsColumn: b}]"],
                "tables[0].unknownFieldsColumn",
            ),
            (&[SERVER, TABLES, "batch: {maxInsertsPerSecond: 0}"], "batch.maxInsertsPerSecond"),
            (&[SERVER, "tables: []"], "tables: name at least one"),
            (&[SERVER, "tables: [{name: a}, {name: a}]"], "tables[1].name: \"a\" is listed twice"),
            (&[SERVER, "tables: [{name: a, columns: [{name: ''}]}]"], "tables[0].columns[0].name"),
            (
                &[SERVER, "tables: [{name: a, changelog: {format: ZSet}}]", "replicas: 2"],
                "replicas",
            ),
            (
                &[SERVER, "tables: [{name: a, changelog: {format: ZSet, decimals: Text}}]"],
                "tables[0].changelog.decimals",
            ),
            (&[SERVER, TABLES, "workers: 0"], "workers: set it above zero"),
            (&[SERVER, TABLES, "spill: {size: 0}"], "spill.size"),
            (&[SERVER, TABLES, "ingest: {port: 9124}"], "ingest.adminPort"),
            (&[SERVER, TABLES, "deadLetters: {table: events}"], "deadLetters.table"),
            (&[SERVER, TABLES, "ingest: {tokenSecretRef: {name: ..}}"], "ingest.tokenSecretRef"),
        ];
        for (lines, start) in cases {
            let message = spec(lines).validate().unwrap_err().to_string();
            assert!(message.starts_with(&format!("spec.{start}")), "{message}");
            assert!(!message.contains("hunter2"), "{message}");
        }
    }
}
