//! The published CRD is what the types generate.

use std::path::Path;
use std::{env, fs};

#[test]
fn the_published_crds_match_the_types() {
    let yaml = serde_saphyr::to_string(&chsink_crds::definition()).unwrap();
    let generated =
        format!("# Generated from the types in crds/src by tools/build-manifests.\n{yaml}");
    for file in ["../crds/clickhousesinks.yaml", "../charts/chsink/files/clickhousesinks.yaml"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
        if env::var_os("CHSINK_REGENERATE").is_some() {
            fs::write(&path, &generated).unwrap();
        }
        let published = fs::read_to_string(path).unwrap();
        assert!(published == generated, "{file} is out of date; run tools/build-manifests");
    }
}
