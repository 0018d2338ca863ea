//! Global and shared memory.

use warpsmith_std::prelude::*;

/// Reverses the order of vectors of `N` elements, by way of shared memory.
#[kernel(threads = 32, for (T, N) in [(u8, 1), (u8, 2), (u8, 16), (f16, 2), (f16, 8), (f32, 2), (f32, 4), (f64, 2), (u32, 12)])]
pub fn reverse_vectors<T: Pod, const N: usize>(input: Global<T>, output: GlobalMut<T>) {
    let (staged, mine) = (memory::dynamic_shared::<T>(), thread::index_1d());
    staged.write_vector::<N>(mine * N, input.read_vector(mine * N));
    block::sync_threads();
    output.write_vector::<N>(mine * N, staged.read_vector((31 - mine) * N));
}

/// One array, however often this is called.
fn tally() -> Shared<u32> {
    shared_array![u32; 1]
}

/// One array for each `ID`.
fn numbered<const ID: u32>() -> Shared<u32> {
    shared_array![u32; 1]
}

/// Writes to arrays that must be distinct, and to one that must not be, then reads all back.
#[kernel(threads = 1)]
pub fn name_arrays(seen: GlobalMut<[u32; 7]>) {
    let (one, two) = (shared_array![u32; 1], shared_array![u32; 1]);
    let (three, four) = memory::dynamic_shared::<u8>().cast::<u32>().split_at(1);
    let arrays = [one, two, three, four, numbered::<0>(), numbered::<1>(), tally()];
    for (array, value) in arrays.into_iter().zip(1..) {
        array.write(0, value);
    }
    tally().write(0, tally().read(0) + 100);
    seen.write(0, arrays.map(|array| array.read(0)));
}

/// Fills all dynamic shared memory with its indices. Reports its length, and their sum.
#[kernel(threads = 256)]
pub fn fill_dynamic(seen: GlobalMut<[u64; 2]>) {
    let all = memory::dynamic_shared::<u64>();
    let mine = || thread::strided(block::rank() as usize, all.len(), 256);
    mine().for_each(|i| all.write(i, i as u64));
    block::sync_threads();
    let sum = block::reduce::<u64>(mine().map(|i| all.read(all.len() - 1 - i)).sum(), Sum);
    if block::rank() == 0 {
        seen.write(0, [all.len() as u64, sum]);
    }
}

/// Stages 64 vectors in two groups of asynchronous copies, and writes each half out reversed.
///
/// Vectors of the second half that lie past the input's end are zeros.
#[kernel(threads = 32, for N in [1, 2, 4])]
pub fn copy_in_groups<const N: usize>(input: Global<u32>, output: GlobalMut<u32>) {
    let (staged, mine) = (shared_array![u32; 256], thread::index_1d());
    let (early, late) = (mine * N, (32 + mine) * N);
    staged.write_vector(late, [u32::MAX; N]);
    staged.copy_async::<N>(early, input, early);
    memory::commit_copies();
    // SAFETY: `staged` holds 64 vectors, and one is wanted only if the input has it.
    unsafe { staged.copy_async_unchecked::<N>(late, input, late, late + N <= input.len()) };
    memory::commit_copies();
    memory::wait_for_copies::<1>();
    block::sync_threads();
    output.write_vector::<N>(early, staged.read_vector((31 - mine) * N));
    memory::wait_for_copies::<0>();
    block::sync_threads();
    output.write_vector::<N>(late, staged.read_vector((63 - mine) * N));
}

/// For each thread `i`: element `i` of `input[2..]` or 99, and whether four elements are aligned there.
#[kernel]
pub fn probe_view(input: Global<u32>, seen: GlobalMut<[u32; 2]>) {
    let (tail, i) = (input.slice(2..input.len()), thread::index_1d());
    seen.write(i, [tail.get(i).unwrap_or(99), tail.is_aligned::<4>(i).into()]);
}

/// Lane `i` reads 32 values that lie three apart from number `i - 6`, and writes the 32 from number `i`
/// on, two apart from number `64 * i - 2`. Each does so under a mask of its own.
///
/// # Safety
/// The masks keep to the arrays.
#[kernel(threads = 4, for (T, W) in [(u16, u32), (u32, u32), (u64, u64)])]
pub unsafe fn move_masked<T: Pod, W: Pod>(
    masks: Global<[u32; 2]>,
    values: Global<T>,
    seen: GlobalMut<[W; 32]>,
    written: GlobalMut<T>,
) {
    let lane = thread::index_1d();
    let ([reads, writes], mut own) = (masks.read(lane), [T::zeroed(); 32]);
    unroll!(for i in 0..32 => own[i] = values.read(lane + i));
    // SAFETY: as the caller promises.
    unsafe {
        seen.write(lane, values.read_masked(lane.wrapping_sub(6), 3, reads));
        written.write_masked((64 * lane).wrapping_sub(2), 2, writes, own);
    }
}
