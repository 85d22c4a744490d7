//! Random histories, applied to a map and through chsink to each engine.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

struct EngineTable {
    name: &'static str,
    /// The columns that the engine needs, beside those of a row.
    own_columns: &'static str,
    engine: &'static str,
    /// What follows the table's name in a query for its current rows.
    reading: &'static str,
}

/// The tables that each history is applied to.
const ENGINES: [EngineTable; 6] = [
    EngineTable {
        name: "replacing",
        own_columns: "ver UInt64, gone UInt8",
        engine: "ReplacingMergeTree(ver, gone) ORDER BY (grp, id)",
        reading: "FINAL",
    },
    EngineTable {
        name: "own_version",
        own_columns: "gone UInt8",
        engine: "ReplacingMergeTree(rev, gone) ORDER BY (grp, id)",
        reading: "FINAL",
    },
    EngineTable {
        name: "collapsing",
        own_columns: "sign Int8",
        engine: "CollapsingMergeTree(sign) ORDER BY (grp, id)",
        reading: "FINAL",
    },
    EngineTable {
        name: "versioned",
        own_columns: "sign Int8",
        engine: "VersionedCollapsingMergeTree(sign, rev) ORDER BY (grp, id)",
        reading: "FINAL",
    },
    EngineTable {
        name: "summing",
        own_columns: "w Int64",
        engine: "SummingMergeTree(w) ORDER BY (grp, id, val, rev)",
        reading: "FINAL ARRAY JOIN range(abs(w)) AS copy",
    },
    EngineTable {
        name: "history",
        own_columns: "w Int8",
        engine: "MergeTree ORDER BY id",
        reading: "GROUP BY ALL HAVING sum(w) != 0",
    },
];

#[derive(Clone, Copy, Debug, serde::Serialize)]
struct SourceRow {
    id: u8,
    grp: u8,
    val: u8,
    rev: u64,
}

struct Change {
    before: Option<SourceRow>,
    after: Option<SourceRow>,
    time: i64,
}

/// The table whose changes are captured. Every ClickHouse table must end up equal to it.
struct SourceTable {
    random: Rng,
    rows: BTreeMap<u8, SourceRow>,
    deleted: BTreeMap<u8, SourceRow>,
    changes: u64,
    time: i64,
}

impl SourceTable {
    fn change(&mut self) -> Change {
        let random = &mut self.random;
        self.changes += 1;
        self.time += random.choice([0, 0, 0, 1, 1000, -1, -86_400_000]).unwrap();
        let id = random.u8(..8);
        let new = SourceRow { id, grp: random.u8(..3), val: random.u8(..3), rev: self.changes };
        let before = self.rows.remove(&id);
        let after = match (before, self.deleted.remove(&id)) {
            (None, Some(identical)) if random.bool() => Some(identical),
            (Some(old), _) if random.u8(..3) == 0 => self.deleted.insert(id, old).and(None),
            (Some(old), _) if random.bool() => Some(SourceRow { grp: old.grp, ..new }),
            _ => Some(new),
        };
        self.rows.extend(after.map(|row| (id, row)));
        Change { before, after, time: self.time }
    }

    fn table(&self) -> Vec<String> {
        let text =
            |SourceRow { id, grp, val, rev }: &SourceRow| format!("{id}\t{grp}\t{val}\t{rev}");
        self.rows.values().map(text).collect()
    }
}

fn as_zset(Change { before, after, time }: &Change, random: &mut Rng) -> Vec<String> {
    let names = match before.and(*after) {
        Some(_) => ["update_before", "update_after"],
        None => ["delete", "insert"],
    };
    let record = |(row, operation, weight): (&Option<SourceRow>, &str, i8)| {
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

/// A change as one event for each table, in a transaction of three changes. An even seed imitates
/// Postgres, whose transactions are written interleaved, and so before the last one's commit. An odd seed
/// imitates MySQL, whose compressed transactions number their rows anew in each statement.
fn as_debezium(Change { before, after, time }: &Change, number: u64, seed: u64) -> Vec<Value> {
    let op = ["", "c", "d", "u"][usize::from(after.is_some()) + 2 * usize::from(before.is_some())];
    let events = ENGINES.iter().flat_map(|EngineTable { name, .. }| {
        let table = format!("Debezium_{name}");
        let last_commit = 1000 + number / 3 * 100;
        let written_early = [0, 150, 400][(number / 3 * 7 % 11 % 3) as usize];
        let lsn = last_commit - written_early + number % 3 * written_early.max(10) / 2;
        let mut event = event(&table, op, lsn, json!(before), json!(after));
        event["source"]["sequence"] = format!(r#"["{last_commit}","{lsn}"]"#).into();
        event["ts_ms"] = json!(time);
        if seed % 2 == 1 {
            let file = format!("bin.{:06}", number / 30);
            let pos = 4 + number % 30 / 3 * 100;
            event["source"] = json!({"table": table, "file": file, "pos": pos, "row": number % 2});
        }
        [Some(event), after.is_none().then_some(Value::Null)]
    });
    events.flatten().collect()
}

fn sink() -> Rig {
    let rig = Rig::new(BINARY);
    let mut tables = Vec::new();
    for format in ["ZSet", "Debezium"] {
        for EngineTable { name, own_columns, engine, .. } in ENGINES {
            let mapped = (name == "history").then(|| json!({"name": "w", "from": "$weight"}));
            let name = format!("{format}_{name}");
            create(
                &rig,
                &name,
                &format!("id UInt8, grp UInt8, val UInt8, rev UInt64, {own_columns}"),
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
fn assert_equal(rig: &Rig, source: &SourceTable, seed: u64) {
    for format in ["ZSet", "Debezium"] {
        for EngineTable { name, reading, .. } in ENGINES {
            let select = format!("SELECT id, grp, val, rev FROM {format}_{name} {reading}");
            assert_eq!(rig.database.sorted(&select), source.table(), "seed {seed}: {select}");
        }
    }
}

fn run(seed: u64) {
    let rig = sink();
    let mut random = Rng::with_seed(seed);
    // Half of the histories are dated in the future, where the clock cannot order them.
    let time = if seed.is_multiple_of(2) { 1_741_064_767_089 } else { 4_000_000_000_000 };
    let mut source = SourceTable {
        random: random.fork(),
        rows: BTreeMap::new(),
        deleted: BTreeMap::new(),
        changes: 0,
        time,
    };
    let mut server = rig.serve();
    let mut unsent = Vec::new();

    for round in 1..=12 {
        let mut events = Vec::new();
        for _ in 0..random.u8(1..8) {
            let change = source.change();
            unsent.extend(as_zset(&change, &mut random));
            events.extend(as_debezium(&change, source.changes, seed));
        }
        // Some records wait for the next round, which may part the two halves of an update.
        let settles = round % 6 == 0;
        let all = unsent.len();
        let records: String =
            unsent.drain(..if settles { all } else { random.usize(..=all) }).collect();
        for EngineTable { name, .. } in ENGINES {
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
        for EngineTable { name, .. } in &ENGINES[..5] {
            rig.database.query(&format!("OPTIMIZE TABLE {format}_{name} FINAL"));
        }
    }
    assert_equal(&rig, &source, seed);
}

#[test]
fn final_equals_the_map_for_every_engine_after_any_history() {
    let first = setting("CHSINK_TEST_SEED", 0);
    for seed in first..first + 2 {
        run(seed);
    }
}
