//! Prints the commands' results, notes and tables.

use std::fmt::Display;
use std::io::{self, Write};

use chsink_core::encoder::Rejected;
use chsink_crds::terminal;
pub use chsink_crds::terminal::{count, printable};

/// Prints a line of a command's result. If the reader of standard output has left, as `head` does,
/// the command still finishes its work and exits with its usual status.
pub fn say(line: impl Display) -> anyhow::Result<()> {
    say_if_read(line).map(drop)
}

/// Like [`say`], but returns whether standard output is still read.
pub fn say_if_read(line: impl Display) -> anyhow::Result<bool> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}

/// Prints a line on standard error.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
}

/// Prints where a rejected row is in the input called `source`, and why it was rejected.
pub fn note_rejected(source: &str, row: &Rejected) {
    note(format_args!("{source}:{}: {}", row.line, row.cause));
}

/// Prints rows under a heading, in aligned columns.
pub fn table(
    heading: impl IntoIterator<Item: AsRef<str>>,
    rows: impl IntoIterator<Item: IntoIterator<Item = String>>,
) -> anyhow::Result<()> {
    terminal::table(heading, rows).into_iter().try_for_each(say)
}

/// Says how many rows of CSV were skipped, if any.
pub fn note_empty_rows(rows: u64) {
    if rows > 0 {
        note(format_args!("{} with only empty cells skipped", count(rows, "row")));
    }
}
