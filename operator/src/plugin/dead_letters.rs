//! `kubectl chsink dead-letters`: runs `chsink dead-letters` on each of a sink's spills.
//!
//! A claim without a pod gets a Job that only mounts it. The command is run in that Job's pod, and not
//! as the Job, so that no record reaches the cluster's logs.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use chsink_crds::report::Remains;
use chsink_crds::terminal::count;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use serde_json::{Map, Value};

use super::kubectl::CANNOT_RUN;
use super::{Kubectl, fleet, in_parallel, note, say};
use crate::build::{self, ValidSink};
use crate::claims::{last_known_remains, never_bound};
use crate::names::{self, Role};
use crate::pods;
use crate::settings::OperatorSettings;
use crate::snapshot::SinkObjects;

/// The exit status of a replay in which some rows were rejected again.
const REJECTED_AGAIN: u8 = 3;

#[derive(clap::Subcommand)]
pub enum DeadLettersCommand {
    /// Count dead letters by cause, or print them
    List {
        #[command(flatten)]
        choice: LetterChoice,
        /// Print each one as a line of JSON, with its record and its `pod` or `claim`
        #[arg(long)]
        json: bool,
    },
    /// Check dead letters against the table as it is now, and store each one that fits, once
    Replay {
        #[command(flatten)]
        choice: LetterChoice,
        /// Say what would be stored, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Send rows marked maybeStored as new rows, although ClickHouse may hold them
        #[arg(long)]
        allow_duplicates: bool,
        /// Replay only the letters in FILE: lines as `list --json` prints them, each with its
        /// corrected `record`
        #[arg(long, value_name = "FILE")]
        edits: Option<PathBuf>,
    },
    /// Delete dead letters
    Purge {
        #[command(flatten)]
        choice: LetterChoice,
        /// Say what would be deleted, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(clap::Args)]
pub struct LetterChoice {
    /// The ClickHouseSink
    sink: String,
    /// Only this table's
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// Only those whose cause, as `list` shows it, holds this text, or whose column is this
    #[arg(long, value_name = "TEXT")]
    cause: Option<String>,
    /// Only the one with this id, as `list --json` shows it; may be repeated
    #[arg(long = "id", value_name = "ID")]
    ids: Vec<String>,
    /// Only those that were rejected before this time, such as 2026-03-04T12:00:00Z
    #[arg(long, value_name = "TIME")]
    before: Option<Timestamp>,
}

impl DeadLettersCommand {
    fn choice(&self) -> &LetterChoice {
        let (Self::List { choice, .. } | Self::Replay { choice, .. } | Self::Purge { choice, .. }) =
            self;
        choice
    }

    /// The command to run beside a spill.
    fn words(&self) -> Vec<String> {
        let (verb, switches) = match *self {
            Self::List { json, .. } => ("list", vec![("--json", json)]),
            Self::Replay { dry_run, allow_duplicates, .. } => {
                ("replay", vec![("--dry-run", dry_run), ("--allow-duplicates", allow_duplicates)])
            }
            Self::Purge { dry_run, .. } => ("purge", vec![("--dry-run", dry_run)]),
        };
        let mut words = Vec::from(["chsink", "dead-letters", verb].map(String::from));
        words.extend(switches.iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_string()));
        let LetterChoice { table, cause, ids, before, .. } = self.choice();
        words.extend(table.iter().map(|table| format!("--table={table}")));
        words.extend(cause.iter().map(|cause| format!("--cause={cause}")));
        words.extend(ids.iter().map(|id| format!("--id={id}")));
        words.extend(before.iter().map(|time| format!("--before={time}")));
        words.extend(self.edits().map(|_| "--edits=-".into()));
        words
    }

    fn edits(&self) -> Option<&Path> {
        if let Self::Replay { edits, .. } = self { edits.as_deref() } else { None }
    }

    fn prints_json(&self) -> bool {
        matches!(self, Self::List { json: true, .. })
    }

    fn changes_letters(&self) -> bool {
        matches!(self, Self::Replay { dry_run: false, .. } | Self::Purge { dry_run: false, .. })
    }
}

/// Where a spill is to be found.
#[derive(Clone, Copy)]
enum Holder<'a> {
    Pod(&'a Pod),
    Claim(&'a PersistentVolumeClaim),
}

impl Holder<'_> {
    fn kind_and_name(self) -> (&'static str, String) {
        match self {
            Self::Pod(pod) => ("pod", pod.name_any()),
            Self::Claim(claim) => ("claim", claim.name_any()),
        }
    }
}

/// What the command printed beside one spill, apart from lines of JSON.
struct Printed {
    result: Vec<String>,
    notes: String,
    has_rejected_rows: bool,
}

impl Printed {
    /// Whether the command found no letter. Its whole result is then one count, of zero.
    fn found_nothing(&self) -> bool {
        self.result.iter().all(|line| line.starts_with("0 ")) && self.notes.is_empty()
    }
}

pub fn run(kubectl: &Kubectl, command: &DeadLettersCommand) -> anyhow::Result<ExitCode> {
    if let Some(path) = command.edits() {
        // Each spill reads the edits from their start.
        ensure!(path.is_file(), "--edits needs a file, and {} is none", path.display());
    }
    let name = &command.choice().sink;
    let objects = fleet::read(kubectl, Some(name), false)?.into_values().next().unwrap_or_default();
    let holders = holders(&objects);
    let outcomes = in_parallel(&holders, |&holder| {
        let outcome = match holder {
            Holder::Pod(pod) => run_in_pod(kubectl, command, pod),
            Holder::Claim(claim) => run_on_claim(kubectl, command, &objects, claim),
        };
        show(holder, &outcome);
        outcome.map(|printed| printed.has_rejected_rows).ok()
    });
    let claims = holders.iter().filter(|holder| matches!(holder, Holder::Claim(_))).count();
    let pods = count((holders.len() - claims) as u64, "pod");
    let asked = format!("{pods} and {}", count(claims as u64, "claim"));
    let failures = outcomes.iter().filter(|outcome| outcome.is_none()).count();
    ensure!(failures == 0, "the command failed for {failures} of {asked}");
    note(format_args!("looked at {asked}"));
    Ok(if outcomes.contains(&Some(true)) { REJECTED_AGAIN.into() } else { ExitCode::SUCCESS })
}

/// The pods and claims that may hold dead letters.
fn holders(objects: &SinkObjects) -> Vec<Holder<'_>> {
    // A producer's pod that is still starting has a new spill.
    let is_new = |pod: &Pod| {
        Role::Sidecar.is_of(pod) && pods::phase(pod) == "Pending" && !pods::running(pod)
    };
    let pods = objects.known_pods().filter(|pod| !pods::finished(pod) && !is_new(pod));
    let may_hold_letters = |claim: &&PersistentVolumeClaim| {
        fleet::user_of(claim, objects).is_none()
            && claim.metadata.deletion_timestamp.is_none()
            && !never_bound(claim)
            && !last_known_remains(claim, objects.known_pods()).is_some_and(Remains::is_nothing)
    };
    let claims = objects.claims.iter().map(|claim| &**claim).filter(may_hold_letters);
    pods.map(Holder::Pod).chain(claims.map(Holder::Claim)).collect()
}

fn show(holder: Holder, outcome: &anyhow::Result<Printed>) {
    let (kind, name) = holder.kind_and_name();
    // This keeps the lines of one spill together.
    let _output = io::stdout().lock();
    match outcome {
        Err(error) => note(format_args!("{kind} {name}: {error:#}")),
        Ok(printed) if printed.found_nothing() => {}
        Ok(Printed { result, notes, .. }) => {
            if !result.is_empty() {
                say(format_args!("{kind} {name}:"));
            }
            for line in result {
                say(format!("  {line}").trim_end());
            }
            for line in notes.lines() {
                note(format_args!("{kind} {name}: {line}"));
            }
        }
    }
}

fn run_in_pod(
    kubectl: &Kubectl,
    command: &DeadLettersCommand,
    pod: &Pod,
) -> anyhow::Result<Printed> {
    ensure!(pods::running(pod), "its chsink container is not running; try again once it is");
    exec(kubectl, command, &pod.name_any(), Holder::Pod(pod))
}

fn run_on_claim(
    kubectl: &Kubectl,
    command: &DeadLettersCommand,
    objects: &SinkObjects,
    claim: &PersistentVolumeClaim,
) -> anyhow::Result<Printed> {
    let manifest = idle_job(&command.choice().sink, objects, claim).context(
        "the sink has no ConfigMap from this release of the operator; if the sink is deleted, create it again",
    )?;
    let job = kubectl.run(&["create", "--filename=-", "--output=name"], &manifest.to_string())?;
    let job = job.trim();
    let printed = run_in_job(kubectl, command, job, claim);
    // While its pod is left, the next command would take that for the claim's own.
    let removed = kubectl.run(&["delete", job, "--cascade=foreground", "--timeout=2m"], "");
    printed.and_then(|printed| removed.map(|_| printed))
}

fn run_in_job(
    kubectl: &Kubectl,
    command: &DeadLettersCommand,
    job: &str,
    claim: &PersistentVolumeClaim,
) -> anyhow::Result<Printed> {
    let started =
        kubectl.run(&["wait", job, "--for=jsonpath={.status.ready}=1", "--timeout=3m"], "");
    started.context("no pod could mount it; see kubectl get events")?;
    if command.changes_letters() {
        // Without this record, the operator drains the claim once the Job is gone. That finishes a
        // replay that was cut off, counts what is left, and frees a claim that holds nothing.
        let forget = format!("{}-", names::LAST_DRAIN);
        kubectl.run(&["annotate", "persistentvolumeclaim", &claim.name_any(), &forget], "")?;
    }
    exec(kubectl, command, job, Holder::Claim(claim))
}

/// The spec and the image come from the ConfigMap, which holds only what the operator has validated.
fn idle_job(name: &str, objects: &SinkObjects, claim: &PersistentVolumeClaim) -> Option<Value> {
    let config_map = objects.config_map.as_deref()?;
    let settings = &OperatorSettings {
        image: names::annotation(config_map, names::IMAGE)?.into(),
        image_pull_policy: "IfNotPresent".into(),
        ..OperatorSettings::default()
    };
    let spec = &build::spec_in(config_map)?;
    Some(build::drain::idle_job(ValidSink { name, spec, settings }, claim))
}

/// Runs the command in the chsink container of `target`. Lines of JSON are printed as they come.
fn exec(
    kubectl: &Kubectl,
    command: &DeadLettersCommand,
    target: &str,
    holder: Holder,
) -> anyhow::Result<Printed> {
    let mut exec = kubectl.command(&["exec", target, "--container", names::CONTAINER]);
    if let Some(path) = command.edits() {
        exec.arg("--stdin").stdin(File::open(path)?);
    }
    let mut child = exec.arg("--").args(command.words()).spawn().context(CANNOT_RUN)?;
    let (Some(stdout), Some(stderr)) = (child.stdout.take(), child.stderr.take()) else {
        bail!(CANNOT_RUN)
    };
    let notes = std::thread::spawn(|| io::read_to_string(stderr).unwrap_or_default());
    let (kind, name) = holder.kind_and_name();
    let mut result = Vec::new();
    for line in BufReader::new(stdout).lines() {
        if command.prints_json() {
            let mut letter: Map<String, Value> = serde_json::from_str(&line?)?;
            letter.insert(kind.into(), name.as_str().into());
            let _ = writeln!(io::stdout(), "{}", Value::from(letter));
        } else {
            result.push(line?);
        }
    }
    let code = child.wait()?.code();
    let notes = notes.join().unwrap_or_default();
    // kubectl adds this line for any exit status but zero.
    let notes = notes.lines().filter(|line| !line.starts_with("command terminated with exit code"));
    let notes = Vec::from_iter(notes);
    let has_rejected_rows = code == Some(REJECTED_AGAIN.into());
    ensure!(code == Some(0) || has_rejected_rows, "{}", notes.join("; "));
    Ok(Printed { result, notes: notes.join("\n"), has_rejected_rows })
}
