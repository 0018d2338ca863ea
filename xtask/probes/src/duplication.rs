//! A collective between two branches on one condition, which rustc is keen to copy into both arms.

use warpsmith_std::prelude::*;

#[inline(never)]
fn barrier_in_a_call() {
    block::sync_threads();
}

macro_rules! sandwiches {
    ($($name:ident: $collective:expr;)*) => {$(
        #[doc = concat!("`", stringify!($collective), "`")]
        ///
        /// # Safety
        /// `words` has three elements.
        #[kernel]
        pub unsafe fn $name(words: GlobalMut<u32>) {
            let first = thread::thread_idx_x() == 0;
            if first {
                // SAFETY: as the caller promises.
                unsafe { words.write_unchecked(0, 1) };
            }
            let result = $collective;
            if first {
                // SAFETY: as above.
                unsafe { words.write_unchecked(2, result) };
            }
        }
    )*};
}

sandwiches! {
    barrier_inlined: { block::sync_threads(); 2 };
    barrier_called: { barrier_in_a_call(); 2 };
    barrier_in_asm: { warpsmith_std::__private::sync_in_asm(); 2 };
    barrier_counting: block::sync_threads_count(true);
    warp_barrier: { warp::sync_warp(); 2 };
    shuffle: warp::shuffle_xor(warp::lane_id(), 1);
    ballot: warp::ballot(warp::lane_id() > 3);
    redux: warp::reduce(warp::lane_id(), Sum);
}
