//! The expressions of docs/machine-code.md: each as gpu-std has it, and as one might first write it.

use warpsmith_std::U256;
use warpsmith_std::prelude::*;

/// A kernel that loads `$input`, and stores `$expression`.
macro_rules! listings {
    ($($name:ident: |$input:tt: $from:ty| -> $to:ty { $expression:expr })*) => {$(
        #[doc = concat!("`", stringify!($expression), "`")]
        ///
        /// # Safety
        /// Both views have an element for every thread.
        #[kernel(threads = 32)]
        pub unsafe fn $name(input: Global<$from>, output: GlobalMut<$to>) {
            let i = thread::thread_idx_x() as usize;
            // SAFETY: as the caller promises.
            let $input = unsafe { input.read_unchecked(i) };
            let result = $expression;
            // SAFETY: as above.
            unsafe { output.write_unchecked(i, result) };
        }
    )*};
}

listings! {
    add: |[a, b]: [U256; 2]| -> U256 { a.wrapping_add(b) }
    add_naive: |[a, b]: [[u64; 4]; 2]| -> [u64; 4] { add_limbs(a, b) }
    warp_sum: |x: u32| -> u32 { warp::reduce(x, Sum) }
    warp_sum_naive: |x: u32| -> u32 { warp::reduce(x, u32::wrapping_add) }
    widen: |x: f16| -> f32 { math::widen(x) }
    widen_naive: |x: f16| -> f32 { x.to_f32() }
    fused: |[a, b, c]: [f32; 3]| -> f32 { math::fma(a, b, c) }
    fused_naive: |[a, b, c]: [f32; 3]| -> f32 { a * b + c }
    count: |x: u32| -> u32 { block::sync_threads_count(x != 0) }
    count_naive: |x: u32| -> u32 { count_by_atomic(x != 0) }
}

#[inline(always)]
fn add_limbs(a: [u64; 4], b: [u64; 4]) -> [u64; 4] {
    let mut carry = false;
    core::array::from_fn(|i| {
        let sum;
        (sum, carry) = a[i].carrying_add(b[i], carry);
        sum
    })
}

#[inline(always)]
fn count_by_atomic(predicate: bool) -> u32 {
    let count = shared_array![u32; 1];
    if block::rank() == 0 {
        count.write(0, 0);
    }
    block::sync_threads();
    count.atomic(0, atomic::Scope::Block).fetch_add(predicate.into(), atomic::Relaxed);
    block::sync_threads();
    count.read(0)
}
