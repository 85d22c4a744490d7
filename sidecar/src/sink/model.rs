//! The sink against a model, under seeded faults: a disk that fails and loses power, a proxy
//! that loses replies, drops parameters and limits bodies, and a real ClickHouse whose table keeps
//! changing. The table refuses rows by a CHECK, by an expression, for too many partitions, and by a
//! second CHECK whose answer changes between attempts. Memory is ample at some starts and scarce at others.
//! The column `tag` is renamed and renamed back, and rows keep bringing fields that get columns.
//!
//! In a cluster, each replica of each shard is a proxy to the same table, and the weights and the key
//! change with every start.
//!
//! Half of the requests have a key. Their producer sends them again at any later time, whatever it was told.
//!
//! The model is what each producer was told. In the end every acknowledged row must be stored once
//! or be a dead letter, no refused row may be stored, and no row at all may be stored twice.
//! Each stored row must have its `tag`, and the value of its new field.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use chsink_core::reader::{Chunk, Format};
use chsink_harness::{Database, Fault, Proxy, wait_until};
use fastrand::Rng;
use serde_json::json;
use tokio::runtime::Runtime;

use super::Sink;
use crate::config::{ConfigSource, SpecOrigin};
use crate::ingest::{self, KeySource, Request};
use crate::runtime::memory::Budget;
use crate::spill::faulty::FaultyDisk;
use crate::spill::{FileKind, RequestKey, Spill};

const STEPS: usize = 70;
/// Three long rows pass this size.
const PROXY_LIMIT: usize = 20_000;
/// Rows with this id are all alike, so only their tokens tell their batches apart.
const TWIN: u64 = 0;
/// This many rows have one new field, and the next rows another.
const ROWS_PER_FIELD: u64 = 40;

/// A safeguard to take away, to show that the model notices its absence.
#[derive(Clone, Copy, PartialEq)]
enum Without {
    Nothing,
    Sync,
    /// The table has no window, so that ClickHouse ignores tokens.
    Tokens,
    /// Producers resend without their keys.
    Keys,
}

/// Of several replies for one row, the last in this order counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Told {
    Refused,
    Nothing,
    Accepted,
}

struct SentRow {
    told: Told,
    /// It breaks a rule of the table as it is now, or as it may become.
    suspect: bool,
}

#[derive(Clone)]
struct SentRequest {
    ids: Range<u64>,
    body: String,
    key: Option<RequestKey>,
}

struct World {
    random: Rng,
    database: Database,
    /// One, or two replicas of one shard and then another shard.
    proxies: Vec<Proxy>,
    disk: FaultyDisk,
    process: Option<(Arc<Sink>, Runtime)>,
    rows: BTreeMap<u64, SentRow>,
    /// The requests that may be sent again.
    resendable: Vec<SentRequest>,
    has_keys: bool,
    twins: usize,
}

impl World {
    fn new(seed: u64, without: Without, proxies: usize) -> Self {
        let database = Database::create();
        let window = if without == Without::Tokens { 0 } else { 10_000 };
        database.query("CREATE TABLE banned (id UInt64) ENGINE = Set");
        database.query(&format!(
            "CREATE TABLE t (id UInt64, tag UInt64, sign Int8, n UInt16, s String, \
             m UInt8 MATERIALIZED toUInt8(left(s, 1) || '0'), CONSTRAINT positive CHECK sign > 0) \
             ENGINE = MergeTree PARTITION BY id % 3 ORDER BY id \
             SETTINGS non_replicated_deduplication_window = {window}"
        ));
        let disk = FaultyDisk::new(seed);
        disk.state().ignores_sync = without == Without::Sync;
        let random = Rng::with_seed(seed);
        let proxies = (0..proxies).map(|_| Proxy::start()).collect();
        let mut world = Self {
            random,
            database,
            proxies,
            disk,
            process: None,
            rows: BTreeMap::new(),
            resendable: Vec::new(),
            has_keys: without != Without::Keys,
            twins: 0,
        };
        world.start();
        // A rename is noticed only if the table was read before it.
        let table = world.process.as_ref().unwrap().0.lanes.all()[0].destination.table.clone();
        let is_read = || table.config().shards.iter().all(|it| table.replicas().is_usable(&it.id));
        wait_until("the table is read", is_read);
        world
    }

    fn start(&mut self) {
        let (servers, key) = match &Vec::from_iter(self.proxies.iter().map(Proxy::url))[..] {
            [a1, a2, b] => {
                let weight = self.random.u8(..4);
                let keys = ["id", "xxHash64(id)", "null"];
                let a = format!("{{name: a, urls: ['{a1}', '{a2}'], weight: {weight}}}");
                let shards = format!("shards: [{a}, {{name: b, urls: ['{b}']}}]");
                (shards, self.random.choice(keys).unwrap())
            }
            urls => (format!("urls: {urls:?}"), "null"),
        };
        let spec = format!(
            "{{clickhouse: {{{servers}, database: {}, settings: {{max_partitions_per_insert_block: 2}}}}, \
             tables: [{{name: t, shardBy: {key}, unknownFields: AddColumn}}], workers: {}, \
             batch: {{maxRows: 12, maxWait: 5ms}}, retry: {{maxRetries: 2, baseDelay: 1ms, maxDelay: 10ms}}}}",
            self.database.name(),
            self.random.u8(1..=3),
        );
        let origin = SpecOrigin::Spec(serde_saphyr::from_str(&spec).unwrap());
        let config = ConfigSource { origin, secrets_dir: None, serving: false }
            .read()
            .unwrap()
            .build()
            .unwrap();
        // With the smaller budgets, few batches keep their columns, and some pieces take several blocks.
        let budget = match self.random.u8(..3) {
            0 => Budget::new(4 << 10),
            1 => Budget::within(256 << 10),
            _ => Budget::within(128 << 20),
        };
        let budget = Budget { keys: 1000, ..budget };
        self.disk.state().failing = 0.0;
        let spill = Spill::new(self.disk.clone());
        let lock = spill.try_lock().unwrap().unwrap();
        let runtime = Runtime::new().unwrap();
        let start = Sink::start(config.into(), spill, lock, budget, Box::new(Clone::clone));
        self.process = Some((runtime.block_on(start).unwrap(), runtime));
    }

    fn step(&mut self) {
        let proxy = self.random.choice(&self.proxies).unwrap();
        match self.random.u8(..25) {
            0..10 => self.send(),
            10 => self.disk.state().failing = *self.random.choice(&[0.0, 0.0, 0.1, 0.4]).unwrap(),
            11 => proxy.fail_randomly(self.random.u64(..), 0.3, Fault::transient()),
            12 => proxy.fail_inserts(Fault::LostReply),
            13 => proxy.heal(),
            14 => self.alter(),
            15 | 16 => self.crash(),
            17 => proxy.set_rule(|request| {
                Some(if request.body_bytes > PROXY_LIMIT {
                    Fault::Html(413)
                } else {
                    Fault::NoParameters
                })
            }),
            18 => proxy.set_rule(|request| request.is_examination().then_some(Fault::Code(497))),
            19 => self.ban_a_recent_row(),
            20 => self.rename("tag", "label"),
            21 => self.rename("label", "tag"),
            _ => std::thread::sleep(Duration::from_millis(self.random.u64(..60))),
        }
        let (sink, _) = self.process.as_ref().unwrap();
        for held in sink.holdings().values() {
            let moved = held.totals.rows;
            assert_eq!(
                moved.accepted,
                moved.stored + held.backlog.rows + moved.dead + moved.skipped
            );
        }
    }

    /// A few requests at once, so that they share a sync. Recent ones are among them again.
    fn send(&mut self) {
        let mut requests = Vec::new();
        for _ in 0..self.random.u8(1..4) {
            let first = self.rows.len() as u64 + 1;
            let ids = first..first + self.random.u64(1..6);
            let body = ids.clone().map(|id| self.row(id)).collect();
            let mut request = SentRequest { ids, body, key: None };
            if self.random.bool() {
                request.key =
                    self.has_keys.then(|| KeySource::Token(first.to_string()).key_for("t"));
                self.resendable.push(request.clone());
            }
            requests.push(request);
            requests.extend(self.resendable.iter().nth_back(self.random.usize(..8)).cloned());
        }
        self.offer_and_note(requests);
    }

    fn offer_and_note(&mut self, requests: Vec<SentRequest>) {
        let offered = requests.iter().map(|request| (request.body.clone(), request.key));
        for (told, request) in self.offer(offered.collect()).into_iter().zip(requests) {
            for (_, row) in self.rows.range_mut(request.ids) {
                row.told = row.told.max(told);
            }
        }
    }

    fn row(&mut self, id: u64) -> String {
        let (sign, n) = match self.random.u8(..40) {
            0 => (-1, 1),
            1 => (1, -1),
            2 | 3 => (1, 300),
            _ => (1, 1),
        };
        let text = match self.random.u8(..40) {
            0 => "x: while pushing to view v".into(),
            1..12 => (0..7000)
                .fold(String::from("1"), |text, _| text + &self.random.alphanumeric().to_string()),
            _ => "1".into(),
        };
        let suspect = (sign, n) != (1, 1) || text.starts_with('x');
        self.rows.insert(id, SentRow { told: Told::Refused, suspect });
        let new_field = format!("new{}", id / ROWS_PER_FIELD);
        let row = json!({"id": id, "tag": id, "sign": sign, "n": n, "s": text, "extra": "x", new_field: id});
        format!("{row}\n")
    }

    /// The table may then refuse the retry of an insert that it has stored.
    fn ban_a_recent_row(&mut self) {
        let Some((id, row)) = self.rows.iter_mut().nth_back(self.random.usize(..5)) else { return };
        row.suspect = true;
        self.database.query(&format!("INSERT INTO banned VALUES ({id})"));
    }

    fn offer(&self, requests: Vec<(String, Option<RequestKey>)>) -> Vec<Told> {
        let (sink, runtime) = self.process.as_ref().unwrap();
        let offer = async |(body, key): (String, _)| {
            let chunk = Chunk::new(body.into(), Format::JSON);
            let request = Request { key, ..Request::new("t", chunk) };
            let checked = ingest::check(&sink.lanes, request).await.unwrap();
            match ingest::commit(&sink.lanes, &checked).await {
                Ok(_) => Told::Accepted,
                Err(refusal) if refusal.may_have_kept_rows() => Told::Nothing,
                Err(_) => Told::Refused,
            }
        };
        runtime.block_on(futures_util::future::join_all(requests.into_iter().map(offer)))
    }

    fn alter(&mut self) {
        let name = self.database.name();
        let ban = format!("ADD CONSTRAINT IF NOT EXISTS allowed CHECK id NOT IN {name}.banned");
        let changes = [
            &ban,
            "DROP CONSTRAINT IF EXISTS allowed",
            "ADD COLUMN IF NOT EXISTS extra String",
            "DROP COLUMN IF EXISTS extra",
            "MODIFY COLUMN n UInt8",
            "MODIFY COLUMN n UInt16",
        ];
        let change = self.random.choice(changes).unwrap();
        self.apply(change);
    }

    fn apply(&self, change: &str) {
        // A sink that has forgotten the rename has added `tag` again. The verdict finds that.
        match self.database.try_query(&format!("ALTER TABLE t {change}")) {
            Err(error) if !error.contains("DUPLICATE_COLUMN") => panic!("{change}: {error}"),
            _ => {}
        }
    }

    /// ClickHouse itself may store an insert that overlaps a rename without that column's values. So
    /// the sink is cut off from it meanwhile.
    fn rename(&self, from: &str, to: &str) {
        self.proxies.iter().for_each(Proxy::down);
        wait_until("the sink's last statement ends", || self.proxies.iter().all(Proxy::is_idle));
        self.apply(&format!("RENAME COLUMN IF EXISTS {from} TO {to}"));
        self.proxies.iter().for_each(Proxy::up);
    }

    /// The process dies in the middle of whatever it is writing.
    fn crash(&mut self) {
        self.disk.state().changes_left = Some(self.random.u32(..10));
        self.send();
        self.disk = if self.random.u8(..4) == 0 {
            self.disk.after_kill()
        } else {
            self.disk.after_power_cut()
        };
        self.process = None;
        self.start();
    }

    fn flush(&self) {
        let (sink, runtime) = self.process.as_ref().unwrap();
        let flush =
            async { tokio::time::timeout(Duration::from_secs(120), sink.lanes.flush()).await };
        runtime.block_on(flush).unwrap_or_else(|_| panic!("stuck: {:?}", sink.report()));
    }

    /// Mends everything, and lets the sink finish.
    fn settle(&mut self) {
        self.proxies.iter().for_each(Proxy::heal);
        self.rename("label", "tag");
        self.disk.state().failing = 0.0;
        self.flush();
        for _ in 0..2 {
            assert_eq!(
                self.offer(vec![(format!("{{\"id\":{TWIN},\"sign\":1}}"), None)]),
                [Told::Accepted]
            );
            self.twins += 1;
            self.flush();
        }
        // What a flush has confirmed must hold after one more power cut.
        self.disk = self.disk.after_power_cut();
        self.process = None;
        self.start();
        self.offer_and_note(self.resendable.clone());
        self.flush();
    }

    /// Each dead letter's id, and whether it is marked as maybe stored.
    fn dead_letters(&self) -> Vec<(u64, bool)> {
        let spill = Spill::new(self.disk.clone());
        let mut letters = Vec::new();
        assert_eq!(spill.list(FileKind::Batch).unwrap(), []);
        for name in spill.list(FileKind::Dead).unwrap() {
            let Ok(batch) = spill.peek(&name) else { continue };
            let read = batch.rejected(|letter| {
                let record: serde_json::Value = serde_json::from_slice(letter.record)?;
                letters.push((
                    record["id"].as_u64().unwrap(),
                    letter.rejection.fate.is_maybe_stored(),
                ));
                Ok(())
            });
            read.unwrap();
        }
        letters
    }

    fn verdict(&self) -> Result<(), String> {
        let stored = self.database.numbers("SELECT id FROM t");
        let letters = self.dead_letters();
        let copies = |id| stored.iter().filter(|&&stored| stored == id).count();
        for (&id, SentRow { told, suspect }) in &self.rows {
            let marks: Vec<_> =
                letters.iter().filter(|letter| letter.0 == id).map(|letter| letter.1).collect();
            let fault = match (told, copies(id), marks.as_slice()) {
                (_, 2.., _) | (_, 1, [false]) | (_, _, [_, _, ..]) => "twice",
                (Told::Accepted, 0, []) => "lost",
                (Told::Refused, 1, _) | (Told::Refused, _, [_]) => "kept although refused",
                (_, _, [false]) if !suspect => "rejected although good",
                _ => continue,
            };
            return Err(format!(
                "{fault}: row {id}, {told:?}, {} copies, letters {marks:?}",
                copies(id)
            ));
        }
        let new_value = "coalesce(COLUMNS('^new'), 0)";
        let select = format!("SELECT id FROM t WHERE tag != id OR {new_value} != id");
        if let [id, ..] = self.database.numbers(&select)[..] {
            return Err(format!("incomplete: row {id}"));
        }
        let twins = copies(TWIN);
        if twins == self.twins {
            Ok(())
        } else {
            Err(format!("{twins} of {} identical batches stored", self.twins))
        }
    }
}

fn run(seed: u64, without: Without, proxies: usize) -> Result<(), String> {
    let mut world = World::new(seed, without, proxies);
    for _ in 0..STEPS {
        world.step();
    }
    world.settle();
    world.verdict().map_err(|fault| format!("{fault} (seed {seed})"))
}

fn holds(proxies: usize) {
    let seeds = std::env::var("CHSINK_TEST_SEEDS").map_or(5, |seeds| seeds.parse().unwrap());
    (0..seeds).try_for_each(|seed| run(seed, Without::Nothing, proxies)).unwrap();
}

#[test]
fn every_acknowledged_row_is_stored_once_or_kept_through_any_fault() {
    holds(1);
}

#[test]
fn the_same_holds_for_shards_and_replicas() {
    holds(3);
}

/// Threads make a seed's run vary, so the first seed to show the fault is looked for.
fn finds(fault: &str, without: Without) -> bool {
    (0..30).any(|seed| run(seed, without, 1).is_err_and(|found| found.starts_with(fault)))
}

#[test]
fn the_model_finds_a_lost_row_when_files_are_not_synced() {
    assert!(finds("lost", Without::Sync));
}

#[test]
fn the_model_finds_a_duplicate_when_tokens_have_no_effect() {
    assert!(finds("twice", Without::Tokens));
}

#[test]
fn the_model_finds_a_duplicate_when_resends_have_no_keys() {
    assert!(finds("twice", Without::Keys));
}
