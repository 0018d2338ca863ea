//! 256-bit integers and prime fields, for kernels, for the host and for constants.
//!
//! **Nothing here is constant-time.** Branches and running times depend on the values.
//!
//! ```
//! use warpsmith_std::bigint::{Fp, Secp256k1Fp, U256};
//!
//! const BIG: U256 = U256::literal("0x1_0000_0000_0000_0000");
//! assert_eq!((BIG * BIG - U256::ONE).to_string(), u128::MAX.to_string());
//!
//! const TWO: Fp<Secp256k1Fp> = Fp::literal("2");
//! assert_eq!(TWO * TWO.invert().unwrap(), Fp::ONE);
//! ```

/// A loop for a `const fn`. It is unrolled on the GPU, so that limbs stay in registers.
macro_rules! each {
    (for $i:ident in 0..$count:tt => $body:expr) => {
        #[cfg(target_arch = "nvptx64")]
        each!(@turns $count, $i, $body);
        #[cfg(not(target_arch = "nvptx64"))]
        {
            let mut $i: usize = 0;
            while $i < $count {
                $body;
                $i += 1;
            }
        }
    };
    (@turns 3, $($rest:tt)*) => { each!(@at [0 1 2], $($rest)*) };
    (@turns 7, $($rest:tt)*) => { each!(@at [0 1 2 3 4 5 6], $($rest)*) };
    (@turns 8, $($rest:tt)*) => { each!(@at [0 1 2 3 4 5 6 7], $($rest)*) };
    (@turns 15, $($rest:tt)*) => { each!(@at [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14], $($rest)*) };
    (@at [$($turn:literal)*], $i:ident, $body:expr) => {{
        $({
            let $i: usize = $turn;
            $body;
        })*
    }};
}

mod add;
mod bits;
mod div;
mod error;
mod field;
mod modular;
mod mul;
mod operators;
mod pow;
mod signed;
mod text;
mod uint;

pub use error::NumberError;
pub use field::*;
pub use pow::Powers;
pub use uint::U256;
