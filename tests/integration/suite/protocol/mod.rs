//! ClickHouse's own protocol. Most tests send the same request to ClickHouse and to chsink, and
//! compare.

mod clients;
mod drivers;
mod formats;
mod forward;
mod questions;
mod refusals;

use chsink_harness::{Database, Reply, agent, server_url};

use crate::support::*;

/// The password of ClickHouse's user `writer`, and so the token of a sink that stands in for it.
const PASSWORD: &str = "secret";

/// Where a client sends its requests.
#[derive(Clone)]
struct Address {
    url: String,
    database: String,
}

impl Address {
    fn of_sink(rig: &Rig, server: &Server) -> Self {
        Self { url: format!("http://{}", server.ingest), database: rig.database.name().into() }
    }

    fn of_clickhouse(database: &Database) -> Self {
        Self { url: server_url(), database: database.name().into() }
    }

    /// Posts a request, and returns the reply and its body as bytes.
    fn send(
        &self,
        parameters: &[(&str, &str)],
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> (Reply, Vec<u8>) {
        let request = agent().post(format!("{}/", self.url)).query("database", &self.database);
        let request = request.query_pairs(parameters.iter().copied());
        let request = headers.iter().fold(request, |request, &(k, v)| request.header(k, v));
        let (head, mut body) = request.send(body).unwrap().into_parts();
        let bytes = body.with_config().read_to_vec().unwrap();
        let body = String::from_utf8_lossy(&bytes).into();
        (Reply { status: head.status.as_u16(), headers: head.headers, body }, bytes)
    }

    /// Sends a statement in the URL.
    fn insert(&self, statement: &str, data: impl AsRef<[u8]>) -> Reply {
        self.send(&[("query", statement)], &[], data.as_ref()).0
    }

    /// Sends a statement as the body.
    fn run(&self, statement: &str) -> Reply {
        self.send(&[], &[], statement.as_bytes()).0
    }

    #[track_caller]
    fn bytes(&self, select: &str) -> Vec<u8> {
        let (reply, bytes) = self.send(&[], &[], select.as_bytes());
        reply.is(200);
        bytes
    }
}

/// Two tables `t` of the same columns: one behind a sink, and one that is written directly.
struct Twins {
    rig: Rig,
    server: Server,
    direct: Database,
}

impl Twins {
    fn new(columns: &str) -> Self {
        Self::of(rig(columns), columns)
    }

    fn with_token(columns: &str) -> Self {
        let rig = rig(columns);
        require_token(&rig, PASSWORD);
        Self::of(rig, columns)
    }

    fn of(rig: Rig, columns: &str) -> Self {
        let direct = Database::create();
        direct.create_table("t", columns);
        Self { server: serve(&rig), rig, direct }
    }

    fn addresses(&self) -> [Address; 2] {
        [Address::of_clickhouse(&self.direct), Address::of_sink(&self.rig, &self.server)]
    }

    /// Asserts that both tables hold the same `rows` rows, and empties them. `more` is added to the
    /// `SELECT *` that compares them.
    #[track_caller]
    fn assert_same(&self, what: &str, rows: u64, more: &str) {
        wait_until("no row waits", || self.server.metrics().sum("chsink_rows_waiting") == 0.0);
        assert_eq!(letters(&self.rig).first(), None, "{what}");
        let tables = [&self.direct, &self.rig.database];
        assert_eq!(tables.map(|table| table.count("t")), [rows; 2], "{what}");
        let select = format!("SELECT *{more} FROM t ORDER BY id FORMAT Vertical");
        let [direct, ours] = tables.map(|table| Address::of_clickhouse(table).bytes(&select));
        let lines = |text: &[u8]| -> Vec<_> {
            text.split(|byte| *byte == b'\n').map(|line| line.escape_ascii().to_string()).collect()
        };
        let direct = lines(&direct);
        let ours = lines(&ours);
        let different = direct.iter().zip(&ours).filter(|(direct, ours)| direct != ours);
        let different: Vec<_> = different.take(10).collect();
        assert!(different.is_empty(), "{what}: ClickHouse's, then ours:\n{different:#?}");
        assert_eq!(direct.len(), ours.len(), "{what}");
        for table in tables {
            table.query("TRUNCATE TABLE t");
        }
    }
}

/// Starts the rig's sink, and returns it with its address.
fn sink(rig: &Rig) -> (Server, Address) {
    let server = serve(rig);
    let address = Address::of_sink(rig, &server);
    (server, address)
}

/// Asserts that a reply is ClickHouse's form of an error.
#[track_caller]
fn assert_exception(reply: Reply, status: u16, code: u16, parts: &[&str]) {
    let reply = reply.is(status);
    assert!(reply.body.starts_with(&format!("Code: {code}. DB::Exception: ")), "{}", reply.body);
    assert_eq!(reply.headers["x-clickhouse-exception-code"], code.to_string());
    assert_eq!(reply.headers.contains_key("retry-after"), status == 503);
    assert_mentions(&reply.body, parts);
}
