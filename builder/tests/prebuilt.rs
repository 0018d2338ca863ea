//! Shipped PTX is taken while its sources hold, and never after.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use warpsmith_build::{Module, prebuilt};

fn module(family: &str, symbol: &str) -> Module {
    Module { family: family.into(), symbol: symbol.into(), ptx: format!("// {symbol}\n") }
}

/// A folder, named to trip a careless glob, with a crate and the PTX made from it.
fn shipped() -> (TempDir, PathBuf) {
    let root = TempDir::with_prefix("a [b] *").unwrap();
    fs::create_dir_all(root.path().join("kernels/src/deep")).unwrap();
    fs::write(root.path().join("kernels/Cargo.toml"), "[package]\n").unwrap();
    fs::write(root.path().join("kernels/src/deep/one.rs"), "fn a() {}\nfn b() {}\n").unwrap();
    let ptx = root.path().join("ptx");
    prebuilt::write(&ptx, &[module("old", "gone")], &["../kernels"]).unwrap();
    prebuilt::write(&ptx, &[module("z", "first"), module("", "second")], &["../kernels"]).unwrap();
    (root, ptx)
}

#[test]
fn what_was_last_written_is_read_back() {
    let (_root, ptx) = shipped();
    let stored = prebuilt::read(&ptx).unwrap();
    assert!(stored.fresh);
    assert_eq!(stored.modules, [module("z", "first"), module("", "second")]);
}

#[test]
fn any_change_to_a_source_or_manifest_makes_it_stale() {
    for file in [
        "kernels/src/deep/one.rs",
        "kernels/src/table.bin",
        "kernels/build.rs",
        "kernels/Cargo.toml",
    ] {
        let (root, ptx) = shipped();
        fs::write(root.path().join(file), "changed").unwrap();
        assert!(!prebuilt::read(&ptx).unwrap().fresh, "{file}");
    }
}

#[test]
fn windows_line_endings_change_nothing() {
    let (root, ptx) = shipped();
    for file in
        ["kernels/src/deep/one.rs", "kernels/Cargo.toml", "ptx/FINGERPRINT", "ptx/z/first.ptx"]
    {
        let path = root.path().join(file);
        fs::write(&path, fs::read_to_string(&path).unwrap().replace('\n', "\r\n")).unwrap();
    }
    let stored = prebuilt::read(&ptx).unwrap();
    assert!(stored.fresh);
    assert_eq!(stored.modules[0], module("z", "first"));
}

#[test]
fn a_package_without_the_sources_takes_it_as_it_is() {
    let (root, ptx) = shipped();
    fs::remove_dir_all(root.path().join("kernels")).unwrap();
    assert!(prebuilt::read(&ptx).unwrap().fresh);
}
