//! Powers in a [`Field`], element by element.

use warpsmith_std::bigint::{Bn254Fr, Field, Fp, P256Fp, Powers, RuntimeField, Secp256k1Fp};
use warpsmith_std::prelude::*;

use super::{Operands, THREADS};

/// The numbers that a block of [`field_pow`] keeps in shared memory: digits 2 to 15 for each thread.
pub const TABLE: usize = 14 * THREADS as usize;

/// A thread's column of the block's table of powers.
struct SharedPowers(Shared<U256>);

impl SharedPowers {
    #[inline(always)]
    fn index(digit: u32) -> usize {
        ((digit - 2) * THREADS + block::rank()) as usize
    }
}

impl Powers for SharedPowers {
    const WIDTH: u32 = 4;

    #[inline(always)]
    fn store(&mut self, digit: u32, power: U256) {
        // SAFETY: the table has a row for each of the digits 2 to 15.
        unsafe { self.0.write_unchecked(Self::index(digit), power) }
    }

    #[inline(always)]
    fn load(&self, digit: u32) -> U256 {
        // SAFETY: as above.
        unsafe { self.0.read_unchecked(Self::index(digit)) }
    }
}

/// Powers by windows of four bits. On an H100 that is 11% faster than three bits in registers.
///
/// # Safety
/// The block has dynamic shared memory for [`TABLE`] numbers.
#[kernel(threads = THREADS, for F in [Bn254Fr, RuntimeField, Secp256k1Fp, P256Fp])]
pub unsafe fn field_pow<F: Field>(field: F, operands: Operands, output: GlobalMut<U256>) {
    let i = thread::index_1d();
    if i < output.len() {
        let ([a, exponent], mut table) = (operands.at(i), SharedPowers(memory::dynamic_shared()));
        output.write(i, field.pow_with(Fp::from_raw(a), exponent, &mut table).raw());
    }
}

/// The same with no shared memory, for short exponents and for GPUs that have little.
#[kernel(threads = THREADS)]
pub fn field_pow_in_registers(field: RuntimeField, operands: Operands, output: GlobalMut<U256>) {
    let i = thread::index_1d();
    if i < output.len() {
        let [a, exponent] = operands.at(i);
        output.write(i, field.pow(Fp::from_raw(a), exponent).raw());
    }
}
