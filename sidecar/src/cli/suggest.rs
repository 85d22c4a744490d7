//! "Did you mean".

/// The field that `name` is most likely a slip for.
pub fn closest<'a>(name: &str, fields: &'a [String]) -> Option<&'a str> {
    let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let name = letters(name);
    let near = fields.iter().filter_map(|field| {
        let other = letters(field);
        let slips = strsim::osa_distance(&name, &other);
        (3 * slips <= name.len().max(other.len())).then_some((slips, field.as_str()))
    });
    near.min_by_key(|(slips, _)| *slips).map(|(_, field)| field)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_or_another_naming_style_is_matched_and_a_stranger_is_not() {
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
