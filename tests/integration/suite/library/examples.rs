//! The examples do what they say.

use crate::support::*;

#[expect(dead_code, reason = "its main only parses arguments and prints")]
#[path = "../../../../sidecar/examples/write.rs"]
mod write;

#[tokio::test]
async fn the_writing_example_stores_two_visits_and_rejects_one() {
    let rig = Rig::new(BINARY);
    rig.database.create_table("visits", "id UInt64, page String, status UInt8, at DateTime");
    let url = rig.proxy.url();
    let spill = rig.path("spill");
    let report = write::write(&url, rig.database.name(), spill.to_str().unwrap()).await.unwrap();
    assert_eq!((report.stored, report.rejected), (2, 1));
    assert_eq!(report.rejections[0].reason, "404 does not fit UInt8");
    assert_stored(&rig, "visits WHERE at > now() - 600", [1, 2]);
}

#[expect(dead_code, reason = "its main only parses arguments and prints")]
#[path = "../../../../sidecar/examples/encode.rs"]
mod encode;

#[test]
fn the_encoding_example_gives_an_insert_of_two_orders() {
    let rig = Rig::new(BINARY);
    let columns = "id UInt64, item String, count UInt8, price Decimal(9, 2)";
    rig.database.create_table("orders", &format!("{columns}, added DateTime DEFAULT now()"));
    let (statement, frame) = encode::encode(&rig.proxy.url(), rig.database.name()).unwrap();
    rig.database.send(&statement, &frame);
    let stored = rig.database.sorted("SELECT * EXCEPT added FROM orders WHERE added > now() - 600");
    assert_eq!(stored, ["1\ttea\t2\t3.5", "3\tjam\t1\t4.25"]);
}
