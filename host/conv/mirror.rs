//! The data gradient as a forward pass, so that it has the sparse methods.
//!
//! Filters and channels swap roles, and the window turns around. Under a stride, taps a period apart
//! reach the same *phase* of the pixels. Each phase of each channel is then a filter of its own, and
//! their outputs are interleaved: as they are written if that is simple, or else by a second kernel. No
//! product is with an inserted zero.

use warpsmith_kernels::conv::interleave::{ABSENT, PLANES, THREADS, interleave};
use warpsmith_kernels::conv::{Axis, WideDivisor};

use super::direct::Estimate;
use super::scalar::pick;
use super::{Csr, Element, Geometry, Method, Operand, Options, Plan, Shape, traffic};
use crate::device::Exclusive;
use crate::{Buffer, Error, Gpu, Launch, Result, View, ViewMut};

/// The clocks of interleaving a single image: 2 us on an H100.
const LAUNCH: f64 = 4000.0;
/// A channel's phases may have this many outputs, beyond sixteen times the layer's own planes.
const SPARE_OUTPUTS: usize = 1 << 14;

/// The vertical or the horizontal part of a [`Mirror`].
#[derive(Clone, Copy)]
struct Side(Axis);

impl Side {
    fn phases(self) -> usize {
        self.0.period.min(self.0.taps.get()) as usize
    }

    /// The pixel that `tap` of output 0 reads: whole strides, and the rest.
    fn pixel(self, tap: usize) -> (isize, usize) {
        let pixel = (tap * self.0.dilation.get() as usize) as isize - self.0.before as isize;
        let stride = self.0.stride.get() as isize;
        (pixel.div_euclid(stride), pixel.rem_euclid(stride) as usize)
    }

    /// The phase that `tap` reaches. If every pixel has one, they are in the order of their pixels.
    fn phase(self, tap: usize) -> usize {
        if self.phases() == self.0.stride.get() as usize {
            self.pixel(tap).1
        } else {
            tap % self.phases()
        }
    }

    /// Whether phases of so many `outputs` take turns at the pixels, with none of either left over.
    fn is_woven(self, outputs: usize) -> bool {
        let [stride, pixels] = [self.0.stride, self.0.input].map(|size| size.get() as usize);
        self.phases() == stride
            && stride * outputs == pixels
            && (0..stride).all(|tap| self.turn(tap).1 == 0)
    }

    /// The whole strides of the last tap's pixel. They are negative if that is padding.
    fn reach(self) -> isize {
        self.pixel(self.0.taps.get() as usize - 1).0
    }

    /// What `tap` becomes in the mirrored window, and the outputs before its phase's first pixel.
    fn turn(self, tap: usize) -> (usize, usize) {
        let (lag, dilation) = (self.reach().abs_diff(self.pixel(tap).0), self.dilation());
        (lag / dilation, lag % dilation + self.reach().min(0).unsigned_abs())
    }

    fn window(self) -> usize {
        self.turn(0).0 + 1
    }

    fn dilation(self) -> usize {
        self.0.output_period as usize
    }

    /// Enough for an output at every pixel of every phase.
    fn padding(self) -> [usize; 2] {
        let lead = (0..self.phases()).map(|phase| self.turn(phase).1).fold(0, usize::max);
        let outputs = lead + self.0.input.get().div_ceil(self.0.stride.get()) as usize;
        let (padded, before) =
            (outputs + (self.window() - 1) * self.dilation(), self.reach().max(0) as usize);
        [before, padded.saturating_sub(before + self.0.output.get() as usize)]
    }

    /// Where each pixel is, if phases and the outputs of each lie those distances apart.
    fn places(self, phase_pitch: usize, output_pitch: usize) -> Vec<u64> {
        let mut places = vec![ABSENT; self.0.input.get() as usize];
        for tap in 0..self.phases() {
            let own = places.iter_mut().skip(self.pixel(tap).1);
            for (place, output) in own.step_by(self.0.stride.get() as usize).zip(self.turn(tap).1..)
            {
                *place = (self.phase(tap) * phase_pitch + output * output_pitch) as u64;
            }
        }
        places
    }
}

/// The convolution that takes the output's gradient to the phases of the images' gradient.
pub(super) struct Mirror {
    layer: Shape,
    sides: [Side; 2],
    shape: Shape,
}

impl Mirror {
    /// It is refused if it would pass the limits of a [`Shape`], or be out of all proportion to the layer.
    pub fn new(layer: &Shape) -> Result<Self> {
        let (sides @ [y, x], [p, q]) =
            ([layer.layout().y, layer.layout().x].map(Side), layer.output());
        let filters = [layer.channels * y.phases() * x.phases(), y.window(), x.window()];
        let geometry = Geometry::new([layer.batch, layer.filters, p, q], filters)
            .dilation(sides.map(Side::dilation))
            .padding_per_side(sides.map(Side::padding))
            .groups(layer.groups);
        // Padding or dilation far past the image gives outputs that no pixel takes.
        let plane = |[height, width]: [usize; 2]| height * width;
        let most = SPARE_OUTPUTS + 16 * (plane(layer.image) + p * q);
        let is_in_proportion =
            |shape: &Shape| y.phases() * x.phases() * plane(shape.output()) <= most;
        let rule = "a sparse data gradient needs one that stays small when it is mirrored";
        let shape = geometry.check().ok().filter(is_in_proportion);
        let shape = shape.ok_or_else(|| Error::invalid("shape", "too large", rule))?;
        Ok(Self { layer: *layer, sides, shape })
    }

    /// The `options` with which its plan writes the images' pixels as they lie in memory, if there are any.
    fn in_order(&self, options: Options) -> Option<Options> {
        let (Self { layer, sides: [y, x], shape }, [p, q]) = (self, self.shape.output());
        if layer.stride == [1; 2] {
            return (shape.output() == layer.image).then_some(options);
        }
        // With a longer stride across, a sector would be written in pieces that are far apart in time.
        let weaves = options.method == Some(Method::Direct) && layer.stride[1] <= 2;
        let mut woven = options;
        woven.weave = Some(layer.stride);
        (weaves && y.is_woven(p) && x.is_woven(q)).then_some(woven)
    }

    /// What the direct method should take with so many `entries`, interleaving included.
    pub fn clocks<T: Element>(&self, gpu: &Gpu, entries: usize) -> f64 {
        let (device, moved) = (gpu.properties(), self.shape.output_len() + self.layer.input_len());
        let (options, interleaving) = match self.in_order(Options::new().method(Method::Direct)) {
            Some(options) => (options, 0.0),
            None => (Options::new(), traffic::moving::<T>(device, moved) + LAUNCH),
        };
        Estimate::with::<T>(device, &self.shape, entries, options).clocks + interleaving
    }

    /// The row and column in its filter of the layer's weight at row `k` and `column`.
    fn entry(&self, (k, column): (usize, usize)) -> (u32, u32) {
        let (Self { layer, sides: [y, x], shape }, [r, s]) = (self, self.layer.window);
        let [filters, channels] = [layer.filters, layer.channels].map(|all| all / layer.groups);
        let (channel, r, s) =
            (k / filters * channels + column / (r * s), column / s % r, column % s);
        let row = (channel * y.phases() + y.phase(r)) * x.phases() + x.phase(s);
        let column = (k % filters * shape.window[0] + y.turn(r).0) * shape.window[1] + x.turn(s).0;
        (row as u32, column as u32)
    }

    /// Plans it with `options`. `entries` has the row and column of each of the layer's `values`.
    pub fn prepare<T: Element>(
        &self,
        gpu: &Gpu,
        entries: &[(usize, usize)],
        values: View<T>,
        options: Options,
    ) -> Result<Mirrored<T>> {
        let mut moved: Vec<_> =
            entries.iter().map(|&entry| self.entry(entry)).zip(0_u64..).collect();
        moved.sort_unstable();
        let start = |row| moved.partition_point(|&((own, _), _)| (own as usize) < row) as u64;
        let offsets: Vec<_> = (0..=self.shape.filters).map(start).collect();
        let (columns, order): (Vec<_>, Vec<_>) =
            moved.iter().map(|&((_, column), entry)| (column, entry)).unzip();
        let (offsets, columns, order) =
            (gpu.upload(&offsets)?, gpu.upload(&columns)?, gpu.upload(&order)?);
        // SAFETY: `order` permutes the entries.
        let values =
            gpu.produce(order.len(), |moved| unsafe { pick(gpu, order.view(), values, moved) })?;
        let filter: Csr<T> = gpu.csr(self.shape.filter_size(), &offsets, &columns, &values)?;
        let in_order = self.in_order(options);
        let is_needed = in_order.is_none() && self.layer.batch > 0 && !entries.is_empty();
        let phases = is_needed.then(|| self.phases(gpu)).transpose()?;
        Ok(Mirrored {
            plan: gpu.conv2d_with(&self.shape, &filter, in_order.unwrap_or(options))?,
            order,
            values,
            phases,
        })
    }

    fn phases<T: Element>(&self, gpu: &Gpu) -> Result<Phases<T>> {
        let ([y, x], [p, q]) = (self.sides, self.shape.output());
        Ok(Phases {
            room: Exclusive::new(&gpu.stream, gpu.zeros(self.shape.output_len())?),
            rows: gpu.upload(&y.places(x.phases() * p * q, q))?,
            columns: gpu.upload(&x.places(p * q, 1))?,
        })
    }
}

/// A [`Mirror`] that is ready to launch.
#[derive(Debug)]
pub(super) struct Mirrored<T: Element> {
    plan: Plan<T>,
    /// Entry `i` of its filter is the layer's `order[i]`.
    order: Buffer<u64>,
    values: Buffer<T>,
    phases: Option<Phases<T>>,
}

/// Room for the plan's outputs, and where each row and column of a channel's pixels is in it.
#[derive(Debug)]
struct Phases<T: Element> {
    room: Exclusive<Buffer<T>>,
    rows: Buffer<u64>,
    columns: Buffer<u64>,
}

impl<T: Element> Mirrored<T> {
    pub fn method(&self) -> Method {
        self.plan.method()
    }

    /// Queues a change of the weights.
    ///
    /// # Safety
    /// There is one of `values` for each entry of the layer's filter.
    pub unsafe fn set_weights(&mut self, gpu: &Gpu, values: View<T>) -> Result<()> {
        // SAFETY: `order` permutes the entries.
        unsafe { pick(gpu, self.order.view(), values, self.values.view_mut()) }?;
        self.plan.update_values(&self.values)
    }

    /// Queues the gradient of the images.
    ///
    /// # Safety
    /// `of_images` fits the layer. Neither it nor the filter is empty.
    pub unsafe fn run(&self, gpu: &Gpu, gradient: Operand<T>, of_images: ViewMut<T>) -> Result<()> {
        let Some(Phases { room, rows, columns }) = &self.phases else {
            return self.plan.forward(gradient, of_images);
        };
        let (room, pixels) = (&mut *room.lock(), rows.len() * columns.len());
        self.plan.forward(gradient, &mut *room)?;
        let planes = of_images.len() / pixels;
        let launch = Launch::covering(planes.div_ceil(PLANES) * pixels, THREADS);
        let [pixels, width] = [pixels, columns.len()].map(WideDivisor::new);
        let (pitch, source, target) = (room.len() / planes, room.view().cast()?, of_images.cast()?);
        let arguments = (planes, pixels, width, pitch, rows, columns, source, target);
        // SAFETY: the tables have the images' sides, and the room has the phases of each plane.
        unsafe { gpu.run(interleave::<T::Bits>(), launch, arguments) }
    }
}
