//! Sums the rows of a matrix that cust owns, on cust's stream.

use cust::prelude::{DeviceBuffer, Stream, StreamFlags};
use warpsmith::Gpu;
use warpsmith::reduce::Matrix;

fn main() -> anyhow::Result<()> {
    let _context = cust::quick_init()?;
    let stream = Stream::new(StreamFlags::DEFAULT, None)?;
    let values = DeviceBuffer::from_slice(&[1.0_f32, 2.0, 3.0, 10.0, 20.0, 30.0])?;
    let mut sums = DeviceBuffer::from_slice(&[f32::NAN; 2])?;

    // SAFETY: the context and the stream were made before `gpu`, and so are dropped after it.
    let gpu = unsafe { Gpu::from_raw_stream(stream.as_inner()) }?;
    // SAFETY: nothing else touches the buffers until the stream has been waited for.
    let (input, output) = unsafe { (gpu.view_of(&values), gpu.view_mut_of(&mut sums)) };
    gpu.row_sum_into(Matrix::new(input, 2, 3)?, output)?;
    stream.synchronize()?;

    assert_eq!(sums.as_host_vec()?, [6.0, 60.0]);
    println!("The sums are right on {}.", gpu.properties().name);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn it_sums_on_custs_stream_and_buffers() -> anyhow::Result<()> {
    main()
}
