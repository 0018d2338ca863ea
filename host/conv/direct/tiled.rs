//! A filter laid out for the tiled kernel, and that kernel's launch.

use warpsmith_kernels::conv::direct::{self as kernels, Chunk, Grid, Program, THREADS, Tiling};
use warpsmith_kernels::conv::{Divisor, fused};
use warpsmith_std::memory::VECTOR_BYTES;
use warpsmith_std::{Global, GlobalMut};

use super::cut::{Cut, Job, LANES, LINE_BYTES};
use super::program::{HostProgram, Pattern};
use crate::conv::{Csr, Element, Fused, Shape};
use crate::error::check_len;
use crate::{Argument, Buffer, Gpu, Kernel, Launch, Result, View, ViewMut};

type Parameters<T> = (Tiling, Program, Global<T>, fused::Fused<T>, GlobalMut<T>);

/// The instance that runs `cut`.
pub fn kernel<T: Element>(cut: &Cut) -> Kernel<Parameters<T>> {
    macro_rules! instance {
        ($i:literal, $v:literal: $(($x:literal, $f:literal))*) => {
            [$(kernels::direct_tiled::<T, $i, $v, $f, $x>),*][cut.instance()]()
        };
    }
    with_instances!(T, instance)
}

#[derive(Debug)]
pub struct Tiled {
    cut: Cut,
    segment_bytes: usize,
    words: Buffer<u32>,
    firsts: Buffer<Chunk>,
    places: Buffer<u32>,
}

impl Tiled {
    /// Shortens the chunks until the longest segment fits. `None` if even one channel's does not.
    pub fn new<T: Element>(gpu: &Gpu, cut: Cut, filter: &Csr<T>) -> Result<Option<Self>> {
        let pattern = Pattern {
            offsets: gpu.download(filter.offsets())?,
            columns: gpu.download(filter.columns())?,
        };
        for cut in std::iter::successors(Some(cut), |cut| cut.finer()) {
            let program = HostProgram::new(&cut, &pattern);
            let segment_bytes = program.longest_segment_bytes.next_multiple_of(LINE_BYTES);
            if cut.shared_bytes(segment_bytes) <= cut.most_shared_bytes {
                return Ok(Some(Self {
                    cut,
                    segment_bytes,
                    words: gpu.upload(&program.words)?,
                    firsts: gpu.upload(&program.firsts)?,
                    places: gpu.upload(&program.places)?,
                }));
            }
        }
        Ok(None)
    }

    pub fn set_weights<T: Element>(&mut self, gpu: &Gpu, values: View<T>) -> Result<()> {
        check_len("values", values.len(), self.places.len())?;
        let launch = Launch::covering(values.len(), THREADS);
        let arguments = (values, &self.places, self.words.view_mut().cast()?);
        // SAFETY: the program gave each value an entry of its own.
        unsafe { gpu.run(kernels::direct_weights::<T>(), launch, arguments) }
    }

    /// # Safety
    /// As for [`Direct::forward`](super::Direct::forward).
    pub unsafe fn forward<T: Element>(
        &self,
        gpu: &Gpu,
        shape: &Shape,
        images: View<T>,
        fused: Fused<T>,
        mut features: ViewMut<T>,
    ) -> Result<()> {
        let kernel = kernel::<T>(&self.cut);
        // A tile counts its outputs in 32 bits, from the start of its first image.
        let [inputs, outputs] = [images.len(), features.len()].map(|len| len / shape.batch);
        let most = (u32::MAX as usize / outputs).max(1);
        let spanned = (LANES * self.cut.depth).div_ceil(self.cut.job.reach.grid.plane.get()) + 1;
        let step = if spanned <= most { shape.batch } else { most };
        for first in (0..shape.batch).step_by(step) {
            let end = shape.batch.min(first + step);
            let (images, outputs) =
                (images.slice(first * inputs..end * inputs)?, first * outputs..end * outputs);
            let (tiling, launch) = self.launch(shape, end - first, images.address());
            let (fused, features) =
                (fused.part(outputs.clone())?, features.view_mut().slice(outputs)?);
            // SAFETY: the launch and the program come from one cut, and the caller vouches for the rest.
            unsafe { gpu.run(kernel, launch, (tiling, self, images, fused, features)) }?;
        }
        Ok(())
    }

    /// The launch for a `batch` of images that start at `address`.
    fn launch(&self, shape: &Shape, batch: usize, address: u64) -> (Tiling, Launch) {
        let (cut, Job { reach, format, .. }) = (&self.cut, &self.cut.job);
        let is_aligned = (address as usize).is_multiple_of(VECTOR_BYTES / format.cell_images);
        let copy_cells = if is_aligned && cut.is_packed() { format.vector_cells() } else { 1 };
        let (threads, copies) = (LANES * cut.warps(), cut.pitch() / copy_cells);
        // The rows of a share must all have one skew.
        let teams = (cut.copiers() / copies / (reach.skew + 1)).max(1) * (reach.skew + 1);
        let divisor = |size: usize| Divisor::new(size as u32);
        let tiling = Tiling {
            layout: shape.layout(),
            bands: divisor(cut.bands()),
            section_bands: divisor(cut.section_bands),
            span: divisor(cut.span()),
            pitch: divisor(cut.pitch()),
            section_channels: cut.section_channels() as u32,
            chunks: cut.chunks() as u32,
            lead: cut.lead() as u32,
            shares: (teams * copies) as u32,
            teams: teams as u32,
            copy_cells: copy_cells as u32,
            owners: cut.owners as u32,
            table_bytes: cut.table_bytes() as u32,
            segment_bytes: self.segment_bytes as u32,
            cell_bytes: (cut.chunk_channels() * cut.row_bytes()) as u32,
            parts: cut.parts as u32,
            copiers: cut.copiers() as u32,
            slots: cut.slots as u32,
            coupled: cut.coupled_slots() as u32,
            first_couple: (cut.warps() * cut.most_slots()) as u32,
            skew: reach.skew as u32,
            grid: Grid { images: batch.div_ceil(format.cell_images) as u32, ..reach.grid },
            image_outputs: shape.output_len() / shape.batch,
        };
        let launch =
            Launch::new(cut.job.tiles(batch, cut.depth).saturating_mul(cut.bands()), threads);
        (tiling, launch.shared_bytes(cut.shared_bytes(self.segment_bytes)))
    }
}

impl Argument<Program> for &Tiled {
    unsafe fn lower(self, gpu: &Gpu, name: &'static str) -> Result<Program> {
        // SAFETY: as the caller promises.
        unsafe {
            Ok(Program {
                words: self.words.view().lower(gpu, name)?,
                firsts: self.firsts.view().lower(gpu, name)?,
            })
        }
    }
}
