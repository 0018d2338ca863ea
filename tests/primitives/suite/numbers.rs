//! The arithmetic of 256-bit numbers that no shipped kernel holds, against big integers.

use num_bigint::BigUint;
use primitive_kernels::numbers::*;
use warpsmith::bigint::{Bls12381Fr, ConstField};
use warpsmith::{Launch, U256};

use crate::reference::{big, wrap};
use crate::{launch, noise, output, upload};

/// Sixteen numbers: those at which a carry runs through every limb, and random ones.
fn edges() -> Vec<U256> {
    let half = U256::from(u128::MAX);
    let extremes = [U256::ZERO, U256::ONE, U256::MAX, !U256::ONE, half, !half];
    extremes.into_iter().chain(noise(10)).collect()
}

#[test]
fn a_carry_or_a_borrow_comes_in_and_goes_out() {
    let edges = edges();
    let rows: Vec<_> = (0..512).map(|i| [i / 32, i / 2 % 16, i % 2].map(|k| edges[k])).collect();
    let seen = output(rows.len(), |seen| {
        launch(chain_carries(), Launch::new(2, 64), (&upload(&rows), seen))
    });
    for (row, seen) in rows.into_iter().zip(seen) {
        let [a, b, c] = row.map(big);
        let (sum, difference) = (&a + &b + &c, (big(U256::ONE) << 256_u32) + a - b - c);
        let [carry, borrow] = [sum.bit(256), !difference.bit(256)].map(|bit| u8::from(bit).into());
        assert_eq!(seen, [wrap(&sum), carry, wrap(&difference), borrow], "{row:?}");
    }
}

#[test]
fn a_warp_folds_numbers() {
    let numbers = [edges(), noise(48)].concat();
    let seen =
        output(64, |seen| launch(fold_numbers(), Launch::new(2, 32), (&upload(&numbers), seen)));
    for (warp, seen) in numbers.chunks(32).zip(seen.chunks(32)) {
        let all = || warp.iter().map(|&a| big(a));
        let expected = [all().sum::<BigUint>(), all().min().unwrap(), all().max().unwrap()];
        assert_eq!(seen, [expected.each_ref().map(wrap); 32]);
    }
}

#[test]
fn a_kernel_computes_in_a_compile_time_field() {
    fn check<F: ConstField>(field: F) {
        let (mut edges, p) = (edges(), big(F::MODULUS.get()));
        edges[15] = wrap(&(&p - 1_u8));
        let rows: Vec<_> = (0..256).map(|i| [edges[i / 16], edges[i % 16]]).collect();
        let seen = output(rows.len(), |seen| {
            launch(in_field::<F>(), Launch::new(2, 64), (field, &upload(&rows), seen))
        });
        for (row, seen) in rows.into_iter().zip(seen) {
            let [a, b] = row.map(|value| big(value) % &p);
            assert_eq!(big(seen), (b + &p - &a) * a % &p, "{row:?} in {field:?}");
        }
    }
    check(Bls12381Fr);
    check(Goldilocks);
}
