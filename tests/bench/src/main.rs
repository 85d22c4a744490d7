//! Measures chsink beside its peers, and prints each figure with its target.

mod chart;
mod encoding;
mod process;
mod report;
mod shapes;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use report::{Figure, Report};
use shapes::{Data, Narrow, Nginx, Shape, Web};

/// Run it under tools/with-clickhouse. It fails if an output is wrong, not if a target is missed.
#[derive(Parser)]
struct Args {
    /// What to measure [default: all but backlog and fleet]
    rows: Vec<Measure>,
    /// A release build of the command, for the rows that run it
    #[arg(long, value_name = "PATH")]
    chsink: Option<PathBuf>,
    /// Use only this data set
    #[arg(long, value_parser = [Web::NAME, Narrow::NAME, Nginx::NAME])]
    data: Option<String>,
    /// How often the sides of a row on one core take turns
    #[arg(long, default_value_t = 31, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Draw the figures for web events into this SVG file
    #[arg(long, value_name = "PATH")]
    chart: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Measure {
    Json,
    Shuffled,
    Lines,
    Yson,
    Serialize,
    Arrow,
    Cpu,
    Small,
    OneRow,
    Keys,
    Otlp,
    Reply,
    Send,
    Parquet,
    Scale,
    Outage,
    Idle,
    Backlog,
    Fleet,
}

fn main() -> Result<ExitCode> {
    let mut args = Args::parse();
    if args.rows.is_empty() {
        let is_quick = |row: &&Measure| !matches!(row, Measure::Backlog | Measure::Fleet);
        args.rows.extend(Measure::value_variants().iter().filter(is_quick));
    }
    let mut report = Report::default();
    let start = Instant::now();
    measure::<Web>(&args, &mut report)?;
    measure::<Narrow>(&args, &mut report)?;
    measure::<Nginx>(&args, &mut report)?;
    eprintln!("Done in {:.0?}.\n", start.elapsed());
    print!("{report}");
    if report.has_failures() {
        return Ok(ExitCode::FAILURE);
    }
    if let Some(path) = &args.chart {
        std::fs::write(path, chart::draw(report.figures_of(Web::TITLE)))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn measure<S: Shape>(args: &Args, report: &mut Report) -> Result<()> {
    if args.data.as_ref().is_some_and(|name| name != S::NAME) {
        return Ok(());
    }
    let Some(data) = Data::<S>::load()? else {
        report.skip(S::TITLE);
        return Ok(());
    };
    for &row in &args.rows {
        eprintln!("{row:?}, {}", S::TITLE);
        report.add(S::TITLE, run(row, args, &data).with_context(|| format!("{row:?}")));
    }
    Ok(())
}

fn run<S: Shape>(row: Measure, args: &Args, data: &Data<S>) -> Result<Vec<Figure>> {
    let chsink = || args.chsink.as_deref().context("name a release build with --chsink");
    let rounds = args.rounds.into();
    match row {
        Measure::Json => encoding::json::in_order(data, rounds),
        Measure::Shuffled => encoding::json::shuffled(data, rounds),
        Measure::Yson => encoding::yson::run(data, rounds),
        Measure::Serialize => encoding::serialize::run(data, rounds),
        Measure::Arrow => encoding::arrow::run(data, rounds),
        Measure::Cpu => process::cpu::run(data, chsink()?),
        Measure::OneRow => process::one_row::run(data, chsink()?),
        Measure::Reply => process::reply::run(data, chsink()?),
        Measure::Send => process::send::run(data, chsink()?),
        Measure::Scale => process::scale::run(data, chsink()?),
        Measure::Outage => process::outage::run(data, chsink()?),
        // These are measured for one data set only, or bring their own.
        Measure::Lines
        | Measure::Small
        | Measure::Parquet
        | Measure::Keys
        | Measure::Otlp
        | Measure::Idle
        | Measure::Backlog
        | Measure::Fleet
            if S::NAME != Web::NAME =>
        {
            Ok(Vec::new())
        }
        Measure::Lines => encoding::json::log_lines(rounds),
        Measure::Small => process::cpu::of_small_requests(data, chsink()?),
        Measure::Parquet => process::parquet::run(data, chsink()?),
        Measure::Keys => process::keys::run(data, chsink()?),
        Measure::Otlp => process::otlp::run(chsink()?),
        Measure::Idle => process::idle::run(data, chsink()?),
        Measure::Backlog => process::backlog::run(data, chsink()?),
        Measure::Fleet => process::fleet::run(chsink()?),
    }
}
