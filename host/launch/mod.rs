//! Launching a kernel, the library's or a user's own.

mod arguments;
mod geometry;
mod ptx;

pub use arguments::{Argument, Arguments};
pub use geometry::{Extent, Launch};
pub use ptx::Ptx;

use crate::device::Call;
use crate::{Error, Gpu, Kernel, PTX, Result};

impl Gpu {
    /// Runs a kernel of `ptx`, and waits for it. A panic in it comes back as an error.
    ///
    /// `arguments` is a tuple. A `Global<T>` parameter takes `&buffer` or a view, a `GlobalMut<T>`
    /// takes `&mut buffer` or a mutable view, and any other takes a value of its own type.
    ///
    /// ```
    /// use warpsmith::{Gpu, Launch, Ptx};
    /// use warpsmith_std::prelude::*;
    ///
    /// #[kernel]
    /// fn count_from(first: u32, output: GlobalMut<u32>) {
    ///     output.write(thread::index_1d(), first + thread::thread_idx_x());
    /// }
    ///
    /// let gpu = Gpu::emulated(); // a GPU needs the PTX as well: see `include_ptx!`
    /// let mut output = gpu.zeros(3)?;
    /// // SAFETY: the kernel checks its index, and each thread writes an element of its own.
    /// unsafe { gpu.launch(&Ptx::NONE, count_from(), Launch::new(1, 3), (7, &mut output)) }?;
    /// assert_eq!(gpu.download(&output)?, [7, 8, 9]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    ///
    /// Arguments of the wrong number or type don't compile. Here the output is not mutable:
    ///
    /// ```compile_fail,E0277
    /// # use warpsmith::{Gpu, Launch, Ptx};
    /// # #[warpsmith_std::kernel]
    /// # fn count_from(first: u32, output: warpsmith_std::GlobalMut<u32>) {}
    /// # let gpu = Gpu::emulated();
    /// # let mut output = gpu.zeros::<u32>(3).unwrap();
    /// unsafe { gpu.launch(&Ptx::NONE, count_from(), Launch::new(1, 3), (7, &output)) };
    /// ```
    ///
    /// # Safety
    /// `ptx` was built from the kernel's crate. With these arguments and this grid, the kernel stays
    /// within its views, has no data race, and meets what an `unsafe` kernel asks.
    pub unsafe fn launch<P: Copy + Send + Sync + 'static>(
        &self,
        ptx: &'static Ptx,
        kernel: Kernel<P>,
        launch: Launch,
        arguments: impl Arguments<P>,
    ) -> Result<()> {
        // Waiting first keeps an earlier kernel's crash from being laid to this one.
        self.synchronize()?;
        // SAFETY: as the caller promises.
        unsafe { self.enqueue(ptx, kernel, launch, arguments) }?;
        self.synchronize()
    }

    /// Queues a kernel of `ptx`. On a GPU, a panic in it shows in a later call.
    ///
    /// ```
    /// # use warpsmith::{Gpu, Launch, Ptx};
    /// # use warpsmith_std::prelude::*;
    /// #[kernel]
    /// fn double(values: GlobalMut<u32>) {
    ///     values.write(thread::index_1d(), 2 * values.read(thread::index_1d()));
    /// }
    ///
    /// let gpu = Gpu::emulated();
    /// let mut values = gpu.upload(&[1, 2])?;
    /// for _ in 0..3 {
    ///     // SAFETY: the kernel checks its index, and each thread has an element of its own.
    ///     unsafe { gpu.enqueue(&Ptx::NONE, double(), Launch::new(1, 2), (&mut values,)) }?;
    /// }
    /// assert_eq!(gpu.download(&values)?, [8, 16]); // the only wait
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    ///
    /// # Safety
    /// As for [`Self::launch`].
    pub unsafe fn enqueue<P: Copy + Send + Sync + 'static, A: Arguments<P>>(
        &self,
        ptx: &'static Ptx,
        kernel: Kernel<P>,
        launch: Launch,
        arguments: A,
    ) -> Result<()> {
        let unlisted = || {
            Error::invalid("kernel", kernel.name(), "its `#[kernel]` does not list this instance")
        };
        let symbol = kernel.symbol().ok_or_else(unlisted)?;
        // SAFETY: the values go to the kernel alone, while the stream's order keeps their memory alive.
        let values = unsafe { arguments.lower(self, kernel.parameters()) }?;
        launch.check(kernel.bounds(), self.properties())?;
        let thread = kernel.on_cpu();
        let call = Call {
            ptx,
            symbol,
            launch,
            arguments: &A::addresses(&values),
            // SAFETY: only the emulator calls this, and the caller vouches for the kernel.
            on_cpu: &|| Box::new(move || unsafe { thread(values) }),
        };
        self.stream.run(|backend| match launch.is_empty() {
            true => Ok(()),
            // SAFETY: as the caller promises.
            false => unsafe { backend.launch(&call) },
        })
    }

    /// [`Self::enqueue`] for the library's own kernels.
    ///
    /// # Safety
    /// As for [`Self::launch`].
    pub(crate) unsafe fn run<P: Copy + Send + Sync + 'static>(
        &self,
        kernel: Kernel<P>,
        launch: Launch,
        arguments: impl Arguments<P>,
    ) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.enqueue(&PTX, kernel, launch, arguments) }
    }
}
