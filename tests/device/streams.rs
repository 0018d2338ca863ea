//! Streams, host threads and graphs.

use warpsmith::{Error, Gpu, Result};

use crate::common::{assert_refused, gpu};

#[test]
fn a_device_that_is_not_there_is_an_error_and_no_fallback() {
    let error = Gpu::new(9999).unwrap_err();
    assert!(matches!(error, Error::NoGpu { .. }), "{error}");
    assert!(error.to_string().contains("Gpu::emulated()"));
}

#[test]
fn a_buffer_is_refused_by_any_other_stream() -> Result<()> {
    let mut buffer = gpu().upload(&[1, 2])?;
    for other in [gpu().new_stream()?, Gpu::emulated()] {
        assert_refused(other.download(&buffer), "source");
        assert_refused(other.upload_to(&[3, 4], &mut buffer), "target");
        assert_refused(other.butterfly_max(&buffer), "input");
        assert_refused(other.butterfly_max_into(&other.zeros(2)?, &mut buffer), "output");
    }
    assert_eq!(gpu().clone().download(&buffer)?, [1, 2]);
    Ok(())
}

#[test]
fn buffers_and_the_gpu_can_be_dropped_under_queued_work() -> Result<()> {
    let own = gpu().new_stream()?;
    let peaks = own.butterfly_max(&own.upload(&[7; 5000])?)?;
    assert_eq!(own.download(&peaks)?, [7; 5000]);
    let outlives = own.butterfly_max(&peaks)?;
    drop(own);
    assert_eq!(outlives.len(), 5000);
    Ok(())
}

#[test]
fn threads_share_a_stream() {
    std::thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || {
                for round in 0..20 {
                    let peaks = gpu()
                        .butterfly_max(&gpu().upload(&[round, 100 + thread]).unwrap())
                        .unwrap();
                    assert_eq!(gpu().download(&peaks).unwrap(), [100 + thread; 2]);
                }
            });
        }
    });
}

#[test]
fn a_graph_runs_when_launched_on_what_its_buffers_then_hold() -> Result<()> {
    let own = gpu().new_stream()?;
    let (mut input, mut output) = (own.upload(&[1, 2, 3])?, own.zeros(3)?);
    // SAFETY: the stream is this test's own, the call only queues, and both buffers outlive the graph.
    let graph = unsafe { own.capture(|| own.block_reverse_into(&input, 3, &mut output)) }?;
    assert_eq!(own.download(&output)?, [0, 0, 0]);
    own.upload_to(&[4, 5, 6], &mut input)?;
    graph.launch()?;
    assert_eq!(own.download(&output)?, [6, 5, 4]);
    Ok(())
}

#[test]
fn an_error_in_a_capture_leaves_the_stream_usable() -> Result<()> {
    let own = gpu().new_stream()?;
    let (input, mut output) = (own.upload(&[1, 2, 3])?, own.zeros(3)?);
    // SAFETY: the stream is this test's own, and the call only queues.
    assert_refused(
        unsafe { own.capture(|| own.block_reverse_into(&input, 0, &mut output)) },
        "block",
    );
    own.block_reverse_into(&input, 3, &mut output)?;
    assert_eq!(own.download(&output)?, [3, 2, 1]);
    Ok(())
}

#[test]
fn a_panic_in_a_capture_leaves_the_stream_usable() -> Result<()> {
    let own = gpu().new_stream()?;
    // SAFETY: the stream is this test's own, and nothing is queued.
    let capture = std::panic::AssertUnwindSafe(|| unsafe { own.capture(|| panic!("on purpose")) });
    assert!(std::panic::catch_unwind(capture).is_err());
    assert_eq!(own.download(&own.upload(&[1])?)?, [1]);
    Ok(())
}
