//! JSON columns. A value is sent as text that the server parses. A value that the server refused
//! would fail the whole insert, so each is checked and rewritten here.

use foldhash::HashSet;

use super::extra_fields::ValuePath;
use super::fill::{FillError, from_json, unfit};
use super::{Column, Ends, push_text};
use crate::cause::{Cause, excerpt};
use crate::encoder::values::{NullValues, RuleError, ValueOptions, float64};
use crate::growth;
use crate::reader::{Scalar, Shape, Source, json_text};
use crate::schema::{self, Type};

/// A JSON column. Its rows are laid out like those of a String column.
#[derive(Clone, Debug)]
pub struct JsonColumn {
    pub bytes: Vec<u8>,
    pub ends: Ends,
    /// The paths whose types the column declares, sorted. Each has a scratch column that checks one
    /// value at a time.
    typed: Vec<(String, Column)>,
    pub(super) null_values: NullValues,
    draft: JsonDraft,
}

/// The value that is being rewritten.
#[derive(Clone, Debug, Default)]
struct JsonDraft {
    text: Vec<u8>,
    /// The dotted path of the field that is being read.
    path: Vec<u8>,
    /// The hashes of the paths that hold a value, and of the keys that hold an object. A repeat is
    /// an error.
    seen: HashSet<PathHash>,
    /// How many objects the value has had so far. Each object's number seeds its hashes.
    objects: u64,
}

/// An FNV-1a hash. It continues from a prefix, so a long path is not hashed again for each child.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct PathHash(u128);

impl PathHash {
    fn new(number: u64, tag: u8) -> Self {
        Self(0x6c62_272e_07bb_0142_62b8_2175_6295_c58d)
            .extended(&number.to_le_bytes())
            .extended(&[tag])
    }

    fn extended(self, bytes: &[u8]) -> Self {
        let step = |hash: u128, byte: &u8| (hash ^ u128::from(*byte)).wrapping_mul(1 << 88 | 0x13b);
        Self(bytes.iter().fold(self.0, step))
    }
}

impl JsonColumn {
    /// A column of the same type that holds the given rows.
    pub fn with_rows(&self, bytes: Vec<u8>, ends: Ends) -> Self {
        let null_values = self.null_values.clone();
        Self { bytes, ends, typed: self.typed.clone(), null_values, draft: JsonDraft::default() }
    }

    pub fn new(
        declared: &schema::JsonParameters,
        options: ValueOptions,
    ) -> Result<Self, RuleError> {
        let typed = declared
            .typed
            .iter()
            .filter(|(_, value_type)| !matches!(value_type, Type::Dynamic { .. }));
        let typed = typed.map(|(path, value_type)| {
            Ok((path.clone(), Column::new(&value_type.plain(), options)?))
        });
        Ok(Self {
            bytes: Vec::new(),
            ends: Ends::default(),
            typed: typed.collect::<Result<_, _>>()?,
            null_values: NullValues::of_container(options),
            draft: JsonDraft::default(),
        })
    }

    /// Takes an object, or text that holds one. Returns false for empty text, which is a null.
    pub fn read(&mut self, shape: Shape, source: &mut impl Source) -> Result<bool, FillError> {
        const NOT_AN_OBJECT: &str = "is not an object, which a JSON column needs";
        if shape == Shape::Map {
            return self.read_object(source);
        }
        match source.text()? {
            [] => Ok(false),
            text if text.trim_ascii_start().starts_with(b"{") => {
                from_json(text, |reader| self.read_object(reader))
            }
            text => Err(unfit(text, NOT_AN_OBJECT)),
        }
    }

    fn read_object(&mut self, source: &mut impl Source) -> Result<bool, FillError> {
        let read = self.read_through_draft(source);
        self.draft.clear();
        read
    }

    fn read_through_draft(&mut self, source: &mut impl Source) -> Result<bool, FillError> {
        let draft = &mut self.draft;
        source.shape();
        draft.object(None, &mut self.typed, source)?;
        if simdutf8::basic::from_utf8(&draft.text).is_err() {
            return Err(unfit(&draft.text, "is not UTF-8, which a JSON column needs"));
        }
        push_text(&mut self.bytes, &mut self.ends, &draft.text);
        Ok(true)
    }
}

impl JsonDraft {
    /// What a path takes in `seen` while that set grows.
    const BYTES_PER_PATH: usize = 64;

    /// A column's memory does not count its draft, so large buffers are freed.
    fn clear(&mut self) {
        self.text.clear();
        self.text.shrink_to(64 << 10);
        self.path.clear();
        self.seen.clear();
        self.seen.shrink_to(1024);
        self.objects = 0;
    }

    /// Takes an object and writes it out. `prefix` is the hash of the object's path and a dot. It
    /// is `None` at the top and for an object in a list, where the server starts its paths afresh.
    fn object<S: Source>(
        &mut self,
        prefix: Option<PathHash>,
        typed: &mut [(String, Column)],
        source: &mut S,
    ) -> Result<(), FillError> {
        self.objects += 1;
        let object_hash = PathHash::new(self.objects, 0);
        let prefix = prefix.unwrap_or(PathHash::new(self.objects, 1));
        let start = self.text.len();
        let path_len = self.path.len();
        source.enter()?;
        self.text.push(b'{');
        while let Some(key) = source.next_key()? {
            self.text.extend((self.text.len() > start + 1).then_some(b','));
            json_text::write_string(key, &mut self.text);
            self.text.push(b':');
            self.path.extend(key);
            let path = prefix.extended(key);
            let index = typed.binary_search_by(|(path, _)| path.as_bytes().cmp(&self.path)).ok();
            let lies_below = |(path, _): &(String, _)| {
                matches!(path.as_bytes().strip_prefix(&self.path[..]), Some([b'.', ..]))
            };
            // An object at a typed path is one value, unless other typed paths lie below it.
            let steps_in = source.shape() == Shape::Map
                && index.is_none_or(|index| typed[index + 1..].iter().any(lies_below));
            let hash = if steps_in { object_hash.extended(&self.path[path_len..]) } else { path };
            growth::take(Self::BYTES_PER_PATH)?;
            if !self.seen.insert(hash) {
                return Err(unfit(&self.path, "is a path that the JSON value has twice"));
            }
            match index {
                _ if steps_in => {
                    self.path.push(b'.');
                    self.object(Some(path.extended(b".")), typed, source)?;
                }
                Some(index) => self.typed(&mut typed[index].1, source)?,
                None => self.value(source)?,
            }
            self.path.truncate(path_len);
        }
        self.text.push(b'}');
        Ok(())
    }

    /// Checks a value against its path's type, and writes it in a form that the server reads
    /// exactly.
    fn typed(&mut self, column: &mut Column, source: &mut impl Source) -> Result<(), FillError> {
        column.truncate(0);
        let mut read = column.read_or_default(source).map(drop);
        if read.is_ok() {
            column.write_json(0, &mut self.text);
            column.take_extra_fields(0, &ValuePath::default(), &mut |path, _| {
                read = Err(unfit(&path.exact[1..], "is not an element of the Tuple"));
            });
        }
        read.map_err(|error| match error {
            FillError::Unfit(cause) => {
                let with_path = format!("{} (at the path {})", cause.cause, excerpt(&self.path));
                Cause { cause: with_path, ..*cause }.into()
            }
            malformed => malformed,
        })
    }

    /// Takes a value whose path has no declared type, and writes it out.
    fn value<S: Source>(&mut self, source: &mut S) -> Result<(), FillError> {
        match source.shape() {
            Shape::Map => self.object(None, &mut [], source)?,
            Shape::List => {
                let start = self.text.len();
                source.enter()?;
                self.text.push(b'[');
                while source.next_item()? {
                    self.text.extend((self.text.len() > start + 1).then_some(b','));
                    self.value(source)?;
                }
                self.text.push(b']');
            }
            Shape::Null | Shape::Scalar => match source.scalar()? {
                Scalar::Number(text) => json_text::write_scalar(number(text)?, &mut self.text),
                value => json_text::write_scalar(value, &mut self.text),
            },
        }
        Ok(())
    }
}

/// A number in the form that the server keeps: an integer of up to 64 bits, a wider integer as
/// text, and any other number as Float64.
fn number(text: &[u8]) -> Result<Scalar<'_>, FillError> {
    let digits = str::from_utf8(text).unwrap_or_default();
    if digits.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()) {
        let narrow = digits.parse().map(Scalar::Int).or_else(|_| digits.parse().map(Scalar::UInt));
        return Ok(narrow.unwrap_or(Scalar::Text(text)));
    }
    let float = float64(Scalar::Number(text)).map(Scalar::Float);
    float.map_err(|_| unfit(text, "does not fit Float64, which a JSON column keeps it as"))
}
