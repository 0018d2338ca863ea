//! What [`#[kernel]`](macro@crate::kernel) makes of a function.

use bytemuck::Pod;

/// The most threads that a block can have.
pub const MAX_THREADS: u32 = 1024;

/// A value that the host can pass to a kernel: any [`Pod`], and views of global memory.
///
/// # Safety
/// The type has one layout on the host and on the GPU, and holds no pointer to host memory.
/// A `#[repr(C)]` struct of parameters qualifies.
#[diagnostic::on_unimplemented(note = "pass a `Pod` value, a `Global<T>` or a `GlobalMut<T>`")]
pub unsafe trait Parameter: Copy + Send + Sync + 'static {}

// SAFETY: `Pod` asks for a defined layout, and forbids pointers.
unsafe impl<T: Pod + Send + Sync> Parameter for T {}

/// The blocks that a kernel was compiled for.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// The most threads in a block.
    pub max_threads: u32,
    /// Whether a block must be exactly `max_threads` by 1 by 1.
    pub exact: bool,
    /// The blocks that must fit on a multiprocessor, or 0.
    pub min_blocks: u32,
}

impl Bounds {
    #[doc(hidden)]
    #[must_use]
    pub const fn new(
        threads: Option<u32>,
        max_threads: Option<u32>,
        min_blocks: Option<u32>,
    ) -> Self {
        let max_threads = match (threads, max_threads) {
            (Some(threads), _) | (_, Some(threads)) => threads,
            _ => MAX_THREADS,
        };
        assert!(matches!(max_threads, 1..=MAX_THREADS), "a block has 1 to 1024 threads");
        let min_blocks = if let Some(blocks) = min_blocks { blocks } else { 0 };
        assert!(
            min_blocks <= 32 && min_blocks * max_threads <= 2048,
            "a multiprocessor holds at most 32 blocks and 2048 threads"
        );
        Self { max_threads, exact: threads.is_some(), min_blocks }
    }
}

/// The host's handle on a kernel whose parameters are the tuple `P`.
#[cfg(not(target_arch = "nvptx64"))]
#[derive(Clone, Copy, Debug)]
pub struct Kernel<P> {
    name: &'static str,
    symbol: Option<&'static str>,
    /// A function, so that `Debug` shows no symbol but this instance's.
    instances: fn() -> &'static [&'static str],
    parameters: &'static [&'static str],
    bounds: Bounds,
    on_cpu: unsafe fn(P),
}

#[cfg(not(target_arch = "nvptx64"))]
impl<P> Kernel<P> {
    #[doc(hidden)]
    pub const fn new(
        name: &'static str,
        symbol: Option<&'static str>,
        instances: fn() -> &'static [&'static str],
        parameters: &'static [&'static str],
        bounds: Bounds,
        on_cpu: unsafe fn(P),
    ) -> Self {
        Self { name, symbol, instances, parameters, bounds, on_cpu }
    }

    /// The function's name.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// The PTX entry's name, or `None` if the kernel does not list this instance.
    pub const fn symbol(&self) -> Option<&'static str> {
        self.symbol
    }

    /// The symbols of all the instances that the kernel lists, so that a test can visit each.
    pub fn instances(&self) -> &'static [&'static str] {
        (self.instances)()
    }

    /// The names of the parameters.
    pub const fn parameters(&self) -> &'static [&'static str] {
        self.parameters
    }

    /// The blocks that it may be launched with.
    pub const fn bounds(&self) -> Bounds {
        self.bounds
    }

    /// One thread's work, compiled for the emulator.
    pub const fn on_cpu(&self) -> unsafe fn(P) {
        self.on_cpu
    }
}
