//! Quantised weights on a device, and the layer that multiplies by them.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use wavetile::quantized::{self, Addresses, Plan, PlanCache, Problem};

use crate::device::Device;
use crate::gemm::{Input, Output, check_workspace, count, row_stride};
use crate::quantized::{Quantized, create, describe, destroy};
use crate::sized;
use crate::status::{Result, Status, guarded, invalid, null};

/// A quantised matrix of N x K on a device, in the form that its kernels read. Any number of threads may share one.
pub struct Weights {
    weights: quantized::Weights,
    device: wavetile::Device,
    plans: Arc<PlanCache>,
}

/// `y = x W' + bias`, rounded once. There is no batch, so batch strides do not count. The members after `y` may be left
/// zero.
#[repr(C)]
pub struct Layer {
    /// `sizeof(wavetile_layer)`. Later versions add members at the end, and take those that a program lacks for zero.
    pub size: usize,
    /// The rows of x and y. It may be 0.
    pub m: i64,
    /// M x K, of F16 or BF16. Or else it has the weights' codes already, and `x_scales`: E4M3 or the chip's own e4m3
    /// for fp8_block and fp8_channel, I8 for int8_channel, E4M3 for mxfp8, and for mxfp4 U8 with the even k in the low
    /// half.
    pub x: Input,
    /// M x N with a `col_stride` of 1, of F32 or x's type. After an x of codes, it is F16, BF16 or F32.
    pub y: Output,
    /// N values of F16, BF16 or F32 with the strides 0, 1 and 0, unless its data is null.
    pub bias: Input,
    /// For an x of codes, M rows of scales: an F32 for each 128 of K in fp8_block, one F32 in fp8_channel and
    /// int8_channel, and in mxfp4 and mxfp8 a U8 that holds an E8M0 for each 32 of K.
    pub x_scales: Input,
    /// The most parts to split each sum into, or 0 for the planner's choice.
    pub split_k: i64,
}

/// The size of `Layer` in its first release. A new member goes after these bytes, and changes nothing when it is zero.
const FIRST_SIZE: usize = 184;

impl Layer {
    fn plan(&self, Weights { weights, plans, .. }: &Weights) -> Result<Arc<Plan>> {
        let ((x_type, of_x), (y_type, of_y), n) = (self.x.read("x")?, self.y.read("y")?, weights.shape()[0]);
        let bias = (!self.bias.data.is_null()).then(|| self.bias.read("bias")).transpose()?;
        if bias.is_some_and(|(_, strides)| strides.row != 0 || n > 1 && strides.col != 1) {
            return Err(invalid("a layer's bias has a row_stride of 0 and a col_stride of 1".into()));
        }
        let split_k = u32::try_from(count("split_k", self.split_k)?).unwrap_or(u32::MAX);
        let mut problem = Problem::new(weights, count("m", self.m)?, x_type)
            .x_strides([of_x.row, of_x.col])
            .y(y_type, row_stride("y", of_y, n)?)
            .bias(bias.map(|bias| bias.0))
            .split_k((split_k != 0).then_some(split_k))
            .unaligned(self.x.is_unaligned() || self.x_scales.is_unaligned());
        // The pointer cannot tell, since scales of no elements may be null.
        if x_type.size() == 1 {
            let (given, strides) = self.x_scales.read("x_scales")?;
            problem = problem.quantized_x(x_type, [strides.row, strides.col]);
            let (_, wanted, _) = problem.columns();
            if given != wanted {
                return Err(invalid(format!("x_scales.type must be {wanted} in {}, not {given}", weights.format())));
            }
        } else if !self.x_scales.data.is_null() {
            return Err(invalid(format!("x_scales are for an x of codes, and this one is {x_type}")));
        }
        Ok(plans.get(&problem)?)
    }
}

/// Copies a matrix to a device, once for any number of layers' calls. The weights may outlive both the matrix and
/// `wavetile_close`. On failure `*weights` is null.
#[unsafe(no_mangle)]
pub extern "C" fn wavetile_prepare(
    device: Option<&Device>,
    quantized: Option<&Quantized>,
    weights: Option<&mut *mut Weights>,
) -> Status {
    create("weights", weights, || {
        let Device { plans, layer_plans, .. } = device.ok_or_else(|| null("device"))?;
        let weights = quantized.ok_or_else(|| null("quantized"))?.0.prepare(plans.device())?;
        Ok(Weights { weights, device: plans.device().clone(), plans: layer_plans.clone() })
    })
}

/// As `wavetile_quantized_describe`.
#[unsafe(no_mangle)]
pub extern "C" fn wavetile_weights_describe(
    weights: Option<&Weights>,
    format: Option<&mut *const c_char>,
    n: Option<&mut i64>,
    k: Option<&mut i64>,
) -> Status {
    guarded(|| {
        let Weights { weights, .. } = weights.ok_or_else(|| null("weights"))?;
        describe((weights.format(), weights.shape()), format, [n, k]);
        Ok(())
    })
}

/// Waits for the device, and frees weights. Null is ignored.
///
/// # Safety
/// No call uses them now or later, and no graph that does is launched again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_weights_free(weights: *mut Weights) {
    // SAFETY: the caller's promise.
    unsafe { destroy(weights) }
}

/// Gives the bytes of workspace that a layer needs, and loads its kernels. No pointer in `layer` is followed: all that
/// counts is whether the bias is null, and whether x and its scales are aligned to 16 bytes, as null is.
///
/// # Safety
/// `layer` is null, or its `size` is true.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_linear_workspace_size(
    weights: Option<&Weights>,
    layer: *const Layer,
    bytes: Option<&mut usize>,
) -> Status {
    guarded(|| {
        let bytes = bytes.ok_or_else(|| null("bytes"))?;
        *bytes = 0;
        // SAFETY: the caller's promise, and any bits are a `Layer`.
        let layer = unsafe { sized::read(layer, "layer", FIRST_SIZE) }?;
        *bytes = layer.plan(weights.ok_or_else(|| null("weights"))?)?.workspace_bytes();
        Ok(())
    })
}

/// Queues a layer on the weights' device. The workspace, the stream and graphs are as in
/// `wavetile_gemm_strided_batched`.
///
/// # Safety
/// `layer` is null, or its `size` is true. Its operands and the workspace are memory of the weights' device until the
/// work has finished, and `stream` is null or a stream of that device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_linear(
    weights: Option<&Weights>,
    layer: *const Layer,
    workspace: *mut c_void,
    workspace_bytes: usize,
    stream: *mut c_void,
) -> Status {
    guarded(|| {
        // SAFETY: the caller's promise, and any bits are a `Layer`.
        let layer = unsafe { sized::read(layer, "layer", FIRST_SIZE) }?;
        let weights = weights.ok_or_else(|| null("weights"))?;
        let plan = layer.plan(weights)?;
        check_workspace(plan.workspace_bytes(), workspace, workspace_bytes)?;
        let mut at = Addresses::default();
        (at.x, at.x_scales, at.weights) = (layer.x.data as u64, layer.x_scales.data as u64, weights.weights.address());
        (at.bias, at.y, at.workspace) = (layer.bias.data as u64, layer.y.data as u64, workspace as u64);
        // SAFETY: the caller's promise, and freeing the weights waits for the work.
        Ok(unsafe { plan.launch_raw(&weights.device.borrow_stream(stream), &at) }?)
    })
}
