//! The operator traits of `U256`.

use core::cmp::Ordering;
use core::hash::{Hash, Hasher};
use core::ops;

use super::U256;
use crate::op::{self, Operator};

/// Implements operators and their assigning forms, on values and on references.
macro_rules! operators {
    ($(impl $generics:tt $trait:ident::$method:ident $assign:ident::$assign_method:ident
       for $type:ty, |$a:ident, $b:ident: $other:ty| $result:expr;)*) => {$(
        operators!(@one $generics $trait $method $assign $assign_method $type, $a $b $other, $result);
    )*};
    (@one [$($generics:tt)*] $trait:ident $method:ident $assign:ident $assign_method:ident
     $type:ty, $a:ident $b:ident $other:ty, $result:expr) => {
        impl<$($generics)*> core::ops::$trait<$other> for $type {
            type Output = Self;

            #[inline(always)]
            fn $method(self, $b: $other) -> Self {
                let $a = self;
                $result
            }
        }

        impl<$($generics)*> core::ops::$assign<$other> for $type {
            #[inline(always)]
            fn $assign_method(&mut self, other: $other) {
                *self = core::ops::$trait::$method(*self, other);
            }
        }

        impl<$($generics)*> core::ops::$assign<&$other> for $type {
            #[inline(always)]
            fn $assign_method(&mut self, other: &$other) {
                *self = core::ops::$trait::$method(*self, *other);
            }
        }

        operators!(@borrowed [$($generics)*] $trait $method $type, $other: &$type, $other);
        operators!(@borrowed [$($generics)*] $trait $method $type, $other: $type, &$other);
        operators!(@borrowed [$($generics)*] $trait $method $type, $other: &$type, &$other);
    };
    (@borrowed [$($generics:tt)*] $trait:ident $method:ident $type:ty, $other:ty: $left:ty, $right:ty) => {
        impl<$($generics)*> core::ops::$trait<$right> for $left {
            type Output = $type;

            #[inline(always)]
            fn $method(self, other: $right) -> $type {
                use core::borrow::Borrow;
                let (a, b): (&$type, &$other) = (Borrow::borrow(&self), Borrow::borrow(&other));
                core::ops::$trait::$method(*a, *b)
            }
        }
    };
}
pub(super) use operators;

/// Implements `Sum` and `Product`, over values and over references.
macro_rules! folds {
    (impl $generics:tt for $type:ty) => {
        folds!(@one $generics Sum::sum $type, $type, ZERO +);
        folds!(@one $generics Sum::sum $type, &'a $type, ZERO +);
        folds!(@one $generics Product::product $type, $type, ONE *);
        folds!(@one $generics Product::product $type, &'a $type, ONE *);
    };
    (@one [$($generics:tt)*] $trait:ident::$method:ident $type:ty, $item:ty, $start:ident $operator:tt) => {
        impl<'a, $($generics)*> core::iter::$trait<$item> for $type {
            #[inline(always)]
            fn $method<I: Iterator<Item = $item>>(items: I) -> Self {
                items.fold(Self::$start, |total, item| total $operator item)
            }
        }
    };
}
pub(super) use folds;

operators! {
    impl[] Add::add AddAssign::add_assign for U256, |a, b: U256| a.wrapping_add(b);
    impl[] Sub::sub SubAssign::sub_assign for U256, |a, b: U256| a.wrapping_sub(b);
    impl[] Mul::mul MulAssign::mul_assign for U256, |a, b: U256| a.wrapping_mul(b);
    impl[] Div::div DivAssign::div_assign for U256, |a, b: U256| a.div_rem(b).0;
    impl[] Rem::rem RemAssign::rem_assign for U256, |a, b: U256| a.div_rem(b).1;
    impl[] BitAnd::bitand BitAndAssign::bitand_assign for U256, |a, b: U256| a.zip(b, |x, y| x & y);
    impl[] BitOr::bitor BitOrAssign::bitor_assign for U256, |a, b: U256| a.zip(b, |x, y| x | y);
    impl[] BitXor::bitxor BitXorAssign::bitxor_assign for U256, |a, b: U256| a.zip(b, |x, y| x ^ y);
    impl[] Shl::shl ShlAssign::shl_assign for U256, |a, count: u32| a.unbounded_shl(count);
    impl[] Shr::shr ShrAssign::shr_assign for U256, |a, count: u32| a.unbounded_shr(count);
    impl[] Shl::shl ShlAssign::shl_assign for U256, |a, count: U256| a << count.saturating_to_u32();
    impl[] Shr::shr ShrAssign::shr_assign for U256, |a, count: U256| a >> count.saturating_to_u32();
}

impl U256 {
    #[inline(always)]
    fn zip(mut self, other: Self, combine: impl Fn(u32, u32) -> u32) -> Self {
        each!(for i in 0..8 => self.0[i] = combine(self.0[i], other.0[i]));
        self
    }
}

impl ops::Not for U256 {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        self ^ Self::MAX
    }
}

impl ops::Not for &U256 {
    type Output = U256;

    #[inline(always)]
    fn not(self) -> U256 {
        !*self
    }
}

// The derived form compares bytes in memory, which takes the limbs out of their registers.
impl PartialEq for U256 {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.equals(*other)
    }
}

impl Eq for U256 {}

impl Hash for U256 {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl Ord for U256 {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        other.is_below(*self).cmp(&self.is_below(*other))
    }
}

impl PartialOrd for U256 {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

folds!(impl[] for U256);

macro_rules! collectives {
    ($($name:ident: |$a:ident, $b:ident| $result:expr;)*) => {$(
        impl Operator<U256> for op::$name {
            const COMMUTES: bool = true;

            #[inline(always)]
            fn combine(self, $a: U256, $b: U256) -> U256 {
                $result
            }
        }
    )*};
}

collectives! {
    Sum: |a, b| a + b;
    Min: |a, b| U256::select(a.is_below(b), a, b);
    Max: |a, b| U256::select(a.is_below(b), b, a);
    And: |a, b| a & b;
    Or: |a, b| a | b;
    Xor: |a, b| a ^ b;
}
