//! Turns a Variant, Geometry or Dynamic into a dense union, whose members name their ClickHouse
//! types.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, NullArray, UnionArray};
use arrow_schema::{DataType, Field, UnionFields};

use super::Audience;
use super::arrays::ArrowResult;
use crate::encoder::column::Column;
use crate::encoder::column::variant::{MemberRow, VariantColumn};
use crate::reader::arrow::TYPE_KEY;
use crate::schema::Type;

/// The most members that an Arrow union can have. Any more are grouped into nested unions.
const MAX_MEMBERS: usize = 127;

impl Audience {
    pub(super) fn union(self, variant: &VariantColumn, rows: Range<usize>) -> ArrowResult {
        let member = |(value_type, column): (&Type, &Column)| {
            let name = value_type.to_string();
            let (mut field, array) = self.field_and_array(&name, column, 0..column.len())?;
            field.metadata_mut().insert(TYPE_KEY, name);
            Ok((field, array))
        };
        let mut members: Vec<_> =
            variant.types.iter().zip(&variant.members).map(member).collect::<ArrowResult<_>>()?;
        // A union has no nulls of its own, so the NULL rows go in one more member.
        let mut nulls = 0;
        let mut null = || {
            nulls += 1;
            MemberRow { member: members.len(), position: nulls - 1 }
        };
        let choices: Vec<_> =
            rows.map(|row| variant.locate(row).unwrap_or_else(&mut null)).collect();
        let nulls = Arc::new(NullArray::new(nulls));
        members.push((Field::new("NULL", DataType::Null, true), nulls));
        dense(&members, choices)
    }
}

/// Builds the union. `choices` says where each row's value lies among `members`.
fn dense(members: &[(Field, ArrayRef)], mut choices: Vec<MemberRow>) -> ArrowResult {
    if members.len() > MAX_MEMBERS {
        let size = members.len().div_ceil(MAX_MEMBERS).max(MAX_MEMBERS);
        let mut grouped = vec![Vec::new(); members.len().div_ceil(size)];
        for choice in &mut choices {
            let group_index = choice.member / size;
            let group = &mut grouped[group_index];
            group.push(MemberRow { member: choice.member % size, position: choice.position });
            *choice = MemberRow { member: group_index, position: group.len() - 1 };
        }
        let group = |(index, (members, choices)): (usize, _)| {
            let union = dense(members, choices)?;
            Ok((Field::new(index.to_string(), union.data_type().clone(), true), union))
        };
        let groups: Vec<_> =
            members.chunks(size).zip(grouped).enumerate().map(group).collect::<ArrowResult<_>>()?;
        return dense(&groups, choices);
    }
    let (fields, arrays): (Vec<_>, Vec<_>) = members.iter().cloned().unzip();
    let ids = choices.iter().map(|choice| choice.member as i8).collect();
    let offsets = choices.iter().map(|choice| choice.position as i32).collect();
    let fields = UnionFields::try_from_fields(fields)?;
    Ok(Arc::new(UnionArray::try_new(fields, ids, Some(offsets), arrays)?))
}
