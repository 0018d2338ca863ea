//! Warp collectives.

use warpsmith_std::U256;
use warpsmith_std::op::{And, Or, Xor};
use warpsmith_std::prelude::*;
use warpsmith_std::warp::Lanes;

use crate::{Affine, compose};

/// A user's struct, whose size is no multiple of a word.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Pixel {
    depth: u16,
    colour: [u8; 4],
}

/// Evaluates `$body` with the constant `$WIDTH` equal to `$width`.
macro_rules! with_width {
    ($WIDTH:ident = $width:expr, $body:expr) => {
        with_width!($WIDTH = $width, $body, 1 2 4 8 16 32)
    };
    ($WIDTH:ident = $width:expr, $body:expr, $($value:literal)*) => {
        match $width {
            $($value => {
                const $WIDTH: u32 = $value;
                $body
            })*
            _ => panic!("no such width"),
        }
    };
}

/// Shuffles by index, up, down and xor. Block `b` uses the operand `b`, plus the thread's `offsets`.
#[kernel(for T in [u8, f16, u32, Pixel, u64, U256])]
pub fn shuffles<T: Pod>(
    values: Global<T>,
    offsets: Global<u32>,
    width: u32,
    seen: GlobalMut<[T; 4]>,
) {
    let rank = block::rank() as usize;
    let (value, operand) = (values.read(rank), thread::block_idx_x() + offsets.read(rank));
    let four = with_width!(
        WIDTH = width,
        [
            Lanes::<WIDTH>::shuffle(value, operand),
            Lanes::<WIDTH>::shuffle_up(value, operand % 32),
            Lanes::<WIDTH>::shuffle_down(value, operand % 32),
            Lanes::<WIDTH>::shuffle_xor(value, operand),
        ]
    );
    seen.write(thread::index_1d(), four);
}

/// Ballot, any and all, where block `b` takes its lanes' predicates from the bits of `masks[b]`.
#[kernel]
pub fn votes(masks: Global<u32>, seen: GlobalMut<[u32; 3]>) {
    let predicate = masks.read(grid::rank()) >> warp::lane_id() & 1 == 1;
    let three = [warp::ballot(predicate), warp::any(predicate).into(), warp::all(predicate).into()];
    seen.write(thread::index_1d(), three);
}

/// Reduce, inclusive scan and exclusive scan, with an operator that does not commute.
#[kernel]
pub fn warp_folds(values: Global<Affine>, first: Affine, width: u32, seen: GlobalMut<[Affine; 3]>) {
    let value = values.read(thread::index_1d());
    let three = with_width!(
        WIDTH = width,
        [
            Lanes::<WIDTH>::reduce(value, compose),
            Lanes::<WIDTH>::inclusive_scan(value, compose),
            Lanes::<WIDTH>::exclusive_scan(value, first, compose),
        ]
    );
    seen.write(thread::index_1d(), three);
}

/// The warp's sum, minimum and maximum.
#[kernel(for T in [u32, i32, u64, i64, f32, f64])]
pub fn arithmetic<T: Pod>(values: Global<T>, seen: GlobalMut<[T; 3]>)
where
    Sum: Operator<T>,
    Min: Operator<T>,
    Max: Operator<T>,
{
    let value = values.read(thread::index_1d());
    seen.write(
        thread::index_1d(),
        [warp::reduce(value, Sum), warp::reduce(value, Min), warp::reduce(value, Max)],
    );
}

/// The warp's bitwise and, or and xor.
#[kernel(for T in [u32, i32, u64, i64])]
pub fn bitwise<T: Pod>(values: Global<T>, seen: GlobalMut<[T; 3]>)
where
    And: Operator<T>,
    Or: Operator<T>,
    Xor: Operator<T>,
{
    let value = values.read(thread::index_1d());
    seen.write(
        thread::index_1d(),
        [warp::reduce(value, And), warp::reduce(value, Or), warp::reduce(value, Xor)],
    );
}

/// Hands each value to the next lane through shared memory, twice.
#[kernel(threads = 64)]
pub fn pass_twice(values: GlobalMut<u32>) {
    let (slots, mine) = (shared_array![u32; 64], thread::index_1d());
    let mut value = values.read(mine);
    for _ in 0..2 {
        slots.write(mine / 32 * 32 + (mine + 1) % 32, value);
        warp::sync_warp();
        value = slots.read(mine);
        warp::sync_warp();
    }
    values.write(mine, value);
}
