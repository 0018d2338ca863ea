use moments::MOMENTS;
use warpsmith::reduce::Matrix;

fn main() -> warpsmith::Result<()> {
    let gpu = warpsmith::Gpu::from_env()?;
    let values = gpu.upload(&[2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0])?;
    println!("on {}: {:?}", gpu.properties().name, gpu.reduce(&MOMENTS, &values)?);
    let rows = gpu.reduce_rows(&MOMENTS, Matrix::new(&values, 2, 4)?)?;
    println!("as two rows: {:?}", gpu.download(&rows)?);
    Ok(())
}
