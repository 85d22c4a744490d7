//! Finds out what this machine lacks, so that the tests which need it show as skipped.
//!
//! A test cannot skip itself once it runs, and returning early would count as a pass.

use std::path::Path;
use std::process::Command;

fn main() {
    for name in [
        "has_public_data",
        "can_mount_tmpfs",
        "has_nginx",
        "has_zookeeper",
        "has_postgres",
        "has_npm",
    ] {
        println!("cargo::rustc-check-cfg=cfg({name})");
    }
    println!("cargo::rerun-if-changed=build.rs");

    // Cargo would build the tests again on every run if it watched a folder that is absent. So
    // after adding the folder, touch this file.
    let public_data = "../../../shared/data";
    if Path::new(public_data).exists() {
        println!("cargo::rustc-cfg=has_public_data");
        println!("cargo::rerun-if-changed={public_data}");
    }

    // After installing any of these, touch this file too.
    if Command::new("nginx").arg("-v").output().is_ok() {
        println!("cargo::rustc-cfg=has_nginx");
    }
    if Command::new("npm").arg("--version").output().is_ok() {
        println!("cargo::rustc-cfg=has_npm");
    }
    if Path::new("/usr/share/java/zookeeper.jar").exists() {
        println!("cargo::rustc-cfg=has_zookeeper");
    }
    let releases = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let programs = releases.map(|release| release.path().join("bin"));
    let programs = programs.filter(|folder| folder.join("initdb").exists()).max();
    if programs.is_some() {
        println!("cargo::rustc-cfg=has_postgres");
    }
    println!(
        "cargo::rustc-env=CHSINK_POSTGRES_PROGRAMS={}",
        programs.unwrap_or_default().display()
    );

    // The mount is in a namespace of its own, so it ends with the process.
    let mount = Command::new("unshare")
        .args(["--map-root-user", "--mount", "mount", "-t", "tmpfs", "tmpfs", "suite"])
        .output();
    if mount.is_ok_and(|output| output.status.success()) {
        println!("cargo::rustc-cfg=can_mount_tmpfs");
    }
}
