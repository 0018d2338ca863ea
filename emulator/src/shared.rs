//! A block's shared memory. Addresses count bytes from its start; dynamic memory comes first.
//!
//! Everything here panics outside a kernel.

use std::any::TypeId;
use std::collections::VecDeque;
use std::ops::Range;
use std::panic::Location;

use bytemuck::Pod;

use crate::block::Block;
use crate::shadow::{Action, Shadow};
use crate::{FaultKind, Launch, report};

/// CUDA's limit on a kernel's static arrays.
const MAX_STATIC_BYTES: usize = 48 << 10;

/// An asynchronous copy that has not landed.
struct Transfer {
    to: Range<usize>,
    data: [u8; 16],
    /// How many groups its thread has committed since it began.
    age: u32,
}

pub(crate) struct SharedMemory {
    bytes: Vec<u8>,
    limit: usize,
    arrays: Vec<(TypeId, u32)>,
    /// For each thread, oldest first.
    transfers: Vec<Vec<Transfer>>,
    /// The bulk copies that have not landed, oldest first: where each starts, and its bytes.
    bulk: VecDeque<(usize, Vec<u8>)>,
    pub shadow: Shadow,
}

impl SharedMemory {
    pub fn new(launch: &Launch, threads: usize) -> Self {
        let dynamic = launch.dynamic_shared_bytes as usize;
        Self {
            bytes: vec![0; dynamic],
            limit: (dynamic + MAX_STATIC_BYTES).min(launch.max_shared_bytes as usize),
            arrays: Vec::new(),
            transfers: (0..threads).map(|_| Vec::new()).collect(),
            bulk: VecDeque::new(),
            shadow: Shadow::new(dynamic, launch.block),
        }
    }

    pub fn clear(&mut self) {
        self.transfers.iter_mut().for_each(Vec::clear);
        self.bulk.clear();
        self.shadow.clear();
    }
}

/// Bytes of dynamic shared memory, which starts at address 0.
#[inline]
pub fn dynamic_bytes() -> u32 {
    Block::with(|block| block.launch.dynamic_shared_bytes)
}

/// The address of the static array called `name`, which gets its room at first use.
#[track_caller]
pub fn array(name: TypeId, size: usize, align: usize) -> u32 {
    let placed = Block::with(|Block { shared, .. }| {
        if let Some(&(_, address)) = shared.arrays.iter().find(|array| array.0 == name) {
            return Ok(address);
        }
        let start = shared.bytes.len().next_multiple_of(align);
        let (end, limit) = (start + size, shared.limit);
        if end > limit {
            return Err(format!("this array ends at byte {end}, and the block may have {limit}"));
        }
        shared.bytes.resize(end, 0);
        shared.shadow.grow(end);
        shared.arrays.push((name, start as u32));
        Ok(start as u32)
    });
    match placed {
        Ok(address) => address,
        Err(detail) => report(FaultKind::SharedMemoryFull, detail),
    }
}

/// Checks an access to `size` bytes, then lets `touch` make it.
#[inline]
#[track_caller]
fn access<R>(address: u32, size: usize, action: Action, touch: impl FnOnce(&mut [u8]) -> R) -> R {
    let (range, site) = (address as usize..address as usize + size, Location::caller());
    let outcome = Block::with(|Block { shared, running, .. }| {
        shared.shadow.record(range.clone(), *running, action, site)?;
        Ok(touch(&mut shared.bytes[range]))
    });
    match outcome {
        Ok(result) => result,
        Err((kind, detail)) => report(kind, detail),
    }
}

/// Reads a value.
#[inline]
#[track_caller]
pub fn read<T: Pod>(address: u32) -> T {
    access(address, size_of::<T>(), Action::Read, |bytes| bytemuck::pod_read_unaligned(bytes))
}

/// Reads a value as a unit beside the threads does: its writer must [`fence`], and then pass a barrier.
#[inline]
#[track_caller]
pub fn read_fenced<T: Pod>(address: u32) -> T {
    access(address, size_of::<T>(), Action::FencedRead, |bytes| bytemuck::pod_read_unaligned(bytes))
}

/// Readies the thread's writes so far for [`read_fenced`].
pub fn fence() {
    Block::with(|block| block.shared.shadow.fence(block.running));
}

/// Writes a value.
#[inline]
#[track_caller]
pub fn write<T: Pod>(address: u32, value: T) {
    let new = bytemuck::bytes_of(&value);
    access(address, new.len(), Action::Write, |bytes| bytes.copy_from_slice(new));
}

/// Replaces a value by `change` of it in one step, and returns the old one.
///
/// Set `reads` unless the old value is ignored, in which case it may be unwritten.
#[inline]
#[track_caller]
pub fn update<T: Pod>(address: u32, reads: bool, change: impl Fn(T) -> T) -> T {
    let action = if reads { Action::Atomic } else { Action::AtomicStore };
    access(address, size_of::<T>(), action, |bytes| {
        let old = bytemuck::pod_read_unaligned(bytes);
        bytes.copy_from_slice(bytemuck::bytes_of(&change(old)));
        old
    })
}

/// Begins to write `value`, of at most 16 bytes. Nothing may touch the place until it has landed.
#[track_caller]
pub fn begin_copy(address: u32, value: &[u8]) {
    access(address, value.len(), Action::BeginCopy, |_| ());
    let mut data = [0; 16];
    data[..value.len()].copy_from_slice(value);
    let to = address as usize..address as usize + value.len();
    Block::with(|block| block.shared.transfers[block.running].push(Transfer { to, data, age: 0 }));
}

/// Closes a group of the thread's copies.
pub fn commit_copies() {
    Block::with(|block| block.shared.transfers[block.running].iter_mut().for_each(|t| t.age += 1));
}

/// Lands the thread's committed copies, but for the newest `pending` groups.
pub fn wait_for_copies(pending: u32) {
    Block::with(|Block { shared, running, .. }| {
        for Transfer { to, data, .. } in
            shared.transfers[*running].extract_if(.., |t| t.age > pending)
        {
            shared.bytes[to.clone()].copy_from_slice(&data[..to.len()]);
            shared.shadow.land_copy(to);
        }
    });
}

/// Begins to write `data`, of any length. Nothing may touch the place until it has landed.
#[track_caller]
pub fn begin_bulk_copy(address: u32, data: Vec<u8>) {
    access(address, data.len(), Action::BeginCopy, |_| ());
    Block::with(|block| block.shared.bulk.push_back((address as usize, data)));
}

/// Lands the block's oldest bulk copy, as a write that the thread has made and [fenced](fence).
#[track_caller]
pub fn land_bulk_copy() {
    let landed = Block::with(|Block { shared, .. }| {
        let (start, data) = shared.bulk.pop_front()?;
        shared.bytes[start..start + data.len()].copy_from_slice(&data);
        shared.shadow.land_copy(start..start + data.len());
        Some(())
    });
    assert!(landed.is_some(), "no bulk copy is on its way, so a GPU would wait for ever");
    fence();
}
