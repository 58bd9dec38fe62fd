; What Rust cannot spell for AMD GPUs: scoped fences, address spaces, bfloat and assembly. The builder links it.
target triple = "amdgcn-amd-amdhsa"

; s_barrier alone orders no memory.
define void @__wavetile_sync_workgroup() {
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  ret void
}

define void @__wavetile_sync_wave() {
  fence syncscope("wavefront") release
  call void @llvm.amdgcn.wave.barrier()
  fence syncscope("wavefront") acquire
  ret void
}

; The first three hidden arguments count workgroups.
define i32 @__wavetile_workgroup_count(i32 %axis) {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %at = getelementptr i32, ptr addrspace(4) %hidden, i32 %axis
  %count = load i32, ptr addrspace(4) %at, align 4
  ret i32 %count
}

; A GPU ignores s_ttracedata unless it is being traced. The emulator reads v0 to v7 if M0 is 0x77740001: "wt", version 1.
define void @__wavetile_trace(<4 x i32> %first, <4 x i32> %second) {
  call void asm sideeffect "s_nop 0\0As_ttracedata", "{v[0:3]},{v[4:7]},{m0}"(<4 x i32> %first, <4 x i32> %second, i32 u0x77740001)
  ret void
}

define i16 @__wavetile_to_bf16(float %value) {
  %narrow = fptrunc float %value to bfloat
  %bits = bitcast bfloat %narrow to i16
  ret i16 %bits
}

define <4 x float> @__wavetile_mfma_bf16_k32(<4 x i32> %a, <4 x i32> %b, <4 x float> %c) {
  %x = bitcast <4 x i32> %a to <8 x bfloat>
  %y = bitcast <4 x i32> %b to <8 x bfloat>
  %d = call <4 x float> @llvm.amdgcn.mfma.f32.16x16x32.bf16(<8 x bfloat> %x, <8 x bfloat> %y, <4 x float> %c, i32 0, i32 0, i32 0)
  ret <4 x float> %d
}

define <2 x i32> @__wavetile_read_transposed(ptr %from) {
  %lds = addrspacecast ptr %from to ptr addrspace(3)
  %halves = call <4 x i16> @llvm.amdgcn.ds.read.tr16.b64.v4i16(ptr addrspace(3) %lds)
  %words = bitcast <4 x i16> %halves to <2 x i32>
  ret <2 x i32> %words
}

; Assembly, because LLVM would wait for every such load before each LDS read, whichever stage it reads.
; LLVM cannot see hazards in here: s_nop covers the five wait states between a VALU's write of an SGPR and its use.
define void @__wavetile_load_to_lds(<4 x i32> %descriptor, i32 %offset, ptr %to) {
  %lds = addrspacecast ptr %to to ptr addrspace(3)
  %address = ptrtoint ptr addrspace(3) %lds to i32
  call void asm sideeffect "s_nop 4\0Abuffer_load_dwordx4 $0, $1, 0 offen lds", "v,s,{m0},~{memory}"(i32 %offset, <4 x i32> %descriptor, i32 %address)
  ret void
}

define i32 @__wavetile_pin_value(i32 %value) {
  %same = call i32 asm sideeffect "", "=v,0"(i32 %value)
  ret i32 %same
}

define i32 @__wavetile_hide_value(i32 %value) {
  %same = call i32 asm "", "=v,0"(i32 %value) nounwind willreturn memory(none)
  ret i32 %same
}
