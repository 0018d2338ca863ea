//! ark-ff's elements have our bytes, and its arithmetic our results.

#![allow(unexpected_cfgs, reason = "ark-ff's derive tests a feature of its own")]

use ark_ff::{BigInt, Field as _, Fp256, MontBackend, MontConfig};
use proptest::prelude::*;
use warpsmith::bigint::{Bn254Fr, ConstField, Fp, Secp256k1Fp};
use warpsmith::{Buffer, Result, U256};

use crate::common::{gpu, seeded};
use crate::numbers::{below, number};

#[derive(MontConfig)]
#[modulus = "21888242871839275222246405745257275088548364400416034343698204186575808495617"]
#[generator = "5"]
struct ArkBn254Fr;

#[derive(MontConfig)]
#[modulus = "115792089237316195423570985008687907853269984665640564039457584007908834671663"]
#[generator = "3"]
struct ArkSecp256k1Fp;

fn check<F: ConstField, C: MontConfig<4>>(exponent: U256, seed: u64) -> Result<()> {
    let (gpu, field, values) = (gpu(), F::default(), below(F::MODULUS.get(), 100, seed));
    let theirs: Vec<_> =
        values.iter().map(|a| Fp256::<MontBackend<C, 4>>::new(BigInt(a.to_u64_limbs()))).collect();
    let raw: Vec<_> = theirs.iter().map(|a| U256::from_u64_limbs(a.0.0)).collect();
    let raw = gpu.upload(&raw)?;
    let back = |elements: Buffer<Fp<F>>| -> Result<Vec<Fp256<MontBackend<C, 4>>>> {
        let elements = gpu.download(&elements)?.into_iter();
        Ok(elements.map(|a| Fp256::new_unchecked(BigInt(a.raw().to_u64_limbs()))).collect())
    };
    assert_eq!(back(gpu.to_montgomery(field, &gpu.upload(&values)?)?)?, theirs);

    let all = gpu.field_elements(field, &raw)?;
    let (x, y, pairs) = (all.slice(..50)?, all.slice(50..)?, || theirs.iter().zip(&theirs[50..]));
    assert!(pairs().map(|(a, b)| a + b).eq(back(gpu.field_add(field, x, y)?)?));
    assert!(pairs().map(|(a, b)| a - b).eq(back(gpu.field_sub(field, x, y)?)?));
    assert!(pairs().map(|(a, b)| a * b).eq(back(gpu.field_mul(field, x, y)?)?));
    assert!(pairs().map(|(a, _)| -*a).eq(back(gpu.field_neg(field, x)?)?));
    assert!(pairs().map(|(a, _)| a.square()).eq(back(gpu.field_square(field, x)?)?));
    assert!(
        pairs()
            .map(|(a, _)| a.pow(exponent.to_u64_limbs()))
            .eq(back(gpu.field_pow(field, x, exponent)?)?)
    );
    assert!(
        pairs()
            .map(|(a, _)| a.inverse().unwrap_or_default())
            .eq(back(gpu.field_invert(field, x)?)?)
    );

    let ours = |a: usize| Fp::<F>::new(values[a]).unwrap();
    let sum =
        Fp::sum_of_products([(ours(0), ours(1)), (ours(2), ours(3)), (-ours(4), ours(5).double())]);
    let expected =
        theirs[0] * theirs[1] + theirs[2] * theirs[3] - theirs[4] * (theirs[5] + theirs[5]);
    assert_eq!(sum.to_string(), expected.to_string());
    Ok(())
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn fields_match_ark_ff(exponent in number(), seed: u64) {
        check::<Bn254Fr, ArkBn254Fr>(exponent, seed)?;
        check::<Secp256k1Fp, ArkSecp256k1Fp>(exponent, seed)?;
    }
}
