// Every kernel runs as 4 workgroups of 128 threads. `out` starts unwritten, `in` holds 1, 2, 3 and so on, `zeros` holds
// zeros, and each has 4096 ints. `flip` swaps the waves and reverses the workgroups, which reverses who runs first.
#define KERNEL(name)                                                                                                   \
    __attribute__((amdgpu_kernel, visibility("protected"))) void name(                                                 \
        global int *out, global const int *in, global int *zeros, int flip)

#define global __attribute__((address_space(1)))
#define local __attribute__((address_space(3)))
#define SHARED static local __attribute__((loader_uninitialized))

#define T ((int)__builtin_amdgcn_workitem_id_x() ^ 64 * flip)
#define G ((int)__builtin_amdgcn_workgroup_id_x() ^ 3 * flip)
#define I (128 * G + T)

#define FENCE(order, scope) __builtin_amdgcn_fence(__ATOMIC_##order, scope)
#define SYNC() (FENCE(RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), FENCE(ACQUIRE, "workgroup"))
#define SYNC_WAVE() (FENCE(RELEASE, "wavefront"), __builtin_amdgcn_wave_barrier(), FENCE(ACQUIRE, "wavefront"))
#define ATOMIC(op, order, ...) __scoped_atomic_##op(__VA_ARGS__, __ATOMIC_##order, __MEMORY_SCOPE_DEVICE)
// Hides from the compiler which elements of an array are written.
#define OPAQUE(index) ((index) + zeros[4095])

typedef float float4 __attribute__((ext_vector_type(4)));
typedef _Float16 half4 __attribute__((ext_vector_type(4)));
typedef int int4 __attribute__((ext_vector_type(4)));

// What each family spells in its own way. PRODUCT is a matrix instruction whose A and B are four halves over and over.
#ifdef __GFX9__
#define WAVE 64
#define BUFFER 0x20000
#define VECTOR_ADD "v_add_u32"
#define PRODUCT(a, b) __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, (float4)0, 0, 0, 0)
#else
#define WAVE 32
#define BUFFER 0x31004000
#define VECTOR_ADD "v_add_nc_u32"
typedef float float8 __attribute__((ext_vector_type(8)));
#endif
#ifdef __GFX11__
#define PRODUCT(a, b) \
    ((float8)__builtin_amdgcn_wmma_f32_16x16x16_f16_w32((a).xyzwxyzwxyzwxyzw, (b).xyzwxyzwxyzwxyzw, (float8)0)).lo
#endif
#ifdef __GFX12__
#define PRODUCT(a, b) ((float8)__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12((a).xyzwxyzw, (b).xyzwxyzw, (float8)0)).lo
#define BARRIER "s_barrier_signal -1\ns_barrier_wait -1"
#define AWAIT_LOADS(left) "s_wait_loadcnt " #left
#define AWAIT_LDS(left) "s_wait_dscnt " #left
#define AWAIT_SCALARS(left) "s_wait_kmcnt " #left
#else
#define BARRIER "s_barrier"
#define AWAIT_LOADS(left) "s_waitcnt vmcnt(" #left ")"
#define AWAIT_LDS(left) "s_waitcnt lgkmcnt(" #left ")"
#define AWAIT_SCALARS AWAIT_LDS
#endif
