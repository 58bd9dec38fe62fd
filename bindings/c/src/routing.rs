//! Choosing each token's experts.

use std::ffi::c_void;

use wavetile::moe::{self, Router, Score};

use crate::device::Device;
use crate::gemm::{Input, count, row_stride};
use crate::sized;
use crate::status::{Status, guarded, null};

/// From logits to each token's best experts. The best comes first, and of equals the lower id. The members after `ids`
/// may be left zero, which gives the softmax over all experts.
#[repr(C)]
pub struct Routing {
    /// `sizeof(wavetile_routing)`. Later versions add members at the end, and take those that a program lacks for zero.
    pub size: usize,
    pub tokens: i64,
    pub experts: i64,
    pub top_k: i64,
    /// Tokens by experts with a `col_stride` of 1, of F16, BF16 or F32.
    pub logits: Input,
    /// Both results are tokens by `top_k`, packed, in device memory.
    pub weights: *mut f32,
    pub ids: *mut i32,
    /// Unless it is 0, a weight is its logit's sigmoid.
    pub sigmoid: i32,
    /// Unless it is 0, a token's weights are divided by their sum.
    pub renormalize: i32,
    /// A value for each expert in device memory, unless it is null. It is added to the scores only to choose by them.
    pub correction_bias: *const f32,
    /// Unless it is 0, the experts are in that many groups, and a token chooses from its `kept_groups` best. A group is
    /// worth the sum of its best two if there is a bias, and else its best.
    pub groups: i64,
    pub kept_groups: i64,
    /// Unless it is 0, it multiplies the weights last.
    pub scale: f64,
}

/// The size of `Routing` in its first release. A new member goes after these bytes, and changes nothing when it is zero.
const FIRST_SIZE: usize = 128;

/// Queues a routing. It needs no workspace.
///
/// # Safety
/// `routing` is null, or its `size` is true. Its operands are memory of this device until the work has finished, and
/// `stream` is null or a stream of this device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_route(
    device: Option<&Device>,
    routing: *const Routing,
    stream: *mut c_void,
) -> Status {
    guarded(|| {
        // SAFETY: the caller's promise, and any bits are a `Routing`.
        let it = unsafe { sized::read(routing, "routing", FIRST_SIZE) }?;
        let (device, (dtype, strides)) =
            (device.ok_or_else(|| null("device"))?.plans.device(), it.logits.read("logits")?);
        let (experts, top_k) = (count("experts", it.experts)?, count("top_k", it.top_k)?);
        let [groups, kept] =
            if it.groups == 0 { [1, 1] } else { [count("groups", it.groups)?, count("kept_groups", it.kept_groups)?] };
        let routing = moe::Routing::new(dtype, count("tokens", it.tokens)?, experts, top_k)
            .row_strides(row_stride("logits", strides, experts)?, top_k)
            .score(if it.sigmoid == 0 { Score::Softmax } else { Score::Sigmoid })
            .renormalize(it.renormalize != 0)
            .correction_bias(!it.correction_bias.is_null())
            .groups(groups, kept)
            .scale(if it.scale == 0.0 { 1.0 } else { it.scale as f32 });
        let (router, [logits, bias]) =
            (Router::new(device, &routing)?, [it.logits.data as u64, it.correction_bias as u64]);
        // SAFETY: the caller's promise.
        Ok(unsafe { router.launch_raw(&device.borrow_stream(stream), logits, bias, it.weights as u64, it.ids as u64) }?)
    })
}
