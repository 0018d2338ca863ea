//! Embeds the kernels' PTX, and gives cust a CUDA driver to link with.

#[cfg(all(feature = "cuda", target_os = "linux"))]
#[path = "build/driver.rs"]
mod driver;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "cuda")]
    warpsmith_build::CudaBuilder::new("gpu-kernels").prebuilt("ptx").build()?;
    #[cfg(all(feature = "cuda", target_os = "linux"))]
    driver::provide()?;
    Ok(())
}
