//! Writing for a person.

use std::fmt::Display;
use std::io::{self, Write};

use chsink_core::encoder::Rejected;

/// A line of a command's result. If its reader has left, as `head` does, the command still finishes
/// its work and exits as it would have.
pub fn say(line: impl Display) -> anyhow::Result<()> {
    offer(line).map(drop)
}

/// [`say`], which also tells whether standard output is still read.
pub fn offer(line: impl Display) -> anyhow::Result<bool> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}

/// A line on standard error.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
}

pub fn note_rejected(source: &str, row: &Rejected) {
    note(format_args!("{source}:{}: {}", row.line, row.cause));
}

/// Users' text must not move the cursor or start a line of its own.
pub fn printable(text: &str) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

/// `1 row`, `2 rows`.
pub fn count(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{number} {noun}{ending}")
}

/// Rows under a heading, in aligned columns.
pub fn table(
    heading: impl IntoIterator<Item: AsRef<str>>,
    rows: impl IntoIterator<Item: IntoIterator<Item = String>>,
) -> anyhow::Result<()> {
    let heading: Vec<_> = heading.into_iter().map(|name| printable(name.as_ref())).collect();
    let rows = rows.into_iter().map(|row| row.into_iter().map(|cell| printable(&cell)).collect());
    let rows: Vec<Vec<_>> = [heading].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..rows[0].len()).filter_map(width).collect();
    rows.iter().try_for_each(|row| {
        // `format!` panics at a width over 65,535.
        let padded = |(cell, width): (&String, &usize)| {
            cell.clone() + &" ".repeat(width - cell.chars().count() + 2)
        };
        say(row.iter().zip(&widths).map(padded).collect::<String>().trim_end())
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cell_of_any_width_is_shown() {
        super::table(["A"], [[" ".repeat(70_000)]]).unwrap();
    }
}
