//! 256-bit arithmetic over buffers. Nothing here is constant-time.
//!
//! ```
//! use warpsmith::bigint::InPlace;
//! use warpsmith::{Gpu, U256};
//!
//! let gpu = Gpu::from_env()?;
//! let a = gpu.upload(&[U256::from_u64(0xAA00), U256::MAX])?;
//! let mut sums = gpu.u256_add(&a, U256::ONE)?;
//! assert_eq!(gpu.download(&sums)?, [U256::from_u64(0xAA01), U256::ZERO]);
//!
//! gpu.u256_sub_into(InPlace, &a, &mut sums)?;
//! assert_eq!(gpu.download(&sums)?, [U256::ONE; 2]);
//! # Ok::<(), warpsmith::Error>(())
//! ```
//!
//! A call on field elements takes the field first: one that ships, one from [`field!`], or a
//! [`RuntimeField`].
//!
//! ```
//! use warpsmith::bigint::RuntimeField;
//! use warpsmith::{Gpu, U256};
//!
//! let gpu = Gpu::from_env()?;
//! let field = RuntimeField::new(U256::from_u64(7))?;
//! let elements = gpu.to_montgomery(field, &gpu.upload(&[2, 0, 3].map(U256::from_u64))?)?;
//! let inverses = gpu.from_montgomery(field, &gpu.field_invert(field, &elements)?)?;
//! assert_eq!(gpu.download(&inverses)?, [4, 0, 5].map(U256::from_u64));
//! # Ok::<(), warpsmith::Error>(())
//! ```

/// Queues the instance of a kernel that ships for the field `F`, or else the one for any modulus.
macro_rules! run_in_field {
    ($gpu:expr, $($kernel:ident)::+ <F $(, $operation:ty)?>, $launch:expr, ($field:expr, $($argument:expr),*)) => {{
        let own = $($kernel)::+::<F $(, $operation)?>();
        if own.symbol().is_some() {
            $gpu.run(own, $launch, ($field, $($argument),*))
        } else {
            let any = $crate::bigint::RuntimeField::untested($field.modulus());
            $gpu.run($($kernel)::+::<$crate::bigint::RuntimeField $(, $operation)?>(), $launch, (any, $($argument),*))
        }
    }};
}

mod convert;
mod field;
mod integer;
mod invert;
mod operand;
mod pow;
mod total;

pub use field::{Step, Term};
pub use operand::{InPlace, Operand};
pub use warpsmith_std::bigint::*;
pub use warpsmith_std::field;
