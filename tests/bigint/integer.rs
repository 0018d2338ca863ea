//! The element-wise calls on `U256`.

use fastrand::Rng;
use proptest::prelude::*;
use warpsmith::bigint::{InPlace, Operand};
use warpsmith::{Gpu, Result, U256};

use crate::calls;
use crate::common::{assert_refused, gpu, poisoned, seeded};
use crate::numbers::{draw, numbers};
use crate::reference::{self, big, wrap};

/// The results of `u256_<name>` for these rows of operands.
pub fn run(name: &str, rows: &[[U256; 3]]) -> Result<Vec<U256>> {
    let column = |k: usize| gpu().upload(&rows.iter().map(|row| row[k]).collect::<Vec<_>>());
    let (inputs, mut output) = ([column(0)?, column(1)?, column(2)?], poisoned(rows.len()));
    calls::integer(gpu(), name, inputs.each_ref().map(Operand::from), output.view_mut())?;
    gpu().download(&output)
}

fn check(name: &str, rows: &[[U256; 3]]) -> Result<()> {
    for (&row, result) in rows.iter().zip(run(name, rows)?) {
        assert_eq!(result, reference::integer(name, row), "{name} of {row:?}");
    }
    Ok(())
}

fn one(name: &str, row: [U256; 3]) -> U256 {
    run(name, &[row]).unwrap()[0]
}

#[test]
fn a_carry_crosses_two_halves_and_runs_through_all_limbs() -> Result<()> {
    let (x, y) = (0xa64a_b78d_c277_5652_u64, 0xb1da_3ab6_4c60_baa8_u64);
    let a = gpu().upload(&[U256::from_u64(0xAA00), x.into(), U256::MAX])?;
    let b = gpu().upload(&[U256::ONE, y.into(), U256::ONE])?;
    let (sums, carries) = gpu().u256_overflowing_add(&a, &b)?;
    let mut halves = U256::from(x.wrapping_add(y)).to_limbs();
    halves[2] = 1;
    let expected = [U256::from_u64(0xAA01), U256::from_limbs(halves), U256::ZERO];
    assert_eq!(gpu().download(&sums)?, expected);
    assert_eq!(gpu().download(&gpu().u256_add(&a, &b)?)?, expected);
    assert_eq!(gpu().download(&carries)?, [0, 0, 1]);

    let (differences, borrows) = gpu().u256_overflowing_sub(&sums, &b)?;
    assert_eq!(gpu().download(&differences)?, gpu().download(&a)?);
    assert_eq!(gpu().download(&borrows)?, [0, 0, 1]);
    Ok(())
}

#[test]
fn bad_operands_are_refused_and_nothing_is_written() -> Result<()> {
    let (long, short, mut output) = (gpu().zeros(4)?, gpu().zeros(3)?, poisoned(3));
    assert_refused(gpu().u256_add(&long, &short), "b");
    assert_refused(gpu().u256_add(InPlace, &short), "a");
    assert_refused(gpu().u256_add_into(&long, &long, &mut output), "output");
    let refused = gpu().u256_overflowing_add_into(&short, &short, &mut output, &mut poisoned(2));
    assert_refused(refused, "carries");
    assert_eq!(gpu().download(&output)?, [U256::MAX; 3]);
    Ok(())
}

#[test]
fn operands_of_another_stream_or_type_are_refused() -> Result<()> {
    let (mine, other) = (gpu().zeros(3)?, Gpu::emulated().zeros(3)?);
    assert_refused(gpu().u256_mul(&mine, &other), "b");
    assert_refused(gpu().u256_compare_into(InPlace, &mine, &mut poisoned(3)), "a");
    Ok(())
}

#[test]
fn cases_that_other_libraries_got_wrong() {
    let (zero, unit, n) = (U256::ZERO, U256::ONE, U256::from_u128);
    let division = [n((1 << 95) + 3), n((1 << 93) + 1), zero];
    assert_eq!((one("div", division), one("rem", division)), (n(3), n(1 << 93)));
    for count in [n(256), n(257), n(512), n(1 << 32), n((1 << 64) + 1), U256::MAX] {
        let row = [U256::MAX, count, zero];
        assert_eq!(
            [one("shl", row), one("shr", row), one("signed_shr", row)],
            [zero, zero, U256::MAX]
        );
    }
    assert_eq!(one("pow_mod", [unit, zero, unit]), zero);
    assert_eq!(one("pow_mod", [zero, zero, n(2)]), unit);
}

#[test]
fn small_and_extreme_operands_match_big_integers() -> Result<()> {
    let mut edges = [0, 1, 2, 3, 4, 255].map(U256::from_u64).to_vec();
    edges.extend([wrap(&(big(U256::ONE) << 255)), wrap(&(big(U256::MAX) - 1_u8)), U256::MAX]);
    let rows: Vec<_> = (0..729).map(|i| [i / 81, i / 9 % 9, i % 9].map(|k| edges[k])).collect();
    calls::INTEGER.iter().try_for_each(|(name, _)| check(name, &rows))
}

#[test]
fn every_shift_count_matches_big_integers() -> Result<()> {
    let values = numbers(1200, 3);
    let rows: Vec<_> =
        values.iter().zip(0..).map(|(&a, i)| [a, U256::from_u64(i % 300), a]).collect();
    ["shl", "shr", "signed_shr"].into_iter().try_for_each(|name| check(name, &rows))
}

/// The unit tests of division show that a dividend just below a multiple takes the rare correction.
#[test]
fn dividends_around_a_multiple_match_big_integers() -> Result<()> {
    let (mut rng, mut rows) = (Rng::with_seed(4), Vec::new());
    for place in (0..4000_u32).map(|i| i % 8 * 32) {
        // Zeros below the multiple bring the correction to the digit at that place.
        let divisor = big(draw(&mut rng)) >> place | big(U256::ONE);
        let quotient = (big(draw(&mut rng)) >> place) / &divisor + 1_u8;
        let multiple = (quotient * &divisor) << place;
        let divisor = wrap(&divisor);
        rows.extend(
            [&multiple - 1_u8, multiple].map(|dividend| [wrap(&dividend), divisor, divisor]),
        );
    }
    check("div", &rows)?;
    check("rem", &rows)
}

#[test]
fn large_blocks_give_the_same_results() -> Result<()> {
    let (gpu, a, b) = (gpu().with_multiprocessors(1), numbers(17_000, 7), numbers(17_000, 8));
    let products = gpu.download(&gpu.u256_mul(&gpu.upload(&a)?, &gpu.upload(&b)?)?)?;
    assert!(a.into_iter().zip(b).map(|(a, b)| reference::integer("mul", [a, b, b])).eq(products));
    Ok(())
}

#[test]
fn a_scalar_or_the_output_can_stand_for_any_operand() -> Result<()> {
    let (values, scalar) = (numbers(300, 5), numbers(9, 6)[8]);
    for &(name, inputs) in calls::INTEGER {
        for place in 0..inputs {
            let (mut operands, mut output) = ([scalar.into(); 3], gpu().upload(&values[..40])?);
            operands[place] = Operand::InPlace;
            calls::integer(gpu(), name, operands, output.slice_mut(1..)?)?;
            let output = gpu().download(&output)?;
            assert_eq!(output[0], values[0]);
            for (&result, &value) in output.iter().zip(&values).skip(1) {
                let row = std::array::from_fn(|k| if k == place { value } else { scalar });
                assert_eq!(result, reference::integer(name, row), "{name} of {row:?}");
            }
        }
    }
    assert_eq!(gpu().download(&gpu().u256_add(U256::ONE, U256::ONE)?)?, [U256::from_u64(2)]);
    assert!(gpu().u256_div_rem(&gpu().zeros(0)?, scalar)?.1.is_empty());
    Ok(())
}

#[test]
fn powers_are_right_on_both_sides_of_the_series() -> Result<()> {
    // 3 and 5 have the longest period, so they need the series' last term.
    let bases = [0, 1, 2, 3, 5, 6, 1 << 16].map(U256::from_u64).into_iter().chain([U256::MAX]);
    let exponents = [15, 16, 17, 26, 27, 32, 33, 255].map(|bit| U256::ONE << bit);
    let near = |exponent: U256| [exponent - U256::ONE, exponent, exponent | exponent >> 2];
    let rows = |a| exponents.into_iter().flat_map(near).map(move |exponent| [a, exponent, a]);
    check("pow", &bases.flat_map(rows).collect::<Vec<_>>())
}

#[test]
fn a_power_is_right_however_many_twos_its_modulus_has() -> Result<()> {
    let (values, odds) = (numbers(512, 1), [U256::ONE, U256::from_u64(15), U256::MAX]);
    let row = |twos: usize| [values[twos], values[256 + twos], odds[twos % 3] << twos as u32];
    check("pow_mod", &(0..256).map(row).collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn every_call_matches_big_integers(len in 1..1500_usize, seed: u64) {
        let values = numbers(3 * len, seed);
        for (name, _) in calls::INTEGER {
            let len = if name.starts_with("pow") { len.div_ceil(8) } else { len };
            check(name, &values.as_chunks().0[..len])?;
        }
    }

    #[test]
    fn calls_with_other_results_match_big_integers(len in 1..1500_usize, seed: u64) {
        let (gpu, a, mut b) = (gpu(), numbers(len, seed), numbers(len, !seed));
        b[0] = a[0];
        let (x, y) = (gpu.upload(&a)?, gpu.upload(&b)?);
        let (mut first, mut second, mut flags) = (poisoned(len), poisoned(len), poisoned(len));
        let pairs = || a.iter().zip(&b).map(|(&a, &b)| (big(a), big(b)));
        let all = |name| a.iter().zip(&b).map(|(&a, &b)| reference::integer(name, [a, b, b])).collect::<Vec<_>>();

        gpu.u256_div_rem_into(&x, &y, &mut first, &mut second)?;
        prop_assert_eq!((gpu.download(&first)?, gpu.download(&second)?), (all("div"), all("rem")));
        gpu.u256_widening_mul_into(&x, &y, &mut first, &mut second)?;
        prop_assert_eq!(gpu.download(&first)?, all("mul"));
        prop_assert!(pairs().map(|(a, b)| wrap(&((a * b) >> 256))).eq(gpu.download(&second)?));
        gpu.u256_overflowing_add_into(&x, &y, &mut first, &mut flags)?;
        prop_assert_eq!(gpu.download(&first)?, all("add"));
        prop_assert!(pairs().map(|(a, b)| u8::from((a + b).bit(256))).eq(gpu.download(&flags)?));
        gpu.u256_overflowing_sub_into(&x, &y, &mut first, &mut flags)?;
        prop_assert_eq!(gpu.download(&first)?, all("sub"));
        prop_assert!(pairs().map(|(a, b)| u8::from(a < b)).eq(gpu.download(&flags)?));

        prop_assert!(pairs().map(|(a, b)| a.cmp(&b) as i8).eq(gpu.download(&gpu.u256_compare(&x, &y)?)?));
        prop_assert!(pairs().map(|(a, _)| 256 - a.bits() as u32).eq(gpu.download(&gpu.u256_leading_zeros(&x)?)?));
    }
}
