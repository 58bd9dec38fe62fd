//! Expert layers.

use std::ffi::c_void;
use std::sync::Arc;

use wavetile::DType;
use wavetile::gemm::Strides;
use wavetile::moe::{self, Addresses, Plan, Problem};

use crate::device::Device;
use crate::gemm::{Input, Output, activation, check_workspace, count, dtype, require_type, row_stride};
use crate::quantized::{Quantized, create, destroy, slice};
use crate::sized;
use crate::status::{Result, Status, guarded, invalid, null};

/// Which of the first projection's rows are gates.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum Gating {
    /// The first half of its 2I.
    Halves = 0,
    /// The even ones, as in gpt-oss.
    Pairs = 1,
    /// It has I rows, and no up projection. The second projection's stack has this too.
    None = 2,
}

/// One quantised projection of every expert on a device. Any number of threads may share one.
pub struct Stack {
    stack: moe::Stack,
    device: String,
}

/// For each token, `y = sum of weight * down(activation(gate(x)) * up(x))` over its slots, in their order. A slot whose
/// id is negative, or no expert of this rank, is skipped. The members after `activation` may be left zero.
#[repr(C)]
pub struct Experts {
    /// `sizeof(wavetile_experts)`. Later versions add members at the end, and take those that a program lacks for zero.
    pub size: usize,
    pub tokens: i64,
    /// The slots of a token.
    pub top_k: i64,
    /// Those of this rank.
    pub experts: i64,
    /// H.
    pub hidden: i64,
    /// I.
    pub intermediate: i64,
    /// Tokens by H with a `col_stride` of 1, of F16 or BF16.
    pub x: Input,
    /// Likewise, of x's type.
    pub y: Output,
    /// 2I x H of x's type for each expert, `batch_stride` apart.
    pub gate_up: Input,
    /// H x I, likewise.
    pub down: Input,
    /// Tokens by `top_k`, packed, as the ids are.
    pub weights: *const c_void,
    pub ids: *const c_void,
    /// A `wavetile_activation`, which for most models is SILU.
    pub activation: i32,
    /// A `wavetile_gating`.
    pub gating: i32,
    /// F16 or BF16, in the place of F32.
    pub weights_type: i32,
    /// I64, in the place of I32.
    pub ids_type: i32,
    /// Each of these stands for its projection, unless it is null.
    pub gate_up_stack: *const Stack,
    pub down_stack: *const Stack,
    /// A packed row of x's type for each expert, unless it is null.
    pub gate_up_bias: *const c_void,
    pub down_bias: *const c_void,
    /// Unless it is 0, each gate is first made at most this, and each up projection brought within it of 0.
    pub limit: f32,
    /// Unless it is 0, the activation is `gate * sigmoid(1.702 * gate) * (up + 1)`, with a `limit` of 7 if that is 0.
    pub gpt_oss: i32,
    /// Unless it is null, this rank's number for each of `all_experts` ids, or -1, in device memory.
    pub expert_map: *const i32,
    pub all_experts: i64,
    /// Unless it is 0, the I of one more expert, which each token takes last with a weight of 1.
    pub shared_intermediate: i64,
    pub shared_gate_up: Input,
    pub shared_down: Input,
    pub shared_gate_up_stack: *const Stack,
    pub shared_down_stack: *const Stack,
    /// Unless it is 0, the most workspace to ask for. The tokens are then taken in pieces.
    pub workspace_limit: usize,
}

/// The size of `Experts` in its first release. A new member goes after these bytes, and changes nothing when it is zero.
const FIRST_SIZE: usize = 408;
const GPT_OSS_LIMIT: f32 = 7.0;

fn gating(code: i32) -> Result<moe::Gating> {
    let all =
        [(Gating::Halves, moe::Gating::Halves), (Gating::Pairs, moe::Gating::Pairs), (Gating::None, moe::Gating::None)];
    let known = all.into_iter().find(|it| it.0 as i32 == code);
    known.map(|it| it.1).ok_or_else(|| invalid(format!("gating is {code}, which is no wavetile_gating")))
}

/// A projection's member with its name, and any stack that stands for it.
type Projection<'a> = (&'static str, &'a Input, Option<&'a Stack>);

impl Experts {
    /// Both of the experts that tokens choose, and both of the shared one.
    ///
    /// # Safety
    /// Each stack is null or alive.
    unsafe fn projections(&self) -> [[Projection<'_>; 2]; 2] {
        let stacks = [self.gate_up_stack, self.down_stack, self.shared_gate_up_stack, self.shared_down_stack];
        // SAFETY: the caller's promise.
        let stacks = stacks.map(|stack| unsafe { stack.as_ref() });
        [
            [("gate_up", &self.gate_up, stacks[0]), ("down", &self.down, stacks[1])],
            [("shared_gate_up", &self.shared_gate_up, stacks[2]), ("shared_down", &self.shared_down, stacks[3])],
        ]
    }

    fn plan(&self, device: &Device, [routed, shared]: [[Projection<'_>; 2]; 2]) -> Result<Arc<Plan>> {
        let ((x_type, of_x), (y_type, of_y)) = (self.x.read("x")?, self.y.read("y")?);
        require_type("y", y_type, x_type)?;
        let (hidden, mut unaligned) = (count("hidden", self.hidden)?, self.x.is_unaligned());
        let mut experts = |both: [Projection<'_>; 2], number: usize, intermediate: usize| {
            let strides = |(name, input, stack): Projection<'_>| match stack {
                Some(Stack { device: holder, .. }) if *holder != device.plans.device().info().id => {
                    Err(invalid(format!("{name}_stack is on {holder}")))
                }
                Some(_) => Ok(Strides::row_major(0, 0)),
                None => input.read(name).and_then(|(given, it)| require_type(name, given, x_type).map(|()| it)),
            };
            unaligned |= both.iter().any(|(_, input, stack)| stack.is_none() && input.is_unaligned());
            let experts = moe::Experts::new(number, hidden, intermediate).gating(gating(self.gating)?);
            let forms = both.map(|(.., stack)| stack.map(|it| it.stack.form()));
            Result::Ok(experts.strides(strides(both[0])?, strides(both[1])?).stacked(forms))
        };
        let routed = experts(routed, count("experts", self.experts)?, count("intermediate", self.intermediate)?)?;
        let routed = routed.biases(!self.gate_up_bias.is_null(), !self.down_bias.is_null());
        let or_usual = |name, code, usual| if code == 0 { Ok(usual) } else { dtype(name, code) };
        let mut problem = Problem::new(x_type, count("tokens", self.tokens)?, count("top_k", self.top_k)?, routed)
            .activation(activation(self.activation)?)
            .row_strides(row_stride("x", of_x, hidden)?, row_stride("y", of_y, hidden)?)
            .slot_types(
                or_usual("weights_type", self.weights_type, DType::F32)?,
                or_usual("ids_type", self.ids_type, DType::I32)?,
            );
        if self.gpt_oss != 0 {
            problem = problem.gpt_oss(GPT_OSS_LIMIT);
        }
        if self.limit != 0.0 {
            problem = problem.limit(self.limit);
        }
        if !self.expert_map.is_null() {
            problem = problem.expert_map(count("all_experts", self.all_experts)?);
        }
        if self.shared_intermediate != 0 {
            problem = problem.shared(experts(shared, 1, count("shared_intermediate", self.shared_intermediate)?)?);
        }
        if self.workspace_limit != 0 {
            problem = problem.workspace_limit(self.workspace_limit);
        }
        Ok(device.expert_plans.get(&problem.unaligned(unaligned))?)
    }
}

/// Copies one projection of `count` experts to a device. They have one format and shape, and `gating` is a
/// `wavetile_gating`. The stack may outlive the matrices. On failure `*stack` is null.
///
/// # Safety
/// `experts` has `count` pointers, each null or to a matrix.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_stack_prepare(
    device: Option<&Device>,
    experts: *const *const Quantized,
    count: usize,
    gating: i32,
    stack: Option<&mut *mut Stack>,
) -> Status {
    create("stack", stack, || {
        let device = device.ok_or_else(|| null("device"))?.plans.device();
        // SAFETY: the caller's promise.
        let matrices = unsafe { slice("experts", experts, count) }?.iter().map(|it| unsafe { it.as_ref() });
        let matrices = matrices.map(|it| it.map(|it| &it.0).ok_or_else(|| null("one of experts")));
        let stack = moe::Stack::new(device, matrices.collect::<Result<Vec<_>>>()?, self::gating(gating)?)?;
        Ok(Stack { stack, device: device.info().id.clone() })
    })
}

/// Waits for the device, and frees a stack. Null is ignored.
///
/// # Safety
/// No call uses it now or later, and no graph that does is launched again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_stack_free(stack: *mut Stack) {
    // SAFETY: the caller's promise.
    unsafe { destroy(stack) }
}

/// Gives the bytes of workspace that an expert layer needs, and loads its kernels. Of its pointers only the stacks are
/// followed: all that counts of the others is which are null, and whether x and the weights are aligned to 16 bytes.
///
/// # Safety
/// `experts` is null, or its `size` is true and its stacks are null or alive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_moe_workspace_size(
    device: Option<&Device>,
    experts: *const Experts,
    bytes: Option<&mut usize>,
) -> Status {
    guarded(|| {
        let (bytes, device) = (bytes.ok_or_else(|| null("bytes"))?, device.ok_or_else(|| null("device")));
        *bytes = 0;
        // SAFETY: the caller's promise, and any bits are an `Experts`.
        let it = unsafe { sized::read(experts, "experts", FIRST_SIZE) }?;
        // SAFETY: the caller's promise.
        *bytes = it.plan(device?, unsafe { it.projections() })?.workspace_bytes();
        Ok(())
    })
}

/// Queues an expert layer. The workspace, the stream and graphs are as in `wavetile_gemm_strided_batched`, and a graph
/// that captures it is right for any ids.
///
/// # Safety
/// As for `wavetile_moe_workspace_size`. Its operands and the workspace are memory of this device until the work has
/// finished, and `stream` is null or a stream of this device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_moe(
    device: Option<&Device>,
    experts: *const Experts,
    workspace: *mut c_void,
    workspace_bytes: usize,
    stream: *mut c_void,
) -> Status {
    guarded(|| {
        // SAFETY: the caller's promise, and any bits are an `Experts`.
        let (it, device) =
            (unsafe { sized::read(experts, "experts", FIRST_SIZE) }?, device.ok_or_else(|| null("device"))?);
        // SAFETY: the caller's promise.
        let projections = unsafe { it.projections() };
        let (plan, mut at) = (it.plan(device, projections)?, Addresses::default());
        check_workspace(plan.workspace_bytes(), workspace, workspace_bytes)?;
        let address = |(_, input, stack): Projection<'_>| stack.map_or(input.data as u64, |it| it.stack.address());
        [[at.gate_up, at.down], [at.shared_gate_up, at.shared_down]] = projections.map(|both| both.map(address));
        (at.x, at.y, at.weights, at.ids) = (it.x.data as u64, it.y.data as u64, it.weights as u64, it.ids as u64);
        (at.gate_up_bias, at.down_bias) = (it.gate_up_bias as u64, it.down_bias as u64);
        (at.expert_map, at.workspace) = (it.expert_map as u64, workspace as u64);
        // SAFETY: the caller's promise, and freeing a stack waits for the work.
        Ok(unsafe { plan.launch_raw(&device.plans.device().borrow_stream(stream), &at) }?)
    })
}
