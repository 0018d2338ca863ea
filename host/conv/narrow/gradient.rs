//! The gradient of a whole filter, by teams of blocks.

use warpsmith_kernels::conv::Divisor;
use warpsmith_kernels::conv::narrow::patch::{Patch, Planes, Tiles};
use warpsmith_kernels::conv::narrow::shifted::{self, SIDE, STEP, shifted_gradient};
use warpsmith_kernels::conv::narrow::sums::{self, RUNGS, TERMS, column_gradient};
use warpsmith_kernels::conv::narrow::team::{Team, add_partials};
use warpsmith_kernels::conv::narrow::{MAX_THREADS, QUAD, is_bf16};
use warpsmith_kernels::conv::scalar::ladder::Ladders;
use warpsmith_std::{Global, GlobalMut, f16, warp};

use super::cost::{self, Work};
use super::patch;
use super::{MAX_WARPS, cuts, divisors, quickest, widths};
use crate::conv::scalar::{Direction, ladders};
use crate::conv::{Element, Shape, traffic};
use crate::device::Scratch;
use crate::{Gpu, Kernel, Launch, Result, View, ViewMut};

type Shifted = (Team, shifted::Jobs, Global<f16>, Global<f16>, GlobalMut<f32>);
type Columns<T> =
    (Ladders, Team, sums::Jobs, Global<T>, Global<T>, GlobalMut<<T as Element>::Accumulator>);

/// A kernel, and its own arguments.
#[derive(Clone, Copy, Debug)]
#[allow(clippy::large_enum_variant, reason = "a plan holds one")]
enum Way<T: Element> {
    Shifted(Kernel<Shifted>, shifted::Jobs),
    Columns(Kernel<Columns<T>>, Ladders, sums::Jobs),
}

/// The kernel for the gradient of a whole filter.
#[derive(Debug)]
pub struct Teams<T: Element> {
    way: Way<T>,
    team: Team,
    work: Work,
    /// What it should take on an H100 of the device's size.
    pub clocks: f64,
}

/// A block's work, before it is known how many share a job.
struct Block {
    tiles: Tiles,
    patches: [Patch; 2],
    teams: u32,
    warps: u32,
    /// As in [`Work`].
    resident: u32,
    /// The shared memory for a warp's sums.
    table_bytes: u32,
    /// A warp's instructions for each tile, and those that it spends once.
    instructions: [u32; 2],
    /// How many times its estimate it counts as.
    excess: f64,
}

impl<T: Element> Teams<T> {
    /// Each kernel that suits the type, for a shape that [`suits`](super::suits) takes.
    pub fn all(gpu: &Gpu, shape: &Shape) -> Vec<Self> {
        let columns =
            [(column_gradient::<T, 1, 7>(), [1, 7]), (column_gradient::<T, 4, 3>(), [4, 3])];
        let built = columns.into_iter().filter(|(kernel, _)| kernel.symbol().is_some());
        match size_of::<T>() {
            2 => Self::shifted(gpu, shape).into_iter().collect(),
            _ => built
                .filter_map(|(kernel, sizes)| Self::columns(gpu, shape, kernel, sizes))
                .collect(),
        }
    }

    fn shifted(gpu: &Gpu, shape: &Shape) -> Option<Self> {
        let stride = shape.stride[0] as u32;
        if stride > 2 || shape.stride[1] != shape.stride[0] || shape.dilation != [1; 2] {
            return None;
        }
        let window @ [r, s] = shape.window.map(|side| side as u32);
        let [top, left] = shape.padding.map(|[before, _]| before as i32);
        let kernels = [
            (shifted_gradient::<3, 2>(), [3, 2]),
            (shifted_gradient::<1, 4>(), [1, 4]),
            (shifted_gradient::<7, 4>(), [7, 4]),
        ];
        let is_row = shape.image[0] == 1 && shape.output()[0] == 1 && r * stride == 1 && top == 0;
        let (kernel, [rows, pairs]) = kernels.into_iter().find(|&(_, [rows, pairs])| {
            r <= rows && s <= 2 * pairs && (rows == 1 || !is_row) && (rows == 3 || stride == 1)
        })?;
        // A window may move against its patch, which then allows wider copies.
        let before = |skipped: u32| (QUAD + 1 - pairs + skipped) as i32 + left;
        let skipped =
            (0..=2 * pairs - s).min_by_key(|&it| 2 - before(it).trailing_zeros().min(2))?;

        let [channels, filters] =
            [shape.channels, shape.filters].map(|all| (all / shape.groups) as u32);
        let groups = (SIDE / channels.max(filters)).clamp(1, shape.groups as u32);
        let [across, down] = [channels, filters].map(|each| (groups * each).div_ceil(SIDE));
        let images = patch::planes(shape.batch, shape.channels, shape.image);
        let gradient = patch::planes(shape.batch, shape.filters, shape.output());
        // Depthwise, 3 by 3 on 14 columns took 16.5 us and the general kernel 13, which its estimate hides.
        let is_slight =
            channels * filters == 1 && rows == 3 && !gradient.width.is_multiple_of(QUAD);
        let (step, excess) = (STEP / stride, if is_slight { 1.4 } else { 1.0 });
        let planned = |[deep, height, steps]: [u32; 3]| {
            let size = match is_row {
                true => [height, gradient.width.div_ceil(height)],
                false => [gradient.height, gradient.width],
            };
            let (tiles, warps) = (patch::tiles(size, [deep, height, steps * step]), deep * steps);
            let patch = |planes: Planes, start, more, each: u32| {
                let planes = if is_row { patch::folded(planes, &tiles) } else { planes };
                patch::around::<T>(planes, &tiles, start, more, [SIDE.min(groups * each), warps])
            };
            let lines = ((height - 1) * stride + r) * (14 + 8 * pairs + rows * (2 + pairs));
            let block = Block {
                tiles,
                patches: [
                    patch(
                        images,
                        [top, before(skipped)],
                        [
                            (height - 1) * (stride - 1) + r - 1,
                            tiles.width * (stride - 1) + 2 * QUAD,
                        ],
                        channels,
                    ),
                    patch(gradient, [0; 2], [0; 2], filters),
                ],
                teams: (shape.groups as u32).div_ceil(groups) * across * down,
                warps,
                resident: match rows {
                    1 => 24,
                    3 => 20,
                    _ => 8,
                },
                table_bytes: rows * pairs * warp::SIZE * size_of::<[f32; 4]>() as u32,
                instructions: [60 + lines.max(6 * pairs * rows * height), 150 + 25 * rows * pairs],
                excess,
            };
            let jobs = shifted::Jobs {
                section: Divisor::new(across * down),
                across: Divisor::new(across),
                steps: Divisor::new(steps),
                channels: Divisor::new(channels),
                filters: Divisor::new(filters),
                groups,
                stride,
                window,
                margin: block.patches[0].before.wrapping_add_signed(QUAD as i32 - before(skipped)),
                skipped,
                is_bf16: is_bf16::<T>().into(),
            };
            Self::new(gpu, shape, Way::Shifted(kernel, jobs), &block)
        };
        let mut ways = Vec::new();
        for steps in cuts(gradient.width.div_ceil(step), MAX_WARPS) {
            for deep in cuts(gradient.batch, MAX_WARPS / steps) {
                let heights = cuts(
                    if is_row { gradient.width.div_ceil(steps * step) } else { gradient.height },
                    32,
                );
                ways.extend(heights.map(|height| [deep, height, steps]));
            }
        }
        quickest(ways.into_iter().filter_map(planned), |it| it.clocks)
    }

    fn columns(
        gpu: &Gpu,
        shape: &Shape,
        kernel: Kernel<Columns<T>>,
        [rows, side]: [u32; 2],
    ) -> Option<Self> {
        let ladders @ Ladders { y, x, chains, .. } =
            ladders::upright(shape, Direction::Forward, rows as usize);
        if x.dilation > 1 {
            return None;
        }
        let (down, across) = (ladders::pieces(&ladders, side as usize), x.taps.div_ceil(side));
        let (pieces, channels, bands) =
            (down * across, ladders.channels.get(), ladders.bands.get());
        let (last, before) = (
            ((down - 1) / chains.get() * side + 1) * chains.get() - 1,
            x.before.next_multiple_of(QUAD),
        );
        let [images, gradient] = patch::of_ladders(&ladders);
        let (rungs, sums) = (RUNGS as u32, rows * side * side);
        let ladder = 60
            + side * (rungs + side - 1)
            + rows * rungs
            + rungs * sums * size_of::<T>() as u32 / 4;
        // A block takes some channels of a band, or some bands of a group, or some groups.
        let planned = |([depth, set, groups], [deep, flights, width]): ([u32; 3], [u32; 3])| {
            let tiles =
                patch::tiles([gradient.height, gradient.width], [deep, flights * rungs, width]);
            let warps = pieces * depth * set * groups;
            let more = [
                (tiles.height - 1) * (y.stride - 1) + last * y.dilation + (side - 1) * y.stride,
                (tiles.width - 1) * (x.stride - 1) + across * side - 1 + before - x.before,
            ];
            let filters = (groups - 1) * ladders.rows.get() + set * rows;
            let block = Block {
                tiles,
                patches: [
                    patch::around::<T>(
                        images,
                        &tiles,
                        [y.before, before].map(|it| it as i32),
                        more,
                        [groups * depth, warps],
                    ),
                    patch::around::<T>(gradient, &tiles, [0; 2], [0; 2], [filters, warps]),
                ],
                teams: (ladders.groups * bands * channels * pieces).div_ceil(warps),
                warps,
                resident: 16,
                table_bytes: sums * TERMS * size_of::<T>() as u32,
                instructions: [
                    60 + (deep * flights * width).div_ceil(warp::SIZE) * ladder,
                    450 + sums,
                ],
                excess: 1.0,
            };
            let [pieces, across, columns, flights] =
                [pieces, across, width, flights].map(Divisor::new);
            let [pixels, factors] = [block.patches[0].pitch * y.stride, block.patches[1].pitch]
                .map(|pitch| patch::lines(pitch * size_of::<T>() as u32));
            let jobs =
                sums::Jobs { pieces, across, columns, flights, left: x.before, pixels, factors };
            Self::new(gpu, shape, Way::Columns(kernel, ladders, jobs), &block)
        };
        let (most, mut ways) = (MAX_WARPS / pieces, Vec::new());
        let mut sets: Vec<_> = divisors(channels, most).map(|depth| [depth, 1, 1]).collect();
        sets.extend(divisors(bands, most / channels).skip(1).map(|set| [channels, set, 1]));
        sets.extend(
            cuts(ladders.groups, most / channels / bands)
                .skip(1)
                .map(|groups| [channels, bands, groups]),
        );
        for width in widths(gradient.width, 128) {
            for flights in cuts(gradient.height.div_ceil(rungs), 256 / width) {
                for deep in cuts(gradient.batch, 256 / width / flights) {
                    ways.extend(sets.iter().map(|&set| (set, [deep, flights, width])));
                }
            }
        }
        quickest(ways.into_iter().filter_map(planned), |it| it.clocks)
    }

    /// Gives each team as many members as the GPU holds at once.
    fn new(gpu: &Gpu, shape: &Shape, way: Way<T>, block: &Block) -> Option<Self> {
        let Block { tiles, patches: [images, gradient], teams, warps, resident, .. } = *block;
        let count = u32::try_from(patch::count(&tiles, images.planes.batch))
            .ok()
            .filter(|&it| it < 1 << 30)?;
        let shared_bytes = (warps * block.table_bytes)
            .max(2 * (images.size() + gradient.size()) * size_of::<T>() as u32);
        let room = cost::room(warps, resident, shared_bytes) * gpu.properties().multiprocessors;
        let most = Scratch::TILE_BYTES / size_of::<T::Accumulator>() / shape.filter_len();
        let turns = count.div_ceil((room / teams).clamp(1, most as u32));
        let members = count.div_ceil(turns);
        let [each, once] = block.instructions.map(f64::from);
        let work = Work {
            blocks: members as usize * teams as usize,
            warps,
            shared_bytes,
            resident,
            instructions: once + f64::from(turns) * each,
            turns,
        };
        let [teams, members] = [teams, members].map(Divisor::new);
        let team = Team {
            tiles,
            images,
            gradient,
            teams,
            members,
            count,
            weights: shape.filter_len() as u32,
        };
        let (device, costs) = (
            gpu.properties(),
            if let Way::Shifted(..) = way { &cost::SHIFTED } else { &cost::COLUMN_SUMS },
        );
        let adding = cost::PARTIAL * f64::from(members.get() * team.weights)
            / f64::from(device.multiprocessors);
        let clocks = adding
            + block.excess
                * work.clocks(
                    gpu,
                    costs,
                    &[images, gradient],
                    traffic::convolving::<T>(device, shape),
                )?;
        Some(Self { way, team, work, clocks })
    }

    pub fn symbol(&self) -> Option<&'static str> {
        match self.way {
            Way::Shifted(kernel, _) => kernel.symbol(),
            Way::Columns(kernel, ..) => kernel.symbol(),
        }
    }

    /// Queues the gradient.
    ///
    /// # Safety
    /// The arrays fit the planned shape, and [`Gpu::reserve_tiles`] has run.
    pub unsafe fn run(
        &self,
        gpu: &Gpu,
        images: View<T>,
        gradient: View<T>,
        weights: ViewMut<T>,
    ) -> Result<()> {
        let Self { way, team, work: Work { blocks, warps, shared_bytes, .. }, .. } = *self;
        let at = |patch: Patch, array: View<T>| {
            patch::at::<T>(patch, patch.planes.batch, array.address(), warps)
        };
        let team =
            Team { images: at(team.images, images), gradient: at(team.gradient, gradient), ..team };
        let scratch = &mut *gpu.scratch();
        let mut partials = scratch
            .tiles
            .view_mut()
            .cast()?
            .slice(..(team.members.get() * team.weights) as usize)?;
        let launch = Launch::new(blocks, warps * warp::SIZE).shared_bytes(shared_bytes as usize);
        // A thread adds about four partial sums, but a block reads whole sectors.
        let shift = team.members.get().div_ceil(4).next_power_of_two().min(MAX_THREADS / 8).ilog2();
        let finishing = Launch::covering(weights.len() << shift, MAX_THREADS);
        // SAFETY: the caller vouches for the arrays, and the first kernel writes every partial sum.
        unsafe {
            match way {
                Way::Shifted(kernel, jobs) => gpu.run(
                    kernel,
                    launch,
                    (team, jobs, images.cast()?, gradient.cast()?, partials.view_mut().cast()?),
                ),
                Way::Columns(kernel, ladders, jobs) => {
                    gpu.run(kernel, launch, (ladders, team, jobs, images, gradient, &mut partials))
                }
            }?;
            gpu.run(add_partials::<T>(), finishing, (shift, partials.view(), weights))
        }
    }
}
