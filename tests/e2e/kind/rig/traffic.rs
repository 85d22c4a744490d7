//! Rows with unique ids, and the record of which were acknowledged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Site, name, until};

const ROWS_PER_REQUEST: u64 = 10;
/// Ends the traffic of a test that hangs.
const MAX_ROUNDS: u32 = 5000;

/// What was sent to one table.
pub struct Ledger<'a> {
    site: &'a Site,
    table: &'a str,
    next: AtomicU64,
    /// Each acknowledged id, and the producer that it went through.
    acknowledged: Mutex<BTreeMap<u64, String>>,
    /// The producer and the reply of each request that was not acknowledged.
    failures: Mutex<Vec<(String, String)>>,
}

impl<'a> Ledger<'a> {
    pub fn new(site: &'a Site, table: &'a str) -> Self {
        Self {
            site,
            table,
            next: AtomicU64::new(0),
            acknowledged: Mutex::default(),
            failures: Mutex::default(),
        }
    }

    /// The ledger of a table that was renamed.
    pub fn moved_to(self, table: &'a str) -> Self {
        Self { table, ..self }
    }

    /// Sends new rows through a producer, once, and returns the reply's status.
    pub fn try_send(&self, pod: &str, message: &str) -> u16 {
        let first = self.next.fetch_add(ROWS_PER_REQUEST, SeqCst);
        let ids = first..first + ROWS_PER_REQUEST;
        let rows: Vec<_> =
            ids.clone().map(|id| json!({"id": id, "message": message}).to_string()).collect();
        let path = format!("/v1/tables/{}", self.table);
        let (status, reply) = self.site.post(pod, 8080, &path, &rows.join("\n"));
        if status == 200 {
            assert_eq!(
                serde_json::from_str::<Value>(&reply).unwrap()["accepted"],
                ROWS_PER_REQUEST
            );
            self.acknowledged.lock().unwrap().extend(ids.map(|id| (id, pod.to_owned())));
        } else {
            self.note_failure(pod, status, &reply);
        }
        status
    }

    /// Sends new rows under a key, until they have been acknowledged twice.
    pub fn send_twice_under_a_key(&self, pod: &str) {
        let id = self.next.fetch_add(1, SeqCst);
        let path = format!("/v1/tables/{}?key={id}", self.table);
        let send = || {
            let (status, reply) = self.site.post(pod, 8080, &path, &json!({"id": id}).to_string());
            if status != 200 {
                self.note_failure(pod, status, &reply);
            }
            (status, reply)
        };
        until(send, |(status, _)| *status == 200);
        self.acknowledged.lock().unwrap().insert(id, pod.into());
        let (_, reply) = until(send, |(status, _)| *status == 200);
        assert!(reply.contains(r#""duplicate":true"#), "{reply}");
    }

    fn note_failure(&self, pod: &str, status: u16, reply: &str) {
        self.failures.lock().unwrap().push((pod.into(), format!("{status}: {reply}")));
    }

    /// The replies to `pod`'s requests that have failed since the last call.
    pub fn take_failures(&self, pod: &str) -> Vec<String> {
        let failures = std::mem::take(&mut *self.failures.lock().unwrap());
        failures.into_iter().filter(|(from, _)| from == pod).map(|(_, reply)| reply).collect()
    }

    /// Sends new rows through a producer until some are acknowledged.
    #[track_caller]
    pub fn send(&self, pod: &str) {
        until(|| self.try_send(pod, "row"), |status| *status == 200);
    }

    /// A row for a Job to send. The test must then see the Job succeed.
    pub fn row_for_job(&self) -> String {
        let id = self.next.fetch_add(1, SeqCst);
        self.acknowledged.lock().unwrap().insert(id, "job".into());
        json!({"id": id}).to_string()
    }

    /// Keeps sending through every running pod of `selector`, even one that is being deleted.
    pub fn under_traffic(&self, selector: &str, test: impl FnOnce()) {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, SeqCst);
            }
        }
        let stopped = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                for _ in (0..MAX_ROUNDS).take_while(|_| !stopped.load(SeqCst)) {
                    let pods = self.site.list("pods", selector);
                    for pod in pods.iter().filter(|pod| pod["status"]["phase"] == "Running") {
                        self.try_send(&name(pod), "traffic");
                    }
                    thread::sleep(Duration::from_millis(400));
                }
            });
            let _stop = Stop(&stopped);
            test();
        });
    }

    /// Waits until each of `pods` has acknowledged rows that are sent from now on.
    #[track_caller]
    pub fn await_traffic(&self, pods: &[String]) {
        let from = self.next.load(SeqCst);
        let seen = || {
            let acknowledged = self.acknowledged.lock().unwrap();
            acknowledged.range(from..).map(|(_, pod)| pod.clone()).collect::<BTreeSet<_>>()
        };
        until(seen, |seen| pods.iter().all(|pod| seen.contains(pod)));
    }

    /// Waits until all that is acknowledged so far is stored, and checks that nothing is stored
    /// twice or was never sent. A row whose reply was lost may or may not be there.
    #[track_caller]
    pub fn await_stored_once(&self) {
        let acknowledged: Vec<u64> = self.acknowledged.lock().unwrap().keys().copied().collect();
        assert!(!acknowledged.is_empty(), "nothing was acknowledged");
        let missing = || {
            let rows = self.site.query(&format!("SELECT id FROM {} ORDER BY id", self.table));
            let stored: Vec<u64> = rows.lines().map(|id| id.parse().unwrap()).collect();
            assert_eq!(stored.windows(2).find(|pair| pair[0] == pair[1]), None, "stored twice");
            assert!(stored.last().is_none_or(|id| *id < self.next.load(SeqCst)), "never sent");
            let missing = acknowledged.iter().filter(|id| stored.binary_search(id).is_err());
            missing.take(20).collect::<Vec<_>>()
        };
        until(missing, Vec::is_empty);
    }
}
