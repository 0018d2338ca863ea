//! The builder, called from the build script of a user's project.

#![cfg(unix)]

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

const KERNEL: &str =
    "#[kernel] pub fn set(out: GlobalMut<u32>) { out.write(0, constants::VALUE); }";

/// A host crate, its kernel crate, and a crate of constants that the kernels depend on.
struct Project(TempDir);

impl Project {
    fn new() -> Self {
        let project = Self(TempDir::with_prefix("a project, ").unwrap());
        let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
        let package = |name| format!("[package]\nname = '{name}'\nedition = '2024'\n");
        let (builder, gpu_std) = (checkout.join("builder"), checkout.join("gpu-std"));
        project.write("Cargo.lock", &fs::read_to_string(checkout.join("Cargo.lock")).unwrap());
        project.write(
            "Cargo.toml",
            &format!("{}[workspace]\nmembers = ['kernels']\n[build-dependencies]\nwarpsmith-build.path = {builder:?}", package("host")),
        );
        project.write("src/lib.rs", "");
        project.write(
            "build.rs",
            r#"fn main() -> Result<(), warpsmith_build::Error> {
                warpsmith_build::CudaBuilder::new("kernels").copy_to("ptx").build()
            }"#,
        );
        project.write(
            "kernels/Cargo.toml",
            &format!("{}[features]\nbig = []\n[dependencies]\nconstants.path = '../constants'\nwarpsmith-std.path = {gpu_std:?}", package("kernels")),
        );
        project.kernels(KERNEL);
        project.write("constants/Cargo.toml", &package("constants"));
        project.write("constants/src/lib.rs", "#![no_std] pub const VALUE: u32 = 123451;");
        project
    }

    fn write(&self, file: &str, text: &str) -> PathBuf {
        let path = self.0.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn kernels(&self, source: &str) {
        self.write(
            "kernels/src/lib.rs",
            &format!("#![no_std]\nuse warpsmith_std::prelude::*;\n{source}\n"),
        );
    }

    /// All projects share a target folder, so that the builder itself is compiled once.
    fn cargo(&self) -> Command {
        let mut cargo = Command::new(env!("CARGO"));
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("projects");
        cargo.arg("build").current_dir(self.0.path()).env("CARGO_TARGET_DIR", target);
        cargo
    }

    /// The PTX of the kernel `set`, or what cargo said.
    fn build(&self, cargo: &mut Command) -> Result<String, String> {
        let output = cargo.output().unwrap();
        match output.status.success() {
            true => Ok(fs::read_to_string(self.0.path().join("ptx/set.ptx")).unwrap()),
            false => Err(String::from_utf8(output.stderr).unwrap()),
        }
    }

    #[track_caller]
    fn assert_fails(&self, cargo: &mut Command, phrases: &[&str]) {
        let said = self.build(cargo).unwrap_err();
        assert!(phrases.iter().all(|phrase| said.contains(phrase)), "{said}");
    }

    /// Gives the builder, and it alone, a rustc that answers `question` with `answer`.
    fn fake_rustc(&self, question: &str, answer: &str) {
        let script =
            format!("#!/bin/sh\n[ \"$1\" = {question} ] && echo '{answer}' || rustc \"$@\"\n");
        let rustc = self.write("rustc.sh", &script);
        fs::set_permissions(&rustc, fs::Permissions::from_mode(0o755)).unwrap();
        let build = fs::read_to_string(self.0.path().join("build.rs")).unwrap();
        let swap = format!("{{ unsafe {{ std::env::set_var(\"RUSTC\", {rustc:?}) }};");
        self.write("build.rs", &build.replacen('{', &swap, 1));
    }
}

/// One test, since the projects take turns in their target folder anyway.
#[test]
#[ignore = "needs rust-src"]
fn it_rebuilds_on_any_change_and_says_what_is_wrong() {
    let project = Project::new();
    let first = project.build(&mut project.cargo()).unwrap();
    assert!(first.contains("123451") && first.contains(".entry set("), "{first}");

    // The outer build's settings change nothing.
    project.kernels(&format!("\n\n{KERNEL}"));
    let settings =
        [("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0"), ("CARGO_PROFILE_RELEASE_DEBUG", "true")];
    assert_eq!(project.build(project.cargo().envs(settings)).unwrap(), first);

    project.write("constants/src/lib.rs", "#![no_std] pub const VALUE: u32 = 123452;");
    assert!(project.build(&mut project.cargo()).unwrap().contains("123452"));
    project.kernels(
        &KERNEL
            .replace("VALUE", "VALUE + 1")
            .replace("[kernel]", "[kernel(threads = 96, min_blocks = 3)]"),
    );
    let bounded = project.build(&mut project.cargo()).unwrap();
    assert!(
        bounded.contains("123453") && bounded.contains(".reqntid 96,1,1\n.minnctapersm 3"),
        "{bounded}"
    );

    // The GPU build has the features that the host asks for, also when an earlier set comes back.
    project.kernels(
        &KERNEL.replace("constants::VALUE", r#"if cfg!(feature = "big") { 22222 } else { 11111 }"#),
    );
    let host = fs::read_to_string(project.0.path().join("Cargo.toml")).unwrap();
    for (features, value) in [("", "11111"), ("'big'", "22222"), ("", "11111")] {
        let dependency =
            format!("[dependencies]\nkernels = {{ path = 'kernels', features = [{features}] }}");
        project.write("Cargo.toml", &format!("{host}\n{dependency}"));
        assert!(
            project.build(&mut project.cargo()).unwrap().contains(value),
            "features [{features}]"
        );
    }
    project.write("Cargo.toml", &host);

    project.kernels(&format!(
        "{KERNEL} #[kernel(for D in [-1, 1])] pub fn r#move<const D: i32>() {{}}"
    ));
    project.build(&mut project.cargo()).unwrap();
    assert!(project.0.path().join("ptx/move_minus_1.ptx").exists());

    for (source, phrases) in [
        (
            "#[kernel] pub fn set(out: GlobalMut<f32>) { out.write(0, out.read(0) % 3.0) }",
            &["libm::fmodf"][..],
        ),
        (
            "#[kernel] pub fn set(i: usize) { if i < 5 { shared_array![u8; 40000].write(i, 1) } else { shared_array![u8; 40000].write(i, 2) } }",
            &["80000 bytes"],
        ),
        (
            "#[kernel] pub fn set(out: GlobalMut<u32>) { out.write(0, 1.5); }",
            &["error[E0308]: mismatched types", "kernels/src/lib.rs:3:"],
        ),
        (
            "#[kernel] pub fn set(out: GlobalMut<u32>) { out.write(0, warp::Lanes::<3>::shuffle(1, 0)); }",
            &["1, 2, 4, 8, 16 or 32 lanes"],
        ),
        ("#[kernel(threads = 2000)] pub fn set() {}", &["a block has 1 to 1024 threads"]),
        ("#[kernel] pub fn set<T>() {}", &["list its values"]),
        ("#[kernel] pub fn set(_: &'static u32) {}", &["pass a `Pod` value"]),
        ("#[kernel] pub fn set() -> u32 { 1 }", &["a kernel returns nothing"]),
        (
            "unsafe extern \"C\" { safe fn lost(); } #[kernel] pub fn set() { lost() }",
            &["kernel `set` calls `lost`"],
        ),
        (
            "static mut SEEN: u32 = 0; #[kernel] pub fn set(out: GlobalMut<u32>) { unsafe { SEEN += 1; out.write(0, SEEN) } }",
            &["SEEN", "can change"],
        ),
        ("", &["has no `#[kernel]` function"]),
    ] {
        project.kernels(source);
        project.assert_fails(&mut project.cargo(), phrases);
    }

    project.fake_rustc("--version", "rustc 1.80.0");
    project.assert_fails(
        &mut project.cargo(),
        &["this is rustc 1.80.0", "rustup toolchain install 1.95.0"],
    );
    project.fake_rustc("--print=sysroot", "/nowhere");
    project.assert_fails(
        project.cargo().env_remove("WARPSMITH_RUST_SRC"),
        &["rustup component add rust-src"],
    );
}
