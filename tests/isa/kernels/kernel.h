// Lets one source be compiled as C, OpenCL or HIP for a GPU, and as C for the host. CHIP is 0x908, 0x1201 and so on.
//
// A kernel reads seeded inputs and PUTs values, each of which must be the same on both sides.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long u64;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;
#define VECTOR(T, n) typedef T T##x##n __attribute__((ext_vector_type(n)))
VECTOR(u8, 4); VECTOR(i8, 4); VECTOR(u16, 2); VECTOR(i16, 2); VECTOR(f16, 2); VECTOR(f32, 2); VECTOR(u32, 2);

// The harness has the same numbers.
enum { THREADS = 128, GROUPS = 2, POOL = 4096, SLOTS = 256, SHARED_WORDS = 1024 };

#define INLINE static inline __attribute__((always_inline))
#define CALLED static __attribute__((noinline))
#define BITS(T, value) __builtin_bit_cast(T, value)

#if !defined(__AMDGPU__)
#define ENTRY
#define GLOBAL
#define LDS static
#define VARIABLE static
#define TABLE static const
#define EITHER(gpu, host) (host)
extern u32 host_thread, host_group;
void host_barrier(void);
#else
#define EITHER(gpu, host) (gpu)
#if defined(__OPENCL_C_VERSION__)
#pragma OPENCL EXTENSION __cl_clang_function_pointers : enable
#define ENTRY __kernel
#define GLOBAL __global
#define LDS __local
#define VARIABLE static __global
#define TABLE static __constant
#elif defined(__HIP__)
#define ENTRY extern "C" __attribute__((global))
#define GLOBAL
#define LDS __attribute__((shared))
#define VARIABLE static __attribute__((device))
#define TABLE static __attribute__((constant)) const
#undef INLINE
#undef CALLED
#define INLINE static inline __attribute__((device, always_inline))
#define CALLED static __attribute__((device, noinline))
#else
#define ENTRY __attribute__((amdgpu_kernel))
#define GLOBAL
#define LDS static __attribute__((address_space(3), loader_uninitialized))
#define VARIABLE static
#define TABLE static const
#endif
#endif

#define THREAD EITHER(__builtin_amdgcn_workitem_id_x(), host_thread)
#define GROUP EITHER(__builtin_amdgcn_workgroup_id_x(), host_group)
#define WAVE (CHIP < 0x1100 ? 64 : 32)
#define LANE (THREAD % WAVE)
#define ID (GROUP * THREADS + THREAD)
#define FENCE(order) __builtin_amdgcn_fence(order, "workgroup")
#define BARRIER() \
    EITHER((FENCE(__ATOMIC_RELEASE), __builtin_amdgcn_s_barrier(), FENCE(__ATOMIC_ACQUIRE)), host_barrier())

typedef struct { u64 bits; u32 line; u16 float_bits, ulps; } Record;

// `shared` starts as zeros and is compared too. `count` is THREADS, but the compiler does not know.
#define KERNEL(name) \
    INLINE void body_##name(const u64 *in, Record *out, u64 *shared, u32 count); \
    ENTRY void name(const GLOBAL u64 *__restrict in, GLOBAL Record *__restrict out, GLOBAL u64 *shared, u32 count) { \
        body_##name(in, out + ID * SLOTS, shared, count); \
    } \
    INLINE void body_##name(const u64 *in, Record *out, u64 *shared, u32 count)

// Only a kernel's own body may declare LDS in OpenCL.
#define KERNEL_WITH_LDS(name, T, len) \
    INLINE void body_##name(const u64 *in, Record *out, u64 *shared, u32 count, T *lds); \
    ENTRY void name(const GLOBAL u64 *__restrict in, GLOBAL Record *__restrict out, GLOBAL u64 *shared, u32 count) { \
        LDS T lds[len] __attribute__((aligned(32))); \
        body_##name(in, out + ID * SLOTS, shared, count, (T *)lds); \
    } \
    INLINE void body_##name(const u64 *in, Record *out, u64 *shared, u32 count, T *lds)

// Input number `n` of thread `id`. Each pool is rich in its type's edge cases.
#define DRAW(pool, id, n) in[(pool) * POOL + ((id) * 13u + (n) * 331u) % POOL]
#define INT_OF(id, n) DRAW(0, id, n)
#define INT(n) INT_OF(ID, n)
#define UNIFORM(n) INT_OF(GROUP, n)
#define HALF(n) BITS(f16, (u16)DRAW(1, ID, n))
#define SINGLE(n) BITS(f32, (u32)DRAW(2, ID, n))
#define DOUBLE(n) BITS(f64, DRAW(3, ID, n))
// An ordinary number, from -8 to 8.
#define REAL_OF(id, n) BITS(f32, (u32)DRAW(4, id, n))
#define REAL(n) REAL_OF(ID, n)

#define RECORD(T, as_bits, width) \
    INLINE __attribute__((overloadable)) void record(Record *to, T value, u32 line, u16 ulps) { \
        to->bits = as_bits, to->line = line, to->float_bits = width, to->ulps = ulps; \
    }
RECORD(u32, value, 0) RECORD(i32, (u32)value, 0) RECORD(u64, value, 0) RECORD(i64, value, 0)
RECORD(f16, BITS(u16, value), 16) RECORD(f32, BITS(u32, value), 32) RECORD(f64, BITS(u64, value), 64)

// Any NaN equals any other.
#define PUT(value) PUT_NEAR(value, 0)
#define PUT_NEAR(value, ulps) record(out++, value, __LINE__, ulps)
#define PUT_EITHER(gpu, host) PUT(EITHER(gpu, host))
#define PUT_PAIR(pair) ({ __typeof__(pair) both = pair; PUT(both.x); PUT(both.y); })
