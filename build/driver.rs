//! cust links with `-lcuda`. This offers the linker the machine's driver or, failing that, a stand-in.

use std::error::Error;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const DRIVER: &str = "libcuda.so.1";

pub fn provide() -> Result<(), Box<dyn Error>> {
    // Cargo puts this folder on the library path of what it runs, ahead of the system's folders. So
    // look again whenever a driver may have appeared, lest the stand-in hide it.
    println!("cargo::rerun-if-env-changed=LD_LIBRARY_PATH");
    if fs::exists("/etc/ld.so.cache")? {
        println!("cargo::rerun-if-changed=/etc/ld.so.cache");
    }
    println!("cargo::rerun-if-changed=build/stand_in.rs");
    let folder = PathBuf::from(env::var("OUT_DIR")?).join("driver");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir(&folder)?;
    println!("cargo::rustc-link-search=native={}", folder.display());

    let library = match installed()? {
        Some(driver) => driver,
        None => stand_in(folder.join(DRIVER))?,
    };
    Ok(symlink(library, folder.join("libcuda.so"))?)
}

/// The driver that the dynamic loader finds.
fn installed() -> Result<Option<PathBuf>, Box<dyn Error>> {
    // SAFETY: loading the driver is what every CUDA program does as it starts.
    let Ok(_loaded) = (unsafe { libloading::Library::new(DRIVER) }) else { return Ok(None) };
    let mappings = fs::read_to_string("/proc/self/maps")?;
    let mut paths = mappings.lines().filter_map(|line| line.find('/').map(|start| &line[start..]));
    Ok(paths.find(|path| path.contains("/libcuda.so")).map(PathBuf::from))
}

fn stand_in(library: PathBuf) -> Result<PathBuf, Box<dyn Error>> {
    let status = Command::new(env::var("RUSTC")?)
        .args(["build/stand_in.rs", "--edition=2024", "--crate-type=cdylib", "-Cstrip=debuginfo"])
        .arg(format!("-Clink-arg=-Wl,-soname,{DRIVER}"))
        .arg("-o")
        .arg(&library)
        .status()?;
    if status.success() {
        Ok(library)
    } else {
        Err("the driver's stand-in does not compile".into())
    }
}
