//! What the writer promises through outages, restarts and a full spill.

use std::time::Duration;

use chsink::{Error, OnBadRow};

use super::{Bytes, Id, builder, durable};
use crate::support::*;

#[test]
fn rows_are_stored_without_a_flush() {
    let rig = rig("id UInt64");
    let mut writer = builder(&rig).open_blocking().unwrap();
    writer.write(&Id { id: 1 }).unwrap();
    wait_until("the row is stored", || writer.report().stored == 1);
    assert_stored(&rig, "t", [1]);
}

#[test]
fn a_flush_fails_during_an_outage_and_succeeds_after_it() {
    let rig = rig("id UInt64");
    let mut writer = builder(&rig).open_blocking().unwrap();
    rig.proxy.down();
    for id in 0..10 {
        writer.write(&Id { id }).unwrap();
    }
    assert!(matches!(writer.flush(), Err(Error::Undelivered { waiting: 10, .. })));
    writer.write(&Id { id: 10 }).unwrap();
    rig.proxy.fail_next_inserts([Fault::LostReply]);
    rig.proxy.up();
    let report = eventually("a flush succeeds", || writer.flush().ok());
    assert_eq!((report.stored, report.waiting), (11, 0));
    assert_stored(&rig, "t", 0..11);
}

#[test]
fn synced_rows_outlive_their_writer_even_if_it_never_saw_clickhouse() {
    #[derive(serde::Serialize)]
    struct Row<'a> {
        id: u64,
        s: Bytes<'a>,
        f: f64,
    }
    let row = |id| Row { id, s: Bytes(b"\xff\n\"\0"), f: f64::NAN };
    let rig = rig("id UInt8, s String, f Float64");
    rig.proxy.down();
    let mut first = durable(&rig).open_blocking().unwrap();
    for id in [0, 1, 300] {
        first.write(&row(id)).unwrap();
    }
    first.sync().unwrap();
    let second = durable(&rig).open_blocking().unwrap_err();
    assert_mentions(&second.to_string(), &["is using the spill"]);
    drop(first);

    let mut second = durable(&rig).open_blocking().unwrap();
    second.write(&row(2)).unwrap();
    assert!(matches!(second.close(), Err(Error::Undelivered { waiting: 4, .. })));

    rig.proxy.up();
    let report = durable(&rig).open_blocking().unwrap().close().unwrap();
    assert_eq!((report.stored, report.rejected, report.waiting), (3, 1, 0));
    assert_stored(&rig, "t WHERE hex(s) = 'FF0A2200' AND isNaN(f)", 0..3);

    rig.database.query("ALTER TABLE t MODIFY COLUMN id UInt64");
    rig.run(&format!("dead-letters replay {SPILL}")).exits(0);
    assert_stored(&rig, "t WHERE hex(s) = 'FF0A2200' AND isNaN(f)", [0, 1, 2, 300]);
}

#[tokio::test]
async fn a_full_spill_holds_writes_up_and_loses_none() {
    let rig = rig("id UInt64, s String");
    let mut writer = durable(&rig).spill_bytes(128 << 10).open().await.unwrap();
    rig.proxy.down();
    let row = |id: u64| json!({"id": id, "s": noise(id, 1000)});
    let mut taken = 0;
    while let Ok(written) =
        tokio::time::timeout(Duration::from_millis(500), writer.write(&row(taken))).await
    {
        written.unwrap();
        taken += 1;
        assert!(taken < 200, "more was taken than the spill and two pieces hold");
    }
    rig.proxy.up();
    for id in taken..400 {
        writer.write(&row(id)).await.unwrap();
    }
    assert_eq!(writer.close().await.unwrap().stored, 400);
    assert_stored(&rig, "t", 0..400);
}

#[test]
fn more_rejected_rows_than_a_small_spill_takes_at_once_do_not_stop_the_writer() {
    let rig = rig("id UInt8");
    let builder = durable(&rig).spill_bytes(128 << 10).on_bad_row(OnBadRow::Skip);
    let mut writer = builder.batch_wait(Duration::MAX).open_blocking().unwrap();
    for id in (0..1256).rev() {
        writer.write(&Id { id }).unwrap();
    }
    let report = writer.close().unwrap();
    assert_eq!((report.stored, report.rejected), (256, 1000));
    assert!(report.rejections.iter().map(|rejection| rejection.row).eq(0..1000));
    assert_stored(&rig, "t", 0..256);
}

#[test]
fn a_writer_follows_an_alter() {
    let rig = rig("id UInt64");
    let mut writer = builder(&rig).open_blocking().unwrap();
    writer.write(&json!({"id": 1, "n": 5})).unwrap();
    assert_eq!(writer.flush().unwrap().unknown_fields, ["n"]);
    rig.database.query("ALTER TABLE t ADD COLUMN n UInt8");
    writer.write(&json!({"id": 2, "n": 6})).unwrap();
    writer.close().unwrap();
    assert_eq!(rig.database.sorted("SELECT id, n FROM t"), ["1\t0", "2\t6"]);
}
