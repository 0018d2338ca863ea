//! Images or filters, stored either way.

use super::{Csr, Element};
use crate::error::check_len;
use crate::{Buffer, Gpu, Pinned, Result, View, ViewMut};

/// A matrix with a row for each image or filter. Pass `&buffer`, a view or `&csr` for one.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a, T: Element> {
    /// Every element, row by row.
    Dense(View<'a, T>),
    /// The stored entries alone.
    Csr(&'a Csr<T>),
}

impl<T: Element> Operand<'_, T> {
    /// Refuses the argument `name` unless it is `gpu`'s, and has that `size`.
    pub(super) fn check(&self, name: &'static str, gpu: &Gpu, size: [usize; 2]) -> Result<()> {
        self.values().check_owner(name, gpu)?;
        match self {
            Self::Dense(dense) => check_len(name, dense.len(), size[0] * size[1]),
            Self::Csr(csr) => csr.check_size(name, size),
        }
    }

    /// A checked copy: a CSR matrix as it is, or a dense one's nonzeros. It waits.
    pub(super) fn to_csr(self, name: &'static str, gpu: &Gpu, size: [usize; 2]) -> Result<Csr<T>> {
        self.check(name, gpu, size)?;
        match self {
            Self::Dense(dense) => gpu.to_csr(size, dense),
            Self::Csr(csr) => gpu.csr(size, csr.offsets(), csr.columns(), csr.values()),
        }
    }

    /// What is stored. If that is nothing, the matrix is known to be zero.
    pub(super) fn values(&self) -> View<'_, T> {
        match self {
            Self::Dense(dense) => *dense,
            Self::Csr(csr) => csr.values(),
        }
    }
}

macro_rules! dense_operands {
    ($($holder:ty),*) => {$(
        impl<'a, T: Element> From<$holder> for Operand<'a, T> {
            fn from(dense: $holder) -> Self {
                Self::Dense(dense.into())
            }
        }
    )*};
}

dense_operands!(View<'a, T>, &View<'a, T>, &'a Buffer<T>, &'a Pinned<T>, &'a ViewMut<'_, T>);

impl<'a, T: Element> From<&'a Csr<T>> for Operand<'a, T> {
    fn from(csr: &'a Csr<T>) -> Self {
        Self::Csr(csr)
    }
}
