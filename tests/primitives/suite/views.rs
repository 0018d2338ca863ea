//! Global and shared memory.

use std::fmt::Debug;

use bytemuck::cast_slice;
use primitive_kernels::views::*;
use warpsmith::{Launch, Pod, f16};

use crate::{gpu, launch, noise, output, upload};

fn reversed<T: Copy>(values: &[T], vector: usize) -> Vec<T> {
    values.chunks(vector).rev().flatten().copied().collect()
}

#[test]
fn vectors_of_every_width_move_whole() {
    fn check<T: Pod, const N: usize>() {
        let values = noise::<T>(32 * N);
        let block = Launch::new(1, 32).shared_bytes(size_of_val(&values[..]));
        let seen = output(32 * N, |seen| {
            launch(reverse_vectors::<T, N>(), block, (&upload(&values), seen))
        });
        assert_eq!(cast_slice::<T, u8>(&seen), cast_slice::<T, u8>(&reversed(&values, N)));
    }
    check::<u8, 1>();
    check::<u8, 2>();
    check::<u8, 16>();
    check::<f16, 2>();
    check::<f16, 8>();
    check::<f32, 2>();
    check::<f32, 4>();
    check::<f64, 2>();
    check::<u32, 12>();
}

#[test]
fn each_declaration_and_instance_is_one_array() {
    let seen = output(1, |seen| launch(name_arrays(), Launch::new(1, 1).shared_bytes(8), (seen,)));
    assert_eq!(seen, [[1, 2, 3, 4, 5, 6, 107]]);
}

#[test]
fn dynamic_shared_memory_has_the_size_asked_for_up_to_the_devices_limit() {
    // The kernel's own static arrays take a little.
    let most = gpu().properties().max_shared_bytes as usize - 1024;
    for bytes in [0, 1004, most, 50 << 10] {
        let seen = output(1, |seen| {
            launch(fill_dynamic(), Launch::new(1, 256).shared_bytes(bytes), (seen,))
        });
        let len = bytes as u64 / 8;
        assert_eq!(seen, [[len, (0..len).sum()]]);
    }
}

#[test]
fn asynchronous_copies_land_group_by_group_and_fill_with_zeros() {
    fn check<const N: usize>() {
        let mut values = noise::<u32>(50 * N);
        let seen = output(64 * N, |seen| {
            launch(copy_in_groups::<N>(), Launch::new(1, 32), (&upload(&values), seen))
        });
        values.resize(64 * N, 0);
        assert_eq!(seen, [reversed(&values[..32 * N], N), reversed(&values[32 * N..], N)].concat());
    }
    check::<1>();
    check::<2>();
    check::<4>();
}

#[test]
fn a_view_ends_where_its_slice_does_and_knows_its_alignment() {
    let values = upload(&[10, 11, 12, 13, 14, 15, 16]);
    let seen = output(5, |seen| {
        launch(probe_view(), Launch::new(1, 5), (values.slice(1..6).unwrap(), seen))
    });
    assert_eq!(seen, [[13, 0], [14, 1], [15, 0], [99, 0], [99, 0]]);
}

#[test]
fn masked_accesses_touch_the_elements_of_their_bits_alone() {
    fn check<T: Pod + From<u8> + PartialEq + Debug, W: Pod + From<u8> + PartialEq + Debug>() {
        // The first places of the lanes lie before the arrays, and the last of lane 3 past `values`.
        let masks: [[u32; 2]; 4] =
            [[!3, !1], [0xA5C3_0F94, 0x8000_0001], [0, 0], [0x7FFF_FFFE, 0x5A3C_F069]];
        let has = |lane: usize, side: usize, i: usize| masks[lane][side] >> i & 1 == 1;
        let value = |index: usize| 1 + index as u8;
        let values = upload(&(0..90).map(|i| T::from(value(i))).collect::<Vec<_>>());
        let mut expected = vec![T::from(255); 256];
        let mut written = upload(&expected);
        let seen = output(4, |seen| {
            let arguments = (&upload(&masks), &values, seen, &mut written);
            launch(move_masked::<T, W>(), Launch::new(1, 4), arguments);
        });
        for (lane, i) in (0..4).flat_map(|lane| (0..32).map(move |i| (lane, i))) {
            let read = if has(lane, 0, i) { value(lane + 3 * i - 6) } else { 0 };
            assert_eq!(seen[lane][i], W::from(read), "value {i} of lane {lane}");
            if has(lane, 1, i) {
                expected[64 * lane + 2 * i - 2] = T::from(value(lane + i));
            }
        }
        assert_eq!(gpu().download(&written).unwrap(), expected);
    }
    check::<u16, u32>();
    check::<u32, u32>();
    check::<u64, u64>();
}
