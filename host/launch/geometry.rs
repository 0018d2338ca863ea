//! The size of a launch, and the limits on it.

use warpsmith_std::kernel::Bounds;

use crate::{Error, Properties, Result};

const MAX_GRID: [usize; 3] = [(1 << 31) - 1, 65_535, 65_535];
const MAX_BLOCK_DEPTH: usize = 64;

/// A size in one to three dimensions: a number, or an array of two or three.
pub trait Extent {
    /// The size along x, y and z.
    fn xyz(self) -> [usize; 3];
}

macro_rules! extents {
    ($($integer:ty),*) => {$(
        impl<const N: usize> Extent for [$integer; N] {
            fn xyz(self) -> [usize; 3] {
                const { assert!(matches!(N, 1..=3), "a launch has one to three dimensions") };
                // A negative size becomes one that is past every limit.
                [0, 1, 2].map(|axis| self.get(axis).map_or(1, |&size| size.try_into().unwrap_or(usize::MAX)))
            }
        }

        impl Extent for $integer {
            fn xyz(self) -> [usize; 3] {
                [self].xyz()
            }
        }
    )*};
}

extents!(usize, u32, i32);

/// The grid, the block and the dynamic shared memory of one launch.
///
/// ```
/// # use warpsmith::Launch;
/// let one_thread_each = Launch::covering(1000, 256);
/// let tiles = Launch::new([8, 4], [16, 16]).shared_bytes(4096);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Launch {
    pub(crate) grid: [usize; 3],
    pub(crate) block: [usize; 3],
    pub(crate) shared_bytes: usize,
}

impl Launch {
    /// A `grid` of blocks with `block` threads each. An empty grid launches nothing.
    pub fn new(grid: impl Extent, block: impl Extent) -> Self {
        Self { grid: grid.xyz(), block: block.xyz(), shared_bytes: 0 }
    }

    /// Enough blocks of `threads` to give each of `items` a thread.
    pub fn covering(items: usize, threads: u32) -> Self {
        Self::new(items.div_ceil(threads.max(1) as usize), threads)
    }

    /// Gives each block `bytes` of dynamic shared memory.
    pub fn shared_bytes(self, bytes: usize) -> Self {
        Self { shared_bytes: bytes, ..self }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.grid.contains(&0)
    }

    pub(super) fn check(&self, bounds: Bounds, device: &Properties) -> Result<()> {
        let Self { grid, block, shared_bytes } = *self;
        let (most, threads) =
            (bounds.max_threads as usize, block.into_iter().fold(1, usize::saturating_mul));
        let refuse = |name, value: [usize; 3], rule| {
            Err(Error::invalid(name, format_args!("{value:?}"), rule))
        };
        if bounds.exact && block != [most, 1, 1] {
            return refuse("block", block, format!("the kernel is compiled for [{most}, 1, 1]"));
        }
        if !(1..=most).contains(&threads) || block[2] > MAX_BLOCK_DEPTH {
            return refuse(
                "block",
                block,
                format!("the kernel takes 1 to {most} threads, at most {MAX_BLOCK_DEPTH} along z"),
            );
        }
        if grid.iter().zip(MAX_GRID).any(|(&blocks, limit)| blocks > limit) {
            return refuse("grid", grid, format!("the limit is {MAX_GRID:?}"));
        }
        if shared_bytes > device.max_shared_bytes as usize {
            let rule =
                format_args!("a block of {} can have {}", device.name, device.max_shared_bytes);
            return Err(Error::invalid("shared_bytes", shared_bytes, rule));
        }
        Ok(())
    }
}
