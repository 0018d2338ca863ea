//! What a caller may decide about a plan.

use super::workspace::DEFAULT_BYTES;
use crate::conv::Shape;

/// A way to compute a convolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// One kernel that visits the filter's entries alone. Dense images need no workspace.
    Direct,
    /// im2col, a CSR product and reorg. It needs workspace.
    Lowering,
    /// Tiles of a matrix product on tensor cores, with every weight in them.
    Dense,
    /// Kernels for depthwise layers, and groups of few filters. In `f32` and `f64`, a multiply-add for every weight.
    Scalar,
}

impl Method {
    /// Every method.
    pub const ALL: &[Self] = &[Self::Direct, Self::Lowering, Self::Dense, Self::Scalar];
}

/// Settings for [`Gpu::conv2d_with`](crate::Gpu::conv2d_with).
///
/// ```
/// # use warpsmith::conv::{Geometry, Method, Options};
/// # let gpu = warpsmith::Gpu::from_env()?;
/// let shape = Geometry::new([100, 1, 8, 8], [1, 3, 3]).check()?;
/// let options = Options::new().method(Method::Lowering).workspace_bytes(10_000);
/// let plan = gpu.conv2d_with(&shape, &gpu.upload(&[1.0_f32; 9])?, options)?;
/// assert!(plan.workspace_bytes() <= 10_000);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Options {
    pub(in crate::conv) method: Option<Method>,
    pub(super) workspace_bytes: Option<usize>,
    pub(super) csr_images: bool,
    pub(in crate::conv) tf32: bool,
    pub(in crate::conv) kernel: Option<&'static str>,
    /// The filters, down and across, whose outputs [`Method::Direct`] weaves into each plane.
    pub(in crate::conv) weave: Option<[usize; 2]>,
}

impl Options {
    /// Leaves everything to the plan.
    pub fn new() -> Self {
        Self::default()
    }

    /// Forces a method.
    pub fn method(self, method: Method) -> Self {
        Self { method: Some(method), ..self }
    }

    /// Considers no tiles but those of the kernel `symbol`, or prefers that scalar or direct kernel,
    /// so that tests and tuning can reach each one.
    #[doc(hidden)]
    pub fn kernel(self, symbol: &'static str) -> Self {
        Self { kernel: Some(symbol), ..self }
    }

    /// Lets tensor cores round `f32` factors to TF32, which has 11 bits. Other types ignore it.
    pub fn tf32(self) -> Self {
        Self { tf32: true, ..self }
    }

    /// Limits the workspace. The plan then works through the batch in pieces that fit, and is
    /// refused if one image does not. The default is 256 MiB, or what one image needs if that is more.
    ///
    /// A filter gradient whose flat copies would need more takes a slower kernel, which needs none.
    pub fn workspace_bytes(self, bytes: usize) -> Self {
        Self { workspace_bytes: Some(bytes), ..self }
    }

    /// Sets aside the workspace for CSR images now. Otherwise the first such batch allocates it.
    pub fn csr_images(self) -> Self {
        Self { csr_images: true, ..self }
    }

    /// The most workspace that a method may take if it can do with less.
    pub(in crate::conv) fn workspace_limit(&self) -> usize {
        self.workspace_bytes.unwrap_or(DEFAULT_BYTES)
    }

    /// The method for a filter of so many `entries`, estimated only if nothing else decides it.
    pub(in crate::conv) fn choose(
        &self,
        shape: &Shape,
        entries: usize,
        direct_is_quicker: impl FnOnce() -> bool,
    ) -> Method {
        match self.method {
            Some(forced) => forced,
            None if stays_sparse(shape, entries) || direct_is_quicker() => Method::Direct,
            None => Method::Dense,
        }
    }
}

/// Whether a filter is so large and so empty that its dense form would take memory out of all proportion.
pub fn stays_sparse(shape: &Shape, entries: usize) -> bool {
    shape.filter_len() > entries.saturating_mul(64).max(1 << 22)
}
