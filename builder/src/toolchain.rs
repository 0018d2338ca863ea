//! A cargo that targets the GPU, and that the surrounding build's settings don't reach.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::{At, Error, Result};

/// The release of rustc that the flags and intrinsics are tested with.
pub const SUPPORTED: &str = "1.95";

const TARGET: &str = "nvptx64-nvidia-cuda";

const FLAGS: [&str; 4] = [
    "-Ctarget-cpu=sm_80",
    "-Ctarget-feature=+ptx80",
    // A panic is a bare trap, with no call and no message built in local memory.
    "-Zunstable-options",
    "-Cpanic=immediate-abort",
];

/// Without these, rustc copies a barrier or shuffle into both arms of a divergent branch, where it
/// hangs or corrupts (rust-lang/rust#137086). Each covers cases that those before it miss.
pub const CONVERGENCE_FLAGS: [&str; 3] = [
    "-Zmir-enable-passes=-JumpThreading",
    "-Cllvm-args=-force-attribute=convergent",
    "-Cllvm-args=-simplifycfg-max-small-block-size=0",
];

/// Fat LTO in one unit puts all the PTX into one file, so that no linker is needed.
const PROFILE: [&str; 9] = [
    "opt-level=3",
    "lto='fat'",
    "codegen-units=1",
    "panic='abort'",
    "debug=false",
    "strip=false",
    "debug-assertions=false",
    "overflow-checks=false",
    "incremental=false",
];

/// Variables of the surrounding build that would change the PTX.
const LEAKS: [&str; 6] = [
    "CARGO_PROFILE_",
    "CARGO_BUILD_",
    "CARGO_FEATURE_",
    "CARGO_CFG_",
    "CARGO_INCREMENTAL",
    "RUSTC_WORKSPACE_WRAPPER",
];

/// `cargo <subcommand>` for the GPU target, with its files in `target_dir` unless
/// `WARPSMITH_TARGET_DIR` is set. `cargo("clippy", ..)` lints the code that only a GPU build has.
pub fn cargo(subcommand: &str, target_dir: &Path) -> Result<Command> {
    cargo_with(subcommand, target_dir, &CONVERGENCE_FLAGS)
}

/// [`cargo`] with only some of the [`CONVERGENCE_FLAGS`], to show that each is needed.
#[doc(hidden)]
pub fn cargo_with(subcommand: &str, target_dir: &Path, convergence: &[&str]) -> Result<Command> {
    let version = ask_rustc("--version")?;
    if !version.starts_with(&format!("rustc {SUPPORTED}.")) {
        return Err(Error::UnsupportedCompiler(version));
    }
    let library = rust_src()?.join("library");
    let target_dir = self::target_dir(target_dir)?;

    let mut cargo = Command::new(program("CARGO", "cargo"));
    for (name, _) in env::vars_os() {
        if LEAKS.iter().any(|leak| name.to_string_lossy().starts_with(leak)) {
            cargo.env_remove(name);
        }
    }
    cargo
        .args([subcommand, "--release", "--target", TARGET, "-Zbuild-std=core"])
        .args(PROFILE.map(|setting| format!("--config=profile.release.{setting}")))
        .env("CARGO_ENCODED_RUSTFLAGS", [&FLAGS, convergence].concat().join("\x1f"))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", library)
        .env("CARGO_TARGET_DIR", &target_dir)
        // Sharing a `build-dir` with the cargo that runs us would deadlock.
        .env("CARGO_BUILD_BUILD_DIR", &target_dir);
    Ok(cargo)
}

/// The features that the package being built turns on in the crate at `kernels`, if it depends on it.
///
/// The GPU build must have the same, or the emulator would test other code than the GPU runs.
pub(crate) fn features_of(kernels: &Path) -> Result<Option<String>> {
    let own = env::var("CARGO_CFG_FEATURE").unwrap_or_default();
    let tree = Command::new(program("CARGO", "cargo"))
        .args(["tree", "--edges=normal", "--prefix=none", "--format={p}|{f}", "--color=never"])
        .args(["--no-default-features", "--features", &own])
        .output()
        .at("cargo")?;
    if !tree.status.success() {
        return Err(Error::Compile(String::from_utf8_lossy(&tree.stderr).into_owned()));
    }
    let kernels = kernels.canonicalize().at(kernels)?;
    Ok(String::from_utf8_lossy(&tree.stdout).lines().find_map(|line| {
        let (package, features) = line.trim_end_matches(" (*)").rsplit_once(")|")?;
        let folder = Path::new(package.split_once(" (")?.1).canonicalize().ok()?;
        (folder == kernels).then(|| features.to_owned())
    }))
}

/// The standard library's source: the toolchain's own, or else `WARPSMITH_RUST_SRC`.
pub fn rust_src() -> Result<PathBuf> {
    let own = Path::new(&ask_rustc("--print=sysroot")?).join("lib/rustlib/src/rust");
    let mut places = [own].into_iter().chain(env::var_os("WARPSMITH_RUST_SRC").map(PathBuf::from));
    places.find(|place| place.join("library/core").is_dir()).ok_or(Error::NoRustSrc)
}

fn target_dir(default: &Path) -> Result<PathBuf> {
    let folder =
        env::var_os("WARPSMITH_TARGET_DIR").map_or_else(|| default.to_owned(), PathBuf::from);
    std::path::absolute(&folder).at(folder)
}

fn program(variable: &str, default: &str) -> OsString {
    env::var_os(variable).unwrap_or_else(|| default.into())
}

fn ask_rustc(question: &str) -> Result<String> {
    let rustc = program("RUSTC", "rustc");
    let answer = Command::new(&rustc).arg(question).output().at(rustc)?;
    Ok(String::from_utf8_lossy(&answer.stdout).trim().to_owned())
}
