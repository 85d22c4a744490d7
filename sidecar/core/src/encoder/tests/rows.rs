//! Tests of how fields find their columns, and of what a bad row leaves behind.

use super::*;

/// Asserts that `body` gives the same rows as `clean`, and that `rejected` of its records are
/// rejected.
#[track_caller]
fn assert_same_rows(plan: &Arc<Plan>, body: &str, clean: &str, rejected: usize) {
    let (block, findings) = read(plan, body);
    let (expected, clean_findings) = read(plan, clean);
    assert_eq!(findings.rejected.len(), rejected, "{:?}", findings.rejected);
    assert_eq!(clean_findings.rejected, []);
    assert_eq!(bytes(block).escape_ascii().to_string(), bytes(expected).escape_ascii().to_string());
}

#[test]
fn a_bad_row_leaves_nothing_in_any_column() {
    let plan = plan(
        &[("s", "String"), ("m", "Map(UInt8, Array(Nullable(UInt8)))"), ("d", "UInt8 DEFAULT")],
        "",
    );
    let good = r#"{"s":"a","m":{"1":[1,null]}}"#;
    for bad in [
        r#"{"s":"x","d":1,"m":{"2":[3,300]}}"#,
        r#"{"s":"x","m":{"2":[3],"k":[]}}"#,
        r#"{"d":1,"m":{"2":[3,"#,
    ] {
        assert_same_rows(&plan, &format!("{good}\n{bad}\n{good}"), &good.repeat(2), 1);
    }
}

#[test]
fn the_last_duplicate_wins_even_over_a_bad_value() {
    let plan = plan(&[("n", "UInt8"), ("k", "UInt8"), ("o.a", "UInt8")], "");
    assert_same_rows(
        &plan,
        r#"{"n":"x","k":1,"n":2," N ":3,"k":null,"o":{"a":1},"o":{}}"#,
        r#"{"n":2}"#,
        0,
    );
    assert_same_rows(&plan, r#"{"n":1}{"n":2,"n":"x"}{"n":3,"n":null}"#, r#"{"n":1}"#, 2);
}

#[test]
fn a_path_crosses_objects_and_dotted_names_and_may_share_its_field() {
    let columns = [("a", "UInt8"), ("whole", "String"), ("at", "DateTime")];
    let mapped = plan(
        &columns,
        "columns: [{name: a, from: x.y.z}, {name: whole, from: x}, {name: at, from: $received_at}]",
    );
    let (block, findings) = read(&mapped, r#"{"x": {"y.z": 7, "w": 1}, "at": 5}"#);
    assert_eq!(findings.unknown, [("at".into(), 1)], "x.w is stored in `whole`");
    let direct =
        read(&plan(&columns, ""), r#"{"a":7,"whole":"{\"y.z\":7,\"w\":1}","at":1741064767}"#);
    assert_eq!(bytes(block), bytes(direct.0));
}

#[test]
fn a_name_that_two_columns_match_by_case_is_unknown() {
    let (_, findings) = read(&plan(&[("id", "UInt8"), ("ID", "UInt8")], ""), r#"{"Id":1}"#);
    assert_eq!((findings.rejected.len(), findings.unknown), (1, vec![("Id".into(), 1)]));
}

#[test]
fn nested_columns_take_objects_or_lists_and_stay_of_one_length() {
    let plan = plan(&[("n.k", "Array(String)"), ("n.v", "Array(UInt8)")], "");
    let clean = r#"{"n.k":["a",""],"n.v":[0,2]}"#;
    assert_same_rows(
        &plan,
        r#"{"n":[{"k":"a"},{"v":1,"v":2}]}{"n":[{"v":300}]}{"n":[1]}"#,
        clean,
        2,
    );
    assert_same_rows(
        &plan,
        r#"{"n":{"k":["a"]}}{"n.k":["a"],"n.v":[]}"#,
        r#"{"n.k":["a"],"n.v":[0]}"#,
        1,
    );
}

#[test]
fn joined_blocks_equal_one_block_whichever_columns_each_supplied() {
    let plan = plan(
        &[("a", "UInt8 DEFAULT"), ("b", "Array(String) DEFAULT"), ("c", "Nullable(String)")],
        "",
    );
    let mut random = fastrand::Rng::with_seed(5);
    let rows = [
        r#"{"a":1}"#,
        r#"{"b":["x"]}"#,
        r#"{"c":"y","a":null}"#,
        r#"{"a":2,"b":[]}"#,
        r#"{"b":["z"],"a":-1}"#,
    ];
    for _ in 0..500 {
        let mut body =
            || (0..random.u8(..4)).map(|_| random.choice(rows).unwrap()).collect::<String>();
        let bodies = [body(), body(), body()];
        let mut joined = Block::new(Arc::clone(&plan));
        for body in &bodies {
            assert!(joined.append(&read(&plan, body).0, 0));
        }
        assert_eq!(bytes(joined), bytes(read(&plan, &bodies.concat()).0));
    }
}

#[test]
fn a_tuple_reads_alike_whatever_order_its_fields_come_in() {
    let names = ["a", "ab", "b", "a_name_of_more_than_16_bytes"];
    let value_type = format!("Tuple({} UInt8)", names.join(" UInt8, "));
    let plan = plan(&[("t", &value_type)], "");
    let mut random = fastrand::Rng::with_seed(9);
    let mut objects = String::new();
    let mut lists = String::new();
    for _ in 0..500 {
        let mut values = [0; 4];
        let field = |_| {
            let index = random.usize(..5);
            let value = random.u8(..);
            if let Some(last) = values.get_mut(index) {
                *last = value;
            }
            format!("\"{}\":{value}", names.get(index).unwrap_or(&"stray"))
        };
        objects += &format!("{{\"t\":{{{}}}}}\n", (0..4).map(field).collect::<Vec<_>>().join(","));
        lists += &format!("{{\"t\":{values:?}}}\n");
    }
    assert_same_rows(&plan, &objects, &lists, 0);
}

#[test]
fn a_record_of_nulls_is_told_apart_from_one_whose_fields_match_nothing() {
    let plan = plan(&[("id", "UInt8"), ("user.name", "String")], "");
    for (record, cause) in [
        (r#"{"id":null,"other":1}"#, "all null"),
        (r#"{"id":""}"#, "all null or empty"),
        (r#"{"user":null}"#, "all null"),
        (r#"{"user":{"name":null}}"#, "all null"),
        (r#"{"id":1} {"other":1}"#, "check its field names"),
        (r#"{"user":{"other":1}}"#, "check its field names"),
    ] {
        let found = read(&plan, record).1.rejected[0].cause.reason();
        assert!(found.contains(cause), "{record}: {found}");
    }
}
