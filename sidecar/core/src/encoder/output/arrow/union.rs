//! A Variant, Geometry or Dynamic as a dense union, whose members name their ClickHouse types.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, NullArray, UnionArray};
use arrow_schema::{DataType, Field, UnionFields};

use super::Reader;
use super::arrays::Made;
use crate::encoder::column::Column;
use crate::encoder::column::variant::Variant;
use crate::reader::arrow::TYPE_KEY;
use crate::schema::Type;

/// Past this many members, they are grouped into unions of their own.
const MOST_MEMBERS: usize = 127;

impl Reader {
    pub(super) fn union(self, variant: &Variant, rows: Range<usize>) -> Made {
        let member = |(of, column): (&Type, &Column)| {
            let name = of.to_string();
            let (mut field, array) = self.named(&name, column, 0..column.len())?;
            field.metadata_mut().insert(TYPE_KEY, name);
            Ok((field, array))
        };
        let mut members: Vec<_> =
            variant.types.iter().zip(&variant.members).map(member).collect::<Made<_>>()?;
        let mut nulls = 0;
        let mut null = || {
            nulls += 1;
            (members.len(), nulls - 1)
        };
        let choices: Vec<_> = rows.map(|row| variant.at(row).unwrap_or_else(&mut null)).collect();
        let nulls = Arc::new(NullArray::new(nulls));
        members.push((Field::new("NULL", DataType::Null, true), nulls));
        dense(&members, choices)
    }
}

/// Each choice is a member, and a row of that.
fn dense(members: &[(Field, ArrayRef)], mut choices: Vec<(usize, usize)>) -> Made {
    if members.len() > MOST_MEMBERS {
        let size = members.len().div_ceil(MOST_MEMBERS).max(MOST_MEMBERS);
        let mut grouped = vec![Vec::new(); members.len().div_ceil(size)];
        for (member, row) in &mut choices {
            let group = &mut grouped[*member / size];
            group.push((*member % size, *row));
            (*member, *row) = (*member / size, group.len() - 1);
        }
        let group = |(index, (members, choices)): (usize, _)| {
            let union = dense(members, choices)?;
            Ok((Field::new(index.to_string(), union.data_type().clone(), true), union))
        };
        let groups: Vec<_> =
            members.chunks(size).zip(grouped).enumerate().map(group).collect::<Made<_>>()?;
        return dense(&groups, choices);
    }
    let (fields, arrays): (Vec<_>, Vec<_>) = members.iter().cloned().unzip();
    let ids = choices.iter().map(|(member, _)| *member as i8).collect();
    let offsets = choices.iter().map(|(_, row)| *row as i32).collect();
    let fields = UnionFields::try_from_fields(fields)?;
    Ok(Arc::new(UnionArray::try_new(fields, ids, Some(offsets), arrays)?))
}
