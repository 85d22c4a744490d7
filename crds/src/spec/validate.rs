//! The rules that a spec keeps, in a cluster or outside one.

use std::collections::HashSet;

use url::Url;

use super::{ClickHouse, SecretRef, SinkSpec, Table};

/// A field that breaks a rule, and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("spec.{field}: {fix}")]
pub struct Invalid {
    field: String,
    fix: String,
}

fn require(holds: bool, field: &str, fix: &str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid { field: field.into(), fix: fix.into() }) }
}

impl SinkSpec {
    /// Finds the first field that breaks a rule.
    pub fn validate(&self) -> Result<(), Invalid> {
        server(&self.clickhouse)?;
        require(!self.tables.is_empty(), "tables", "name at least one table")?;
        names("tables", self.tables.iter().map(|table| &table.name))?;
        self.tables.iter().enumerate().try_for_each(|(index, table)| columns(index, table))?;

        for (field, positive) in [
            ("clickhouse.connectTimeout", !self.clickhouse.connect_timeout.0.is_zero()),
            ("clickhouse.readTimeout", !self.clickhouse.read_timeout.0.is_zero()),
            ("batch.maxRows", self.batch.max_rows > 0),
            ("batch.maxBytes", self.batch.max_bytes.0 > 0),
            ("workers", self.workers > 0),
            ("retry.baseDelay", !self.retry.base_delay.0.is_zero()),
            ("retry.maxDelay", !self.retry.max_delay.0.is_zero()),
            ("spill.size", self.spill.size.0 > 0),
            ("deadLetters.retention", !self.dead_letters.retention.0.is_zero()),
            ("ingest.port", self.ingest.port > 0),
            ("ingest.adminPort", self.ingest.admin_port > 0),
            ("ingest.maxRequestBytes", self.ingest.max_request_bytes.0 > 0),
            ("ingest.maxRecordBytes", self.ingest.max_record_bytes.0 > 0),
        ] {
            require(positive, field, "set it above zero")?;
        }
        require(self.workers <= 64, "workers", "set it to 64 or fewer")?;
        let ingest = &self.ingest;
        require(ingest.port != ingest.admin_port, "ingest.adminPort", "must differ from port")?;
        require(
            !(ingest.anonymous && ingest.token_secret_ref.is_some()),
            "ingest.anonymous",
            "remove either it or tokenSecretRef",
        )?;
        if let Some(name) = &self.dead_letters.table {
            let own = !name.is_empty() && self.tables.iter().all(|table| table.name != *name);
            require(own, "deadLetters.table", "name a table that is not in spec.tables")?;
        }
        secret("clickhouse.credentialsSecretRef", &self.clickhouse.credentials_secret_ref)?;
        secret("clickhouse.tlsSecretRef", &self.clickhouse.tls_secret_ref)?;
        secret("ingest.tokenSecretRef", &ingest.token_secret_ref)?;
        secret("ingest.tlsSecretRef", &ingest.tls_secret_ref)
    }
}

/// The messages never repeat a URL, which may hold a password.
fn server(server: &ClickHouse) -> Result<(), Invalid> {
    let field = "clickhouse.urls";
    require(server.urls.len() == 1, field, "give exactly one, such as http://clickhouse:8123")?;
    for url in &server.urls {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        require(url.is_some(), field, "give an http or https URL, such as http://clickhouse:8123")?;
        let anonymous = url.iter().all(|url| url.username().is_empty() && url.password().is_none());
        require(anonymous, field, "move the user and password to credentialsSecretRef")?;
        let plain = url.iter().all(|url| url.query().is_none() && url.fragment().is_none());
        require(plain, field, "remove the query; use the fields database and settings")?;
    }
    require(!server.database.is_empty(), "clickhouse.database", "name a database")?;
    for name in server.settings.keys() {
        let word = !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        require(word, "clickhouse.settings", &format!("{name:?} is not the name of a setting"))?;
    }
    Ok(())
}

fn columns(table_index: usize, table: &Table) -> Result<(), Invalid> {
    let list = format!("tables[{table_index}].columns");
    names(&list, table.columns.iter().map(|column| &column.name))?;
    for (index, column) in table.columns.iter().enumerate() {
        let texts =
            [("from", &column.from), ("type", &column.r#type), ("timeFormat", &column.time_format)];
        for (field, text) in texts {
            let field = format!("{list}[{index}].{field}");
            require(text.as_deref() != Some(""), &field, "fill it in or remove it")?;
        }
    }
    Ok(())
}

fn names<'a>(list: &str, names: impl Iterator<Item = &'a String>) -> Result<(), Invalid> {
    let mut seen = HashSet::new();
    for (index, name) in names.enumerate() {
        let field = format!("{list}[{index}].name");
        require(!name.is_empty(), &field, "give a name")?;
        require(seen.insert(name), &field, &format!("{name:?} is listed twice; remove one"))?;
    }
    Ok(())
}

/// A Secret's name becomes a directory's, so it must not be a path.
fn secret(field: &str, secret: &Option<SecretRef>) -> Result<(), Invalid> {
    let Some(SecretRef { name }) = secret else { return Ok(()) };
    let label = |label: &str| {
        !label.is_empty() && label.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    require(
        name.len() <= 253 && name.split('.').all(label),
        &format!("{field}.name"),
        "give a Secret's name, made of lower-case letters, digits, '-' and '.'",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const SERVER: &str = "clickhouse: {urls: ['http://clickhouse:8123']}";
    const TABLES: &str = "tables: [{name: events}]";

    fn spec(lines: &[&str]) -> SinkSpec {
        serde_saphyr::from_str(&lines.join("\n")).unwrap()
    }

    #[test]
    fn a_url_and_a_table_are_enough_and_the_rest_are_defaults() {
        let spec = spec(&[SERVER, TABLES, "fromANewerRelease: 1"]);
        assert_eq!(spec.validate(), Ok(()));
        let (clickhouse, tables) = (spec.clickhouse.clone(), spec.tables.clone());
        assert_eq!(spec, SinkSpec { clickhouse, tables, ..SinkSpec::default() });
    }

    #[test]
    fn each_broken_rule_names_its_field() {
        let cases: &[(&[&str], &str)] = &[
            (&["clickhouse: {}", TABLES], "clickhouse.urls: give exactly one"),
            (&["clickhouse: {urls: ['ch:9000']}", TABLES], "clickhouse.urls: give an http"),
            (&["clickhouse: {urls: ['http://u:hunter2@ch']}", TABLES], "clickhouse.urls: move"),
            (
                &["clickhouse: {urls: ['http://ch?password=hunter2']}", TABLES],
                "clickhouse.urls: re",
            ),
            (&["clickhouse: {urls: ['http://ch'], settings: {a&b: 1}}", TABLES], "clickhouse.sett"),
            (&[SERVER, "tables: []"], "tables: name at least one"),
            (&[SERVER, "tables: [{name: a}, {name: a}]"], "tables[1].name: \"a\" is listed twice"),
            (&[SERVER, "tables: [{name: a, columns: [{name: ''}]}]"], "tables[0].columns[0].name"),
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
