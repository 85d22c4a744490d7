//! The JSON that releases have written. Lines may be added here, but never changed or removed.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::*;

/// Each body's format, and the version that it needs.
const FORMATS: &[(u32, &str)] = &[
    (1, r#"{"json":"stream"}"#),
    (1, r#"{"json":"part"}"#),
    (1, r#"{"json":"arrayPart"}"#),
    (1, r#"{"json":"arrayEnd"}"#),
    (1, r#"{"json":"oneRecord"}"#),
    (2, r#"{"json":"byteLines"}"#),
    (2, r#"{"json":"oneByteLine"}"#),
    (2, r#"{"jsonEvents":"stream"}"#),
    (2, r#"{"jsonEvents":"oneRecord"}"#),
    (2, r#"{"values":{"names":["a"]}}"#),
    (2, r#"{"values":{"names":["a"],"oneRecord":true}}"#),
    (2, r#"{"binary":{"native":true}}"#),
    (2, r#"{"binary":{"columns":[["a","UInt8"]]}}"#),
    (
        2,
        r#"{"binary":{"columns":[["a","JSON"]],"defaults":true,"jsonAsString":true,"oneRecord":true}}"#,
    ),
    (2, r#"{"csv":{"dialect":"csv","separator":",","names":["a"]}}"#),
    (
        2,
        r#"{"csv":{"dialect":"csv","separator":";","names":["a"],"decimalComma":true,"spaced":true,"oneRecord":true}}"#,
    ),
    (2, r#"{"csv":{"dialect":"tsv","separator":"\t","names":["a"]}}"#),
    (2, r#"{"csv":{"dialect":"spreadsheetTsv","separator":"\t","names":["a"]}}"#),
    (2, r#"{"csv":{"dialect":"clickHouseCsv","separator":",","names":["a"]}}"#),
    (2, r#"{"csv":{"dialect":"clickHouseTsv","separator":"\t","names":["a"]}}"#),
    (4, r#"{"csv":{"dialect":"databaseTsv","separator":"\t","names":["a"]}}"#),
    (4, r#"{"csv":{"dialect":"csv","separator":",","names":["a"],"keepsReturns":true}}"#),
    (4, r#"{"values":{"names":["a"],"json":true}}"#),
    (4, r#"{"otlp":{"kind":"Logs","json":true}}"#),
    (4, r#"{"otlp":{"kind":"ExponentialHistogram","oneRecord":true}}"#),
    (4, r#"{"jsonEnvelopes":{"path":"data.items","framing":"stream"}}"#),
    (2, r#"{"arrow":"ipc"}"#),
    (2, r#"{"arrow":"record"}"#),
    (2, r#"{"yson":{}}"#),
    (
        2,
        r#"{"yson":{"start":{"table":1,"range":2,"tablet":3,"row":4,"group":5},"text":true,"oneTable":true,"oneRecord":true}}"#,
    ),
    (2, r#"{"named":{"names":{"columns":["a"]},"format":{"binary":{"native":true}}}}"#),
    (2, r#"{"named":{"names":{"columns":["a"],"only":true},"format":{"json":"stream"}}}"#),
];

/// Each kind of entry, and the version that it needs. [`expand`] fills in the words in capitals.
const ENTRIES: &[(u32, &str)] = &[
    (1, r#"{"data":{RECORDS,REQUEST}}"#),
    (
        1,
        r#"{"data":{RECORDS,REQUEST,"source":"a.json","unchecked":true,"rejected":[{RECORDS,AT,"fate":"told","cause":"c"}]}}"#,
    ),
    (2, r#"{"data":{RECORDS,REQUEST,"firstVersion":18446744073709551615}}"#),
    (4, r#"{"data":{RECORDS,REQUEST,"firstVersion":7,"order":"arrival"}}"#),
    (4, r#"{"data":{RECORDS,REQUEST,"firstVersion":7,"order":{"position":[[0,5],[2,9]]}}}"#),
    (2, r#"{"data":{RECORDS,REQUEST,"firstVersion":7,"unchanging":[{"start":1,"end":2}]}}"#),
    (2, r#"{"pack":{RECORDS,"held":1,"bytes":9}}"#),
    (
        2,
        r#"{"pack":{RECORDS,"held":1,"bytes":9,"rejected":[{RECORDS,AT,"fate":"untold","cause":"c"}],"unchanging":[{"start":1,"end":2}],"letters":true}}"#,
    ),
    (
        2,
        r#"{"placed":{"shards":["a","b"],"indexes":"KLUv/SADGQAAAAEA","pieces":[{RECORDS,"doubt":"none","shard":"a"}]}}"#,
    ),
    (1, r#"{"pieces":[{RECORDS,"doubt":"none"}]}"#),
    (1, r#"{"pieces":[{RECORDS,"doubt":{"under":7},"urls":["http://a:8123"]}]}"#),
    (1, r#"{"pieces":[{RECORDS,"doubt":"any","token":"t"}]}"#),
    (2, r#"{"pieces":[{RECORDS,"doubt":"any","token":"t","shard":"a"}]}"#),
    (1, r#"{"pieces":[{RECORDS,"doubt":"any","sentAt":"2026-01-02T03:04:07Z"}]}"#),
    (3, r#"{"pieces":[{RECORDS,"only":SET,"doubt":"none"}]}"#),
    (3, r#"{"storedOnly":SET}"#),
    (3, r#"{"rejected":[{RECORDS,"only":SET,AT,"fate":"told","cause":"c"}]}"#),
    (1, r#"{"stored":{"start":0,"end":4294967295}}"#),
    (2, r#"{"storedOn":{"shard":"a",RECORDS}}"#),
    (
        1,
        r#"{"rejected":[{RECORDS,AT,"fate":"told","column":"a","cause":"c","value":"v","detail":"d"}]}"#,
    ),
    (1, r#"{"rejected":[{RECORDS,AT,"fate":"untold","cause":"c"}]}"#),
    (1, r#"{"rejected":[{RECORDS,AT,"fate":"skipped","cause":"c"}]}"#),
    (1, r#"{"rejected":[{RECORDS,AT,"fate":"damaged","cause":"c"}]}"#),
    (1, r#"{"rejected":[{RECORDS,AT,"fate":{"maybeStored":{"token":null}},"cause":"c"}]}"#),
    (1, r#"{"rejected":[{RECORDS,AT,"fate":{"maybeStored":{"token":"t"}},"cause":"c"}]}"#),
    (
        2,
        r#"{"rejected":[{RECORDS,AT,"fate":{"maybeStored":{"token":"t","shard":"a"}},"cause":"c"}]}"#,
    ),
];

const HEADER: &str = r#"{"version":2,"id":"21b56454-4a1a-4043-8d5e-70e4c63c6af1","table":{"database":"d","name":"t"},"created":"2026-01-02T03:04:05.123456789Z"}"#;

fn expand(entry: &str, format: &str) -> String {
    let request = format!(r#""receivedAt":"2026-01-02T03:04:05Z","format":{format},"firstLine":1"#);
    entry
        .replace("RECORDS", r#""records":{"start":0,"end":3}"#)
        .replace("AT", r#""at":"2026-01-02T03:04:06Z""#)
        .replace("REQUEST", &request)
        .replace("SET", r#""KLUv/SAUoQAAOjAAAAEAAAAAAAEAEAAAAAAAAgA=""#)
}

/// Reads `json`, and asserts that it would be written again byte for byte.
fn read_unchanged<T: Serialize + DeserializeOwned>(json: &str) -> T {
    let value = frame::parse(json.as_bytes()).unwrap_or_else(|error| panic!("{json}: {error}"));
    assert_eq!(serde_json::to_string(&value).unwrap(), json);
    value
}

#[test]
fn every_entry_keeps_its_json_and_its_version() {
    for (version, entry) in ENTRIES {
        let json = expand(entry, r#"{"json":"stream"}"#);
        assert_eq!(min_version(&read_unchanged(&json)), *version, "{json}");
        assert!(*version <= VERSION);
    }
}

#[test]
fn every_format_keeps_its_json_and_its_version() {
    for (version, format) in FORMATS {
        let json = expand(r#"{"data":{RECORDS,REQUEST}}"#, format);
        assert_eq!(min_version(&read_unchanged(&json)), *version, "{json}");
        assert!(*version <= VERSION);
    }
}

#[test]
fn an_unknown_field_anywhere_in_an_entry_is_taken_for_a_newer_release_s() {
    let entries = ENTRIES.iter().map(|(_, entry)| expand(entry, r#"{"json":"stream"}"#));
    let formats = FORMATS.iter().map(|(_, format)| expand(r#"{"data":{RECORDS,REQUEST}}"#, format));
    for json in entries.chain(formats) {
        for (end, _) in json.match_indices('}') {
            let comma = if json[..end].ends_with('{') { "" } else { "," };
            let newer = format!(r#"{}{comma}"new":true{}"#, &json[..end], &json[end..]);
            assert!(frame::parse::<Entry>(newer.as_bytes()).is_err(), "{newer}");
        }
    }
}

#[test]
fn tokens_keep_their_spelling() {
    let header: FileHeader = read_unchanged(HEADER);
    let token = |piece: &Piece| Token::of_piece(&header, piece).0;
    let whole = Piece::new(&Scope::Whole, ALL_RECORDS);
    let placed = Piece::new(&Scope::On(ShardName::of("a")), 3..9);
    let replayed = Piece { token: Some(Token("earlier".into())), ..placed.clone() };

    let id = "21b56454-4a1a-4043-8d5e-70e4c63c6af1";
    assert_eq!(token(&whole), format!("{id}-0-4294967295"));
    assert_eq!(token(&placed), format!("{id}-3-9-a"));
    assert_eq!(token(&replayed), "earlier");
    assert_eq!(Token::of_dead_letters(&header).0, format!("{id}-dead"));
}

#[test]
fn doubt_names_a_definition_only_while_all_attempts_share_it() {
    let [first, second] = [1, 2].map(Definition);
    for (before, definition, after) in [
        (Doubt::None, Some(first), Doubt::Under(first)),
        (Doubt::None, None, Doubt::Any),
        (Doubt::Under(first), Some(first), Doubt::Under(first)),
        (Doubt::Under(first), Some(second), Doubt::Any),
        (Doubt::Under(first), None, Doubt::Any),
        (Doubt::Any, Some(first), Doubt::Any),
    ] {
        assert_eq!(before.after_attempt(definition), after, "{before:?}, {definition:?}");
    }
}
