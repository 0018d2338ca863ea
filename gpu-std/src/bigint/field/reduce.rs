//! Montgomery reduction: 512 bits over R, modulo a number that is above their high half.

use super::{ConstField, Field, Fp, Modulus, P256Fp, Secp256k1Fp};
use crate::bigint::U256;
use crate::bigint::mul::Columns;

/// The shape of a modulus, where that saves multiplications.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Any odd number: 72 multiplications.
    General,
    /// One below R / 5: 66, and fewer additions.
    Short,
    /// 2^256 - 2^32 - 977: 16.
    Secp256k1,
    /// 2^256 - 2^224 + 2^192 + 2^96 - 1: none.
    P256,
}

impl Form {
    pub(super) const fn of(modulus: &Modulus) -> Self {
        if modulus.value.equals(Secp256k1Fp::MODULUS.value) {
            Self::Secp256k1
        } else if modulus.value.equals(P256Fp::MODULUS.value) {
            Self::P256
        } else if modulus.is_short() {
            Self::Short
        } else {
            Self::General
        }
    }
}

#[inline(always)]
pub(super) fn reduce<F: Field>(field: &F, wide: (U256, U256)) -> Fp<F> {
    Fp::from_raw(match F::FORM {
        Form::General | Form::Short => field.modulus().reduce(wide),
        Form::Secp256k1 => secp256k1(wide),
        Form::P256 => p256(wide),
    })
}

impl Modulus {
    /// Adds the multiple of the modulus that clears the low half. That half then adds at most the
    /// modulus to the high one, so the full 256 bits need no care of their own.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(in crate::bigint) const fn reduce(&self, (low, high): (U256, U256)) -> U256 {
        let mut columns = Columns::new(low);
        each!(for i in 0..8 => columns.clear_limb(i, &self.value, self.inverse));
        self.add(high, columns.high_half())
    }

    /// The Montgomery product, whatever the form.
    #[inline(always)]
    pub(in crate::bigint) const fn mul(&self, a: U256, b: U256) -> U256 {
        self.reduce(a.widening_mul(b))
    }
}

/// Subtracts a multiple `m` of 2^256 - c: adds `m * c`, which clears the low half, and takes `m`
/// from the high one.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn secp256k1((low, high): (U256, U256)) -> U256 {
    const MODULUS: Modulus = Secp256k1Fp::MODULUS;
    let (mut multiple, mut carry) = (U256::ZERO, 0_u64);
    each!(for i in 0..8 => {
        let column = carry + u64::from(low.0[i]);
        let limb = (column as u32).wrapping_mul(MODULUS.inverse.wrapping_neg());
        multiple.0[i] = limb;
        carry = ((column + u64::from(limb) * 977) >> 32) + u64::from(limb);
    });
    // The carry is at most c, so the sum fits.
    MODULUS.sub(high.wrapping_add(U256::from_u64(carry)), multiple)
}

/// The modulus ends in -1, so each limb of the multiple is the limb that it clears.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn p256((low, high): (U256, U256)) -> U256 {
    let (mut limbs, mut carry) = ([0; 16], 0_i64);
    crate::unroll!(for i in 0..16 => {
        let multiple = |back: usize| match i.checked_sub(back) {
            Some(place @ 0..8) => i64::from(limbs[place]),
            _ => 0,
        };
        let own = low.0.get(i).map_or(0, |&limb| i64::from(limb));
        let column = carry + own + multiple(3) + multiple(6) - multiple(7) + multiple(8);
        (limbs[i], carry) = (column as u32, column >> 32);
    });
    P256Fp::MODULUS.add(high, U256::window(&limbs, 8))
}
