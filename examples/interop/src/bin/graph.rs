//! Records a convolution and a reduction as one CUDA graph, and replays it on new images.

use warpsmith::Gpu;
use warpsmith::conv::Geometry;

fn main() -> anyhow::Result<()> {
    let gpu = Gpu::from_env()?;
    let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    let plan = gpu.conv2d(&shape, &gpu.upload(&[-1.0_f32, 1.0])?)?;
    let mut image = gpu.zeros(shape.input_len())?;
    let mut edges = gpu.zeros(shape.output_len())?;
    let mut norm = gpu.zeros(1)?;

    // SAFETY: both calls only queue, on this one thread, and all that they use outlives the graph.
    let graph = unsafe {
        gpu.capture(|| {
            plan.forward(&image, &mut edges)?;
            gpu.norm_into(&edges, &mut norm)
        })
    }?;

    for (pixels, expected) in [([0.0, 3.0, 7.0], 5.0), ([20.0, 15.0, 3.0], 13.0)] {
        gpu.upload_to(&pixels, &mut image)?;
        graph.launch()?;
        assert_eq!(gpu.download(&norm)?, [expected]);
    }
    println!("Both replays are right on {}.", gpu.properties().name);
    Ok(())
}

#[test]
fn a_replay_reads_what_its_buffers_hold_then() -> anyhow::Result<()> {
    main()
}
