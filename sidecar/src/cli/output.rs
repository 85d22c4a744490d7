//! Prints the commands' results, notes and tables.

use std::fmt::Display;
use std::io::{self, Write};

use chsink_core::encoder::Rejected;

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

/// Escapes control characters, so that users' text cannot move the cursor or start a line.
pub fn printable(text: &str) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

/// A number with its noun, such as `1 row` or `2 rows`.
pub fn count(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{number} {noun}{ending}")
}

/// Prints rows under a heading, in aligned columns.
pub fn table(
    heading: impl IntoIterator<Item: AsRef<str>>,
    rows: impl IntoIterator<Item: IntoIterator<Item = String>>,
) -> anyhow::Result<()> {
    let heading: Vec<_> = heading.into_iter().map(|name| printable(name.as_ref())).collect();
    let rows = rows.into_iter().map(|row| row.into_iter().map(|cell| printable(&cell)).collect());
    let rows: Vec<Vec<_>> = [heading].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..rows[0].len()).filter_map(width).collect();
    for row in &rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(&widths) {
            line.push_str(cell);
            // `format!` cannot do the padding, since it panics at a width over 65,535.
            line.push_str(&" ".repeat(width - cell.chars().count() + 2));
        }
        say(line.trim_end())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cell_of_any_width_is_shown() {
        super::table(["A"], [[" ".repeat(70_000)]]).unwrap();
    }
}
