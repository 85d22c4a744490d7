//! Figures, their targets, and the Markdown table of them.

use std::fmt;

use anyhow::Result;

/// One cell of the table.
pub struct Figure {
    pub measure: String,
    value: f64,
    unit: Unit,
    target: Option<Target>,
    detail: String,
    /// What the chart shows of the figure.
    pub bars: Vec<Bar>,
}

/// One side's processor time.
pub struct Bar {
    pub side: &'static str,
    pub nanos_per_row: f64,
}

#[derive(Clone, Copy)]
pub enum Unit {
    Times,
    Mebibytes,
    Milliseconds,
    PerSecond,
    PercentOfCore,
}

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Figure {
    pub fn new(measure: impl Into<String>, value: f64, unit: Unit) -> Self {
        Self {
            measure: measure.into(),
            value,
            unit,
            target: None,
            detail: String::new(),
            bars: Vec::new(),
        }
    }

    pub fn target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    /// What the value was worked out from.
    pub fn detail(self, detail: String) -> Self {
        Self { detail, ..self }
    }

    pub fn bars(self, bars: Vec<Bar>) -> Self {
        Self { bars, ..self }
    }

    fn suffix(&self) -> &'static str {
        match self.unit {
            Unit::Times => "×",
            Unit::Mebibytes => " MiB",
            Unit::Milliseconds => " ms",
            Unit::PerSecond => "/s",
            Unit::PercentOfCore => "% of a core",
        }
    }

    fn target_text(&self) -> String {
        match self.target {
            Some(Target::AtLeast(min)) => format!("≥ {min}{}", self.suffix()),
            Some(Target::AtMost(max)) => format!("≤ {max}{}", self.suffix()),
            None => String::new(),
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let decimals = [10.0, 100.0].iter().filter(|&&bound| self.value < bound).count();
        write!(out, "{:.decimals$}{}", self.value, self.suffix())?;
        match self.target {
            Some(Target::AtLeast(min)) if self.value >= min => out.write_str(", met")?,
            Some(Target::AtMost(max)) if self.value <= max => out.write_str(", met")?,
            Some(_) => out.write_str(", **missed**")?,
            None => {}
        }
        if self.detail.is_empty() { Ok(()) } else { write!(out, " ({})", self.detail) }
    }
}

/// A row for each measure and a column for each data set, both in the order of their arrival.
#[derive(Default)]
pub struct Report {
    figures: Vec<(&'static str, Figure)>,
    skipped: Vec<&'static str>,
    failures: Vec<String>,
}

impl Report {
    pub fn add(&mut self, data: &'static str, figures: Result<Vec<Figure>>) {
        match figures {
            Ok(figures) => self.figures.extend(figures.into_iter().map(|figure| (data, figure))),
            Err(error) => self.failures.push(format!("{data}: {error:#}")),
        }
    }

    pub fn skip(&mut self, data: &'static str) {
        self.skipped.push(data);
    }

    pub fn has_failures(&self) -> bool {
        !self.failures.is_empty()
    }

    pub fn figures_of(&self, data: &str) -> impl Iterator<Item = &Figure> {
        self.figures.iter().filter(move |(of, _)| *of == data).map(|(_, figure)| figure)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut columns: Vec<_> = self.figures.iter().map(|(data, _)| *data).collect();
        columns.dedup();
        writeln!(out, "| Measure | Target | {} |", columns.join(" | "))?;
        writeln!(out, "|---|---|{}", "---|".repeat(columns.len()))?;
        for (index, (_, row)) in self.figures.iter().enumerate() {
            if self.figures[..index].iter().any(|(_, earlier)| earlier.measure == row.measure) {
                continue;
            }
            let of_row = self.figures.iter().filter(|(_, figure)| figure.measure == row.measure);
            let mut targets: Vec<_> = of_row.map(|(_, figure)| figure.target_text()).collect();
            targets.retain(|target| !target.is_empty());
            targets.dedup();
            write!(out, "| {} | {} |", row.measure, targets.join(", for the others "))?;
            for data in &columns {
                match self.figures_of(data).find(|figure| figure.measure == row.measure) {
                    Some(figure) => write!(out, " {figure} |")?,
                    None => write!(out, " |")?,
                }
            }
            writeln!(out)?;
        }
        for data in &self.skipped {
            writeln!(out, "\nSkipped, because its file is absent: {data}.")?;
        }
        self.failures.iter().try_for_each(|failure| writeln!(out, "\nFAILED on {failure}"))
    }
}
