//! `Gpu`: one stream of work, on a CUDA device or on the emulator.

mod backend;
#[cfg(feature = "cuda")]
mod cuda;
mod emulated;
mod exclusive;
mod graph;
mod scratch;
mod stream;

use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt};

pub(crate) use backend::{Backend, Call, Place, copy_on_host};
pub use emulated::Emulation;
pub(crate) use exclusive::Exclusive;
pub use graph::Graph;
pub(crate) use scratch::Scratch;
pub(crate) use stream::Stream;

use crate::memory::Pool;
use crate::{Error, Result};

/// What a device offers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Properties {
    /// The device's name.
    pub name: String,
    /// Whether it is the emulator.
    pub emulated: bool,
    /// The compute capability, as major and minor. The emulator runs every kernel, and says 9.0.
    pub compute_capability: (u32, u32),
    /// The multiprocessors that launches are planned for.
    pub multiprocessors: u32,
    /// The most shared memory that one block can have, in bytes.
    pub max_shared_bytes: u32,
}

/// One stream of work on one device. Calls take effect in the order they are made.
///
/// Any thread may use it, and a clone is the same stream. A buffer belongs to the stream that made
/// it and is refused by any other, so no two calls can race on it.
///
/// ```
/// # let gpu = warpsmith::Gpu::from_env()?;
/// let x = gpu.upload(&[3.0_f32, 4.0])?;
/// let norm = std::thread::scope(|scope| scope.spawn(|| gpu.norm(&x)).join());
/// assert_eq!(norm.unwrap()?, 5.0);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone)]
pub struct Gpu {
    pub(crate) stream: Arc<Stream>,
    properties: Arc<Properties>,
    scratch: Arc<Exclusive<Scratch>>,
    /// For the results that calls wait for, which saves a copy after the kernel.
    trays: Arc<Pool>,
    /// For the pieces of large uploads and downloads.
    pub(crate) stages: Arc<Pool>,
}

impl Gpu {
    /// A new stream on CUDA device number `ordinal`, in its primary context. It never falls back.
    ///
    /// ```
    /// use warpsmith::{Error, Gpu};
    ///
    /// assert!(matches!(Gpu::new(1000), Err(Error::NoGpu { .. })));
    /// ```
    pub fn new(ordinal: u32) -> Result<Self> {
        #[cfg(feature = "cuda")]
        return Self::first_stream(Box::new(cuda::Cuda::open(ordinal)?));
        #[cfg(not(feature = "cuda"))]
        Err(Error::NoGpu { reason: format!("device {ordinal} needs warpsmith's `cuda` feature") })
    }

    /// The emulator, which runs the same kernels on the CPU and checks them as they run.
    ///
    /// ```
    /// assert!(warpsmith::Gpu::emulated().properties().emulated);
    /// ```
    #[must_use]
    pub fn emulated() -> Self {
        Self::emulated_with(Emulation::default())
    }

    /// The emulator, with a chosen schedule and size.
    ///
    /// ```
    /// # use warpsmith::{Emulation, Gpu};
    /// for seed in 0..3 {
    ///     let gpu = Gpu::emulated_with(Emulation { seed, ..Emulation::default() });
    ///     assert_eq!(gpu.norm(&gpu.upload(&[3.0_f32, 4.0])?)?, 5.0);
    /// }
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    #[must_use]
    pub fn emulated_with(emulation: Emulation) -> Self {
        let backend = Box::new(emulated::Emulated::new(emulation));
        Self::first_stream(backend).expect("the host has room for the scratch memory")
    }

    /// For tests and examples: device 0 if there is a GPU, and otherwise the emulator.
    ///
    /// `WARPSMITH_DEVICE=cuda` or `=emulator` forces the choice, and `WARPSMITH_SEED` sets the
    /// emulator's [seed](Emulation::seed).
    pub fn from_env() -> Result<Self> {
        let setting = |name| env::var_os(name).unwrap_or_default().to_string_lossy().into_owned();
        let emulator = || {
            let seed = match setting("WARPSMITH_SEED").as_str() {
                "" => 0,
                text => text.parse().map_err(|_| {
                    Error::invalid("WARPSMITH_SEED", text, "it must be a whole number")
                })?,
            };
            Ok(Self::emulated_with(Emulation { seed, ..Emulation::default() }))
        };
        match setting("WARPSMITH_DEVICE").as_str() {
            "cuda" => Self::new(0),
            "emulator" => emulator(),
            "" => match Self::new(0) {
                Err(Error::NoGpu { .. }) => emulator(),
                found => found,
            },
            other => {
                Err(Error::invalid("WARPSMITH_DEVICE", other, "it must be `cuda` or `emulator`"))
            }
        }
    }

    /// Another stream on the same device. Its work may overlap this one's, and it has its own buffers.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let other = gpu.new_stream()?;
    /// let mine = gpu.upload(&[1, 2])?;
    /// assert!(other.download(&mine).is_err());
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn new_stream(&self) -> Result<Self> {
        Self::on(self.stream.sibling()?, self.properties.clone())
    }

    /// The same stream, planning its launches as if the device had `count` multiprocessors.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let x = gpu.upload(&[0.1_f32; 10_000])?;
    /// assert_eq!(gpu.with_multiprocessors(1).sum(&x)?, gpu.sum(&x)?);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    #[must_use]
    pub fn with_multiprocessors(&self, count: u32) -> Self {
        let multiprocessors = count.clamp(1, 1024);
        let properties = Arc::new(Properties { multiprocessors, ..(*self.properties).clone() });
        Self { properties, ..self.clone() }
    }

    /// The same stream, choosing its kernels as if the device's compute capability were at most `most`.
    ///
    /// Some kernels of 9.0 run on no later device. So one that is limited to 9.0 plans for 8.9.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// assert_eq!(gpu.with_compute_capability((8, 0)).properties().compute_capability, (8, 0));
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    #[must_use]
    pub fn with_compute_capability(&self, most: (u32, u32)) -> Self {
        let own = self.properties.compute_capability;
        let compute_capability =
            if own > most && most == (9, 0) { (8, 9) } else { own.min(most).max((8, 0)) };
        let properties = Arc::new(Properties { compute_capability, ..(*self.properties).clone() });
        Self { properties, ..self.clone() }
    }

    /// The device's name and size.
    #[must_use]
    pub fn properties(&self) -> &Properties {
        &self.properties
    }

    /// Waits for all queued work.
    pub fn synchronize(&self) -> Result<()> {
        self.stream.run(|backend| backend.synchronize())
    }

    /// Waits for what `work` queues, and returns how long that took by the device's own clock.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let (source, mut target) = (gpu.zeros::<u8>(1 << 20)?, gpu.zeros(1 << 20)?);
    /// let elapsed = gpu.time(|| gpu.copy_into(&source, &mut target))?;
    /// println!("A megabyte took {elapsed:?}.");
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn time(&self, mut work: impl FnMut() -> Result<()>) -> Result<Duration> {
        self.stream.run(|backend| backend.time(&mut work))
    }

    fn first_stream(backend: Box<dyn Backend>) -> Result<Self> {
        let properties = Arc::new(backend.properties());
        Self::on(Stream::new(backend), properties)
    }

    fn on(stream: Stream, properties: Arc<Properties>) -> Result<Self> {
        let stream = Arc::new(stream);
        let scratch = Arc::new(Exclusive::new(&stream, Scratch::new(&stream)?));
        Ok(Self { stream, properties, scratch, trays: Arc::default(), stages: Arc::default() })
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Gpu").field(&self.properties.name).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_gpu_of_capability_9_0_passes_for_one() {
        let limited = |compute_capability, most| {
            let mut gpu = Gpu::emulated();
            Arc::make_mut(&mut gpu.properties).compute_capability = compute_capability;
            gpu.with_compute_capability(most).properties().compute_capability
        };
        assert_eq!(limited((9, 0), (9, 0)), (9, 0));
        assert_eq!(limited((8, 6), (9, 0)), (8, 6));
        assert_eq!(limited((12, 0), (10, 0)), (10, 0));
        assert_eq!(limited((12, 0), (9, 0)), (8, 9));
    }
}
