fn main() -> warpsmith::Result<()> {
    let gpu = warpsmith::Gpu::from_env()?;
    let matrix = gpu.upload(&[1.0, 2.0, 3.0, 1000.0, 1000.0, 0.0])?;
    let rows = gpu.download(&softmax::softmax(&gpu, &matrix, 3)?)?;
    println!("on {}: {:?} and {:?}", gpu.properties().name, &rows[..3], &rows[3..]);
    Ok(())
}
