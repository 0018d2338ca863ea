//! Loads and stores under a predicate, which leave the code around them in one straight line.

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
            let wanted = ((i * usize::from(EACH)) as i32) < count;
            // SAFETY: the caller vouches for a wanted value.
            unsafe { load_masked::<T, W>(address, stride, u32::from(wanted) << i, i as u32) }
        }),
    }
}

/// An `$access` to `[a]` under predicate `p`: of value number `$i` of those that lie `$stride` elements
/// of `$t` apart from `$address`, if that bit of `$mask` is set.
///
/// Given a constant `$i`, that is one instruction each for the address and the test.
#[cfg(target_arch = "nvptx64")]
macro_rules! masked {
    ($t:ty, [$address:ident, $stride:ident, $mask:ident, $i:ident], $access:literal, $($operands:tt)*) => {
        core::arch::asm!(
            "{{.reg .pred p; .reg .b32 b; .reg .b64 a; and.b32 b, {mask}, {bit}; setp.ne.u32 p, b, 0;",
            "mul.wide.u32 a, {stride}, {bytes}; add.s64 a, a, {address};",
            concat!("@p ", $access, ";}}"),
            address = in(reg64) $address, stride = in(reg32) $stride, mask = in(reg32) $mask,
            bit = in(reg32) 1_u32 << $i, bytes = in(reg32) $i * size_of::<$t>() as u32, $($operands)*
        )
    };
}

/// The address of value number `i`, if that bit of `mask` is set.
#[cfg(not(target_arch = "nvptx64"))]
fn masked<T>(address: u64, stride: u32, mask: u32, i: u32) -> Option<u64> {
    let bytes = u64::from(i) * u64::from(stride) * size_of::<T>() as u64;
    (mask & 1 << i != 0).then(|| address.wrapping_add(bytes))
}

/// Value number `i` of those that lie `stride` elements apart from `address`, as in [`load_four`], if
/// that bit of `mask` is set. Otherwise it is zero.
///
/// # Safety
/// As for [`load_or_zero`], if it reads.
#[inline(always)]
#[track_caller]
pub unsafe fn load_masked<T: Pod, W: Pod>(address: u64, stride: u32, mask: u32, i: u32) -> W {
    twins! {
        gpu: {
            macro_rules! load {
                ($access:literal, $word:ty, $class:ident) => {{
                    let mut word: $word = 0;
                    masked!(T, [address, stride, mask, i], $access, word = inout($class) word, options(readonly, nostack));
                    core::mem::transmute_copy(&word)
                }};
            }
            match size_of::<T>() {
                2 => load!("ld.global.nc.u16 {word}, [a]", u32, reg32),
                4 => load!("ld.global.nc.b32 {word}, [a]", u32, reg32),
                _ => load!("ld.global.nc.b64 {word}, [a]", u64, reg64),
            }
        },
        cpu: {
            let mut word = W::zeroed();
            if let Some(address) = masked::<T>(address, stride, mask, i) {
                // SAFETY: the caller vouches for the address.
                let value: T = unsafe { warpsmith_emulator::global::read(address) };
                bytemuck::bytes_of_mut(&mut word)[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
            }
            word
        },
    }
}

/// The value that lies `offset` elements past `address`, as in [`load_four`], or zero if `barred` is not.
///
/// # Safety
/// As for [`load_or_zero`], if it reads.
#[inline(always)]
#[track_caller]
pub unsafe fn load_unless<T: Pod, W: Pod>(address: u64, offset: u32, barred: u32) -> W {
    twins! {
        gpu: {
            macro_rules! load {
                ($type:literal, $word:ty, $class:ident) => {{
                    let mut word: $word = 0;
                    core::arch::asm!(
                        concat!(
                            "{{.reg .pred p; .reg .b64 a; setp.eq.u32 p, {3}, 0; mul.wide.u32 a, {2}, {4};",
                            " add.s64 a, a, {1}; @p ld.global.nc", $type, " {0}, [a];}}"
                        ),
                        inout($class) word, in(reg64) address, in(reg32) offset, in(reg32) barred, const size_of::<T>(),
                        options(readonly, nostack),
                    );
                    core::mem::transmute_copy(&word)
                }};
            }
            match size_of::<T>() {
                2 => load!(".u16", u32, reg32),
                4 => load!(".b32", u32, reg32),
                _ => load!(".b64", u64, reg64),
            }
        },
        // SAFETY: the caller vouches for a value that is not barred.
        cpu: unsafe { load_masked::<T, W>(address, offset, u32::from(barred == 0) << 1, 1) },
    }
}

/// Writes `value` where [`load_masked`] would read.
///
/// # Safety
/// If it writes, the place lies in a view that may be written, and is a multiple of the size.
#[inline(always)]
#[track_caller]
pub unsafe fn store_masked<T: Pod>(address: u64, stride: u32, mask: u32, i: u32, value: T) {
    twins! {
        gpu: {
            macro_rules! store {
                ($access:literal, $word:ty, $class:ident) => {{
                    let word: $word = core::mem::transmute_copy(&value);
                    masked!(T, [address, stride, mask, i], $access, word = in($class) word, options(nostack))
                }};
            }
            match size_of::<T>() {
                2 => store!("st.global.b16 [a], {word}", u16, reg16),
                4 => store!("st.global.b32 [a], {word}", u32, reg32),
                _ => store!("st.global.b64 [a], {word}", u64, reg64),
            }
        },
        cpu: if let Some(address) = masked::<T>(address, stride, mask, i) {
            // SAFETY: the caller vouches for the address.
            unsafe { warpsmith_emulator::global::write(address, value) }
        },
    }
}
