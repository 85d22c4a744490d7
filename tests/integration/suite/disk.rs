//! A volume that fills before `spill.size` is reached.

use std::fs;
use std::process::Command;

use crate::backlog::fill;
use crate::support::*;

/// Starts `serve` with a 2 MiB file system on the spill. The mount is in a namespace of its own, so
/// it ends with the process.
fn serve_on_a_small_volume(rig: &Rig) -> Server {
    let mut command = Command::new("unshare");
    command.current_dir(rig.path(".")).args(["--map-root-user", "--mount", "sh", "-c"]);
    command.args([r#"mount -t tmpfs -o size=2m tmpfs spill && exec "$@""#, "sh"]);
    command.args([BINARY, "serve"]).args(SPILL.split(' '));
    let server = Server::start(command);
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
