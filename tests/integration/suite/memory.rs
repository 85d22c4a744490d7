//! The memory limit holds, whatever is acknowledged and whatever the spill holds.
//!
//! `serve` reads its limit from a file that the test mounts, and the test compares its peak with that.
//! The limit is `CHSINK_TEST_MEMORY` MiB, 128 by default, and `CHSINK_TEST_SCALE` multiplies the loads.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use crate::otlp;
use crate::support::*;

fn limit() -> usize {
    (setting("CHSINK_TEST_MEMORY", 128) as usize) << 20
}

fn scaled(count: usize) -> usize {
    count * setting("CHSINK_TEST_SCALE", 1) as usize
}

fn serve_limited(rig: &Rig) -> Server {
    let limit = format!("echo {} >/sys/fs/cgroup/memory.max", limit());
    serve_after(rig, &format!("mount -t tmpfs tmpfs /sys/fs/cgroup && {limit}"))
}

/// Delivers everything, and asserts how many rows were stored and how many became dead letters.
#[track_caller]
fn assert_delivered_within_limit(server: &Server, stored: usize, dead: usize) {
    server.flush();
    assert_accounts(server, [stored + dead, stored, 0, dead, 0].map(|rows| rows as u64));
    let peak = server.peak_anonymous_memory() as usize;
    println!("peak: {} of {} MiB", peak >> 20, limit() >> 20);
    assert!(peak < limit());
}

/// A rig with eight tables of these columns. They store nothing, to spare the server.
fn eight_tables(columns: &str) -> (Rig, [String; 8]) {
    let rig = Rig::new(BINARY);
    let names = std::array::from_fn(|index| format!("t{index}"));
    for name in &names {
        rig.database.query(&format!("CREATE TABLE {name} ({columns}) ENGINE = Null SETTINGS allow_suspicious_fixed_string_types = 1"));
    }
    rig.configure(json!({"tables": names.each_ref().map(|name| json!({"name": name}))}));
    (rig, names)
}

/// Sends `body` to each table at once, as a producer that tries again after a 503.
fn send_to_each(server: &Server, tables: &[String], body: &str) {
    thread::scope(|scope| {
        for table in tables {
            server.await_schema(table);
            let post = move || Some(server.post(table, body)).filter(|reply| reply.status != 503);
            scope.spawn(move || (0..100).find_map(|_| post()).unwrap().is(200));
        }
    });
}

#[test]
#[cfg_attr(not(can_mount_tmpfs), ignore = "`unshare` may not mount a tmpfs here")]
fn requests_of_only_bad_rows_for_many_tables() {
    let (rig, tables) = eight_tables("n UInt8");
    let rows = scaled(10_000).min(99_999);
    let server = serve_limited(&rig);
    send_to_each(
        &server,
        &tables,
        &String::from_iter((0..rows).map(|n| json!({"n": 1000 + n}).to_string())),
    );
    assert_delivered_within_limit(&server, 0, 8 * rows);
}

#[test]
#[cfg_attr(not(can_mount_tmpfs), ignore = "`unshare` may not mount a tmpfs here")]
fn a_full_row_after_sparse_ones_in_wide_tables() {
    let names = Vec::from_iter((0..1000).map(|column| format!("c{column}")));
    let (rig, tables) = eight_tables(&format!("n UInt32, {} String", names.join(" String, ")));
    let rows = scaled(20_000).min(99_999);
    let full = Value::from_iter(names.iter().map(|name| (name.clone(), "x")));
    let server = serve_limited(&rig);
    send_to_each(
        &server,
        &tables[..scaled(1).min(8)],
        &(r#"{"n":1}"#.repeat(rows) + &full.to_string()),
    );
    assert_delivered_within_limit(&server, scaled(1).min(8) * (rows + 1), 0);
}

#[test]
#[cfg_attr(not(can_mount_tmpfs), ignore = "`unshare` may not mount a tmpfs here")]
fn a_large_resource_that_many_records_share() {
    let rig = Rig::new(BINARY);
    rig.database
        .query("CREATE TABLE t (ResourceAttributes Map(String, String), Body UInt8) ENGINE = Null");
    rig.configure(json!({"tables": [{"name": "t", "otlp": "Logs"}]}));
    let server = serve_limited(&rig);
    server.await_schema("t");
    let resource =
        json!({"attributes": [{"key": "k", "value": {"stringValue": "x".repeat(200_000)}}]});
    // Each bad record's letter holds the resource, and all of them must fit the spill.
    let pairs = scaled(800).min(2000);
    let records = (0..2 * pairs).map(|n| json!({"body": {"intValue": n % 2 * 300}}));
    otlp::export_json(&server, "logs", otlp::log_request(resource, records)).is(200);
    assert_delivered_within_limit(&server, pairs, pairs);
}

#[test]
#[cfg_attr(not(can_mount_tmpfs), ignore = "`unshare` may not mount a tmpfs here")]
fn rows_that_an_alter_turns_bad() {
    let rig = rig("n UInt16");
    let server = serve_limited(&rig);
    server.await_schema("t");
    rig.proxy.down();
    let pairs = scaled(75_000).min(limit() / 128);
    server.accept("t", r#"{"n":999}{"n":1}"#.repeat(pairs));
    rig.database.query("ALTER TABLE t MODIFY COLUMN n UInt8");
    rig.proxy.up();
    assert_delivered_within_limit(&server, pairs, pairs);
    assert_eq!(rig.database.count("t"), pairs as u64);
}

#[test]
#[cfg_attr(not(can_mount_tmpfs), ignore = "`unshare` may not mount a tmpfs here")]
fn an_alter_that_widens_rows_which_may_be_stored() {
    let rig = rig("id UInt64");
    let rows = scaled(20_000).min(100_000);
    let server = serve_limited(&rig);
    server.await_schema("t");
    rig.proxy.fail_inserts(Fault::Code(241));
    server.accept(
        "t",
        String::from_iter((0..rows).map(|id| json!({"id": id, "f": "x"}).to_string())),
    );
    await_reason(&server, "ClickHouseBusy");
    rig.database.query(
        "ALTER TABLE t ADD COLUMN f FixedString(8000), ADD COLUMN d Nullable(UInt8) DEFAULT 7 \
         SETTINGS allow_suspicious_fixed_string_types = 1",
    );
    // The retry would not notice an ALTER between its reading of the table and its insert.
    let before = rig.proxy.insert_count();
    wait_until("the table is read again", || rig.proxy.insert_count() > before + 1);
    rig.proxy.heal();
    assert_delivered_within_limit(&server, rows, 0);
    assert_stored(&rig, "t WHERE d = 7 AND f = toFixedString('x', 8000)", 0..rows as u64);
    let inserts = rig.proxy.inserts();
    assert!(inserts.iter().all(|insert| insert.token() == inserts[0].token()));
}

#[test]
#[cfg_attr(not(can_mount_tmpfs), ignore = "`unshare` may not mount a tmpfs here")]
fn the_largest_requests_at_once_and_none_larger() {
    let (rig, tables) = eight_tables("s String");
    rig.configure(
        json!({"ingest": {"maxRequestBytes": "1Gi"}, "clickhouse": {"compression": "None"}}),
    );
    let row = json!({"s": noise(0, 10_000)}).to_string();
    let rows = limit() / 8 / row.len();
    let server = serve_limited(&rig);
    send_to_each(&server, &tables, &row.repeat(rows));
    let too_large = compress("zstd", row.repeat(rows + 1).as_bytes());
    let refusal = server.post_with("t0", &[("content-encoding", "zstd")], too_large).is(413);
    assert_mentions(&refusal.error(), &["memory limit"]);
    assert_delivered_within_limit(&server, 8 * rows, 0);
}

#[test]
#[cfg_attr(not(can_mount_tmpfs), ignore = "`unshare` may not mount a tmpfs here")]
fn records_that_grow_many_times_in_their_rows() {
    let (rig, tables) = eight_tables("wide Array(FixedString(10000)), t Tuple(a UInt8)");
    let padded = |bytes: usize| format!(r#"{{"wide":[{}null]}}"#, "null,".repeat(bytes / 10_000));
    let unknown =
        format!(r#"{{"t":{{{}"a":1}}}}"#, r#""b":1,"#.repeat(scaled(50_000).min(limit() / 128)));
    let server = serve_limited(&rig);
    send_to_each(&server, &tables, &[padded(limit() / 9), padded(limit()), unknown].concat());
    assert_delivered_within_limit(&server, 16, 8);
}

#[test]
#[cfg_attr(not(can_mount_tmpfs), ignore = "`unshare` may not mount a tmpfs here")]
fn a_binary_value_that_grows_many_times_as_text() {
    let rig = rig("s String");
    let type_name = format!("Array(Tuple({} UInt8))", "n".repeat(100));
    let header = [b"\x01\x01s", &[type_name.len() as u8][..], type_name.as_bytes()].concat();
    // A list of 2 to the 21st items, and an empty one.
    let body = [header, vec![0x80, 0x80, 0x80, 1], vec![7; 1 << 21], vec![0]].concat();
    let server = serve_limited(&rig);
    server.await_schema("t");
    let path = "/?query=INSERT+INTO+t+FORMAT+RowBinaryWithNamesAndTypes";
    server.try_post(path, &[], &body).unwrap().is(200);
    assert_delivered_within_limit(&server, 1, 1);
}

#[test]
#[cfg_attr(not(can_mount_tmpfs), ignore = "`unshare` may not mount a tmpfs here")]
fn debezium_bodies_of_every_size_up_to_their_pool_s() {
    let rig = Rig::new(BINARY);
    rig.database.query(
        "CREATE TABLE t (id UInt64, s String, ver UInt64, gone UInt8) \
         ENGINE = ReplacingMergeTree(ver, gone) ORDER BY id",
    );
    rig.configure(json!({"tables": [{"name": "t", "changelog": {"format": "Debezium"}}]}));
    let server = serve_limited(&rig);
    server.await_schema("t");
    for id in 1..=8 {
        let after = json!({"id": id, "s": "x".repeat(id * limit() / 320)});
        let source = json!({"connector": "postgresql", "table": "t", "lsn": id});
        let event = json!({"after": after, "source": source, "op": "c"}).to_string();
        server.try_post("/v1/changes", &[], event.as_bytes()).unwrap().is(200);
    }
    assert_delivered_within_limit(&server, 8, 0);
}

/// Writes a batch file of format version 2 with one request.
fn write_batch(rig: &Rig, table: &str, records: usize, rejected: Vec<Value>, body: &[u8]) {
    let id = uuid::Uuid::from_u128(fastrand::u128(..));
    let frame = |seed: u32, json: Value, body: &[u8]| {
        let json = json.to_string().into_bytes();
        let words =
            [json.len() as u32, body.len() as u32, crc32fast::hash(&json), crc32fast::hash(body)];
        let words = words.map(u32::to_le_bytes).concat();
        let mut checksum = crc32fast::Hasher::new_with_initial(seed);
        checksum.update(&words);
        [b"\xffCHS", &words[..], &checksum.finalize().to_le_bytes(), &json, body].concat()
    };
    let now = jiff::Timestamp::now();
    let of_table = json!({"database": rig.database.name(), "name": table});
    let header = frame(0, json!({"version": 2, "id": id, "table": of_table, "created": now}), &[]);
    let request = json!({"data": {
        "records": {"start": 0, "end": records}, "receivedAt": now, "format": {"json": "stream"},
        "firstLine": 1, "rejected": rejected,
    }});
    let entry = frame(crc32fast::hash(id.as_bytes()) | 1, request, body);
    rig.write(
        &format!("spill/{:020}-{}.batch", 1, id.simple()),
        [&header[..], &header, &entry].concat(),
    );
}

#[test]
#[cfg_attr(not(can_mount_tmpfs), ignore = "`unshare` may not mount a tmpfs here")]
fn a_spill_with_a_cause_for_each_rejected_row() {
    let (rig, tables) = eight_tables("n UInt8");
    let rows = scaled(5_000).min(99_999);
    let now = jiff::Timestamp::now();
    let rejection = |record: usize| {
        json!({"records": {"start": record, "end": record + 1}, "at": now, "fate": "told",
            "column": "n", "cause": "does not fit UInt8", "value": (1000 + record).to_string()})
    };
    let body =
        String::from_iter((0..rows).map(|n| json!({"n": 1000 + n}).to_string())) + r#"{"n":1}"#;
    for table in &tables {
        write_batch(&rig, table, rows + 1, (0..rows).map(rejection).collect(), body.as_bytes());
    }
    assert_delivered_within_limit(&serve_limited(&rig), 8, 0);
    let listed = rig.run("dead-letters list --spill-dir spill --json --table t7").exits(0).stdout;
    assert_eq!(listed.lines().count(), rows);
    assert_mentions(listed.lines().last().unwrap(), &[&format!("{} does not fit", 999 + rows)]);
}

#[test]
#[cfg_attr(not(can_mount_tmpfs), ignore = "`unshare` may not mount a tmpfs here")]
fn a_spill_with_requests_larger_than_this_process_would_take() {
    let (rig, tables) = eight_tables("s String");
    let row = json!({"s": noise(0, 100_000)}).to_string();
    let rows = limit() / 2 / row.len();
    for table in &tables[..2] {
        write_batch(&rig, table, rows, Vec::new(), row.repeat(rows).as_bytes());
    }
    let server = serve_limited(&rig);
    assert_delivered_within_limit(&server, 2 * rows, 0);
    drop(server);

    // One that cannot be read within the limit waits, and holds up no other table.
    write_batch(&rig, "t0", 2 * rows, Vec::new(), row.repeat(2 * rows).as_bytes());
    let server = serve_limited(&rig);
    assert_mentions(&server.await_problem("t0").message, &["resources.limits.memory"]);
    assert_eq!(server.accept("t1?wait=stored", &row)["stored"], true);
    assert!((server.peak_anonymous_memory() as usize) < limit() / 2);
}

#[test]
#[cfg_attr(not(can_mount_tmpfs), ignore = "`unshare` may not mount a tmpfs here")]
fn a_slow_upload_holds_no_memory_that_others_need() {
    let rig = rig("id UInt8, s String");
    let server = serve_limited(&rig);
    server.await_schema("t");
    let large = json!({"id": 1, "s": "x".repeat(10_000)}).to_string().repeat(limit() / 16 / 10_000);
    let spaces = 3 << 20;
    let mut slow = connect(&server);
    slow.write_all(&raw_request(&format!("content-length: {}", large.len() + spaces), &large))
        .unwrap();
    let others_are_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut left = spaces;
            while !others_are_done.load(Ordering::SeqCst) && left > 10_000 {
                slow.write_all(&[b' '; 10_000]).unwrap();
                left -= 10_000;
                thread::sleep(Duration::from_millis(100));
            }
            slow.write_all(&vec![b' '; left]).unwrap();
        });
        let statuses = [large.clone(), rows(256..4000)].map(|body| server.post("t", body).status);
        others_are_done.store(true, Ordering::SeqCst);
        assert_eq!(statuses, [200, 200]);
    });
    assert_eq!(read_status(slow), Some(200));
    assert_delivered_within_limit(&server, 2 * (limit() / 16 / 10_000), 3744);
}
