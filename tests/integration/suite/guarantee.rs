//! The guarantee that is reported is the one that holds.

use chsink_crds::report::{Guarantee, GuaranteeLevel};

use crate::support::*;

const PLAIN: &str = "(id UInt64) ENGINE = MergeTree ORDER BY id";

fn guarantee_of(rig: &Rig) -> Guarantee {
    serve(rig).table("t").guarantee.unwrap()
}

/// What `/status` says of `t`, after making sure that `check` says the same.
#[track_caller]
fn guarantee(rig: &Rig) -> Guarantee {
    let guarantee = guarantee_of(rig);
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

#[test]
fn a_partition_that_may_differ_on_a_retry_is_a_gap_however_it_comes_about() {
    for (columns, is_steady) in [
        ("p Date DEFAULT CURRENT_TIMESTAMP", false),
        ("p Date DEFAULT yesterday()", false),
        ("at DateTime DEFAULT UTCTimestamp(), p Date MATERIALIZED toDate(at)", false),
        (
            "e DateTime EPHEMERAL now(), a DateTime ALIAS now(), at DateTime DEFAULT e, p Date DEFAULT at",
            false,
        ),
        ("p String DEFAULT hostName()", false),
        (
            "at DateTime DEFAULT now(), p Date MATERIALIZED toDate(toDateTime(intDiv(id, 1000)))",
            true,
        ),
    ] {
        if columns.contains("CURRENT_TIMESTAMP") && chsink_harness::is_release_before([26, 3]) {
            continue;
        }
        let guarantee = guarantee_of(&partitioned_rig(&format!("id UInt64, {columns}"), "p"));
        assert_eq!(
            guarantee.level == GuaranteeLevel::Deduplicated,
            is_steady,
            "{columns}: {guarantee:?}"
        );
    }
}

#[test]
fn a_view_passes_on_what_may_differ_on_a_retry() {
    for (select, is_steady) in [
        ("id, today() AS p FROM t", false),
        ("id, toDate(later) AS p FROM (SELECT id, now() AS later FROM t)", false),
        ("id, toDate(at) AS p FROM t", false),
        ("id, p FROM t LEFT JOIN days USING (id)", false),
        ("id FROM t", false),
        ("id, toDate(id) AS p, now() AS seen FROM t WHERE at < now()", true),
    ] {
        let rig = rig("id UInt64, at DateTime DEFAULT now()");
        rig.database.create_table("days", "id UInt64, p Date");
        create_partitioned(&rig, "target", "id UInt64, p Date DEFAULT today(), seen DateTime", "p");
        rig.database.query(&format!("CREATE MATERIALIZED VIEW v TO target AS SELECT {select}"));
        let guarantee = guarantee_of(&rig);
        assert_eq!(
            guarantee.level == GuaranteeLevel::Deduplicated,
            is_steady,
            "{select}: {guarantee:?}"
        );
    }
}

#[test]
fn a_retry_after_the_window_has_moved_on_is_reported() {
    let rig = rig("id UInt64");
    rig.database.query("ALTER TABLE t MODIFY SETTING non_replicated_deduplication_window = 3");
    let server = serve(&rig);
    let late = || server.metrics().sum("chsink_late_retries_total");
    rig.proxy.fail_next_inserts([Fault::LostReply]);
    server.accept("t?wait=stored", rows(0..1));
    assert_eq!((rig.database.count("t"), late()), (1, 0.0));

    rig.proxy.fail_inserts(Fault::Hang.after_running());
    server.accept("t", rows(1..2));
    wait_until("the attempt is stored", || rig.database.count("t") == 2);
    for id in 2..6 {
        rig.database.query(&format!("INSERT INTO t VALUES ({id})"));
    }
    rig.proxy.heal();
    rig.proxy.down();
    rig.proxy.up();
    server.flush();
    assert_stored(&rig, "t", [0, 1, 1, 2, 3, 4, 5]);
    assert_eq!(late(), 1.0);
    assert_mentions(&server.table("t").guarantee.unwrap().reason, &["after the window"]);
}
