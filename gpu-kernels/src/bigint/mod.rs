//! 256-bit arithmetic over whole buffers, with one number in each thread.

pub mod integer;

use warpsmith_std::Parameter;
use warpsmith_std::prelude::*;

/// Threads in a block of an element-wise kernel.
pub const THREADS: u32 = 256;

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
pub struct Operands(pub [Operand; 3]);

// SAFETY: it is `#[repr(C)]`, and made of parameters.
unsafe impl Parameter for Operands {}

impl Operands {
    /// Element `index` of the first `N`.
    #[inline(always)]
    fn at<const N: usize>(&self, index: usize) -> [U256; N] {
        let mut values = [U256::ZERO; N];
        unroll!(for i in 0..N => values[i] = self.0[i].at(index));
        values
    }
}
