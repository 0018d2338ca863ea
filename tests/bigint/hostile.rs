//! Text, moduli and elements that nobody should pass.

use fastrand::Rng;
use num_bigint::BigUint;
use proptest::prelude::*;
use warpsmith::bigint::{Bn254Fr, Field, Fp, NumberError, P256Fp, RuntimeField, Secp256k1Fp, Step};
use warpsmith::{Result, U256};

use crate::common::{gpu, seeded};
use crate::numbers::{below, draw, number, numbers};
use crate::reference::{Residues, big, wrap};

/// What the digits of `text` from byte `start` on mean, or their first fault.
fn meaning(text: &str, start: usize, radix: u32) -> Result<U256, NumberError> {
    let digits =
        b"0123456789abcdefghijklmnopqrstuvwxyz".get(..radix as usize).filter(|_| radix >= 2);
    let (digits, mut value) = (digits.ok_or(NumberError::InvalidRadix { radix })?, None);
    for (position, byte) in text.bytes().enumerate().skip(start).filter(|&(_, byte)| byte != b'_') {
        let digit = digits.iter().position(|digit| digit.eq_ignore_ascii_case(&byte));
        let digit = digit.ok_or(NumberError::InvalidDigit { position, radix })?;
        let longer: BigUint = value.unwrap_or_default() * radix + digit;
        if longer.bits() > 256 {
            return Err(NumberError::TooLarge { bits: 256 });
        }
        value = Some(longer);
    }
    value.as_ref().map(wrap).ok_or(NumberError::NoDigits)
}

/// A number at or near a limit, in base `radix`, with up to three slips.
fn mangled(rng: &mut Rng, radix: u32) -> String {
    let slips = [
        "", "_", "0", "9", "f", "F", "g", "z", "x", "0x", "0X", "+", "-", " ", "\n", "\0", ".",
        "e9", "/", ":", "@", "[", "`", "{", "é", "٣", "０", "\u{212A}",
    ];
    let near =
        [BigUint::from(2_u8), big(U256::MAX), big(Bn254Fr.modulus().get()), big(draw(rng)) + 2_u8];
    let value = &near[rng.usize(..4)] + rng.u8(..5) - 2_u8;
    let mut parts: Vec<_> =
        value.to_str_radix(radix.clamp(2, 36)).chars().map(String::from).collect();
    for _ in 0..rng.u8(..4) {
        let start = if rng.bool() { rng.usize(..=parts.len()) } else { 0 };
        let (end, times) =
            (parts.len().min(start + rng.usize(..2)), if rng.u8(..8) == 0 { 300 } else { 1 });
        parts.splice(start..end, [slips[rng.usize(..slips.len())].repeat(times)]);
    }
    parts.concat()
}

/// Runs every call with elements that are not below the modulus among ones that are.
fn survives_unreduced<F: Field>(field: F, seed: u64) -> Result<()> {
    let (gpu, modulus) = (gpu(), field.modulus().get());
    let mut raws = numbers(40, seed);
    raws.splice(..23, below(modulus, 20, seed).into_iter().chain([modulus, U256::MAX, !modulus]));
    let x = gpu.upload(&raws.iter().copied().map(Fp::<F>::from_raw).collect::<Vec<_>>())?;
    let exponents = x.view().cast::<U256>()?;
    let results = [
        ("add", gpu.field_add(field, &x, &x)?),
        ("sub", gpu.field_sub(field, &x, &x)?),
        ("neg", gpu.field_neg(field, &x)?),
        ("mul", gpu.field_mul(field, &x, &x)?),
        ("square", gpu.field_square(field, &x)?),
        ("pow", gpu.field_pow(field, &x, exponents)?),
        ("invert", gpu.field_iterate(field, Step::InvertAdd, 1, &x, Fp::ZERO)?),
    ];
    let residues = Residues::new(modulus);
    for (name, result) in results {
        for (&raw, found) in raws[..20].iter().zip(gpu.download(&result)?) {
            assert_eq!(found.raw(), residues.apply(name, raw, raw), "{name} modulo {modulus}");
        }
    }
    for step in [Step::Mul, Step::Square, Step::InvertAdd] {
        gpu.field_iterate(field, step, 3, &x, &x)?;
    }
    if field.is_prime() {
        gpu.field_invert(field, &x)?;
    }
    gpu.field_sum_of_products(field, &[((&x).into(), (&x).into()); 8])?;
    gpu.from_montgomery(field, &x)?;
    gpu.field_sum(field, &x).and(gpu.field_dot(field, &x, &x)).map(drop)
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn text_is_read_right_or_refused_at_its_first_fault(seed: u64, radix in prop_oneof![9 => 0..39_u32, 1 => any::<u32>()]) {
        let rng = &mut Rng::with_seed(seed);
        let text = mangled(rng, radix);
        prop_assert_eq!(U256::from_str_radix(&text, radix), meaning(&text, 0, radix), "{:?}", text);

        let text = if rng.bool() { mangled(rng, 10) } else { format!("0x{}", mangled(rng, 16)) };
        let is_hex = text.starts_with("0x") || text.starts_with("0X");
        let value = if is_hex { meaning(&text, 2, 16) } else { meaning(&text, 0, 10) };
        prop_assert_eq!(text.parse(), value, "{:?}", text);
        let modulus = Bn254Fr.modulus().get();
        let element = value.and_then(|value| match big(value) < big(modulus) {
            true => Ok(value),
            false => Err(NumberError::NotBelowModulus { value, modulus }),
        });
        prop_assert_eq!(text.parse::<Fp<Bn254Fr>>().map(Fp::to_u256), element, "{:?}", text);
    }

    #[test]
    fn a_small_modulus_is_refused_if_even_and_called_prime_only_if_it_is(bits: u32, shift in 0..32_u32) {
        let n = u64::from(bits >> shift);
        let is_prime = n > 1 && (2..=n.isqrt()).all(|factor| n % factor != 0);
        let expected = if n % 2 == 1 { Ok(is_prime) } else { Err(NumberError::EvenModulus { modulus: n.into() }) };
        prop_assert_eq!(RuntimeField::new(n.into()).map(|field| field.is_prime()), expected);
    }
}

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn an_unreduced_element_harms_no_other_and_traps_nothing(seed: u64, modulus in number()) {
        survives_unreduced(Bn254Fr, seed)?;
        survives_unreduced(Secp256k1Fp, seed)?;
        survives_unreduced(P256Fp, seed)?;
        survives_unreduced(RuntimeField::new(modulus | U256::ONE)?, seed)?;
        survives_unreduced(RuntimeField::new(U256::from_u64(7))?, seed)?;
    }
}
