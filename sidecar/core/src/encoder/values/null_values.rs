//! `nullValues`: the texts that stand for null.

use std::sync::Arc;

use super::{Rule, ValueOptions, text};
use crate::reader::Scalar;

/// The texts that are null for one column, or for one part of its type.
#[derive(Clone, Debug, Default)]
pub struct NullValues {
    texts: Option<Arc<NullTexts>>,
    /// Whether one of the texts is also a value of the type, which a fast path would store.
    pub hides_values: bool,
}

#[derive(Debug)]
struct NullTexts {
    /// Null in place of a value of the type.
    for_value: Vec<String>,
    /// Null in place of a list, a map or a Tuple of such values.
    for_container: Vec<String>,
}

impl NullValues {
    /// For a type that takes any text, and so is left alone by the table's list.
    pub fn of_text(options: ValueOptions) -> Self {
        Self::new(options, |_| false, |_| true)
    }

    /// For a type that takes no bare text.
    pub fn of_container(options: ValueOptions) -> Self {
        Self::new(options, |_| true, |_| false)
    }

    pub fn of_rule(rule: &Rule, options: ValueOptions) -> Self {
        let is_value = |text: &str| rule.write(Scalar::Text(text.as_bytes()), &mut vec![]).is_ok();
        match rule {
            Rule::FixedString(_) => Self::of_text(options),
            Rule::Enum(names) => Self::new(options, |it| !names.has_name(it.as_bytes()), is_value),
            _ => Self::new(options, |_| true, is_value),
        }
    }

    /// `applies` says which of the table's texts count for the type.
    fn new(
        ValueOptions { own_null_values, table_null_values, .. }: ValueOptions,
        applies: impl Fn(&str) -> bool,
        is_value: impl Fn(&str) -> bool,
    ) -> Self {
        let of_table = table_null_values.iter().filter(|text| applies(text));
        let for_value: Vec<_> = own_null_values.iter().chain(of_table).cloned().collect();
        let for_container = [own_null_values, table_null_values].concat();
        Self {
            hides_values: for_value.iter().any(|text| is_value(text)),
            texts: (!for_container.is_empty())
                .then(|| Arc::new(NullTexts { for_value, for_container })),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.texts.is_none()
    }

    #[inline(always)]
    pub fn has(&self, value: Scalar) -> bool {
        self.texts.as_ref().is_some_and(|texts| is_among(&texts.for_value, value))
    }

    pub fn has_for_container(&self, value: Scalar) -> bool {
        self.texts.as_ref().is_some_and(|texts| is_among(&texts.for_container, value))
    }
}

/// A number matches by its text, so `-999` is null with or without quotes.
#[inline(never)]
fn is_among(texts: &[String], value: Scalar) -> bool {
    let value = text(value);
    texts.iter().any(|text| text.as_bytes() == &*value)
}
