//! Carry chains over 32-bit limbs, least significant first.
//!
//! The carry flag does not survive from one `asm!` block to the next, so each chain is one block.
//! All are `const fn`: in a constant, the GPU's build takes the CPU twin too.

/// A `const fn` in its two forms.
macro_rules! const_twins {
    ($(#[$doc:meta])* $vis:vis fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty {
        gpu: $gpu:expr,
        cpu: $cpu:expr $(,)?
    }) => {
        $(#[$doc])*
        #[inline(always)]
        $vis const fn $name($($argument: $type),*) -> $result {
            #[inline(always)]
            const fn cpu($($argument: $type),*) -> $result {
                $cpu
            }
            #[cfg(target_arch = "nvptx64")]
            {
                #[inline(always)]
                fn gpu($($argument: $type),*) -> $result {
                    // SAFETY: the instructions only compute.
                    unsafe { $gpu }
                }
                core::intrinsics::const_eval_select(($($argument,)*), cpu, gpu)
            }
            #[cfg(not(target_arch = "nvptx64"))]
            cpu($($argument),*)
        }
    };
}

/// One `asm!` block, from instructions that are each listed with their result and operands.
#[cfg(target_arch = "nvptx64")]
macro_rules! chain {
    ($($opcode:expr => [$result:expr] = $($operand:expr),+;)*) => {
        core::arch::asm!(
            $(concat!($opcode, ".u32 {}", $(chain!(@slot $operand),)+ ";"),)*
            $(out(reg32) $result, $(in(reg32) $operand,)+)*
            options(pure, nomem, nostack),
        )
    };
    (@slot $operand:expr) => { ", {}" };
}

/// A chain of additions or subtractions: its result, and whether a carry or a borrow left it.
#[cfg(target_arch = "nvptx64")]
macro_rules! sums {
    ($opcode:literal, $a:ident, $b:ident, {$($before:tt)*} $first:literal, [$($i:literal)*]) => {{
        let mut result = $a;
        let carry: u32;
        chain! {
            $($before)*
            $first => [result[0]] = $a[0], $b[0];
            $(concat!($opcode, "c.cc") => [result[$i]] = $a[$i], $b[$i];)*
            concat!($opcode, "c") => [carry] = 0, 0;
        }
        (result, carry != 0)
    }};
}

/// The CPU's chain of additions or subtractions.
macro_rules! ripple {
    ($overflowing:ident, $a:ident, $b:ident, $carry:expr) => {{
        let (mut result, mut carry, mut i, len) = ($a, $carry, 0, $a.len());
        while i < len {
            let (limb, first) = $a[i].$overflowing($b[i]);
            let (limb, second) = limb.$overflowing(carry as u32);
            (result[i], carry) = (limb, first | second);
            i += 1;
        }
        (result, carry)
    }};
}

const_twins! {
    /// `a + b`, and the carry out.
    pub fn add(a: [u32; 8], b: [u32; 8]) -> ([u32; 8], bool) {
        gpu: sums!("add", a, b, {} "add.cc", [1 2 3 4 5 6 7]),
        cpu: ripple!(overflowing_add, a, b, false),
    }
}

const_twins! {
    /// `a - b`, and the borrow out.
    pub fn sub(a: [u32; 8], b: [u32; 8]) -> ([u32; 8], bool) {
        gpu: sums!("sub", a, b, {} "sub.cc", [1 2 3 4 5 6 7]),
        cpu: ripple!(overflowing_sub, a, b, false),
    }
}

const_twins! {
    /// `a + b + carry`, and the carry out.
    pub fn carrying_add(a: [u32; 8], b: [u32; 8], carry: bool) -> ([u32; 8], bool) {
        gpu: {
            let _flag: u32;
            sums!("add", a, b, { "add.cc" => [_flag] = u32::MAX, u32::from(carry); } "addc.cc", [1 2 3 4 5 6 7])
        },
        cpu: ripple!(overflowing_add, a, b, carry),
    }
}

const_twins! {
    /// `a - b - borrow`, and the borrow out.
    pub fn borrowing_sub(a: [u32; 8], b: [u32; 8], borrow: bool) -> ([u32; 8], bool) {
        gpu: {
            let _flag: u32;
            sums!("sub", a, b, { "sub.cc" => [_flag] = 0, u32::from(borrow); } "subc.cc", [1 2 3 4 5 6 7])
        },
        cpu: ripple!(overflowing_sub, a, b, borrow),
    }
}

const_twins! {
    /// `a + b` for 16 limbs, and the carry out.
    pub fn add_wide(a: [u32; 16], b: [u32; 16]) -> ([u32; 16], bool) {
        gpu: sums!("add", a, b, {} "add.cc", [1 2 3 4 5 6 7 8 9 10 11 12 13 14 15]),
        cpu: ripple!(overflowing_add, a, b, false),
    }
}

const_twins! {
    /// The high limb of the two, shifted left by `count % 32`. Written out, it can become a product.
    pub fn funnel_left(low: u32, high: u32, count: u32) -> u32 {
        gpu: llvm!("fshl.i32", (high => u32, low => u32, count => u32) -> u32),
        cpu: (((high as u64) << 32 | low as u64) << (count % 32) >> 32) as u32,
    }
}

const_twins! {
    /// The low limb of the two, shifted right by `count % 32`.
    pub fn funnel_right(low: u32, high: u32, count: u32) -> u32 {
        gpu: llvm!("fshr.i32", (high => u32, low => u32, count => u32) -> u32),
        cpu: (((high as u64) << 32 | low as u64) >> (count % 32)) as u32,
    }
}

const_twins! {
    /// `a * b`. If a factor is loop-invariant, LLVM would widen it first and multiply in 64 bits.
    pub fn wide_product(a: u32, b: u32) -> u64 {
        gpu: pure!("mul.wide.u32 {}, {}, {};", reg64, in(reg32) a, in(reg32) b),
        cpu: a as u64 * b as u64,
    }
}

const_twins! {
    /// The same with signs.
    pub fn signed_wide_product(a: i32, b: i32) -> i64 {
        gpu: pure!("mul.wide.s32 {}, {}, {};", reg64, in(reg32) a, in(reg32) b),
        cpu: a as i64 * b as i64,
    }
}

/// The CPU's multiply-add: adds `a * b + carry` to the two limbs at `at`, and gives the carry out.
#[inline(always)]
const fn add_product(sum: &mut [u32; 16], at: usize, a: u32, b: u32, carry: bool) -> bool {
    let pair = (sum[at + 1] as u64) << 32 | sum[at] as u64;
    let (pair, carry) = pair.overflowing_add(a as u64 * b as u64 + carry as u64);
    (sum[at], sum[at + 1]) = (pair as u32, (pair >> 32) as u32);
    carry
}

/// The CPU's chain of multiply-adds.
#[inline(always)]
const fn add_products(
    sum: &mut [u32; 16],
    at: usize,
    a: &[u32],
    b: u32,
    top: u32,
    mut carry: bool,
) -> u32 {
    let (mut i, len) = (0, a.len());
    while i < len {
        carry = add_product(sum, at + i, a[i], b, carry);
        i += 2;
    }
    top.wrapping_add(carry as u32)
}

/// A chain of multiply-adds into successive pairs of limbs. ptxas makes one `IMAD.WIDE` of each.
#[cfg(target_arch = "nvptx64")]
macro_rules! products {
    ($sum:ident[$at:expr], {$($before:tt)*} $first:literal, |$k:ident| $a:expr, $b:expr, [$($i:literal)*] {$($after:tt)*}) => {{
        let (a, b) = (|$k: usize| $a, |#[allow(unused)] $k: usize| $b);
        chain! {
            $($before)*
            $first => [$sum[$at]] = a(0), b(0), $sum[$at];
            "madc.hi.cc" => [$sum[$at + 1]] = a(0), b(0), $sum[$at + 1];
            $(
                "madc.lo.cc" => [$sum[$at + 2 * $i]] = a($i), b($i), $sum[$at + 2 * $i];
                "madc.hi.cc" => [$sum[$at + 2 * $i + 1]] = a($i), b($i), $sum[$at + 2 * $i + 1];
            )*
            $($after)*
        }
    }};
}

const_twins! {
    /// Adds `b` times every other limb of `a`, from the first, to `sum` from limb `at` on.
    ///
    /// `a` has at most eight limbs, and its length is a constant. Returns `top` plus the carry out.
    pub fn multiply_add(sum: &mut [u32; 16], at: usize, a: &[u32], b: u32, top: u32) -> u32 {
        gpu: {
            let mut top = top;
            macro_rules! pairs {
                ($more:tt) => {
                    products!(sum[at], {} "mad.lo.cc", |k| a[2 * k], b, $more { "addc" => [top] = top, 0; })
                };
            }
            match a.len() {
                0 => {}
                1 | 2 => pairs!([]),
                3 | 4 => pairs!([1]),
                5 | 6 => pairs!([1 2]),
                _ => pairs!([1 2 3]),
            }
            top
        },
        cpu: add_products(sum, at, a, b, top, false),
    }
}

const_twins! {
    /// [`multiply_add`] for seven or eight limbs of `a`, with the carry of `x[0] + x[1]` coming in.
    pub fn carrying_multiply_add(sum: &mut [u32; 16], at: usize, a: &[u32], b: u32, top: u32, x: [u32; 2]) -> u32 {
        gpu: {
            let (carried, _flag): (u32, u32);
            products!(sum[at], { "add.cc" => [_flag] = x[0], x[1]; } "madc.lo.cc", |k| a[2 * k], b, [1 2 3] {
                "addc" => [carried] = top, 0;
            });
            carried
        },
        cpu: add_products(sum, at, a, b, top, x[0].overflowing_add(x[1]).1),
    }
}

const_twins! {
    /// Adds the square of each limb of `a` to `sum`, at twice the limb's place.
    pub fn add_squares(sum: &mut [u32; 16], a: [u32; 8]) -> () {
        gpu: products!(sum[0], {} "mad.lo.cc", |k| a[k], a[k], [1 2 3 4 5 6 7] {}),
        cpu: {
            let (mut carry, mut i) = (false, 0);
            while i < 8 {
                carry = add_product(sum, 2 * i, a[i], a[i], carry);
                i += 1;
            }
        },
    }
}
