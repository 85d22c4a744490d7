//! A bar chart of processor time per row, as SVG.

use crate::report::{Bar, Figure};

const WIDTH: f64 = 720.0;
const LINE: f64 = 20.0;
const BARS_START: f64 = 270.0;
const LONGEST_BAR: f64 = 380.0;

/// Each figure that has bars is a group with a scale of its own. Its first bar is chsink's.
pub fn draw<'a>(figures: impl Iterator<Item = &'a Figure>) -> String {
    let mut marks = String::new();
    let mut y = LINE;
    marks += &text(12.0, y, "Processor time per web event, in nanoseconds. Less is better.", "");
    for Figure { measure, bars, .. } in figures.filter(|figure| !figure.bars.is_empty()) {
        y += 1.5 * LINE;
        marks += &text(12.0, y, measure, r#" font-weight="bold""#);
        let max = bars.iter().map(|bar| bar.nanos_per_row).fold(0.0, f64::max);
        for (index, Bar { side, nanos_per_row }) in bars.iter().enumerate() {
            y += LINE;
            let length = LONGEST_BAR * nanos_per_row / max;
            let top = y - 12.0;
            let colour = if index == 0 { "#0969da" } else { "#afb8c1" };
            marks += &text(BARS_START - 8.0, y, side, r#" text-anchor="end""#);
            marks += &format!(
                r#"<rect x="{BARS_START}" y="{top}" width="{length:.0}" height="15" fill="{colour}"/>"#
            );
            marks += &text(BARS_START + length + 6.0, y, &format!("{nanos_per_row:.0}"), "");
        }
    }
    let height = y + LINE;
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
{marks}</svg>
"##
    )
}

fn text(x: f64, y: f64, content: &str, attributes: &str) -> String {
    format!("<text x=\"{x:.0}\" y=\"{y}\"{attributes}>{}</text>\n", content.replace('`', ""))
}
