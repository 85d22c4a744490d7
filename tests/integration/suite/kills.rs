//! SIGKILL at random moments, behind a faulty proxy. `make soak` runs the long version.
//!
//! A producer sends a request again, under its key, until it hears a reply.
//!
//! `CHSINK_TEST_KILLS` sets the number of kills, and `CHSINK_TEST_SEED` the seed. Under
//! `make check-volumes`, a power cut follows half of the kills.

use std::collections::HashSet;
use std::ops::Range;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use crate::support::*;

/// A CHECK refuses the ids that are multiples of this, so kills also land inside searches.
const REFUSED: u64 = 1_499;
/// An expression fails for the multiples of this.
const THROWN: u64 = 2_003;
/// The sidecar rejects the multiples of this, while their column is narrow.
const REJECTED: u64 = 1_009;
/// A sidecar that is killed so often falls behind. A drain lets later kills meet fresh batches too.
const KILLS_BETWEEN_DRAINS: u64 = 25;
const ALTERS: [&str; 4] = [
    "ADD COLUMN IF NOT EXISTS extra String",
    "DROP COLUMN IF EXISTS extra",
    "MODIFY COLUMN n UInt8",
    "MODIFY COLUMN n UInt16",
];

/// One of the producers, which outlive the sidecar.
struct Producer<'a> {
    next_id: &'a AtomicU64,
    has_keys: bool,
    rng: Rng,
    /// The ids of the request that has had no reply yet.
    unanswered: Option<Range<u64>>,
    /// How many resends were answered as duplicates.
    duplicates: usize,
}

/// What one run did.
#[derive(Default)]
struct Totals {
    acknowledged: u64,
    duplicates: usize,
    stored: usize,
    bad_letters: usize,
    parked: usize,
    inserts: usize,
    faulted: usize,
    alters: usize,
}

/// A long run mostly sleeps, so it is spread over several sinks.
#[test]
fn every_acknowledged_id_is_stored_exactly_once() {
    let kills = setting("CHSINK_TEST_KILLS", 30);
    let seed = setting("CHSINK_TEST_SEED", 1);
    let sinks = kills.div_ceil(1000).min(5);
    let runs = Vec::from_iter(
        (0..sinks).map(|sink| thread::spawn(move || run(kills / sinks, seed + sink, true))),
    );
    for (seed, run) in (seed..).zip(runs) {
        let Totals {
            acknowledged,
            duplicates,
            stored,
            bad_letters,
            parked,
            inserts,
            faulted,
            alters,
        } = run.join().unwrap();
        assert!(acknowledged > 0 && faulted > 0, "the run proved nothing");
        println!(
            "{} kills and {alters} ALTERs, seed {seed}: {acknowledged} rows acknowledged, none lost, none \
             twice. {stored} stored, {bad_letters} bad rows as dead letters and {parked} good ones \
             parked. {duplicates} resends were duplicates. {faulted} of {inserts} inserts met a fault.",
            kills / sinks,
        );
    }
}

/// Few kills fall between a request's write and its reply, so the run goes on until one does.
#[test]
#[should_panic(expected = "ids are there twice")]
fn without_keys_the_same_producers_store_rows_twice() {
    for seed in 0..30 {
        run(10, seed, false);
    }
}

fn run(kills: u64, seed: u64, has_keys: bool) -> Totals {
    let rig = rig(&format!(
        "id UInt64, n UInt8, m UInt8 MATERIALIZED throwIf(id % {THROWN} = 0), \
         CONSTRAINT refused CHECK id % {REFUSED} != 0"
    ));
    rig.configure(json!({"workers": 2, "batch": {"maxRows": 500}, "retry": {"maxRetries": 2, "baseDelay": "1ms"}}));
    rig.proxy.set_rule(faults(seed));
    let volume = Volume::from_environment(&rig);

    let mut rng = Rng::with_seed(seed);
    let next_id = AtomicU64::new(0);
    let mut producers = [(); 3].map(|()| Producer {
        next_id: &next_id,
        has_keys,
        rng: rng.fork(),
        unanswered: None,
        duplicates: 0,
    });
    let mut totals = Totals::default();
    let mut has_faulted_under_kills = false;
    for kill in 1..=kills {
        let alter = rng.choice(ALTERS).filter(|_| rng.u8(..10) == 0);
        totals.alters += usize::from(alter.is_some());
        thread::scope(|scope| {
            let delay = Duration::from_millis(rng.u64(..200));
            let database = &rig.database;
            scope.spawn(move || {
                alter
                    .inspect(|_| thread::sleep(delay))
                    .map(|alter| database.query(&format!("ALTER TABLE t {alter}")))
            });
            if rng.u8(..10) == 0 {
                kill_during_start(&rig, &mut rng);
            } else {
                kill_under_load(&rig, &mut producers, &mut rng);
            }
        });
        if let Some(volume) = &volume
            && rng.bool()
        {
            volume.cut_power();
        }
        if kill == kills {
            let server = rig.serve();
            assert!(producers.iter_mut().all(|producer| producer.send(&server)));
        }
        if kill % KILLS_BETWEEN_DRAINS == 0 || kill == kills {
            has_faulted_under_kills |= rig.proxy.inserts().iter().any(|sent| sent.fault.is_some());
            rig.run(&format!("drain {SPILL}")).exits(0);
            let inserts = rig.proxy.take_inserts();
            totals.inserts += inserts.len();
            totals.faulted += inserts.iter().filter(|insert| insert.fault.is_some()).count();
        }
    }
    // A run without keys is one of many short ones, and needs no fault.
    assert!(has_faulted_under_kills || !has_keys, "the run proved nothing");

    let letters = letters(&rig);
    let id_of = |letter: &Value| {
        letter["record"].as_str().unwrap().parse::<Value>().unwrap()["id"].as_u64().unwrap()
    };
    let stored = once_each(rig.database.numbers("SELECT id FROM t"));
    let dead = once_each(letters.iter().map(id_of));
    let is_refused = |id: &u64| id.is_multiple_of(REFUSED) || id.is_multiple_of(THROWN);
    let is_bad = |id: &u64| is_refused(id) || id.is_multiple_of(REJECTED);
    assert!(!stored.iter().any(is_refused));
    for letter in letters.iter().filter(|letter| letter["maybeStored"] == false) {
        assert!(is_bad(&id_of(letter)) && !stored.contains(&id_of(letter)), "{letter}");
    }
    let acknowledged = next_id.load(Ordering::Relaxed);
    assert_eq!(
        (0..acknowledged).find(|id| !stored.contains(id) && !dead.contains(id)),
        None,
        "lost"
    );
    assert_eq!(rig.spilled("damaged").len(), 0);

    let bad_letters = dead.iter().filter(|id| is_bad(id)).count();
    Totals {
        acknowledged,
        duplicates: producers.iter().map(|producer| producer.duplicates).sum(),
        stored: stored.len(),
        bad_letters,
        parked: dead.len() - bad_letters,
        ..totals
    }
}

/// Fails a quarter of the inserts, and few enough of the other queries that inserts get their turn.
fn faults(seed: u64) -> impl FnMut(&chsink_harness::Request) -> Option<Fault> + Send {
    let mut rng = Rng::with_seed(seed);
    let faults = Fault::transient();
    move |request| {
        // The rows of some batches are then found without an examination.
        if request.is_examination() && rng.u8(..20) == 0 {
            return Some(Fault::Code(497));
        }
        let percent = if request.is_insert() { 25 } else { 3 };
        rng.choice(&faults).filter(|_| rng.u8(..100) < percent).cloned()
    }
}

/// Kills the sidecar while it starts and recovers.
fn kill_during_start(rig: &Rig, rng: &mut Rng) {
    let mut command =
        rig.command(&format!("serve {SPILL} --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0"));
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    thread::sleep(Duration::from_micros(rng.u64(..30_000)));
    child.kill().unwrap();
    child.wait().unwrap();
}

/// Kills the sidecar under its producers.
fn kill_under_load(rig: &Rig, producers: &mut [Producer], rng: &mut Rng) {
    let inserts = rig.proxy.insert_count();
    let server = rig.serve();
    thread::scope(|scope| {
        for producer in producers {
            scope.spawn(|| producer.send_until_unanswered(&server));
        }
        // However slow the machine is, the sidecar must sometimes live long enough to deliver.
        if rng.bool() {
            wait_until("an insert starts", || rig.proxy.insert_count() > inserts);
        }
        thread::sleep(Duration::from_millis(rng.u64(..400)));
        server.kill();
    });
    assert_eq!(server.wait(), None, "it ended before it was killed");
}

impl Producer<'_> {
    fn send_until_unanswered(&mut self, server: &Server) {
        for _ in 0..10_000 {
            if !self.send(server) {
                return;
            }
            thread::sleep(Duration::from_millis(self.rng.u64(..20)));
        }
    }

    /// Sends the unanswered request, or else a new one. Returns whether a reply came.
    fn send(&mut self, server: &Server) -> bool {
        let ids = self.unanswered.get_or_insert_with(|| {
            let count = self.rng.u64(1..30);
            let first = self.next_id.fetch_add(count, Ordering::Relaxed);
            first..first + count
        });
        let row = |id: u64| json!({"id": id, "extra": "x", "n": if id.is_multiple_of(REJECTED) { 300 } else { 1 }});
        let mut body: String = ids.clone().map(|id| format!("{}\n", row(id))).collect();
        // Some requests are large enough to be written directly. A resend is as long as the first try.
        if ids.start.is_multiple_of(8) {
            body += &" ".repeat(32_768 + ids.start as usize % 9_973);
        }
        let key = ids.start.to_string();
        let headers = Vec::from_iter(self.has_keys.then_some(("idempotency-key", key.as_str())));
        let Ok(reply) = server.try_post("/v1/tables/t", &headers, body.as_bytes()) else {
            return false;
        };
        self.duplicates += usize::from(reply.is(200).json()["duplicate"] == true);
        self.unanswered = None;
        true
    }
}

#[track_caller]
fn once_each(ids: impl IntoIterator<Item = u64>) -> HashSet<u64> {
    let mut seen = HashSet::new();
    let twice: Vec<_> = ids.into_iter().filter(|&id| !seen.insert(id)).collect();
    assert!(twice.is_empty(), "{} ids are there twice, the first being {}", twice.len(), twice[0]);
    seen
}
