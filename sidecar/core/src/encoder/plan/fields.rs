//! From a record's field names to columns.
//!
//! A dot in a path matches either a step into an object or a dot in a field's name, so `a.b.c` is
//! found in `{"a": {"b.c": 1}}` too. Each prefix of a path is therefore a level, whose keys are all
//! the ways to go on from there.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::cause::excerpt;
use crate::encoder::column::MOST_MISSES;
use crate::reader::{KnownKey, Malformed, ShortKey, Source, fold};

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
    /// One of the parallel lists of a Nested column that is not flattened.
    List(usize),
    /// The column that collects unknown fields.
    Collector,
    /// A changelog's envelope has read it.
    Envelope,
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
        others: impl Iterator<Item = (&'a str, Use)>,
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
        let mut uses: HashMap<&str, Use> = others.collect();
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

/// The names that one encoder has met, so that each is matched to a column only once.
pub struct Fields {
    /// First a spare for names that are not remembered, then one that starts each level.
    met: Vec<Field>,
    by_name: Vec<HashMap<Box<[u8]>, usize>>,
    /// Short names by a hash of them, for rows that change their order.
    recent: Box<[usize; RECENT]>,
    /// The fields whose `unknown` is not zero.
    unknown: Vec<usize>,
    extra_fields: BTreeMap<String, u64>,
}

#[derive(Clone)]
struct Field {
    name: Box<[u8]>,
    level: usize,
    purpose: Use,
    unknown: u64,
    key: KnownKey,
    /// The field that followed it last time.
    next: usize,
}

/// No key matches it, since it stands for a different name each time.
const SPARE: usize = 0;
const RECENT: usize = 256;

/// How far the reading of one map has come.
#[derive(Clone, Copy)]
pub struct Cursor {
    level: usize,
    field: usize,
    /// How many keys in a row were not the expected ones.
    misses: u32,
}

impl Cursor {
    pub fn new(level: usize) -> Self {
        Self { level, field: 1 + level, misses: 0 }
    }
}

impl Fields {
    pub fn new(paths: &Paths) -> Self {
        let blank = Field {
            name: Box::default(),
            level: TOP,
            purpose: Use::Unknown,
            unknown: 0,
            key: KnownKey::default(),
            next: SPARE,
        };
        Self {
            met: vec![blank; 1 + paths.levels.len()],
            by_name: vec![HashMap::default(); paths.levels.len()],
            recent: Box::new([SPARE; RECENT]),
            unknown: Vec::new(),
            extra_fields: BTreeMap::new(),
        }
    }

    /// Takes keys for as long as they come in the last row's order and `fill` takes their values.
    /// Gives how many it filled, and the column of the value that it left if that is why it stopped.
    #[inline(always)]
    pub fn follow<S>(
        &self,
        cursor: &mut Cursor,
        source: &mut S,
        key_is: impl Fn(&mut S, &KnownKey) -> bool,
        mut fill: impl FnMut(usize, &mut S) -> bool,
    ) -> (usize, Option<usize>) {
        let (met, mut field, mut filled) = (self.met.as_slice(), cursor.field, 0);
        let mut expected = met[field].next;
        let left = loop {
            let Some(&Field { ref key, purpose: Use::Column(column), next, .. }) =
                met.get(expected)
            else {
                break None;
            };
            if !key_is(source, key) {
                break None;
            }
            (field, expected) = (expected, next);
            if !fill(column, source) {
                break Some(column);
            }
            filled += 1;
        };
        cursor.field = field;
        (filled, left)
    }

    /// Takes a map's next key. Rows tend to repeat their order, so it first tries the last one's.
    #[inline(always)]
    pub fn next(
        &mut self,
        paths: &Paths,
        cursor: &mut Cursor,
        source: &mut impl Source,
    ) -> Result<Option<Use>, Malformed> {
        if cursor.misses < MOST_MISSES {
            let expected = self.met[cursor.field].next;
            let Field { key, purpose, .. } = &self.met[expected];
            if source.key_is(key) {
                (cursor.field, cursor.misses) = (expected, 0);
                return Ok(Some(*purpose));
            }
            cursor.misses += 1;
        }
        let field = match source.short_key() {
            Some(key) => self.find_short(paths, cursor.level, key),
            None if let Some(name) = source.next_key()? => self.find(paths, cursor.level, name),
            None => return Ok(None),
        };
        // The spare serves every level, so nothing can be expected after it.
        if cursor.field != SPARE {
            self.met[cursor.field].next = field;
        }
        cursor.field = field;
        Ok(Some(self.met[field].purpose))
    }

    #[inline(always)]
    fn find_short(&mut self, paths: &Paths, level: usize, key: ShortKey) -> usize {
        let folded = key.bytes as u64 ^ (key.bytes >> 63) as u64 ^ level as u64;
        let place = (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize;
        let recent = &self.met[self.recent[place]];
        if recent.key.short != Some(key) || recent.level != level {
            self.recent[place] = self.find(paths, level, &key.bytes.to_le_bytes()[..key.len]);
        }
        self.recent[place]
    }

    #[inline(never)]
    fn find(&mut self, paths: &Paths, level: usize, key: &[u8]) -> usize {
        if let Some(&field) = self.by_name[level].get(key) {
            return field;
        }
        let field = Field {
            name: key.into(),
            level,
            purpose: paths.levels[level].look_up(key),
            unknown: 0,
            key: KnownKey::default(),
            next: SPARE,
        };
        let room = self.met.len() < MOST_REMEMBERED && key.len() <= LONGEST_REMEMBERED;
        if room || paths.levels[level].exact.contains_key(&*String::from_utf8_lossy(key)) {
            self.by_name[level].insert(key.into(), self.met.len());
            self.met.push(Field { key: KnownKey::new(key), ..field });
            return self.met.len() - 1;
        }
        self.met[SPARE] = Field { unknown: self.met[SPARE].unknown, ..field };
        SPARE
    }

    /// The path of the field that was taken last, short enough for a message.
    pub fn path(&self, paths: &Paths, cursor: Cursor) -> String {
        let (prefix, name) = self.whole_path(paths, cursor);
        format!("{prefix}{}", excerpt(name))
    }

    /// The same in full, as its level's prefix and its name.
    pub fn whole_path<'a>(&'a self, paths: &'a Paths, cursor: Cursor) -> (&'a str, &'a [u8]) {
        let field = &self.met[cursor.field];
        (&paths.levels[field.level].prefix, &field.name)
    }

    /// Counts the field that was taken last as matching no column.
    pub fn count_unknown(&mut self, Cursor { field, .. }: Cursor) {
        let count = &mut self.met[field].unknown;
        if *count == 0 {
            self.unknown.push(field);
        }
        *count += 1;
    }

    /// Counts a field that a Tuple has no element for.
    pub fn count_extra_field(&mut self, path: String) {
        let full =
            self.extra_fields.len() >= MOST_REMEMBERED && !self.extra_fields.contains_key(&path);
        let path = self.extra_fields.keys().next().filter(|_| full).cloned().unwrap_or(path);
        *self.extra_fields.entry(path).or_default() += 1;
    }

    /// The paths counted since the last call, and how often each was met.
    pub fn take_unknown(&mut self, paths: &Paths) -> Vec<(String, u64)> {
        let fields = std::mem::take(&mut self.unknown).into_iter();
        let counted = fields.map(|field| {
            let count = std::mem::take(&mut self.met[field].unknown);
            (self.path(paths, Cursor { field, ..Cursor::new(TOP) }), count)
        });
        let mut counted: Vec<_> = counted.collect();
        counted.extend(std::mem::take(&mut self.extra_fields));
        self.met[SPARE].name = Box::default();
        counted
    }
}
