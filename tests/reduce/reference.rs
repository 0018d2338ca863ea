//! Reductions in plain Rust: one loop in order, and big integers for the exact ones.

#![allow(dead_code, reason = "the tests and the benchmark each use a part")]

use std::fmt::Debug;

use num_bigint::{BigInt, Sign};
use warpsmith::{Pod, bf16, f16};

/// Any element or result, without loss.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Value {
    Real(f64),
    Whole(i128),
}

impl Value {
    fn is_nan(self) -> bool {
        matches!(self, Self::Real(real) if real.is_nan())
    }
}

pub trait Number: Pod + Debug + Send + Sync {
    fn value(self) -> Value;
    /// The nearest float, or an integer that spreads -1..1 over the whole type.
    fn near(real: f64) -> Self;

    fn real(self) -> f64 {
        match self.value() {
            Value::Real(real) => real,
            Value::Whole(whole) => whole as f64,
        }
    }
}

macro_rules! numbers {
    ($($kind:ident: $($type:ident),* => $near:expr;)*) => {$($(
        impl Number for $type {
            #[inline]
            fn value(self) -> Value {
                Value::$kind(self.into())
            }

            #[inline]
            fn near(real: f64) -> Self {
                let near: fn(f64) -> Self = $near;
                near(real)
            }
        }
    )*)*};
}

numbers! {
    Real: f16, bf16 => Self::from_f64;
    Real: f32, f64 => |real| real as Self;
    Whole: i32, u32, i64, u64 => |real| ((real * i64::MAX as f64) as i64 >> (64 - Self::BITS)) as Self;
}

impl Number for usize {
    fn value(self) -> Value {
        (self as u64).value()
    }

    fn near(real: f64) -> Self {
        u64::near(real) as Self
    }
}

/// One in 16 is zero. The rest have any sign, and a magnitude in 2^-10..1 times 2^(±`spread`).
#[inline]
pub fn random<T: Number>(rng: &mut fastrand::Rng, spread: i32) -> T {
    let (dice, unit) = (rng.u8(..32), 1.0 / 1024.0);
    let scale = f64::from_bits(((1023 + rng.i32(-spread..=spread)) as u64) << 52);
    let magnitude = if dice < 2 { 0.0 } else { scale * (unit + rng.f64() * (1.0 - unit)) };
    T::near(f64::from_bits(magnitude.to_bits() | u64::from(dice) << 63))
}

/// All that the inexact reductions should find in some elements.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    count: usize,
    nonzeros: usize,
    whole_sum: i128,
    sum: f64,
    magnitudes: f64,
    squares: f64,
    min: Option<(Value, usize)>,
    max: Option<(Value, usize)>,
}

impl Summary {
    pub fn of<T: Number>(elements: impl IntoIterator<Item = T>) -> Self {
        elements.into_iter().fold(Self::default(), |summary, element| {
            let value = element.value();
            let (real, whole_sum) = match value {
                Value::Real(real) => (real, 0),
                Value::Whole(whole) => (0.0, whole),
            };
            summary.then(Self {
                count: 1,
                nonzeros: (real != 0.0 || whole_sum != 0).into(),
                whole_sum,
                sum: real,
                magnitudes: real.abs(),
                squares: real * real,
                min: Some((value, 0)),
                max: Some((value, 0)),
            })
        })
    }

    /// The summary of these elements followed by the `next`.
    #[inline(always)]
    pub fn then(self, next: Self) -> Self {
        let winner =
            |old: Option<(Value, usize)>, new: Option<(Value, usize)>, side| match (old, new) {
                (Some((old, _)), Some((new, _)))
                    if old.is_nan() || !new.is_nan() && new.partial_cmp(&old) != side =>
                {
                    None
                }
                _ => new.map(|(value, index)| (value, self.count + index)),
            };
        Self {
            count: self.count + next.count,
            nonzeros: self.nonzeros + next.nonzeros,
            whole_sum: self.whole_sum + next.whole_sum,
            sum: self.sum + next.sum,
            magnitudes: self.magnitudes + next.magnitudes,
            squares: self.squares + next.squares,
            min: winner(self.min, next.min, Some(std::cmp::Ordering::Less)).or(self.min),
            max: winner(self.max, next.max, Some(std::cmp::Ordering::Greater)).or(self.max),
        }
    }

    /// Whether `found` is right for `operation` on elements of type `T`.
    pub fn agrees<T>(&self, operation: &str, found: Value) -> bool {
        let same = |expected: Value| found == expected || found.is_nan() && expected.is_nan();
        let is = |expected: usize| found == Value::Whole(expected as i128);
        let near = |expected, scale| is_near::<T>(found, expected, scale);
        match operation {
            "sum" => match found {
                Value::Whole(found) => found as u64 == self.whole_sum as u64,
                Value::Real(_) => near(self.sum, self.magnitudes),
            },
            "min" => self.min.is_some_and(|min| same(min.0)),
            "max" => self.max.is_some_and(|max| same(max.0)),
            "argmin" => self.min.is_some_and(|min| is(min.1)),
            "argmax" => self.max.is_some_and(|max| is(max.1)),
            "count_nonzero" => is(self.nonzeros),
            "any" => is((self.nonzeros > 0).into()),
            "all" => is((self.nonzeros == self.count).into()),
            "mean" => near(self.sum / self.count as f64, self.magnitudes / self.count as f64),
            "sum_squares" => near(self.squares, self.squares),
            "norm" => near(self.squares.sqrt(), self.squares.sqrt()),
            "max_abs" => {
                let magnitude =
                    |end| if let Some((Value::Real(real), _)) = end { real.abs() } else { 0.0 };
                same(Value::Real(magnitude(self.min).max(magnitude(self.max))))
            }
            _ => false,
        }
    }

    /// The same, where the elements are the products of `T`s and `found` is their dot product.
    pub fn agrees_as_dot<T>(&self, found: Value) -> bool {
        is_near::<T>(found, self.sum, self.magnitudes)
    }
}

/// Allows for the one rounding to the result's type, and for those of a sum in `f64` of that `scale`.
fn is_near<T>(found: Value, expected: f64, scale: f64) -> bool {
    let Value::Real(found) = found else { return false };
    let last = if size_of::<T>() < 8 { f64::from(f32::EPSILON) / 2.0 } else { 0.0 };
    let error = (found - expected).abs();
    found == expected
        || error <= last * expected.abs() + 1e-13 * scale
        || found.is_nan() && expected.is_nan()
}

/// The sum of finite `terms`, in units of 2^-1074.
pub fn exact_sum(terms: impl IntoIterator<Item = f64>) -> BigInt {
    let mut by_exponent = vec![0_i128; 2047];
    for term in terms {
        let (field, fraction) = (term.to_bits() >> 52 & 0x7FF, term.to_bits() & ((1 << 52) - 1));
        let significand = i128::from(if field == 0 { fraction } else { fraction | 1 << 52 });
        by_exponent[field.max(1) as usize - 1] +=
            if term < 0.0 { -significand } else { significand };
    }
    let used = by_exponent.into_iter().enumerate().filter(|&(_, sum)| sum != 0);
    used.map(|(shift, sum)| BigInt::from(sum) << shift).sum()
}

/// The `f32` or `f64` nearest to a sum in units of 2^-1074, by way of its decimal digits.
pub fn nearest<F: std::str::FromStr<Err: Debug>>(sum: &BigInt) -> F {
    let sign = if sum.sign() == Sign::Minus { "-" } else { "" };
    let digits = sum.magnitude() * BigInt::from(5).magnitude().pow(1074);
    format!("{sign}{digits}e-1074").parse().unwrap()
}
