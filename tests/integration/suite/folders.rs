//! A folder in place of a file.

use crate::support::*;

#[test]
fn files_are_read_in_order_each_by_its_name_without_hidden_ones_and_markers() {
    let rig = rig("id UInt8");
    rig.write("in/b.csv", "id\n2\n302\n");
    rig.write("in/a/deep.jsonl.gz", compress("gzip", b"{\"id\":1}{\"id\":301}"));
    rig.write("in/c", "{\"id\":3}{\"id\":303}");
    rig.write("in/empty.parquet", "");
    for passed_over in ["_SUCCESS", ".b.csv.crc", "_temporary/0.json", ".git/x.json"] {
        rig.write(&format!("in/{passed_over}"), rows(9..10));
    }
    std::os::unix::fs::symlink("nowhere", rig.path("in/.#lock")).unwrap();
    let send = "send --config sink.json --resume --spill-dir in/spill in";
    let said = rig.run(send).exits(3).stderr;
    let places =
        Vec::from_iter(said.lines().filter_map(|line| Some(line.split_once(": column")?.0)));
    assert_eq!(places, ["in/a/deep.jsonl.gz:1", "in/b.csv:3", "in/c:1"]);
    rig.run(send).exits(0);
    assert_stored(&rig, "t", 1..4);
}

#[test]
fn a_folder_without_files_and_a_value_in_a_folders_name_are_pointed_out() {
    let rig = rig("id UInt8");
    rig.write("in/_SUCCESS", "");
    assert_mentions(&rig.run("send --config sink.json in").exits(1).stderr, &["has no file"]);
    rig.write("in/year=2025/0.json", rows(0..1));
    std::os::unix::fs::symlink("year=2025", rig.path("in/latest")).unwrap();
    assert_mentions(
        &rig.run("send --config sink.json in").exits(0).stderr,
        &["warning", "year=2025"],
    );
    assert_stored(&rig, "t", 0..1);
}
