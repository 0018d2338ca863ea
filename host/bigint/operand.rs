//! The inputs and the launch of an element-wise call.

use bytemuck::Pod;
use warpsmith_kernels::bigint as kernels;
use warpsmith_std::GlobalMut;

use super::Fp;
use crate::error::check_len;
use crate::{Buffer, Error, Gpu, Launch, Pinned, Result, U256, View, ViewMut};

/// An input of an element-wise call. Pass `&buffer`, a view, a number or [`InPlace`] for it.
///
/// ```
/// # use warpsmith::bigint::{InPlace, U256};
/// # let gpu = warpsmith::Gpu::from_env()?;
/// let mut x = gpu.upload(&[U256::ONE])?;
/// gpu.u256_add_into(InPlace, U256::from_u64(10), &mut x)?; // the output, and a scalar
/// assert_eq!(gpu.download(&gpu.u256_mul(&x, &x)?)?, [U256::from_u64(121)]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a, T> {
    /// A value for each element.
    Each(View<'a, T>),
    /// One value for all elements.
    Scalar(T),
    /// What the call's first output holds beforehand.
    InPlace,
}

/// As an input of an `_into` call: what its first output holds beforehand.
#[derive(Clone, Copy, Debug)]
pub struct InPlace;

impl<T> From<InPlace> for Operand<'_, T> {
    fn from(_: InPlace) -> Self {
        Self::InPlace
    }
}

impl From<U256> for Operand<'_, U256> {
    fn from(value: U256) -> Self {
        Self::Scalar(value)
    }
}

impl<F> From<Fp<F>> for Operand<'_, Fp<F>> {
    fn from(value: Fp<F>) -> Self {
        Self::Scalar(value)
    }
}

macro_rules! views {
    ($($holder:ty),*) => {$(
        impl<'a, T: Pod> From<$holder> for Operand<'a, T> {
            fn from(holder: $holder) -> Self {
                Self::Each(holder.into())
            }
        }
    )*};
}

views!(View<'a, T>, &View<'a, T>, &'a Buffer<T>, &'a Pinned<T>, &'a ViewMut<'_, T>);

impl<'a, T: Pod> Operand<'a, T> {
    /// A number or an element as its 256 bits, which is all that the kernels see.
    pub(super) fn raw(self) -> Result<Operand<'a, U256>> {
        Ok(match self {
            Self::Each(view) => Operand::Each(view.cast()?),
            Self::Scalar(value) => Operand::Scalar(bytemuck::cast(value)),
            Self::InPlace => Operand::InPlace,
        })
    }
}

/// An operand, and its name for errors.
pub(super) type Named<'a> = (&'static str, Operand<'a, U256>);

/// The length of a new output: that of the first buffer, or 1 if all operands are scalars.
pub(super) fn output_len(operands: &[Named]) -> Result<usize> {
    let mut len = None;
    for &(name, operand) in operands {
        match operand {
            Operand::Each(view) => check_len(name, view.len(), *len.get_or_insert(view.len()))?,
            Operand::Scalar(_) => {}
            Operand::InPlace => {
                return Err(Error::invalid(
                    name,
                    "`InPlace`",
                    "only an `_into` call works in place",
                ));
            }
        }
    }
    Ok(len.unwrap_or(1))
}

/// A thread for each element. Blocks stay small until large ones would fill the GPU many times.
pub(super) fn covering(
    gpu: &Gpu,
    operands: &kernels::Operands,
    len: usize,
    max_threads: u32,
) -> Launch {
    let device = gpu.properties();
    if len / (device.multiprocessors as usize) < 32 * max_threads as usize {
        return Launch::covering(len, kernels::THREADS);
    }
    let launch = Launch::covering(len, max_threads);
    // With two arrays to read, memory is fastest with two blocks on a multiprocessor, and an unused
    // third of its shared memory keeps others off. On an H100, 2^24 products take 519 us, not 523.
    let arrays = operands.0.iter().filter(|operand| !operand.each.is_empty()).count();
    let throttled = arrays >= 2 && max_threads == kernels::MAX_THREADS;
    launch.shared_bytes(if throttled { device.max_shared_bytes as usize / 3 + 1024 } else { 0 })
}

/// Checks the operands against one another and the output, and gives them the kernels' form.
///
/// The result goes only to a kernel that is queued on `gpu` while the operands' borrows last.
pub(super) fn lower<T: Pod, const N: usize>(
    gpu: &Gpu,
    operands: &[Named],
    (output_name, output): (&'static str, View<T>),
) -> Result<kernels::Operands<N>> {
    output.check_owner(output_name, gpu)?;
    // SAFETY: each span is a live view, and the kernels only read it.
    let span = |address, len| unsafe { GlobalMut::from_raw_parts(address, len) };
    let mut lowered = [kernels::Operand { each: GlobalMut::empty(), scalar: U256::ZERO }; N];
    let mut len = None;
    for (&(name, operand), lowered) in operands.iter().zip(&mut lowered) {
        match operand {
            Operand::Each(view) => {
                view.check_owner(name, gpu)?;
                check_len(name, view.len(), *len.get_or_insert(view.len()))?;
                lowered.each = span(view.address(), view.len());
            }
            Operand::Scalar(value) => lowered.scalar = value,
            Operand::InPlace if size_of::<T>() == size_of::<U256>() => {
                lowered.each = span(output.address(), output.len());
            }
            Operand::InPlace => {
                return Err(Error::invalid(name, "`InPlace`", "the output is of another type"));
            }
        }
    }
    check_len(output_name, output.len(), len.unwrap_or(output.len()))?;
    Ok(kernels::Operands(lowered))
}
