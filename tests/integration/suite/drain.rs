//! `chsink drain`.

use chsink_harness::Outcome;

use crate::support::*;

#[track_caller]
fn drain_command(options: &str) -> String {
    format!("drain {SPILL} --secrets-dir secrets --termination-log remains.json {options}")
}

fn drain(rig: &Rig, options: &str) -> Outcome {
    rig.run(&drain_command(options))
}

#[test]
fn it_exits_0_only_when_nothing_waits() {
    let rig = rig("id UInt8");
    leave_backlog(&rig, &[rows(250..257)]);
    rig.proxy.down();
    await_refusal(&rig, &drain_command("--timeout 1s"), "127.0.0.1");
    assert_eq!(remains(&rig).waiting_batches, 1);

    rig.proxy.up();
    drain(&rig, "").exits(0);
    assert_stored(&rig, "t", 250..256);
    assert_eq!((remains(&rig).waiting_batches, remains(&rig).dead_letters), (0, 1));
}

#[test]
fn it_outlasts_more_failures_than_max_retries() {
    let rig = rig("id UInt64");
    leave_backlog(&rig, &[rows(0..3)]);
    rig.proxy.fail_next_inserts(vec![Fault::LostReply; 10]);
    drain(&rig, "").exits(0);
    assert_stored(&rig, "t", 0..3);
}

#[test]
fn an_empty_spill_needs_neither_clickhouse_nor_its_secret() {
    let rig = rig("id UInt64");
    rig.configure(json!({"clickhouse": {"credentialsSecretRef": {"name": "deleted"}}}));
    rig.proxy.down();
    drain(&rig, "").exits(0);
    assert_eq!(remains(&rig).waiting_batches, 0);
}

#[test]
fn a_spill_that_does_not_exist_is_not_called_empty() {
    let rig = rig("id UInt64");
    assert_mentions(
        &rig.run("drain --config sink.json --spill-dir typo").exits(1).stderr,
        &["typo"],
    );
}

#[test]
fn retarget_moves_a_backlog_to_another_table() {
    let rig = rig("id UInt64");
    leave_backlog(&rig, &[rows(0..3)]);
    rig.database.query("RENAME TABLE t TO u");
    rig.configure(json!({"tables": [{"name": "u"}]}));
    drain(&rig, "--timeout 1s").exits(1);
    assert_stored(&rig, "u", []);
    drain(&rig, "--retarget t=u").exits(0);
    assert_stored(&rig, "u", 0..3);
}

#[test]
fn a_drain_without_the_manifest_expires_no_dead_letter() {
    let rig = rig("id UInt64");
    rig.write("spill/old.damaged", "bytes");
    let file = std::fs::File::open(rig.path("spill/old.damaged")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1 << 30)).unwrap();
    rig.run(&format!("drain --url {} --table t --spill-dir spill", rig.proxy.url())).exits(0);
    assert_eq!(rig.spilled("damaged").len(), 1);
    rig.run(&format!("drain {SPILL}")).exits(0);
    assert_eq!(rig.spilled("damaged").len(), 0);
}
