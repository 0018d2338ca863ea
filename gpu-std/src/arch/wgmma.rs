//! `wgmma`: products that four warps start together, from operands in shared memory.

#[cfg(not(target_arch = "nvptx64"))]
use warpsmith_emulator::{shared, thread};

/// What the words of both operands hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// An `f32`, whose low 13 bits are ignored.
    Tf32,
    /// Two `f16`.
    F16,
    /// Two `bf16`.
    Bf16,
}

/// `asm!` that changes all `sums`, 32, 56 or 64, which its text lists between `before` and `after`.
#[cfg(target_arch = "nvptx64")]
macro_rules! on_sums {
    (32 $($all:tt)*) => { on_sums!(@more [] $($all)*) };
    (56 $($all:tt)*) => {
        on_sums!(@more [32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55] $($all)*)
    };
    (64 $($all:tt)*) => {
        on_sums!(@more [32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63] $($all)*)
    };
    ($sums:ident, $($rest:tt)*) => {
        match $sums.len() {
            32 => { on_sums!(32 $sums, $($rest)*); }
            _ => { on_sums!(64 $sums, $($rest)*); }
        }
    };
    (@more [$($more:literal)*] $sums:ident, $before:expr, $after:expr $(, $($operands:tt)+)?) => {
        on_sums!(@list $sums, $before, $after, [$($($operands)+,)?]
            1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 $($more)*)
    };
    (@list $sums:ident, $before:expr, $after:expr, [$($operands:tt)*] $($i:literal)*) => {
        convergent!(
            concat!($before, "{{{0}", $(",{", $i, "}",)* "}}", $after),
            inout(reg32) $sums[0], $(inout(reg32) $sums[$i],)* $($operands)*
            options(nostack),
        )
    };
}

/// Names two planes of 16-byte rows: the one at `address`, and the one `pitch` rows on.
#[inline(always)]
pub fn descriptor(address: u32, pitch: u32) -> [u32; 2] {
    // The fields count 16 bytes. Eight rows are a core matrix, and the next follows at once.
    [(address >> 4 & 0x3FFF) + (pitch << 16), 8]
}

/// The second word of a descriptor whose rows are in swizzled strips of 128 bytes, 8 to a core matrix.
pub const SWIZZLED: u32 = 1 << 30 | 64;

/// Orders the thread's writes to shared memory before the tensor cores' reads.
#[inline(always)]
pub fn fence_operands() {
    twins! {
        gpu: core::arch::asm!("fence.proxy.async.shared::cta;", options(nostack)),
        cpu: shared::fence(),
    }
}

/// Orders the thread's use of `sums` before the products that follow.
#[inline(always)]
#[track_caller]
pub fn open(sums: &mut [f32]) {
    twins! {
        gpu: on_sums!(sums, "wgmma.fence.sync.aligned; // ", ""),
        cpu: {
            meet("warpgroup::begin");
            // Products may follow others that are still under way.
            thread::deliver(sums);
        },
    }
}

/// Starts `sums = a * b`, plus the old sums if it must `keep` them. `A` and `B` say which are transposed.
/// There are 56 or 64 sums, and twice as many columns.
///
/// # Safety
/// As for [`begin`](crate::warpgroup::begin), between [`open`] and [`commit`].
#[inline(always)]
#[track_caller]
pub unsafe fn start<const A: bool, const B: bool>(
    format: Format,
    a: [u32; 2],
    b: [u32; 2],
    keep: bool,
    sums: &mut [f32],
) {
    twins! {
        gpu: {
            macro_rules! start {
                ($len:tt, $columns:literal, $shape:literal, $transposes:literal $(, $($more:tt)*)?) => {{
                    on_sums!(
                        $len sums,
                        concat!("{{.reg .pred p; setp.ne.u32 p, {keep}, 0; wgmma.mma_async.sync.aligned.m64n", $columns, $shape, " "),
                        concat!(", {a}, {b}, p, 1, 1", $transposes, ";}}"),
                        a = in(reg64) bytemuck::cast::<_, u64>(a), b = in(reg64) bytemuck::cast::<_, u64>(b),
                        keep = in(reg32) u32::from(keep) $(, $($more)*)?
                    );
                }};
                ($len:tt, $columns:literal) => {
                    match format {
                        Format::Tf32 => start!($len, $columns, "k8.f32.tf32.tf32", ""),
                        Format::F16 => start!($len, $columns, "k16.f32.f16.f16", ", {ta}, {tb}", ta = const A as u32, tb = const B as u32),
                        Format::Bf16 => start!($len, $columns, "k16.f32.bf16.bf16", ", {ta}, {tb}", ta = const A as u32, tb = const B as u32),
                    }
                };
            }
            if sums.len() == 56 { start!(56, 112) } else { start!(64, 128) }
        },
        cpu: {
            let row = rank() % 128 / 32 * 16 + rank() % 32 / 4;
            emulate(format, [line(format, (a, A), row), line(format, (a, A), row + 8)], (b, B), keep, sums);
        },
    }
}

/// [`start`] for a left operand in registers, and twice as many columns as there are `sums`.
///
/// # Safety
/// As for [`begin_held`](crate::warpgroup::begin_held), between [`open`] and [`commit`].
#[inline(always)]
#[track_caller]
pub unsafe fn start_held(format: Format, a: [u32; 4], b: [u32; 2], keep: bool, sums: &mut [f32]) {
    twins! {
        gpu: {
            macro_rules! start {
                ($len:tt, $columns:literal, $shape:literal, $transpose:literal) => {{
                    on_sums!(
                        $len sums,
                        concat!("{{.reg .pred p; setp.ne.u32 p, {keep}, 0; wgmma.mma_async.sync.aligned.m64n", $columns, $shape, " "),
                        concat!(", {{{a0},{a1},{a2},{a3}}}, {b}, p, 1, 1", $transpose, ";}}"),
                        a0 = in(reg32) a[0], a1 = in(reg32) a[1], a2 = in(reg32) a[2], a3 = in(reg32) a[3],
                        b = in(reg64) bytemuck::cast::<_, u64>(b), keep = in(reg32) u32::from(keep)
                    );
                }};
                ($len:tt, $columns:literal) => {
                    match format {
                        Format::Tf32 => start!($len, $columns, "k8.f32.tf32.tf32", ""),
                        Format::F16 => start!($len, $columns, "k16.f32.f16.f16", ", 0"),
                        Format::Bf16 => start!($len, $columns, "k16.f32.bf16.bf16", ", 0"),
                    }
                };
            }
            match sums.len() {
                32 => start!(32, 64),
                _ => start!(64, 128),
            }
        },
        cpu: {
            let rows = thread::exchange("warpgroup::begin", a, |lanes, lane| {
                let word = |half: usize, k: usize| lanes[lane / 4 * 4 + k % 4][half + k / 4 * 2];
                [0, 1].map(|half| values(format, core::array::from_fn(|k| word(half, k))))
            });
            emulate(format, rows, (b, false), keep, sums);
        },
    }
}

/// Has the compiler work out a held operand here, and so free the registers that it was made from.
#[inline(always)]
pub fn settle(_a: [u32; 4]) {
    twins! {
        gpu: core::arch::asm!(
            "// {} {} {} {}",
            in(reg32) _a[0], in(reg32) _a[1], in(reg32) _a[2], in(reg32) _a[3], options(nostack),
        ),
        cpu: (),
    }
}

/// Makes one group of the products that have started. The emulator then hides their sums.
#[inline(always)]
pub fn commit(_sums: &mut [f32]) {
    twins! {
        gpu: { convergent!("wgmma.commit_group.sync.aligned;", options(nostack)); },
        cpu: thread::withhold(_sums),
    }
}

/// Waits for all products that the warp has begun, if any. The whole warpgroup calls it.
///
/// It takes the `sums` that they add to, which keeps the compiler from reading those any sooner.
#[inline(always)]
#[track_caller]
pub fn wait(sums: &mut [f32]) {
    twins! {
        gpu: on_sums!(sums, "wgmma.wait_group.sync.aligned 0; // ", ""),
        cpu: {
            meet("warpgroup::wait");
            thread::deliver(sums);
        },
    }
}

/// Finds a lane that stays away.
#[cfg(not(target_arch = "nvptx64"))]
#[track_caller]
fn meet(name: &'static str) {
    thread::exchange(name, 0_u8, |_, _| ());
}

#[cfg(not(target_arch = "nvptx64"))]
fn rank() -> u32 {
    let ([x, y, z], [width, height, _]) = (thread::thread_idx(), thread::block_dim());
    x + width * (y + height * z)
}

/// Multiplies the lane's two `rows`. The warp reads each column once, and its lanes then show them to one another.
#[cfg(not(target_arch = "nvptx64"))]
#[track_caller]
fn emulate(
    format: Format,
    rows: [[f32; 16]; 2],
    b: ([u32; 2], bool),
    keep: bool,
    sums: &mut [f32],
) {
    let last = 2 * sums.len() as u32 - 1;
    for (quarter, sums) in (0..).zip(sums.chunks_mut(16)) {
        thread::exchange(
            "warpgroup::begin",
            line(format, b, last.min(32 * quarter + rank() % 32)),
            |columns, lane| {
                for (i, sum) in sums.iter_mut().enumerate() {
                    let (row, column) =
                        (&rows[i / 2 % 2], &columns[i / 4 * 8 + lane % 4 * 2 + i % 2]);
                    *sum = super::mma::dot(if keep { *sum } else { 0.0 }, row, column);
                }
            },
        );
    }
}

/// The values in line `index` of the operand with this descriptor, which may be `transposed`.
#[cfg(not(target_arch = "nvptx64"))]
#[track_caller]
fn line(format: Format, ([word, rest], transposed): ([u32; 2], bool), index: u32) -> [f32; 16] {
    let (first, pitch, swizzled) = (word & 0xFFFF, word >> 16, rest == SWIZZLED);
    let address =
        |row: u32| 16 * ((first + row) ^ if swizzled { (first + row) >> 3 & 7 } else { 0 });
    let words: [u32; 8] = if transposed {
        let row = |depth: u32| match swizzled {
            true => index / 64 * pitch + depth * 8 + index / 8 % 8,
            false => depth / 8 * pitch + index / 8 * 8 + depth % 8,
        };
        let element = |depth| shared::read_fenced(address(row(depth as u32)) + index % 8 * 2);
        bytemuck::cast::<[u16; 16], _>(core::array::from_fn(element))
    } else {
        let rows = if swizzled { [8 * index, 8 * index + 1] } else { [index, pitch + index] };
        bytemuck::cast::<[[u32; 4]; 2], _>(rows.map(|row| shared::read_fenced(address(row))))
    };
    values(format, words)
}

#[cfg(not(target_arch = "nvptx64"))]
fn values(format: Format, words: [u32; 8]) -> [f32; 16] {
    bytemuck::cast(words.map(|word| super::mma::values(format, word)))
}
