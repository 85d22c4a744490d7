//! Matches a record's keys to their uses, quickly.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::fields::{FieldPaths, FieldUse, TOP_LEVEL};
use crate::cause::excerpt;
use crate::encoder::column::MAX_MISSES;
use crate::reader::{KnownKey, Malformed, ShortKey, Source};

/// How many names a matcher remembers, so that its memory stays bounded. Any more are looked up
/// each time they appear.
const MAX_REMEMBERED: usize = 4096;
const MAX_REMEMBERED_LEN: usize = 256;

/// Matches keys to their uses. It remembers the names that it has seen and their order, so each
/// name is looked up only once.
pub struct FieldMatcher {
    /// Entry 0 is [`SCRATCH`]. Next comes an entry for the start of each level, and then the names.
    seen: Vec<SeenField>,
    /// For each level, the index in `seen` of each remembered name.
    by_name: Vec<HashMap<Box<[u8]>, usize>>,
    /// A cache of indexes in `seen` by the hash of a short name, for rows that change their order.
    recent: Box<[usize; RECENT_SLOTS]>,
    /// Each level and exclusive use that some name has had.
    claimed: HashSet<(usize, FieldUse)>,
    /// The levels at which two names have had one such use.
    contested: Vec<usize>,
    /// The indexes of the fields whose `unknown` count is not zero.
    unknown: Vec<usize>,
    /// How many records have begun, which is also the number of the current one.
    records: u64,
    /// How often each path was an extra field of a Tuple.
    extra_fields: BTreeMap<String, u64>,
}

#[derive(Clone)]
struct SeenField {
    name: Box<[u8]>,
    level: usize,
    purpose: FieldUse,
    /// How often the field has been counted as matching no column.
    unknown: u64,
    /// The last record that added to `unknown`, and what that was before.
    counted_in: (u64, u64),
    key: KnownKey,
    /// The field that followed this one last time.
    next: usize,
}

/// The entry for a name that is not remembered. No key matches it, since it stands for a different
/// name each time.
const SCRATCH: usize = 0;
const RECENT_SLOTS: usize = 256;

/// How far the reading of one map has come.
#[derive(Clone, Copy)]
pub struct FieldCursor {
    level: usize,
    /// The index in [`FieldMatcher::seen`] of the key that was taken last, or of the level's start.
    field: usize,
    /// How many keys in a row were not the expected ones.
    misses: u32,
}

/// What [`FieldMatcher::follow`] did.
pub struct Followed {
    /// How many columns it filled.
    pub filled: usize,
    /// The column whose key it took and whose value it left, if that is why it stopped.
    pub pending: Option<usize>,
}

impl FieldCursor {
    pub fn new(level: usize) -> Self {
        Self { level, field: 1 + level, misses: 0 }
    }
}

impl FieldMatcher {
    pub fn new(paths: &FieldPaths) -> Self {
        let blank = SeenField {
            name: Box::default(),
            level: TOP_LEVEL,
            purpose: FieldUse::Unknown,
            unknown: 0,
            counted_in: (0, 0),
            key: KnownKey::default(),
            next: SCRATCH,
        };
        Self {
            seen: vec![blank; 1 + paths.levels.len()],
            by_name: vec![HashMap::default(); paths.levels.len()],
            recent: Box::new([SCRATCH; RECENT_SLOTS]),
            claimed: HashSet::default(),
            contested: Vec::new(),
            unknown: Vec::new(),
            records: 0,
            extra_fields: BTreeMap::new(),
        }
    }

    /// The fast path: takes keys while they come in the last row's order and `fill` takes their
    /// values.
    #[inline(always)]
    pub fn follow<S>(
        &self,
        cursor: &mut FieldCursor,
        source: &mut S,
        key_is: impl Fn(&mut S, &KnownKey) -> bool,
        mut fill: impl FnMut(usize, &mut S) -> bool,
    ) -> Followed {
        let seen = self.seen.as_slice();
        let mut field = cursor.field;
        let mut filled = 0;
        let mut expected = seen[field].next;
        let pending = loop {
            let Some(&SeenField { ref key, purpose: FieldUse::Column(column), next, .. }) =
                seen.get(expected)
            else {
                break None;
            };
            if !key_is(source, key) {
                break None;
            }
            field = expected;
            expected = next;
            if !fill(column, source) {
                break Some(column);
            }
            filled += 1;
        };
        cursor.field = field;
        Followed { filled, pending }
    }

    /// Takes a map's next key and returns its use, or `None` at the map's end. Rows tend to repeat
    /// their order, so the key that came next last time is tried first.
    #[inline(always)]
    pub fn next(
        &mut self,
        paths: &FieldPaths,
        cursor: &mut FieldCursor,
        source: &mut impl Source,
    ) -> Result<Option<FieldUse>, Malformed> {
        if cursor.misses < MAX_MISSES {
            let expected = self.seen[cursor.field].next;
            let SeenField { key, purpose, .. } = &self.seen[expected];
            if source.key_is(key) {
                cursor.field = expected;
                cursor.misses = 0;
                return Ok(Some(*purpose));
            }
            cursor.misses += 1;
        }
        let field = match source.short_key() {
            Some(key) => self.find_short(paths, cursor.level, key),
            None if let Some(name) = source.next_key()? => self.find(paths, cursor.level, name),
            None => return Ok(None),
        };
        // The scratch entry serves every level, so it cannot predict the next key.
        if cursor.field != SCRATCH {
            self.seen[cursor.field].next = field;
        }
        cursor.field = field;
        Ok(Some(self.seen[field].purpose))
    }

    /// [`Self::find`], through the cache of short names.
    #[inline(always)]
    fn find_short(&mut self, paths: &FieldPaths, level: usize, key: ShortKey) -> usize {
        let folded = key.bytes as u64 ^ (key.bytes >> 63) as u64 ^ level as u64;
        let bucket = (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize;
        let recent = &self.seen[self.recent[bucket]];
        if recent.key.short != Some(key) || recent.level != level {
            self.recent[bucket] = self.find(paths, level, &key.bytes.to_le_bytes()[..key.len]);
        }
        self.recent[bucket]
    }

    /// The index in `seen` for `key`. A new name is remembered if there is room, or if it is
    /// exactly one of the plan's paths.
    #[inline(never)]
    fn find(&mut self, paths: &FieldPaths, level: usize, key: &[u8]) -> usize {
        if let Some(&field) = self.by_name[level].get(key) {
            return field;
        }
        let (purpose, _) = paths.look_up(level, key);
        if purpose.is_exclusive()
            && !self.claimed.insert((level, purpose))
            && !self.is_contested(level)
        {
            self.contested.push(level);
        }
        let field = SeenField {
            name: key.into(),
            level,
            purpose,
            unknown: 0,
            counted_in: (0, 0),
            key: KnownKey::default(),
            next: SCRATCH,
        };
        let has_room = self.seen.len() < MAX_REMEMBERED && key.len() <= MAX_REMEMBERED_LEN;
        if has_room || paths.levels[level].exact.contains_key(&*String::from_utf8_lossy(key)) {
            self.by_name[level].insert(key.into(), self.seen.len());
            self.seen.push(SeenField { key: KnownKey::new(key), ..field });
            return self.seen.len() - 1;
        }
        let SeenField { unknown, counted_in, .. } = self.seen[SCRATCH];
        self.seen[SCRATCH] = SeenField { unknown, counted_in, ..field };
        SCRATCH
    }

    /// Whether an object of this level may have two fields for one column.
    #[inline(always)]
    pub fn is_contested(&self, level: usize) -> bool {
        self.contested.contains(&level)
    }

    /// How many levels are contested. It never falls.
    #[inline(always)]
    pub fn contested_levels(&self) -> usize {
        self.contested.len()
    }

    /// The path of the field that was taken last, short enough for a message.
    pub fn path(&self, paths: &FieldPaths, cursor: FieldCursor) -> String {
        let (prefix, name) = self.whole_path(paths, cursor);
        format!("{prefix}{}", excerpt(name))
    }

    /// The full path of the field that was taken last, as its level's prefix and its name.
    pub fn whole_path<'a>(
        &'a self,
        paths: &'a FieldPaths,
        cursor: FieldCursor,
    ) -> (&'a str, &'a [u8]) {
        let field = &self.seen[cursor.field];
        (&paths.levels[field.level].prefix, &field.name)
    }

    /// Counts the field that was taken last as matching no column.
    pub fn count_unknown(&mut self, FieldCursor { field, .. }: FieldCursor) {
        let SeenField { unknown: count, counted_in, .. } = &mut self.seen[field];
        if *count == 0 {
            self.unknown.push(field);
        }
        if counted_in.0 != self.records {
            *counted_in = (self.records, *count);
        }
        *count += 1;
    }

    #[inline(always)]
    pub fn begin_record(&mut self) {
        self.records += 1;
    }

    /// Takes back what the current record has counted as unknown.
    pub fn uncount_record(&mut self) {
        self.unknown.retain(|&field| {
            let SeenField { unknown, counted_in: (record, before), .. } = &mut self.seen[field];
            if *record == self.records {
                *unknown = *before;
            }
            *unknown > 0
        });
    }

    /// Counts a field that a Tuple has no element for. Once the map is full, a new path is counted
    /// under the first path in the map.
    pub fn count_extra_field(&mut self, path: String) {
        let full =
            self.extra_fields.len() >= MAX_REMEMBERED && !self.extra_fields.contains_key(&path);
        let path = self.extra_fields.keys().next().filter(|_| full).cloned().unwrap_or(path);
        *self.extra_fields.entry(path).or_default() += 1;
    }

    /// The unknown paths since the last call, and how often each appeared.
    pub fn take_unknown(&mut self, paths: &FieldPaths) -> Vec<(String, u64)> {
        let fields = std::mem::take(&mut self.unknown).into_iter();
        let counted = fields.map(|field| {
            let count = std::mem::take(&mut self.seen[field].unknown);
            (self.path(paths, FieldCursor { field, ..FieldCursor::new(TOP_LEVEL) }), count)
        });
        let mut counted: Vec<_> = counted.collect();
        counted.extend(std::mem::take(&mut self.extra_fields));
        self.seen[SCRATCH].name = Box::default();
        counted
    }
}
