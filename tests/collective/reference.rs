//! The collective calls, on slices.

use warpsmith::Votes;

pub fn butterfly_max(values: &[i32]) -> Vec<i32> {
    let peak = |group: &[i32]| vec![*group.iter().max().unwrap(); group.len()];
    values.chunks(32).flat_map(peak).collect()
}

pub fn block_votes(flags: &[u8], block: u32) -> Vec<Votes> {
    let tally = |run: &[u8]| {
        let count = run.iter().filter(|&&flag| flag != 0).count();
        Votes { count: count as u32, any: (count > 0).into(), all: (count == run.len()).into() }
    };
    flags.chunks(block as usize).map(tally).collect()
}

pub fn block_reverse(values: &[i32], block: u32) -> Vec<i32> {
    values.chunks(block as usize).flat_map(|run| run.iter().rev()).copied().collect()
}
