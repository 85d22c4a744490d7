//! Checks the product against the lists of its released surface, in `tests/released`.
//!
//! A test describes the product in a list's notation, one fact to a line. Every listed fact must be
//! among those, so removing or changing an item fails the test and adding one does not.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::repository;

/// The lines of a list, without comments and blank lines.
pub fn listed(list: &str) -> Vec<String> {
    let text = std::fs::read_to_string(repository().join("tests/released").join(list)).unwrap();
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let lines: Vec<_> = lines.map(String::from).collect();
    assert!(!lines.is_empty(), "{list} is empty");
    lines
}

/// Asserts that every line of the list is among `facts`.
#[track_caller]
pub fn assert_kept(list: &str, facts: Vec<String>) {
    let listed = BTreeSet::from_iter(listed(list));
    let facts = BTreeSet::from_iter(facts);
    let lost = Vec::from_iter(listed.difference(&facts));
    let unlisted = Vec::from_iter(facts.difference(&listed));
    assert!(
        lost.is_empty(),
        "these lines of tests/released/{list} no longer hold: {lost:#?}\n\
         these hold and are not listed: {unlisted:#?}"
    );
}

/// Asserts that each route of the list replies with its status. `request` takes the port, the
/// method and the path, and returns the reply's status.
#[track_caller]
pub fn assert_routes_kept(list: &str, request: impl Fn(&str, &str, &str) -> u16) {
    let mut facts = Vec::new();
    for line in listed(list) {
        let [port, method, path, _] = Vec::from_iter(line.split(' '))[..] else {
            panic!("{line:?} is not a route");
        };
        facts.push(format!("{port} {method} {path} {}", request(port, method, path)));
    }
    assert_kept(list, facts);
}

/// Describes a command from what its `-h` prints: what it requires, and each of its arguments.
pub fn command_facts(command: &str, help: &str) -> Vec<String> {
    let usage = help.lines().find_map(|line| line.strip_prefix("Usage: ")).unwrap();
    let arguments = usage.split(' ').skip(command.split(' ').count());
    let required = Vec::from_iter(arguments.filter(|word| !word.starts_with('[')));
    let required = if required.is_empty() { "nothing".into() } else { required.join(" ") };
    let mut facts = vec![format!("{command}: requires {required}")];

    // A description that does not fit beside its argument is on the next line, ten spaces in.
    let help = help.replace("\n          ", "  ");
    let entries = help.lines().filter(|line| line.starts_with(' ')).map(str::trim);
    for entry in entries.filter(|entry| entry.starts_with(['-', '<', '['])) {
        let (argument, description) = entry.split_once("  ").unwrap_or((entry, ""));
        let mut fact = format!("{command}: {argument}");
        let notes = description.split('[').skip(1).filter_map(|rest| rest.split_once(']'));
        for (note, _) in notes {
            if let Some(values) = note.strip_prefix("possible values: ") {
                let values = values.split(", ");
                facts.extend(values.map(|value| format!("{command}: {argument} accepts {value}")));
            } else if let Some((variable, _value)) = note.split_once('=') {
                fact += &format!(" [{variable}=]");
            } else {
                fact += &format!(" [{note}]");
            }
        }
        facts.push(fact);
    }
    facts
}

/// Describes a page in Prometheus's text format: each metric's labels and type, and each label's
/// values.
pub fn metric_facts(page: &str) -> Vec<String> {
    let mut facts = Vec::new();
    for family in page.split("# TYPE ").skip(1) {
        let (declaration, samples) = family.split_once('\n').unwrap();
        let (name, metric_type) = declaration.split_once(' ').unwrap();
        for sample in samples.lines().filter(|line| !line.starts_with('#')) {
            let labels = sample.split(['{', '}']).nth(1).unwrap_or_default();
            let mut label_names = Vec::new();
            for (label, value) in labels.split(',').filter_map(|pair| pair.split_once('=')) {
                // `le` tells a histogram's buckets apart.
                if label != "le" {
                    label_names.push(label);
                    facts.push(format!("{name} has {label}={value}"));
                }
            }
            label_names.sort_unstable();
            facts.push(format!("{name}{{{}}} {metric_type}", label_names.join(",")));
        }
    }
    facts
}

/// Describes the field at `path` and all the fields within it, from its JSON Schema. `root` is the
/// document that a `$ref` points into.
pub fn schema_facts(path: &str, schema: &Value, root: &Value) -> Vec<String> {
    if let Some(reference) = schema["$ref"].as_str() {
        return schema_facts(path, root.pointer(reference.trim_start_matches('#')).unwrap(), root);
    }
    let mut facts = vec![format!("{path}: {}", describe_field(schema))];
    for value in schema["enum"].as_array().into_iter().flatten() {
        facts.push(format!("{path} accepts {value}"));
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        facts.extend(schema_facts(&format!("{path}.{name}"), field, root));
    }
    for (keyword, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[keyword].is_object() {
            facts.extend(schema_facts(&format!("{path}{suffix}"), &schema[keyword], root));
        }
    }
    facts
}

/// A field's type, the fields that it requires, and its default.
fn describe_field(schema: &Value) -> String {
    let mut text = String::from(match schema["type"].as_str() {
        Some(name) => name,
        None if schema["x-kubernetes-int-or-string"] == true => "int-or-string",
        None if schema["enum"].is_array() => "enum",
        None => "any",
    });
    if let Some(format) = schema["format"].as_str() {
        text += &format!(" ({format})");
    }
    if let Some(required) = schema["required"].as_array() {
        let mut names = Vec::from_iter(required.iter().filter_map(Value::as_str));
        names.sort_unstable();
        text += &format!(", requires {}", names.join(" "));
    }
    if let Some(mut default) = schema.get("default").cloned() {
        // Otherwise a new field with a default would change the line of the object that holds it.
        if let Some(fields) = default.as_object_mut() {
            fields.retain(|name, value| schema["properties"][name]["default"] != *value);
        }
        text += &format!(", default {default}");
    }
    text
}
