//! Shows what a block would store, for a person to read.

use crate::cause::excerpt;
use crate::encoder::block::Block;
use crate::encoder::column::variant::MemberRow;
use crate::encoder::column::{Column, text_at};
use crate::encoder::values::{self, Rule};
use crate::reader::Scalar;
use crate::schema::ColumnKind;

/// A block's first rows, in the columns that any row of it supplies.
pub struct Preview {
    pub columns: Vec<String>,
    /// Each value is one short line. `None` stands for the column's DEFAULT expression.
    pub rows: Vec<Vec<Option<String>>>,
}

impl Block {
    /// Shows at most `rows` rows, from the bytes that an insert would send.
    pub fn preview(&mut self, rows: usize) -> Preview {
        self.finish();
        let supplied =
            || self.plan.columns.iter().zip(&self.slots).filter(|(_, slot)| slot.rows > 0);
        let row = |row| {
            let cells = supplied().map(|(planned, slot)| {
                let default =
                    planned.table_column.kind == ColumnKind::Defaulted && slot.is_absent(row);
                (!default).then(|| one_line(&display_text(&slot.column, row)))
            });
            cells.collect()
        };
        Preview {
            columns: supplied().map(|(planned, _)| planned.table_column.name.clone()).collect(),
            rows: (0..rows.min(self.rows())).map(row).collect(),
        }
    }
}

fn display_text(column: &Column, row: usize) -> Vec<u8> {
    match column {
        Column::Text { bytes, ends, .. } => text_at(bytes, ends, row).into(),
        Column::Nullable { nulls, values } if nulls[row] == 0 => display_text(values, row),
        Column::Nullable { .. } => b"NULL".into(),
        Column::Variant(variant) => match variant.locate(row) {
            Some(MemberRow { member, position }) => {
                display_text(&variant.members[member], position)
            }
            None => b"NULL".into(),
        },
        Column::Fixed { rule, bytes, value_type, .. } => {
            let bytes = &bytes[row * rule.width()..][..rule.width()];
            let mut text = Vec::new();
            match (values::stored(value_type, bytes, &mut text), rule) {
                (Scalar::Instant(ticks), Rule::Time(time)) => time.local_text(ticks).into(),
                (value, _) => values::text(value).into(),
            }
        }
        _ => {
            let mut json = Vec::new();
            column.write_json(row, &mut json);
            json
        }
    }
}

/// Shortens `text`, and escapes its control characters.
fn one_line(text: &[u8]) -> String {
    let visible = |character: char| {
        if character.is_control() { character.escape_debug().to_string() } else { character.into() }
    };
    excerpt(text).chars().map(visible).collect()
}
