//! The test kernels' PTX ships too, so that testing on a GPU needs no rust-src.

fn main() -> Result<(), warpsmith_build::Error> {
    warpsmith_build::CudaBuilder::new("kernels").prebuilt("ptx").build()
}
