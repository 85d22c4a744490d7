//! Random histories, applied to a map and through chsink to each engine.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

/// Each table's name, own columns, engine, and the query that reads it.
const ENGINES: [(&str, &str, &str, &str); 6] = [
    (
        "replacing",
        "ver UInt64, gone UInt8",
        "ReplacingMergeTree(ver, gone) ORDER BY (grp, id)",
        "FINAL",
    ),
    ("own_version", "gone UInt8", "ReplacingMergeTree(rev, gone) ORDER BY (grp, id)", "FINAL"),
    ("collapsing", "sign Int8", "CollapsingMergeTree(sign) ORDER BY (grp, id)", "FINAL"),
    (
        "versioned",
        "sign Int8",
        "VersionedCollapsingMergeTree(sign, rev) ORDER BY (grp, id)",
        "FINAL",
    ),
    (
        "summing",
        "w Int64",
        "SummingMergeTree(w) ORDER BY (grp, id, val, rev)",
        "FINAL ARRAY JOIN range(abs(w)) AS copy",
    ),
    ("history", "w Int8", "MergeTree ORDER BY id", "GROUP BY ALL HAVING sum(w) != 0"),
];

#[derive(Clone, Copy, Debug, serde::Serialize)]
struct Row {
    id: u8,
    grp: u8,
    val: u8,
    rev: u64,
}

struct Change {
    before: Option<Row>,
    after: Option<Row>,
    time: i64,
}

/// The source of truth.
struct Source {
    random: Rng,
    rows: BTreeMap<u8, Row>,
    deleted: BTreeMap<u8, Row>,
    changes: u64,
    time: i64,
}

impl Source {
    fn change(&mut self) -> Change {
        let random = &mut self.random;
        self.changes += 1;
        self.time += random.choice([0, 0, 0, 1, 1000, -1, -86_400_000]).unwrap();
        let id = random.u8(..8);
        let new = Row { id, grp: random.u8(..3), val: random.u8(..3), rev: self.changes };
        let before = self.rows.remove(&id);
        let after = match (before, self.deleted.remove(&id)) {
            (None, Some(identical)) if random.bool() => Some(identical),
            (Some(old), _) if random.u8(..3) == 0 => self.deleted.insert(id, old).and(None),
            (Some(old), _) if random.bool() => Some(Row { grp: old.grp, ..new }),
            _ => Some(new),
        };
        self.rows.extend(after.map(|row| (id, row)));
        Change { before, after, time: self.time }
    }

    fn table(&self) -> Vec<String> {
        let text = |Row { id, grp, val, rev }: &Row| format!("{id}\t{grp}\t{val}\t{rev}");
        self.rows.values().map(text).collect()
    }
}

fn as_zset(Change { before, after, time }: &Change, random: &mut Rng) -> Vec<String> {
    let names = match before.and(*after) {
        Some(_) => ["update_before", "update_after"],
        None => ["delete", "insert"],
    };
    let record = |(row, operation, weight): (&Option<Row>, &str, i8)| {
        let mut row = json!(row.as_ref()?);
        let record = match random.u8(..4) {
            0 => json!({"weight": weight, "emit_timestamp": time, "event": row}),
            1 => json!({"operation": operation, "weight": weight, "event": row}),
            2 => return Some(zset(operation, *time, row)),
            _ => {
                row["__weight"] = weight.into();
                row
            }
        };
        Some(format!("{record}\n"))
    };
    [(before, names[0], -1), (after, names[1], 1)].into_iter().filter_map(record).collect()
}

/// The events for every table. Even seeds are Postgres, and odd ones MySQL, three rows to an event.
fn as_debezium(Change { before, after, time }: &Change, number: u64, seed: u64) -> Vec<Value> {
    let op = ["", "c", "d", "u"][usize::from(after.is_some()) + 2 * usize::from(before.is_some())];
    let events = ENGINES.iter().flat_map(|(engine, ..)| {
        let table = format!("Debezium_{engine}");
        let mut event = event(&table, op, 1000 + number, json!(before), json!(after));
        event["ts_ms"] = json!(time);
        if seed % 2 == 1 {
            let (file, pos) = (format!("bin.{:06}", number / 30), 4 + number % 30 / 3 * 100);
            event["source"] = json!({"table": table, "file": file, "pos": pos, "row": number % 3});
        }
        [Some(event), after.is_none().then_some(Value::Null)]
    });
    events.flatten().collect()
}

fn sink() -> Rig {
    let (rig, mut tables) = (Rig::new(BINARY), Vec::new());
    for format in ["ZSet", "Debezium"] {
        for (name, own, engine, _) in ENGINES {
            let mapped = (name == "history").then(|| json!({"name": "w", "from": "$weight"}));
            let name = format!("{format}_{name}");
            create(
                &rig,
                &name,
                &format!("id UInt8, grp UInt8, val UInt8, rev UInt64, {own}"),
                engine,
            );
            let columns = Vec::from_iter(mapped);
            tables.push(json!({"name": name, "changelog": {"format": format}, "columns": columns}));
        }
    }
    rig.configure(
        json!({"tables": tables, "workers": 4, "batch": {"maxRows": 6, "maxWait": "1ms"}}),
    );
    rig
}

#[track_caller]
fn assert_equal(rig: &Rig, source: &Source, seed: u64) {
    for format in ["ZSet", "Debezium"] {
        for (name, _, _, query) in ENGINES {
            let select = format!("SELECT id, grp, val, rev FROM {format}_{name} {query}");
            assert_eq!(rig.database.sorted(&select), source.table(), "seed {seed}: {select}");
        }
    }
}

fn run(seed: u64) {
    let (rig, mut random) = (sink(), Rng::with_seed(seed));
    // Half of the histories are dated in the future, where the clock cannot order them.
    let time = if seed.is_multiple_of(2) { 1_741_064_767_089 } else { 4_000_000_000_000 };
    let (rows, deleted) = Default::default();
    let mut source = Source { random: random.fork(), rows, deleted, changes: 0, time };
    let (mut server, mut unsent) = (rig.serve(), Vec::new());

    for round in 1..=12 {
        let mut events = Vec::new();
        for _ in 0..random.u8(1..8) {
            let change = source.change();
            unsent.extend(as_zset(&change, &mut random));
            events.extend(as_debezium(&change, source.changes, seed));
        }
        // What is kept back may be the second half of an update.
        let (settles, all) = (round % 6 == 0, unsent.len());
        let records: String =
            unsent.drain(..if settles { all } else { random.usize(..=all) }).collect();
        for (name, ..) in ENGINES {
            assert_eq!(server.accept(&format!("ZSet_{name}"), &records)["errors"], json!([]));
        }
        assert_eq!(
            post_changes(&server, json!(events).to_string()).is(200).json()["errors"],
            json!([])
        );

        if settles {
            rig.proxy.up();
            server.flush();
            assert_equal(&rig, &source, seed);
        }
        let faults = [Fault::LostReply, Fault::Close, Fault::LostReply];
        rig.proxy.fail_next_inserts(faults.into_iter().cycle().take(random.usize(..6)));
        match random.u8(..4) {
            0 => rig.proxy.down(),
            1 => rig.proxy.up(),
            _ => {}
        }
        if round == 6 || random.u8(..5) == 0 {
            drop(server);
            server = rig.serve();
        }
    }
    assert_eq!(letters(&rig), [] as [Value; 0]);
    for format in ["ZSet", "Debezium"] {
        for (name, ..) in &ENGINES[..5] {
            rig.database.query(&format!("OPTIMIZE TABLE {format}_{name} FINAL"));
        }
    }
    assert_equal(&rig, &source, seed);
}

#[test]
fn final_equals_the_map_for_every_engine_after_any_history() {
    let first = std::env::var("CHSINK_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    (first..first + 2).for_each(run);
}
