//! SIGKILL at random moments, behind a faulty proxy. `make soak` runs the long version.
//!
//! `CHSINK_TEST_KILLS` sets the number of kills, and `CHSINK_TEST_SEED` the seed.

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

/// One request that a producer sent.
struct SentRequest {
    ids: Range<u64>,
    acknowledged: bool,
}

/// What one run did.
#[derive(Default)]
struct Totals {
    acknowledged: u64,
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
        (0..sinks).map(|sink| thread::spawn(move || run(kills / sinks, seed + sink))),
    );
    for (seed, run) in (seed..).zip(runs) {
        let Totals { acknowledged, stored, bad_letters, parked, inserts, faulted, alters } =
            run.join().unwrap();
        assert!(acknowledged > 0 && faulted > 0, "the run proved nothing");
        println!(
            "{} kills and {alters} ALTERs, seed {seed}: {acknowledged} rows acknowledged, none lost, none \
             twice. {stored} stored, {bad_letters} bad rows as dead letters and {parked} good ones \
             parked, counting rows whose reply a kill cut off. {faulted} of {inserts} inserts met a fault.",
            kills / sinks,
        );
    }
}

fn run(kills: u64, seed: u64) -> Totals {
    let rig = rig(&format!(
        "id UInt64, n UInt8, m UInt8 MATERIALIZED throwIf(id % {THROWN} = 0), \
         CONSTRAINT refused CHECK id % {REFUSED} != 0"
    ));
    rig.configure(json!({"workers": 2, "batch": {"maxRows": 500}, "retry": {"maxRetries": 2, "baseDelay": "1ms"}}));
    rig.proxy.set_rule(faults(seed));

    let mut rng = Rng::with_seed(seed);
    let next_id = AtomicU64::new(0);
    let mut sent = Vec::new();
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
                sent.extend(kill_under_load(&rig, &next_id, &mut rng));
            }
        });
        if kill % KILLS_BETWEEN_DRAINS == 0 || kill == kills {
            has_faulted_under_kills |= rig.proxy.inserts().iter().any(|sent| sent.fault.is_some());
            rig.run(&format!("drain {SPILL}")).exits(0);
            let inserts = rig.proxy.take_inserts();
            totals.inserts += inserts.len();
            totals.faulted += inserts.iter().filter(|insert| insert.fault.is_some()).count();
        }
    }
    assert!(has_faulted_under_kills, "the run proved nothing");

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
    for SentRequest { ids, acknowledged } in &sent {
        let kept = ids.clone().filter(|id| stored.contains(id) || dead.contains(id)).count();
        let all_or_nothing = kept == ids.clone().count() || (kept == 0 && !acknowledged);
        assert!(all_or_nothing, "{kept} of {ids:?} were kept; acknowledged: {acknowledged}");
    }
    assert_eq!(rig.spilled("damaged").len(), 0);

    let acknowledged = sent.iter().filter(|request| request.acknowledged);
    let bad_letters = dead.iter().filter(|id| is_bad(id)).count();
    Totals {
        acknowledged: acknowledged.map(|request| request.ids.end - request.ids.start).sum(),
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

/// Kills the sidecar under three producers.
fn kill_under_load(rig: &Rig, next_id: &AtomicU64, rng: &mut Rng) -> Vec<SentRequest> {
    let inserts = rig.proxy.insert_count();
    let server = rig.serve();
    let sent = thread::scope(|scope| {
        let server = &server;
        let producers = [(); 3]
            .map(|()| rng.fork())
            .map(|rng| scope.spawn(move || produce(server, next_id, rng)));
        // However slow the machine is, the sidecar must sometimes live long enough to deliver.
        if rng.bool() {
            wait_until("an insert starts", || rig.proxy.insert_count() > inserts);
        }
        thread::sleep(Duration::from_millis(rng.u64(..400)));
        server.kill();
        producers.into_iter().flat_map(|producer| producer.join().unwrap()).collect()
    });
    assert_eq!(server.wait(), None, "it ended before it was killed");
    sent
}

/// Posts until a request gets no reply. No id is ever sent twice.
fn produce(server: &Server, next_id: &AtomicU64, mut rng: Rng) -> Vec<SentRequest> {
    let mut sent = Vec::new();
    for _ in 0..10_000 {
        let count = rng.u64(1..30);
        let first = next_id.fetch_add(count, Ordering::Relaxed);
        let row = |id: u64| json!({"id": id, "extra": "x", "n": if id.is_multiple_of(REJECTED) { 300 } else { 1 }});
        let body: String = (first..first + count).map(|id| format!("{}\n", row(id))).collect();
        let acknowledged =
            server.try_post("/v1/tables/t", &[], body.as_bytes()).map(|r| r.is(200)).is_ok();
        sent.push(SentRequest { ids: first..first + count, acknowledged });
        if !acknowledged {
            break;
        }
        thread::sleep(Duration::from_millis(rng.u64(..20)));
    }
    sent
}

#[track_caller]
fn once_each(ids: impl IntoIterator<Item = u64>) -> HashSet<u64> {
    let mut seen = HashSet::new();
    let twice: Vec<_> = ids.into_iter().filter(|&id| !seen.insert(id)).collect();
    assert!(twice.is_empty(), "{} ids are there twice, the first being {}", twice.len(), twice[0]);
    seen
}
