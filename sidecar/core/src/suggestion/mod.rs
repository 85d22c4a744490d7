//! Chooses a table's columns and order from all the records that it is to hold.
//!
//! The types are those of [`ValueKind`]. Having seen every value, this can also tell what texts stand for,
//! which columns need no NULL, and which objects have fixed fields.

mod profile;
mod text;

use profile::{MAX_FIELDS, Member, Members, Reading};

use crate::cause::Cause;
use crate::encoder::{Rejected, Unacceptable};
use crate::reader::inference::ValueKind;
use crate::reader::{Chunk, Consumer, Format, Malformed, Records, Shape, fold};

#[derive(Default)]
pub struct Suggestion {
    record: Members,
    fields: usize,
}

pub struct SuggestedColumn {
    pub name: String,
    pub type_name: String,
}

#[derive(Debug, thiserror::Error)]
pub enum NoSuggestion {
    #[error("the input has no row with a field")]
    NoFields,
    #[error(
        "the rows have over {MAX_FIELDS} different fields, so their names seem to be data; \
         write a table with a Map, and name that as its unknownFieldsColumn"
    )]
    TooManyFields,
}

impl Suggestion {
    /// Takes a chunk's records, and returns those that no table can take.
    pub fn observe(&mut self, chunk: &Chunk) -> Result<Vec<Rejected>, Unacceptable> {
        chunk.format.read(&chunk.body, Observer { suggestion: self, chunk })
    }

    pub fn columns(&self) -> Result<Vec<SuggestedColumn>, NoSuggestion> {
        match &self.record {
            Members { is_open: true, .. } => Err(NoSuggestion::TooManyFields),
            Members { all, .. } if all.is_empty() => Err(NoSuggestion::NoFields),
            Members { all, .. } => Ok(all.iter().map(|member| self.column(member)).collect()),
        }
    }

    fn column(&self, member: &Member) -> SuggestedColumn {
        let others = || self.record.all.iter().filter(|other| other.name != member.name);
        let name = match member.name.trim() {
            _ if others().any(|other| fold(&other.name) == fold(&member.name)) => &member.name,
            // A column must have a name, and a field matches it whatever their outer spaces.
            "" => " ",
            trimmed => trimmed,
        };
        let is_container = matches!(member.profile.kind, ValueKind::List(_) | ValueKind::Map);
        let type_name = if (is_container && member.keeps_null_rows)
            || is_reserved_list(member)
            || others().any(|other| are_entangled(member, other))
        {
            ValueKind::Text.type_name()
        } else {
            member.profile.type_name(self.record.lack(member))
        };
        SuggestedColumn { name: name.into(), type_name }
    }

    /// The indexes of the columns to sort by: the text with the fewest values, then the first time. Without a
    /// time, the first id or whole number takes its place.
    pub fn order(&self, columns: &[SuggestedColumn]) -> Vec<usize> {
        let first =
            |is_wanted: &dyn Fn(&SuggestedColumn) -> bool| columns.iter().position(is_wanted);
        let is_key =
            |it: &SuggestedColumn| ["Int64", "UInt64", "UUID", "String"].contains(&&*it.type_name);
        let rising = first(&|it| it.type_name.starts_with("DateTime64"))
            .or_else(|| first(&|it| it.type_name == "Date32"))
            .or_else(|| first(&|it| is_key(it) && fold(&it.name).trim_start_matches('_') == "id"))
            .or_else(|| first(&|it| it.type_name.ends_with("Int64")));
        let groups =
            |index: usize| self.record.all[index].profile.few_texts().filter(|count| *count > 1);
        let texts = (0..columns.len())
            .filter(|index| columns[*index].type_name == "LowCardinality(String)");
        let coarsest = texts.filter_map(|index| Some((groups(index)?, index))).min();
        coarsest.map(|(_, index)| index).into_iter().chain(rising).collect()
    }
}

/// ClickHouse takes a list with a dot in its name for an element of a Nested, which may not be called `null`.
fn is_reserved_list(member: &Member) -> bool {
    matches!(member.profile.kind, ValueKind::List(_)) && member.name.trim().ends_with(".null")
}

/// Whether a dot in a name ties two fields together. `a.b` also takes a part of the object `a`, and
/// ClickHouse wants the lists `a.b` and `a.c` to be equally long.
fn are_entangled(one: &Member, other: &Member) -> bool {
    let is_list = |member: &Member| matches!(member.profile.kind, ValueKind::List(_));
    let lies_in = |inner: &Member, outer: &Member| {
        let is_scalar =
            !matches!(outer.profile.kind, ValueKind::List(_) | ValueKind::Map | ValueKind::Text);
        !is_scalar
            && fold(&inner.name)
                .strip_prefix(&fold(&outer.name))
                .is_some_and(|rest| rest.starts_with('.'))
    };
    let group = |member: &'_ Member| member.name.split_once('.').map(|(group, _)| group.to_owned());
    match (group(one), group(other)) {
        (None, None) => false,
        (own, others) => {
            lies_in(one, other)
                || lies_in(other, one)
                || (own == others && is_list(one) && is_list(other))
        }
    }
}

struct Observer<'a> {
    suggestion: &'a mut Suggestion,
    chunk: &'a Chunk,
}

impl Consumer for Observer<'_> {
    type Output = Result<Vec<Rejected>, Unacceptable>;

    fn consume(self, mut records: impl Records) -> Self::Output {
        let Suggestion { record: members, fields } = self.suggestion;
        let mut reading =
            Reading { is_untyped: matches!(self.chunk.format, Format::Csv(_)), fields };
        let mut rejected = Vec::new();
        let mut record = 0;
        while records.begin() {
            // A broken record must not show in the types, so each is first read to its end.
            let start = records.mark();
            let mut read = check_fields(&mut records);
            let is_empty = read == Ok(0);
            if read.is_ok() && !is_empty {
                records.rewind(start);
                read = members.observe(&mut records, &mut reading, 0).and(read);
            }
            let (span, read) = records.end(read.map(drop));
            let cause = match read {
                Err(malformed) => Some(records.explain(malformed)),
                Ok(()) => is_empty.then(|| Cause::new("the record has no field")),
            };
            if let Some(cause) = cause {
                let line = self.chunk.first_line + records.lines_before(&span);
                rejected.push(Rejected { record, line, cause: cause.into() });
            }
            record += 1;
        }
        records.unfinished().map_or(Ok(rejected), |reason| Err(Unacceptable::Unfinished(reason)))
    }
}

/// Takes a record, and returns how many fields it has.
fn check_fields(record: &mut impl Records) -> Result<usize, Malformed> {
    if record.shape() != Shape::Map {
        return Err(Malformed::NotAnObject);
    }
    let mut fields = 0;
    record.enter()?;
    while record.next_key()?.is_some() {
        record.skip()?;
        fields += 1;
    }
    Ok(fields)
}
