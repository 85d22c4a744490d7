//! Matches a record's fields to the columns, by name and in order.

use chsink_core::cause::excerpt;
use chsink_core::reader::{Scalar, json_text};
use chsink_core::schema::sql;
use serde::Serialize;

use crate::library::walk::{KeyVisitor, PartsVisitor, ValueVisitor, WalkError, WalkResult};

/// Receives a record's values. Each column gets one call, in order, with the column's index.
pub trait CellVisitor {
    fn value<T: Serialize + ?Sized>(&mut self, column: usize, value: &T) -> WalkResult;

    /// Called for a column whose field the record skips or leaves out.
    fn absent(&mut self, column: usize) -> WalkResult;
}

/// Passes a record's values to [`CellVisitor`], if its fields have the columns' names in order. The
/// names are compared in every record, since one Rust type can give different names each time.
pub struct FieldOrderCheck<'a, C> {
    names: &'a [String],
    cells: &'a mut C,
    /// The index of the column that the next value fills.
    next: usize,
    /// Whether columns may be left out without notice. A struct announces the fields that it skips,
    /// but a map does not, and neither does a struct with a flattened field.
    may_omit: bool,
}

impl<'a, C: CellVisitor> FieldOrderCheck<'a, C> {
    pub fn new(names: &'a [String], cells: &'a mut C) -> Self {
        Self { names, cells, next: 0, may_omit: false }
    }

    /// Makes the column called `name` the next to be filled, or fails if the field is out of place.
    fn move_to(&mut self, name: &[u8]) -> WalkResult {
        match self.names.get(self.next) {
            Some(next) if next.as_bytes() == name => Ok(()),
            _ => self.move_past_omitted(name),
        }
    }

    fn move_past_omitted(&mut self, name: &[u8]) -> WalkResult {
        let found = self.names.iter().position(|column| column.as_bytes() == name);
        match found {
            Some(column) if self.may_omit && column > self.next => self.omit_until(column),
            _ => Err(self.misplaced_field(name, found)),
        }
    }

    /// Reports the columns before `column` that have no value yet as absent.
    fn omit_until(&mut self, column: usize) -> WalkResult {
        while self.next < column {
            self.fill_next(C::absent)?;
        }
        Ok(())
    }

    /// Calls `fill` for the next column, and names that column in any error.
    fn fill_next(&mut self, fill: impl FnOnce(&mut C, usize) -> WalkResult) -> WalkResult {
        let column = self.next;
        let Some(name) = self.names.get(column) else {
            return Err(WalkError::bad("the record has more values than keys"));
        };
        self.next += 1;
        fill(self.cells, column).map_err(|error| error.in_column(name))
    }

    /// The error for a field that is not the next column's. `found` is the index of the column that
    /// has the field's name, if any has.
    #[cold]
    fn misplaced_field(&self, name: &[u8], found: Option<usize>) -> WalkError {
        let field = sql::shown(&excerpt(name));
        let problem = match (found, self.names.get(self.next)) {
            (None, _) => format!("the field {field} matches no column"),
            (Some(column), Some(next)) if column > self.next => {
                format!("expected the field {}, found {field}", sql::shown(next))
            }
            _ => format!("the field {field} is out of order or repeated"),
        };
        self.wrong_fields(&problem)
    }

    /// The error that states `problem`, and then the fields that the schema expects.
    #[cold]
    fn wrong_fields(&self, problem: &str) -> WalkError {
        let names: Vec<_> = self.names.iter().map(|name| sql::shown(name)).collect();
        WalkError::wrong_type(format_args!(
            "{problem}; give the fields {} in that order, or choose columns with Schema::select",
            names.join(", ")
        ))
    }

    fn not_a_record(&self) -> WalkError {
        self.wrong_fields("the record is neither a struct with named fields nor a map")
    }
}

impl<C: CellVisitor> ValueVisitor for FieldOrderCheck<'_, C> {
    type Parts = Self;

    fn scalar(self, _: Scalar) -> WalkResult {
        Err(self.not_a_record())
    }

    fn list(self, _: Option<usize>) -> WalkResult<Self> {
        Err(self.not_a_record())
    }

    fn variant(self, _: &'static str) -> WalkResult<Self> {
        Err(self.not_a_record())
    }

    fn map(self, _: Option<usize>) -> WalkResult<Self> {
        Ok(Self { may_omit: true, ..self })
    }

    fn record(self, _: &'static str, _: usize) -> WalkResult<Self> {
        Ok(self)
    }
}

impl<C: CellVisitor> PartsVisitor for FieldOrderCheck<'_, C> {
    fn key<T: Serialize + ?Sized>(&mut self, key: &T) -> WalkResult {
        let move_to = |key: Scalar| match key {
            Scalar::Text(name) => self.move_to(name),
            _ => {
                let mut name = Vec::new();
                json_text::write_bare(key, &mut name);
                self.move_to(&name)
            }
        };
        KeyVisitor(move_to).visit(key)
    }

    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> WalkResult {
        self.fill_next(|cells, column| cells.value(column, value))
    }

    fn field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> WalkResult {
        self.move_to(name.as_bytes())?;
        self.value(value)
    }

    fn skipped(&mut self, name: &'static str) -> WalkResult {
        self.move_to(name.as_bytes())?;
        self.fill_next(C::absent)
    }

    fn end(mut self) -> WalkResult {
        match self.names.get(self.next) {
            None => Ok(()),
            Some(_) if self.may_omit => self.omit_until(self.names.len()),
            Some(name) => {
                Err(self.wrong_fields(&format!("no field is named {}", sql::shown(name))))
            }
        }
    }
}
