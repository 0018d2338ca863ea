//! Printing from a kernel.

/// Prints to the host's standard output, like `std::print!`.
///
/// A GPU's output appears when the host next waits for it. Text of up to 255 bytes stays in one
/// piece when many threads print. It is for debugging: formatting is slow to compile, and makes the
/// context reserve 8 KB of stack for every thread that the GPU can hold.
#[macro_export]
macro_rules! print {
    ($($arguments:tt)*) => { $crate::__private::print(format_args!($($arguments)*)) };
}

/// [`print!`] and a newline.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # warpsmith_emulator::in_block(32, || {
/// if block::rank() == 0 {
///     warpsmith_std::println!("block {} has {} warps", grid::rank(), block::warps());
/// }
/// # });
/// ```
#[macro_export]
macro_rules! println {
    () => { $crate::print!("\n") };
    ($($arguments:tt)*) => { $crate::print!("{}\n", format_args!($($arguments)*)) };
}
