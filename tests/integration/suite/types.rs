//! The wider and the composite types, each at its edges and in each insert format.

use crate::support::*;
use crate::values::{REJECTED, check, release_has};

const NULL: &str = r"None \N";

#[test]
fn integers_and_decimals_of_256_bits_keep_every_digit() {
    let half = "5789604461865809771178549250434395392663499233282028201972879200395656481996";
    let whole = "11579208923731619542357098500868790785326998466564056403945758400791312963993";
    let min = format!("-{half}8");
    let max = format!("{half}7");
    let top = format!("{whole}5");
    let nines = format!("-{}.{}", "9".repeat(66), "9".repeat(10));
    check(&[
        (
            "Int256",
            &[
                (&min, &min),
                (&max, &max),
                ("-1", "-1"),
                (&format!("-{half}9"), REJECTED),
                (&format!("{half}8"), REJECTED),
            ],
        ),
        (
            "UInt256",
            &[
                (&top, &top),
                ("1e40", &format!("1{}", "0".repeat(40))),
                (&format!("{whole}6"), REJECTED),
                ("-1", REJECTED),
            ],
        ),
        (
            "Decimal(76, 10)",
            &[(&nines, &nines), ("-7", "-7"), (&format!("{nines}5"), REJECTED), ("1e66", REJECTED)],
        ),
        ("Decimal(76, 76)", &[("5e-77", &format!("0.{}1", "0".repeat(75))), ("1", REJECTED)]),
        ("Decimal(39, 0)", &[("-1.5", "-2")]),
    ]);
}

#[test]
fn bfloat16_takes_the_nearest_value_and_the_even_one_on_a_tie() {
    check(&[(
        "BFloat16",
        &[
            ("0.1", "0.100097656"),
            ("257", "256"),
            ("259", "260"),
            ("-257.00000000000000000001", "-258"),
            ("258.99999999999999999999", "258"),
            ("3.39e38", "3.3895314e38"),
            (r#""NaN""#, "nan"),
            (r#""-inf""#, "-inf"),
            ("3.4e38", REJECTED),
        ],
    )]);
}

#[test]
fn times_of_day_and_intervals_take_clock_text_and_counts() {
    check(&[
        (
            "Time",
            &[
                (r#""05:06:07""#, "05:06:07"),
                (r#""5:06""#, "05:06:00"),
                (r#""-999:59:59.9""#, "-999:59:59"),
                ("3661", "01:01:01"),
                (r#""1000:00:00""#, REJECTED),
                ("3600000", REJECTED),
                (r#""05:60:00""#, REJECTED),
                (r#""05:06:07 PM""#, REJECTED),
                (r#""2025-03-04 05:06:07""#, REJECTED),
            ],
        ),
        ("Time64(3)", &[(r#""-00:00:01,2349""#, "-00:00:01.234"), ("1.5", "00:00:01.500")]),
        ("Time64(9)", &[(r#""999:59:59.999999999""#, "999:59:59.999999999")]),
        ("Time64(1)", &[(r#""100:00:00.55""#, "100:00:00.5")]),
        ("IntervalDay", &[("-3", "-3"), ("1.5", REJECTED)]),
    ]);
}

#[test]
fn tuples_take_lists_and_named_ones_take_objects_too() {
    check(&[
        (
            r"Tuple(a UInt8, `b \`c` LowCardinality(String), `select` Nullable(Date))",
            &[
                (r#"{"select":"2025-03-04","b `c":"x"," A ":1}"#, "(1,'x','2025-03-04')"),
                (r#"{"a":1,"a":2}"#, "(2,'',NULL)"),
                (r#"[1,"x",null]"#, "(1,'x',NULL)"),
                (r#"[1,"x"]"#, "(1,'x',NULL)"),
                ("null", "(0,'',NULL)"),
                ("[1]", REJECTED),
                (r#"[1,"x",null,4]"#, REJECTED),
                (r#"{"b `c":"x","a":300}"#, REJECTED),
                ("1", REJECTED),
            ],
        ),
        (
            "Tuple(Int8, Array(Tuple(String, Enum8('e' = 3))))",
            &[
                (r#"[-1,[["a","e"],null]]"#, "(-1,[('a','e'),('','e')])"),
                (r#"{"2":[],"1":5}"#, "(5,[])"),
                (r#"{"a":1}"#, REJECTED),
            ],
        ),
        ("Nullable(Tuple(a UInt8))", &[("[1]", "(1)"), ("null", r"\N")]),
        (
            "Map(Tuple(UInt8, String), UInt8)",
            &[(r#"[[[1,"a"],2]]"#, "{(1,'a'):2}"), (r#"{"[1,\"a\"]":2}"#, "{(1,'a'):2}")],
        ),
        (
            "Map(UInt8, String)",
            &[
                (r#"[[1,"a"],[2,null]]"#, "{1:'a',2:''}"),
                ("[[1]]", REJECTED),
                ("[[1,2,3]]", REJECTED),
                ("[[null,2]]", REJECTED),
                ("[1]", REJECTED),
            ],
        ),
        (
            "Array(Nested(k String, v UInt8))",
            &[
                (r#"[[{"k":"a","v":1},{"v":2}]]"#, "[[('a',1),('',2)]]"),
                (r#"[{"k":["a","b"],"v":[1,2]},{"v":[3]}]"#, "[[('a',1),('b',2)],[('',3)]]"),
                (r#"[{"k":["a"],"v":[]}]"#, REJECTED),
            ],
        ),
        ("SimpleAggregateFunction(max, Tuple(UInt8, String))", &[(r#"[1,"a"]"#, "(1,'a')")]),
    ]);
}

#[test]
fn an_empty_tuple_takes_an_empty_list() {
    check(&[("Array(Tuple())", &[("[[],{}]", "[(),()]"), ("[[1]]", REJECTED)])]);
}

#[test]
fn nested_that_is_not_flattened_takes_objects_or_parallel_lists() {
    let rig = Rig::new(BINARY);
    rig.database.query(
        "CREATE TABLE t (n Nested(k String, v UInt8)) ENGINE = MergeTree ORDER BY tuple() \
         SETTINGS flatten_nested = 0",
    );
    assert_eq!(rig.database.query("SELECT * FROM t FORMAT TSVWithNames"), "n");
    let lines = r#"{"n":[{"v":1,"k":"a"}]} {"n":{"k":["b"],"v":[2]}} {"n.v":[3],"n.k":["c"]}
                   {"n":{"k":["x"],"v":[]}} {"n.k":["x"],"n.v":[1,2]} {"n":[],"n.k":["x"]}"#;
    assert_eq!(serve(&rig).accept("t?wait=stored", lines)["rejected"], 3);
    assert_eq!(rig.database.sorted("SELECT n FROM t"), ["[('a',1)]", "[('b',2)]", "[('c',3)]"]);
}

#[test]
fn geo_types_and_vectors_take_their_numbers() {
    let line = "[[0,0],[1.5,-2]]";
    let shown = "[(0,0),(1.5,-2)]";
    let within = |text: &str, depth| "[".repeat(depth) + text + &"]".repeat(depth);
    check(&[
        ("Point", &[("[1.5,2]", "(1.5,2)"), ("[1,2,3]", REJECTED), (r#"{"x":1,"y":2}"#, REJECTED)]),
        ("Ring", &[(line, shown), ("[1,2]", REJECTED)]),
        ("LineString", &[(line, shown)]),
        ("MultiPoint", &[(line, shown)]),
        ("Polygon", &[(&within(line, 1), &within(shown, 1))]),
        ("MultiLineString", &[(&within(line, 1), &within(shown, 1))]),
        ("MultiPolygon", &[(&within(line, 2), &within(shown, 2))]),
    ]);
    check(&[(
        "Geometry",
        &[
            ("[1,2]", "Point (1,2)"),
            (&within(line, 2), &format!("MultiPolygon {}", within(shown, 2))),
            (
                &format!(r#"{{"coordinates":[{line}],"type":"Polygon"}}"#),
                &format!("Polygon [{shown}]"),
            ),
            (
                &format!(r#"{{"type":"MultiPoint","coordinates":{line}}}"#),
                if release_has("MultiPoint") { "MultiPoint [(0,0),(1.5,-2)]" } else { REJECTED },
            ),
            ("null", NULL),
            (line, REJECTED),
            (r#"{"type":"Circle","coordinates":[1,2]}"#, REJECTED),
        ],
    )]);
    check(&[(
        "QBit(Float32, 3)",
        &[("[1,2.5,-3]", "[1,2.5,-3]"), ("null", "[0,0,0]"), ("[1,2]", REJECTED)],
    )]);
}

#[test]
fn json_stores_objects_and_rejects_what_the_server_would_refuse() {
    check(&[
        (
            "JSON",
            &[
                (
                    r#"{"b": {"c": [1, 2]}, "a": "é\ud83d"}"#,
                    "{\"a\":\"é\u{fffd}\",\"b\":{\"c\":[1,2]}}",
                ),
                (r#"" {\"a\": 1} ""#, r#"{"a":1}"#),
                (r#"{"l":[{"x":1},{"x":2}],"x":3}"#, r#"{"l":[{"x":1},{"x":2}],"x":3}"#),
                (r#"{"d":"2025-02-30","l":[true,2]}"#, r#"{"d":"2025-02-30","l":[true,2]}"#),
                (
                    r#"{"n":18446744073709551616,"f":NaN}"#,
                    r#"{"f":"NaN","n":"18446744073709551616"}"#,
                ),
                ("null", "{}"),
                (r#""""#, "{}"),
                (r#"{"a":1,"a":null}"#, REJECTED),
                (r#"{"a":{"b":1},"a":{"c":2}}"#, REJECTED),
                (r#"{"a":{"b.c":1},"a.b":{"c":2}}"#, REJECTED),
                (r#"{"l":[[{"x":1,"x":2}]]}"#, REJECTED),
                (r#"{"a":1e999}"#, REJECTED),
                ("[{}]", REJECTED),
                ("7", REJECTED),
                (r#""{\"a\":""#, REJECTED),
                (r#""{} {}""#, REJECTED),
            ],
        ),
        (
            "JSON(max_dynamic_paths = 2, a.n UInt8, SKIP secret)",
            &[
                (r#"{"a":{"n":"42"},"secret":1}"#, r#"{"a":{"n":42}}"#),
                (r#"{"a.n":null}"#, r#"{"a":{"n":0}}"#),
                (r#"{"a.n":300}"#, REJECTED),
                (r#"{"a":{"n":1.5}}"#, REJECTED),
                (r#"{"a":{"n":{"x":1}}}"#, REJECTED),
            ],
        ),
        (
            "JSON(`at` DateTime64(3, 'Asia/Tokyo'), m Decimal(38, 2))",
            &[(
                r#"{"at":1741064767089,"m":12345678901234567.895}"#,
                r#"{"at":"2025-03-04 14:06:07.089","m":12345678901234567.9}"#,
            )],
        ),
        (
            "JSON(t Array(Tuple(a IPv4, e Enum8('x' = 1))))",
            &[
                (r#"{"t":[["1.2.3.4",1]]}"#, r#"{"t":[{"a":"1.2.3.4","e":"x"}]}"#),
                (r#"{"t":[{"z":1}]}"#, REJECTED),
            ],
        ),
        ("Nullable(JSON)", &[(r#"{"a":1}"#, r#"{"a":1}"#), ("null", r"\N")]),
        ("Array(JSON)", &[(r#"[{"a":1},null]"#, r#"['{"a":1}','{}']"#), ("[1]", REJECTED)]),
    ]);
}

#[test]
fn a_variant_takes_the_member_nearest_to_the_value() {
    check(&[
        (
            "Variant(String, Int64, Float64, Bool, Array(String), Array(UInt8), Tuple(a UInt8), Map(String, UInt8))",
            &[
                ("7", "Int64 7"),
                ("9223372036854775808", "Float64 9223372036854776000"),
                ("7.0", "Float64 7"),
                (r#""007""#, "String 007"),
                (r#""""#, "String "),
                ("true", "Bool true"),
                ("[1,2]", "Array(UInt8) [1,2]"),
                ("[1,300]", "Array(String) ['1','300']"),
                (r#"["1"]"#, "Array(String) ['1']"),
                (r#"{"a":1}"#, "Tuple(a UInt8) (1)"),
                (r#"{"a":1,"b":2}"#, "Map(String, UInt8) {'a':1,'b':2}"),
                (r#"{"b":[]}"#, r#"String {"b":[]}"#),
                ("null", NULL),
            ],
        ),
        (
            "Variant(Array(IPv6), String)",
            &[(r#"["::1"]"#, "Array(IPv6) ['::1']"), ("[1]", "String [1]")],
        ),
        (
            "Variant(Date, Int64, UUID)",
            &[
                (r#""2025-03-04""#, "Date 2025-03-04"),
                (r#""42""#, "Int64 42"),
                (r#""""#, NULL),
                (r#""x""#, REJECTED),
                ("[1]", REJECTED),
            ],
        ),
        (
            "Map(String, Array(Variant(JSON, UInt8)))",
            &[(r#"{"k":[1,{"a":2},null]}"#, r#"{'k':[1,'{"a":2}',NULL]}"#)],
        ),
    ]);
    check(&[(
        "Variant(LowCardinality(String), MultiPolygon, Int8)",
        &[(r#""a""#, "LowCardinality(String) a"), ("[]", "MultiPolygon []"), ("1", "Int8 1")],
    )]);
}

#[test]
fn a_dynamic_keeps_each_value_as_it_came() {
    let cases = [
        ("-1", "Int64 -1"),
        ("-9223372036854775808", "Int64 -9223372036854775808"),
        ("9223372036854775808", "UInt64 9223372036854775808"),
        ("-9223372036854775809", "Int128 -9223372036854775809"),
        ("1.0", "Float64 1"),
        ("false", "Bool false"),
        (r#""2025-03-04""#, "String 2025-03-04"),
        (r#""""#, "String "),
        ("[1,2]", "Array(Int64) [1,2]"),
        (r#"["a",null]"#, "Array(Nullable(String)) ['a',NULL]"),
        (r#"[1,"a",[true],null]"#, "Array(Dynamic) [1,'a',[true],NULL]"),
        ("[]", "Array(Dynamic) []"),
        (r#"{"a":{"b":1.5},"c":null}"#, "Map(String, Dynamic) {'a':{'b':1.5},'c':NULL}"),
        ("null", NULL),
        (r#"[1,"a",1e999]"#, REJECTED),
    ];
    check(&[
        ("Dynamic", &cases),
        ("Dynamic(max_types = 2)", &cases),
        ("Dynamic(max_types = 0)", &cases),
        ("Tuple(d Array(Dynamic))", &[(r#"[[1,"a"]]"#, "([1,'a'])")]),
    ]);
}

#[test]
fn values_are_stored_as_deep_as_their_limit_and_rejected_beyond_it() {
    let rig = rig("d Dynamic, j JSON");
    let objects = |depth| r#"{"a":"#.repeat(depth) + "1" + &"}".repeat(depth);
    let lists = |depth| "[1,".repeat(depth) + "1" + &"]".repeat(depth);
    let values = [
        ("j", objects(127)),
        ("d", objects(32)),
        ("d", lists(32)),
        ("d", lists(33)),
        ("d", objects(127)),
    ];
    let lines = values.map(|(name, value)| format!(r#"{{"{name}":{value}}}"#));
    let reply = serve(&rig).accept("t?wait=stored", lines.join("\n"));
    assert_eq!((&reply["rejected"], rig.database.count("t")), (&json!(2), 3), "{reply}");
    assert_mentions(&reply["errors"][0].to_string(), &["32 deep"]);
}
