//! Floating-point instructions that `core` lacks, or leaves the signs of zeros open in.

use core::ops::{Add, Div, Mul, Neg, Sub};

use bytemuck::Pod;
use half::{bf16, f16};

/// `f32` or `f64`. The functions of [`math`](crate::math) are the plain way to call these.
pub trait Float:
    Pod
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// `self * factor + addend`, rounded once.
    fn fma(self, factor: Self, addend: Self) -> Self;
    /// [`Self::fma`] if any of `bits` is set, and otherwise `addend`.
    #[doc(hidden)]
    fn fma_if(self, factor: Self, addend: Self, bits: u32) -> Self;
    /// The square root, correctly rounded.
    fn square_root(self) -> Self;
    /// The smaller value, ignoring a NaN.
    fn min_number(self, other: Self) -> Self;
    /// The larger value, ignoring a NaN.
    fn max_number(self, other: Self) -> Self;
    /// The smaller value, or NaN if either is.
    fn min_or_nan(self, other: Self) -> Self;
    /// The larger value, or NaN if either is.
    fn max_or_nan(self, other: Self) -> Self;
}

macro_rules! floats {
    ($($type:ident in $class:ident),*) => {$(
        impl Float for $type {
            #[inline(always)]
            fn fma(self, factor: Self, addend: Self) -> Self {
                twins! {
                    gpu: llvm!(
                        concat!("fma.", stringify!($type)),
                        (self => $type, factor => $type, addend => $type) -> $type
                    ),
                    cpu: self.mul_add(factor, addend),
                }
            }

            // A select would do, but ptxas then moves sums to and fro between registers.
            #[inline(always)]
            fn fma_if(self, factor: Self, addend: Self, bits: u32) -> Self {
                twins! {
                    gpu: {
                        let mut sum = addend;
                        core::arch::asm!(
                            concat!("{{.reg .pred p; setp.ne.u32 p, {3}, 0; @p fma.rn.", stringify!($type), " {0}, {1}, {2}, {0};}}"),
                            inout($class) sum, in($class) self, in($class) factor, in(reg32) bits,
                            options(pure, nomem, nostack),
                        );
                        sum
                    },
                    cpu: if bits == 0 { addend } else { self.fma(factor, addend) },
                }
            }

            #[inline(always)]
            fn square_root(self) -> Self {
                twins! {
                    gpu: pure!(concat!("sqrt.rn.", stringify!($type), " {}, {};"), $class, in($class) self),
                    cpu: self.sqrt(),
                }
            }

            floats!(@extreme $type in $class: min_number min_or_nan "min" "minimum" is_le);
            floats!(@extreme $type in $class: max_number max_or_nan "max" "maximum" is_ge);
        }
    )*};
    (@extreme $type:ident in $class:ident: $number:ident $or_nan:ident $ptx:literal $llvm:literal $wins:ident) => {
        #[inline(always)]
        fn $number(self, other: Self) -> Self {
            twins! {
                gpu: pure!(
                    concat!($ptx, ".", stringify!($type), " {}, {}, {};"),
                    $class, in($class) self, in($class) other
                ),
                cpu: if other.is_nan() || !self.is_nan() && self.total_cmp(&other).$wins() { self } else { other },
            }
        }

        #[inline(always)]
        fn $or_nan(self, other: Self) -> Self {
            // Only `f32` has an instruction for it.
            #[cfg(target_arch = "nvptx64")]
            if size_of::<Self>() == 4 {
                // SAFETY: it only computes.
                return unsafe { llvm!(concat!($llvm, ".", stringify!($type)), (self => $type, other => $type) -> $type) };
            }
            if self.is_nan() || other.is_nan() { Self::NAN } else { self.$number(other) }
        }
    };
}

floats!(f32 in reg32, f64 in reg64);

/// `f16` or `bf16`.
pub trait Half: Pod {
    /// The same value as an `f32`.
    fn widen(self) -> f32;
    /// The nearest value, with ties to even.
    fn narrow(value: f32) -> Self;
}

macro_rules! halves {
    ($($type:ident $widen:literal),*) => {$(
        impl Half for $type {
            #[inline(always)]
            fn widen(self) -> f32 {
                twins! {
                    gpu: pure!($widen, reg32, in(reg16) self.to_bits()),
                    cpu: self.to_f32(),
                }
            }

            #[inline(always)]
            fn narrow(value: f32) -> Self {
                twins! {
                    gpu: Self::from_bits(pure!(
                        concat!("cvt.rn.", stringify!($type), ".f32 {}, {};"),
                        reg16, in(reg32) value
                    )),
                    cpu: Self::from_f32(value),
                }
            }
        }
    )*};
}

halves!(f16 "cvt.f32.f16 {}, {};", bf16 "mov.b32 {}, {{0, {}}};");
