//! `chsink::job`, which needs no ClickHouse.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Read};

use chsink::job::{Error, Event, Reader};
use serde::Deserialize;

use crate::support::{Value, assert_mentions, json};

#[expect(dead_code, reason = "its main only names the standard streams")]
#[path = "../../../../sidecar/examples/job.rs"]
mod example;

const INPUT: &[u8] = b"<table_index=1>#;<range_index=2>#;<tablet_index=3>#;<row_index=7>#;\
    {\x01\x02k=\x01\x04};;\x01\x02n=\x02\x80\x01;};{k=\"\\\"\"; n=2};\
    <key_switch=%true>#;<key_switch=%true>#;<key_switch=%false;other=[1]>#;\
    <table_index=0>#;<row_index=0>#;{k=b;n=3};<key_switch=%true>#;{n=4}";

/// An input that gives one byte at a time, and fails once before each byte.
struct Fitful<'a>(&'a [u8], u8);

impl Read for Fitful<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1 = (self.1 + 1) % 3;
        match self.1 {
            0 => self.0.read(&mut buffer[..1]),
            1 => Err(io::ErrorKind::Interrupted.into()),
            _ => Err(io::ErrorKind::WouldBlock.into()),
        }
    }
}

fn events(mut reader: Reader<impl Read>) -> Vec<String> {
    let mut events = Vec::new();
    loop {
        events.push(match reader.next_event() {
            Err(Error::Io(error)) if error.kind() == io::ErrorKind::WouldBlock => continue,
            event => match event.unwrap() {
                None => return events,
                Some(Event::KeySwitch) => "switch".into(),
                Some(Event::Row(row)) => {
                    let given = [row.range_index(), row.tablet_index(), row.row_index()];
                    let table = row.table_index();
                    let group = row.group_index();
                    format!(
                        "{table} {:?} {group} {}",
                        given.map(Option::unwrap),
                        row.raw().escape_ascii()
                    )
                }
            },
        });
    }
}

#[test]
fn rows_have_their_raw_bytes_and_indexes_wherever_the_input_is_cut() {
    let expected = [
        r"1 [2, 3, 7] 0 {\x01\x02k=\x01\x04};;\x01\x02n=\x02\x80\x01;}",
        r#"1 [2, 3, 8] 0 {k=\"\\\"\"; n=2}"#,
        "switch",
        "switch",
        "0 [2, 3, 0] 2 {k=b;n=3}",
        "switch",
        "0 [2, 3, 1] 3 {n=4}",
    ];
    for at in 0..=INPUT.len() {
        assert_eq!(
            events(Reader::new(INPUT[..at].chain(&INPUT[at..])).buffer_bytes(512)),
            expected
        );
        assert_eq!(events(Reader::new(INPUT).buffer_bytes(at)), expected);
    }
    assert_eq!(events(Reader::new(Fitful(INPUT, 0))), expected);
}

#[test]
fn a_groups_key_outlives_its_first_row_and_unread_rows_are_passed() {
    for max_rows in [0, 1, 9] {
        let mut reader = Reader::new(INPUT).buffer_bytes(1);
        let mut seen = Vec::new();
        let mut groups = reader.groups_by(["k"]);
        while let Some(mut group) = groups.next_group().unwrap() {
            let key = group.key().get::<Option<&str>>("k").unwrap();
            let mut rows = Vec::new();
            while let Some(row) = group.next_row().unwrap().filter(|_| rows.len() < max_rows) {
                rows.push(row.get::<u8>("n").unwrap());
            }
            seen.push((key.map(String::from), rows));
        }
        let expected = [(Some("};"), vec![64, 2]), (Some("b"), vec![3]), (None, vec![4])];
        let expected = expected.map(|(key, rows)| {
            (key.map(String::from), Vec::from_iter(rows.into_iter().take(max_rows)))
        });
        assert_eq!(seen, expected);
    }
}

#[test]
fn input_without_key_switches_is_one_group_and_empty_input_none() {
    for (input, expected) in [("{a=1};{a=2}", 1), (" ", 0), ("<key_switch=%true>#;", 0)] {
        let mut reader = Reader::new(input.as_bytes());
        let mut count = 0;
        let mut groups = reader.groups();
        while groups.next_group().unwrap().is_some() {
            count += 1;
        }
        assert_eq!(count, expected);
    }
}

#[test]
fn table_types_read_as_their_rust_relatives() {
    #[derive(Debug, PartialEq, Deserialize)]
    enum Choice {
        Unit,
        Number(u8),
        Pair(i8, bool),
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Inner {
        x: f64,
        #[serde(default)]
        y: Option<u8>,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Row<'a> {
        borrowed: &'a str,
        bytes: &'a [u8],
        owned: Vec<u8>,
        escaped: Cow<'a, str>,
        dict: BTreeMap<i32, Vec<u8>>,
        map: BTreeMap<&'a str, bool>,
        twice: Vec<Option<Option<u8>>>,
        list: Option<Vec<u8>>,
        choices: Vec<Choice>,
        structs: (Inner, Inner),
        absent: Option<u8>,
    }
    let input = b"{borrowed=<a=1>abc; bytes=\x01\x02\xff; owned=ab; escaped=\"\\n\"; other={a=[1]};
        dict=[[-1;[2]];[3;[]];]; map={k=%true}; twice=[#;[#];[5]]; list=[7];
        choices=[Unit;[\"Unit\";#];[Number;1];[2;[-1;%false]]]; structs=[{x=1;y=2};[1.5]]}";
    let mut reader = Reader::new(&input[..]);
    assert_eq!(
        reader.next_row().unwrap().unwrap().parse::<Row>().unwrap(),
        Row {
            borrowed: "abc",
            bytes: b"\xff",
            owned: b"ab".into(),
            escaped: "\n".into(),
            dict: [(-1, vec![2]), (3, vec![])].into(),
            map: [("k", true)].into(),
            twice: vec![None, Some(None), Some(Some(5))],
            list: Some(vec![7]),
            choices: vec![Choice::Unit, Choice::Unit, Choice::Number(1), Choice::Pair(-1, false)],
            structs: (Inner { x: 1.0, y: Some(2) }, Inner { x: 1.5, y: None }),
            absent: None,
        }
    );
}

#[test]
fn a_mismatch_names_its_column_and_costs_no_other_row() {
    let mut reader = Reader::new(&b"{a={b=300};p=[1;2;3]};{a=1;a=2}"[..]);
    let row = reader.next_row().unwrap().unwrap();
    let error = row.get::<BTreeMap<String, u8>>("a").unwrap_err();
    assert_mentions(&error.to_string(), &["column a.b", "300", "u8"]);
    assert_mentions(&row.get::<u8>("z").unwrap_err().to_string(), &["column z", "no such column"]);
    assert!(matches!(row.get::<(u8, u8)>("p"), Err(Error::Mismatch(_))));
    assert_eq!(reader.next_row().unwrap().unwrap().get::<u8>("a").unwrap(), 2);
}

#[test]
fn a_record_may_be_as_large_as_the_limit_and_no_larger() {
    let input = format!("{{}};  {{s={}}};", "x".repeat(996));
    for (limit, buffer) in [(1000, 16), (1000, 4096), (999, 16), (999, 4096)] {
        let mut reader = Reader::new(input.as_bytes()).buffer_bytes(buffer).max_record_bytes(limit);
        reader.next_row().unwrap();
        match (reader.next_row(), limit) {
            (Ok(Some(row)), 1000) => assert_eq!(row.raw().len(), 1000),
            (read, _) => {
                assert!(matches!(read, Err(Error::RecordTooLarge { offset: 5, limit: 999 })))
            }
        }
    }
}

#[test]
fn a_corrupt_length_is_refused_before_more_is_read() {
    let mut rest = io::repeat(b'x').take(1 << 30);
    let start: &[u8] = b"{s=\x01\xfe\xff\xff\xff\x0f";
    let error = Reader::new(start.chain(&mut rest)).next_row().unwrap_err();
    assert_mentions(&error.to_string(), &["record too large"]);
    assert_eq!(rest.limit(), 1 << 30);
}

#[test]
fn broken_input_is_an_error_each_time_and_never_an_end() {
    for broken in ["{a=1", "{a=\x01\x08x", "{a=0x1};{a=1}", "<row_index=a>#;{a=1}"] {
        let input = format!("{{a=1}};{broken}");
        let mut reader = Reader::new(input.as_bytes());
        assert!(reader.next_row().unwrap().is_some());
        for _ in 0..2 {
            assert!(
                matches!(reader.next_row(), Err(Error::Malformed { offset: 6, .. })),
                "{broken}"
            );
        }
    }
}

#[test]
fn the_example_sums_each_users_seconds() {
    let input =
        "{user=ann;seconds=3};{user=ann;seconds=4};<key_switch=%true>#;{user=bob;seconds=5}";
    let mut out = Vec::new();
    example::reduce(Reader::new(input.as_bytes()), &mut out).unwrap();
    assert_eq!(
        Vec::from_iter(serde_json::Deserializer::from_slice(&out).into_iter::<Value>().flatten()),
        [
            json!({"user": "ann", "visits": 2, "seconds": 7}),
            json!({"user": "bob", "visits": 1, "seconds": 5})
        ]
    );
}
