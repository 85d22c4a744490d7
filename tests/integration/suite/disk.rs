//! A volume that fills before `spill.size` is reached.

use std::fs;
use std::io::Write;

use crate::backlog::fill;
use crate::support::*;

const SMALL_VOLUME: &str = "mount -t tmpfs -o size=2m tmpfs spill";

fn serve_on_a_small_volume(rig: &Rig) -> Server {
    let server = serve_after(rig, SMALL_VOLUME);
    server.await_schema("t");
    server
}

#[test]
#[cfg_attr(not(can_mount_tmpfs), ignore = "`unshare` may not mount a tmpfs here")]
fn a_disk_filled_by_the_backlog_refuses_requests_and_recovers_by_delivering() {
    let rig = rig("id UInt64, s String, CONSTRAINT unlucky CHECK id != 13");
    let server = serve_on_a_small_volume(&rig);
    rig.proxy.down();
    let sent = fill(&server, "t");
    assert!(server.status().spill.problem.is_some());

    // The refused row needs notes and a dead letter, and they need room too.
    rig.proxy.up();
    assert_accounts(&server, [sent, sent - 1, 0, 1, 0]);
    wait_until("it takes rows", || server.post("t", wide_rows(sent..sent + 50)).status == 200);
    server.flush();
    assert_stored(&rig, "t", (0..sent + 50).filter(|&id| id != 13));
}

#[test]
#[cfg_attr(not(can_mount_tmpfs), ignore = "`unshare` may not mount a tmpfs here")]
fn a_disk_filled_by_something_else_refuses_requests_until_there_is_room() {
    let rig = rig("id UInt64, s String");
    let server = serve_on_a_small_volume(&rig);
    let filler = format!("/proc/{}/cwd/spill/filler", server.pid());
    fs::write(&filler, vec![1; 4 << 20]).unwrap_err();
    assert_eq!(fill(&server, "t"), 0);
    server.get("/readyz").is(503);
    server.get("/healthz").is(200);

    // A pod that is not ready gets no requests, so it has to notice without one.
    fs::remove_file(filler).unwrap();
    wait_until("it is ready again", || server.get("/readyz").status == 200);
    server.accept("t?wait=stored", wide_rows(50..60));
    assert_stored(&rig, "t", 50..60);
    assert_accounts(&server, [10, 10, 0, 0, 0]);
}

#[test]
#[cfg_attr(not(can_mount_tmpfs), ignore = "`unshare` may not mount a tmpfs here")]
fn a_full_volume_drains_however_many_of_its_tiny_rows_turn_out_bad() {
    for bad_one_in in [2, 10] {
        let rig = rig("id UInt8");
        rig.configure(json!({"spill": {"size": "512Ki"}, "batch": {"maxRows": 10_000}}));
        rig.proxy.down();
        let server = serve_after(&rig, "mount -t tmpfs -o size=512k tmpfs spill");
        let row = |index| json!({"id": if index % bad_one_in == 0 { 300 + index } else { 1 }});
        let body: String = (0..1000).map(|index| row(index).to_string()).collect();
        let sent =
            1000 * (0..1000).take_while(|_| server.post("t", &body).status == 200).count() as u64;
        assert!(sent > 30_000, "{sent}");

        rig.proxy.up();
        server.flush();
        let bad = sent / bad_one_in;
        assert_accounts(&server, [sent, sent - bad, 0, bad, 0]);
        assert_eq!((rig.database.count("t"), server.table("t").dead_letters), (sent - bad, bad));
        wait_until("every batch is closed", || server.table("t").backlog.batches == 0);
    }
}

#[test]
#[cfg_attr(not(can_mount_tmpfs), ignore = "`unshare` may not mount a tmpfs here")]
fn a_first_request_without_a_free_descriptor_is_refused_and_ends_nothing() {
    let rig = rig("id UInt64");
    let server = serve_after(&rig, "ulimit -n 64");
    server.await_schema("t");
    let mut first = connect(&server);
    let idle = Vec::from_iter((0..80).map(|_| connect(&server)));
    wait_until("the descriptors are gone", || server.log().contains("cannot accept a connection"));
    first.write_all(&raw_request("content-length: 9", &rows(0..1))).unwrap();
    // A connection to ClickHouse may have been closed meanwhile, and have left a descriptor.
    assert!(matches!(read_status(first), Some(200 | 503)));
    drop(idle);
    wait_until("it takes rows", || server.post("t", rows(1..2)).status == 200);
}

#[test]
fn a_volume_that_hangs_does_not_stop_the_health_check() {
    let rig = Rig::new(BINARY);
    // There are more tables than the runtime has threads.
    let tables = Vec::from_iter((0..17).map(|index| format!("t{index}")));
    rig.configure(
        json!({"tables": Vec::from_iter(tables.iter().map(|name| json!({"name": name})))}),
    );
    let server = rig.serve();
    for table in &tables {
        server.accept(table, rows(0..1));
    }
    // Opening a pipe waits for its other end, which no one opens.
    for batch in rig.spilled("batch") {
        let pipe = rig.path("pipe");
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        std::fs::rename(pipe, batch).unwrap();
    }
    for table in &tables {
        rig.database.create_table(table, "id UInt64");
    }
    let hung_threads = || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap().flatten();
        let waits =
            threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("wchan")).ok());
        waits.filter(|wait| ["wait_for_partner", "fifo_open"].contains(&wait.as_str())).count()
    };
    wait_until("every table's reading hangs", || hung_threads() == tables.len());
    server.get("/healthz").is(200);
    assert_eq!(server.table("t0").backlog.rows, 1);
}
