; What Rust cannot spell for NVIDIA GPUs: address spaces and bfloat. The builder links it.
target triple = "nvptx64-nvidia-cuda"

define i16 @__wavetile_to_bf16(float %value) {
  %narrow = fptrunc float %value to bfloat
  %bits = bitcast bfloat %narrow to i16
  ret i16 %bits
}

define i32 @__wavetile_lds_address(ptr %at) {
  %lds = addrspacecast ptr %at to ptr addrspace(3)
  %address = ptrtoint ptr addrspace(3) %lds to i32
  ret i32 %address
}

; Here because Rust's asm! takes only constants that it can evaluate itself.
define void @__wavetile_wait_loads(i32 %pending) {
  call void asm sideeffect "cp.async.wait_group $0;", "n,~{memory}"(i32 %pending)
  ret void
}

; Where waves meet for a reduction: four words for each. It takes room only in a kernel that uses it.
@meeting = internal addrspace(3) global [128 x i32] undef, align 16

define ptr @__wavetile_meeting(i32 %lanes) {
  ret ptr addrspacecast (ptr addrspace(3) @meeting to ptr)
}

; Whichever value costs least.
define i32 @__wavetile_any_word() {
  %any = freeze i32 poison
  ret i32 %any
}
