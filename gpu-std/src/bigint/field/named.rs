//! The fields that ship, and the macro that declares others.

/// Declares a [`ConstField`](crate::bigint::ConstField) from its modulus, in decimal or in hex.
///
/// ```
/// use warpsmith_std::bigint::Fp;
///
/// warpsmith_std::field!(pub Pallas = "0x40000000000000000000000000000000224698fc094cf91b992d30ed00000001");
///
/// assert_eq!(Fp::<Pallas>::from(6) * Fp::from(7), Fp::literal("42"));
/// ```
///
/// An even modulus does not compile:
///
/// ```compile_fail,E0080
/// warpsmith_std::field!(Even = "10");
/// ```
#[macro_export]
macro_rules! field {
    ($(#[$doc:meta])* $vis:vis $name:ident = $modulus:expr $(, $known:item)?) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[repr(C)]
        $vis struct $name;

        // SAFETY: it has no bytes.
        unsafe impl $crate::Zeroable for $name {}
        // SAFETY: as above.
        unsafe impl $crate::Pod for $name {}

        impl $crate::bigint::ConstField for $name {
            const MODULUS: $crate::bigint::Modulus = $crate::bigint::Modulus::literal($modulus);
            $($known)?
        }

        const _: $crate::bigint::Modulus = <$name as $crate::bigint::ConstField>::MODULUS;
    };
}

/// The tests check that these are prime, which spares every user's compiler the work.
macro_rules! primes {
    ($($(#[$doc:meta])* $name:ident = $modulus:literal;)*) => {$(
        field!($(#[$doc])* pub $name = $modulus, const IS_PRIME: bool = true;);
    )*};
}

primes! {
    /// The base field of BN254.
    Bn254Fq = "0x30644e72e131a029b85045b68181585d97816a916871ca8d3c208c16d87cfd47";
    /// The scalar field of BN254.
    Bn254Fr = "0x30644e72e131a029b85045b68181585d2833e84879b9709143e1f593f0000001";
    /// The scalar field of BLS12-381.
    Bls12381Fr = "0x73eda753299d7d483339d80809a1d80553bda402fffe5bfeffffffff00000001";
    /// The base field of secp256k1.
    Secp256k1Fp = "0xfffffffffffffffffffffffffffffffffffffffffffffffffffffffefffffc2f";
    /// The scalar field of secp256k1.
    Secp256k1Fr = "0xfffffffffffffffffffffffffffffffebaaedce6af48a03bbfd25e8cd0364141";
    /// The base field of P-256.
    P256Fp = "0xffffffff00000001000000000000000000000000ffffffffffffffffffffffff";
    /// The scalar field of P-256.
    P256Fr = "0xffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551";
}
