//! The strided batched product.

use std::ffi::c_void;
use std::sync::Arc;

use wavetile::DType;
use wavetile::gemm::{self, Addresses, Bias, Plan, Problem, Scale, Strides};

use crate::device::Device;
use crate::sized;
use crate::status::{Failure, Result, Status, guarded, invalid, null};

/// Element types. 0 is none, so that a type that was left out is noticed.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum Type {
    F16 = 1,
    Bf16 = 2,
    F32 = 3,
    I8 = 4,
    I32 = 5,
    E4m3 = 6,
    E5m2 = 7,
    E4m3Fnuz = 8,
    E5m2Fnuz = 9,
    F64 = 10,
    /// For quantised layers: pairs of fp4 codes, and E8M0 scales.
    U8 = 11,
    /// For a checkpoint's tensors, and the ids of experts.
    I64 = 12,
}

/// A function applied to each element of C before it is rounded.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum Activation {
    None = 0,
    Relu = 1,
    Gelu = 2,
    GeluTanh = 3,
    Silu = 4,
}

/// Matrices in device memory. Element (i, j) of matrix p is `p * batch_stride + i * row_stride + j * col_stride`
/// elements after `data`. Strides are not negative, and 0 repeats.
#[repr(C)]
pub struct Input {
    pub data: *const c_void,
    /// A `wavetile_type`.
    pub r#type: i32,
    pub row_stride: i64,
    pub col_stride: i64,
    pub batch_stride: i64,
}

/// As `wavetile_input`, for writing. It may share no byte with itself or with another operand.
#[repr(C)]
pub struct Output {
    pub data: *mut c_void,
    /// A `wavetile_type`.
    pub r#type: i32,
    pub row_stride: i64,
    pub col_stride: i64,
    pub batch_stride: i64,
}

/// The scales of A or of B, in device memory.
#[repr(C)]
pub struct Scales {
    /// Null for no scales.
    pub data: *const f32,
    /// 0 for one scale a matrix; otherwise there is one for each row of A, or for each column of B.
    pub per_channel: i32,
    /// 0 if the batch shares them.
    pub batch_stride: i64,
}

/// For each of the batch, `C = scale_c * activation(alpha * scale_a * scale_b * A B + bias + beta * C)`, rounded once.
/// The members after `beta` may be left zero.
#[repr(C)]
pub struct Gemm {
    /// `sizeof(wavetile_gemm)`. Later versions add members at the end, and take those that a program lacks for zero.
    pub size: usize,
    /// The number of products.
    pub batch: i64,
    /// The rows of A and C. Each of m, n and k is below 2^31, and may be 0.
    pub m: i64,
    /// The columns of B and C.
    pub n: i64,
    /// The columns of A and rows of B.
    pub k: i64,
    pub a: Input,
    pub b: Input,
    pub c: Output,
    pub alpha: f32,
    /// With 0, C is not read.
    pub beta: f32,
    /// M x N, of f16, bf16, f32 or C's type if that has over 8 bits, unless its data is null. A
    /// linear layer's has the strides 0, 1 and 0.
    pub bias: Input,
    pub scale_a: Scales,
    pub scale_b: Scales,
    /// A `wavetile_activation`.
    pub activation: i32,
    /// The most parts to split each sum into, or 0 for the planner's choice.
    pub split_k: i32,
    /// M x N, for beta to multiply in the place of C, unless its data is null. It has C's type; if that has 8 bits, the
    /// bias's, or any that a bias may have.
    pub c_in: Input,
    /// One scale for a matrix, which multiplies the result just before it is rounded.
    pub scale_c: Scales,
    /// Unless it is null or C is empty, this float in device memory is set to C's largest magnitude before `scale_c`.
    pub amax: *mut f32,
    /// Unless it is 0, this stands for `alpha`. Only a product of f64 uses all its bits.
    pub alpha_f64: f64,
    /// The same for `beta`.
    pub beta_f64: f64,
    /// Unless it is 0, the bits of each row of C depend only on that row of A and on B.
    pub batch_invariant: i64,
}

const TYPES: [(Type, DType); 12] = [
    (Type::F16, DType::F16),
    (Type::Bf16, DType::Bf16),
    (Type::F32, DType::F32),
    (Type::I8, DType::I8),
    (Type::I32, DType::I32),
    (Type::E4m3, DType::E4m3),
    (Type::E5m2, DType::E5m2),
    (Type::E4m3Fnuz, DType::E4m3Fnuz),
    (Type::E5m2Fnuz, DType::E5m2Fnuz),
    (Type::F64, DType::F64),
    (Type::U8, DType::U8),
    (Type::I64, DType::I64),
];

const ACTIVATIONS: [(Activation, gemm::Activation); 5] = [
    (Activation::None, gemm::Activation::None),
    (Activation::Relu, gemm::Activation::Relu),
    (Activation::Gelu, gemm::Activation::Gelu),
    (Activation::GeluTanh, gemm::Activation::GeluTanh),
    (Activation::Silu, gemm::Activation::Silu),
];

pub fn count(name: impl std::fmt::Display, value: i64) -> Result<usize> {
    value.try_into().map_err(|_| invalid(format!("{name} is {value}, but may not be negative")))
}

pub fn dtype(name: impl std::fmt::Display, code: i32) -> Result<DType> {
    let known = TYPES.iter().find(|known| known.0 as i32 == code);
    Ok(known.ok_or_else(|| invalid(format!("{name} is {code}, which is no wavetile_type")))?.1)
}

pub fn activation(code: i32) -> Result<gemm::Activation> {
    let known = ACTIVATIONS.iter().find(|known| known.0 as i32 == code);
    known.map(|it| it.1).ok_or_else(|| invalid(format!("activation is {code}, which is no wavetile_activation")))
}

/// The stride of the rows of a matrix of that many `cols`, which must be contiguous.
pub fn row_stride(name: &str, strides: Strides, cols: usize) -> Result<usize> {
    match cols > 1 && strides.col != 1 {
        true => Err(invalid(format!("{name}.col_stride is {}, but must be 1", strides.col))),
        false => Ok(strides.row),
    }
}

pub fn require_type(name: &str, given: DType, wanted: DType) -> Result {
    if given == wanted { Ok(()) } else { Err(invalid(format!("{name}.type must be {wanted}, not {given}"))) }
}

pub fn check_workspace(needed: usize, workspace: *mut c_void, bytes: usize) -> Result {
    let given = if workspace.is_null() { 0 } else { bytes };
    if given < needed {
        let message = format!("the workspace has {given} bytes, and this product needs {needed}");
        return Err(Failure(Status::WorkspaceTooSmall, message));
    }
    Ok(())
}

fn matrix(name: &str, code: i32, [row, col, batch]: [i64; 3]) -> Result<(DType, Strides)> {
    let dtype = dtype(format_args!("{name}.type"), code)?;
    let stride = |member, value| count(format_args!("{name}.{member}_stride"), value);
    Ok((dtype, Strides { row: stride("row", row)?, col: stride("col", col)?, batch: stride("batch", batch)? }))
}

impl Input {
    pub(crate) fn read(&self, name: &str) -> Result<(DType, Strides)> {
        matrix(name, self.r#type, [self.row_stride, self.col_stride, self.batch_stride])
    }

    pub(crate) fn is_unaligned(&self) -> bool {
        !self.data.addr().is_multiple_of(16)
    }
}

impl Output {
    pub(crate) fn read(&self, name: &str) -> Result<(DType, Strides)> {
        matrix(name, self.r#type, [self.row_stride, self.col_stride, self.batch_stride])
    }
}

impl Scales {
    fn read(&self, name: &str) -> Result<Option<Scale>> {
        if self.data.is_null() {
            return Ok(None);
        }
        let scale = if self.per_channel == 0 { Scale::PER_TENSOR } else { Scale::PER_CHANNEL };
        Ok(Some(scale.batch_stride(count(format_args!("{name}.batch_stride"), self.batch_stride)?)))
    }
}

/// The size of the first release's `Gemm`. A new member goes after these bytes, and changes nothing when it is zero.
const FIRST_SIZE: usize = 264;

impl Gemm {
    /// # Safety
    /// `gemm` is null, or its `size` is true.
    pub(crate) unsafe fn read(gemm: *const Gemm) -> Result<Gemm> {
        // SAFETY: the caller's promise, and any bits are a `Gemm`.
        unsafe { sized::read(gemm, "gemm", FIRST_SIZE) }
    }

    fn plan(&self, device: &Device) -> Result<Arc<Plan>> {
        Ok(device.plans.get(&self.problem()?)?)
    }

    pub(crate) fn problem(&self) -> Result<Problem> {
        let (a, b, c) = (self.a.read("a")?, self.b.read("b")?, self.c.read("c")?);
        let bias = (!self.bias.data.is_null()).then(|| self.bias.read("bias")).transpose()?;
        let c_in = (!self.c_in.data.is_null()).then(|| self.c_in.read("c_in")).transpose()?;
        let usual = if c.0.is_fp8() { DType::F32 } else { c.0 };
        let bias_type = bias.or(c_in.filter(|_| c.0.is_fp8())).map_or(usual, |it| it.0);
        let wanted = if c.0.is_fp8() { bias_type } else { c.0 };
        if let Some((given, _)) = c_in.filter(|c_in| c_in.0 != wanted) {
            return Err(invalid(format!("c_in.type must be {wanted}, not {given}")));
        }
        let factor = |narrow: f32, wide: f64| if wide == 0.0 { narrow.into() } else { wide };
        let split_k = count("split_k", self.split_k.into())? as u32;
        let problem =
            Problem::with_types([a.0, b.0, c.0], count("m", self.m)?, count("n", self.n)?, count("k", self.k)?)
                .batch(count("batch", self.batch)?)
                .a(a.1)
                .b(b.1)
                .c(c.1)
                .alpha_f64(factor(self.alpha, self.alpha_f64))
                .beta_f64(factor(self.beta, self.beta_f64))
                .bias_type(bias_type)
                .c_in(c_in.map(|c_in| c_in.1))
                .scale_c(self.scale_c.read("scale_c")?)
                .amax(!self.amax.is_null())
                .batch_invariant(self.batch_invariant != 0)
                .bias(bias.map(|bias| Bias::Strided(bias.1)))
                .scale_a(self.scale_a.read("scale_a")?)
                .scale_b(self.scale_b.read("scale_b")?)
                .activation(activation(self.activation)?)
                .split_k((split_k != 0).then_some(split_k))
                .unaligned(self.a.is_unaligned(), self.b.is_unaligned());
        Ok(problem)
    }
}

/// Gives the bytes of workspace that a product needs, often 0, and loads its kernels. No pointer in `gemm` is followed:
/// all that counts is whether the optional operands are null, and whether A and B are aligned to 16 bytes, as null is.
///
/// # Safety
/// `gemm` is null, or its `size` is true.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_gemm_workspace_size(
    device: Option<&Device>,
    gemm: *const Gemm,
    bytes: Option<&mut usize>,
) -> Status {
    guarded(|| {
        let bytes = bytes.ok_or_else(|| null("bytes"))?;
        *bytes = 0;
        // SAFETY: the caller's promise.
        let gemm = unsafe { Gemm::read(gemm) }?;
        *bytes = gemm.plan(device.ok_or_else(|| null("device"))?)?.workspace_bytes();
        Ok(())
    })
}

/// Queues a product on a `hipStream_t` or `cudaStream_t`, or on the default stream if that is null. It allocates no
/// device memory and waits for nothing, so a graph can capture it. The workspace is aligned to 16 bytes and needs no
/// clearing, unless a product on it was aborted; products that may run at the same time each need their own.
///
/// # Safety
/// `gemm` is null, or its `size` is true. Its operands and the workspace are memory of this device until the work has
/// finished, and `stream` is null or a stream of this device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_gemm_strided_batched(
    device: Option<&Device>,
    gemm: *const Gemm,
    workspace: *mut c_void,
    workspace_bytes: usize,
    stream: *mut c_void,
) -> Status {
    guarded(|| {
        // SAFETY: the caller's promise.
        let gemm = unsafe { Gemm::read(gemm) }?;
        let plan = gemm.plan(device.ok_or_else(|| null("device"))?)?;
        check_workspace(plan.workspace_bytes(), workspace, workspace_bytes)?;
        let mut at = Addresses::new(gemm.a.data as u64, gemm.b.data as u64, gemm.c.data as u64);
        (at.bias, at.workspace) = (gemm.bias.data as u64, workspace as u64);
        (at.scale_a, at.scale_b) = (gemm.scale_a.data as u64, gemm.scale_b.data as u64);
        (at.c_in, at.scale_c, at.amax) = (gemm.c_in.data as u64, gemm.scale_c.data as u64, gemm.amax as u64);
        // SAFETY: the caller's promise.
        Ok(unsafe { plan.launch_raw(&plan.device().borrow_stream(stream), &at) }?)
    })
}
