//! Grouped products.

use std::ffi::c_void;

use wavetile::grouped::{Addresses, Problem, Products};

use crate::device::Device;
use crate::gemm::{Gemm, Input, Output, check_workspace, count, require_type};
use crate::quantized::slice;
use crate::sized;
use crate::status::{Failure, Result, Status, guarded, null};

/// A product `C = A B` of F16 or BF16 for each group, whose sizes only the device knows. The members after `ends` may be
/// left zero.
#[repr(C)]
pub struct Groups {
    /// `sizeof(wavetile_groups)`. Later versions add members at the end, and take those that a program lacks for zero.
    pub size: usize,
    /// At most 16,384.
    pub groups: i64,
    /// The rows of A and C, of all groups together.
    pub m: i64,
    pub n: i64,
    pub k: i64,
    pub a: Input,
    /// Its `batch_stride` goes from one group's matrix to the next.
    pub b: Input,
    /// Its rows after the last group become zeros.
    pub c: Output,
    /// In device memory, the row before which each group ends. A group starts where the one before it ends.
    pub ends: *const i32,
    /// N packed values of A's type for each group, unless it is null.
    pub bias: *const c_void,
    /// Unless it is 0, the groups share out K. There is then one B, no bias, and a C for each group, which is zeros if
    /// the group is empty. That is the gradient of the other form's B.
    pub along_k: i64,
}

/// The size of `Groups` in its first release. A new member goes after these bytes, and changes nothing when it is zero.
const FIRST_SIZE: usize = 184;

/// Queues a grouped product. It needs no workspace, and a graph that captures it is right for any `ends`.
///
/// # Safety
/// `groups` is null, or its `size` is true. Its operands are memory of this device until the work has finished, and
/// `stream` is null or a stream of this device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_grouped_gemm(
    device: Option<&Device>,
    groups: *const Groups,
    stream: *mut c_void,
) -> Status {
    guarded(|| {
        // SAFETY: the caller's promise, and any bits are a `Groups`.
        let (it, device) =
            (unsafe { sized::read(groups, "groups", FIRST_SIZE) }?, device.ok_or_else(|| null("device"))?);
        let ((dtype, a), (b_type, b), (c_type, c)) = (it.a.read("a")?, it.b.read("b")?, it.c.read("c")?);
        require_type("b", b_type, dtype).and_then(|()| require_type("c", c_type, dtype))?;
        let cut = if it.along_k == 0 { Problem::of_rows } else { Problem::of_depth };
        let problem =
            cut(dtype, count("groups", it.groups)?, [count("m", it.m)?, count("n", it.n)?, count("k", it.k)?]);
        let problem =
            problem.a(a).b(b).c(c).bias(!it.bias.is_null()).unaligned(it.a.is_unaligned() || it.b.is_unaligned());
        let (plan, mut at) = (device.group_plans.get(&problem)?, Addresses::default());
        (at.a, at.b, at.c) = (it.a.data as u64, it.b.data as u64, it.c.data as u64);
        (at.ends, at.bias) = (it.ends as u64, it.bias as u64);
        // SAFETY: the caller's promise.
        Ok(unsafe { plan.launch_raw(&device.plans.device().borrow_stream(stream), &at) }?)
    })
}

/// The products, planned, and the addresses of each one's operands.
///
/// # Safety
/// `gemms` is null or has `count` pointers, each null or to a product whose `size` is true.
unsafe fn products(device: &Device, gemms: *const *const Gemm, count: usize) -> Result<(Products, Vec<[u64; 3]>)> {
    let read = |(number, &gemm): (usize, &*const Gemm)| {
        // SAFETY: the caller's promise.
        let read = unsafe { Gemm::read(gemm) }
            .and_then(|it| Ok((it.problem()?, [it.a.data as u64, it.b.data as u64, it.c.data as u64])));
        read.map_err(|Failure(status, why)| Failure(status, format!("gemms[{number}]: {why}")))
    };
    // SAFETY: the caller's promise.
    let gemms = unsafe { slice("gemms", gemms, count) }?;
    let (problems, addresses): (Vec<_>, _) = gemms.iter().enumerate().map(read).collect::<Result<_>>()?;
    Ok((Products::new(device.plans.device(), &problems)?, addresses))
}

/// Gives the bytes of workspace that `wavetile_gemm_list` needs, and loads its kernels.
///
/// # Safety
/// `gemms` has `count` pointers to products, each with a `size` that is true.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_gemm_list_workspace_size(
    device: Option<&Device>,
    gemms: *const *const Gemm,
    count: usize,
    bytes: Option<&mut usize>,
) -> Status {
    guarded(|| {
        let bytes = bytes.ok_or_else(|| null("bytes"))?;
        *bytes = 0;
        // SAFETY: the caller's promise.
        *bytes = unsafe { products(device.ok_or_else(|| null("device"))?, gemms, count) }?.0.workspace_bytes();
        Ok(())
    })
}

/// Queues independent products that differ in M, N and K. Small ones share a launch. Each has a `batch` and an `alpha`
/// of 1, and nothing but A, B and C.
///
/// # Safety
/// As for `wavetile_gemm_list_workspace_size` and `wavetile_gemm_strided_batched`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_gemm_list(
    device: Option<&Device>,
    gemms: *const *const Gemm,
    count: usize,
    workspace: *mut c_void,
    workspace_bytes: usize,
    stream: *mut c_void,
) -> Status {
    guarded(|| {
        let device = device.ok_or_else(|| null("device"))?;
        // SAFETY: the caller's promise.
        let (products, addresses) = unsafe { products(device, gemms, count) }?;
        check_workspace(products.workspace_bytes(), workspace, workspace_bytes)?;
        // SAFETY: the caller's promise.
        Ok(unsafe { products.launch_raw(&device.plans.device().borrow_stream(stream), &addresses, workspace as u64) }?)
    })
}
