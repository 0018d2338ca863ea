//! Powers in a [`Field`], element by element.

use warpsmith_kernels::bigint::{THREADS, pow as kernels};

use super::operand::{Operand, lower, output_len};
use super::{Field, Fp, RuntimeField};
use crate::{Buffer, Gpu, Launch, Result, U256, ViewMut};

const TABLE_BYTES: usize = kernels::TABLE * size_of::<U256>();

impl Gpu {
    /// `a` to the power `exponent`, for each element. 0 to the power 0 is 1.
    ///
    /// ```
    /// # use warpsmith::bigint::{Bn254Fr, Fp, U256};
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let cubes = gpu.field_pow(Bn254Fr, &gpu.upload(&[2, 3].map(Fp::from))?, U256::from_u64(3))?;
    /// assert_eq!(gpu.download(&cubes)?, [8, 27].map(Fp::from));
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn field_pow<'a, F: Field>(
        &self,
        field: F,
        a: impl Into<Operand<'a, Fp<F>>>,
        exponent: impl Into<Operand<'a, U256>>,
    ) -> Result<Buffer<Fp<F>>> {
        let (a, exponent) = (a.into(), exponent.into());
        let len = output_len(&[("a", a.raw()?), ("exponent", exponent)])?;
        self.produce(len, |output| self.field_pow_into(field, a, exponent, output))
    }

    /// Queues [`Self::field_pow`].
    ///
    /// ```
    /// # use warpsmith::bigint::{Bn254Fr, Fp, U256};
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let (exponents, mut powers) = (gpu.upload(&[0, 10].map(U256::from_u64))?, gpu.zeros(2)?);
    /// gpu.field_pow_into(Bn254Fr, Fp::from(2), &exponents, &mut powers)?;
    /// assert_eq!(gpu.download(&powers)?, [1, 1024].map(Fp::from));
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn field_pow_into<'a, F: Field>(
        &self,
        field: F,
        a: impl Into<Operand<'a, Fp<F>>>,
        exponent: impl Into<Operand<'a, U256>>,
        output: impl Into<ViewMut<'a, Fp<F>>>,
    ) -> Result<()> {
        let (exponent, output) = (exponent.into(), output.into().cast::<U256>()?);
        let operands = [("a", a.into().raw()?), ("exponent", exponent)];
        let operands = lower(self, &operands, ("output", output.view()))?;
        let launch = Launch::covering(output.len(), THREADS);
        // With one table to a multiprocessor, too few warps would run to keep the multiplier busy.
        let cramped = (self.properties().max_shared_bytes as usize) < 2 * TABLE_BYTES;
        // SAFETY: the kernels check their indices, and a thread touches one element of each view.
        unsafe {
            if cramped || matches!(exponent, Operand::Scalar(short) if short.bit_width() <= 32) {
                let arguments = (RuntimeField::untested(field.modulus()), operands, output);
                return self.run(kernels::field_pow_in_registers(), launch, arguments);
            }
            let launch = launch.shared_bytes(TABLE_BYTES);
            run_in_field!(self, kernels::field_pow<F>, launch, (field, operands, output))
        }
    }
}
