//! Loops that are certain to be unrolled.

/// A loop over `0..N` that is certain to be unrolled, so that arrays it indexes stay in registers.
///
/// `N` is a constant of at most 64. The body is a closure: `return` goes on to the next turn.
///
/// ```
/// let mut squares = [0; 4];
/// warpsmith_std::unroll!(for i in 0..4 => squares[i] = i * i);
/// assert_eq!(squares, [0, 1, 4, 9]);
/// ```
#[macro_export]
macro_rules! unroll {
    (for $index:pat in 0..$count:expr => $body:expr) => {
        $crate::__private::unrolled::<{ $count }>(
            #[inline(always)]
            |$index| $body,
        )
    };
}

/// Calls `body` for each of `0..N`.
#[inline(always)]
pub fn unrolled<const N: usize>(mut body: impl FnMut(usize)) {
    const { assert!(N <= 64, "`unroll!` takes at most 64 turns; nest two") };
    macro_rules! turns {
        ($($eights:literal)*) => { $(turns!($eights: 0 1 2 3 4 5 6 7);)* };
        ($eights:literal: $($ones:literal)*) => {$(
            if const { 8 * $eights + $ones < N } {
                body(const { 8 * $eights + $ones });
            }
        )*};
    }
    if const { crate::arch::EMULATED } {
        (0..N).for_each(body);
    } else {
        turns!(0 1 2 3 4 5 6 7);
    }
}
