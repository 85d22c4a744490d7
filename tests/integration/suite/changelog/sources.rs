//! `changelog.sources`

use super::*;

fn change(schema: &str, table: &str, id: u64) -> Value {
    let mut event = event(table, "c", id, Value::Null, json!({"id": id}));
    event["source"]["db"] = "shop".into();
    event["source"]["schema"] = schema.into();
    event
}

#[test]
fn sources_choose_among_namesakes_and_fill_tables_of_other_names() {
    let rig = changelog_rig("Debezium", COLUMNS, REPLACING);
    create(&rig, "all", COLUMNS, REPLACING);
    let table = |name, sources| json!({"name": name, "changelog": {"format": "Debezium", "sources": sources}});
    rig.configure(json!({"tables": [table("t", ["eu.t"]), table("all", ["e*.*"])]}));
    let server = serve(&rig);
    let events = lines(&[change("eu", "t", 1), change("us", "t", 2), change("es", "other", 3)]);
    assert_eq!(post_changes(&server, &events).is(200).json()["skipped"], 1);
    assert_eq!(server.status().unlisted_tables.unwrap().names, ["shop.us.t"]);
    assert_eq!(server.accept("t", &events)["skipped"], 2);
    server.flush();
    assert_eq!(current(&rig, "id"), ["1"]);
    assert_stored(&rig, "all", [1, 3]);
}

#[test]
fn two_sources_for_one_table_are_a_warning_until_the_spec_lists_them() {
    let rig = changelog_rig("Debezium", COLUMNS, REPLACING);
    let server = serve(&rig);
    post_changes(&server, change("eu", "t", 1).to_string()).is(200);
    assert_eq!(warnings(&server), [""; 0]);
    post_changes(&server, change("us", "t", 2).to_string()).is(200);
    assert_mentions(&server.table("t").warnings[0].message, &["shop.eu.t", "shop.us.t", "sources"]);
    server.await_generation(set_changelog(&rig, json!({"sources": ["*.t"]})));
    assert_eq!(warnings(&server), [""; 0]);
}
