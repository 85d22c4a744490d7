//! What each of a record's field names is for.
//!
//! A dot in a path matches either a step into an object or a dot in a field's name, so `a.b.c` is
//! found in `{"a": {"b.c": 1}}` too. Each prefix of a path is therefore a *level*, whose keys are
//! all the ways in which a path can continue from that prefix.

use foldhash::HashMap;

use crate::reader::{Spelling, fold};

/// The level of a record's own fields.
pub const TOP_LEVEL: usize = 0;

/// What a field's value is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum FieldUse {
    /// The value fills this column.
    Column(usize),
    /// The value fills several columns, or has fields that fill columns. An index into
    /// [`FieldPaths::branches`].
    Branch(usize),
    /// The value is for a column that cannot be encoded. An index into the plan's `unsupported`.
    Unsupported(usize),
    /// One of the parallel lists of a Nested column that is not flattened. An index into the plan's
    /// `lists`.
    List(usize),
    /// The field has the name of the column that collects unknown fields.
    Collector,
    /// The field is one of `ignoreFields`, or belongs to a changelog's envelope, which has read it.
    Ignored,
    /// The field's column seems to have been renamed. An index into the plan's `renamed`.
    Renamed(usize),
    #[default]
    Unknown,
}

impl FieldUse {
    /// Whether only one of an object's fields can have this use.
    pub fn is_exclusive(self) -> bool {
        matches!(self, Self::Column(_) | Self::Branch(_) | Self::List(_))
    }
}

/// A field that fills a column.
#[derive(Clone, Copy)]
pub struct ColumnPath<'a> {
    pub path: &'a str,
    pub column: usize,
    /// For a column that has aliases: 0 for its own field, and then each alias's place among them.
    pub rank: Option<usize>,
}

/// The uses of a value that does more than fill one column.
#[derive(Default)]
pub struct Branch {
    /// The columns that take the whole value, each with the field's [rank](ColumnPath::rank).
    pub columns: Vec<(usize, Option<usize>)>,
    /// The level of the value's own fields, if any of them has a use.
    pub level: Option<usize>,
    /// The columns that take a field from within the value.
    pub within: Vec<usize>,
    /// The use of a value that has no fields, if no column takes it.
    pub otherwise: FieldUse,
}

/// The paths that fill no column, and are not simply unknown.
#[derive(Default)]
pub struct UnfilledPaths {
    /// `ignoreFields`.
    pub ignored: Vec<String>,
    /// The path of each of the plan's `renamed`.
    pub renamed: Vec<String>,
}

impl UnfilledPaths {
    /// The use of a path that fills no column. Case and outer spaces do not count.
    pub fn use_of(&self, path: &str) -> FieldUse {
        let path = fold(path);
        let is_within = |outer: &String| {
            path.strip_prefix(&fold(outer))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        if self.ignored.iter().any(is_within) {
            return FieldUse::Ignored;
        }
        let renamed = self.renamed.iter().position(|renamed| fold(renamed) == path);
        renamed.map_or(FieldUse::Unknown, FieldUse::Renamed)
    }
}

/// The keys that can follow one prefix of a path.
#[derive(Default)]
pub(super) struct Level {
    /// Empty at the top level. Any other prefix ends in a dot.
    pub prefix: String,
    pub exact: HashMap<String, FieldUse>,
    /// The uses by key in lower case. A key that would match two paths is unknown.
    folded: HashMap<String, FieldUse>,
    /// The same by [`Spelling::Loose`]. Empty unless the table allows that.
    loose: HashMap<String, FieldUse>,
}

/// Every path that the plan reads.
#[derive(Default)]
pub struct FieldPaths {
    pub(super) levels: Vec<Level>,
    pub branches: Vec<Branch>,
    pub unfilled: UnfilledPaths,
}

impl FieldPaths {
    /// `unsupported` has the names of the columns that cannot be encoded, and `others` has the paths
    /// with any other use.
    pub fn new<'a>(
        columns: &[ColumnPath],
        unsupported: &[&str],
        others: impl Iterator<Item = (&'a str, FieldUse)>,
        unfilled: UnfilledPaths,
        spelling: Spelling,
    ) -> Self {
        let mut prefixes = vec![String::new()];
        let mut by_path = HashMap::<&str, Branch>::default();
        for &ColumnPath { path, column, rank } in columns {
            by_path.entry(path).or_default().columns.push((column, rank));
        }
        let filling = columns.iter().map(|filling| (filling.path, Some(filling.column)));
        let unfilled_paths = unfilled.ignored.iter().chain(&unfilled.renamed).map(String::as_str);
        let not_filling = unsupported.iter().copied().chain(unfilled_paths);
        for (path, column) in filling.chain(not_filling.map(|path| (path, None))) {
            for (dot, _) in path.match_indices('.') {
                let branch = by_path.entry(&path[..dot]).or_default();
                branch.within.extend(column.filter(|column| !branch.within.contains(column)));
                branch.otherwise = unfilled.use_of(&path[..dot]);
                branch.level.get_or_insert_with(|| {
                    prefixes.push(path[..=dot].into());
                    prefixes.len() - 1
                });
            }
        }

        let mut branches = Vec::new();
        let mut uses: HashMap<&str, FieldUse> = others.collect();
        uses.extend(
            unsupported
                .iter()
                .enumerate()
                .map(|(index, &path)| (path, FieldUse::Unsupported(index))),
        );
        for (path, branch) in by_path {
            if let ([(column, None)], None) = (branch.columns.as_slice(), branch.level) {
                uses.insert(path, FieldUse::Column(*column));
            } else {
                uses.insert(path, FieldUse::Branch(branches.len()));
                branches.push(branch);
            }
        }
        Self {
            levels: prefixes
                .into_iter()
                .map(|prefix| Level::new(prefix, &uses, spelling))
                .collect(),
            branches,
            unfilled,
        }
    }

    /// The use of a key, and how closely it spells the path that has this use.
    pub fn look_up(&self, level: usize, key: &[u8]) -> (FieldUse, Spelling) {
        let Level { prefix, exact, folded, loose } = &self.levels[level];
        let key = String::from_utf8_lossy(key);
        let found = match exact.get(&*key) {
            Some(purpose) => Some((*purpose, Spelling::Same)),
            None => folded.get(&fold(&key)).map(|purpose| (*purpose, Spelling::Folded)),
        };
        if let Some(found) = found.filter(|(purpose, _)| *purpose != FieldUse::Unknown) {
            return found;
        }
        let unfilled = self.unfilled.use_of(&format!("{prefix}{key}"));
        if unfilled == FieldUse::Unknown
            && found.is_none()
            && !loose.is_empty()
            && let Some(purpose) = loose.get(&Spelling::Loose.form(&key))
        {
            return (*purpose, Spelling::Loose);
        }
        (unfilled, Spelling::Same)
    }
}

impl Level {
    fn new(prefix: String, uses: &HashMap<&str, FieldUse>, spelling: Spelling) -> Self {
        let mut level = Self::default();
        for (path, &purpose) in uses {
            let Some(key) = path.strip_prefix(&prefix) else { continue };
            level.exact.insert(key.into(), purpose);
            let add = |uses: &mut HashMap<_, _>, form| {
                uses.entry(form)
                    .and_modify(|clashing| *clashing = FieldUse::Unknown)
                    .or_insert(purpose);
            };
            if purpose != FieldUse::Unknown {
                add(&mut level.folded, fold(key));
                if spelling == Spelling::Loose {
                    add(&mut level.loose, spelling.form(key));
                }
            }
        }
        Self { prefix, ..level }
    }
}
