//! A problem with random inputs on a device, ready to be launched and verified.

mod image;
mod verify;

use image::{Extent, Image};
pub use verify::{Checker, Verdict};

use super::{Outcome, memory};
use crate::gemm::{Activation, Addresses, Description, Plan, Problem, Strides};
use crate::reference::{Tolerance, Values, random};
use crate::{Buffer, DType, Device, Stream};

/// Bytes on each side of C that no kernel may write. It is also the alignment of each copy of an operand.
const GUARD: usize = 1024;

/// What A and B are filled with.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Inputs {
    /// Integers in [-5, 5], on which the result must be exact
    #[value(alias = "1")]
    Integers,
    /// Reals in [-1, 1]
    #[value(alias = "2", alias = "0")]
    Unit,
    /// Reals in [-5, 5]
    Uniform,
    /// Normally distributed reals
    Normal,
}

impl Inputs {
    fn values(self, dtype: DType) -> Values {
        match (self, dtype) {
            (Inputs::Normal, DType::I8 | DType::I32) => Values::Normal(40.0),
            (Inputs::Integers, _) | (_, DType::I8 | DType::I32) => Values::Integers(5),
            (Inputs::Unit, _) => Values::Uniform(1.0),
            (Inputs::Uniform, _) => Values::Uniform(5.0),
            (Inputs::Normal, _) => Values::Normal(1.0),
        }
    }

    fn tolerance(self, device: &Device, problem: &Description) -> Tolerance {
        let rounds_once = problem.alpha == 1.0
            && [0.0, 1.0].contains(&problem.beta)
            && (problem.scale_a, problem.scale_b) == (None, None)
            && matches!(problem.activation, Activation::None | Activation::Relu);
        let small_sums = 25 * problem.k + 10 <= 1 << f32::MANTISSA_DIGITS;
        if self == Inputs::Integers && rounds_once && small_sums {
            Tolerance::Exact
        } else {
            Tolerance::for_reals(device.info().target, problem.a_type)
        }
    }
}

/// The operations and the bytes of one pass over A, B and C, as Composable Kernel counts them.
pub fn flop_and_bytes(problem: &Description) -> (f64, f64) {
    let [batch, m, n, k] = [problem.batch, problem.m, problem.n, problem.k].map(|size| size as f64);
    let [a, b, c] = [problem.a_type, problem.b_type, problem.c_type].map(|dtype| dtype.size() as f64);
    (2.0 * batch * m * n * k, batch * (m * k * a + k * n * b + m * n * c))
}

/// Copies of one operand on the device, each with a guard ahead of it and one after.
struct Copies {
    extent: Extent,
    pitch: usize,
    buffer: Buffer<u8>,
}

impl Copies {
    fn new(device: &Device, extent: Extent, count: usize) -> Outcome<Copies> {
        let pitch = extent.bytes().next_multiple_of(GUARD) + GUARD;
        Ok(Copies { extent, pitch, buffer: device.alloc_uninit(count * pitch + GUARD)? })
    }

    fn start(&self, copy: usize) -> usize {
        GUARD + copy * self.pitch
    }

    fn address(&self, copy: usize) -> u64 {
        self.buffer.address() + self.start(copy) as u64
    }

    fn guards(&self, copy: usize) -> [std::ops::Range<usize>; 2] {
        let start = self.start(copy);
        [start - GUARD..start, start + self.extent.bytes()..start + self.pitch]
    }

    /// Poisons the guards and the operand, lays `image` over it, and copies the result along.
    fn set(&mut self, stream: &Stream, image: Option<&Image>, copies: usize) -> Outcome {
        let mut parts = self.guards(0).to_vec();
        if image.is_none() {
            parts.extend(self.extent.pieces().into_iter().map(|piece| piece.start + GUARD..piece.end + GUARD));
        }
        for part in parts {
            stream.fill_bytes(self.buffer.slice_mut(part)?, self.extent.poison())?;
        }
        let (mut first, mut rest) = self.buffer.slice_mut(GUARD..)?.split_at(self.pitch)?;
        image.map_or(Ok(()), |image| image.upload(first.as_slice_mut()))?;
        for copy in 1..copies {
            stream
                .copy(first.as_slice(), rest.as_slice_mut().slice_mut((copy - 1) * self.pitch..copy * self.pitch)?)?;
        }
        Ok(())
    }
}

/// The inputs as the host knows them.
struct Host {
    a: Image,
    b: Image,
    old_c: Option<Image>,
    bias: Vec<u8>,
    scales: [Vec<f32>; 2],
}

pub struct Job {
    pub problem: Problem,
    pub description: Description,
    pub stream: Stream,
    pub tolerance: Tolerance,
    host: Host,
    matrices: [Copies; 3],
    copies: usize,
    bias: Buffer<u8>,
    scales: [Buffer<f32>; 2],
    workspace: Buffer<u8>,
}

impl Job {
    /// Makes as many copies of A, B and C as it takes for A and B to span `rotation_bytes`.
    pub fn new(
        device: &Device,
        problem: Problem,
        inputs: Inputs,
        workspace_bytes: usize,
        rotation_bytes: usize,
    ) -> Outcome<Job> {
        /// Beyond this the operands are so small that the launch is all there is to time.
        const MOST_COPIES: usize = 2048;
        let description = problem.describe()?;
        let Description { batch, m, n, k, c_type, .. } = description;
        let extents = [
            Extent { dtype: description.a_type, strides: description.a, sizes: [batch, m, k] },
            Extent { dtype: description.b_type, strides: description.b, sizes: [batch, k, n] },
            Extent { dtype: c_type, strides: description.c, sizes: [batch, m, n] },
        ];
        let [a, b, c] = extents;
        let (spanned, touched) = (extents.map(|extent| extent.bytes()), extents.map(|extent| extent.touched_bytes()));
        let (spanned, touched): (usize, usize) = (spanned.iter().sum(), touched.iter().sum());
        // A large C flushes the cache by itself, so the copies need not multiply it.
        let copies = rotation_bytes.div_ceil((a.bytes() + b.bytes()).max(c.bytes() / 4).max(1)).clamp(1, MOST_COPIES);
        let copies = if extents.iter().any(Extent::is_sparse) { 1 } else { copies };
        let on_device = |operands: usize| (copies * operands).saturating_add(workspace_bytes) as u64;
        memory::require(device, on_device(spanned), on_device(touched), (touched + c.touched_bytes()) as u64)?;

        let lengths = description.lengths();
        let image = |extent: Extent, seed| Image::random(extent, inputs.values(extent.dtype), seed);
        let bias = Extent { dtype: c_type, strides: Strides::row_major(1, lengths.bias), sizes: [1, 1, lengths.bias] };
        let scales =
            |len, seed| random::<f32>(len, Values::Uniform(0.5), seed).iter().map(|x| x + 1.0).collect::<Vec<_>>();
        let host = Host {
            a: image(a, 1)?,
            b: image(b, 2)?,
            old_c: (description.beta != 0.0).then(|| image(c, 3)).transpose()?,
            bias: image(bias, 4)?.bytes().to_vec(),
            scales: [scales(lengths.scale_a, 5), scales(lengths.scale_b, 6)],
        };
        let mut job = Job {
            problem,
            description,
            stream: device.stream()?,
            tolerance: inputs.tolerance(device, &description),
            matrices: [
                Copies::new(device, a, copies)?,
                Copies::new(device, b, copies)?,
                Copies::new(device, c, copies)?,
            ],
            copies,
            bias: device.upload(&host.bias)?,
            scales: [device.upload(&host.scales[0])?, device.upload(&host.scales[1])?],
            workspace: device.alloc_uninit(workspace_bytes)?,
            host,
        };
        job.matrices[0].set(&job.stream, Some(&job.host.a), copies)?;
        job.matrices[1].set(&job.stream, Some(&job.host.b), copies)?;
        job.reset_output()?;
        Ok(job)
    }

    pub fn copies(&self) -> usize {
        self.copies
    }

    /// Puts C back as it was at the start: NaN, unless beta asks for its old value.
    pub fn reset_output(&mut self) -> Outcome {
        self.matrices[2].set(&self.stream, self.host.old_c.as_ref(), self.copies)
    }

    /// Where one copy of the operands lies, for as long as the job lives.
    pub fn addresses(&self, copy: usize) -> Addresses {
        let [a, b, c] = self.matrices.each_ref().map(|matrix| matrix.address(copy % self.copies));
        let [scale_a, scale_b] = self.scales.each_ref().map(Buffer::address);
        Addresses { a, b, c, bias: self.bias.address(), scale_a, scale_b, workspace: self.workspace.address() }
    }

    /// Queues a plan of this job's problem on one copy of the operands.
    pub fn launch(&self, plan: &Plan, copy: usize) -> crate::Result<()> {
        let fits = Description { split_k: self.description.split_k, ..*plan.description() } == self.description;
        crate::error::require!(fits && plan.workspace_bytes() <= self.workspace.len(), "the plan is for another job");
        // SAFETY: the buffers were sized for this problem and workspace, and dropping them waits for their work.
        unsafe { plan.launch_raw(&self.stream, &self.addresses(copy)) }
    }
}
