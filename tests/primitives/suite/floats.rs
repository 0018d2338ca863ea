//! Floating-point instructions, bit for bit.

use primitive_kernels::floats::*;
use warpsmith::{Launch, bf16, f16};
use warpsmith_std::math::Half;

use crate::{launch, noise, output, upload};

/// Bits to compare, in which every NaN is the same.
fn bits(value: impl Into<f64>) -> Option<u64> {
    Some(value.into()).filter(|value| !value.is_nan()).map(f64::to_bits)
}

macro_rules! float_tests {
    ($($module:ident: $type:ident),*) => {$(
        mod $module {
            use super::*;

            const NAN: $type = $type::NAN;

            fn run(operands: &[[$type; 3]]) -> Vec<[$type; 7]> {
                output(operands.len(), |seen| launch(calculate::<$type>(), Launch::new(2, 64), (&upload(operands), seen)))
            }

            #[test]
            fn fma_rounds_once_and_a_product_with_a_sum_twice() {
                let tiny = $type::EPSILON;
                assert_eq!(run(&[[1.0 + tiny, 1.0 - tiny, -1.0]])[0][..2], [-tiny * tiny, 0.0]);
            }

            #[test]
            fn arithmetic_is_ieee_on_random_bits_and_subnormals() {
                let mut operands = noise::<[$type; 3]>(5000);
                operands.extend([[$type::from_bits(4), 0.5, $type::from_bits(1)], [-0.0, 1.0, -0.0]]);
                for (&[a, b, c], seen) in operands.iter().zip(run(&operands)) {
                    let expected = [a.mul_add(b, c), a * b + c, a.sqrt()];
                    assert_eq!([seen[0], seen[1], seen[2]].map(bits), expected.map(bits), "{a:e}, {b:e}, {c:e}");
                }
            }

            #[test]
            fn min_and_max_order_zeros_and_treat_nan_as_named() {
                let infinity = $type::INFINITY;
                for (a, b, expected) in [
                    (1.0, -2.0, [-2.0, 1.0, -2.0, 1.0]),
                    (0.0, -0.0, [-0.0, 0.0, -0.0, 0.0]),
                    (infinity, -infinity, [-infinity, infinity, -infinity, infinity]),
                    (NAN, 3.0, [3.0, 3.0, NAN, NAN]),
                    (-NAN, -infinity, [-infinity, -infinity, NAN, NAN]),
                    (NAN, NAN, [NAN; 4]),
                ] {
                    for [.., p, q, r, s] in run(&[[a, b, 0.0], [b, a, 0.0]]) {
                        assert_eq!([p, q, r, s].map(bits), expected.map(bits), "{a} and {b}");
                    }
                }
            }
        }
    )*};
}

float_tests!(single: f32, double: f64);

/// The value of a 16-bit pattern with that many fraction bits, as if its top exponent were ordinary.
fn magnitude(pattern: u16, fraction_bits: i32) -> f64 {
    let (exponent, fraction) = (
        i32::from(pattern & 0x7FFF) >> fraction_bits,
        i32::from(pattern) & ((1 << fraction_bits) - 1),
    );
    let bias = (1 << (14 - fraction_bits)) - 1;
    f64::from(fraction + (exponent.min(1) << fraction_bits))
        * 2_f64.powi(exponent.max(1) - bias - fraction_bits)
}

/// Widens every pattern. Narrows every value, every tie, and each tie's two neighbours.
fn check_conversions<H: Half>(fraction_bits: i32) {
    let infinity = 0x7FFF >> fraction_bits << fraction_bits;
    let patterns: Vec<u16> = (0..=u16::MAX).collect();
    let input = upload(bytemuck::cast_slice::<u16, H>(&patterns));
    let widened =
        output(patterns.len(), |seen| launch(widen::<H>(), Launch::new(4, 64), (&input, seen)));
    for (&pattern, &seen) in patterns.iter().zip(&widened) {
        let size = match pattern & 0x7FFF {
            finite if finite < infinity => magnitude(pattern, fraction_bits),
            other => {
                if other == infinity {
                    f64::INFINITY
                } else {
                    f64::NAN
                }
            }
        };
        assert_eq!(bits(seen), bits(if pattern < 0x8000 { size } else { -size }), "{pattern:#x}");
    }

    let around = |low: u16| {
        let (value, next) = (magnitude(low, fraction_bits), magnitude(low + 1, fraction_bits));
        let tie = f64::midpoint(value, next) as f32;
        [
            (value as f32, low),
            (tie.next_down(), low),
            (tie, low.next_multiple_of(2)),
            (tie.next_up(), low + 1),
        ]
    };
    let positive = (0..infinity).flat_map(around).chain([(f32::INFINITY, infinity)]);
    let (mut values, expected): (Vec<f32>, Vec<u16>) = positive
        .flat_map(|(value, pattern)| [(value, pattern), (-value, pattern | 0x8000)])
        .unzip();
    values.push(f32::NAN);
    let narrowed = output(values.len(), |seen| {
        launch(narrow::<H>(), Launch::new(4, 64), (&upload(&values), seen))
    });
    let (nan, numbers) = bytemuck::cast_slice::<H, u16>(&narrowed).split_last().unwrap();
    assert!(nan & 0x7FFF > infinity);
    assert_eq!(numbers.iter().zip(&expected).position(|(seen, expected)| seen != expected), None);
}

#[test]
fn f16_converts_exactly_one_way_and_to_nearest_even_the_other() {
    check_conversions::<f16>(10);
}

#[test]
fn bf16_converts_exactly_one_way_and_to_nearest_even_the_other() {
    check_conversions::<bf16>(7);
}
