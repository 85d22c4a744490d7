//! The columns that `deadLetters.table` must have.

use chsink_crds::spec;

/// Each column's name and type.
pub const DEAD_LETTER_COLUMNS: [(&str, &str); 9] = [
    ("rejected_at", "DateTime64(3, 'UTC')"),
    ("received_at", "DateTime64(3, 'UTC')"),
    ("database", "String"),
    ("table", "String"),
    ("column", "String"),
    ("cause", "String"),
    ("reason", "String"),
    ("record", "String"),
    ("maybe_stored", "Bool"),
];

/// The table as the spec would list it.
pub(super) fn spec(name: &str) -> spec::Table {
    let column = |(name, type_name): (&str, &str)| spec::Column {
        name: name.into(),
        r#type: Some(type_name.into()),
        ..Default::default()
    };
    let columns = DEAD_LETTER_COLUMNS.map(column).into();
    spec::Table { name: name.into(), columns, ..Default::default() }
}
