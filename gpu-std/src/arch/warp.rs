//! Shuffles, votes and `redux.sync`.

#[cfg(not(target_arch = "nvptx64"))]
use warpsmith_emulator::thread::{exchange, warp_barrier};

/// The lanes that take part. Those past the end of a block count as having left, and aren't awaited.
#[cfg(target_arch = "nvptx64")]
const ALL: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub enum Shuffle {
    Index,
    Up,
    Down,
    Xor,
}

#[derive(Clone, Copy)]
pub enum Redux {
    Add,
    MinSigned,
    MaxSigned,
    MinUnsigned,
    MaxUnsigned,
    And,
    Or,
    Xor,
}

#[inline(always)]
#[track_caller]
pub fn sync() {
    twins! {
        gpu: llvm!("nvvm.bar.warp.sync", (ALL => u32)),
        cpu: warp_barrier("sync_warp"),
    }
}

/// For `Xor`, `operand` is below `width`.
#[inline(always)]
#[track_caller]
pub fn shuffle(mode: Shuffle, word: u32, operand: u32, width: u32) -> u32 {
    twins! {
        gpu: {
            // The bits of a lane's number that name its group, and where in the group to stop.
            let group = (32 - width) << 8;
            macro_rules! shfl {
                ($mode:literal, $stop:expr) => {
                    llvm!(
                        concat!("nvvm.shfl.sync.", $mode, ".i32"),
                        (ALL => u32, word => u32, operand => u32, group | $stop => u32) -> u32
                    )
                };
            }
            match mode {
                Shuffle::Index => shfl!("idx", 31),
                Shuffle::Up => shfl!("up", 0),
                Shuffle::Down => shfl!("down", 31),
                Shuffle::Xor => shfl!("bfly", 31),
            }
        },
        cpu: {
            let name = ["shuffle", "shuffle_up", "shuffle_down", "shuffle_xor"][mode as usize];
            let (operand, width) = (operand as usize % 32, width as usize);
            exchange(name, word, |words, lane| {
                let place = lane % width;
                let source = match mode {
                    Shuffle::Index => lane - place + operand % width,
                    Shuffle::Up if operand <= place => lane - operand,
                    Shuffle::Down if place + operand < width => lane + operand,
                    Shuffle::Xor => lane ^ operand,
                    Shuffle::Up | Shuffle::Down => lane,
                };
                // A lane that does not exist gives a NaN, which a test will notice.
                words.get(source).copied().unwrap_or(0x7FFF_DEAD)
            })
        },
    }
}

#[inline(always)]
#[track_caller]
pub fn ballot(predicate: bool) -> u32 {
    twins! {
        gpu: llvm!("nvvm.vote.ballot.sync", (ALL => u32, predicate => bool) -> u32),
        cpu: exchange("ballot", u32::from(predicate), |bits, _| {
            bits.iter().rfold(0, |mask, bit| mask << 1 | bit)
        }),
    }
}

#[inline(always)]
#[track_caller]
pub fn any(predicate: bool) -> bool {
    twins! {
        gpu: llvm!("nvvm.vote.any.sync", (ALL => u32, predicate => bool) -> bool),
        cpu: exchange("any", u8::from(predicate), |votes, _| votes.contains(&1)),
    }
}

#[inline(always)]
#[track_caller]
pub fn all(predicate: bool) -> bool {
    twins! {
        gpu: llvm!("nvvm.vote.all.sync", (ALL => u32, predicate => bool) -> bool),
        cpu: exchange("all", u8::from(predicate), |votes, _| !votes.contains(&0)),
    }
}

#[inline(always)]
#[track_caller]
pub fn redux(operation: Redux, word: u32) -> u32 {
    macro_rules! each {
        ($($variant:ident $name:literal $combine:expr;)*) => {
            match operation {$(
                Redux::$variant => twins! {
                    gpu: llvm!(concat!("nvvm.redux.sync.", $name), (word => u32, ALL => u32) -> u32),
                    cpu: exchange(concat!("redux.", $name), word, |words, _| {
                        words[1..].iter().copied().fold(words[0], $combine)
                    }),
                },
            )*}
        };
    }
    each! {
        Add "add" u32::wrapping_add;
        MinSigned "min" |a, b| (a as i32).min(b as i32) as u32;
        MaxSigned "max" |a, b| (a as i32).max(b as i32) as u32;
        MinUnsigned "umin" u32::min;
        MaxUnsigned "umax" u32::max;
        And "and" |a, b| a & b;
        Or "or" |a, b| a | b;
        Xor "xor" |a, b| a ^ b;
    }
}
