//! A database of its own for each test.

use std::time::Duration;

/// The URL of the ClickHouse under test.
pub fn server_url() -> String {
    std::env::var("CHSINK_TEST_CLICKHOUSE").expect(
        "this test needs ClickHouse: use `make test`, or run it under tools/with-clickhouse",
    )
}

/// Whether the ClickHouse under test is older than this release, such as `[25, 5]`.
pub fn is_release_before(release: [u32; 2]) -> bool {
    let under_test = std::env::var("CHSINK_TEST_RELEASE").ok().filter(|name| !name.is_empty());
    under_test
        .is_some_and(|name| name.split('.').map(|part| part.parse::<u32>().unwrap()).lt(release))
}

/// The settings under which an older release lets `sql` use the types that are experimental in it.
fn needed_to_create(sql: &str) -> &'static [&'static str] {
    match sql {
        _ if !sql.starts_with("CREATE TABLE") => &[],
        _ if is_release_before([25, 5]) => &[
            "allow_experimental_variant_type",
            "allow_experimental_dynamic_type",
            "allow_experimental_json_type",
        ],
        _ if is_release_before([25, 8]) => &[],
        _ if is_release_before([26, 3]) => &["allow_experimental_time_time64_type"],
        _ if is_release_before([26, 11]) => &["allow_experimental_nullable_tuple_type"],
        _ => &[],
    }
}

/// An HTTP client that returns every status as a response, and ignores the environment's proxy.
pub fn agent() -> ureq::Agent {
    ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .timeout_global(Some(Duration::from_secs(300)))
        .build()
        .into()
}

/// A new, empty database, dropped with this value. Queries reach the server directly.
pub struct Database {
    url: String,
    name: String,
    agent: ureq::Agent,
}

impl Database {
    /// Creates a database with a random name.
    pub fn create() -> Self {
        Self::create_at(server_url(), &format!("test_{:016x}", fastrand::u64(..)))
    }

    pub(crate) fn create_at(url: String, name: &str) -> Self {
        let database = Self { url, name: name.into(), agent: agent() };
        database.call("default", &format!("CREATE DATABASE {}", database.name), &[]).unwrap();
        database
    }

    /// The database's name, which needs no quoting.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Creates a MergeTree table that deduplicates retried inserts.
    #[track_caller]
    pub fn create_table(&self, name: &str, columns: &str) {
        self.query(&format!(
            "CREATE TABLE {name} ({columns}) ENGINE = MergeTree ORDER BY tuple() \
             SETTINGS non_replicated_deduplication_window = 10000"
        ));
    }

    /// Runs a statement, and returns its TabSeparated result or the server's error.
    pub fn try_query(&self, sql: &str) -> Result<String, String> {
        self.call(&self.name, sql, &[]).map(|text| String::from_utf8_lossy(&text).into())
    }

    /// Runs a statement, and returns its TabSeparated result without the last newline.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        let text = self.send(sql, &[]);
        text.strip_suffix('\n').unwrap_or(&text).into()
    }

    /// Runs a query, and returns its rows sorted as text.
    #[track_caller]
    pub fn sorted(&self, sql: &str) -> Vec<String> {
        let mut rows: Vec<_> = self.send(sql, &[]).lines().map(String::from).collect();
        rows.sort();
        rows
    }

    /// Runs a query of one unsigned column, and returns its values in ascending order.
    #[track_caller]
    pub fn numbers(&self, sql: &str) -> Vec<u64> {
        let mut rows: Vec<_> = self.send(sql, &[]).lines().map(|n| n.parse().unwrap()).collect();
        rows.sort_unstable();
        rows
    }

    /// Counts the rows of `from`, a table with an optional WHERE.
    #[track_caller]
    pub fn count(&self, from: &str) -> u64 {
        self.query(&format!("SELECT count() FROM {from}")).parse().unwrap()
    }

    /// Runs a statement that takes data, such as `INSERT INTO t FORMAT JSONEachRow`.
    #[track_caller]
    pub fn send(&self, sql: &str, data: &[u8]) -> String {
        String::from_utf8_lossy(&self.send_for_bytes(sql, data)).into()
    }

    /// Runs a query that names a binary format, and returns its result.
    #[track_caller]
    pub fn bytes(&self, sql: &str) -> Vec<u8> {
        self.send_for_bytes(sql, &[])
    }

    #[track_caller]
    fn send_for_bytes(&self, sql: &str, data: &[u8]) -> Vec<u8> {
        match self.call(&self.name, sql, data) {
            Ok(bytes) => bytes,
            Err(error) => panic!("{sql}\n{error}"),
        }
    }

    fn call(&self, database: &str, sql: &str, data: &[u8]) -> Result<Vec<u8>, String> {
        let request = self.agent.post(format!("{}/", self.url));
        let request = request.query("database", database).query("http_wait_end_of_query", "1");
        let request = request.query_pairs(needed_to_create(sql).iter().map(|name| (*name, "1")));
        let response = if data.is_empty() {
            request.send(sql)
        } else {
            request.query("query", sql).send(data)
        };
        let mut response = response.map_err(|error| error.to_string())?;
        let body = response.body_mut().with_config().read_to_vec();
        let body = body.map_err(|error| error.to_string())?;
        if response.status().is_success() {
            Ok(body)
        } else {
            Err(String::from_utf8_lossy(&body).into())
        }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // A failure here must not hide the test's own.
        let _ = self.call("default", &format!("DROP DATABASE IF EXISTS {} SYNC", self.name), &[]);
    }
}
