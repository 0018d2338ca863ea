//! Into and out of Montgomery form, and the check that makes device data into field elements.

use warpsmith_kernels::bigint::THREADS;
use warpsmith_kernels::bigint::field::{self as kernels, Mul};

use super::operand::{Operand, output_len};
use super::{Field, Fp};
use crate::{Buffer, Error, Gpu, Launch, Result, U256, View, ViewMut};

impl Gpu {
    /// The elements with these `values`. It waits, and refuses a value that is not below the modulus.
    ///
    /// ```
    /// # use warpsmith::bigint::{Bn254Fr, Fp, U256};
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let elements = gpu.to_montgomery(Bn254Fr, &gpu.upload(&[U256::from_u64(7)])?)?;
    /// assert_eq!(gpu.download(&elements)?, [Fp::from(7)]);
    /// assert!(gpu.to_montgomery(Bn254Fr, &gpu.upload(&[U256::MAX])?).is_err());
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn to_montgomery<'a, F: Field>(
        &self,
        field: F,
        values: impl Into<View<'a, U256>>,
    ) -> Result<Buffer<Fp<F>>> {
        let values = values.into();
        self.check_below("values", values, field.modulus().get())?;
        self.produce(values.len(), |output| self.to_montgomery_into(field, values, output))
    }

    /// Queues [`Self::to_montgomery`]. It cannot wait to refuse a value, so it reduces any.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// # use warpsmith::bigint::{RuntimeField, U256};
    /// let field = RuntimeField::new(U256::from_u64(7))?;
    /// let (values, mut elements) = (gpu.upload(&[3, 9].map(U256::from_u64))?, gpu.zeros(2)?);
    /// gpu.to_montgomery_into(field, &values, &mut elements)?;
    /// assert_eq!(gpu.download(&gpu.from_montgomery(field, &elements)?)?, [3, 2].map(U256::from_u64));
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn to_montgomery_into<'a, F: Field>(
        &self,
        field: F,
        values: impl Into<Operand<'a, U256>>,
        output: impl Into<ViewMut<'a, Fp<F>>>,
    ) -> Result<()> {
        let r_squared = field.reduce(field.one().raw()).raw();
        let operands = [("values", values.into()), ("", r_squared.into())];
        self.field_map::<Mul>(field.modulus(), &operands, output.into().cast()?)
    }

    /// The values of the `elements`, as plain numbers.
    ///
    /// ```
    /// # use warpsmith::bigint::{Bn254Fr, Fp, U256};
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let values = gpu.from_montgomery(Bn254Fr, &gpu.upload(&[Fp::from(7)])?)?;
    /// assert_eq!(gpu.download(&values)?, [U256::from_u64(7)]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn from_montgomery<'a, F: Field>(
        &self,
        field: F,
        elements: impl Into<Operand<'a, Fp<F>>>,
    ) -> Result<Buffer<U256>> {
        let elements = elements.into();
        let len = output_len(&[("elements", elements.raw()?)])?;
        self.produce(len, |output| self.from_montgomery_into(field, elements, output))
    }

    /// Queues [`Self::from_montgomery`].
    ///
    /// ```
    /// # use warpsmith::bigint::{Bn254Fr, Fp, U256};
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let mut result = gpu.zeros(1)?;
    /// gpu.from_montgomery_into(Bn254Fr, &gpu.upload(&[Fp::from(7)])?, &mut result)?;
    /// assert_eq!(gpu.download(&result)?, [U256::from_u64(7)]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn from_montgomery_into<'a, F: Field>(
        &self,
        field: F,
        elements: impl Into<Operand<'a, Fp<F>>>,
        output: impl Into<ViewMut<'a, U256>>,
    ) -> Result<()> {
        let operands = [("elements", elements.into().raw()?), ("", U256::ONE.into())];
        self.field_map::<Mul>(field.modulus(), &operands, output.into())
    }

    /// Numbers that are already in Montgomery form, such as ark-ff's, as elements, with no copy.
    ///
    /// It waits, and refuses a number that is not below the modulus.
    ///
    /// ```
    /// # use warpsmith::bigint::{Bn254Fr, Fp};
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let raw = gpu.upload(&[Fp::<Bn254Fr>::from(7).raw()])?;
    /// assert_eq!(gpu.download(gpu.field_elements(Bn254Fr, &raw)?)?, [Fp::from(7)]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn field_elements<'a, F: Field>(
        &self,
        field: F,
        raw: impl Into<View<'a, U256>>,
    ) -> Result<View<'a, Fp<F>>> {
        let raw = raw.into();
        self.check_below("raw", raw, field.modulus().get())?;
        raw.cast()
    }

    #[inline]
    fn check_below(&self, name: &'static str, values: View<U256>, modulus: U256) -> Result<()> {
        values.check_owner(name, self)?;
        let (mut first, launch) =
            (self.upload(&[u64::MAX])?, Launch::covering(values.len(), THREADS));
        // SAFETY: the kernel checks its indices, and writes only atomically.
        unsafe { self.run(kernels::field_check(), launch, (values, modulus, &mut first)) }?;
        let index = match self.download(&first)?[0] {
            u64::MAX => return Ok(()),
            index => index as usize,
        };
        let value = self.download(values.slice(index..=index)?)?[0];
        Err(Error::invalid(
            name,
            format_args!("{value:#x} at index {index}"),
            format_args!("every element must be below the modulus {modulus:#x}"),
        ))
    }
}
