//! What only the CUDA driver can show.

use warpsmith::cust::prelude::{DeviceBuffer, Stream, StreamFlags};
use warpsmith::{Error, Gpu, Launch, Ptx, Result, cust};
use warpsmith_kernels::collective::butterfly_max;

#[test]
#[ignore = "needs a GPU"]
fn ptx_that_the_driver_refuses_comes_back_with_its_log() -> Result<()> {
    static BROKEN: Ptx = Ptx::new(&[(
        "butterfly_max",
        ".version 7.8\n.target sm_80\n.address_size 64\n.entry butterfly_max() { frobnicate.b32; }",
    )]);
    let gpu = Gpu::new(0)?;
    let (input, mut output) = (gpu.upload(&[4, 8])?, gpu.zeros(2)?);
    // SAFETY: the module does not load, so nothing runs.
    let error =
        unsafe { gpu.launch(&BROKEN, butterfly_max(), Launch::new(1, 256), (&input, &mut output)) }
            .unwrap_err();
    assert!(
        matches!(&error, Error::Jit { kernel: "butterfly_max", log } if log.contains("frobnicate")),
        "{error}"
    );
    assert_eq!(gpu.download(&gpu.butterfly_max(&input)?)?, [8, 8]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn it_works_on_a_callers_cust_stream_and_buffers() -> anyhow::Result<()> {
    let _context = cust::quick_init()?;
    let stream = Stream::new(StreamFlags::DEFAULT, None)?;
    let (input, mut output) = (DeviceBuffer::from_slice(&[1, 2, 3])?, DeviceBuffer::zeroed(3)?);
    // SAFETY: the stream and both buffers outlive `gpu` and the wait below.
    unsafe {
        let gpu = Gpu::from_raw_stream(stream.as_inner())?;
        gpu.block_reverse_into(gpu.view_of(&input), 3, gpu.view_mut_of(&mut output))?;
        stream.synchronize()?;
    }
    assert_eq!(output.as_host_vec()?, [3, 2, 1]);
    Ok(())
}

#[test]
fn custs_errors_can_be_printed_with_or_without_a_driver() {
    let text = cust::error::CudaError::NoDevice.to_string();
    assert!(text.contains("CUDA-capable device") || text.contains("no NVIDIA driver"), "{text}");
}
