//! 256-bit integers and prime fields.

#[path = "../common/mod.rs"]
mod common;
mod reference;

use common::{assert_refused, gpu, poisoned, seeded};
use proptest::prelude::*;
use reference::big;
use warpsmith::bigint::InPlace;
use warpsmith::{Result, U256};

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

fn number() -> impl Strategy<Value = U256> {
    let limb = prop_oneof![Just(0), Just(1), Just(u32::MAX), any::<u32>()];
    prop::array::uniform8(limb).prop_map(U256::from_limbs)
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn sums_and_differences_match_big_integers(pairs in prop::collection::vec((number(), number()), 0..600)) {
        let (a, b): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        let (a, b, mut output) = (gpu().upload(&a)?, gpu().upload(&b)?, poisoned(pairs.len()));
        gpu().u256_add_into(&a, &b, &mut output)?;
        let (differences, borrows) = gpu().u256_overflowing_sub(&a, &b)?;
        let (sums, differences, borrows) = (gpu().download(&output)?, gpu().download(&differences)?, gpu().download(&borrows)?);
        for (i, &(a, b)) in pairs.iter().enumerate() {
            prop_assert_eq!((sums[i], differences[i]), (reference::add(a, b), reference::sub(a, b)));
            prop_assert_eq!(borrows[i], u8::from(big(a) < big(b)));
        }
        gpu().u256_sub_into(InPlace, &b, &mut output)?;
        prop_assert_eq!(gpu().download(&output)?, gpu().download(&a)?);
    }
}
