//! `chsink suggest`: prints a table for some files, or for OpenTelemetry.

mod files;
mod otlp;

use chsink_core::schema::sql;
use chsink_crds::spec::Otlp;
use clap::builder::NonEmptyStringValueParser;

use super::Finished;
use super::inputs::InputArgs;
use super::output::say;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: InputArgs,
    /// The table's name [default with --otlp: the one that the Collector's exporter gives it]
    #[arg(long, value_name = "NAME", required_unless_present = "otlp", value_parser = NonEmptyStringValueParser::new())]
    table: Option<String>,
    /// Print the table for this kind of OpenTelemetry's records: Logs, Traces, Gauge, Sum, Histogram,
    /// ExponentialHistogram or Summary
    #[arg(long, value_name = "KIND", value_parser = parse_kind, conflicts_with_all = ["paths", "format"])]
    otlp: Option<Otlp>,
}

fn parse_kind(text: &str) -> Result<Otlp, &'static str> {
    let letters = text.replace(['_', '-'], "");
    let kind =
        Otlp::ALL.into_iter().find(|kind| format!("{kind:?}").eq_ignore_ascii_case(&letters));
    kind.ok_or("expected Logs, Traces, Gauge, Sum, Histogram, ExponentialHistogram or Summary")
}

struct SuggestedTable {
    /// Each column's name, and the rest of its definition.
    columns: Vec<(String, String)>,
    index: Option<&'static str>,
    partition_by: Option<String>,
    order_by: String,
}

impl SuggestedTable {
    fn statement(&self, name: &str) -> String {
        let column = |(name, definition): &(String, String)| {
            format!("{} {definition}", sql::identifier(name))
        };
        let lines =
            Vec::from_iter(self.columns.iter().map(column).chain(self.index.map(String::from)));
        let partition = self.partition_by.as_ref().map(|key| format!("PARTITION BY {key}\n"));
        format!(
            "CREATE TABLE {} (\n    {}\n)\nENGINE = MergeTree\n{}ORDER BY {}\n\
             SETTINGS non_replicated_deduplication_window = 1000",
            sql::shown(name),
            lines.join(",\n    "),
            partition.unwrap_or_default(),
            self.order_by
        )
    }
}

pub fn run(Args { inputs, table: name, otlp: kind }: Args) -> anyhow::Result<Finished> {
    let (table, rejected) = match kind {
        Some(kind) => (otlp::table(kind), 0),
        None => files::table(&inputs.open(None)?)?,
    };
    say(table.statement(&name.or(kind.map(otlp::default_name)).unwrap_or_default()))?;
    Ok(Finished::from_rejected_rows(rejected))
}
