//! The guarantee that is reported is the one that holds.

use chsink_crds::report::{Guarantee, GuaranteeLevel};

use crate::support::*;

const PLAIN: &str = "(id UInt64) ENGINE = MergeTree ORDER BY id";

/// What `/status` says of `t`, after making sure that `check` says the same.
#[track_caller]
fn guarantee(rig: &Rig) -> Guarantee {
    let guarantee = serve(rig).table("t").guarantee.unwrap();
    let check = rig.run("check --config sink.json --secrets-dir secrets").exits(0);
    assert_mentions(&check.stdout, &[&format!("{:?}", guarantee.level)]);
    for fix in fixes(&guarantee) {
        assert_mentions(&check.stdout, &[fix]);
    }
    guarantee
}

/// The statements that a reason suggests, each from `ALTER TABLE` to the end of its number.
fn fixes(guarantee: &Guarantee) -> impl Iterator<Item = &str> {
    guarantee.reason.match_indices("ALTER TABLE").map(|(start, _)| {
        let text = &guarantee.reason[start..];
        let value = text.split_once("= ").unwrap().1;
        text.strip_suffix(value.trim_start_matches(|c: char| c.is_ascii_digit())).unwrap()
    })
}

/// Runs the suggested statements, and shows that a lost reply then duplicates nothing in `tables`.
#[track_caller]
fn assert_the_fix_works(rig: &Rig, tables: &[&str]) {
    let before = guarantee(rig);
    assert_eq!(before.level, GuaranteeLevel::AtLeastOnce, "{}", before.reason);
    for fix in fixes(&before) {
        rig.database.query(fix);
    }
    let after = guarantee(rig);
    assert_eq!(after.level, GuaranteeLevel::Deduplicated, "{}\n{}", before.reason, after.reason);
    rig.proxy.fail_next_inserts([Fault::LostReply]);
    serve(rig).accept("t?wait=stored", rows(0..3));
    for table in tables.iter() {
        assert_stored(rig, table, 0..3);
    }
}

#[test]
fn a_table_without_a_window_is_at_least_once_until_its_fix_is_run() {
    let rig = Rig::new(BINARY);
    rig.database.query(&format!("CREATE TABLE t {PLAIN}"));
    rig.proxy.fail_next_inserts([Fault::LostReply]);
    serve(&rig).accept("t?wait=stored", rows(7..8));
    assert_stored(&rig, "t", [7, 7]);
    rig.database.query("TRUNCATE t");
    assert_the_fix_works(&rig, &["t"]);
}

#[test]
fn every_target_down_a_chain_of_views_needs_its_own_window() {
    let rig = rig("id UInt64");
    for (from, to) in [("t", "near"), ("near", "far")] {
        rig.database.query(&format!("CREATE TABLE {to} {PLAIN}"));
        rig.database
            .query(&format!("CREATE MATERIALIZED VIEW to_{to} TO {to} AS SELECT id FROM {from}"));
    }
    assert_the_fix_works(&rig, &["t", "near", "far"]);
}

#[test]
fn a_view_with_a_table_of_its_own_needs_a_window_too() {
    let rig = rig("id UInt64");
    rig.database
        .query("CREATE MATERIALIZED VIEW v ENGINE = MergeTree ORDER BY id AS SELECT id FROM t");
    assert_the_fix_works(&rig, &["t", "v"]);
}

#[test]
fn a_null_table_is_as_good_as_its_views_targets() {
    let rig = Rig::new(BINARY);
    rig.database.query("CREATE TABLE t (id UInt64) ENGINE = Null");
    rig.database.query(&format!("CREATE TABLE target {PLAIN}"));
    rig.database.query("CREATE MATERIALIZED VIEW v TO target AS SELECT id FROM t");
    assert_the_fix_works(&rig, &["target"]);
}

#[test]
fn a_user_who_may_only_insert_still_learns_the_guarantee() {
    let rig = Rig::new(BINARY);
    rig.database.query(&format!("CREATE TABLE t {PLAIN}"));
    log_in(&rig, "inserter", "secret");
    assert_the_fix_works(&rig, &["t"]);
}

#[test]
fn engines_that_ignore_the_token_are_at_least_once() {
    for (engine, mention) in [
        ("Buffer(currentDatabase(), behind, 1, 10, 100, 1000, 10000, 100000, 1000000)", "Buffer"),
        ("Distributed(test, currentDatabase(), behind, rand())", "Distributed"),
        ("Memory", "Memory"),
    ] {
        let rig = Rig::new(BINARY);
        rig.database.create_table("behind", "id UInt64");
        rig.database.query(&format!("CREATE TABLE t (id UInt64) ENGINE = {engine}"));
        let guarantee = guarantee(&rig);
        assert_eq!(guarantee.level, GuaranteeLevel::AtLeastOnce, "{engine}");
        assert_mentions(&guarantee.reason, &[mention]);
    }
}
