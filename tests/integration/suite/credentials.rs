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
    rig.write("secrets/door/chsink-token", "open-sesame");
    rig.configure(json!({"ingest": {"tokenSecretRef": {"name": "door"}}}));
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
    rig.write("secrets/door/chsink-token", "rotated");
    wait_until("the new token works", || status("Bearer rotated") == 200);
    assert_eq!(status("Bearer open-sesame"), 401);

    std::fs::remove_dir_all(rig.path("secrets/door")).unwrap();
    wait_until("the Secret is missed", || server.status().config_problem.is_some());
    server.post("t", rows(0..1)).is(401);
}
