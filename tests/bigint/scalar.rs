//! Single numbers on the host and in constants: what has no batch call, and text.

use proptest::prelude::*;
use warpsmith::U256;
use warpsmith::bigint::{Bn254Fr, Field, Fp, NumberError, RuntimeField};

use crate::common::seeded;
use crate::numbers::number;
use crate::reference::{big, wrap};

#[test]
fn constants_are_made_at_compile_time() {
    const GOOGOL_MOD: U256 = {
        let root = U256::from_u64(10).pow(50);
        root.mul_mod(root, U256::literal("0xffff_ffff_ffff_ffff_ffff"))
    };
    const SEVEN: Fp<Bn254Fr> = Fp::literal("7");
    assert_eq!(big(GOOGOL_MOD), big(U256::from(10_u8)).pow(100) % ((1_u128 << 80) - 1));
    assert_eq!(SEVEN.to_string(), "7");
}

#[test]
fn operators_and_folds_take_references() {
    let (numbers, n) = ([7, 3, 2].map(U256::from_u64), U256::from_u64);
    let [a, b, _] = numbers.each_ref();
    assert_eq!([a - b, *a / b, a % *b, a << 4, a >> b], [4, 2, 1, 112, 0].map(n));
    assert_eq!(!a, U256::MAX - a);
    assert_eq!([numbers.iter().sum::<U256>(), numbers.iter().product()], [n(12), n(42)]);
    assert_eq!([numbers.into_iter().sum::<U256>(), numbers.into_iter().product()], [n(12), n(42)]);

    let elements = [7, 3, 2].map(Fp::<Bn254Fr>::from);
    let [a, b, c] = elements.each_ref();
    let mut x = a * b - c;
    x += -b;
    assert_eq!([x, elements.iter().sum(), elements.iter().product()], [16, 12, 42].map(Fp::from));
}

#[test]
fn bad_text_says_what_is_wrong() {
    let parse = |text: &str| text.parse::<U256>();
    assert_eq!(parse(&big(U256::MAX).to_string()), Ok(U256::MAX));
    assert_eq!(parse(&format!("0x{}1", "0".repeat(100))), Ok(U256::ONE));
    for text in [(big(U256::MAX) + 1_u8).to_string(), format!("0x1{}", "0".repeat(64))] {
        assert_eq!(parse(&text), Err(NumberError::TooLarge { bits: 256 }));
    }
    for text in ["", "0x", "_"] {
        assert_eq!(parse(text), Err(NumberError::NoDigits));
    }
    for (text, position, radix) in [("12a", 2, 10), ("-1", 0, 10), ("0xfg", 3, 16), ("1é", 1, 10)]
    {
        assert_eq!(parse(text), Err(NumberError::InvalidDigit { position, radix }));
    }
    assert_eq!(U256::from_str_radix("1", 37), Err(NumberError::InvalidRadix { radix: 37 }));
    assert_eq!(u8::try_from(U256::from(256_u16)), Err(NumberError::TooLarge { bits: 8 }));
}

#[test]
fn even_moduli_and_values_past_the_modulus_are_refused() {
    for modulus in [U256::ZERO, U256::from_u64(2), U256::MAX - U256::ONE] {
        assert_eq!(RuntimeField::new(modulus), Err(NumberError::EvenModulus { modulus }));
    }
    let modulus = Bn254Fr.modulus().get();
    let refusal = Err(NumberError::NotBelowModulus { value: modulus, modulus });
    assert_eq!(Fp::new(modulus), refusal);
    assert_eq!(Bn254Fr.element(modulus), refusal);
    assert_eq!(Bn254Fr.element_from_raw(modulus), refusal);
    assert_eq!(modulus.to_string().parse(), refusal);
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn text_and_bytes_match_big_integers(a in number(), radix in 2..=36_u32) {
        let x = big(a);
        prop_assert_eq!(format!("{a} {a:#x} {a:070X} {a:b} {a:>90}"), format!("{x} {x:#x} {x:070X} {x:b} {x:>90}"));
        prop_assert_eq!([format!("{x}").parse(), format!("{x:#X}").parse()], [Ok(a); 2]);
        prop_assert_eq!(U256::from_str_radix(&x.to_str_radix(radix), radix), Ok(a));
        prop_assert_eq!(&num_bigint::BigUint::from_bytes_le(&a.to_le_bytes()), &x);
        prop_assert_eq!(&num_bigint::BigUint::from_bytes_be(&a.to_be_bytes()), &x);
        prop_assert_eq!([U256::from_le_bytes(a.to_le_bytes()), U256::from_be_bytes(a.to_be_bytes())], [a; 2]);
        prop_assert_eq!(u128::try_from(a).ok(), u128::try_from(x).ok());
    }

    #[test]
    fn checked_and_carrying_forms_match_big_integers(a in number(), b in number(), carry: bool, n in 0..20_u32) {
        let (x, y, c) = (big(a), big(b), u8::from(carry));
        let fitting = |value: num_bigint::BigUint| (value.bits() <= 256).then(|| wrap(&value));
        let sum = &x + &y + c;
        prop_assert_eq!(a.carrying_add(b, carry), (wrap(&sum), sum.bit(256)));
        let difference = &x + big(U256::MAX) + 1_u8 - &y - c;
        prop_assert_eq!(a.borrowing_sub(b, carry), (wrap(&difference), !difference.bit(256)));
        prop_assert_eq!(a.checked_add(b), fitting(&x + &y));
        prop_assert_eq!(a.checked_sub(b), (x >= y).then(|| wrap(&(&x - &y))));
        prop_assert_eq!(a.checked_mul(b), fitting(&x * &y));
        prop_assert_eq!(a.checked_div(b), (y.bits() > 0).then(|| wrap(&(&x / &y))));
        prop_assert_eq!(a.checked_rem(b), (y.bits() > 0).then(|| wrap(&(&x % &y))));
        prop_assert_eq!((a.checked_pow(n), a.pow(n)), (fitting(x.pow(n)), wrap(&x.pow(n))));
        prop_assert_eq!(a.widening_square(), (wrap(&x.pow(2)), wrap(&(x.pow(2) >> 256))));
    }

    #[test]
    fn bit_counts_match_big_integers(a in number(), index in 0..300_u32) {
        let x = big(a);
        prop_assert_eq!(a.bit(index), x.bit(index.into()));
        prop_assert_eq!(u64::from(a.count_ones()), x.count_ones());
        prop_assert_eq!(u64::from(a.trailing_zeros()), x.trailing_zeros().unwrap_or(256));
        prop_assert_eq!(a.checked_shl(index), (index < 256).then(|| wrap(&(&x << index))));
        prop_assert_eq!(a.checked_shr(index), (index < 256).then(|| wrap(&(&x >> index))));
        prop_assert_eq!(big(!a), big(U256::MAX) - x);
    }
}
