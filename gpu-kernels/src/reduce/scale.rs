//! Scales the parts of a list of buffers in place.

use warpsmith_std::memory::VECTOR_BYTES;
use warpsmith_std::prelude::*;
use warpsmith_std::reduce::long::Part;
use warpsmith_std::reduce::{DEPTH, Source, each_place};

use super::real::{Real, Wide};

/// Threads in a block of [`scale`].
pub const SCALE_THREADS: u32 = 256;

/// What the number that [`scale`] reads is.
#[derive(Clone, Copy, Debug)]
#[repr(C, u32)]
pub enum Scaling {
    /// The factor itself.
    Factor,
    /// The list's norm, to be brought down to this limit if it is above.
    Norm(f64),
}

// SAFETY: its layout is defined, and it holds no pointer.
unsafe impl warpsmith_std::Parameter for Scaling {}

/// Multiplies the items of part `i` in block `i`.
///
/// # Safety
/// The parts lie in `items` and do not overlap.
#[kernel(threads = SCALE_THREADS, min_blocks = 4, for T in [f16, bf16, f32, f64])]
pub unsafe fn scale<T: Real>(
    items: GlobalMut<T>,
    parts: Global<Part>,
    factor: Global<T::Wide>,
    scaling: Scaling,
) {
    let (Some(part), Some(number)) = (parts.get(thread::block_idx_x() as usize), factor.get(0))
    else {
        return;
    };
    let factor = match scaling {
        Scaling::Factor => number,
        Scaling::Norm(limit) if number.into() > limit => Wide::nearest(limit / number.into()),
        Scaling::Norm(_) => return,
    };
    let scaled = |item: T| T::narrow(item.widen() * factor);
    let (rank, threads, width) =
        (thread::thread_idx_x() as usize, SCALE_THREADS as usize, Global::<T>::ITEMS);

    // SAFETY: the part lies in `items`. Its aligned vectors start `head` items in, and end at `tail`.
    unsafe {
        let items = items.slice_unchecked(part.start..part.start + part.len);
        let head =
            (items.address().wrapping_neg() as usize % VECTOR_BYTES / size_of::<T>()).min(part.len);
        let count = (part.len - head) / width;
        let tail = head + count * width;
        let words = GlobalMut::<u32>::from_raw_parts(
            items.slice_unchecked(head..tail).address(),
            4 * count,
        );

        for first in thread::strided(rank, count, DEPTH * threads) {
            let mut vectors = [[0; 4]; DEPTH];
            unroll!(for k in 0..DEPTH => {
                let mine = if first + k * threads < count { first + k * threads } else { first };
                vectors[k] = words.read_vector_unchecked(4 * mine);
            });
            unroll!(for k in 0..DEPTH => if first + k * threads < count {
                let places = vectors[k].as_mut_ptr().cast::<T>();
                each_place::<Global<T>>(|i| places.add(i).write_unaligned(scaled(places.add(i).read_unaligned())));
                words.write_vector_unchecked(4 * (first + k * threads), vectors[k]);
            });
        }
        let edge = if rank < head { rank } else { tail + rank - head };
        if edge < part.len {
            items.write_unchecked(edge, scaled(items.read_unchecked(edge)));
        }
    }
}
