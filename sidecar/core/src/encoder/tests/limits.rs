//! Tests of the limits on the memory that a small body can take.

use super::*;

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
        assert!(cause.cause.contains("padded to 128 MiB"), "{columns:?} {value}: {cause}");
        assert!(block.rows() == 2 && block.memory() < 20_000_000, "{columns:?} {value}");
    }
}

#[test]
fn a_block_is_measured_after_each_record_with_much_padding() {
    let mut block = Block::new(plan(&[("v", "Array(FixedString(1000000))")], ""));
    let limits = ReadLimits { block_bytes: 2_500_000, ..ReadLimits::NONE };
    let found = block.read(input(&r#"{"v":[null]}"#.repeat(10)), limits, |_| true).unwrap();
    // The block was emptied at every third record, and not just at the end.
    assert!(found.overflowed && found.rejected.is_empty() && block.rows() == 1);
}
