//! Whether an instance can take a problem's A and B, and whether they must be copied for it first.

use wavetile_instances::{Instance, Kind, Launcher};
use wavetile_kernel::gemm::StaticShape;

use crate::gemm::problem::Description;
use crate::operator::{Strides, VECTOR_BYTES, geometry, is_tensor_stride};
use crate::{DType, Target};

/// Aligned kernels address a tile with 32-bit offsets.
pub(super) const MAX_LEADING_BYTES: usize = 4 << 20;
/// Past this, a slower kernel that reads in place serves the caller better than the workspace would.
const MAX_COPY_BYTES: usize = 8 << 30;
/// Rows of a copy start on cache lines.
pub(super) const COPY_ALIGNMENT: usize = 128;

/// A canonical problem on a device, as each family of kernels is asked about it.
pub(super) struct Question<'a> {
    pub problem: &'a Description,
    pub sides: [Side; 2],
    pub target: Target,
    pub compute_units: u32,
    /// Whether only a split of every tile into just `split_k` parts will do, added up in the order of K.
    pub is_strict: bool,
}

impl Question<'_> {
    pub fn new(problem: &Description, target: Target, compute_units: u32) -> Question<'_> {
        Question { problem, sides: Side::both(problem), target, compute_units, is_strict: false }
    }
}

/// A or B as its rows by K, which is how kernels treat both.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub dtype: DType,
    pub rows: usize,
    /// `col` steps along K.
    pub strides: Strides,
    /// How many different matrices there are.
    pub matrices: usize,
    pub unaligned: bool,
    /// Its bytes, over those of its type.
    pub share: f32,
}

impl Side {
    pub fn both(problem: &Description) -> [Side; 2] {
        let side = |dtype, rows, strides: Strides, unaligned| Side {
            dtype,
            rows,
            strides,
            matrices: if strides.batch == 0 { 1 } else { problem.batch },
            unaligned,
            share: 1.0,
        };
        [
            side(problem.a_type, problem.m, problem.a, problem.unaligned_a),
            Side {
                share: problem.b_share.unwrap_or(1.0),
                ..side(problem.b_type, problem.n, problem.b.transposed(), problem.unaligned_b)
            },
        ]
    }

    /// The bytes of its different matrices, for the cost models.
    pub fn bytes(&self, k: u32) -> f32 {
        self.matrices as f32 * self.rows as f32 * k as f32 * self.dtype.size() as f32 * self.share
    }

    /// The stride and the length of the lines that lie along K, or else across it, if those are contiguous and may
    /// start on vectors.
    fn lines(&self, k: usize, along_k: bool) -> Option<(usize, usize)> {
        let Strides { row, col, .. } = self.strides;
        let (inner, leading, length) = if along_k { (col, row, k) } else { (row, col, self.rows) };
        (!self.unaligned && inner == 1).then_some((leading, length))
    }

    /// Whether such lines can be read in whole, aligned vectors.
    pub fn has_vectors(&self, k: usize, along_k: bool) -> bool {
        let size = self.dtype.size();
        self.lines(k, along_k).is_some_and(|(leading, length)| {
            let bits = (leading | length | self.strides.batch).wrapping_mul(size) as u64;
            bits.is_multiple_of(VECTOR_BYTES) && leading < MAX_LEADING_BYTES / size
        })
    }

    /// Whether a tensor map can describe them.
    fn has_tensor(&self, k: usize, along_k: bool) -> bool {
        let is_stride = |elements: usize| is_tensor_stride(elements * self.dtype.size());
        let fits = |(leading, length)| leading >= length && is_stride(leading) && is_stride(self.strides.batch);
        self.lines(k, along_k).is_some_and(fits)
    }
}

/// The form of a copy in the workspace: contiguous lines, padded with zeros.
#[derive(Clone, Copy, Debug)]
pub(in crate::gemm) struct Packed {
    pub dtype: DType,
    /// Whether the lines lie along K, and whether they lay the other way before.
    pub along_k: bool,
    pub transposes: bool,
    /// The elements in a line, and from one line to the next.
    pub length: usize,
    pub leading: usize,
    pub bytes: usize,
}

impl Packed {
    /// The launches that these copies take. Two share one grid if their lines are as long.
    pub fn launches(copies: &Copies) -> usize {
        match copies {
            [Some(a), Some(b)] if a.length == b.length => 1,
            _ => copies.iter().flatten().count(),
        }
    }

    fn of(side: &Side, k: usize, along_k: bool, dtype: DType) -> Option<Packed> {
        let Strides { row, col, .. } = side.strides;
        let (lines, length, inner) = if along_k { (side.rows, k, col) } else { (k, side.rows, row) };
        let (size, line_bytes) = (dtype.size(), (length * dtype.size()).next_multiple_of(COPY_ALIGNMENT));
        let bytes = line_bytes.checked_mul(lines)?.checked_mul(side.matrices)?;
        let length = (length * size).next_multiple_of(VECTOR_BYTES as usize) >> size.ilog2();
        let (leading, fits) = (line_bytes >> size.ilog2(), line_bytes < MAX_LEADING_BYTES && bytes <= MAX_COPY_BYTES);
        fits.then_some(Packed { dtype, along_k, transposes: inner != 1, length, leading, bytes })
    }
}

/// The copies of A and B that an instance needs.
pub(in crate::gemm) type Copies = [Option<Packed>; 2];

/// Why an instance cannot run a problem. It holds no text, since the planner meets many.
#[derive(Clone, Copy, Debug)]
pub(super) enum Refusal {
    Inputs,
    Output,
    NoK,
    LongK,
    LongSum,
    Prepared,
    Shape(&'static StaticShape),
    Layout { side: usize },
    CopyTooLarge { side: usize },
}

impl Refusal {
    pub fn explain(self, instance: &Instance, problem: &Description) -> String {
        let why = match self {
            Refusal::Inputs if instance.widens => format!("takes 8-bit floats, not {}", problem.a_type),
            Refusal::Inputs => {
                let [a, b] = instance.types;
                format!("multiplies {a} by {b}, not {} by {}", problem.a_type, problem.b_type)
            }
            Refusal::Output => {
                let results = DType::ALL.iter().filter(|&&it| instance.writes(it)).map(|it| it.name());
                format!("writes {}, not {}", results.collect::<Vec<_>>().join(" or "), problem.c_type)
            }
            Refusal::LongK => "needs a K of under 4 MiB".into(),
            Refusal::LongSum => format!("sums at most {} integers for a result of floats", problem.longest_sum()),
            Refusal::Prepared if problem.prepared_b => "does not take a B that is prepared in blocks".into(),
            Refusal::Prepared => "needs a prepared B, with a K of under 4 MiB that is a multiple of 64 bytes".into(),
            Refusal::NoK => "needs a K of at least 1".into(),
            Refusal::Shape(StaticShape { a, b, schedule, .. }) => {
                let (m, n, k, parts) = (a.rows, b.cols, a.cols, schedule.parts());
                format!("is compiled for one packed, aligned product of {m}x{n}x{k} with K in {parts} parts")
            }
            Refusal::Layout { side } => format!(
                "needs {} to be {:?}, with an address, strides and contiguous extent that are multiples of 16 bytes \
                 and a leading stride under 4 MiB",
                ["A", "B"][side],
                instance.tiling.orders[side]
            ),
            Refusal::CopyTooLarge { side } => {
                format!("would need a copy of {} of over 8 GiB, or with rows of 4 MiB or more", ["A", "B"][side])
            }
        };
        format!("{} {why}", instance.name)
    }
}

/// Whether `instance` reads 8-bit floats that a copy has widened to bf16.
fn takes_widened_copies(instance: &Instance, problem: &Description) -> bool {
    problem.a_type.is_fp8() && instance.types[0] == DType::Bf16 && instance.output == DType::F16 && !instance.widens
}

/// Whether `instance` takes the problem's types and its K.
#[inline]
pub(super) fn takes(instance: &Instance, problem: &Description) -> Result<(), Refusal> {
    let widened = takes_widened_copies(instance, problem);
    let takes_inputs =
        if instance.widens { problem.a_type.is_fp8() } else { instance.types == [problem.a_type, problem.b_type] };
    if !takes_inputs && !widened {
        return Err(Refusal::Inputs);
    }
    if !instance.writes(problem.c_type) {
        return Err(Refusal::Output);
    }
    if instance.tiling.is_prepared != problem.prepared_b {
        return Err(Refusal::Prepared);
    }
    if matches!(instance.kind, Kind::Relay | Kind::Ring) && problem.k * problem.a_type.size() >= MAX_LEADING_BYTES {
        return Err(Refusal::LongK);
    }
    match instance.launcher {
        Launcher::Tensors(_) if problem.k == 0 => Err(Refusal::NoK),
        Launcher::Tensors(_) if problem.k > problem.longest_sum() => Err(Refusal::LongSum),
        _ => Ok(()),
    }
}

/// `problem` is canonical, and `sides` are its own.
#[inline]
pub(super) fn copies(instance: &'static Instance, problem: &Description, sides: &[Side; 2]) -> Result<Copies, Refusal> {
    takes(instance, problem)?;
    if problem.b_share.is_some() {
        return Ok([None; 2]);
    }
    if let Some(shape) = instance.shape.as_ref().filter(|shape| !has_shape(problem, shape)) {
        return Err(Refusal::Shape(shape));
    }
    let (tiling, mut copies) = (&instance.tiling, [None; 2]);
    let (tensors, widened) =
        (matches!(instance.launcher, Launcher::Tensors(_)), takes_widened_copies(instance, problem));
    for (side, copy) in copies.iter_mut().enumerate().take(if problem.prepared_b { 1 } else { 2 }) {
        let reads = if tensors { Side::has_tensor } else { Side::has_vectors };
        if !widened && (!tiling.is_aligned || reads(&sides[side], problem.k, tiling.k_is_contiguous(side))) {
            continue;
        }
        // A copy may pad K, which the other side must then do too, unless the copy engine pads it.
        let along_k = tiling.k_is_contiguous(side);
        if !(tensors || along_k && tiling.k_is_contiguous(1 - side)) {
            return Err(Refusal::Layout { side });
        }
        let dtype = if widened { DType::Bf16 } else { sides[side].dtype };
        *copy = Some(Packed::of(&sides[side], problem.k, along_k, dtype).ok_or(Refusal::CopyTooLarge { side })?);
    }
    Ok(copies)
}

fn has_shape(problem: &Description, shape: &StaticShape) -> bool {
    let Description { batch, m, n, k, a, b, c, split_k, unaligned_a, unaligned_b, .. } = *problem;
    (batch == 1 && !unaligned_a && !unaligned_b && split_k.is_none_or(|parts| parts == shape.schedule.parts()))
        && [geometry(a, m, k), geometry(b, k, n), geometry(c, m, n)] == [shape.a, shape.b, shape.c]
}
