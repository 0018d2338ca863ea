//! Batch inversion, and the primality test that guards it.

use warpsmith::Result;
use warpsmith::bigint::*;

use crate::common::{assert_refused, gpu, poisoned};
use crate::numbers::below;
use crate::reference::{Residues, big, wrap};

fn is_prime(value: U256) -> bool {
    RuntimeField::new(value).unwrap().is_prime()
}

#[test]
fn a_zero_spoils_nothing() -> Result<()> {
    let (gpu, field) = (gpu(), RuntimeField::new(U256::from_u64(7))?);
    let x = gpu.to_montgomery(field, &gpu.upload(&[2, 0, 3].map(U256::from_u64))?)?;
    let inverses = gpu.from_montgomery(field, &gpu.field_invert(field, &x)?)?;
    assert_eq!(gpu.download(&inverses)?, [4, 0, 5].map(U256::from_u64));
    assert!(gpu.field_invert(field, &gpu.zeros(0)?)?.is_empty());
    Ok(())
}

#[test]
fn runs_of_every_kind_give_each_inverse() -> Result<()> {
    fn check<F: Field>(field: F, len: usize) -> Result<()> {
        // One multiprocessor makes the runs long.
        let (gpu, modulus) = (gpu().with_multiprocessors(1), field.modulus().get());
        let mut raw = below(modulus, len, len as u64);
        // One lane has nothing but zeros, in every warp.
        raw.iter_mut().step_by(32).for_each(|zero| *zero = U256::ZERO);
        let (mut x, mut output) =
            (gpu.upload(bytemuck::cast_slice::<_, Fp<F>>(&raw))?, poisoned(len));
        gpu.field_invert_into(field, &x, &mut output)?;
        gpu.field_invert_into(field, InPlace, &mut x)?;
        let (inverses, residues) = (gpu.download(&output)?, Residues::new(modulus));
        assert!(gpu.download(&x)? == inverses);
        for (a, inverse) in raw.into_iter().zip(inverses.into_iter().map(Fp::raw)) {
            let product = if a == U256::ZERO { inverse } else { residues.apply("mul", a, inverse) };
            assert_eq!(product, residues.raw(&u8::from(a != U256::ZERO).into()), "{a:?} of {len}");
            assert!(big(inverse) < residues.p);
        }
        Ok(())
    }
    [1, 129, 513, 1025, 20_001].into_iter().try_for_each(|len| check(Bn254Fr, len))?;
    check(Secp256k1Fp, 3000).and(check(P256Fp, 3000))
}

#[test]
fn an_inversion_that_needs_the_last_round_is_right() -> Result<()> {
    // A search backwards from the end found this pair. It takes 588 division steps, of at most 590.
    let modulus =
        U256::literal("0xfddbd3dfddce243c683bebcce493352990ae49dfff16ebd3ea89545cb37339f1");
    let raw = U256::literal("0xf19c09c2915ec4225c344a20c4343581944bf8c69ff75061395ba968c13b1084");
    let (field, step) = (RuntimeField::new(modulus)?, Step::InvertAdd);
    let inverse =
        gpu().download(&gpu().field_iterate(field, step, 1, Fp::from_raw(raw), Fp::ZERO)?)?[0];
    assert_eq!(field.mul(inverse, Fp::from_raw(raw)), field.one());
    Ok(())
}

#[test]
fn a_composite_modulus_has_no_batch_inversion() -> Result<()> {
    field!(Fifteen = "15");
    assert_refused(gpu().field_invert(Fifteen, Fp::ONE), "field");
    assert_refused(gpu().field_invert(RuntimeField::new(U256::MAX)?, Fp::ZERO), "field");
    assert_eq!([2, 5].map(|a| Fp::<Fifteen>::from(a).invert()), [Some(Fp::from(8)), None]);
    Ok(())
}

#[test]
fn small_numbers_are_prime_as_trial_division_says() {
    // These include the first pseudoprimes of both tests: 2047 and 3277, 989 and 3239.
    for n in (1..6000_u64).step_by(2) {
        let expected = n > 1 && (2..=n.isqrt()).all(|divisor| n % divisor != 0);
        assert_eq!(is_prime(n.into()), expected, "{n}");
    }
}

#[test]
fn large_pseudoprimes_are_found_out() {
    // A composite Mersenne or Fermat number passes the strong test to base 2.
    let power = |exponent: u32| big(U256::ONE) << exponent;
    for exponent in [61, 67, 89, 101, 107, 127, 131, 241, 251] {
        assert_eq!(
            is_prime(wrap(&(power(exponent) - 1_u8))),
            [61, 89, 107, 127].contains(&exponent)
        );
    }
    assert!(!is_prime(wrap(&(power(128) + 1_u8))));
    // So do these squares, and this product passes it to every prime base up to 37.
    for composite in [1093 * 1093, 3511 * 3511, 399_165_290_221 * 798_330_580_441_u128] {
        assert!(!is_prime(composite.into()), "{composite}");
    }
}
