//! Suggests a field for a name that matches none.

/// The field that `name` is most likely a misspelling of, or `None` if no field is close. Letter
/// case and punctuation are ignored.
pub fn closest<'a>(name: &str, fields: &'a [String]) -> Option<&'a str> {
    let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let name = letters(name);
    let near = fields.iter().filter_map(|field| {
        let other = letters(field);
        let edits = strsim::osa_distance(&name, &other);
        (3 * edits <= name.len().max(other.len())).then_some((edits, field.as_str()))
    });
    near.min_by_key(|(edits, _)| *edits).map(|(_, field)| field)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typo_or_another_naming_style_is_matched_and_an_unrelated_name_is_not() {
        let fields = ["id", "user_id", "timestamp", "url"].map(String::from);
        for (name, expected) in [
            ("userId", Some("user_id")),
            ("User ID", Some("user_id")),
            ("timestmap", Some("timestamp")),
            ("uri", Some("url")),
            ("ip", None),
            ("colour", None),
        ] {
            assert_eq!(closest(name, &fields), expected, "{name}");
        }
    }
}
