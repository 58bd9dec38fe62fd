; What Rust cannot spell for AMD GPUs: scoped fences, address spaces, bfloat and assembly. The builder links it.
target triple = "amdgcn-amd-amdhsa"

; s_barrier alone orders no memory.
define void @__wavetile_sync_workgroup() {
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  ret void
}

; On Radeon a fence that is not limited to LDS waits for every load from global memory.
!1 = !{!"amdgpu-synchronize-as", !"local"}

define void @__wavetile_sync_lds() {
  fence syncscope("workgroup") release, !mmra !1
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire, !mmra !1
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

define i32 @__wavetile_fp4_to_bf16(i32 %byte) {
  %pair = call <2 x bfloat> @llvm.amdgcn.cvt.scalef32.pk.bf16.fp4(i32 %byte, float 1.0, i32 0)
  %bits = bitcast <2 x bfloat> %pair to i32
  ret i32 %bits
}

define <2 x i32> @__wavetile_read_transposed(ptr %from) {
  %lds = addrspacecast ptr %from to ptr addrspace(3)
  %halves = call <4 x i16> @llvm.amdgcn.ds.read.tr16.b64.v4i16(ptr addrspace(3) %lds)
  %words = bitcast <4 x i16> %halves to <2 x i32>
  ret <2 x i32> %words
}

; Assembly, because LLVM would wait for every such load before each LDS read, whichever stage it reads.
; LLVM cannot see hazards in here: s_nop covers the five wait states between a VALU's write of an SGPR and its use.
define void @__wavetile_load_to_lds(<4 x i32> %descriptor, <4 x i32> %offsets, i32 %count, i32 %shift, i32 %once, ptr %to) {
  %lds = addrspacecast ptr %to to ptr addrspace(3)
  %address = ptrtoint ptr addrspace(3) %lds to i32
  %first = extractelement <4 x i32> %offsets, i32 0
  %second = extractelement <4 x i32> %offsets, i32 1
  %third = extractelement <4 x i32> %offsets, i32 2
  %fourth = extractelement <4 x i32> %offsets, i32 3
  %twice = shl i32 %count, 1
  %form = or i32 %twice, %once
  switch i32 %form, label %none [
    i32 2, label %one  i32 3, label %one.once  i32 4, label %two  i32 5, label %two.once
    i32 8, label %four  i32 9, label %four.once
  ]
one:
  call void asm sideeffect "s_nop 4\0Abuffer_load_dwordx4 $3, $0, $1 offen lds", "s,s,{m0},v,~{memory}"(<4 x i32> %descriptor, i32 %shift, i32 %address, i32 %first) nounwind willreturn
  ret void
one.once:
  call void asm sideeffect "s_nop 4\0Abuffer_load_dwordx4 $3, $0, $1 offen nt lds", "s,s,{m0},v,~{memory}"(<4 x i32> %descriptor, i32 %shift, i32 %address, i32 %first) nounwind willreturn
  ret void
two:
  call void asm sideeffect "s_nop 4\0Abuffer_load_dwordx4 $3, $0, $1 offen lds\0Abuffer_load_dwordx4 $4, $0, $1 offen offset:1024 lds", "s,s,{m0},v,v,~{memory}"(<4 x i32> %descriptor, i32 %shift, i32 %address, i32 %first, i32 %second) nounwind willreturn
  ret void
two.once:
  call void asm sideeffect "s_nop 4\0Abuffer_load_dwordx4 $3, $0, $1 offen nt lds\0Abuffer_load_dwordx4 $4, $0, $1 offen offset:1024 nt lds", "s,s,{m0},v,v,~{memory}"(<4 x i32> %descriptor, i32 %shift, i32 %address, i32 %first, i32 %second) nounwind willreturn
  ret void
four:
  call void asm sideeffect "s_nop 4\0Abuffer_load_dwordx4 $3, $0, $1 offen lds\0Abuffer_load_dwordx4 $4, $0, $1 offen offset:1024 lds\0Abuffer_load_dwordx4 $5, $0, $1 offen offset:2048 lds\0Abuffer_load_dwordx4 $6, $0, $1 offen offset:3072 lds", "s,s,{m0},v,v,v,v,~{memory}"(<4 x i32> %descriptor, i32 %shift, i32 %address, i32 %first, i32 %second, i32 %third, i32 %fourth) nounwind willreturn
  ret void
four.once:
  call void asm sideeffect "s_nop 4\0Abuffer_load_dwordx4 $3, $0, $1 offen nt lds\0Abuffer_load_dwordx4 $4, $0, $1 offen offset:1024 nt lds\0Abuffer_load_dwordx4 $5, $0, $1 offen offset:2048 nt lds\0Abuffer_load_dwordx4 $6, $0, $1 offen offset:3072 nt lds", "s,s,{m0},v,v,v,v,~{memory}"(<4 x i32> %descriptor, i32 %shift, i32 %address, i32 %first, i32 %second, i32 %third, i32 %fourth) nounwind willreturn
  ret void
none:
  unreachable
}

define void @__wavetile_load_word_to_lds(<4 x i32> %descriptor, i32 %offset, i32 %shift, ptr %to) {
  %lds = addrspacecast ptr %to to ptr addrspace(3)
  %address = ptrtoint ptr addrspace(3) %lds to i32
  call void asm sideeffect "s_nop 4\0Abuffer_load_dword $3, $0, $1 offen lds", "s,s,{m0},v,~{memory}"(<4 x i32> %descriptor, i32 %shift, i32 %address, i32 %offset) nounwind willreturn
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

; LLVM may sink a WMMA even into a branch that some lanes skip (llvm/llvm-project#178314). It cannot sink this.
define <8 x float> @__wavetile_anchor_sums(<8 x float> %sums) {
  %same = call <8 x float> asm "", "=v,0"(<8 x float> %sums) convergent nounwind willreturn memory(none)
  ret <8 x float> %same
}

; Where waves meet for a reduction: four words for each. It takes room only in a kernel that uses it.
@meeting = internal addrspace(3) externally_initialized global [64 x i32] poison, align 16
@meeting.32 = internal addrspace(3) externally_initialized global [128 x i32] poison, align 16

define ptr @__wavetile_meeting(i32 %lanes) {
  %is_32 = icmp eq i32 %lanes, 32
  %words = select i1 %is_32, ptr addrspace(3) @meeting.32, ptr addrspace(3) @meeting
  %generic = addrspacecast ptr addrspace(3) %words to ptr
  ret ptr %generic
}

define i32 @__wavetile_swap_rows(i32 %value, i1 %take_first) {
  %both = call { i32, i32 } @llvm.amdgcn.permlane16.swap(i32 %value, i32 %value, i1 false, i1 false)
  %first = extractvalue { i32, i32 } %both, 0
  %second = extractvalue { i32, i32 } %both, 1
  %other = select i1 %take_first, i32 %first, i32 %second
  ret i32 %other
}

define i32 @__wavetile_swap_halves(i32 %value, i1 %take_first) {
  %both = call { i32, i32 } @llvm.amdgcn.permlane32.swap(i32 %value, i32 %value, i1 false, i1 false)
  %first = extractvalue { i32, i32 } %both, 0
  %second = extractvalue { i32, i32 } %both, 1
  %other = select i1 %take_first, i32 %first, i32 %second
  ret i32 %other
}

define void @__wavetile_release() {
  fence syncscope("agent") release
  ret void
}

define void @__wavetile_acquire() {
  fence syncscope("agent") acquire
  ret void
}

; The atomics' metadata says that the memory is the GPU's own. Without it most would become loops.
!0 = !{}

define i32 @__wavetile_atomic_32(ptr %at, i32 %operation, i32 %value) {
  switch i32 %operation, label %xchg [
    i32 1, label %add  i32 2, label %and  i32 3, label %or  i32 4, label %xor
    i32 5, label %min  i32 6, label %max  i32 7, label %umin  i32 8, label %umax
    i32 9, label %f32  i32 10, label %f16  i32 11, label %bf16
  ]
xchg:
  %xchg.old = atomicrmw xchg ptr %at, i32 %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  ret i32 %xchg.old
add:
  %add.old = atomicrmw add ptr %at, i32 %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  ret i32 %add.old
and:
  %and.old = atomicrmw and ptr %at, i32 %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  ret i32 %and.old
or:
  %or.old = atomicrmw or ptr %at, i32 %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  ret i32 %or.old
xor:
  %xor.old = atomicrmw xor ptr %at, i32 %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  ret i32 %xor.old
min:
  %min.old = atomicrmw min ptr %at, i32 %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  ret i32 %min.old
max:
  %max.old = atomicrmw max ptr %at, i32 %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  ret i32 %max.old
umin:
  %umin.old = atomicrmw umin ptr %at, i32 %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  ret i32 %umin.old
umax:
  %umax.old = atomicrmw umax ptr %at, i32 %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  ret i32 %umax.old
f32:
  %f32.value = bitcast i32 %value to float
  %f32.old = atomicrmw fadd ptr %at, float %f32.value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0, !amdgpu.ignore.denormal.mode !0
  %f32.bits = bitcast float %f32.old to i32
  ret i32 %f32.bits
f16:
  %f16.value = bitcast i32 %value to <2 x half>
  %f16.old = atomicrmw fadd ptr %at, <2 x half> %f16.value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  %f16.bits = bitcast <2 x half> %f16.old to i32
  ret i32 %f16.bits
bf16:
  %bf16.value = bitcast i32 %value to <2 x bfloat>
  %bf16.old = atomicrmw fadd ptr %at, <2 x bfloat> %bf16.value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  %bf16.bits = bitcast <2 x bfloat> %bf16.old to i32
  ret i32 %bf16.bits
}

define i32 @__wavetile_compare_swap_32(ptr %at, i32 %expected, i32 %new) {
  %both = cmpxchg ptr %at, i32 %expected, i32 %new syncscope("agent") monotonic monotonic
  %old = extractvalue { i32, i1 } %both, 0
  ret i32 %old
}

define i64 @__wavetile_atomic_64(ptr %at, i32 %operation, i64 %value) {
  switch i32 %operation, label %xchg [
    i32 1, label %add  i32 2, label %and  i32 3, label %or  i32 4, label %xor
    i32 5, label %min  i32 6, label %max  i32 7, label %umin  i32 8, label %umax
    i32 9, label %f64
  ]
xchg:
  %xchg.old = atomicrmw xchg ptr %at, i64 %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  ret i64 %xchg.old
add:
  %add.old = atomicrmw add ptr %at, i64 %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  ret i64 %add.old
and:
  %and.old = atomicrmw and ptr %at, i64 %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  ret i64 %and.old
or:
  %or.old = atomicrmw or ptr %at, i64 %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  ret i64 %or.old
xor:
  %xor.old = atomicrmw xor ptr %at, i64 %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  ret i64 %xor.old
min:
  %min.old = atomicrmw min ptr %at, i64 %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  ret i64 %min.old
max:
  %max.old = atomicrmw max ptr %at, i64 %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  ret i64 %max.old
umin:
  %umin.old = atomicrmw umin ptr %at, i64 %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  ret i64 %umin.old
umax:
  %umax.old = atomicrmw umax ptr %at, i64 %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  ret i64 %umax.old
f64:
  %f64.value = bitcast i64 %value to double
  %f64.old = atomicrmw fadd ptr %at, double %f64.value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  %f64.bits = bitcast double %f64.old to i64
  ret i64 %f64.bits
}

define i64 @__wavetile_compare_swap_64(ptr %at, i64 %expected, i64 %new) {
  %both = cmpxchg ptr %at, i64 %expected, i64 %new syncscope("agent") monotonic monotonic
  %old = extractvalue { i64, i1 } %both, 0
  ret i64 %old
}

define i16 @__wavetile_add_half(ptr %at, i1 zeroext %is_bf16, i16 %value) {
  br i1 %is_bf16, label %bf16, label %f16
f16:
  %f16.value = bitcast i16 %value to half
  %f16.old = atomicrmw fadd ptr %at, half %f16.value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  %f16.bits = bitcast half %f16.old to i16
  ret i16 %f16.bits
bf16:
  %bf16.value = bitcast i16 %value to bfloat
  %bf16.old = atomicrmw fadd ptr %at, bfloat %bf16.value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  %bf16.bits = bitcast bfloat %bf16.old to i16
  ret i16 %bf16.bits
}

define i32 @__wavetile_count_to(ptr %at, i32 %last) {
  %old = atomicrmw uinc_wrap ptr %at, i32 %last syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0
  ret i32 %old
}

; Whichever value costs least.
define i32 @__wavetile_any_word() {
  %any = freeze i32 poison
  ret i32 %any
}
