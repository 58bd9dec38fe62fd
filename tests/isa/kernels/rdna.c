// What RDNA adds: floats on the scalar unit, more minima and maxima, halves of registers, and new loads and atomics.
#include "kernel.h"

#define B(name) __builtin_amdgcn_##name
#define E(name) __builtin_elementwise_##name
#define ASM(T, text, ...) ({ T result; __asm__ volatile(text : "=&v"(result) : __VA_ARGS__); result; })
#define UNIFORM_REAL(n) REAL_OF(GROUP, n)

#define SCALAR_FLOATS(T, fma) for (u32 n = 0; n < count / 64; n++) { \
    T a = UNIFORM_REAL(n), b = UNIFORM_REAL(n + 2), c = UNIFORM(n) % 2 ? a : BITS(f32, (u32)DRAW(2, GROUP, n)); \
    PUT(a + b); PUT(a - c); PUT(a * b); PUT(E(min)(a, b)); PUT(E(max)(a, b)); PUT(E(minimum)(a, c)); PUT(E(maximum)(c, b)); \
    PUT(E(ceil)(a)); PUT(E(floor)(a)); PUT(E(trunc)(a)); PUT(E(roundeven)(b)); PUT((i32)a); PUT((u32)(a * a)); \
    PUT((f32)(f16)a); PUT((T)(i16)UNIFORM(n)); PUT(fma); \
    PUT(a < c ? n : count); PUT(a == c ? n : count); PUT(a >= c ? n : count); PUT(a != c ? n : count); \
    PUT(!(a > c) ? n : count); PUT(__builtin_islessgreater(a, c) ? n : count); PUT(c != c ? n : count); \
}

KERNEL(scalar_floats) {
    SCALAR_FLOATS(f32, __builtin_fmaf(a, 1.7f, b) + __builtin_fmaf(a, b, 2.3f) + __builtin_fmaf(a, b, a))
    SCALAR_FLOATS(f16, E(fma)((f16)(i32)a, (f16)(i32)b, (f16)count))
    f32 x = UNIFORM_REAL(0), size = E(abs)(x);
    PUT((f32)BITS(f16x2, (u32)DRAW(4, GROUP, 1)).y);
    PUT_NEAR(EITHER(B(rcpf)(x), 1 / x), 1); PUT_NEAR(EITHER(B(rsqf)(size), 1 / __builtin_sqrtf(size)), 1);
    PUT_NEAR(EITHER(B(exp2f)(x), __builtin_exp2f(x)), 1); PUT_NEAR(EITHER(B(logf)(size), __builtin_log2f(size)), 1);
    PUT_NEAR(EITHER((f16)B(rcph)((f16)x), (f16)(1 / (f16)x)), 1);
}

KERNEL(small_scalar_loads) {
    const u8 *bytes = (const u8 *)in + UNIFORM(0) % 64 * 2;
    PUT((u32)bytes[1]); PUT((i32)(i8)bytes[131]); PUT((u32)((const u16 *)bytes)[71]); PUT((i32)((const i16 *)bytes)[99]);
}

#define BOTH_ORDERS(min, max, a, b, c) PUT(E(max)(E(min)(a, b), c)); PUT(E(min)(E(max)(b, c), a)); \
    PUT(E(min)(E(min)(a, c), b)); PUT(E(max)(E(max)(c, a), b));

KERNEL(extrema) {
    BOTH_ORDERS(min, max, (u32)INT(0), (u32)INT(1), (u32)INT(2)) BOTH_ORDERS(min, max, (i32)INT(3), (i32)INT(4), (i32)INT(5))
    BOTH_ORDERS(min, max, REAL(0), REAL(1), REAL(2)) BOTH_ORDERS(min, max, (f16)REAL(3), (f16)REAL(4), (f16)REAL(5))
    BOTH_ORDERS(minimum, maximum, SINGLE(0), SINGLE(1), SINGLE(2)) BOTH_ORDERS(minimum, maximum, HALF(0), HALF(1), HALF(2))
    f16x2 x = {(f16)REAL(0), (f16)REAL(1)}, y = {(f16)REAL(2), (f16)REAL(3)};
    PUT_PAIR(E(min)(x, y)); PUT_PAIR(E(max)(x, y)); PUT_PAIR(E(minimum)(x, y)); PUT_PAIR(E(maximum)(x, y));
    f32 a = REAL(0), b = REAL(1), c = REAL(2);
    PUT_EITHER(B(fmed3f)(a, b, c), E(max)(E(min)(a, b), E(min)(E(max)(a, b), c)));
#if CHIP >= 0x1200
    // Even a signalling NaN loses to a number.
    PUT_EITHER(ASM(f32, "v_max_num_f32 %0, 0x7f800001, %1", "v"(a)), a);
#endif
}

KERNEL(conversions) {
    f32 x = 9000 * REAL(0), y = 9000 * REAL(1), zero = INT(0) % 2 ? 0 : x, any = SINGLE(0);
    PUT_EITHER(ASM(u32, "v_cvt_pk_i16_f32 %0, %1, %2", "v"(x), "v"(y)) >> 16, (u16)(i16)E(min)(E(max)(y, -32768.0f), 32767.0f));
    PUT_EITHER(ASM(u32, "v_cvt_pk_u16_f32 %0, %1, %2", "v"(x), "v"(y)) & 0xffff, (u16)E(min)(E(max)(x, 0.0f), 65535.0f));
    PUT_EITHER(ASM(i32, "v_cvt_i32_i16_e64 %0, %1", "v"((i16)INT(0))), (i16)INT(0));
    PUT_EITHER(ASM(u32, "v_cvt_u32_u16_e64 %0, %1", "v"((u16)INT(0))), (u16)INT(0));
    PUT_EITHER(ASM(f32, "v_fma_dx9_zero_f32 %0, %1, %2, %3", "v"(zero), "v"(any), "v"(y)),
               zero == 0 || any == 0 ? y : __builtin_fmaf(zero, any, y));
}

VECTOR(u32, 3); VECTOR(u32, 4); VECTOR(u8, 8); VECTOR(i32, 2);

// Each thread has two words of `shared`. The descriptor of the inputs ends after `END` bytes.
KERNEL(buffers) {
    enum { END = 1000 };
    const u8 *bytes = (const u8 *)in;
    u32 at = THREAD * 12, *own = (u32 *)(shared + 2 * ID), value = INT(0);
#ifdef __AMDGPU__
    __amdgpu_buffer_rsrc_t from = B(make_buffer_rsrc)((void *)in, 0, END, 0x31004000);
    __amdgpu_buffer_rsrc_t to = B(make_buffer_rsrc)(shared, 0, 16 * GROUPS * THREADS, 0x31004000);
    B(raw_buffer_store_b16)(value >> 16, to, 16 * ID, 2, 0);
    B(raw_buffer_store_b8)(value, to, 16 * ID + 1, 0, 0);
    B(raw_buffer_store_b96)((u32x3){value, 1, 2}, to, 16 * ID + 4, 0, 0);
#else
    own[0] = value & 0xffff0000 | (u8)value << 8, own[1] = value, own[2] = 1, own[3] = 2;
#endif
#define AT(T, offset) ((offset) < END ? *(const T *)(bytes + (offset)) : 0)
    PUT_EITHER((i32)(i8)B(raw_buffer_load_b8)(from, at, 3, 0), AT(i8, at + 3));
    PUT_EITHER((u32)B(raw_buffer_load_b16)(from, at + 2, 0, 0), AT(u16, at + 2));
    u32x4 four = EITHER(B(raw_buffer_load_b128)(from, at, count, 0), (u32x4)0);
    for (u32 dword = 0; dword < 4; dword++) PUT_EITHER(four[dword], AT(u32, at + count + 4 * dword));
}

#ifdef __OPENCL_C_VERSION__
#define IN_GLOBAL(T) __global T *
#else
#define IN_GLOBAL(T) __attribute__((address_space(1))) T *
#endif

KERNEL(new_atomics) {
    u32 *own = (u32 *)(shared + ID), old = INT(0), less = INT(1);
    own[0] = own[1] = old;
    BARRIER();
#if CHIP >= 0x1200
#define RETURNING(name, at) ASM(u32, "global_atomic_" name " %0, %1, %2, off th:TH_ATOMIC_RETURN\ns_wait_loadcnt 0", "v"(at), "v"(less))
    PUT_EITHER(RETURNING("cond_sub_u32", own + 1), (own[1] = old < less ? old : old - less, old));
#else
#define RETURNING(name, at) ASM(u32, "global_atomic_" name " %0, %1, %2, off glc\ns_waitcnt vmcnt(0)", "v"(at), "v"(less))
#endif
    PUT_EITHER(RETURNING("csub_u32", own), (own[0] = E(sub_sat)(old, less), old));
}

#if CHIP >= 0x1200
KERNEL(transposed_bytes) {
    u8x8 column = BITS(u8x8, EITHER(B(global_load_tr_b64_v2i32)((IN_GLOBAL(i32x2))(u64)(in + THREAD)), 0ul));
    for (u32 row = 0; row < 8; row++) PUT_EITHER((u32)column[row], (u8)(in[THREAD / 8 * 8 + row] >> THREAD % 8 * 8));
}
#endif
