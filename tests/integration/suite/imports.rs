//! The direction of imports, which `docs/architecture.md` describes.

use std::fs;
use std::path::{Path, PathBuf};

/// The modules of one parent, lowest first. Each may name only itself and those before it.
struct Layers {
    /// The parent's folder, from the repository's root.
    folder: &'static str,
    /// How code starts a path to one of the modules.
    prefix: &'static str,
    order: &'static [&'static str],
    /// Imports that the order would allow, but that are forbidden: the importer, then the imported.
    forbidden: &'static [(&'static str, &'static str)],
}

const SIDECAR: Layers = Layers {
    folder: "sidecar/src",
    prefix: "crate::",
    order: &[
        "runtime",
        "spill",
        "clickhouse",
        "config",
        "catalog",
        "delivery",
        "ingest",
        "sink",
        "job",
        "library",
        "parquet",
        "server",
        "cli",
        "fuzz",
    ],
    forbidden: &[("server", "delivery"), ("server", "library"), ("cli", "library")],
};

const CORE: Layers = Layers {
    folder: "sidecar/core/src",
    prefix: "crate::",
    order: &["sync", "cause", "growth", "simd", "schema", "reader", "encoder", "suggestion"],
    forbidden: &[],
};

const ENCODER: Layers = Layers {
    folder: "sidecar/core/src/encoder",
    prefix: "crate::encoder::",
    order: &["values", "column", "plan", "block", "output", "tests"],
    forbidden: &[],
};

impl Layers {
    fn allows(&self, importer: &str, imported: &str) -> bool {
        let mut up_to_importer = self.order.iter().take_while(|layer| **layer != importer);
        let is_lower = up_to_importer.any(|layer| *layer == imported);
        // Tests may use whatever the parent exports.
        importer == imported
            || importer == "tests"
            || (is_lower && !self.forbidden.contains(&(importer, imported)))
    }

    /// The lines of a file that break the order. `module` is the file's path below the parent.
    fn violations<'a>(&self, module: &[&str], source: &'a str) -> Vec<&'a str> {
        let mut violations = Vec::new();
        let mut depth = module.len();
        for line in source.lines().filter(|line| !line.trim_start().starts_with("//")) {
            // An inline module, such as `mod tests`, is one level deeper until its closing bracket.
            if line.starts_with("mod ") && line.ends_with('{') {
                depth = module.len() + 1;
            } else if line == "}" {
                depth = module.len();
            }
            let mut imported = line.split(self.prefix).skip(1).map(first_name);
            // A path through `super` would hide which module it leads to.
            let leaves_by_super = line.contains(&"super::".repeat(depth)) && module[0] != "tests";
            if leaves_by_super || imported.any(|name| !self.allows(module[0], name)) {
                violations.push(line);
            }
        }
        violations
    }
}

fn first_name(path: &str) -> &str {
    path.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

#[test]
fn every_folder_imports_only_those_below_it() {
    let mut faults = Vec::new();
    for layers in [SIDECAR, CORE, ENCODER] {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(layers.folder);
        for file in files_in(&folder) {
            let name = file.strip_prefix(&folder).unwrap().to_str().unwrap();
            if ["lib.rs", "main.rs", "mod.rs"].contains(&name) {
                continue;
            }
            let module: Vec<_> =
                name.trim_end_matches(".rs").trim_end_matches("/mod").split('/').collect();
            assert!(layers.order.contains(&module[0]), "give {} a place in the order", module[0]);
            for line in layers.violations(&module, &fs::read_to_string(&file).unwrap()) {
                faults.push(format!("{}/{name}: {}", layers.folder, line.trim()));
            }
        }
    }
    assert!(faults.is_empty(), "these imports point the wrong way:\n{}", faults.join("\n"));
}

#[test]
fn an_import_that_points_the_wrong_way_is_found_however_it_is_spelled() {
    for (module, source, is_allowed) in [
        ("catalog/plans", "use crate::config::Config;", true),
        ("catalog/plans", "use super::TableSnapshot;", true),
        ("catalog", "mod tests {\n    use super::*;\n}", true),
        ("catalog/plans", "/// See [`crate::delivery`].", true),
        ("catalog/plans", "use crate::delivery::Queues;", false),
        ("catalog/plans", "    let queues = crate::delivery::Queues::new();", false),
        ("catalog/plans", "use crate::{config, delivery};", false),
        ("catalog/plans", "use super::super::delivery::Queues;", false),
        ("catalog", "use super::delivery::Queues;", false),
        ("server/reply", "use crate::delivery::Queues;", false),
    ] {
        let module: Vec<_> = module.split('/').collect();
        assert_eq!(SIDECAR.violations(&module, source).is_empty(), is_allowed, "{source}");
    }
}
