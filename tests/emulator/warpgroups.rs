//! The fence before a warpgroup's product, and the wait after it.

use warpsmith::{Error, FaultKind, Launch};
use warpsmith_std::prelude::*;
use warpsmith_std::warpgroup::{self, Format, Lines};

use crate::run;

/// Multiplies ones by ones. Words 0 and 1 get a sum as it is before the wait, and after.
fn multiply(words: GlobalMut<u32>, between: fn()) {
    let (rows, mut sums) = (shared_array![[u32; 4]; 128], [0.0; 64]);
    rows.write(block::rank() as usize, [1_f32.to_bits(); 4]);
    between();
    // SAFETY: the lines lie in `rows`, and the emulator allows the early look at `sums`.
    unsafe { warpgroup::begin(Format::Tf32, 1, |_| [Lines::new(rows, 0, 0); 2], false, &mut sums) };
    let early = sums[0];
    warpgroup::wait(&mut sums);
    words.write_vector(0, [early, sums[0]].map(f32::to_bits));
}

#[test]
fn sums_are_nan_until_the_wait() {
    #[kernel]
    fn fenced(words: GlobalMut<u32>) {
        multiply(words, || {
            warpgroup::fence_operands();
            block::sync_threads();
        });
    }
    let words = run(fenced(), Launch::new(1, 128), 0).unwrap();
    assert!(f32::from_bits(words[0]).is_nan() && f32::from_bits(words[1]) == 8.0);
}

#[test]
fn operands_need_a_fence_before_the_barrier() {
    #[kernel]
    fn unfenced(words: GlobalMut<u32>) {
        multiply(words, block::sync_threads);
    }
    #[kernel]
    fn fenced_late(words: GlobalMut<u32>) {
        multiply(words, || {
            block::sync_threads();
            warpgroup::fence_operands();
        });
    }
    for kernel in [unfenced(), fenced_late()] {
        let Err(Error::KernelFault(fault)) = run(kernel, Launch::new(1, 128), 0) else {
            panic!("nothing was found")
        };
        assert!(fault.kind == FaultKind::Race && fault.detail.contains("needs a fence"), "{fault}");
    }
}

#[test]
fn a_seventeenth_product_is_refused_and_not_left_out() {
    #[kernel]
    fn seventeen(_: GlobalMut<u32>) {
        let (rows, mut sums) = (shared_array![[u32; 4]; 128], [0.0; 64]);
        let operands = |_| [Lines::new(rows, 0, 0); 2];
        // SAFETY: it panics before it reads anything.
        unsafe {
            warpgroup::begin_across::<true, true>(Format::F16, 17, operands, false, &mut sums)
        };
    }
    let error = run(seventeen(), Launch::new(1, 128), 0).unwrap_err();
    assert!(error.to_string().contains("from 1 to 16 products"), "{error}");
}

#[test]
fn a_bulk_copy_is_there_after_its_wait_and_a_barrier() {
    /// Copies words 0 to 3, which are zeros, and writes ones beside them.
    #[kernel(for WAITS in [false, true])]
    fn copy<const WAITS: bool>(words: GlobalMut<u32>) {
        let rows = shared_array![[u32; 4]; 1];
        // SAFETY: nothing writes the first row, and the emulator stops a read that comes too soon.
        unsafe {
            let mut copies = memory::BulkCopies::new();
            copies.begin(rows, Global::from_raw_parts(words.address(), 1));
            if WAITS {
                copies.wait();
            }
        }
        block::sync_threads();
        if block::rank() == 0 {
            words.write_vector(4, rows.read(0).map(|word| word + 1));
        }
    }
    assert_eq!(run(copy::<true>(), Launch::new(1, 64), 0).unwrap()[4..8], [1; 4]);
    let early = run(copy::<false>(), Launch::new(1, 64), 0);
    assert!(matches!(early, Err(Error::KernelFault(fault)) if fault.kind == FaultKind::Race));
}
