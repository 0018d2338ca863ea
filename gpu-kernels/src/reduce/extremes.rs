//! Minima, maxima and their positions. Each is the maximum of a key, made by masking an item's bits.

use warpsmith_std::prelude::*;
use warpsmith_std::reduce::Reduction;

use super::real::Real;

/// Makes an item's key `bits & keep ^ flip`. A 32-bit key takes the upper halves of the masks.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Order {
    keep: u64,
    flip: u64,
}

impl Order {
    const SIGN: u64 = 1 << 63;

    /// Rising order of floats, and of unsigned integers.
    pub const NATURAL: Self = Self::flipping(0);
    /// Falling order of floats.
    pub const NEGATED: Self = Self::flipping(Self::SIGN);
    /// Rising order of the magnitudes of floats.
    pub const MAGNITUDE: Self = Self { keep: !Self::SIGN, flip: 0 };
    /// Falling order of unsigned integers.
    pub const INVERTED: Self = Self::flipping(!0);
    /// Rising order of signed integers.
    pub const SIGNED: Self = Self::flipping(Self::SIGN);
    /// Falling order of signed integers.
    pub const SIGNED_INVERTED: Self = Self::flipping(!Self::SIGN);

    const fn flipping(flip: u64) -> Self {
        Self { keep: !0, flip }
    }
}

/// What items are compared as.
pub trait Key: Pod + PartialOrd {
    const LOWEST: Self;

    fn masked(self, order: Order) -> Self;
    fn larger(self, other: Self) -> Self;

    /// Whether it is strictly above `other`, where a NaN is above all numbers.
    #[inline(always)]
    #[allow(clippy::eq_op, clippy::neg_cmp_op_on_partial_ord, reason = "both test for a NaN")]
    fn beats(self, other: Self) -> bool {
        !(self <= other) & (other == other)
    }
}

macro_rules! keys {
    ($($type:ident as $bits:ident from $lowest:ident),*) => {$(
        impl Key for $type {
            const LOWEST: Self = Self::$lowest;

            #[inline(always)]
            fn masked(self, Order { keep, flip }: Order) -> Self {
                let upper = |mask: u64| (mask >> (64 - $bits::BITS)) as $bits;
                bytemuck::cast(bytemuck::cast::<Self, $bits>(self) & upper(keep) ^ upper(flip))
            }

            #[inline(always)]
            fn larger(self, other: Self) -> Self {
                Max.combine(self, other)
            }
        }
    )*};
}

keys!(f32 as u32 from NEG_INFINITY, f64 as u64 from NEG_INFINITY, u32 as u32 from MIN, u64 as u64 from MIN);

/// A float or an unsigned integer.
pub trait Ordered: Pod {
    #[doc(hidden)]
    type Key: Key;
    #[doc(hidden)]
    fn to_key(self) -> Self::Key;
    #[doc(hidden)]
    fn from_key(key: Self::Key) -> Self;
}

macro_rules! ordered {
    ($($($type:ident),* => $key:ty: $to:path, $from:path;)*) => {$($(
        impl Ordered for $type {
            type Key = $key;

            #[inline(always)]
            fn to_key(self) -> $key {
                $to(self)
            }

            #[inline(always)]
            fn from_key(key: $key) -> Self {
                $from(key)
            }
        }
    )*)*};
}

ordered! {
    f16, bf16 => f32: Real::widen, Real::narrow;
    f32, f64, u32, u64 => Self: Self::from, Self::from;
}

/// The last item in an order. A NaN comes after all numbers.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Extreme(pub Order);

impl<T: Ordered> Reduction<T> for Extreme {
    type State = T::Key;
    type Output = T;
    const NEEDS_ITEMS: bool = true;

    #[inline(always)]
    fn identity(self) -> T::Key {
        Key::LOWEST
    }

    #[inline(always)]
    fn load(self, item: T, _: usize) -> T::Key {
        item.to_key().masked(self.0)
    }

    #[inline(always)]
    fn combine(self, left: T::Key, right: T::Key) -> T::Key {
        left.larger(right)
    }

    #[inline(always)]
    fn absorb_if(self, wanted: bool, key: T::Key, item: T, index: usize) -> T::Key {
        core::hint::select_unpredictable(wanted, self.absorb(key, item, index), key)
    }

    #[inline(always)]
    fn finish(self, key: T::Key, count: usize) -> T {
        // Only a list's largest magnitude gets here without items.
        if count == 0 { T::zeroed() } else { T::from_key(key.masked(self.0)) }
    }
}

/// The lowest index at which the [`Extreme`] stands.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Position(pub Order);

/// A key and its index, in halves so that a 32-bit key needs no padding.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Best<K> {
    key: K,
    low: u32,
    high: u32,
}

// SAFETY: a key has 4 or 8 bytes, so there is no padding, and every field is `Pod`.
unsafe impl<K: Key> Zeroable for Best<K> {}
// SAFETY: as above.
unsafe impl<K: Key> Pod for Best<K> {}

impl<K: Key> Best<K> {
    #[inline(always)]
    fn index(self) -> u64 {
        u64::from(self.high) << 32 | u64::from(self.low)
    }

    /// Field by field, which compiles to selects and not to a branch.
    #[inline(always)]
    fn replaced_if(self, condition: bool, other: Self) -> Self {
        use core::hint::select_unpredictable as select;
        Self {
            key: select(condition, other.key, self.key),
            low: select(condition, other.low, self.low),
            high: select(condition, other.high, self.high),
        }
    }
}

impl<T: Ordered> Reduction<T> for Position {
    type State = Best<T::Key>;
    type Output = u64;
    const NEEDS_ITEMS: bool = true;
    const ZERO_FOR_ONE_ITEM: bool = true;

    /// If nothing beats it, then every item has the lowest key and the answer is indeed 0.
    #[inline(always)]
    fn identity(self) -> Self::State {
        Best { key: Key::LOWEST, low: 0, high: 0 }
    }

    #[inline(always)]
    fn load(self, item: T, index: usize) -> Self::State {
        Best { key: item.to_key().masked(self.0), low: index as u32, high: (index >> 32) as u32 }
    }

    #[inline(always)]
    fn absorb(self, best: Self::State, item: T, index: usize) -> Self::State {
        self.absorb_if(true, best, item, index)
    }

    #[inline(always)]
    fn absorb_if(self, wanted: bool, best: Self::State, item: T, index: usize) -> Self::State {
        let next = self.load(item, index);
        best.replaced_if(wanted & next.key.beats(best.key), next)
    }

    #[inline(always)]
    fn combine(self, left: Self::State, right: Self::State) -> Self::State {
        let earlier = !left.key.beats(right.key) & (right.index() < left.index());
        left.replaced_if(right.key.beats(left.key) | earlier, right)
    }

    #[inline(always)]
    fn finish(self, best: Self::State, _: usize) -> u64 {
        best.index()
    }
}
