//! `chsink check`.

use crate::support::*;

#[test]
fn it_judges_files_and_inserts_nothing() {
    let rig = rig("id UInt8");
    rig.write("good.jsonl", rows(0..3));
    rig.write("bad.jsonl", rows(254..257));
    rig.run("check --config sink.json good.jsonl").exits(0);
    let outcome = rig.run("check --config sink.json good.jsonl bad.jsonl").exits(3);
    assert_mentions(&outcome.stderr, &["bad.jsonl:3: column id: 256 does not fit UInt8"]);
    assert_eq!(rig.proxy.insert_count(), 0);
    assert_stored(&rig, "t", []);
}

#[test]
fn it_reports_every_table_even_after_a_broken_one() {
    let rig = rig("id UInt8");
    rig.configure(json!({"tables": [{"name": "absent"}, {"name": "t"}]}));
    let outcome = rig.run("check --config sink.json").exits(1);
    assert_mentions(&outcome.text(), &["absent", "Deduplicated"]);
}

#[test]
fn it_fails_when_something_else_answers_for_clickhouse() {
    let rig = rig("id UInt8");
    rig.proxy.set_rule(|_| Some(Fault::Html(200)));
    assert_mentions(&rig.run("check --config sink.json").exits(1).text(), &["127.0.0.1"]);
}
