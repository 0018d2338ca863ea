//! The filter gradient by warpgroups that hold the windows: its instances, its cost, and its operands.

use warpsmith_kernels::conv::dense::flat::{FLATTEN_THREADS, Planes, flatten};
use warpsmith_kernels::conv::dense::held::{Layer, Sizes, held_gradient};
use warpsmith_kernels::conv::dense::precision::{Precision, Split, Tf32, UNIT};
use warpsmith_kernels::conv::dense::schedule::Schedule;
use warpsmith_kernels::conv::dense::sweep::{Sweep, Track};
use warpsmith_kernels::conv::narrow::is_bf16;
use warpsmith_kernels::conv::{Divisor, WideDivisor};
use warpsmith_std::mma::Row;
use warpsmith_std::{Global, GlobalMut};

use super::{cost, tiles};
use crate::conv::{Element, MAX_EXTENT, Options, traffic};
use crate::device::Scratch;
use crate::{Buffer, Gpu, Kernel, Launch, Result, View, ViewMut, f16};

type Parameters = (Layer, Schedule, Global<u8>, Global<u8>, GlobalMut<u8>, GlobalMut<u8>);

/// The clocks of a tile's first stages, before any is multiplied.
const RAMP: f64 = 3500.0;
/// What a stage of gathered rows adds under a window of one tap, where no two rows share a cache line.
/// A stride spreads each row over more of them.
const ONE_TAP: f64 = 800.0;
/// What copies of 8 bytes add to a stage.
const HALVES: f64 = 250.0;
/// Writing one byte of a tile's sums, and reading it again to join them.
const SUM_BYTE: f64 = 0.045;
const JOINED_BYTE: f64 = 0.02;

/// One instance, planned for a sweep.
#[derive(Clone, Copy, Debug)]
pub struct Held {
    kernel: Kernel<Parameters>,
    pub sizes: Sizes,
    pub schedule: Schedule,
    /// The lines of the gradient and of the images that are flattened first: all or none of each.
    flat: [u32; 2],
    /// Whether planes that are not flattened are copied 8 bytes at a time, and not 16.
    by_halves: bool,
    pub clocks: f64,
}

/// The instances for `T`, each with the clocks of a stage on an H100.
fn instances<T: Element>(options: Options) -> Vec<(Kernel<Parameters>, Sizes, f64)> {
    macro_rules! list {
        ($p:ty: $([$($size:literal),*] in $clocks:literal),*) => {
            vec![$((held_gradient::<$p, $($size),*>(), Sizes::of::<$p, $($size),*>(), $clocks)),*]
        };
    }
    if const { size_of::<T>() == 2 } {
        list!(f16: [2, 4, false] in 2050.0, [3, 2, false] in 2400.0, [3, 1, false] in 2000.0, [4, 1, false] in 2500.0, [1, 2, true] in 650.0)
    } else if const { size_of::<T>() == 8 } {
        vec![]
    } else if options.tf32 {
        list!(Tf32: [2, 4, false] in 1900.0)
    } else {
        list!(Split: [2, 2, false] in 2400.0)
    }
}

/// The lines of the gradient and of the images.
fn lines(sweep: &Sweep) -> [u32; 2] {
    [sweep.rows, sweep.channels].map(|lines| sweep.groups * lines.get())
}

/// The elements of a flat line, which is whole strips.
fn pitch(sweep: &Sweep) -> usize {
    sweep.positions.next_multiple_of(64)
}

/// Whether 32 bits hold the kernel's positions, planes, masks and terms.
fn is_within_reach(sweep @ Sweep { y, x, .. }: &Sweep) -> bool {
    let (batch, [filters, channels]) =
        (sweep.positions / sweep.plane.get(), lines(sweep).map(|it| it as usize));
    let pixels = batch * channels * (y.source_side * x.source_side) as usize;
    let last = |track: &Track| (track.positions.get() - 1) as usize * track.source.step as usize;
    sweep.positions.max(sweep.plane.get()) < 1 << 28
        && batch.max(2) * filters.max(channels) < 1 << 30
        && y.taps.get() + x.taps.get() <= u32::BITS
        && u32::try_from(pixels + last(y) * x.source_side as usize + last(x)).is_ok()
}

impl Held {
    /// The instance that should be the quickest, if any suits. It may count on arrays that are `aligned`.
    pub fn choose<T: Element>(
        gpu: &Gpu,
        sweep: &Sweep,
        options: Options,
        aligned: bool,
    ) -> Option<Self> {
        let device = gpu.properties();
        if device.compute_capability != (9, 0) || !is_within_reach(sweep) {
            return None;
        }
        let spread = sweep.x.source.step.min(4) * sweep.y.source.step.min(4);
        let scattering = ONE_TAP * f64::from(spread) / f64::from(sweep.taps.get());
        let planned = instances::<T>(options).into_iter().filter_map(|(kernel, sizes, stage)| {
            kernel.symbol().filter(|&symbol| options.kernel.is_none_or(|only| only == symbol))?;
            // `f32` is encoded as it is flattened.
            let is_whole =
                sizes.element == 2 && aligned && sweep.plane.get().is_multiple_of(UNIT / 2);
            let by_halves = is_whole && !sweep.plane.get().is_multiple_of(UNIT);
            let stage = stage
                + if sizes.pointwise { 0.0 } else { scattering }
                + if by_halves { HALVES } else { 0.0 };
            let has_pixels = tiles::has_pixels_in(sweep, 1);
            let [filters, channels] = lines(sweep);
            let flat = [
                filters * u32::from(!is_whole),
                channels * u32::from(sizes.pointwise && !(is_whole && has_pixels)),
            ];
            let (schedule, clocks) = schedule(gpu, sweep, sizes, stage)?;
            let held = Self { kernel, sizes, schedule, flat, by_halves, clocks };
            let suits = (!sizes.pointwise || sweep.taps.get() == 1)
                && sizes.shared_bytes(usize::MAX) <= device.max_shared_bytes as usize
                && held.room(sweep) <= options.workspace_limit() / size_of::<Row>();
            suits.then_some(held)
        });
        planned
            .map(|held| Self { clocks: held.with_traffic(gpu, sweep), ..held })
            .min_by(|a, b| a.clocks.total_cmp(&b.clocks))
    }

    /// The clocks of the product and of any flattening, given those of the stages.
    fn with_traffic(&self, gpu: &Gpu, sweep @ Sweep { y, x, .. }: &Sweep) -> f64 {
        let moving = |bytes: f64| traffic::moving::<u8>(gpu.properties(), bytes as usize);
        let line = (sweep.positions * self.sizes.element) as f64;
        let spread = f64::from(y.taps.get().min(y.source.step)) * f64::from(x.source.step.min(8));
        let given = [line * f64::from(lines(sweep)[0]), line * f64::from(lines(sweep)[1]) * spread];
        let [flattened, direct] = [true, false]
            .map(|is| (0..2).filter(|&i| (self.flat[i] > 0) == is).map(|i| given[i]).sum::<f64>());
        let room = (self.room(sweep) * size_of::<Row>()) as f64;
        let flattening = if room > 0.0 { cost::LAUNCH + moving(flattened + room) } else { 0.0 };
        flattening + traffic::overlap([cost::SLOWED * self.clocks, moving(direct + room)])
    }

    /// The rows of 16 bytes that the flat lines take.
    pub fn room(&self, sweep: &Sweep) -> usize {
        let line =
            (pitch(sweep) * self.sizes.element / size_of::<Row>()) << u32::from(self.sizes.split);
        self.flat.iter().map(|&lines| lines as usize * line).sum()
    }

    /// Whether it can read a gradient and images at these `addresses`.
    pub fn takes(&self, addresses: [u64; 2]) -> bool {
        let (copied, alignment) =
            ([true, self.sizes.pointwise], if self.by_halves { 8 } else { 16 });
        (0..2).all(|i| !copied[i] || self.flat[i] > 0 || addresses[i].is_multiple_of(alignment))
    }

    /// Queues the products of the gradient and the images, which are the `operands`.
    ///
    /// # Safety
    /// It was chosen for `T` and `sweep`, and [takes](Self::takes) the arrays. They fit the sweep, but that
    /// `weights` is not touched if blocks share every tile. `room` has the [rows](Self::room), and
    /// `partials` is the scratch for tiles.
    pub unsafe fn run<T: Element>(
        &self,
        gpu: &Gpu,
        sweep: &Sweep,
        operands: [View<T>; 2],
        room: &mut Buffer<Row>,
        [weights, partials]: [ViewMut<u8>; 2],
    ) -> Result<()> {
        let Self { kernel, sizes, schedule, flat, .. } = *self;
        // SAFETY: as the caller promises.
        unsafe {
            match (flat, sizes.element, sizes.split) {
                ([0, 0], ..) => Ok(()),
                (_, 2, _) => lay_flat::<f16, T>(gpu, sweep, flat, operands, room),
                (.., true) => lay_flat::<Split, T>(gpu, sweep, flat, operands, room),
                (.., false) => lay_flat::<Tf32, T>(gpu, sweep, flat, operands, room),
            }
        }?;
        let starts = [0, flat[0] as usize * pitch(sweep) / UNIT];
        let array = |i: usize| {
            if flat[i] > 0 { room.slice(starts[i]..)?.cast() } else { operands[i].cast() }
        };
        let planes = [0, 1].map(|i| {
            let plane = if flat[i] > 0 { pitch(sweep) } else { sweep.plane.get() };
            Planes { plane: Divisor::new(plane as u32), lines: lines(sweep)[i] }
        });
        let dilation = [sweep.y.reach, sweep.x.reach].map(Divisor::new);
        let layer = Layer {
            sweep: *sweep,
            planes,
            dilation,
            is_bf16: is_bf16::<T>().into(),
            by_halves: self.by_halves.into(),
        };
        let blocks = schedule.total.div_ceil(schedule.share.get());
        let stages = schedule.share.get().min(schedule.stages.get()) as usize;
        let launch = Launch::new(blocks, sizes.threads()).shared_bytes(sizes.shared_bytes(stages));
        // SAFETY: the caller vouches for the arrays, and a schedule keeps to the scratch.
        unsafe {
            gpu.run(kernel, launch, (layer, schedule, array(0)?, array(1)?, weights, partials))
        }
    }
}

/// Queues the flattening of so many `lines` of the `operands`, whose elements are as large as `P`'s.
///
/// # Safety
/// As for [`flatten`].
unsafe fn lay_flat<P: Precision, T: Element>(
    gpu: &Gpu,
    sweep: &Sweep,
    lines: [u32; 2],
    operands: [View<T>; 2],
    room: &mut Buffer<Row>,
) -> Result<()> {
    let units: usize = lines.iter().map(|&lines| (lines as usize).div_ceil(UNIT)).sum();
    let (plane, words) =
        (Divisor::new(sweep.plane.get() as u32), pitch(sweep) * size_of::<T>() / 4);
    let [gradient, images] = [operands[0].cast()?, operands[1].cast()?];
    let arguments =
        (*sweep, plane, WideDivisor::new(words), lines, gradient, images, room.view_mut().cast()?);
    // SAFETY: as the caller promises.
    unsafe { gpu.run(flatten::<P>(), Launch::covering(units * words, FLATTEN_THREADS), arguments) }
}

/// The quickest way to share out the product, and its clocks. There is none for 2^31 stages or more.
fn schedule(gpu: &Gpu, sweep: &Sweep, sizes: Sizes, stage: f64) -> Option<(Schedule, f64)> {
    let processors = gpu.properties().multiprocessors as usize;
    let (down, across) = (
        sweep.row_pitch.div_ceil(sizes.weights),
        (sweep.rows.get() as usize).div_ceil(sizes.filters),
    );
    let (tiles, stages) =
        (sweep.groups as usize * down * across, sweep.positions.max(1).div_ceil(sizes.depth()));
    if tiles.saturating_mul(2 * stages) > MAX_EXTENT {
        return None;
    }
    // Whole tiles, an even share for each block, or as many blocks in step to each tile as there is room for.
    let blocks = processors.min(Scratch::TILE_BYTES / (2 * sizes.sum_bytes()));
    let in_step = stages.div_ceil((blocks / tiles).max(1));
    let ways = [
        (stages, stages),
        ((tiles * stages).div_ceil(blocks), stages),
        (in_step, stages.next_multiple_of(in_step)),
    ];
    let timed = ways.into_iter().take(if tiles <= cost::MAX_JOINED { 3 } else { 1 }).map(
        |(share, stages)| {
            let waves = (tiles * stages).div_ceil(share).div_ceil(processors) as f64;
            let visits = waves
                * (share.div_ceil(stages) + usize::from(stages % share != 0 && share % stages != 0))
                    as f64;
            // Blocks of one warpgroup whose few stages leave room share a multiprocessor, and wait together.
            let together = if sizes.pointwise && stages <= 4 { waves.min(2.0) } else { 1.0 };
            let written = visits * sizes.sum_bytes() as f64;
            let join = if share % stages == 0 { 0.0 } else { cost::JOIN + JOINED_BYTE * written };
            (
                share,
                stages,
                cost::LAUNCH
                    + waves * share as f64 * stage
                    + visits * RAMP / together
                    + SUM_BYTE * written
                    + join,
            )
        },
    );
    let (share, stages, clocks) = timed.min_by(|a, b| a.2.total_cmp(&b.2))?;
    let total = (tiles * stages) as u32;
    let [down, across, stages, share] =
        [down, across, stages, share].map(|count| Divisor::new(count as u32));
    Some((Schedule { down, across, stages, share, total, turns: 0 }, clocks))
}
