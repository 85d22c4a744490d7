//! JSON columns. A value travels as text that the server parses, and one that it refused would fail
//! the whole insert, so each is checked and written afresh here.

use foldhash::HashSet;

use super::extra_fields::Trail;
use super::fill::{FillError, from_json, unfit};
use super::{Column, Ends, push_text};
use crate::cause::{Cause, excerpt};
use crate::encoder::values::{TimeOptions, Unusable};
use crate::reader::{Scalar, Shape, Source, json_text};
use crate::schema::{self, Type};

/// Its rows are laid out as a String's are.
#[derive(Clone, Debug)]
pub struct Json {
    pub bytes: Vec<u8>,
    pub ends: Ends,
    /// Sorted. Each column is empty between values.
    typed: Vec<(String, Column)>,
    draft: Draft,
}

/// The value that is being written.
#[derive(Clone, Debug, Default)]
struct Draft {
    text: Vec<u8>,
    path: Vec<u8>,
    /// The hashes of the paths that hold a value, and of the keys that hold an object.
    seen: HashSet<Hash>,
    objects: u64,
}

/// FNV-1a, which goes on from a prefix, so that a long path is not hashed again for each child.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Hash(u128);

impl Hash {
    fn new(number: u64, tag: u8) -> Self {
        Self(0x6c62_272e_07bb_0142_62b8_2175_6295_c58d).then(&number.to_le_bytes()).then(&[tag])
    }

    fn then(self, bytes: &[u8]) -> Self {
        let step = |hash: u128, byte: &u8| (hash ^ u128::from(*byte)).wrapping_mul(1 << 88 | 0x13b);
        Self(bytes.iter().fold(self.0, step))
    }
}

impl Json {
    /// The same type, with other rows.
    pub fn with_rows(&self, (bytes, ends): (Vec<u8>, Ends)) -> Self {
        Self { bytes, ends, typed: self.typed.clone(), draft: Draft::default() }
    }

    pub fn new(of: &schema::JsonParameters, options: TimeOptions) -> Result<Self, Unusable> {
        let typed = of.typed.iter().filter(|(_, of)| !matches!(of, Type::Dynamic { .. }));
        let typed = typed.map(|(path, of)| Ok((path.clone(), Column::new(&of.plain(), options)?)));
        let (bytes, ends, draft) = Default::default();
        Ok(Self { bytes, ends, typed: typed.collect::<Result<_, _>>()?, draft })
    }

    /// Takes an object, or text that holds one. Returns false for empty text, which is a null.
    pub fn read(&mut self, shape: Shape, source: &mut impl Source) -> Result<bool, FillError> {
        const WRONG: &str = "is not an object, which a JSON column needs";
        if shape == Shape::Map {
            return self.read_object(source);
        }
        match source.text()? {
            [] => Ok(false),
            text if text.trim_ascii_start().starts_with(b"{") => {
                from_json(text, |reader| self.read_object(reader))
            }
            text => Err(unfit(text, WRONG)),
        }
    }

    fn read_object(&mut self, source: &mut impl Source) -> Result<bool, FillError> {
        let draft = &mut self.draft;
        draft.text.clear();
        draft.path.clear();
        draft.seen.clear();
        draft.seen.shrink_to(1024);
        draft.objects = 0;
        source.shape();
        draft.object(None, &mut self.typed, source)?;
        if simdutf8::basic::from_utf8(&draft.text).is_err() {
            return Err(unfit(&draft.text, "is not UTF-8, which a JSON column needs"));
        }
        push_text(&mut self.bytes, &mut self.ends, &draft.text);
        Ok(true)
    }
}

impl Draft {
    /// `prefix` is the hash of the object's path and a dot. An object in a list has none, since the
    /// server counts its paths afresh.
    fn object<S: Source>(
        &mut self,
        prefix: Option<Hash>,
        typed: &mut [(String, Column)],
        source: &mut S,
    ) -> Result<(), FillError> {
        self.objects += 1;
        let (own, prefix) =
            (Hash::new(self.objects, 0), prefix.unwrap_or(Hash::new(self.objects, 1)));
        let (start, path_len) = (self.text.len(), self.path.len());
        source.enter()?;
        self.text.push(b'{');
        while let Some(key) = source.next_key()? {
            self.text.extend((self.text.len() > start + 1).then_some(b','));
            json_text::write_string(key, &mut self.text);
            self.text.push(b':');
            self.path.extend(key);
            let path = prefix.then(key);
            let at = typed.binary_search_by(|(path, _)| path.as_bytes().cmp(&self.path)).ok();
            let leads_on = |(path, _): &(String, _)| {
                matches!(path.as_bytes().strip_prefix(&self.path[..]), Some([b'.', ..]))
            };
            let steps_in = source.shape() == Shape::Map
                && at.is_none_or(|at| typed[at + 1..].iter().any(leads_on));
            if !self.seen.insert(if steps_in { own.then(&self.path[path_len..]) } else { path }) {
                return Err(unfit(&self.path, "is a path that the JSON value has twice"));
            }
            match at {
                _ if steps_in => {
                    self.path.push(b'.');
                    self.object(Some(path.then(b".")), typed, source)?;
                }
                Some(at) => self.typed(&mut typed[at].1, source)?,
                None => self.value(source)?,
            }
            self.path.truncate(path_len);
        }
        self.text.push(b'}');
        Ok(())
    }

    /// Holds a value to its path's type, and writes it in a form that the server reads exactly.
    fn typed(&mut self, column: &mut Column, source: &mut impl Source) -> Result<(), FillError> {
        column.truncate(0);
        let mut read = column.read_or_default(source).map(drop);
        if read.is_ok() {
            column.write_json(0, &mut self.text);
            column.take_extra_fields(0, &Trail::default(), &mut |trail, _| {
                read = Err(unfit(&trail.exact[1..], "is not an element of the Tuple"));
            });
        }
        read.map_err(|fault| match fault {
            FillError::Unfit(cause) => {
                let cause_at = format!("{} (at the path {})", cause.cause, excerpt(&self.path));
                Cause { cause: cause_at, ..*cause }.into()
            }
            malformed => malformed,
        })
    }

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

/// The server keeps integers to 64 bits, wider ones as text, and the rest as Float64.
fn number(text: &[u8]) -> Result<Scalar<'_>, FillError> {
    let digits = str::from_utf8(text).unwrap_or_default();
    if digits.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()) {
        let narrow = digits.parse().map(Scalar::Int).or_else(|_| digits.parse().map(Scalar::UInt));
        return Ok(narrow.unwrap_or(Scalar::Text(text)));
    }
    let float = crate::encoder::values::float64(Scalar::Number(text)).map(Scalar::Float);
    float.map_err(|_| unfit(text, "does not fit Float64, which a JSON column keeps it as"))
}
