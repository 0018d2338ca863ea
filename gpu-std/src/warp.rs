//! Collectives of a warp: 32 threads that follow one another in a block.
//!
//! **Every lane of the warp must make the same call**, from the same place. The last warp of a block
//! may have fewer than 32 lanes; everything here allows for that. Only [`sync_warp`] orders memory.
//!
//! The free functions work on the whole warp. [`Lanes`] has the same ones for groups within it.
//!
//! ```
//! # use warpsmith_std::prelude::*;
//! # warpsmith_emulator::in_block(32, || {
//! let lane = warp::lane_id();
//! assert_eq!(warp::shuffle_xor(lane, 1), lane ^ 1);
//! assert_eq!(warp::reduce(lane, Max), 31);
//! assert_eq!(warp::exclusive_scan(2_u32, 100, Sum), 100 + 2 * lane);
//! assert_eq!(warp::Lanes::<8>::shuffle(lane, 0), lane / 8 * 8);
//! # });
//! ```

use bytemuck::Pod;

use crate::arch::warp::{self as arch, Shuffle};
use crate::block;
use crate::op::Operator;

/// Lanes in a whole warp.
pub const SIZE: u32 = 32;

/// The thread's place in its warp.
#[inline(always)]
#[must_use]
pub fn lane_id() -> u32 {
    block::rank() % SIZE
}

/// The warp's place in its block.
#[inline(always)]
#[must_use]
pub fn warp_id() -> u32 {
    block::rank() / SIZE
}

/// The lanes that this warp has: 32, unless the block ends within it.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # warpsmith_emulator::in_block(40, || {
/// assert_eq!(warp::lanes(), [32, 8][warp::warp_id() as usize]); // in a block of 40
/// # });
/// ```
#[inline(always)]
#[must_use]
pub fn lanes() -> u32 {
    if all_whole() { SIZE } else { SIZE.min(block::threads() - warp_id() * SIZE) }
}

/// Whether all warps of the block have 32 lanes: a constant under `#[kernel(threads = N)]`.
#[inline(always)]
fn all_whole() -> bool {
    block::threads().is_multiple_of(SIZE)
}

/// Waits for the warp. Each lane then sees what the others wrote before the call.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # warpsmith_emulator::in_block(32, || {
/// let (slots, lane) = (shared_array![u32; 32], warp::lane_id());
/// slots.write(lane as usize, lane);
/// warp::sync_warp();
/// assert_eq!(slots.read(31 - lane as usize), 31 - lane);
/// # });
/// ```
#[inline(always)]
#[track_caller]
pub fn sync_warp() {
    arch::sync();
}

/// A mask, in every lane, whose bit `i` is lane `i`'s predicate.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # warpsmith_emulator::in_block(32, || {
/// assert_eq!(warp::ballot(warp::lane_id() < 3), 0b111);
/// # });
/// ```
#[inline(always)]
#[track_caller]
#[must_use]
pub fn ballot(predicate: bool) -> u32 {
    arch::ballot(predicate)
}

/// Whether the predicate holds in any lane.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # warpsmith_emulator::in_block(32, || {
/// assert!(warp::any(warp::lane_id() == 31));
/// # });
/// ```
#[inline(always)]
#[track_caller]
#[must_use]
pub fn any(predicate: bool) -> bool {
    arch::any(predicate)
}

/// Whether the predicate holds in all lanes.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # warpsmith_emulator::in_block(32, || {
/// assert!(!warp::all(warp::lane_id() < 31));
/// # });
/// ```
#[inline(always)]
#[track_caller]
#[must_use]
pub fn all(predicate: bool) -> bool {
    arch::all(predicate)
}

/// The warp, cut into groups of `WIDTH` lanes that each act as a small warp.
///
/// The whole warp still makes each call. `WIDTH` is a power of two up to 32:
///
/// ```compile_fail,E0080
/// let _: fn(u32, u32) -> u32 = warpsmith_std::warp::Lanes::<3>::shuffle_xor;
/// ```
///
/// A shuffle moves any [`Pod`] value, with one instruction for every four bytes. What it brings from
/// a lane past the end of the block is unspecified.
#[derive(Clone, Copy, Debug)]
pub struct Lanes<const WIDTH: u32>;

impl<const WIDTH: u32> Lanes<WIDTH> {
    const CHECKED_WIDTH: u32 = {
        assert!(WIDTH.is_power_of_two() && WIDTH <= SIZE, "a group has 1, 2, 4, 8, 16 or 32 lanes");
        WIDTH
    };

    /// The thread's place in its group.
    #[inline(always)]
    #[must_use]
    pub fn lane_id() -> u32 {
        lane_id() % Self::CHECKED_WIDTH
    }

    /// The value of lane `source % WIDTH` of the group.
    ///
    /// ```
    /// # use warpsmith_std::prelude::*;
    /// # warpsmith_emulator::in_block(32, || {
    /// let lane = warp::lane_id();
    /// assert_eq!(warp::Lanes::<8>::shuffle(lane, 1), lane / 8 * 8 + 1);
    /// # });
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn shuffle<T: Pod>(value: T, source: u32) -> T {
        Self::by_words(Shuffle::Index, value, source)
    }

    /// The value `delta` lanes below, or the caller's own where the group ends. `delta` is below 32.
    ///
    /// ```
    /// # use warpsmith_std::prelude::*;
    /// # warpsmith_emulator::in_block(32, || {
    /// let lane = warp::lane_id();
    /// assert_eq!(warp::Lanes::<2>::shuffle_up(lane, 1), lane & !1);
    /// # });
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn shuffle_up<T: Pod>(value: T, delta: u32) -> T {
        Self::by_words(Shuffle::Up, value, delta)
    }

    /// The value `delta` lanes above, or the caller's own where the group ends. `delta` is below 32.
    ///
    /// ```
    /// # use warpsmith_std::prelude::*;
    /// # warpsmith_emulator::in_block(32, || {
    /// let lane = warp::lane_id();
    /// assert_eq!(warp::Lanes::<2>::shuffle_down(lane, 1), lane | 1);
    /// # });
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn shuffle_down<T: Pod>(value: T, delta: u32) -> T {
        Self::by_words(Shuffle::Down, value, delta)
    }

    /// The value of the group's lane `(lane ^ mask) % WIDTH`.
    ///
    /// ```
    /// # use warpsmith_std::prelude::*;
    /// # warpsmith_emulator::in_block(32, || {
    /// let lane = warp::lane_id();
    /// assert_eq!(warp::Lanes::<4>::shuffle_xor(lane, 3), lane ^ 3);
    /// # });
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn shuffle_xor<T: Pod>(value: T, mask: u32) -> T {
        Self::by_words(Shuffle::Xor, value, mask % WIDTH)
    }

    /// Combines the group's values in lane order, as a balanced tree. Every lane gets the result.
    ///
    /// ```
    /// # use warpsmith_std::prelude::*;
    /// # warpsmith_emulator::in_block(32, || {
    /// assert_eq!(warp::Lanes::<8>::reduce(warp::lane_id(), Max), warp::lane_id() | 7);
    /// # });
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn reduce<T: Pod, O: Operator<T>>(value: T, operator: O) -> T {
        if WIDTH == SIZE
            && let Some(result) = operator.redux(value)
        {
            return result;
        }
        if !all_whole() {
            let members = WIDTH.min(lanes() - (lane_id() - Self::lane_id()));
            return Self::shuffle(Self::reduce_to_first(value, members, WIDTH, operator), 0);
        }
        let mut total = value;
        for step in Self::steps() {
            let other = Self::shuffle_xor(total, step);
            let is_left = O::COMMUTES || lane_id() & step == 0;
            let (left, right) = if is_left { (total, other) } else { (other, total) };
            total = operator.combine(left, right);
        }
        total
    }

    /// Each lane gets the combination of the group's values up to and including its own.
    ///
    /// ```
    /// # use warpsmith_std::prelude::*;
    /// # warpsmith_emulator::in_block(32, || {
    /// assert_eq!(warp::Lanes::<8>::inclusive_scan(1_u32, Sum), warp::lane_id() % 8 + 1);
    /// # });
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn inclusive_scan<T: Pod>(value: T, operator: impl Operator<T>) -> T {
        Self::scan_first(value, WIDTH, WIDTH, operator)
    }

    /// Each lane gets the combination of `first` and the group's values before its own.
    ///
    /// ```
    /// # use warpsmith_std::prelude::*;
    /// # warpsmith_emulator::in_block(32, || {
    /// assert_eq!(warp::Lanes::<8>::exclusive_scan(1_u32, 0, Sum), warp::lane_id() % 8);
    /// # });
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn exclusive_scan<T: Pod>(value: T, first: T, operator: impl Operator<T>) -> T {
        let before = Self::shuffle_up(Self::inclusive_scan(value, operator), 1);
        if Self::lane_id() == 0 { first } else { operator.combine(first, before) }
    }

    /// The tree of [`Self::reduce`] over the group's first `count` lanes, with the result in lane 0.
    ///
    /// `count` may differ between groups. `span`, its upper bound, is the same in the whole block.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn reduce_to_first<T: Pod>(
        value: T,
        count: u32,
        span: u32,
        operator: impl Operator<T>,
    ) -> T {
        let mut total = value;
        for step in Self::steps() {
            if step < span {
                let after = Self::shuffle_down(total, step);
                if Self::lane_id() + step < count {
                    total = operator.combine(total, after);
                }
            }
        }
        total
    }

    /// [`Self::inclusive_scan`] of the first `count` lanes, with `span` as above.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn scan_first<T: Pod>(
        value: T,
        count: u32,
        span: u32,
        operator: impl Operator<T>,
    ) -> T {
        let mut total = value;
        for step in Self::steps() {
            if step < span {
                let before = Self::shuffle_up(total, step);
                if (step..count).contains(&Self::lane_id()) {
                    total = operator.combine(before, total);
                }
            }
        }
        total
    }

    /// 1, 2, 4 and so on, below `WIDTH`.
    #[inline(always)]
    fn steps() -> impl Iterator<Item = u32> {
        (0..Self::CHECKED_WIDTH.ilog2()).map(|power| 1 << power)
    }

    #[inline(always)]
    #[track_caller]
    fn by_words<T: Pod>(mode: Shuffle, mut value: T, operand: u32) -> T {
        for bytes in bytemuck::bytes_of_mut(&mut value).chunks_mut(4) {
            let mut word = [0; 4];
            word[..bytes.len()].copy_from_slice(bytes);
            let word = arch::shuffle(mode, u32::from_ne_bytes(word), operand, Self::CHECKED_WIDTH);
            bytes.copy_from_slice(&word.to_ne_bytes()[..bytes.len()]);
        }
        value
    }
}

macro_rules! whole_warp {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[doc = concat!("[`Lanes::", stringify!($name), "`] over the whole warp.")]
        #[inline(always)]
        #[track_caller]
        pub fn $name<T: Pod>(value: T, $($argument: $type),*) -> T {
            Lanes::<SIZE>::$name(value, $($argument),*)
        }
    )*};
}

whole_warp! {
    shuffle(source: u32);
    shuffle_up(delta: u32);
    shuffle_down(delta: u32);
    shuffle_xor(mask: u32);
    reduce(operator: impl Operator<T>);
    inclusive_scan(operator: impl Operator<T>);
    exclusive_scan(first: T, operator: impl Operator<T>);
}
