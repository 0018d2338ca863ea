//! Convolves an image that cudarc owns, on cudarc's stream: directly, and in a graph that cudarc captures.

use anyhow::Context;
use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{CudaContext, DevicePtr, DevicePtrMut};
use warpsmith::conv::Geometry;
use warpsmith::{Gpu, View, ViewMut};

fn main() -> anyhow::Result<()> {
    let context = CudaContext::new(0)?;
    // cudarc's events would tie a graph to work from before its capture.
    // SAFETY: there is one stream, which orders all uses of the memory.
    unsafe { context.disable_event_tracking() };
    let stream = context.new_stream()?;
    let mut image = stream.clone_htod(&[1.0_f32, 2.0, 4.0, 8.0])?;
    let mut edges = stream.clone_htod(&[f32::NAN; 3])?;

    // SAFETY: the stream was made before `gpu` and its plan, and so is dropped after them.
    let gpu = unsafe { Gpu::from_raw_stream(stream.cu_stream().cast()) }?;
    let shape = Geometry::new([1, 1, 1, 4], [1, 1, 2]).check()?;
    let plan = gpu.conv2d(&shape, &gpu.upload(&[-1.0_f32, 1.0])?)?;

    let mut convolve = || {
        let (image_len, edges_len) = (image.len(), edges.len());
        // With event tracking, the guards tell cudarc's other streams of the work queued while they live.
        let (from, _reading) = image.device_ptr(&stream);
        let (to, _writing) = edges.device_ptr_mut(&stream);
        // SAFETY: the slices are distinct, only this stream uses them, and they outlive the graph.
        let (input, output) = unsafe {
            (
                View::from_raw_parts(&gpu, from, image_len),
                ViewMut::from_raw_parts(&gpu, to, edges_len),
            )
        };
        plan.forward(input, output)
    };

    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    convolve()?;
    let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    let graph = stream.end_capture(flags)?.context("nothing was captured")?;

    convolve()?;
    assert_eq!(stream.clone_dtoh(&edges)?, [1.0, 2.0, 4.0]);

    stream.memcpy_htod(&[9.0, 6.0, 4.0, 3.0], &mut image)?;
    graph.launch()?;
    assert_eq!(stream.clone_dtoh(&edges)?, [-3.0, -2.0, -1.0]);
    println!("The edges are right on {}.", gpu.properties().name);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn it_convolves_on_cudarcs_stream_and_memory_and_in_its_graph() -> anyhow::Result<()> {
    main()
}
