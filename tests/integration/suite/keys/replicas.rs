//! The replicas of a Standalone sink, as processes on loopback.

use super::*;
use crate::otlp;

/// Replica N listens on 127.0.0.1N, all on one port.
struct Replicas<'a> {
    rig: &'a Rig,
    /// Keeps other tests off the port.
    port: std::net::TcpListener,
}

impl<'a> Replicas<'a> {
    fn new(rig: &'a Rig, count: u32) -> Self {
        rig.configure(json!({"replicas": count}));
        Self { rig, port: std::net::TcpListener::bind("127.0.0.1:0").unwrap() }
    }

    fn start(&self, number: u32) -> Server {
        self.start_as(number, &format!("sink-{number}"))
    }

    fn start_as(&self, number: u32, pod: &str) -> Server {
        let pattern = format!("127.0.0.1#:{}", self.port.local_addr().unwrap().port());
        let mut command = self
            .rig
            .command(&format!("serve --config sink.json --secrets-dir secrets --spill-dir {pod}"));
        command.env("POD_NAME", pod).env("CHSINK_REPLICAS_AT", &pattern);
        Server::start_at(command, &pattern.replace('#', &number.to_string()))
    }
}

fn send(server: &Server, id: u64) -> Reply {
    post_keyed(server, "t", &id.to_string(), rows(id..id + 1))
}

#[test]
fn a_resend_to_any_replica_is_stored_once_and_a_flush_covers_what_was_passed_on() {
    let rig = rig("id UInt64, s String");
    let table = json!({"name": "t", "identicalRequests": "Drop"});
    rig.configure(json!({"tables": [table], "batch": {"maxWait": "1h"}}));
    let replicas = Replicas::new(&rig, 3);
    let servers = [0, 1, 2].map(|number| replicas.start(number));
    for (index, server) in servers.iter().enumerate() {
        for id in 0..20 {
            assert_eq!(is_duplicate(send(server, id)), index > 0);
            let gzip = compress("gzip", rows(100 + id..101 + id).as_bytes());
            server.post_with("t", &[("content-encoding", "gzip")], gzip).is(200);
            let statement = format!("INSERT INTO t (id) VALUES ({})", 200 + id);
            let reply = insert(server, &format!("insert_deduplication_token={id}"), &statement);
            assert!(reply.is(200).headers.contains_key("x-clickhouse-summary"));
        }
        post_keyed(server, "t", "0", rows(9..10)).is(422);
        server.flush();
        assert_stored(&rig, "t", (0..20).chain(100..120).chain(200..220));
    }
    assert!(servers.iter().all(|server| server.status().keys.unwrap().count > 5));

    // This is more than the memory for requests, so it is passed on from the disk.
    let large = wide_rows(1000..23_000);
    for (index, server) in servers.iter().enumerate() {
        assert_eq!(is_duplicate(post_keyed(server, "t", "large", &large)), index > 0);
    }
}

#[test]
fn opentelemetrys_resends_reach_their_owner_whose_reply_comes_back() {
    let rig = rig("Body UInt8");
    rig.configure(json!({"tables": [{"name": "t", "otlp": "Logs", "identicalRequests": "Drop"}]}));
    let replicas = Replicas::new(&rig, 2);
    let servers = [0, 1].map(|number| replicas.start(number));
    servers.iter().for_each(|server| server.await_schema("t"));
    for server in &servers {
        for number in 0..10 {
            let reply = otlp::export_json(server, "logs", otlp::numbered_logs([number, 300]));
            assert_eq!(reply.is(200).json()["partialSuccess"]["rejectedLogRecords"], "1");
        }
        server.flush();
    }
    assert_eq!(rig.database.numbers("SELECT Body FROM t"), Vec::from_iter(0..10));
}

#[test]
fn while_an_owner_is_away_only_its_keys_are_refused() {
    let rig = rig("id UInt64");
    let replicas = Replicas::new(&rig, 2);
    let first = replicas.start(0);
    let refused = |server: &Server| {
        let replies = (0..20).map(|id| send(server, id)).filter(|reply| reply.status != 200);
        let check = |reply: Reply| {
            assert_eq!(reply.headers["retry-after"], "1");
            assert_mentions(&reply.is(503).error(), &["replica 1 owns"]);
        };
        replies.map(check).count()
    };
    let while_down = refused(&first);
    assert!((5..15).contains(&while_down), "{while_down}");
    first.accept("t", rows(20..21));

    let stranger = replicas.start_as(1, "another-7");
    assert_eq!(refused(&first), while_down, "another pod has its address");
    drop(stranger);
    let _second = replicas.start(1);
    assert_eq!(refused(&first), 0);
    first.flush();
    assert_stored(&rig, "t", 0..21);
}

#[test]
fn replicas_reach_one_another_under_tls_and_a_token() {
    let rig = rig("id UInt64");
    require_tls(&rig, "localhost");
    require_token(&rig, "secret");
    let replicas = Replicas::new(&rig, 2);
    for server in &[0, 1].map(|number| replicas.start(number)) {
        for id in 0..6 {
            let mut curl = std::process::Command::new("curl");
            curl.current_dir(rig.path(".")).args(["--fail-with-body", "--cacert", "ca.pem"]);
            curl.args([
                "--noproxy",
                "*",
                "--connect-to",
                &format!("localhost:443:{}", server.ingest),
            ]);
            curl.args(["-u", ":secret", "-H", &format!("Idempotency-Key: {id}")]);
            curl.args(["-d", &rows(id..id + 1), "https://localhost/v1/tables/t?wait=stored"]);
            chsink_harness::Outcome::of(&mut curl).exits(0);
        }
        assert!(server.status().keys.unwrap().count < 6);
    }
    assert_stored(&rig, "t", 0..6);
}
