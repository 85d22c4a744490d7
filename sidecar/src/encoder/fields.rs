//! From a record's field names to columns.
//!
//! A dot in a path matches either a step into an object or a dot in a field's name, so `a.b.c` is
//! found in `{"a": {"b.c": 1}}` too. Each prefix of a path is therefore a level, whose keys are all
//! the ways to go on from there.

use foldhash::HashMap;

use crate::cause::excerpt;
use crate::reader::{Malformed, Source};

/// Past this many, a name is looked up each time that it is met, so that memory stays bounded.
const MOST_REMEMBERED: usize = 4096;
const LONGEST_REMEMBERED: usize = 256;

/// The level of a record's own fields.
pub const TOP: usize = 0;

/// What a field's value is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Column(usize),
    /// Several columns, or columns that lie within it.
    Branch(usize),
    Unsupported(usize),
    Unknown,
}

#[derive(Default)]
pub struct Branch {
    /// The columns that take the whole value.
    pub columns: Vec<usize>,
    /// The level of the value's own fields, if a column takes one.
    pub level: Option<usize>,
    /// The columns that do.
    pub within: Vec<usize>,
}

#[derive(Default)]
struct Level {
    prefix: String,
    exact: HashMap<String, Use>,
    /// By the key in lower case. A key that would match two is unknown.
    folded: HashMap<String, Use>,
}

/// Every path that the plan reads.
#[derive(Default)]
pub struct Paths {
    levels: Vec<Level>,
    pub branches: Vec<Branch>,
}

impl Paths {
    pub fn new<'a>(
        columns: &[(&str, usize)],
        unsupported: &[&str],
        computed: impl Iterator<Item = &'a str>,
    ) -> Self {
        let mut prefixes = vec![String::new()];
        let mut by_path = HashMap::<&str, Branch>::default();
        for &(path, column) in columns {
            by_path.entry(path).or_default().columns.push(column);
        }
        let all = columns.iter().map(|&(path, column)| (path, Some(column)));
        for (path, column) in all.chain(unsupported.iter().map(|&path| (path, None))) {
            for (dot, _) in path.match_indices('.') {
                let branch = by_path.entry(&path[..dot]).or_default();
                branch.within.extend(column);
                branch.level.get_or_insert_with(|| {
                    prefixes.push(path[..=dot].into());
                    prefixes.len() - 1
                });
            }
        }

        let mut branches = Vec::new();
        let mut uses: HashMap<&str, Use> = computed.map(|path| (path, Use::Unknown)).collect();
        uses.extend(unsupported.iter().enumerate().map(|(n, &path)| (path, Use::Unsupported(n))));
        for (path, branch) in by_path {
            if let ([column], None) = (branch.columns.as_slice(), branch.level) {
                uses.insert(path, Use::Column(*column));
            } else {
                uses.insert(path, Use::Branch(branches.len()));
                branches.push(branch);
            }
        }
        Self {
            levels: prefixes.into_iter().map(|prefix| Level::new(prefix, &uses)).collect(),
            branches,
        }
    }
}

impl Level {
    fn new(prefix: String, uses: &HashMap<&str, Use>) -> Self {
        let mut level = Self::default();
        for (path, &purpose) in uses {
            let Some(key) = path.strip_prefix(&prefix) else { continue };
            level.exact.insert(key.into(), purpose);
            if purpose != Use::Unknown {
                level
                    .folded
                    .entry(fold(key))
                    .and_modify(|two| *two = Use::Unknown)
                    .or_insert(purpose);
            }
        }
        Self { prefix, ..level }
    }

    fn look_up(&self, key: &[u8]) -> Use {
        let key = String::from_utf8_lossy(key);
        *self.exact.get(&*key).or_else(|| self.folded.get(&fold(&key))).unwrap_or(&Use::Unknown)
    }
}

fn fold(key: &str) -> String {
    key.trim().to_lowercase()
}

/// The names that one encoder has met, each with the one that followed it last time.
pub struct Fields {
    /// First a spare for names that are not remembered, then one that starts each level.
    met: Vec<Field>,
    by_name: Vec<HashMap<Box<[u8]>, usize>>,
    /// The fields whose `unknown` is not zero.
    unknown: Vec<usize>,
}

#[derive(Clone)]
struct Field {
    name: Box<[u8]>,
    level: usize,
    purpose: Use,
    next: usize,
    unknown: u64,
}

const SPARE: usize = 0;

/// How far the reading of one map has come.
#[derive(Clone, Copy)]
pub struct Cursor {
    level: usize,
    field: usize,
}

impl Cursor {
    pub fn new(level: usize) -> Self {
        Self { level, field: 1 + level }
    }
}

impl Fields {
    pub fn new(paths: &Paths) -> Self {
        let blank = Field {
            name: Box::default(),
            level: TOP,
            purpose: Use::Unknown,
            next: SPARE,
            unknown: 0,
        };
        Self {
            met: vec![blank; 1 + paths.levels.len()],
            by_name: vec![HashMap::default(); paths.levels.len()],
            unknown: Vec::new(),
        }
    }

    /// Takes a map's next key. Rows tend to repeat their order, so it first tries the last one's.
    #[inline(always)]
    pub fn next(
        &mut self,
        paths: &Paths,
        cursor: &mut Cursor,
        source: &mut impl Source,
    ) -> Result<Option<Use>, Malformed> {
        let expected = self.met[cursor.field].next;
        let field = &self.met[expected];
        if expected != SPARE && source.next_key_is(&field.name) {
            cursor.field = expected;
            return Ok(Some(field.purpose));
        }
        let Some(key) = source.next_key()? else { return Ok(None) };
        let found = match self.by_name[cursor.level].get(key) {
            Some(&found) => {
                // The spare is shared by all levels, so it predicts nothing.
                if cursor.field != SPARE {
                    self.met[cursor.field].next = found;
                }
                found
            }
            None => self.meet(paths, cursor.level, key),
        };
        cursor.field = found;
        Ok(Some(self.met[found].purpose))
    }

    #[cold]
    fn meet(&mut self, paths: &Paths, level: usize, key: &[u8]) -> usize {
        let purpose = paths.levels[level].look_up(key);
        let name = key[..key.len().min(LONGEST_REMEMBERED)].into();
        let field = Field { name, level, purpose, next: SPARE, unknown: 0 };
        let room = self.met.len() < MOST_REMEMBERED
            || paths.levels[level].exact.contains_key(&*String::from_utf8_lossy(key));
        let predictable = key.iter().all(|byte| !matches!(byte, ..b' ' | b'"' | b'\\'));
        if room && predictable && key.len() <= LONGEST_REMEMBERED {
            self.by_name[level].insert(key.into(), self.met.len());
            self.met.push(field);
            return self.met.len() - 1;
        }
        self.met[SPARE] = Field { unknown: self.met[SPARE].unknown, ..field };
        SPARE
    }

    /// The path of the field that was taken last.
    pub fn path(&self, paths: &Paths, cursor: Cursor) -> String {
        let field = &self.met[cursor.field];
        format!("{}{}", paths.levels[field.level].prefix, excerpt(&field.name))
    }

    /// Counts the field that was taken last as matching no column.
    pub fn count_unknown(&mut self, cursor: Cursor) {
        let count = &mut self.met[cursor.field].unknown;
        if *count == 0 {
            self.unknown.push(cursor.field);
        }
        *count += 1;
    }

    /// The paths counted since the last call, and how often each was met.
    pub fn take_unknown(&mut self, paths: &Paths) -> Vec<(String, u64)> {
        let fields = std::mem::take(&mut self.unknown).into_iter();
        let counted = fields.map(|field| {
            let count = std::mem::take(&mut self.met[field].unknown);
            (self.path(paths, Cursor { level: TOP, field }), count)
        });
        counted.collect()
    }
}
