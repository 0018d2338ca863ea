//! Batch inversion.

use warpsmith_kernels::bigint::invert::{self as kernels, IN_PLACE_RUN, THREADS};

use super::operand::{Operand, lower, output_len};
use super::{Field, Fp};
use crate::{Buffer, Error, Gpu, Launch, Result, U256, ViewMut};

/// Runs grow longer only once each multiprocessor has this many threads.
const THREADS_TO_FILL: usize = 512;
/// On an H100, 2^24 elements take 1,449 us in runs of 16, 1,234 of 32, 1,173 of 64 and 1,170 of 166.
const LONGEST_RUN: usize = 64;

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
        let in_place = matches!(a, Operand::InPlace);
        let threads = self.properties().multiprocessors as usize * THREADS_TO_FILL;
        let longest = if in_place { IN_PLACE_RUN } else { LONGEST_RUN };
        let run = output.len().div_ceil(threads).clamp(1, longest);
        let (launch, run) = (Launch::covering(output.len().div_ceil(run), THREADS), run as u32);
        // SAFETY: the grid has no block past the output, which only `InPlace` can overlap.
        unsafe {
            match in_place {
                true => run_in_field!(
                    self,
                    kernels::field_invert_in_place<F>,
                    launch,
                    (field, input, run, output)
                ),
                false => run_in_field!(
                    self,
                    kernels::field_invert<F>,
                    launch,
                    (field, input, run, output)
                ),
            }
        }
    }
}
