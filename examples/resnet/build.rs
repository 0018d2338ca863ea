fn main() -> Result<(), warpsmith_build::Error> {
    warpsmith_build::CudaBuilder::new("kernels").build()
}
