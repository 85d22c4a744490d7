//! What the writer takes, rejects and can be told.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::{ArrayRef, RecordBatch, StringArray, StringViewArray, UInt64Array};
use chsink::{Builder, ChangelogFormat, Compression, Error, InsertFormat, OnBadRow, Report, ZSet};

use super::{Id, builder, durable};
use crate::support::*;

fn batch(ids: impl IntoIterator<Item = u64>) -> RecordBatch {
    let ids = UInt64Array::from_iter_values(ids);
    let names = StringArray::from_iter_values(ids.values().iter().map(|id| format!("n{id}")));
    RecordBatch::try_from_iter([("id", Arc::new(ids) as ArrayRef), ("s", Arc::new(names))]).unwrap()
}

fn rejected_rows(report: &Report) -> Vec<u64> {
    report.rejections.iter().map(|rejection| rejection.row).collect()
}

#[test]
fn rejected_rows_are_reported_once_by_number_and_kept() {
    let rig = rig("id UInt8, CONSTRAINT lucky CHECK id != 13");
    let mut writer = durable(&rig).batch_rows(2).open_blocking().unwrap();
    for id in [1, 300, 2, 13, 3] {
        writer.write(&Id { id }).unwrap();
    }
    let report = writer.flush().unwrap();
    assert_eq!((report.stored, report.rejected, rejected_rows(&report)), (3, 2, vec![1, 3]));
    assert_eq!(report.rejections[0].column.as_deref(), Some("id"));
    assert_eq!(report.rejections[0].reason, "300 does not fit UInt8");
    assert_mentions(&report.rejections[1].reason, &["lucky"]);
    assert_eq!(writer.close().unwrap().rejections, []);
    assert_stored(&rig, "t", 1..4);
    assert_eq!(dead_records(&rig), [r#"{"id":13}"#, r#"{"id":300}"#]);
}

#[test]
fn a_row_that_cannot_be_serialized_costs_only_itself() {
    let rig = rig("id UInt64");
    let mut writer = builder(&rig).spill_bytes(1 << 20).open_blocking().unwrap();
    let deep = (0..200).fold(json!(1), |inner, _| json!({"id": inner}));
    writer.write(&Id { id: 0 }).unwrap();
    for (written, why) in [
        (writer.write(&(1, 2)), "named fields"),
        (writer.write(&BTreeMap::from([((1, 2), 3)])), "a map's key"),
        (writer.write(&deep), "deep"),
        (writer.write(&json!({"id": "1".repeat(1 << 20)})), "larger than"),
    ] {
        let Err(Error::BadRecord { reason, .. }) = written else { panic!("{why}: {written:?}") };
        assert_mentions(&reason, &[why]);
    }
    writer.write(&Id { id: 1 }).unwrap();
    assert_eq!(writer.close().unwrap().rejected, 0);
    assert_stored(&rig, "t", 0..2);
}

#[test]
fn under_fail_exactly_the_rows_before_the_bad_one_are_stored() {
    for arrow in [false, true] {
        let rig = rig("id UInt8, s String");
        let builder = builder(&rig).on_bad_row(OnBadRow::Fail).batch_wait(Duration::MAX);
        let mut writer = builder.open_blocking().unwrap();
        let ids = [0, 1, 2, 300, 4];
        // The last write may find the writer stopped already.
        if arrow {
            for ids in ids.chunks(2) {
                let _ = writer.write_batch(&batch(ids.to_vec()));
            }
        } else {
            for &id in ids.iter() {
                let _ = writer.write(&Id { id });
            }
        }
        let error = writer.flush().unwrap_err();
        assert_eq!(
            error.to_string(),
            "the writer stopped at row 3: column id: 300 does not fit UInt8"
        );
        assert_eq!(writer.write(&Id { id: 5 }), Err(error));
        assert_stored(&rig, "t", 0..3);
    }
}

#[test]
fn arrow_batches_and_rows_share_one_order_and_the_batch_limit() {
    let rig = rig("id UInt8, s String");
    let mut writer = durable(&rig).batch_rows(100).open_blocking().unwrap();
    writer.write(&json!({"id": 0, "s": "n0"})).unwrap();
    writer.write_batch(&batch([])).unwrap();
    writer.write_batch(&batch(0..257).slice(1, 256)).unwrap();
    writer.write(&Id { id: 257 }).unwrap();
    let report = writer.close().unwrap();
    assert_eq!((report.stored, rejected_rows(&report)), (256, vec![256, 257]));
    assert_stored(&rig, "t WHERE s = concat('n', toString(id))", 0..256);
    assert!(rig.proxy.insert_count() >= 3);
}

#[test]
fn an_arrow_batch_larger_than_the_spill_passes_and_one_that_cannot_costs_only_itself() {
    let rig = rig("id UInt64, s String");
    let mut writer = builder(&rig).spill_bytes(256 << 10).open_blocking().unwrap();
    let views = |len: usize| {
        let ids = UInt64Array::from_iter_values(0..len as u64);
        let texts = (0..len).map(|_| "x".repeat(400_000 / len));
        let texts = Arc::new(StringViewArray::from_iter_values(texts));
        RecordBatch::try_from_iter([("id", Arc::new(ids) as ArrayRef), ("s", texts)]).unwrap()
    };
    assert!(matches!(writer.write_batch(&views(1)), Err(Error::BadRecord { .. })));
    writer.write_batch(&views(400)).unwrap();
    writer.close().unwrap();
    assert_stored(&rig, "t WHERE length(s) = 1000", 0..400);
}

#[test]
fn the_builder_chooses_how_inserts_are_sent() {
    let rig = rig("id UInt64");
    let builder = builder(&rig).compression(Compression::Zstd).workers(2).batch_bytes(20);
    let mut writer = builder.insert_format(InsertFormat::RowBinary).open_blocking().unwrap();
    for id in 0..6 {
        writer.write(&Id { id }).unwrap();
    }
    writer.close().unwrap();
    assert_stored(&rig, "t", 0..6);
    assert!(rig.proxy.insert_count() >= 3);
    for insert in rig.proxy.inserts() {
        assert_eq!(insert.header("content-encoding"), Some("zstd"));
        assert_mentions(&insert.sql, &["FORMAT RowBinary"]);
    }
}

#[test]
fn a_manifest_maps_columns_and_the_builder_overrides_it() {
    let rig = rig("id UInt8");
    let table = json!({"name": "t", "columns": [{"name": "id", "from": "user.id"}]});
    rig.configure(json!({"tables": [table]}));
    let manifest = |table| Builder::from_manifest(rig.path("sink.json"), table);
    let builder = manifest("t").unwrap().spill_dir(rig.path("spill"));
    let mut writer = builder.on_bad_row(OnBadRow::Skip).open_blocking().unwrap();
    for id in [4, 400] {
        writer.write(&json!({"user": {"id": id}})).unwrap();
    }
    assert_eq!(writer.close().unwrap().rejected, 1);
    assert_stored(&rig, "t", [4]);
    assert_eq!(letters(&rig).len(), 0);

    assert_mentions(&manifest("u").unwrap_err().to_string(), &["no table \"u\", only t"]);
    rig.configure(json!({"batch": {"maxRow": 1}}));
    assert_mentions(&manifest("t").unwrap_err().to_string(), &["spec.batch.maxRow"]);
}

#[test]
fn a_changelog_is_applied_in_the_order_of_writing() {
    let rig = Rig::new(BINARY);
    rig.database.query(
        "CREATE TABLE t (id UInt64, n UInt64, version UInt64, deleted UInt8) \
         ENGINE = ReplacingMergeTree(version, deleted) ORDER BY id",
    );
    let builder = builder(&rig).changelog(ChangelogFormat::ZSet).batch_rows(7);
    let mut writer = builder.open_blocking().unwrap();
    let row = |n: u64| json!({"id": n % 3, "n": n});
    for n in 0..30 {
        writer.write(&ZSet::insert(row(n), 1_741_064_767_089)).unwrap();
    }
    writer.write(&ZSet::delete(row(27), 1_741_064_767_089)).unwrap();
    assert_eq!(writer.close().unwrap().rejections, []);
    assert_eq!(rig.database.sorted("SELECT id, n FROM t FINAL"), ["1\t28", "2\t29"]);
}

#[test]
fn what_time_cannot_mend_fails_the_opening() {
    let rig = rig("id UInt64");
    let failure = |builder: Builder| builder.open_blocking().unwrap_err();
    let stranger = durable(&rig).credentials("nobody", "hunter2");
    assert!(!format!("{stranger:?}").contains("hunter2"));
    let Error::Table(refused) = failure(stranger) else { panic!("not refused by the server") };
    assert_mentions(&refused, &["Builder::credentials"]);
    assert!(refused.contains("password") && !refused.contains("hunter2"), "{refused}");
    assert!(matches!(failure(builder(&rig).workers(0)), Error::Config(_)));
    assert!(matches!(failure(builder(&rig).spill_dir(rig.path("sink.json"))), Error::Config(_)));
    rig.database.query("DROP TABLE t");
    assert_mentions(&failure(durable(&rig)).to_string(), &["create it"]);
    rig.proxy.down();
    assert!(matches!(failure(builder(&rig)), Error::Table(_)));
}
