//! The examples do what they say.

use crate::support::*;

#[expect(dead_code, reason = "its main only parses arguments and prints")]
#[path = "../../../../sidecar/examples/write.rs"]
mod write;

#[tokio::test]
async fn the_writing_example_stores_two_visits_and_rejects_one() {
    let rig = Rig::new(BINARY);
    rig.database.create_table("visits", "id UInt64, page String, status UInt8, at DateTime");
    let (url, spill) = (rig.proxy.url(), rig.path("spill"));
    let report = write::write(&url, rig.database.name(), spill.to_str().unwrap()).await.unwrap();
    assert_eq!((report.stored, report.rejected), (2, 1));
    assert_eq!(report.rejections[0].reason, "404 does not fit UInt8");
    assert_stored(&rig, "visits WHERE at > now() - 600", [1, 2]);
}
