//! How far a field's name may differ from the name that it stands for.

use chsink_crds::spec::{MatchFields, Table};

/// How two names agree, from the closest. Among the fields for one column, the closest wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spelling {
    Same,
    /// Apart from case and outer spaces.
    #[default]
    Folded,
    /// Also apart from spaces, `_` and `-`.
    Loose,
}

impl Spelling {
    /// The farthest that `table` allows.
    pub fn allowed_by(table: &Table) -> Self {
        if table.match_fields == Some(MatchFields::Loose) { Self::Loose } else { Self::Folded }
    }

    /// The spellings to try in turn, ending with this one.
    pub fn and_closer(self) -> impl Iterator<Item = Self> {
        [Self::Same, Self::Folded, Self::Loose].into_iter().filter(move |it| *it <= self)
    }

    /// The form in which names are equal if they agree in this way.
    pub fn form(self, name: &str) -> String {
        match self {
            Self::Same => name.into(),
            Self::Folded => fold(name),
            Self::Loose => fold(name).replace([' ', '_', '-'], ""),
        }
    }
}

/// A name in lower case, without outer spaces.
pub fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}
