//! Finding the rows that ClickHouse refuses: each costs only itself, and few inserts.
//!
//! Most cases run twice: with the server examining the rows, and without the grant for that.

use crate::support::*;

/// Loads `body` into the table that `make` makes, first with examinations and then without.
fn both_ways(make: impl Fn() -> Rig, body: &str, check: impl Fn(&Rig, bool)) {
    for is_examined in [true, false] {
        let rig = make();
        if !is_examined {
            deny_examinations(&rig);
        }
        let server = serve(&rig);
        server.accept("t", body);
        server.flush();
        check(&rig, is_examined);
    }
}

/// Rows 0 to 19 with the text `good`, but for row 13.
fn rows_with(good: &str, bad: &str) -> String {
    (0..20)
        .map(|id| json!({"id": id, "s": if id == 13 { bad } else { good }}).to_string())
        .collect()
}

#[track_caller]
fn assert_only_13_is_rejected(rig: &Rig, tables: &[&str], maybe_stored: bool) {
    for table in tables {
        assert_stored(rig, table, (0..20).filter(|id| *id != 13));
    }
    let [letter]: [Value; 1] = letters(rig).try_into().unwrap();
    assert_mentions(letter["record"].as_str().unwrap(), &[r#""id":13"#]);
    assert_eq!(letter["maybeStored"], maybe_stored);
}

#[test]
fn whatever_error_one_row_gives_an_expression_costs_only_that_row() {
    let mut cases = vec![
        ("Array(UInt8) MATERIALIZED s", "[1]", "x"),
        ("UInt8 MATERIALIZED match(s, s)", "a", "("),
        ("UInt8 MATERIALIZED bitTest(1, toUInt8(s))", "0", "99"),
        ("UInt8 DEFAULT toUInt8(s)", "1", "while pushing to view d.v"),
    ];
    if !chsink_harness::is_release_before([25, 5]) {
        cases.push(("JSON MATERIALIZED s", "{}", "Unknown field x"));
    }
    for (column, good, bad) in cases {
        let make = || partitioned_rig(&format!("id UInt64, s String, c {column}"), "id % 2");
        both_ways(make, &rows_with(good, bad), |rig, _| {
            assert_only_13_is_rejected(rig, &["t"], false)
        });
    }
}

#[test]
fn a_row_that_speaks_of_views_or_functions_costs_only_itself() {
    let make = || {
        let rig =
            partitioned_rig("id UInt64, s String, CONSTRAINT short CHECK length(s) < 5", "id % 2");
        rig.database.create_table("target", "id UInt64");
        rig.database.query("CREATE MATERIALIZED VIEW v TO target AS SELECT id FROM t");
        rig
    };
    let text = "while executing 'FUNCTION f(x)': while pushing to view d.v. (A_NAME)";
    both_ways(make, &rows_with("", text), |rig, _| {
        assert_only_13_is_rejected(rig, &["t", "target"], false)
    });
}

#[test]
fn a_row_that_fails_between_two_parts_costs_only_itself() {
    for (columns, engine) in [
        (", INDEX i toUInt8(s) TYPE minmax", "MergeTree ORDER BY id"),
        ("", "MergeTree ORDER BY (id, toUInt8(s))"),
        (", sign Int8 MATERIALIZED if(s = '1', 1, 0)", "CollapsingMergeTree(sign) ORDER BY id"),
    ] {
        let rig = Rig::new(BINARY);
        rig.database.query(&format!(
            "CREATE TABLE t (id UInt64, s String{columns}) ENGINE = {engine} PARTITION BY id % 4 \
             SETTINGS non_replicated_deduplication_window = 100"
        ));
        serve(&rig).accept("t?wait=stored", rows_with("1", "x"));
        assert_only_13_is_rejected(&rig, &["t"], true);
    }
}

#[test]
fn a_row_that_a_view_refuses_costs_only_itself() {
    for (select, check) in [
        ("id, toUInt8(t.s) AS n FROM t", "1"),
        ("id, s AS n FROM t AS source WHERE id >= 0", "1"),
        ("id, length(s) AS n FROM (SELECT * FROM t)", "n = 1"),
    ] {
        let rig = rig("id UInt64, s String");
        rig.database.query("CREATE TABLE near (id UInt64, n UInt8) ENGINE = Null");
        rig.database
            .create_table("far", &format!("id UInt64, n UInt8, CONSTRAINT c CHECK {check}"));
        rig.database.query(&format!("CREATE MATERIALIZED VIEW v TO near AS SELECT {select}"));
        rig.database.query("CREATE MATERIALIZED VIEW w TO far AS SELECT * FROM near");
        serve(&rig).accept("t?wait=stored", rows_with("1", "xx"));
        assert_only_13_is_rejected(&rig, &["far"], true);
        assert_stored(&rig, "t WHERE id != 13", (0..20).filter(|id| *id != 13));
    }
}

#[test]
fn each_of_many_refused_rows_takes_at_most_five_inserts() {
    let is_bad = |id: &u64| id % 97 == 5;
    let make = || rig("id UInt64, CONSTRAINT rare CHECK id % 97 != 5");
    both_ways(make, &rows(0..3000), |rig, is_examined| {
        assert_stored(rig, "t", (0..3000).filter(|id| !is_bad(id)));
        let bad = (0..3000).filter(is_bad).count();
        assert_eq!(letters(rig).len(), bad);
        let most = if is_examined { 2 } else { 5 * bad };
        assert!(rig.proxy.insert_count() <= most, "{}", rig.proxy.insert_count());
    });
}

#[test]
fn a_batch_that_is_refused_throughout_takes_a_few_dozen_inserts_and_skips_no_untried_row() {
    for refusal in ["CONSTRAINT never CHECK id > 1e9", "n UInt8 MATERIALIZED throwIf(id < 1e9)"] {
        let make = || {
            let rig = rig(&format!("id UInt64, {refusal}"));
            rig.configure(json!({"tables": [{"name": "t", "onBadRow": "Skip"}]}));
            rig
        };
        both_ways(make, &rows(0..20_000), |rig, is_examined| {
            assert!(rig.proxy.insert_count() <= 60, "{}", rig.proxy.insert_count());
            assert!(rig.proxy.requests().len() <= 400, "{}", rig.proxy.requests().len());
            let was_each_tried = is_examined && refusal.starts_with("CONSTRAINT");
            let kept = if was_each_tried { 0..=0 } else { 19_800..=20_000 };
            assert!(kept.contains(&letters(rig).len()), "{}", letters(rig).len());
        });
    }
}

#[test]
fn good_rows_after_a_long_run_of_bad_ones_are_stored() {
    let rig = rig("id UInt64, n UInt8 MATERIALIZED throwIf(id < 700)");
    let server = serve(&rig);
    server.accept("t", rows(0..1000));
    server.flush();
    assert_stored(&rig, "t", 700..1000);
    assert_eq!(rig.proxy.insert_count(), 2);
}

#[test]
fn ten_bad_rows_at_the_start_do_not_cost_a_batch_that_has_one_more() {
    let rig = rig("id UInt64, n UInt8 MATERIALIZED throwIf(id < 10 OR id = 4000)");
    deny_examinations(&rig);
    let server = serve(&rig);
    server.accept("t", rows(0..5000));
    server.flush();
    assert_stored(&rig, "t", (10..5000).filter(|id| *id != 4000));
}

#[test]
fn rows_that_jump_over_1000_partitions_make_one_part_each_in_eleven_inserts() {
    let rig = partitioned_rig("id UInt64, p UInt16 MATERIALIZED id % 1000", "p");
    rig.database.query("SYSTEM STOP MERGES t");
    let server = serve(&rig);
    server.accept("t", rows(0..20_000));
    assert_mentions(&await_reason(&server, "RowsRefused"), &["partitions"]);
    server.flush();
    assert_stored(&rig, "t", 0..20_000);
    assert_eq!(
        (rig.proxy.insert_count(), rig.database.query("SELECT uniqExact(_part) FROM t")),
        (11, "1000".into())
    );
    assert_eq!(server.table("t").problem, None);
}

#[test]
fn a_search_says_what_is_going_on_and_which_grant_would_speed_it() {
    let rig = rig("id UInt64, CONSTRAINT unlucky CHECK id != 13");
    let mut inserts = 0;
    rig.proxy.set_rule(move |request| {
        inserts += usize::from(request.is_insert());
        match request {
            _ if request.is_examination() => Some(Fault::Code(497)),
            _ => (request.is_insert() && inserts > 1).then_some(Fault::Hang),
        }
    });
    let server = serve(&rig);
    server.accept("t", rows(0..100));
    wait_until("the search goes on", || rig.proxy.insert_count() == 2);
    let parts = ["VIOLATED_CONSTRAINT", "GRANT CREATE TEMPORARY TABLE"];
    assert_mentions(&await_reason(&server, "RowsRefused"), &parts);
    assert_mentions(&server.log(), &parts);
}

#[test]
fn a_check_that_refuses_a_stored_row_on_its_retry_stores_nothing_twice() {
    for is_examined in [true, false] {
        let rig = Rig::new(BINARY);
        // It stands for the clock, which the test could not move.
        rig.database.query("CREATE TABLE expired (id UInt64) ENGINE = Set");
        let expired = format!("{}.expired", rig.database.name());
        rig.database
            .create_table("t", &format!("id UInt64, CONSTRAINT fresh CHECK id NOT IN {expired}"));
        let server = serve(&rig);
        rig.proxy.fail_inserts(Fault::LostReply);
        server.accept("t", rows(0..20));
        wait_until("an attempt is stored", || rig.database.count("t") == 20);
        drop(server);
        rig.database.query("INSERT INTO expired VALUES (13)");
        if is_examined {
            rig.proxy.heal()
        } else {
            deny_examinations(&rig)
        }
        rig.serve().flush();

        assert_stored(&rig, "t", 0..20);
        let marks =
            Vec::from_iter(letters(&rig).into_iter().map(|letter| letter["maybeStored"] == true));
        assert_eq!(marks, vec![true; if is_examined { 1 } else { 20 }]);
    }
}
