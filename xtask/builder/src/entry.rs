//! A kernel's real entry point, written as LLVM IR because Rust cannot spell its arguments, bounds or LDS.

use std::fmt::Write;

use crate::Arch;
use crate::facts::{Argument, Facts};

/// The name that the Rust body is linked under.
pub const BODY: &str = "__wavetile_body";
/// Never defined: a call that outlives optimisation marks a tile made for another number of threads.
pub const WRONG_THREADS: &str = "__wavetile_wrong_threads";

/// The leading arguments that are in registers when a wave starts. Their address takes the other two of sixteen.
const PRELOADED_BYTES: u64 = 56;

/// The entry point, and the functions through which the language learns about its kernel.
pub fn module(facts: &Facts, arch: Arch) -> String {
    let Facts { name, threads, lds, frame, .. } = facts;
    let (convention, stack) = if arch.is_amd() { ("amdgpu_kernel", ", addrspace(5)") } else { ("ptx_kernel", "") };
    let (mut parameters, mut stores) = (Vec::new(), String::new());
    let mut end = 0;
    for (index, argument) in facts.arguments.iter().enumerate() {
        let (ty, attributes) = parameter(argument, arch);
        let mut value = format!("{ty} %\"{}\"", argument.name);
        end = u64::next_multiple_of(end, argument.bytes) + argument.bytes;
        let preloaded = if arch.preloads_arguments() && end <= PRELOADED_BYTES { "inreg" } else { "" };
        parameters.push(format!("{ty} {preloaded} {attributes} %\"{}\"", argument.name));
        if ty.contains("addrspace") {
            _ = writeln!(stores, "  %-generic{index} = addrspacecast {value} to ptr");
            value = format!("ptr %-generic{index}");
        }
        _ = writeln!(stores, "  %-field{index} = getelementptr i8, ptr %-frame, i64 {}", argument.frame_offset);
        _ = writeln!(stores, "  store {value}, ptr %-field{index}, align 1");
    }
    if facts.overlap {
        // Waiting first keeps at most one later kernel resident, and all but the last one complete when it starts.
        stores +=
            "  call void asm sideeffect \"griddepcontrol.wait; griddepcontrol.launch_dependents;\", \"~{memory}\"()\n";
    }
    let (parameters, attributes) = (parameters.join(", "), attributes(facts, arch));
    // Version 6 needs ROCm 6.3, so only the code that cannot do without it has it.
    let version = if arch.is_generic() { 600 } else { 500 };
    let (lds, frame_pointer, version) = if arch.is_amd() {
        (
            // Otherwise a load that no store precedes would be poison, and so would a test of bounds on it.
            format!("internal addrspace(3) externally_initialized global [{lds} x i8] poison"),
            "addrspacecast ptr addrspace(5) %-stack to ptr",
            format!("!llvm.module.flags = !{{!2}}\n!2 = !{{i32 1, !\"amdhsa_code_object_version\", i32 {version}}}"),
        )
    } else {
        // Static shared memory stops at 48 KiB.
        ("external addrspace(3) global [0 x i8]".into(), "bitcast ptr %-stack to ptr", String::new())
    };
    format!(
        r#"
@__wavetile_lds_base = {lds}, align 1024

declare void @{BODY}(ptr)
declare void @{WRONG_THREADS}(i32) nomerge nounwind

define {convention} void @{name}({parameters}) nounwind {attributes} !reqd_work_group_size !0 {{
  %-stack = alloca [{frame} x i8], align 64{stack}
  %-frame = {frame_pointer}
  call void @llvm.memset.p0.i64(ptr %-frame, i8 0, i64 {frame}, i1 false)
{stores}  call void @{BODY}(ptr %-frame)
  ret void
}}

define ptr @__wavetile_lds() {{
  ret ptr addrspacecast (ptr addrspace(3) @__wavetile_lds_base to ptr)
}}

define i32 @__wavetile_threads() {{
  ret i32 {threads}
}}

define void @__wavetile_expect_threads(i32 %expected) {{
  %same = icmp eq i32 %expected, {threads}
  br i1 %same, label %done, label %wrong
wrong:
  call void @{WRONG_THREADS}(i32 %expected)
  br label %done
done:
  ret void
}}

!0 = !{{i32 {threads}, i32 1, i32 1}}
!llvm.ident = !{{!1}}
!1 = !{{!"{line}"}}
{version}
"#,
        line = facts.line
    )
}

/// An argument's type and attributes.
fn parameter(argument: &Argument, arch: Arch) -> (String, &'static str) {
    match argument.ty.as_str() {
        "tensormap" if arch.is_amd() => ("ptr addrspace(4)".into(), "byref([128 x i8]) align 64"),
        "tensormap" => ("ptr".into(), "byval([128 x i8]) align 64 \"nvvm.grid_constant\""),
        "f32" => ("float".into(), "noundef"),
        "f64" => ("double".into(), "noundef"),
        pointer if pointer.starts_with('*') => ("ptr addrspace(1)".into(), "noundef"),
        _ => (format!("i{}", argument.bytes * 8), "noundef"),
    }
}

fn attributes(facts: &Facts, arch: Arch) -> String {
    const SIMDS_PER_COMPUTE_UNIT: u64 = 4;
    let Facts { threads, waves, occupancy, cluster, .. } = *facts;
    let mut pairs = vec![("target-cpu", arch.cpu.to_owned())];
    if arch.is_amd() {
        pairs.push(("amdgpu-flat-work-group-size", format!("{threads},{threads}")));
        pairs.push(("amdgpu-waves-per-eu", (occupancy * waves).div_ceil(SIMDS_PER_COMPUTE_UNIT).to_string()));
        pairs.push(("uniform-work-group-size", "true".into()));
        pairs.extend((!facts.allow_agprs && !arch.needs_agprs()).then(|| ("amdgpu-agpr-alloc", "0".into())));
    } else {
        pairs.extend([("nvvm.reqntid", threads.to_string()), ("nvvm.minctasm", occupancy.to_string())]);
        pairs.extend((cluster > 1).then(|| ("nvvm.cluster_dim", format!("{cluster},1,1"))));
    }
    pairs.iter().map(|(key, value)| format!("\"{key}\"=\"{value}\" ")).collect()
}
