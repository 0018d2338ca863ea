//! Pieces of work from every family. Each draws new inputs, makes five calls or more, and checks the results.

use fastrand::Rng;
use parking_lot::Mutex;
use warpsmith::bigint::{Bn254Fr, Field, Fp};
use warpsmith::conv::{Backward, Geometry, Method, Operand, Options, Plan, Shape};
use warpsmith::reduce::{Matrix, Segments};
use warpsmith::{Buffer, Gpu, Graph, Pod, Result, U256};

use crate::conv::{self, HostCsr};
use crate::{bigint, collective};

pub type Job = fn(&Site, &mut Rng) -> Result<()>;

pub const JOBS: [Job; 12] = [
    Site::collectives,
    Site::wholes,
    Site::lines,
    Site::segments,
    Site::lists,
    Site::numbers,
    Site::conversions,
    Site::forward,
    Site::backward,
    Site::replay,
    Site::transfers,
    Site::own_stream,
];

/// A stream, and what its jobs share.
pub struct Site {
    pub gpu: Gpu,
    /// The elements in the longest input of a reduction.
    scale: usize,
    offsets: [usize; 5],
    segments: Segments,
    shape: Shape,
    filter: HostCsr<f64>,
    plans: Vec<Plan<f64>>,
    backward: Vec<Backward<f64>>,
    /// A pass of the plan that lowers, and its images and features.
    recorded: Mutex<(Graph, Buffer<f64>, Buffer<f64>)>,
}

/// Small whole numbers, so that their sums are exact in any order.
fn integers(rng: &mut Rng, len: usize) -> Vec<f64> {
    (0..len).map(|_| rng.i16(..).into()).collect()
}

fn poisoned<T: Pod>(gpu: &Gpu, len: usize) -> Result<Buffer<T>> {
    let mut buffer = gpu.zeros(len)?;
    buffer.view_mut().fill_bytes(0xFF)?;
    Ok(buffer)
}

impl Site {
    /// Prepares a new stream on the device of `gpu`.
    pub fn new(gpu: &Gpu, scale: usize) -> Result<Self> {
        let (gpu, offsets) = (gpu.new_stream()?, [0, 3, 3, scale / 4, scale]);
        let side = scale.ilog2() as usize - 2;
        let shape =
            Geometry::new([2, 2, side, side], [3, 3, 3]).stride([2, 1]).padding([1, 1]).check()?;
        let weights = conv::random(&mut Rng::with_seed(1), shape.filter_len(), 0.5);
        let filter = HostCsr::from_dense(shape.filter_size(), &weights);
        let (csr, forced) = (filter.upload(&gpu)?, |method| Options::new().method(method));
        let plans = [Method::Lowering, Method::Direct, Method::Dense]
            .map(|it| gpu.conv2d_with(&shape, &csr, forced(it)));
        let plans = plans.into_iter().collect::<Result<Vec<_>>>()?;
        let backward = [Method::Direct, Method::Dense]
            .map(|it| gpu.conv2d_backward_with(&shape, &csr, forced(it)));
        let backward = backward.into_iter().collect::<Result<_>>()?;
        let (images, mut features) =
            (gpu.zeros(shape.input_len())?, gpu.zeros(shape.output_len())?);
        // SAFETY: the stream is new, the plan lives as long as the graph, and one lock has it and the buffers.
        let graph = unsafe { gpu.capture(|| plans[0].forward(&images, &mut features)) }?;
        let (segments, recorded) =
            (gpu.segments(&offsets, scale)?, Mutex::new((graph, images, features)));
        Ok(Self { gpu, scale, offsets, segments, shape, filter, plans, backward, recorded })
    }

    /// Runs every job once.
    pub fn run_all(&self, rng: &mut Rng) -> Result<()> {
        JOBS.iter().try_for_each(|job| job(self, rng))
    }

    fn samples(&self, rng: &mut Rng, len: usize) -> Result<(Vec<f64>, Buffer<f64>)> {
        let values = integers(rng, len);
        self.gpu.upload(&values).map(|buffer| (values, buffer))
    }

    fn collectives(&self, rng: &mut Rng) -> Result<()> {
        let (gpu, block) = (&self.gpu, rng.u32(1..=200));
        let values: Vec<_> = (0..rng.usize(..=self.scale / 32)).map(|_| rng.i32(..)).collect();
        let input = gpu.upload(&values)?;
        assert!(gpu.download(&gpu.butterfly_max(&input)?)? == collective::butterfly_max(&values));
        let reversed = gpu.download(&gpu.block_reverse(&input, block)?)?;
        assert!(reversed == collective::block_reverse(&values, block));
        let flags: Vec<_> = values.iter().map(|&value| value as u8 & 1).collect();
        let votes = gpu.download(&gpu.block_votes(&gpu.upload(&flags)?, block)?)?;
        assert!(votes == collective::block_votes(&flags, block));
        Ok(())
    }

    fn wholes(&self, rng: &mut Rng) -> Result<()> {
        let (gpu, len) = (&self.gpu, rng.usize(1..=self.scale));
        let (values, x) = self.samples(rng, len)?;
        let (sum, peak) = (values.iter().sum(), values.iter().copied().fold(f64::MIN, f64::max));
        assert_eq!((gpu.sum(&x)?, gpu.exact_sum(&x)?), (sum, sum));
        assert_eq!(Some(gpu.argmax(&x)?), values.iter().position(|&value| value == peak));
        assert_eq!(gpu.dot(&x, &x)?, values.iter().map(|value| value * value).sum::<f64>());
        Ok(())
    }

    fn lines(&self, rng: &mut Rng) -> Result<()> {
        let (gpu, few) = (&self.gpu, rng.usize(1..=5));
        let [rows, cols] =
            if rng.bool() { [few, self.scale / few] } else { [self.scale / few, few] };
        let (values, x) = self.samples(rng, rows * cols)?;
        let matrix = Matrix::new(&x, rows, cols)?;
        let of_rows = values.chunks(cols).map(|row| row.iter().sum::<f64>());
        assert!(of_rows.eq(gpu.download(&gpu.row_sum(matrix)?)?));
        let of_cols = (0..cols).map(|j| values[j..].iter().step_by(cols).sum::<f64>());
        assert!(of_cols.eq(gpu.download(&gpu.col_sum(matrix)?)?));
        Ok(())
    }

    fn segments(&self, rng: &mut Rng) -> Result<()> {
        let (gpu, (values, x)) = (&self.gpu, self.samples(rng, self.scale)?);
        for segments in [&self.segments, &gpu.segments(&self.offsets, self.scale)?] {
            let sums = self.offsets.array_windows().map(|&[i, j]| values[i..j].iter().sum::<f64>());
            assert!(sums.eq(gpu.download(&gpu.segment_sum(&x, segments)?)?));
        }
        Ok(())
    }

    fn lists(&self, rng: &mut Rng) -> Result<()> {
        let (gpu, (long, x), (short, y)) =
            (&self.gpu, self.samples(rng, self.scale)?, self.samples(rng, 7)?);
        let mut list = gpu.list([x, y])?;
        gpu.scale_many_into(&mut list, &gpu.upload(&[3.0])?)?;
        assert_eq!(gpu.sum_many(&list)?, 3.0 * long.iter().chain(&short).sum::<f64>());
        Ok(())
    }

    fn numbers(&self, rng: &mut Rng) -> Result<()> {
        let (gpu, residues) = (&self.gpu, bigint::Residues::new(Bn254Fr.modulus().get()));
        let len = rng.usize(1..=self.scale.isqrt() / 4);
        let mut draw = |_| U256::from_limbs([(); 8].map(|()| rng.u32(..1 << 28) + 1));
        let raws: Vec<_> = (0..len).map(&mut draw).collect();
        let numbers = gpu.upload(&raws)?;
        let sum = raws.iter().fold(U256::ZERO, |sum, &raw| bigint::add(sum, raw));
        assert_eq!(gpu.u256_sum(&numbers)?, sum);
        let x = gpu.field_elements(Bn254Fr, &numbers)?;
        let squares = raws.iter().map(|&raw| Fp::from_raw(residues.apply("mul", raw, raw)));
        assert!(squares.eq(gpu.download(&gpu.field_mul(Bn254Fr, x, x)?)?));
        let ones = gpu.field_mul(Bn254Fr, x, &gpu.field_invert(Bn254Fr, x)?)?;
        assert!(gpu.download(&ones)? == vec![Fp::ONE; len]);
        Ok(())
    }

    fn conversions(&self, rng: &mut Rng) -> Result<()> {
        let (gpu, size) = (&self.gpu, [(); 2].map(|()| rng.usize(1..=self.scale.isqrt())));
        let dense = conv::random::<f64>(rng, size[0] * size[1], 0.8);
        let sparse = gpu.to_csr(size, &gpu.upload(&dense)?)?;
        assert!(HostCsr::download(gpu, &sparse)? == HostCsr::from_dense(size, &dense));
        assert!(gpu.download(&gpu.to_dense(&sparse)?)? == dense);
        Ok(())
    }

    /// Gives `pass` random `[rows, width]`, dense or CSR, and a poisoned output that `sums` predicts.
    fn check_pass(
        &self,
        rng: &mut Rng,
        size: [usize; 2],
        sums: impl FnOnce(&[f64]) -> Vec<conv::Sum>,
        pass: impl FnOnce(Operand<f64>, &mut Buffer<f64>) -> Result<()>,
    ) -> Result<()> {
        let (gpu, values) = (&self.gpu, conv::random(rng, size[0] * size[1], 0.3));
        let (sums, dense) = (sums(&values), gpu.upload(&values)?);
        let (sparse, mut output) = (gpu.to_csr(size, &dense)?, poisoned(gpu, sums.len())?);
        pass(if rng.bool() { (&dense).into() } else { (&sparse).into() }, &mut output)?;
        conv::compare(&gpu.download(&output)?, &sums).unwrap();
        Ok(())
    }

    pub fn forward(&self, rng: &mut Rng) -> Result<()> {
        let plan = &self.plans[rng.usize(..self.plans.len())];
        let sums = |images: &[f64]| conv::conv2d(&self.shape, images, &self.filter);
        self.check_pass(rng, self.shape.input_size(), sums, |images, out| plan.forward(images, out))
    }

    fn backward(&self, rng: &mut Rng) -> Result<()> {
        let (shape, plan) = (&self.shape, &self.backward[rng.usize(..self.backward.len())]);
        let size = [shape.batch, shape.output_len() / shape.batch];
        let sums = |gradient: &[f64]| conv::data_gradient(shape, gradient, &self.filter);
        self.check_pass(rng, size, sums, |gradient, out| plan.data_gradient(gradient, out))?;
        let (images, x) = self.samples(rng, shape.input_len())?;
        let sums = |gradient: &[f64]| {
            (0..shape.filter_len())
                .map(|i| conv::weight_gradient(shape, &images, gradient, i))
                .collect()
        };
        self.check_pass(rng, size, sums, |gradient, out| plan.filter_gradient(&x, gradient, out))
    }

    pub fn replay(&self, rng: &mut Rng) -> Result<()> {
        let (graph, images, features) = &mut *self.recorded.lock();
        let values = integers(rng, images.len());
        self.gpu.upload_to(&values, images)?;
        features.view_mut().fill_bytes(0xFF)?;
        (0..3).try_for_each(|_| graph.launch())?;
        let sums = conv::conv2d(&self.shape, &values, &self.filter);
        conv::compare(&self.gpu.download(&*features)?, &sums).unwrap();
        Ok(())
    }

    fn transfers(&self, rng: &mut Rng) -> Result<()> {
        let (gpu, mut values) = (&self.gpu, vec![0; rng.usize(..=64 * self.scale)]);
        rng.fill(&mut values);
        let (mut pinned, mut copy) = (gpu.pinned(values.len())?, poisoned(gpu, values.len())?);
        gpu.copy_into(&gpu.upload(&values)?, &mut pinned)?;
        gpu.copy_into(&pinned, &mut copy)?;
        assert!(pinned.read()? == values && gpu.download(&copy)? == values);
        Ok(())
    }

    /// Makes and drops a stream, a graph and events.
    fn own_stream(&self, rng: &mut Rng) -> Result<()> {
        let (gpu, values) = (self.gpu.new_stream()?, integers(rng, 100));
        let (x, mut sum) = (gpu.upload(&values)?, poisoned(&gpu, 1)?);
        // SAFETY: the stream is this job's own, the call only queues, and the buffers outlive the launch.
        let graph = unsafe { gpu.capture(|| gpu.sum_into(&x, &mut sum)) }?;
        gpu.time(|| graph.launch())?;
        assert_eq!(gpu.download(&sum)?, [values.iter().sum::<f64>()]);
        Ok(())
    }
}
