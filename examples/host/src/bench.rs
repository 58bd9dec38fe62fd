//! Times the examples on a GPU, and checks the end of each result. Memory-bound kernels stand beside a device copy.

use std::error::Error;
use std::process::ExitCode;

use example_host::launch::{self, Attend};
use example_host::reference::{self, Expected, compare, random};
use example_kernels::attention::Heads;
use example_kernels::rms_norm::Norm;
use wavetile::{Buffer, Device, Element, Stream, bf16, f16};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: usize = 9;
const LAUNCHES: u32 = 10;

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<()> {
    if std::env::args().len() > 1 {
        return Err("this program takes no arguments; WAVETILE_DEVICE chooses the GPU".into());
    }
    let device = Device::from_env()?;
    if device.info().is_emulated() {
        return Err("the benchmark needs a GPU, since the emulator's times say nothing of one".into());
    }
    println!("{}", device.info());
    let bench = Bench { stream: device.stream()?, device };
    bench.add(1 << 27)?;
    for shape in [[16384, 16384], [10000, 12000], [8191, 8193]] {
        bench.transpose(shape)?;
    }
    for shape in [1024, 2048, 4096, 4097, 8192, 12288, 16384, 32768, 50257, 131072].map(|cols| [(1 << 27) / cols, cols])
    {
        bench.softmax(shape)?;
    }
    for shape in [768, 1024, 2048, 3072, 4096, 5120, 7168, 8192, 16384].map(|cols| [(1 << 28) / cols, cols]) {
        bench.rms_norm(shape)?;
    }
    for (size, causal) in [(128, true), (128, false), (64, true)] {
        bench.attention::<f16>([64, 16], 4096, size, causal)?;
        bench.attention::<bf16>([64, 16], 4096, size, causal)?;
    }
    Ok(())
}

fn last<T: Element>(buffer: &Buffer<T>, len: usize) -> Result<Vec<T>> {
    Ok(buffer.slice(buffer.len() - len..)?.to_vec()?)
}

struct Bench {
    device: Device,
    stream: Stream,
}

impl Bench {
    /// Random numbers with a variance of 1. They repeat after a prime count, so that rows differ.
    fn input<T: Element>(&self, seed: u64, len: usize) -> Result<Buffer<T>> {
        let period = random::<T>(seed, 1_000_003, 3f32.sqrt());
        Ok(self.device.upload(&period.repeat(len.div_ceil(period.len()))[..len])?)
    }

    /// The median seconds for one launch. The first round only warms up.
    fn time(&self, mut launch: impl FnMut() -> wavetile::Result<()>) -> Result<f64> {
        let mut round = |_| {
            let start = self.stream.record()?;
            (0..LAUNCHES).try_for_each(|_| launch())?;
            Ok(self.stream.record()?.elapsed_since(&start)? / LAUNCHES)
        };
        let mut times = (0..=ROUNDS).map(&mut round).collect::<Result<Vec<_>>>()?.split_off(1);
        times.sort();
        Ok(times[ROUNDS / 2].as_secs_f64())
    }

    /// Prints the rate of a kernel that moves `arrays` arrays like `x`, and that of a copy of `x`.
    fn report<T: Element>(&self, name: &str, seconds: f64, arrays: usize, x: &Buffer<T>) -> Result<()> {
        let mut copied = self.device.alloc_uninit(x.len())?;
        let gigabytes = (x.len() * size_of::<T>()) as f64 / 1e9;
        let copy = 2.0 * gigabytes / self.time(|| self.stream.copy(x, &mut copied))?;
        let rate = arrays as f64 * gigabytes / seconds;
        println!("{name:32} {rate:5.0} GB/s, {:.2} of a copy's {copy:.0}", rate / copy);
        Ok(())
    }

    fn add(&self, len: usize) -> Result<()> {
        let (x, y, mut sum) = (self.input(1, len)?, self.input(2, len)?, self.device.alloc(len)?);
        let seconds = self.time(|| launch::add(&self.stream, x.view(len)?, y.view(len)?, sum.view_mut(len)?))?;
        compare(&last(&sum, 4096)?, &reference::add(&last(&x, 4096)?, &last(&y, 4096)?))?;
        self.report(&format!("add f32 {len}"), seconds, 3, &x)
    }

    fn transpose(&self, [rows, cols]: [usize; 2]) -> Result<()> {
        let (x, mut y) = (self.input(1, rows * cols)?, self.device.alloc(rows * cols)?);
        let seconds =
            self.time(|| launch::transpose(&self.stream, x.view([rows, cols])?, y.view_mut([cols, rows])?))?;
        let last_column =
            x.to_vec()?.chunks(cols).map(|row| Expected::exactly(row[cols - 1].into())).collect::<Vec<_>>();
        compare(&last(&y, rows)?, &last_column)?;
        self.report(&format!("transpose f32 {rows}x{cols}"), seconds, 2, &x)
    }

    fn softmax(&self, shape @ [rows, cols]: [usize; 2]) -> Result<()> {
        let (x, mut y) = (self.input(1, rows * cols)?, self.device.alloc(rows * cols)?);
        let seconds = self.time(|| launch::softmax(&self.stream, x.view(shape)?, y.view_mut(shape)?))?;
        compare(&last(&y, cols)?, &reference::softmax(&last(&x, cols)?))?;
        self.report(&format!("softmax f32 {rows}x{cols}"), seconds, 2, &x)
    }

    fn rms_norm(&self, shape @ [rows, cols]: [usize; 2]) -> Result<()> {
        let (x, weight, mut y) = (self.input(1, rows * cols)?, self.input(2, cols)?, self.device.alloc(rows * cols)?);
        let seconds = self.time(|| {
            let (x, weight, y) = (x.view(shape)?, weight.view(cols)?, y.view_mut(shape)?);
            launch::rms_norm(&self.stream, Norm { x, weight, epsilon: 1e-5, y })
        })?;
        compare(&last(&y, cols)?, &reference::rms_norm(&last(&x, cols)?, &weight.to_vec()?, 1e-5))?;
        self.report(&format!("rms_norm bf16 {rows}x{cols}"), seconds, 2, &x)
    }

    /// `against_pytorch.py` reads the line that this prints.
    fn attention<T: Attend>(
        &self,
        [heads, shared]: [usize; 2],
        tokens: usize,
        size: usize,
        causal: bool,
    ) -> Result<()> {
        let (shape, head) = ([tokens, size], tokens * size);
        let (q, k, v) =
            (self.input::<T>(1, heads * head)?, self.input(2, shared * head)?, self.input(3, shared * head)?);
        let mut out = self.device.alloc(heads * head)?;
        let seconds = self.time(|| {
            let (k, v) = (k.batch(shared, head, shape)?, v.batch(shared, head, shape)?);
            let (q, out) = (q.batch(heads, head, shape)?, out.batch_mut(heads, head, shape)?);
            launch::attention(&self.stream, Heads { q, k, v, out, causal })
        })?;
        let expected = reference::attention(&last(&q, 4 * size)?, &last(&k, head)?, &last(&v, head)?, size, causal);
        compare(&last(&out, 4 * size)?, &expected)?;
        let teraflops = (heads * head * tokens) as f64 * if causal { 2e-12 } else { 4e-12 };
        println!(
            "attention {} heads={heads}/{shared} tokens={tokens} size={size} causal={causal}: {:.1} us, {:.0} TFLOP/s",
            T::DTYPE,
            seconds * 1e6,
            teraflops / seconds
        );
        Ok(())
    }
}
