//! Who the sink is to ClickHouse, and who may write to the sink.

use chsink_harness::Outcome;

use crate::support::*;

#[test]
fn a_user_who_may_only_insert_is_enough_and_travels_in_headers() {
    let rig = rig("id UInt64");
    log_in(&rig, "inserter", "secret");
    serve(&rig).accept("t?wait=stored", rows(0..3));
    assert_stored(&rig, "t", 0..3);
    for request in rig.proxy.requests() {
        assert_eq!(request.header("x-clickhouse-user"), Some("inserter"));
        assert_eq!(request.header("x-clickhouse-key"), Some("secret"));
        assert!(request.parameters.iter().all(|(_, value)| value != "secret"));
    }
    assert_eq!(rig.proxy.inserts()[0].header("x-clickhouse-database"), Some(rig.database.name()));
}

#[test]
fn credentials_come_from_the_environment_without_a_secret() {
    let rig = rig("id UInt64");
    rig.write("rows.jsonl", rows(0..3));
    let send = |user, password| {
        let mut command = rig.command("send --config sink.json rows.jsonl");
        Outcome::of(command.env("CLICKHOUSE_USER", user).env("CLICKHOUSE_PASSWORD", password))
    };
    let wrong = send("writer", "hunter2").exits(1).text();
    assert_mentions(&wrong, &["password"]);
    assert!(!wrong.contains("hunter2"));
    assert_mentions(&send("reader", "secret").exits(1).stderr, &["INSERT"]);
    assert_eq!(rig.proxy.insert_count(), 0);
    send("writer", "secret").exits(0);
    assert_stored(&rig, "t", 0..3);
}

#[test]
fn a_user_who_may_not_insert_is_found_out_before_any_row_arrives() {
    let rig = rig("id UInt64");
    log_in(&rig, "reader", "secret");
    let server = rig.serve();
    assert_mentions(&await_reason(&server, "GrantMissing"), &["GRANT INSERT"]);
    assert_ne!(server.table("t").schema_valid, Some(true));
}

#[test]
fn a_wrong_password_holds_the_rows_until_its_file_is_rotated() {
    let rig = rig("id UInt64");
    log_in(&rig, "writer", "hunter2");
    let server = rig.serve();
    server.accept("t", rows(0..3));
    await_reason(&server, "AuthenticationFailed");
    assert_accounts(&server, [3, 0, 3, 0, 0]);
    let public = [server.get("/status").body, server.metrics().0, server.log()].concat();
    assert!(!public.contains("hunter2"));

    // The value ends in the newline that `echo` leaves.
    rig.write("secrets/login/clickhouse-password", "secret\n");
    server.flush();
    assert_stored(&rig, "t", 0..3);
    wait_until("the problem clears", || server.table("t").problem.is_none());
}

#[test]
fn nothing_is_sent_as_another_user_while_the_secret_is_missing() {
    let rig = rig("id UInt64");
    rig.configure(json!({"clickhouse": {"credentialsSecretRef": {"name": "login"}}}));
    let server = rig.serve();
    server.accept("t", rows(0..3));
    wait_until("the Secret is named", || server.get("/status").body.contains("SecretMissing"));
    assert_eq!(rig.proxy.requests().len(), 0);
    log_in(&rig, "writer", "secret");
    server.flush();
    assert_stored(&rig, "t", 0..3);
}

fn with_token() -> Rig {
    let rig = rig("id UInt64");
    require_token(&rig, "open-sesame");
    rig
}

#[test]
fn the_ingest_token_is_a_bearer_token_or_a_password() {
    let rig = with_token();
    let server = serve(&rig);
    let post = |id, value| server.post_with("t", &[("authorization", value)], rows(id..id + 1));
    server.post("t", rows(9..10)).is(401).error();
    server.post("unlisted", rows(9..10)).is(401);
    server.try_post("/v1/flush", &[], &[]).unwrap().is(401);
    // The last value is `open-sesame:` in Base64, which gives the token as a user's name.
    for wrong in ["Bearer ", "Bearer open-sesam", "Bearer open-sesame2", "Basic b3Blbi1zZXNhbWU6"] {
        post(9, wrong).is(401);
    }
    post(0, "Bearer open-sesame").is(200);
    // This is `anyone:open-sesame` in Base64.
    post(1, "Basic YW55b25lOm9wZW4tc2VzYW1l").is(200);
    assert_accounts(&server, [2, 2, 0, 0, 0]);
    assert_stored(&rig, "t", 0..2);
}

#[test]
fn a_rotated_token_replaces_the_old_one_and_a_deleted_one_opens_nothing() {
    let rig = with_token();
    let server = serve(&rig);
    let status = |value| server.post_with("t", &[("authorization", value)], "").status;
    rig.write("secrets/token/chsink-token", "rotated");
    wait_until("the new token works", || status("Bearer rotated") == 200);
    assert_eq!(status("Bearer open-sesame"), 401);

    std::fs::remove_dir_all(rig.path("secrets/token")).unwrap();
    wait_until("the Secret is missed", || server.status().config_problem.is_some());
    server.post("t", rows(0..1)).is(401);
}

#[test]
fn an_existing_secret_is_read_by_its_own_keys() {
    let rig = rig("id UInt64");
    rig.write("secrets/theirs/user", "writer");
    let secret = json!({"name": "theirs", "usernameKey": "user", "passwordKey": "pw"});
    rig.configure(json!({"clickhouse": {"credentialsSecretRef": secret}}));
    let server = rig.serve();
    assert_mentions(&await_reason(&server, "SecretMissing"), &["theirs", "key pw"]);
    rig.write("secrets/theirs/pw", "secret");
    server.accept("t", rows(0..3));
    server.flush();
    assert_eq!(rig.proxy.inserts()[0].header("x-clickhouse-user"), Some("writer"));
}

#[test]
fn a_sink_starts_and_spills_with_an_unusable_secret_for_clickhouse() {
    for (key, content, cause) in [
        ("clickhouse-ca.crt", "-----BEGIN CERTIFICATE-----\nMIIB", "no PEM certificate"),
        ("clickhouse-password", "two\nlines", "control character"),
    ] {
        let rig = rig("id UInt64");
        log_in(&rig, "writer", "secret");
        rig.write(&format!("secrets/login/{key}"), content);
        let tls = (key == "clickhouse-ca.crt").then(|| json!({"name": "login"}));
        rig.configure(json!({"clickhouse": {"tlsSecretRef": tls}}));
        let check = rig.run("check --config sink.json --secrets-dir secrets");
        assert_mentions(&check.exits(1).stderr, &[cause]);

        let server = rig.serve();
        server.get("/readyz").is(200);
        server.accept("t", rows(0..3));
        assert_mentions(&await_reason(&server, "InvalidConfig"), &[cause]);
        assert_mentions(&server.status().config_problem.unwrap().message, &[cause]);
        assert_eq!(rig.proxy.requests().len(), 0);

        log_in(&rig, "writer", "secret");
        rig.configure(json!({"clickhouse": {"tlsSecretRef": null}}));
        server.flush();
        assert_stored(&rig, "t", 0..3);
    }
}

#[test]
fn a_sink_starts_and_accepts_nothing_with_an_unusable_secret_for_its_port() {
    for (field, key, cause) in [
        ("tokenSecretRef", "chsink-token", "is empty"),
        ("tlsSecretRef", "tls.crt", "cannot be used"),
    ] {
        let rig = rig("id UInt64");
        for key in [key, "tls.key"] {
            rig.write(&format!("secrets/door/{key}"), "");
        }
        rig.configure(json!({"ingest": {field: {"name": "door"}}}));
        let server = rig.serve();
        server.get("/healthz").is(200);
        server.get("/readyz").is(503);
        let refusal = server.post_with("t", &[("authorization", "Bearer ")], rows(0..1)).is(503);
        assert_mentions(&refusal.error(), &[field, cause]);
        server.try_post("/", &[], b"INSERT INTO t VALUES (1)").unwrap().is(503);
        assert_eq!(server.status().config_problem.unwrap().reason.to_string(), "InvalidConfig");

        server.await_generation(rig.configure(json!({"ingest": {field: null}})));
        server.accept("t?wait=stored", rows(1..2));
        assert_stored(&rig, "t", 1..2);
    }
}
