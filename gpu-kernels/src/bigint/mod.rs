//! 256-bit arithmetic over whole buffers, with one number in each thread.

pub mod field;
pub mod integer;
pub mod invert;
pub mod pow;
pub mod total;

use warpsmith_std::Parameter;
use warpsmith_std::prelude::*;

/// The most threads in a block of an element-wise kernel that memory limits.
///
/// On an H100, 2^24 divisions take 713 us with 512 and 723 with 128. Field products take 524 and 528.
pub const MAX_THREADS: u32 = 512;
/// Threads in a block of any other, and of a small launch.
pub const THREADS: u32 = 128;

/// One input of an element-wise kernel: a number for each element, or the same for all.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Operand {
    /// Empty for a scalar. It is only read, but may be the kernel's output.
    pub each: GlobalMut<U256>,
    /// The value wherever `each` has none.
    pub scalar: U256,
}

impl Operand {
    #[inline(always)]
    fn at(self, index: usize) -> U256 {
        self.each.get(index).unwrap_or(self.scalar)
    }
}

/// The inputs of an element-wise kernel. An operation reads as many as it needs.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Operands<const N: usize = 3>(pub [Operand; N]);

// SAFETY: it is `#[repr(C)]`, and made of parameters.
unsafe impl<const N: usize> Parameter for Operands<N> {}

impl Operands {
    /// Element `index` of the first `N`.
    #[inline(always)]
    fn at<const N: usize>(&self, index: usize) -> [U256; N] {
        let mut values = [U256::ZERO; N];
        unroll!(for i in 0..N => values[i] = self.0[i].at(index));
        values
    }
}
