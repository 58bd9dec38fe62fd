//! Timing the candidates for one problem.

use std::time::Duration;

use crate::gemm::{Description, Instance, Operands, Plan, Problem, instances};
use crate::{Buffer, DType, Device, Error, Result, Stream};

/// Launches rotate through copies of the matrices that add up to this, which is more than any chip's caches hold.
const ROTATION_BYTES: usize = 512 << 20;
const MAX_COPIES: usize = 64;
const ROUNDS: usize = 5;

/// The measured time of one candidate.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Timing {
    /// The kernel.
    pub instance: &'static Instance,
    /// The parts into which it split each sum.
    pub split_k: u32,
    /// The median time of a product, with all the launches that it needs, replayed from a graph.
    pub time: Duration,
    pub(super) requested_split: Option<u32>,
}

pub(super) fn every_candidate(device: &Device, problem: &Problem) -> Result<Vec<Timing>> {
    let description = problem.describe()?;
    // When nothing fits, the planner says why.
    Plan::new(device, problem)?;
    if description.is_empty() {
        return Ok(Vec::new());
    }
    let (stream, candidates) = (device.stream()?, candidates(device, problem, description.split_k)?);
    let workspace_bytes = candidates.iter().map(|(plan, ..)| plan.workspace_bytes()).max().unwrap_or(0);
    let mut data = Data::new(&stream, &description, workspace_bytes)?;
    let graphs = candidates.iter().map(|(plan, ..)| stream.capture(|stream| data.launch_on_every_copy(stream, plan)));
    let graphs = graphs.collect::<Result<Vec<_>>>()?;

    // Candidates take turns, so that a drifting clock favours none. The first round only warms up.
    let mut times = vec![Vec::new(); graphs.len()];
    for _ in 0..=ROUNDS {
        for (graph, times) in graphs.iter().zip(&mut times) {
            // The untimed replay keeps the GPU busy while the host queues the timed one.
            stream.replay(graph)?;
            let start = stream.record()?;
            stream.replay(graph)?;
            times.push(stream.record()?.elapsed_since(&start)? / data.matrices.len() as u32);
        }
    }
    let timing = |((plan, instance, requested_split), mut times): (Candidate, Vec<Duration>)| {
        times[1..].sort();
        Timing { instance, split_k: plan.split_k(), time: times[1 + ROUNDS / 2], requested_split }
    };
    let mut timings: Vec<_> = candidates.into_iter().zip(times).map(timing).collect();
    timings.sort_by_key(|timing| timing.time);
    Ok(timings)
}

type Candidate = (Plan, &'static Instance, Option<u32>);

/// Each instance with the planner's split and, unless the problem `fixed` one, with half of it, twice it and none.
fn candidates(device: &Device, problem: &Problem, fixed: Option<u32>) -> Result<Vec<Candidate>> {
    let mut candidates = Vec::new();
    for instance in instances(device.info().target).into_iter().filter(|instance| instance.supports(problem).is_ok()) {
        let (mut splits, mut tried) = (vec![fixed], Vec::new());
        while let Some(split) = splits.pop() {
            let plan = match Plan::with_instance(device, &problem.split_k(split), instance) {
                Err(Error::Unsupported(_)) => continue,
                plan => plan?,
            };
            let parts = plan.split_k();
            if split.is_none() {
                splits.extend([1, parts.div_ceil(2), parts.saturating_mul(2)].map(Some));
            }
            if !tried.contains(&parts) {
                tried.push(parts);
                candidates.push((plan, instance, split));
            }
        }
    }
    Ok(candidates)
}

struct Data {
    /// Copies of A, B and C.
    matrices: Vec<[Buffer<u8>; 3]>,
    /// Bytes by which A and B start off alignment.
    offsets: [usize; 2],
    bias: Buffer<u8>,
    scales: Buffer<u8>,
    workspace: Buffer<u8>,
}

impl Data {
    fn new(stream: &Stream, problem: &Description, workspace_bytes: usize) -> Result<Data> {
        let (device, lengths) = (stream.device(), problem.lengths());
        let (spare_a, spare_b) = (usize::from(problem.unaligned_a), usize::from(problem.unaligned_b));
        let shapes =
            [(problem.a_type, lengths.a + spare_a), (problem.b_type, lengths.b + spare_b), (problem.c_type, lengths.c)];
        let bytes: usize = shapes.iter().map(|(dtype, len)| dtype.size() * len).sum();
        let budget = ROTATION_BYTES.min(device.info().memory_bytes as usize / 4);
        let copy = |_| {
            let [a, b, c] = shapes.map(|(dtype, len)| noise(stream, dtype, len));
            Ok([a?, b?, c?])
        };
        Ok(Data {
            matrices: (0..budget.div_ceil(bytes).clamp(1, MAX_COPIES)).map(copy).collect::<Result<_>>()?,
            offsets: [spare_a * problem.a_type.size(), spare_b * problem.b_type.size()],
            bias: noise(stream, problem.c_type, lengths.bias)?,
            scales: noise(stream, DType::F32, lengths.scale_a.max(lengths.scale_b))?,
            workspace: device.alloc_uninit(workspace_bytes)?,
        })
    }

    fn launch_on_every_copy(&mut self, stream: &Stream, plan: &Plan) -> Result<()> {
        let (problem, scales) = (plan.description(), self.scales.as_slice().cast::<f32>()?);
        for [a, b, c] in &mut self.matrices {
            let (a, b) = (a.slice(self.offsets[0]..)?, b.slice(self.offsets[1]..)?);
            let mut operands = Operands::new(a, b, c).workspace(&mut self.workspace);
            if problem.bias.is_some() {
                operands = operands.bias(&self.bias);
            }
            if problem.scale_a.is_some() {
                operands = operands.scale_a(scales);
            }
            if problem.scale_b.is_some() {
                operands = operands.scale_b(scales);
            }
            plan.launch(stream, operands)?;
        }
        Ok(())
    }
}

/// Finite values of either sign near 1. A GPU clocks higher on zeros, which would favour the wrong kernels.
fn noise(stream: &Stream, dtype: DType, len: usize) -> Result<Buffer<u8>> {
    let (size, mut buffer) = (dtype.size(), stream.device().alloc_uninit::<u8>(len * dtype.size())?);
    // In each float format, an element whose top byte has these bits is between 1/16 and 2.
    let top_bits = if matches!(dtype, DType::Bf16 | DType::F32) { 0x3e } else { 0x38 };
    let byte = |index: usize| {
        let random = ((index as u64 * 0x9e37_79b9).wrapping_pow(3) >> 40) as u8;
        if index % size == size - 1 && dtype != DType::I8 { random & 0x87 | top_bits } else { random }
    };
    let seed: Vec<u8> = (0..buffer.len().min(1 << 14)).map(byte).collect();
    buffer.slice_mut(..seed.len())?.write(&seed)?;
    let mut filled = seed.len();
    while filled < buffer.len() {
        let (done, rest) = buffer.as_slice_mut().split_at(filled)?;
        let count = filled.min(rest.len());
        stream.copy(done.as_slice().slice(..count)?, rest.slice_mut(..count)?)?;
        filled += count;
    }
    Ok(buffer)
}
