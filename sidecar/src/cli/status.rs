//! `chsink status`: shows a running sink's `/status` to a person.

use std::time::Duration;

use anyhow::Context;
use chsink_crds::report::{Problem, SidecarReport, TableReport};
use indicatif::HumanBytes;
use reqwest::Url;

use super::Finished;
use super::output::{self, count, printable, say};
use crate::clickhouse::ClientTls;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// The sink's admin port
    #[arg(
        long,
        value_name = "URL",
        env = "CHSINK_ADMIN_URL",
        default_value = "http://127.0.0.1:9124"
    )]
    admin_url: String,
    /// Print the state as JSON, as `GET /status` gives it
    #[arg(long)]
    json: bool,
}

pub async fn run(Args { admin_url, json }: Args) -> anyhow::Result<Finished> {
    let body = fetch(&admin_url).await.context(
        "no sink answers; start `chsink serve`, or give its admin port as --admin-url http://HOST:PORT",
    )?;
    let report = serde_json::from_slice::<SidecarReport>(&body).ok();
    let report = report.filter(|report| !report.version.is_empty());
    let report = report.context("what answers at --admin-url is not chsink's admin port")?;
    if json {
        say(String::from_utf8_lossy(&body))?;
    } else {
        show(&report)?;
    }
    Ok(Finished::Clean)
}

async fn fetch(admin_url: &str) -> anyhow::Result<bytes::Bytes> {
    let url: Url = format!("{}/status", admin_url.trim_end_matches('/')).parse()?;
    // A proxy that is set for ClickHouse could not reach this pod's loopback.
    let client = reqwest::Client::builder().no_proxy().timeout(TIMEOUT);
    let client = client.tls_backend_preconfigured(ClientTls::default().config()?).build()?;
    Ok(client.get(url).send().await?.error_for_status()?.bytes().await?)
}

fn show(report: &SidecarReport) -> anyhow::Result<()> {
    let generation = report.generation.map(|number| format!(", manifest generation {number}"));
    say(format_args!("chsink {}{}", printable(&report.version), generation.unwrap_or_default()))?;
    let spill = &report.spill;
    let until_full = spill.seconds_until_full.map(|seconds| format!(", full in {seconds} s"));
    say(format_args!(
        "spill: {} of {}{}",
        HumanBytes(spill.used_bytes),
        HumanBytes(spill.capacity_bytes),
        until_full.unwrap_or_default()
    ))?;
    if let Some(budget) = report.max_inserts_per_second {
        say(format_args!("budget: {budget:.3} inserts a second, for each table and shard"))?;
    }
    if let Some(keys) = report.keys {
        let window = keys.window_seconds;
        say(format_args!("resends: known for {window} s, by {}", count(keys.count, "key")))?;
    }
    say("")?;
    let heading = ["TABLE", "STATE", "GUARANTEE", "WAITING", "OLDEST", "DEAD LETTERS"];
    output::table(heading, report.tables.iter().map(row))?;

    let remarks = remarks(report);
    if !remarks.is_empty() {
        say("")?;
    }
    remarks.iter().try_for_each(|remark| say(printable(remark)))
}

fn row(table: &TableReport) -> [String; 6] {
    let state = match (&table.problem, table.schema_valid) {
        (Some(problem), _) => problem.reason.to_string(),
        (None, Some(true)) => "Delivering".into(),
        (None, _) => "Validating".into(),
    };
    let guarantee = table.guarantee.as_ref().map(|guarantee| format!("{:?}", guarantee.level));
    let oldest = (table.backlog.batches > 0).then(|| format!("{}s", table.backlog.age_seconds));
    [
        table.name.clone(),
        state,
        guarantee.unwrap_or("-".into()),
        table.backlog.rows.to_string(),
        oldest.unwrap_or("-".into()),
        table.dead_letters.to_string(),
    ]
}

/// A line for each thing that needs attention.
fn remarks(report: &SidecarReport) -> Vec<String> {
    let describe = |subject: &str, Problem { reason, message }: &Problem| {
        format!("{subject}: {reason}: {message}")
    };
    let mut remarks = Vec::new();
    remarks.extend(report.config_problem.iter().map(|problem| describe("configuration", problem)));
    remarks.extend(report.spill.problem.iter().map(|problem| describe("spill", problem)));
    for table in &report.tables {
        let subject = format!("table {}", table.name);
        let of_replicas = table.replicas.iter().map(|replica| &replica.problem);
        for problem in table.problem.iter().chain(&table.warnings).chain(of_replicas) {
            let remark = describe(&subject, problem);
            if !remarks.contains(&remark) {
                remarks.push(remark);
            }
        }
        if !table.unknown_fields.is_empty() {
            let fields = table.unknown_fields.join(", ");
            remarks.push(format!("{subject}: these fields match no column: {fields}"));
        }
    }
    if let Some(unlisted) = report.unlisted_tables.as_ref().filter(|it| !it.names.is_empty()) {
        let events = count(unlisted.events, "event");
        remarks.push(format!("skipped {events} of unlisted tables: {}", unlisted.names.join(", ")));
    }
    remarks
}
