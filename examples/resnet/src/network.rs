//! The network as a list of steps, each of which writes an array of its own.

use anyhow::{Result, bail, ensure};
use resnet_kernels::{self as kernels, THREADS};
use warpsmith::conv::{Fused, Geometry, Method, Options, Plan};
use warpsmith::{Buffer, Gpu, Launch, Ptx};

use crate::Weights;

static PTX: Ptx = warpsmith::include_ptx!("kernels");

/// A ResNet of basic or bottleneck blocks, planned for one batch of square images.
pub struct Network {
    gpu: Gpu,
    batch: usize,
    /// The images, and then each step's output.
    arrays: Vec<Array>,
    steps: Vec<Step>,
}

struct Array {
    channels: usize,
    side: usize,
    values: Buffer<f32>,
}

struct Step {
    name: String,
    input: usize,
    operation: Operation,
}

enum Operation {
    Convolve { plan: Box<Plan<f32>>, bias: Buffer<f32>, end: End },
    MaxPool,
    MeanPool,
}

/// What follows a convolution and its bias.
#[derive(Clone, Copy)]
enum End {
    Nothing,
    Relu,
    /// Adds that array, and then ReLU.
    Join(usize),
}

/// A network in the making. Each method adds a step, and returns the number of its output.
struct Builder<'a> {
    network: Network,
    weights: &'a Weights<'a>,
    options: Options,
    prune: f64,
    /// The layers whose tensors have been read.
    used: Vec<String>,
}

impl Builder<'_> {
    fn push(&mut self, step: Step, channels: usize, side: usize) -> Result<usize> {
        let Network { gpu, batch, arrays, steps } = &mut self.network;
        arrays.push(Array { channels, side, values: gpu.zeros(*batch * channels * side * side)? });
        steps.push(step);
        Ok(steps.len())
    }

    fn convolve(
        &mut self,
        name: &str,
        norm: Option<&str>,
        input: usize,
        stride: usize,
        end: End,
    ) -> Result<usize> {
        let (Network { gpu, batch, arrays, .. }, mut layer) =
            (&self.network, self.weights.layer(name, norm)?);
        let (Array { channels, side, .. }, [filters, depth, taps]) = (&arrays[input], layer.size);
        ensure!(depth == *channels, "`{name}` takes {depth} channels, and is given {channels}");
        if name.starts_with("layer") {
            layer.prune(self.prune);
        }
        let geometry = Geometry::new([*batch, depth, *side, *side], [filters, taps, taps]);
        let shape = geometry.stride([stride; 2]).padding([taps / 2; 2]).check()?;
        if let End::Join(shortcut) = end {
            let fits = arrays[shortcut].values.len() == shape.output_len();
            ensure!(fits, "the output of `{name}` does not have the shape of its block's shortcut");
        }
        self.used.extend([name].into_iter().chain(norm).map(String::from));
        let plan = gpu.conv2d_with(&shape, &gpu.upload(&layer.filter)?, self.options)?.into();
        let operation = Operation::Convolve { plan, bias: gpu.upload(&layer.bias)?, end };
        self.push(Step { name: name.into(), input, operation }, filters, shape.output()[0])
    }

    fn pool(&mut self, operation: Operation, input: usize) -> Result<usize> {
        let Array { channels, side, .. } = self.network.arrays[input];
        let (name, side) = match operation {
            Operation::MaxPool => ("maxpool", side.div_ceil(2)),
            _ => ("global_pool", 1),
        };
        self.push(Step { name: name.into(), input, operation }, channels, side)
    }

    /// Two or three convolutions, of which the last but one has the stride, and a way around them.
    fn block(&mut self, name: &str, input: usize, stride: usize) -> Result<usize> {
        let [down, norm] = [0, 1].map(|i| format!("{name}.downsample.{i}"));
        let shortcut = match self.weights.has(&format!("{name}.downsample")) {
            true => self.convolve(&down, Some(&norm), input, stride, End::Nothing)?,
            false => input,
        };
        let count = if self.weights.has(&format!("{name}.conv3")) { 3 } else { 2 };
        (1..=count).try_fold(input, |input, i| {
            let stride = if i + 1 == count { stride } else { 1 };
            let end = if i == count { End::Join(shortcut) } else { End::Relu };
            self.convolve(
                &format!("{name}.conv{i}"),
                Some(&format!("{name}.bn{i}")),
                input,
                stride,
                end,
            )
        })
    }
}

impl Network {
    /// Plans the network for `images`, `[N, 3, side, side]`. `prune` is the share of each block's
    /// weights to drop.
    pub fn new(
        gpu: &Gpu,
        weights: &Weights,
        images: &[f32],
        side: usize,
        options: Options,
        prune: f64,
    ) -> Result<Self> {
        let arrays = vec![Array { channels: 3, side, values: gpu.upload(images)? }];
        let network = Self {
            gpu: gpu.clone(),
            batch: images.len() / (3 * side * side),
            arrays,
            steps: Vec::new(),
        };
        let mut builder = Builder { network, weights, options, prune, used: Vec::new() };
        let mut last = builder.convolve("conv1", Some("bn1"), 0, 2, End::Relu)?;
        last = builder.pool(Operation::MaxPool, last)?;
        for layer in 1..=4 {
            let names = (0..).map(|block| format!("layer{layer}.{block}"));
            for (block, name) in names.take_while(|name| weights.has(name)).enumerate() {
                last = builder.block(&name, last, if layer > 1 && block == 0 { 2 } else { 1 })?;
            }
        }
        last = builder.pool(Operation::MeanPool, last)?;
        builder.convolve("fc", None, last, 1, End::Nothing)?;
        if let Some(name) = weights.outside(&builder.used) {
            bail!("`{name}` has no place in a plain ResNet");
        }
        Ok(builder.network)
    }

    /// Each step's name, and its method if it is a convolution.
    pub fn steps(&self) -> impl Iterator<Item = (&str, Option<Method>)> {
        self.steps.iter().map(|step| match &step.operation {
            Operation::Convolve { plan, .. } => (&*step.name, Some(plan.method())),
            _ => (&*step.name, None),
        })
    }

    /// Queues step `i`.
    pub fn step(&mut self, i: usize) -> warpsmith::Result<()> {
        let (earlier, later) = self.arrays.split_at_mut(i + 1);
        let (Array { side, values: input, .. }, output) =
            (&earlier[self.steps[i].input], &mut later[0].values);
        match &self.steps[i].operation {
            Operation::Convolve { plan, bias, end } => {
                let fused = match *end {
                    End::Nothing => Fused::new(),
                    End::Relu => Fused::new().relu(),
                    End::Join(shortcut) => Fused::new().residual(&earlier[shortcut].values).relu(),
                };
                plan.forward_fused(input, fused.bias(bias), output)
            }
            Operation::MaxPool => {
                let launch = Launch::new(input.len() / (side * side), THREADS);
                // SAFETY: the kernel checks its accesses, and each thread writes elements of its own.
                unsafe {
                    self.gpu.enqueue(
                        &PTX,
                        kernels::max_pool(),
                        launch,
                        (input, *side as u32, output),
                    )
                }
            }
            Operation::MeanPool => {
                let launch = Launch::covering(32 * output.len(), THREADS);
                // SAFETY: as above.
                unsafe {
                    self.gpu.enqueue(
                        &PTX,
                        kernels::mean_pool(),
                        launch,
                        (input, side * side, output),
                    )
                }
            }
        }
    }

    /// Queues every step.
    pub fn run(&mut self) -> warpsmith::Result<()> {
        (0..self.steps.len()).try_for_each(|i| self.step(i))
    }

    /// Runs the network, and returns its logits, `[N, classes]`.
    pub fn logits(&mut self) -> warpsmith::Result<Vec<f32>> {
        self.run()?;
        self.gpu.download(&self.arrays[self.steps.len()].values)
    }
}
