//! The text of an INSERT, and of the settings that a statement carries.
//!
//! Both travel in the request's body. A proxy may drop a URL's parameters, or refuse a long URL.

use std::fmt;

use chsink_core::schema::{TableId, sql};

/// Settings, as names and values. It is displayed as a SETTINGS clause after a space, or as nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SettingList(pub(super) Vec<(String, String)>);

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for SettingList {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(settings: I) -> Self {
        Self(settings.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl SettingList {
    pub(super) fn push(&mut self, name: &str, value: impl ToString) {
        self.0.push((name.into(), value.to_string()));
    }
}

impl fmt::Display for SettingList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, value)) in self.0.iter().enumerate() {
            let before = if index == 0 { " SETTINGS" } else { "," };
            write!(f, "{before} {} = {}", sql::shown(name), sql::literal(value))?;
        }
        Ok(())
    }
}

#[derive(Clone)]
pub struct InsertStatement {
    pub(super) text: String,
    pub(super) settings: SettingList,
}

impl InsertStatement {
    pub fn new<'a>(
        table: &TableId,
        columns: impl Iterator<Item = &'a str>,
        settings: SettingList,
        format: &str,
    ) -> Self {
        let columns = columns.map(sql::identifier).collect::<Vec<_>>().join(", ");
        let text = format!("INSERT INTO {} ({columns}){settings} FORMAT {format}", table.sql());
        Self { text, settings }
    }
}
