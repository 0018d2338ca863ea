//! Runs a call, times it on a GPU, and prints its row.

use anyhow::{Result, ensure};
use warpsmith::{Buffer, Gpu, Pod};

const REPEATS: u32 = 20;

pub struct Table<'a> {
    pub gpu: &'a Gpu,
    wrong: usize,
}

/// What a row says of its call, and how much the call writes.
pub struct Row {
    pub call: &'static str,
    pub input: String,
    pub input_bytes: usize,
    pub output_len: usize,
}

impl<'a> Table<'a> {
    pub fn start(gpu: &'a Gpu) -> Self {
        let timings = if gpu.properties().emulated { "" } else { "       us    GB/s" };
        println!(
            "Device: {}\n\n{:18}{:36}{:6}{timings}",
            gpu.properties().name,
            "call",
            "input",
            "check"
        );
        Self { gpu, wrong: 0 }
    }

    /// Runs `queue` on a poisoned output, lets `is_right` judge what it wrote, and returns that.
    pub fn run<T: Pod>(
        &mut self,
        row: Row,
        mut queue: impl FnMut(&mut Buffer<T>) -> warpsmith::Result<()>,
        is_right: impl FnOnce(&[T]) -> bool,
    ) -> Result<Buffer<T>> {
        let gpu = self.gpu;
        let mut output = gpu.zeros(row.output_len)?;
        output.view_mut().fill_bytes(0xFF)?;
        queue(&mut output)?;
        let right = is_right(&gpu.download(&output)?);
        self.wrong += usize::from(!right);

        print!("{:18}{:36}{:6}", row.call, row.input, if right { "ok" } else { "WRONG" });
        if !gpu.properties().emulated {
            // SAFETY: there is one thread, `queue` only queues, and its buffers outlive the graph.
            let graph =
                unsafe { gpu.capture(|| (0..REPEATS).try_for_each(|_| queue(&mut output))) }?;
            graph.launch()?;
            let seconds = (gpu.time(|| graph.launch())? / REPEATS).as_secs_f64();
            let bytes = row.input_bytes + row.output_len * size_of::<T>();
            print!("{:9.1}{:8.0}", seconds * 1e6, bytes as f64 / seconds / 1e9);
        }
        println!();
        Ok(output)
    }

    pub fn finish(self) -> Result<()> {
        ensure!(self.wrong == 0, "{} results differ from the CPU's", self.wrong);
        Ok(())
    }
}
