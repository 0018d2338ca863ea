//! How planes are cut into tiles, and how a tile's pixels get to shared memory.

use warpsmith_std::prelude::*;
use warpsmith_std::{keep_rolled, opaque};

use crate::conv::{Divisor, Element};

/// The planes of a batch.
///
/// A plane of one long row is *folded*: it counts as several rows, each of which starts `skew` pixels later.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Planes {
    /// `N`.
    pub batch: u32,
    /// The planes of an image.
    pub channels: u32,
    /// The rows of a plane.
    pub height: u32,
    /// The pixels of a row.
    pub width: u32,
    /// The distance between rows. It is zero if they are folded.
    pub pitch: u32,
    /// As above. It is zero unless they are.
    pub skew: u32,
    /// The pixels of a plane.
    pub len: u32,
}

/// A pixel of any channel. Those before a plane wrap around.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub image: u32,
    pub y: u32,
    pub x: u32,
}

impl Planes {
    /// The column of `point` in its unfolded row.
    #[inline(always)]
    pub(super) fn column(&self, point: Point) -> u32 {
        point.x.wrapping_add(point.y.wrapping_mul(self.skew))
    }

    #[inline(always)]
    pub(super) fn holds(&self, point: Point) -> bool {
        (point.image < self.batch) & (point.y < self.height) & (self.column(point) < self.width)
    }

    /// A `[place, step, limit]`: the pixel `i` rows below `point` lies in the plane if `place + i * step` is below the limit.
    #[inline(always)]
    pub(super) fn descent(&self, point: Point) -> [u32; 3] {
        match self.skew {
            0 => [point.y, 1, if point.x < self.width { self.height } else { 0 }],
            skew => [self.column(point), skew, self.width],
        }
    }

    /// Where `point` lies in the array, if that holds it.
    #[inline(always)]
    pub(super) fn index(&self, point: Point, channel: u32) -> usize {
        let plane = point.image as usize * self.channels as usize + channel as usize;
        let pixel = point.y.wrapping_mul(self.pitch).wrapping_add(self.column(point));
        plane.wrapping_mul(self.len as usize).wrapping_add(pixel as i32 as usize)
    }
}

/// A batch's planes as tiles. A tile is the same rectangle of a few images.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Tiles {
    /// The tiles across a plane.
    pub across: Divisor,
    /// The tiles down it.
    pub down: Divisor,
    /// The images of a tile.
    pub images: u32,
    /// Its rows.
    pub height: u32,
    /// Its columns.
    pub width: u32,
}

impl Tiles {
    /// The first pixel of a `tile`.
    #[inline(always)]
    pub(super) fn corner(&self, tile: u32) -> Point {
        let (rest, across) = self.across.div_rem(tile);
        let (deep, down) = self.down.div_rem(rest);
        Point { image: deep * self.images, y: down * self.height, x: across * self.width }
    }
}

/// The pixels that a tile reads of one array, as shared memory holds them: by channel, image, line and column.
///
/// A thread copies the same few columns of every so many lines.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Patch {
    /// The array.
    pub planes: Planes,
    /// The channels.
    pub channels: u32,
    /// The images of a channel.
    pub images: Divisor,
    /// The lines of an image.
    pub lines: u32,
    /// The pixels of a line.
    pub pitch: u32,
    /// The distance between channels.
    pub spacing: u32,
    /// The lines above the tile. It wraps around if it is negative.
    pub above: u32,
    /// The columns before it, likewise.
    pub before: u32,
    /// The bytes of one copy: 2 to 16. No edge of a plane or of a line cuts a copy.
    pub bytes: u32,
    /// The copies of a line.
    pub copies: Divisor,
    /// The threads that share a column.
    pub crew: Divisor,
}

impl Patch {
    /// Where a `line` of an `image` starts, in the first channel.
    #[inline(always)]
    pub(super) fn line(&self, image: u32, line: u32) -> u32 {
        (image * self.lines + line) * self.pitch
    }

    /// The elements of all channels.
    #[inline(always)]
    #[must_use]
    pub fn size(&self) -> u32 {
        self.channels * self.spacing
    }

    /// Has the block begin to copy the channels from `first` on, with zeros for all but so many `real` ones.
    ///
    /// # Safety
    /// `array` fits the planes and has the real channels, and `room` fits the patch. Both are aligned for the copies.
    #[inline(always)]
    pub(super) unsafe fn stage<T: Element>(
        &self,
        room: Shared<T>,
        array: Global<T>,
        corner: Point,
        [first, real]: [u32; 2],
    ) {
        let (Self { planes, crew, .. }, size) = (self, size_of::<T>() as u32);
        let columns = self.channels * self.images.get() * crew.get() * self.copies.get();
        let mut index = thread::thread_idx_x();
        while index < columns {
            keep_rolled();
            let (rest, copy) = self.copies.div_rem(opaque(index));
            let (rest, line) = crew.div_rem(rest);
            let ((channel, image), column) =
                (self.images.div_rem(rest), copy * (self.bytes / size));
            let point = Point {
                image: corner.image + image,
                y: (corner.y + line).wrapping_sub(self.above),
                x: (corner.x + column).wrapping_sub(self.before),
            };
            let start = channel * self.spacing + self.line(image, 0);
            let (exists, [place, step, limit]) =
                ((channel < real) & (point.image < planes.batch), planes.descent(point));
            let walk = Walk {
                room: room.cast(),
                array: array.cast(),
                to: (start + line * self.pitch + column) * size,
                end: (start + self.line(1, 0)) * size,
                from: planes.index(point, first + channel).wrapping_mul(size as usize),
                place,
                limit: if exists { limit } else { 0 },
                steps: [self.pitch * size, (planes.pitch + planes.skew) * size, step]
                    .map(|it| it * crew.get()),
            };
            // SAFETY: it reads pixels that exist, and the caller vouches for the rest.
            unsafe {
                match self.bytes {
                    16 => walk.copy::<16>(),
                    2 if size == 2 => walk.copy_halves(),
                    4 if size < 8 => walk.copy::<4>(),
                    _ => walk.copy::<8>(),
                }
            }
            index += thread::block_dim_x();
        }
    }
}

/// One thread's copies down a column, counted in bytes. A pixel exists if its `place` is below the `limit`.
#[derive(Clone, Copy)]
struct Walk {
    room: Shared<u8>,
    array: Global<u8>,
    to: u32,
    end: u32,
    from: usize,
    place: u32,
    limit: u32,
    /// Those of `to`, `from` and `place`.
    steps: [u32; 3],
}

impl Walk {
    #[inline(always)]
    fn step(&mut self) {
        self.to += self.steps[0];
        self.from = self.from.wrapping_add(self.steps[1] as usize);
        self.place = self.place.wrapping_add(self.steps[2]);
    }

    /// # Safety
    /// Targets of `N` bytes are in bounds and aligned, and so are the sources that exist.
    #[inline(always)]
    unsafe fn copy<const N: usize>(mut self) {
        loop {
            keep_rolled();
            // SAFETY: as the caller promises.
            unsafe {
                match self.place < self.limit {
                    true => self.room.copy_async_unchecked::<N>(
                        self.to as usize,
                        self.array,
                        self.from,
                        true,
                    ),
                    false => self.room.write_vector_unchecked(self.to as usize, [0; N]),
                }
            }
            self.step();
            if self.to >= self.end {
                break;
            }
        }
    }

    /// Lone elements of 2 bytes have no asynchronous copy. Four are in flight at a time.
    ///
    /// # Safety
    /// As for [`Self::copy`].
    #[inline(always)]
    unsafe fn copy_halves(mut self) {
        // SAFETY: the room and the array hold such elements.
        let (room, array) = unsafe {
            let halves = Shared::<u16>::from_raw_parts(self.room.address(), self.room.len() / 2);
            (halves, Global::<u16>::from_raw_parts(self.array.address(), self.array.len() / 2))
        };
        loop {
            let mut copies = [(0, 0); 4];
            unroll!(for i in 0..4 => {
                let exists = (self.place < self.limit) & (self.to < self.end);
                // SAFETY: as the caller promises.
                copies[i] = (self.to, unsafe { array.read_or_zero(self.from / 2, exists) });
                self.step();
            });
            unroll!(for i in 0..4 => if i == 0 || copies[i].0 < self.end {
                // SAFETY: as above.
                unsafe { room.write_unchecked(copies[i].0 as usize / 2, copies[i].1) };
            });
            if self.to >= self.end {
                break;
            }
        }
    }
}

/// Has the block `stage` each of so many `turns` while it `works` on the one before. Both get the
/// turn, and a room of `len` elements. If a lone turn `is_staged` already, it only works.
///
/// # Safety
/// The block's shared memory has one such room, or two if there are several turns.
#[inline(always)]
pub(super) unsafe fn pipeline<T: Element>(
    [turns, len]: [u32; 2],
    is_staged: bool,
    stage: impl Fn(u32, Shared<T>),
    mut work: impl FnMut(u32, Shared<T>),
) {
    let room = |turn: u32| {
        let start = (turn % 2 * len) as usize;
        // SAFETY: as the caller promises.
        unsafe { memory::dynamic_shared::<T>().slice_unchecked(start..start + len as usize) }
    };
    let mut turn = u32::from(is_staged);
    loop {
        // LLVM would otherwise peel the first turn off, and with it a second copy of the staging.
        turn = opaque(turn);
        if turn < turns {
            stage(turn, room(turn));
        }
        memory::commit_copies();
        if turn > 0 {
            if !is_staged {
                memory::wait_for_copies::<1>();
                block::sync_threads();
            }
            work(turn - 1, room(turn - 1));
        }
        if turn == turns {
            break;
        }
        if turn > 0 {
            block::sync_threads();
        }
        turn += 1;
    }
}
