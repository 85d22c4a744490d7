//! The writer leaves its host's process as it found it.

use std::process::Command;

use chsink::Builder;
use chsink_harness::{Authority, Outcome, Proxy, memory};
use rustls::crypto::CryptoProvider;

use super::{Id, builder};
use crate::support::*;

const MANIFEST: &str = "CHSINK_TEST_HOST_MANIFEST";

/// The mask of the signals that the process handles, and how many threads chsink has in it.
fn traces() -> (String, usize) {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let mask = status.lines().find(|line| line.starts_with("SigCgt")).unwrap();
    // The C library takes the first two real-time signals for its threads, so those are left out.
    let handled_signals = mask[mask.len() - 7..].to_owned();
    // A thread may end between the listing and the reading of its name.
    let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let names = threads.filter_map(|task| std::fs::read_to_string(task.path().join("comm")).ok());
    (handled_signals, names.filter(|name| name == "chsink\n").count())
}

/// Runs `test` again in a process of its own, which finds the rig's manifest in [`MANIFEST`].
#[track_caller]
fn run_as_host(rig: &Rig, test: &str) -> Outcome {
    let mut host = Command::new(std::env::current_exe().unwrap());
    host.args(["--nocapture", test]).env(MANIFEST, rig.path("sink.json"));
    let outcome = Outcome::of(&mut host).exits(0);
    // A name that matches no test exits with 0 too.
    assert_mentions(&outcome.stdout, &[" 1 passed"]);
    outcome
}

#[allow(deprecated)]
fn be_the_host(manifest: &str) {
    let useless =
        CryptoProvider { cipher_suites: Vec::new(), ..rustls::crypto::ring::default_provider() };
    useless.install_default().unwrap();
    let before = traces();
    let secrets = std::path::Path::new(manifest).with_file_name("secrets");
    let builder = Builder::from_manifest(manifest, "t").unwrap().secrets_dir(secrets);
    let mut writer = builder.open_blocking().unwrap();
    writer.write(&Id { id: 7 }).unwrap();
    writer.close().unwrap();
    wait_until("no thread or handler is left", || traces() == before);
}

/// What it checks is global, so it runs itself again in a process of its own.
#[test]
fn a_host_keeps_its_tls_provider_signals_and_output() {
    if let Ok(manifest) = std::env::var(MANIFEST) {
        return be_the_host(&manifest);
    }
    let rig = rig("id UInt64");
    let authority = Authority::generate();
    let proxy = Proxy::start_tls(authority.server("127.0.0.1", None));
    rig.write("secrets/tls/clickhouse-ca.crt", authority.certificate());
    rig.configure(json!({"clickhouse": {"urls": [proxy.url()], "tlsSecretRef": {"name": "tls"}}}));

    let outcome = run_as_host(&rig, "a_host_keeps_its_tls_provider_signals_and_output");
    assert_eq!(outcome.stderr, "");
    assert_stored(&rig, "t", [7]);
}

#[tokio::test]
async fn either_writer_works_inside_a_hosts_runtime_and_moves_between_its_tasks() {
    let rig = rig("id UInt64");
    let builder = builder(&rig).batch_rows(50);
    let mut blocking = builder.open_blocking().unwrap();
    for id in 0..500 {
        blocking.write(&Id { id }).unwrap();
    }
    blocking.close().unwrap();

    let task = tokio::spawn(async move {
        let mut writer = builder.open().await?;
        writer.write(&Id { id: 500 }).await?;
        writer.close().await
    });
    assert_eq!(task.await.unwrap().unwrap().stored, 1);
    assert_stored(&rig, "t", 0..501);
}

/// It measures the process, so it runs itself again in one of its own.
#[test]
fn rejected_rows_do_not_stay_in_the_hosts_memory() {
    let Ok(manifest) = std::env::var(MANIFEST) else {
        run_as_host(&rig("id UInt8"), "rejected_rows_do_not_stay_in_the_hosts_memory");
        return;
    };
    let spill = std::path::Path::new(&manifest).with_file_name("spill");
    let builder = Builder::from_manifest(&manifest, "t").unwrap().spill_dir(spill);
    let mut writer = builder.open_blocking().unwrap();
    let mut peak_after = |ids: std::ops::Range<u64>| {
        ids.for_each(|id| writer.write(&Id { id }).unwrap());
        writer.flush().unwrap();
        memory::anonymous_peak(std::process::id())
    };
    let first = peak_after(1000..101_000);
    let growth = peak_after(101_000..301_000).saturating_sub(first);
    assert_eq!(writer.close().unwrap().rejected, 300_000);
    assert!(growth < 200_000 * 100, "{growth} bytes more than {first}");
}
