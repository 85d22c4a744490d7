//! Tests of the limits on the memory that a small body can take.

use std::collections::BTreeSet;

use super::*;
use crate::cause::CausePool;

#[test]
fn endless_distinct_field_names_are_counted_without_being_kept() {
    let plan = plan(&[("n", "UInt8")], "");
    let body: String = (0..10_000).map(|key| format!("{{\"k{key}\":1,\"N\":2}}")).collect();
    let (block, findings) = read(&plan, &body);
    assert_eq!(block.rows(), 10_000);
    assert_eq!(findings.unknown.iter().map(|(_, count)| count).sum::<u64>(), 10_000);
    assert!(findings.unknown.len() <= 4096);
}

#[test]
fn a_block_past_its_limit_lets_go_and_still_checks_every_row() {
    let mut block = Block::new(plan(&[("f", "FixedString(1000)")], ""));
    let body = r#"{"f":""}"#.repeat(5000) + "{}";
    let findings = block
        .read(input(&body), ReadLimits { block_bytes: 100_000, ..ReadLimits::NONE }, |_| true)
        .unwrap();
    assert!(findings.overflowed && block.memory() < 300_000);
    assert_eq!((findings.records, findings.rejected[0].record), (5001, 5000));
}

#[test]
fn a_record_that_would_be_mostly_padding_is_rejected_and_its_neighbours_are_kept() {
    let big = "FixedString(4000000)";
    let wide = format!("Tuple(a UInt8, b Nullable({big}))");
    // The items go where the `@` is.
    let cases = [
        (format!("Array({big})"), "[@]", "null"),
        (format!("Array({big})"), "[@]", r#""a""#),
        (format!("Array(Nullable({big}))"), "[@]", "null"),
        (format!("Array(Array({big}))"), "[@]", "[null]"),
        (format!("Map(String, {big})"), "{@}", r#""k":null"#),
        (format!("Array({wide})"), "[@]", "null"),
        (format!("Array({wide})"), "[@]", "{}"),
        (format!("Array({wide})"), "[@]", "[1]"),
        (format!("Array({wide})"), r#"{"a":[@]}"#, "1"),
        (format!("Variant(Array({big}), String)"), "[@]", "null"),
        ("Array(QBit(Float32, 1000000))".into(), "[@]", "null"),
    ];
    let cases = cases
        .iter()
        .map(|(value_type, value, item)| (vec![("v", value_type.as_str())], *value, *item));
    let list = format!("Array({big})");
    let nested = [("[@]", "{}"), (r#"[@,{"b":""}]"#, "{}"), (r#"{"a":[@]}"#, "1")];
    let columns = vec![("v.a", "Array(UInt8)"), ("v.b", list.as_str())];
    for (columns, value, item) in
        cases.chain(nested.map(|(value, item)| (columns.clone(), value, item)))
    {
        let record =
            |items| format!("{{\"v\":{}}}\n", value.replace('@', &vec![item; items].join(",")));
        let (block, found) = read(&plan(&columns, ""), &[1, 10_000, 1].map(record).concat());
        let [Rejected { record: 1, cause, .. }] = &found.rejected[..] else {
            panic!("{columns:?} {value}: {:?}", found.rejected);
        };
        assert!(cause.cause.contains("too much memory as one row"), "{columns:?} {value}: {cause}");
        assert!(block.rows() == 2 && block.memory() < 20_000_000, "{columns:?} {value}");
    }
}

fn stopping_at(block_bytes: usize) -> ReadLimits {
    ReadLimits { block_bytes, stops_when_full: true, ..ReadLimits::NONE }
}

#[test]
fn a_block_is_measured_after_each_record_with_much_padding() {
    let mut block = Block::new(plan(&[("v", "Array(FixedString(1000000))")], ""));
    let body = r#"{"v":[null]}"#.repeat(10);
    let found = block.read(input(&body), stopping_at(2_500_000), |_| true).unwrap();
    assert_eq!((found.overflowed, found.records, block.rows()), (true, 3, 3));
}

#[test]
fn a_full_row_after_sparse_ones_pads_no_block_past_its_size() {
    let names = Vec::from_iter((0..100).map(|column| format!("c{column}")));
    let plan = plan(&Vec::from_iter(names.iter().map(|name| (name.as_str(), "UInt64"))), "");
    let full = Vec::from_iter(names.iter().map(|name| format!(r#""{name}":1"#))).join(",");
    let sparse = "{\"c0\":1}\n{}\n".repeat(5000);
    let body = format!("{sparse}{{{full}}}\n{sparse}");

    // Each reading goes on where the last one stopped, and together they find each record once.
    let mut from = 0;
    let mut seen = Vec::<u32>::new();
    loop {
        let mut block = Block::new(Arc::clone(&plan));
        let found =
            block.read(input(&body), stopping_at(200_000), |record| record >= from).unwrap();
        assert!(block.memory() < 250_000 && block.capacity().unwrap() < 500_000);
        seen.extend(block.records().iter().chain(found.rejected.iter().map(|row| &row.record)));
        from = found.records;
        if !found.stopped {
            break;
        }
    }
    seen.sort_unstable();
    assert_eq!(seen, Vec::<u32>::from_iter(0..20_001));
}

#[test]
fn a_record_whose_items_outgrow_a_row_is_rejected() {
    let limits = ReadLimits { row_bytes: 100_000, ..ReadLimits::NONE };
    for (value_type, value, item) in [
        ("Array(Int256)", "[@]", "1"),
        ("Array(Array(UInt64))", "[@]", "[1,1]"),
        ("Array(String)", "[@]", r#""""#),
        ("Map(String, Int64)", "{@}", r#""":1"#),
        ("Map(UInt64, Int64)", "[@]", "[1,1]"),
        ("Array(Tuple(a Int64))", r#"{"a":[@]}"#, "1"),
        ("Tuple(a UInt8)", "{@}", r#""b":1"#),
        ("Dynamic", "[@]", "1"),
    ] {
        let record =
            |items| format!("{{\"v\":{}}}\n", value.replace('@', &vec![item; items].join(",")));
        let mut block = Block::new(plan(&[("v", value_type)], ""));
        let body = [1, 20_000, 1].map(record).concat();
        let found = block.read(input(&body), limits, |_| true).unwrap();
        assert!(found.has_oversized_row && block.records() == [0, 2], "{value_type}");
    }
}

#[test]
fn any_number_of_rejected_rows_share_a_bounded_number_of_causes() {
    let body: String =
        (0..5000).map(|key| format!("{{\"n\":{}}}{{\"k{key}\":1}}", 300 + key)).collect();
    let (_, found) = read(&plan(&[("n", "UInt8")], "unknownFields: Reject"), &body);
    let causes = BTreeSet::from_iter(found.rejected.iter().map(|row| Arc::as_ptr(&row.cause)));
    assert_eq!((found.rejected.len(), causes.len()), (10_000, CausePool::MAX_CAUSES));
    assert_eq!(found.rejected[0].cause.to_string(), "column n: 300 does not fit UInt8");
    assert_eq!(found.rejected[9998].cause.to_string(), "column n: does not fit UInt8");
}
