//! What passes between a kernel and its host: arguments, text and panics.

use std::process::Command;
use std::{env, thread};

use primitive_kernels::host::*;
use primitive_kernels::views::reverse_vectors;
use warpsmith::{Argument, Error, FaultKind, Gpu, Launch, Result, View};

use crate::common::assert_refused;
use crate::{PTX, gpu, launch, output, try_launch, upload};

/// Runs `body` in a new process, as the current test, and returns what that printed.
fn in_child(body: impl FnOnce()) -> Option<String> {
    const MARK: &str = "WARPSMITH_TEST_CHILD";
    if env::var_os(MARK).is_some() {
        body();
        return None;
    }
    let mut child = Command::new(env::current_exe().unwrap());
    let child = child
        .args([thread::current().name().unwrap(), "--exact", "--nocapture"])
        .env(MARK, "1")
        .output()
        .unwrap();
    let printed = String::from_utf8(child.stdout).unwrap();
    assert!(
        printed.contains("ok. 1 passed"),
        "{printed}{}",
        String::from_utf8_lossy(&child.stderr)
    );
    Some(printed)
}

/// The host's side of [`Scaled`].
struct ScaledView<'a>(View<'a, u32>, u16);

impl Argument<Scaled> for ScaledView<'_> {
    unsafe fn lower(self, gpu: &Gpu, name: &'static str) -> Result<Scaled> {
        // SAFETY: the view goes where the struct does.
        Ok(Scaled { values: unsafe { self.0.lower(gpu, name) }?, factor: self.1 })
    }
}

#[test]
fn arguments_of_any_size_arrive() {
    let values = upload(&[0, 1000]);
    let scaled = ScaledView(values.view(), 7);
    let seen = output(1, |seen| {
        launch(echo(), Launch::new(1, 1), (200, (), 3 << 64 | 4, [1, 2, 3], 99.0, scaled, seen))
    });
    assert_eq!(seen, [[200, 4, 3, 0x03_02_01, 99, 7000]]);
}

#[test]
fn an_instance_that_is_not_listed_is_refused() {
    let (input, mut seen) = (upload(&[0_i64; 64]), upload(&[0; 64]));
    assert_refused(
        try_launch(reverse_vectors::<i64, 2>(), Launch::new(1, 32), (&input, &mut seen)),
        "kernel",
    );
}

#[test]
fn arrays_compare_in_a_kernel() {
    let mut arrays = [[7; 100]; 5];
    (arrays[2][99], arrays[4][0]) = (8, 6);
    assert_eq!(
        output(4, |seen| launch(compare(), Launch::new(1, 4), (&upload(&arrays), seen))),
        [1, 0, 0, 0]
    );
}

#[test]
fn println_gives_each_thread_a_whole_line() {
    let Some(printed) = in_child(|| launch(greet(), Launch::new(1, 40), (2.5,))) else { return };
    for rank in 0..40 {
        let line = format!("thread {rank:02} has 100% of 2.5 and Some([{rank}, {rank}])\n");
        assert_eq!(printed.matches(&line).count(), 1, "{printed}");
    }
    assert!(printed.contains(&format!("\n{}end\n", "-".repeat(597))), "{printed}");
}

/// Asserts that the device, in all its streams, takes no more work and says which kernel is to blame.
fn assert_ruined(sibling: &Gpu) {
    for error in [
        gpu().zeros::<u8>(1).unwrap_err(),
        gpu().synchronize().unwrap_err(),
        sibling.upload(&[1]).unwrap_err(),
    ] {
        assert!(
            matches!(error, Error::Ruined(_)) && error.to_string().contains("`insist`"),
            "{error}"
        );
    }
}

#[test]
fn a_panic_comes_back_as_an_error_and_ruins_the_gpu() {
    in_child(|| {
        let (values, sibling) = (upload(&[1, 2, 3, 4, 50, 6]), gpu().new_stream().unwrap());
        launch(insist(), Launch::new(2, 3), (&values, 51));
        match try_launch(insist(), Launch::new(2, 3), (&values, 50)).unwrap_err() {
            Error::KernelCrashed { kernel: "insist", or_another: false, .. }
                if !gpu().properties().emulated => {}
            Error::KernelFault(fault) if gpu().properties().emulated => {
                assert_eq!((fault.kind, fault.kernel), (FaultKind::Panic, "insist"));
                assert_eq!((fault.block, fault.thread), ([1, 0, 0], [1, 0, 0]));
                assert_eq!((fault.line, fault.detail.as_str()), (INSIST_LINE, "50 is too large"));
                assert!(fault.file.ends_with("host.rs"));
            }
            other => panic!("{other}"),
        }
        assert_ruined(&sibling);
    });
}

#[test]
fn a_checked_access_out_of_bounds_in_a_queued_kernel_shows_by_the_next_wait() {
    in_child(|| {
        let (values, sibling) = (upload(&[1, 2, 3]), gpu().new_stream().unwrap());
        // SAFETY: the kernel checks its accesses.
        let queued = unsafe { gpu().enqueue(&PTX, insist(), Launch::new(1, 4), (&values, 50)) };
        let error = queued.and_then(|()| gpu().synchronize()).unwrap_err();
        assert!(error.to_string().contains("kernel `insist`"), "{error}");
        assert_ruined(&sibling);
    });
}
