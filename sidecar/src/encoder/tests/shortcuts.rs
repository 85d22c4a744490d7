//! The shortcuts for usual keys and values store what the rules do.

use fastrand::Rng;

use super::*;

/// Each column, and a value for it that the test then damages. `~` stands for a gap.
const COLUMNS: [(&str, &str, &str); 14] = [
    ("millis", "DateTime64(3, 'UTC')", r#""2028-02-29T23:59:59.1239Z""#),
    ("seconds", "DateTime('Asia/Tokyo')", r#""2106-02-07T06:28:15Z""#),
    ("day", "Date", r#""2026-12-31T10:00:00Z""#),
    ("counted_millis", "DateTime64(3)", "1741064767089"),
    ("counted_seconds", "DateTime", "4294967295"),
    ("counted_tenths", "DateTime64(1)", "1741064767"),
    ("days", "Date32", "65535"),
    ("ip", "Nullable(IPv4)", r#""10.255.0.199""#),
    ("id", "UUID", r#""61f0c404-5cb3-11e7-907b-a6006ad3dba0""#),
    ("a_name_of_twenty_nine_letters", "Int16", "-32768"),
    ("a_name_that_is_too_long_to_be_compared_at_once", "UInt128", "123456789012345"),
    ("ratio", "Float64", "-1234567.1234567"),
    ("pair", "Tuple(n UInt8, nn UInt8)", r#"{"N":~1,~"nn":~255}"#),
    ("text", "String", r#""""#),
];

/// A record, with `gap` before each key and value. A tab there turns every shortcut off.
fn record(random: &mut Rng, gap: &str) -> String {
    let mut fields = COLUMNS.map(|(name, _, value)| (name, value.to_owned()));
    fields[COLUMNS.len() - 1].1.insert_str(1, &"x".repeat(random.usize(..140)));
    let (_, value) = &mut fields[random.usize(..COLUMNS.len())];
    for _ in 0..random.u8(..3) {
        let at = random.usize(1..value.len());
        if value.as_bytes()[at].is_ascii_digit() {
            let others = if value.starts_with('"') { ["", "00", ".", ":"] } else { ["0"; 4] };
            let digit = random.digit(10).to_string();
            value.replace_range(
                at..=at,
                random.choice(others).filter(|_| random.bool()).unwrap_or(&digit),
            );
        }
    }
    if random.u8(..4) == 0 {
        random.shuffle(&mut fields);
    }
    let kept = fields.iter().filter(|_| random.u8(..40) > 0);
    let fields: Vec<_> = kept.map(|(name, value)| format!("\"{name}\":~{value}")).collect();
    format!("{{{}}}\n", fields.join(",~")).replace('~', gap)
}

#[test]
fn records_store_the_same_with_and_without_shortcuts() {
    let columns = COLUMNS.map(|(name, of, _)| (name, of));
    let [slow, compact, spaced] = ["\t", "", " "].map(|gap| {
        let mut random = Rng::with_seed(8);
        let body: String = (0..10_000).map(|_| record(&mut random, gap)).collect();
        let (block, found) = read(&plan(&columns, ""), &body);
        (bytes(block), found.rejected)
    });
    assert!((1000..5000).contains(&slow.1.len()), "{} rows are rejected", slow.1.len());
    for fast in [compact, spaced] {
        assert_eq!(fast.1, slow.1);
        assert!(fast.0 == slow.0);
    }
}
