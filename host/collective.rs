//! A warp's shuffles and a block's barriers, as calls on whole buffers.

pub use kernels::Votes;
use warpsmith_kernels::collective as kernels;
use warpsmith_std::kernel::MAX_THREADS;

use crate::error::check_len;
use crate::reduce::{Matrix, shipped};
use crate::{Buffer, Error, Gpu, Launch, Result, View, ViewMut};

/// The most runs that a barrier each counts. It takes one flag from a thread, so on an H100 2^16 runs of
/// 256 took 48 us that way.
const MAX_BARRIERS: usize = 1024;

impl Gpu {
    /// Replaces each element by the maximum of its group of 32, as a warp's butterfly leaves it.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let peaks = gpu.butterfly_max(&gpu.upload(&Vec::from_iter(0..34))?)?;
    /// assert_eq!(gpu.download(&peaks)?[30..], [31, 31, 33, 33]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn butterfly_max<'a>(&self, input: impl Into<View<'a, i32>>) -> Result<Buffer<i32>> {
        let input = input.into();
        self.produce(input.len(), |output| self.butterfly_max_into(input, output))
    }

    /// Queues [`Self::butterfly_max`].
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let mut peaks = gpu.zeros(3)?;
    /// gpu.butterfly_max_into(&gpu.upload(&[1, 7, 2])?, &mut peaks)?;
    /// assert_eq!(gpu.download(&peaks)?, [7; 3]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn butterfly_max_into<'a>(
        &self,
        input: impl Into<View<'a, i32>>,
        output: impl Into<ViewMut<'a, i32>>,
    ) -> Result<()> {
        let (input, output) = (input.into(), output.into());
        check_len("output", output.len(), input.len())?;
        let launch = Launch::covering(input.len(), kernels::THREADS);
        // SAFETY: the kernel checks its indices, and each thread writes an element of its own.
        unsafe { self.run(kernels::butterfly_max(), launch, (input, output)) }
    }

    /// Counts the nonzero `flags` in each run of `block` (1 to 1024), with the barrier's reductions.
    ///
    /// Above 1024 runs, a reduction of rows counts the whole ones instead, which keeps up with memory.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let votes = gpu.block_votes(&gpu.upload(&[1, 0, 1, 1, 1])?, 3)?;
    /// let votes = gpu.download(&votes)?;
    /// assert_eq!((votes[0].count, votes[0].any, votes[0].all), (2, 1, 0));
    /// assert_eq!((votes[1].count, votes[1].any, votes[1].all), (2, 1, 1));
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn block_votes<'a>(
        &self,
        flags: impl Into<View<'a, u8>>,
        block: u32,
    ) -> Result<Buffer<Votes>> {
        let flags = flags.into();
        self.produce(blocks(flags.len(), block)?, |votes| {
            self.block_votes_into(flags, block, votes)
        })
    }

    /// Queues [`Self::block_votes`].
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let mut votes = gpu.zeros(2)?;
    /// gpu.block_votes_into(&gpu.upload(&[1, 1, 0, 1])?, 2, &mut votes)?;
    /// assert!(gpu.download(&votes)?.iter().map(|votes| votes.count).eq([2, 1]));
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn block_votes_into<'a>(
        &self,
        flags: impl Into<View<'a, u8>>,
        block: u32,
        votes: impl Into<ViewMut<'a, Votes>>,
    ) -> Result<()> {
        let (mut flags, mut votes) = (flags.into(), votes.into());
        check_len("votes", votes.len(), blocks(flags.len(), block)?)?;
        if votes.len() > MAX_BARRIERS {
            // The reduction would refuse them under its own names.
            flags.check_owner("flags", self)?;
            votes.view().check_owner("votes", self)?;
            let (runs, len) = (flags.len() / block as usize, block as usize);
            let (matrix, whole) = (Matrix::strided(flags, runs, len, len)?, votes.split_at(runs)?);
            self.reduce_rows_into(&shipped(kernels::Ballots), matrix, whole.0)?;
            (flags, votes) = (flags.slice(runs * len..)?, whole.1);
        }
        // SAFETY: the kernel checks its indices, and each block writes an element of its own.
        unsafe { self.run(kernels::block_votes(), Launch::new(votes.len(), block), (flags, votes)) }
    }

    /// Reverses each run of `block` elements (1 to 1024), through shared memory and a plain barrier.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let reversed = gpu.block_reverse(&gpu.upload(&[1, 2, 3, 4, 5])?, 3)?;
    /// assert_eq!(gpu.download(&reversed)?, [3, 2, 1, 5, 4]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn block_reverse<'a>(
        &self,
        input: impl Into<View<'a, i32>>,
        block: u32,
    ) -> Result<Buffer<i32>> {
        let input = input.into();
        self.produce(input.len(), |output| self.block_reverse_into(input, block, output))
    }

    /// Queues [`Self::block_reverse`].
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let (input, mut output) = (gpu.upload(&[1, 2, 3])?, gpu.zeros(4)?);
    /// gpu.block_reverse_into(&input, 3, output.slice_mut(1..)?)?;
    /// assert_eq!(gpu.download(&output)?, [0, 3, 2, 1]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn block_reverse_into<'a>(
        &self,
        input: impl Into<View<'a, i32>>,
        block: u32,
        output: impl Into<ViewMut<'a, i32>>,
    ) -> Result<()> {
        let (input, output) = (input.into(), output.into());
        check_len("output", output.len(), input.len())?;
        let runs = blocks(input.len(), block)?;
        let at_once = kernels::TILE / block;
        let launch = Launch::new(runs.div_ceil(at_once as usize), kernels::THREADS);
        // SAFETY: the lengths agree, and the grid has no block past them.
        unsafe {
            self.run(kernels::block_reverse(), launch, (input, block, at_once * block, output))
        }
    }
}

fn blocks(len: usize, block: u32) -> Result<usize> {
    match block {
        1..=MAX_THREADS => Ok(len.div_ceil(block as usize)),
        _ => Err(Error::invalid(
            "block",
            block,
            format_args!("a block has 1 to {MAX_THREADS} threads"),
        )),
    }
}
