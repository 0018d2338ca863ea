//! Loads under a predicate, which leave the code around them in one straight line.

use bytemuck::Pod;

/// The `T`, of 2, 4 or 8 bytes, at `address` in read-only global memory if `wanted`, or else zero.
///
/// # Safety
/// A `wanted` address lies in a view, and is a multiple of the size.
#[inline(always)]
#[track_caller]
pub unsafe fn load_or_zero<T: Pod>(address: u64, wanted: bool) -> T {
    twins! {
        gpu: {
            macro_rules! load {
                ($type:literal, $word:ty, $class:ident) => {{
                    let mut word: $word = 0;
                    core::arch::asm!(
                        concat!("{{.reg .pred p; setp.ne.u32 p, {2}, 0; @p ld.global.nc", $type, " {0}, [{1}];}}"),
                        inout($class) word, in(reg64) address, in(reg32) u32::from(wanted),
                        options(readonly, nostack),
                    );
                    core::mem::transmute_copy(&word)
                }};
            }
            match size_of::<T>() {
                2 => load!(".b16", u16, reg16),
                4 => load!(".b32", u32, reg32),
                _ => load!(".b64", u64, reg64),
            }
        },
        // SAFETY: the caller vouches for a wanted address.
        cpu: if wanted { unsafe { warpsmith_emulator::global::read(address) } } else { T::zeroed() },
    }
}

/// Values `FROM..FROM + 4` of those that lie `stride` elements apart from `address`, in read-only global
/// memory, each in the low bytes of a `W`. Those from number `count` on are zero, and unless `EACH`,
/// all count as number 0.
///
/// Left to itself, the compiler spends up to four instructions on each address. This takes one: the
/// assembler fuses a `mul.wide` and an `add`, though it splits a `mad.wide`.
///
/// # Safety
/// As for [`load_or_zero`], for the values that it reads.
#[inline(always)]
#[track_caller]
pub unsafe fn load_four<T: Pod, W: Pod, const FROM: usize, const EACH: bool>(
    address: u64,
    stride: u32,
    count: i32,
) -> [W; 4] {
    twins! {
        gpu: {
            macro_rules! load {
                ($type:literal, $word:ty, $class:ident: $($i:literal)*) => {{
                    let mut words: [$word; 4] = [0; 4];
                    core::arch::asm!(
                        concat!("{{.reg .pred p; .reg .b64 a;", $(
                            " setp.gt.s32 p, {count}, {each}*({from}+", $i, ");",
                            " mul.wide.u32 a, {stride}, {size}*({from}+", $i, "); add.s64 a, a, {address};",
                            " @p ld.global.nc", $type, " {", $i, "}, [a];",
                        )* "}}"),
                        $(inout($class) words[$i],)*
                        address = in(reg64) address, stride = in(reg32) stride, count = in(reg32) count,
                        from = const FROM, each = const EACH as u32, size = const size_of::<T>(),
                        options(readonly, nostack),
                    );
                    core::mem::transmute_copy(&words)
                }};
            }
            match size_of::<T>() {
                2 => load!(".u16", u32, reg32: 0 1 2 3),
                4 => load!(".b32", u32, reg32: 0 1 2 3),
                _ => load!(".b64", u64, reg64: 0 1 2 3),
            }
        },
        cpu: [FROM, FROM + 1, FROM + 2, FROM + 3].map(|i| {
            let address = address.wrapping_add((i * stride as usize * size_of::<T>()) as u64);
            // SAFETY: the caller vouches for a wanted address.
            let value: T = unsafe { load_or_zero(address, ((i * usize::from(EACH)) as i32) < count) };
            let mut word = W::zeroed();
            bytemuck::bytes_of_mut(&mut word)[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
            word
        }),
    }
}
