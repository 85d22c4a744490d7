//! Matches a record's fields to the columns, by name and in order.

use chsink_core::cause::excerpt;
use chsink_core::reader::{Scalar, json_text};
use chsink_core::schema::sql;
use serde::Serialize;

use crate::library::walk::{Key, Parts, Place, WalkError, Walked};

/// What takes a record's values. It hears of each column once, in order.
pub trait Cells {
    fn value<T: Serialize + ?Sized>(&mut self, column: usize, value: &T) -> Walked;
    fn absent(&mut self, column: usize) -> Walked;
}

/// Names are compared in every record, since one type can give different ones each time.
pub struct Row<'a, C> {
    names: &'a [String],
    cells: &'a mut C,
    next: usize,
    /// A struct announces the fields that it skips. A map, or a struct with a flattened field,
    /// just leaves them out.
    may_omit: bool,
}

impl<'a, C: Cells> Row<'a, C> {
    pub fn new(names: &'a [String], cells: &'a mut C) -> Self {
        Self { names, cells, next: 0, may_omit: false }
    }

    fn move_to(&mut self, name: &[u8]) -> Walked {
        match self.names.get(self.next) {
            Some(next) if next.as_bytes() == name => Ok(()),
            _ => self.move_past_omitted(name),
        }
    }

    fn move_past_omitted(&mut self, name: &[u8]) -> Walked {
        let found = self.names.iter().position(|column| column.as_bytes() == name);
        match found {
            Some(column) if self.may_omit && column > self.next => self.omit_until(column),
            _ => Err(self.misplaced(name, found)),
        }
    }

    fn omit_until(&mut self, column: usize) -> Walked {
        while self.next < column {
            self.next_cell(C::absent)?;
        }
        Ok(())
    }

    fn next_cell(&mut self, fill: impl FnOnce(&mut C, usize) -> Walked) -> Walked {
        let column = self.next;
        let Some(name) = self.names.get(column) else {
            return Err(WalkError::bad("the record has more values than keys"));
        };
        self.next += 1;
        fill(self.cells, column).map_err(|stop| stop.in_column(name))
    }

    #[cold]
    fn misplaced(&self, name: &[u8], found: Option<usize>) -> WalkError {
        let field = sql::shown(&excerpt(name));
        let wrong = match (found, self.names.get(self.next)) {
            (None, _) => format!("the field {field} matches no column"),
            (Some(column), Some(next)) if column > self.next => {
                format!("expected the field {}, found {field}", sql::shown(next))
            }
            _ => format!("the field {field} is out of order or repeated"),
        };
        self.unlike(&wrong)
    }

    #[cold]
    fn unlike(&self, wrong: &str) -> WalkError {
        let names: Vec<_> = self.names.iter().map(|name| sql::shown(name)).collect();
        WalkError::unlike(format_args!(
            "{wrong}; give the fields {} in that order, or choose columns with Schema::select",
            names.join(", ")
        ))
    }

    fn nameless(&self) -> WalkError {
        self.unlike("the record is neither a struct with named fields nor a map")
    }
}

impl<C: Cells> Place for Row<'_, C> {
    type Parts = Self;

    fn scalar(self, _: Scalar) -> Walked {
        Err(self.nameless())
    }

    fn list(self, _: Option<usize>) -> Walked<Self> {
        Err(self.nameless())
    }

    fn variant(self, _: &'static str) -> Walked<Self> {
        Err(self.nameless())
    }

    fn map(self, _: Option<usize>) -> Walked<Self> {
        Ok(Self { may_omit: true, ..self })
    }

    fn record(self, _: &'static str, _: usize) -> Walked<Self> {
        Ok(self)
    }
}

impl<C: Cells> Parts for Row<'_, C> {
    fn key<T: Serialize + ?Sized>(&mut self, key: &T) -> Walked {
        let move_to = |key: Scalar| match key {
            Scalar::Text(name) => self.move_to(name),
            _ => {
                let mut name = Vec::new();
                json_text::write_bare(key, &mut name);
                self.move_to(&name)
            }
        };
        Key(move_to).take(key)
    }

    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Walked {
        self.next_cell(|cells, column| cells.value(column, value))
    }

    fn field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Walked {
        self.move_to(name.as_bytes())?;
        self.value(value)
    }

    fn skipped(&mut self, name: &'static str) -> Walked {
        self.move_to(name.as_bytes())?;
        self.next_cell(C::absent)
    }

    fn end(mut self) -> Walked {
        match self.names.get(self.next) {
            None => Ok(()),
            Some(_) if self.may_omit => self.omit_until(self.names.len()),
            Some(name) => Err(self.unlike(&format!("no field is named {}", sql::shown(name)))),
        }
    }
}
