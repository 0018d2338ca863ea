//! Batch inversion.

use warpsmith_kernels::bigint::invert::{self as kernels, THREADS};

use super::operand::{Operand, lower, output_len};
use super::{Field, Fp};
use crate::{Buffer, Error, Gpu, Launch, Result, U256, ViewMut};

/// Runs grow longer only once each multiprocessor has this many threads. On an H100, 10^6 elements take
/// 85 us, against 91 with 256. 10^5 take 24, against 31 with 768.
const THREADS_TO_FILL: usize = 512;
/// The longest run. 2^24 elements of P-256 take 971 us, against 993 with 24. 64 gains 1%, and 128 loses.
const LONGEST_RUN: usize = 32;
/// The part of a run that shared memory holds. They take 938 us, against 962 with 1 and 1,028 with 14.
const ROWS: usize = 9;
/// The shared memory that a block takes for each element of a run.
const ROW_BYTES: usize = THREADS as usize * size_of::<U256>();

impl Gpu {
    /// `1 / a` for each element, at some three products apiece. A zero gives 0, and spoils nothing.
    ///
    /// The modulus must be prime. An element that is not below it can spoil others' results.
    ///
    /// ```
    /// # use warpsmith::bigint::{Bn254Fr, Fp};
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let a = gpu.upload(&[2, 0, 3].map(Fp::from))?;
    /// let products = gpu.field_mul(Bn254Fr, &a, &gpu.field_invert(Bn254Fr, &a)?)?;
    /// assert_eq!(gpu.download(&products)?, [1, 0, 1].map(Fp::from));
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn field_invert<'a, F: Field>(
        &self,
        field: F,
        a: impl Into<Operand<'a, Fp<F>>>,
    ) -> Result<Buffer<Fp<F>>> {
        let a = a.into();
        let len = output_len(&[("a", a.raw()?)])?;
        self.produce(len, |output| self.field_invert_into(field, a, output))
    }

    /// Queues [`Self::field_invert`].
    ///
    /// ```
    /// # use warpsmith::bigint::{Bn254Fr, Fp, InPlace};
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let mut x = gpu.upload(&[Fp::from(2)])?;
    /// gpu.field_invert_into(Bn254Fr, InPlace, &mut x)?;
    /// assert_eq!(gpu.download(&x)?[0].double(), Fp::ONE);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn field_invert_into<'a, F: Field>(
        &self,
        field: F,
        a: impl Into<Operand<'a, Fp<F>>>,
        output: impl Into<ViewMut<'a, Fp<F>>>,
    ) -> Result<()> {
        if !field.is_prime() {
            let modulus = format_args!("modulo {:#x}", field.modulus().get());
            return Err(Error::invalid("field", modulus, "batch inversion needs a prime modulus"));
        }
        let (a, output) = (a.into().raw()?, output.into().cast::<U256>()?);
        let input = lower(self, &[("a", a)], ("output", output.view()))?;
        let longest = if matches!(a, Operand::InPlace) { ROWS } else { LONGEST_RUN };
        let threads = self.properties().multiprocessors as usize * THREADS_TO_FILL;
        let run = output.len().div_ceil(threads).clamp(1, longest);
        let rows = run.min(ROWS);
        let launch =
            Launch::covering(output.len().div_ceil(run), THREADS).shared_bytes(rows * ROW_BYTES);
        let (run, rows) = (run as u32, rows as u32);
        // SAFETY: the grid has no block past the output, which only `InPlace` can overlap.
        unsafe {
            run_in_field!(self, kernels::field_invert<F>, launch, (field, input, run, rows, output))
        }
    }
}
