//! Sums and dot products.

use num_bigint::BigUint;
use warpsmith::Result;
use warpsmith::bigint::*;

use crate::common::{assert_refused, gpu, poisoned};
use crate::numbers::{below, numbers};
use crate::reference::{Residues, big, wrap};

/// Empty, less than a tile, a whole one, one block, and several blocks with a remainder.
const LENGTHS: [usize; 6] = [0, 1, 127, 128, 1500, 20_001];

#[test]
fn wrapping_totals_match_big_integers() -> Result<()> {
    for len in LENGTHS {
        let (a, b) = (numbers(len + 1, 1), numbers(len, 2));
        let (x, y, a) = (gpu().upload(&a)?, gpu().upload(&b)?, &a[1..]);
        let sum: BigUint = a.iter().map(|&a| big(a)).sum();
        assert_eq!(gpu().u256_sum(x.slice(1..)?)?, wrap(&sum), "{len}");
        let dot: BigUint = a.iter().zip(b).map(|(&a, b)| big(a) * big(b)).sum();
        assert_eq!(gpu().u256_dot(x.slice(1..)?, &y)?, wrap(&dot), "{len}");
    }
    Ok(())
}

#[test]
fn field_totals_match_big_integers() -> Result<()> {
    fn check<F: Field>(field: F, len: usize) -> Result<()> {
        let (gpu, modulus) = (gpu(), field.modulus().get());
        let (residues, a, b) =
            (Residues::new(modulus), below(modulus, len, 3), below(modulus, len, 4));
        let (x, y, mut output) = (gpu.upload(&a)?, gpu.upload(&b)?, poisoned(1));
        let (x, y) = (gpu.field_elements(field, &x)?, gpu.field_elements(field, &y)?);
        let sum: BigUint = a.iter().map(|&a| residues.value(a)).sum();
        assert_eq!(gpu.field_sum(field, x)?.raw(), residues.raw(&sum), "{len} of {field:?}");
        gpu.field_dot_into(field, x, y, &mut output)?;
        assert_eq!(
            gpu.download(&output)?[0].raw(),
            residues.dot(a.into_iter().zip(b)),
            "{len} of {field:?}"
        );
        Ok(())
    }
    for len in LENGTHS {
        check(Bn254Fr, len)?;
        check(Secp256k1Fp, len)?;
        check(RuntimeField::new(U256::MAX)?, len)?;
    }
    Ok(())
}

#[test]
fn a_lone_bit_in_any_limb_counts() -> Result<()> {
    for bit in (0..256_u32).step_by(31) {
        let mut terms = [U256::ZERO; 130];
        (terms[0], terms[129]) = (U256::ONE << bit, U256::ONE << bit);
        assert_eq!(gpu().u256_sum(&gpu().upload(&terms)?)?, wrap(&(BigUint::from(2_u8) << bit)));
    }
    Ok(())
}

#[test]
fn unequal_lengths_are_refused() -> Result<()> {
    let x = gpu().zeros(5)?;
    assert_refused(gpu().field_dot(P256Fr, &x, x.slice(1..)?), "b");
    assert_refused(gpu().field_sum_into(P256Fr, &x, &mut poisoned(2)), "output");
    Ok(())
}
