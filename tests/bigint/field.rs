//! The calls on field elements, in every shipped field and in fields of any odd modulus.

use proptest::prelude::*;
use warpsmith::bigint::*;
use warpsmith::{Error, Result};

use crate::calls;
use crate::common::{assert_refused, gpu, poisoned, seeded};
use crate::numbers::{below, number, numbers};
use crate::reference::{Residues, big, wrap};

field!(Curve25519 = "0x7fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffed");

/// Checks every call in one field against big integers.
fn check<F: Field>(field: F, len: usize, seed: u64) -> Result<()> {
    let (gpu, modulus) = (gpu(), field.modulus().get());
    let residues = Residues::new(modulus);
    let (a, b, any) =
        (below(modulus, len, seed), below(modulus, len, !seed), numbers(len, seed ^ 1));
    let (x, y, plain) = (gpu.upload(&a)?, gpu.upload(&b)?, gpu.upload(&any)?);

    for &(name, _) in calls::FIELD.iter().filter(|call| call.0 != "invert" || field.is_prime()) {
        let (b, y, len) =
            if name == "pow" { (&any, &plain, len.div_ceil(8)) } else { (&b, &y, len) };
        let (operands, mut output) =
            ([x.slice(..len)?.into(), y.slice(..len)?.into()], poisoned(len));
        calls::field((gpu, field), name, operands, output.view_mut())?;
        for ((result, &a), &b) in gpu.download(&output)?.into_iter().zip(&a).zip(b) {
            assert_eq!(
                result,
                residues.apply(name, a, b),
                "{name} of {a:?}, {b:?} modulo {modulus:?}"
            );
        }
    }

    let raws = |elements| gpu.download(warpsmith::Buffer::<Fp<F>>::view(&elements).cast::<U256>()?);
    let (x, y) = (gpu.field_elements(field, &x)?, gpu.field_elements(field, &y)?);
    let values = gpu.from_montgomery(field, x)?;
    assert!(gpu.download(&values)?.into_iter().eq(a.iter().map(|&a| wrap(&residues.value(a)))));
    assert_eq!(raws(gpu.to_montgomery(field, &values)?)?, a);
    let mut reduced = poisoned(len);
    gpu.to_montgomery_into(field, &plain, &mut reduced)?;
    assert!(raws(reduced)?.into_iter().eq(any.iter().map(|&a| residues.raw(&big(a)))));

    for terms in [1, 2, 8] {
        let pairs = [(x.into(), y.into()), (x.into(), x.into())].repeat(4);
        let sums = raws(gpu.field_sum_of_products(field, &pairs[..terms])?)?;
        let expected = |(&a, &b)| residues.dot([(a, b), (a, a)].into_iter().cycle().take(terms));
        assert!(
            sums.into_iter().eq(a.iter().zip(&b).map(expected)),
            "{terms} terms modulo {modulus:?}"
        );
    }

    for (step, name) in [(Step::Mul, "mul"), (Step::Square, "square"), (Step::InvertAdd, "invert")]
    {
        let results = raws(gpu.field_iterate(field, step, 2, x, y)?)?;
        for ((result, &a), &b) in results.into_iter().zip(&a).zip(&b) {
            let addend = if step == Step::InvertAdd { b } else { U256::ZERO };
            let once = |a| residues.apply("add", residues.apply(name, a, b), addend);
            assert_eq!(result, once(once(a)), "{step:?} from {a:?}, {b:?} modulo {modulus:?}");
        }
    }
    Ok(())
}

macro_rules! fields {
    ($($test:ident: $field:ident;)*) => {$(
        #[test]
        fn $test() -> Result<()> {
            assert!(RuntimeField::new($field.modulus().get())?.is_prime() && $field.is_prime());
            check($field, 600, 1)
        }
    )*};
}

fields! {
    bn254_fq_matches_big_integers: Bn254Fq;
    bn254_fr_matches_big_integers: Bn254Fr;
    bls12_381_fr_matches_big_integers: Bls12381Fr;
    secp256k1_fp_matches_big_integers: Secp256k1Fp;
    secp256k1_fr_matches_big_integers: Secp256k1Fr;
    p256_fp_matches_big_integers: P256Fp;
    p256_fr_matches_big_integers: P256Fr;
    a_declared_field_matches_big_integers: Curve25519;
}

#[test]
fn the_smallest_and_largest_moduli_match_big_integers() -> Result<()> {
    let largest_prime = U256::MAX - U256::from_u64(188);
    let moduli = [U256::ONE, U256::from_u64(3), U256::from_u64(15), largest_prime, U256::MAX];
    moduli.into_iter().try_for_each(|modulus| check(RuntimeField::new(modulus)?, 150, 2))
}

#[test]
fn moduli_on_either_side_of_short_match_big_integers() -> Result<()> {
    field!(LongestShort = "0x33333233ffffffffffffffffffffffffffffffffffffffffffffffffffffffff");
    field!(ShortestLong = "0x3333323400000000000000000000000000000000000000000000000000000001");
    assert_eq!([LongestShort::FORM, ShortestLong::FORM], [Form::Short, Form::General]);
    agrees_with_the_general_form::<LongestShort>()?;
    check(LongestShort, 600, 4).and(check(ShortestLong, 100, 4))
}

#[test]
fn tiny_declared_moduli_agree_with_the_general_form() -> Result<()> {
    field!(One = "1");
    field!(Three = "3");
    field!(OneLimb = "0xffff_ffff");
    agrees_with_the_general_form::<One>()?;
    agrees_with_the_general_form::<Three>()?;
    agrees_with_the_general_form::<OneLimb>()
}

#[test]
fn one_exponent_of_each_length_matches_big_integers() -> Result<()> {
    for modulus in [Bn254Fq::MODULUS.get(), P256Fr::MODULUS.get()] {
        let (field, residues, a) =
            (RuntimeField::new(modulus)?, Residues::new(modulus), below(modulus, 8, 5));
        let (x, mut output) = (gpu().upload(&a)?, poisoned(a.len()));
        for exponent in (0..=256).map(|bits| modulus << modulus.leading_zeros() >> bits) {
            calls::field((gpu(), field), "pow", [(&x).into(), exponent.into()], output.view_mut())?;
            let expected = a.iter().map(|&a| residues.apply("pow", a, exponent));
            assert!(expected.eq(gpu().download(&output)?), "{exponent:?}");
        }
    }
    Ok(())
}

fn agrees_with_the_general_form<F: ConstField>() -> Result<()> {
    let general = RuntimeField::new(F::MODULUS.get())?;
    for &[a, b] in below(F::MODULUS.get(), 40_000, 3).as_chunks().0 {
        let ([x, y], [p, q]) = ([a, b].map(Fp::<F>::from_raw), [a, b].map(Fp::from_raw));
        assert_eq!(
            [x * y, x.square()].map(Fp::raw),
            [general.mul(p, q), general.mul(p, p)].map(Fp::raw)
        );
    }
    Ok(())
}

#[test]
fn the_special_forms_agree_with_the_general_one() -> Result<()> {
    agrees_with_the_general_form::<Secp256k1Fp>()?;
    agrees_with_the_general_form::<P256Fp>()?;
    agrees_with_the_general_form::<Bn254Fr>()
}

#[test]
fn minus_one_squares_to_one_and_two_inverts_to_half_of_p_plus_one() -> Result<()> {
    let (gpu, field, p) = (gpu(), Secp256k1Fp, big(Secp256k1Fp::MODULUS.get()));
    let x = gpu.to_montgomery(field, &gpu.upload(&[wrap(&(&p - 1_u8)), U256::from_u64(2)])?)?;
    let values = |elements| gpu.download(&gpu.from_montgomery(field, &elements)?);
    assert_eq!(values(gpu.field_square(field, &x)?)?[0], U256::ONE);
    assert_eq!(values(gpu.field_iterate(field, Step::Square, 1, &x, &x)?)?[0], U256::ONE);
    assert_eq!(values(gpu.field_invert(field, &x)?)?[1], wrap(&((p + 1_u8) / 2_u8)));
    Ok(())
}

#[test]
fn a_scalar_or_the_output_can_stand_for_an_element() -> Result<()> {
    let (field, three) = (Bn254Fr, Fp::from(3));
    let mut x = gpu().upload(&[1, 2, 10].map(Fp::from))?;
    gpu().field_mul_into(field, InPlace, three, &mut x)?;
    gpu().field_sub_into(field, Fp::from(40), InPlace, &mut x)?;
    gpu().field_pow_into(field, InPlace, U256::from_u64(2), x.slice_mut(1..)?)?;
    assert_eq!(gpu().download(&x)?, [37, 34 * 34, 100].map(Fp::from));
    Ok(())
}

#[test]
fn bad_elements_and_lengths_are_refused() -> Result<()> {
    let (gpu, field) = (gpu(), RuntimeField::new(U256::from_u64(101))?);
    let values = gpu.upload(&(0..500).map(U256::from_u64).collect::<Vec<_>>())?;
    let refusal: Error = gpu.to_montgomery(field, &values).unwrap_err();
    assert!(refusal.to_string().contains("0x65 at index 101"), "{refusal}");
    assert_refused(gpu.field_elements(field, values.slice(..102)?), "raw");

    let (x, mut output) = (gpu.field_elements(field, values.slice(..101)?)?, poisoned(100));
    assert_refused(gpu.field_add(field, x, x.slice(1..)?), "b");
    assert_refused(gpu.field_neg_into(field, x, &mut output), "output");
    assert_refused(gpu.field_invert_into(field, x, &mut output), "output");
    assert_refused(gpu.field_sum_of_products(field, &[]), "terms");
    assert_refused(gpu.field_sum_of_products(field, &[(x.into(), x.into()); 9]), "terms");
    assert_eq!(gpu.download(&output)?, [Fp::from_raw(U256::MAX); 100]);
    Ok(())
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn any_odd_modulus_matches_big_integers(modulus in number(), len in 1..100_usize, seed: u64) {
        check(RuntimeField::new(modulus | U256::ONE)?, len, seed)?;
    }
}
