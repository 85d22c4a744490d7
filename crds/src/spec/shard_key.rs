//! Parses the expressions that `shardBy` takes.

use std::str::FromStr;

/// An integer column, or a hash of columns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShardKey {
    /// `None` if the key is the value of its only column.
    pub hash: Option<ShardHash>,
    /// The names of the columns.
    pub columns: Vec<String>,
}

/// The hash functions of ClickHouse for which chsink computes the same values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum ShardHash {
    Int32,
    Int64,
    City64,
    Sip64,
    Xx32,
    Xx64,
    Murmur2Of32,
    Murmur2Of64,
    Murmur3Of32,
    Murmur3Of64,
}

const HASHES: [(&str, ShardHash); 10] = [
    ("intHash32", ShardHash::Int32),
    ("intHash64", ShardHash::Int64),
    ("cityHash64", ShardHash::City64),
    ("sipHash64", ShardHash::Sip64),
    ("xxHash32", ShardHash::Xx32),
    ("xxHash64", ShardHash::Xx64),
    ("murmurHash2_32", ShardHash::Murmur2Of32),
    ("murmurHash2_64", ShardHash::Murmur2Of64),
    ("murmurHash3_32", ShardHash::Murmur3Of32),
    ("murmurHash3_64", ShardHash::Murmur3Of64),
];

const EXPECTED_FORM: &str = "give an integer column or a hash of columns, such as \
    xxHash64(user_id); for any other expression, write to a Distributed table instead";

impl ShardKey {
    /// Whether the key takes exactly one integer column. The other hashes take any number of
    /// columns.
    pub fn needs_integer(&self) -> bool {
        matches!(self.hash, None | Some(ShardHash::Int32 | ShardHash::Int64))
    }
}

impl FromStr for ShardKey {
    /// What the user should write instead.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, rest) = take_name(text).ok_or(EXPECTED_FORM)?;
        if rest.is_empty() {
            return Ok(Self { hash: None, columns: vec![name.into()] });
        }
        let mut rest = rest.strip_prefix('(').ok_or(EXPECTED_FORM)?;
        if name.starts_with("rand") {
            return Err("remove it: without a key, each batch goes to a shard at random".into());
        }
        let Some(&(_, hash)) = HASHES.iter().find(|(known, _)| *known == name) else {
            let known = HASHES.map(|(name, _)| name).join(", ");
            return Err(format!(
                "chsink cannot compute {name:?}; use one of {known}, or write to a Distributed table"
            ));
        };
        let mut key = Self { hash: Some(hash), columns: Vec::new() };
        loop {
            let (column, after) = take_name(rest).ok_or(EXPECTED_FORM)?;
            key.columns.push(column.into());
            match after.strip_prefix(',') {
                None if after == ")" => return Ok(key),
                None => return Err(EXPECTED_FORM.into()),
                Some(_) if key.needs_integer() => return Err(format!("give {name} one column")),
                Some(more) => rest = more,
            }
        }
    }
}

/// Splits `text` into its first name and the trimmed rest. A name is a word, which may hold dots,
/// or any text in backquotes.
fn take_name(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start();
    let (name, rest) = match text.strip_prefix('`') {
        Some(quoted) => quoted.split_once('`')?,
        None if text.starts_with(|c: char| c.is_ascii_digit()) => return None,
        None => {
            let end = text.find(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '.'));
            text.split_at(end.unwrap_or(text.len()))
        }
    };
    (!name.is_empty()).then_some((name, rest.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_a_column_or_a_hash_of_columns() {
        let key = |text: &str| text.parse().map(|key: ShardKey| (key.hash, key.columns.join("|")));
        assert_eq!(key(" user.id "), Ok((None, "user.id".into())));
        assert_eq!(key("sipHash64 (a, `b, c)` )"), Ok((Some(ShardHash::Sip64), "a|b, c)".into())));
        for text in ["", "1", "id % 2", "xxHash64()", "xxHash64(a) + 1", "xxHash64(lower(a))"] {
            assert_eq!(key(text), Err(EXPECTED_FORM.into()), "{text}");
        }
        assert!(key("halfMD5(a)").unwrap_err().contains("cannot compute \"halfMD5\""));
        assert_eq!(key("intHash64(a, b)"), Err("give intHash64 one column".into()));
    }
}
