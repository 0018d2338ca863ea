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

/// Defines a chain of eight additions or subtractions, without and with a carry coming in.
macro_rules! sums {
    ($($plain:ident $carrying:ident: $opcode:literal $overflowing:ident $edge:expr;)*) => {$(
        sums!(@limbs $plain $carrying $opcode $overflowing $edge; 1 2 3 4 5 6 7);
    )*};
    (@limbs $plain:ident $carrying:ident $opcode:literal $overflowing:ident $edge:expr; $($i:literal)*) => {
        const_twins! {
            /// The result, and whether a carry or a borrow left it.
            pub fn $plain(a: [u32; 8], b: [u32; 8]) -> ([u32; 8], bool) {
                gpu: {
                    let mut r = [0; 8];
                    let out: u32;
                    chain! {
                        concat!($opcode, ".cc") => [r[0]] = a[0], b[0];
                        $(concat!($opcode, "c.cc") => [r[$i]] = a[$i], b[$i];)*
                        concat!($opcode, "c") => [out] = 0, 0;
                    }
                    (r, out != 0)
                },
                cpu: $carrying(a, b, false),
            }
        }

        const_twins! {
            /// The same, with a carry or a borrow coming in.
            pub fn $carrying(a: [u32; 8], b: [u32; 8], carry: bool) -> ([u32; 8], bool) {
                gpu: {
                    let mut r = [0; 8];
                    let out: u32;
                    // The first instruction sets the flag: MAX + 1 carries, and 0 - 1 borrows.
                    let _flag: u32;
                    chain! {
                        concat!($opcode, ".cc") => [_flag] = $edge, u32::from(carry);
                        concat!($opcode, "c.cc") => [r[0]] = a[0], b[0];
                        $(concat!($opcode, "c.cc") => [r[$i]] = a[$i], b[$i];)*
                        concat!($opcode, "c") => [out] = 0, 0;
                    }
                    (r, out != 0)
                },
                cpu: {
                    let (mut r, mut carry, mut i) = (a, carry, 0);
                    while i < 8 {
                        let (limb, first) = a[i].$overflowing(b[i]);
                        let (limb, second) = limb.$overflowing(carry as u32);
                        (r[i], carry) = (limb, first | second);
                        i += 1;
                    }
                    (r, carry)
                },
            }
        }
    };
}

sums! {
    add carrying_add: "add" overflowing_add u32::MAX;
    sub borrowing_sub: "sub" overflowing_sub 0;
}
