//! The format of a body, and the step from a format to its reader.

use std::borrow::Cow;
use std::io;

use serde::{Deserialize, Serialize};

use super::json::{Envelopes, Events};
use super::named::Names;
use super::{Framing, Records, json_text};
use crate::growth::{self, GrowthLimit};

/// A body's format, with the options that decide where its records begin.
///
/// This type and the types inside it are stored in spill files, so a change to any of them needs a
/// look at `spill/format`. Those files name rows by number, so a variant must also count its
/// records the same way for ever.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Format {
    Json(Framing),
    JsonEvents(Events),
    JsonEnvelopes(Envelopes),
    Values(super::values::Options),
    Binary(super::binary::Options),
    Csv(super::csv::Options),
    Arrow(super::arrow::Options),
    Yson(super::yson::Options),
    Otlp(super::otlp::Options),
    /// A body in any other format, from a producer that names the columns it fills.
    Named {
        names: Names,
        format: Box<Format>,
    },
}

/// Evaluates `$then` with `$layout` bound to the options inside `$format`. It is a macro because
/// each format's options have a different type.
macro_rules! with_layout {
    ($format:expr, $layout:ident => $then:expr) => {{
        let mut format = $format;
        loop {
            break match format {
                Format::Json($layout) => $then,
                Format::JsonEvents($layout) => $then,
                Format::JsonEnvelopes($layout) => $then,
                Format::Values($layout) => $then,
                Format::Binary($layout) => $then,
                Format::Csv($layout) => $then,
                Format::Arrow($layout) => $then,
                Format::Yson($layout) => $then,
                Format::Otlp($layout) => $then,
                Format::Named { format: inner, .. } => {
                    format = inner;
                    continue;
                }
            };
        }
    }};
}

/// One format's options.
pub trait Layout {
    /// Starts a reader at the beginning of `body`.
    fn open<'a>(&'a self, body: &'a [u8]) -> impl Records + 'a;
    /// Whether the body is exactly one record, made by [`Records::alone`].
    fn is_one_record(&self) -> bool;
    /// Whether a person can read a body as it is.
    fn is_text(&self) -> bool;
}

/// Work that can be done on any reader. It is compiled once for each reader, so that no call for a
/// value is dynamic.
pub trait Consumer {
    type Output;
    fn consume(self, records: impl Records) -> Self::Output;
}

/// One record, cut from its body.
pub struct CutRecord<'a> {
    /// The record's index in its body, from zero.
    pub index: u32,
    /// How many lines of that body come before the record.
    pub lines_before: u64,
    pub format: Format,
    pub body: Cow<'a, [u8]>,
}

impl Format {
    /// Whether a body may take far more memory to read than its length.
    pub fn may_be_compressed(&self) -> bool {
        match self {
            Self::Named { format, .. } => format.may_be_compressed(),
            _ => matches!(self, Self::Arrow(_)),
        }
    }

    pub const JSON: Self = Self::Json(Framing::Stream);

    /// Opens `body` with this format's reader and hands the reader to `consumer`.
    pub fn read<C: Consumer>(&self, body: &[u8], consumer: C) -> C::Output {
        with_layout!(self, layout => consumer.consume(layout.open(body)))
    }

    /// The columns that the producer named, if it named any.
    pub fn names(&self) -> Option<&Names> {
        if let Self::Named { names, .. } = self { Some(names) } else { None }
    }

    /// Makes `null` a record, if the format is JSON. This may change how the records are counted.
    pub fn allow_tombstones(&mut self) {
        if let Self::Json(framing) = *self {
            *self = Self::JsonEvents(Events(framing));
        }
    }

    /// Takes the records from the list at `path` in each value, if the body is JSON as a producer sent
    /// it. This changes how the records are counted.
    pub fn find_records_at(&mut self, path: Option<&str>) {
        if let (Self::Json(framing) | Self::JsonEvents(Events(framing)), Some(path)) =
            (&*self, path)
            && framing.is_as_sent()
        {
            *self = Self::JsonEnvelopes(Envelopes { path: path.into(), framing: *framing });
        }
    }

    /// Whether a record that is not UTF-8 is broken.
    pub fn needs_utf8(&self) -> bool {
        match self {
            Self::Json(framing) | Self::JsonEvents(Events(framing)) => !framing.holds_any_bytes(),
            Self::JsonEnvelopes(_) | Self::Values(_) | Self::Csv(_) => true,
            Self::Binary(_) | Self::Arrow(_) | Self::Yson(_) | Self::Otlp(_) => false,
            Self::Named { format, .. } => format.needs_utf8(),
        }
    }

    pub fn is_one_record(&self) -> bool {
        with_layout!(self, layout => layout.is_one_record())
    }

    /// Hands `each` the records of `body` whose index is `wanted`, readable or not.
    pub fn cut(
        &self,
        body: &[u8],
        wanted: &dyn Fn(u32) -> bool,
        each: &mut dyn FnMut(CutRecord) -> io::Result<()>,
    ) -> io::Result<()> {
        let each = &mut |cut: CutRecord| match self.names().cloned() {
            Some(names) => {
                each(CutRecord { format: Self::Named { names, format: cut.format.into() }, ..cut })
            }
            None => each(cut),
        };
        with_layout!(self, layout => cut(layout.open(body), wanted, each))
    }

    /// The format of the text that [`Self::show`] makes of a record in this format.
    pub fn of_shown(&self) -> Self {
        match self {
            Self::Named { names, format } => {
                Self::Named { names: names.clone(), format: format.of_shown().into() }
            }
            _ if with_layout!(self, layout => layout.is_text()) => self.clone(),
            _ => Self::Json(Framing::OneRecord),
        }
    }

    /// Shows a body of one record to a person: as it was sent, or as JSON if the format is binary.
    pub fn show<'a>(&self, record: &'a [u8]) -> Cow<'a, [u8]> {
        with_layout!(self, layout => if layout.is_text() {
            record.into()
        } else {
            first_as_json(layout.open(record)).map_or(record.into(), Cow::Owned)
        })
    }
}

fn cut(
    mut records: impl Records,
    wanted: &dyn Fn(u32) -> bool,
    each: &mut dyn FnMut(CutRecord) -> io::Result<()>,
) -> io::Result<()> {
    let mut index = 0;
    while records.begin() {
        let (span, _) = records.skip_record();
        if wanted(index) {
            let lines_before = records.lines_before(&span);
            let (format, body) = records.alone(span)?;
            each(CutRecord { index, lines_before, format, body })?;
        }
        index += 1;
    }
    Ok(())
}

/// The first record as JSON text, or `None` if there is no readable one or its text is huge.
fn first_as_json(mut records: impl Records) -> Option<Vec<u8>> {
    let limit = GrowthLimit { bytes: 4 << 20 };
    limit.renew();
    let mut json = Vec::new();
    let is_read = records.begin() && json_text::write(&mut records, &mut json).is_ok();
    (is_read && growth::check().is_ok()).then_some(json)
}
