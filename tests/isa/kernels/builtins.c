// Instructions that only a builtin or assembly reaches, against their definitions in AMD's guides.
#include "kernel.h"

#define B(name) __builtin_amdgcn_##name
#define E(name) __builtin_elementwise_##name
#define ASM(T, text, ...) ({ T result; __asm__ volatile(text : "=&v"(result) : __VA_ARGS__); result; })

INLINE i64 field(u32 x, u32 bits, u32 at, i32 is_signed) {
    u32 top = x << (32 - bits * (at + 1));
    return is_signed ? (i64)((i32)top >> (32 - bits)) : (i64)(top >> (32 - bits));
}

INLINE u32 dot_product(u32 a, u32 b, u32 c, u32 bits, i32 is_signed, i32 saturate) {
    i64 sum = field(c, 32, 0, is_signed), least = is_signed ? -(1l << 31) : 0;
    for (u32 at = 0; at < 32 / bits; at++) sum += field(a, bits, at, is_signed) * field(b, bits, at, is_signed);
    return saturate ? E(min)(E(max)(sum, least), least + 0xffffffffl) : sum;
}

INLINE u32 differences(u32 a, u32 b, u32 bits, i32 masked) {
    u32 sum = 0;
    for (u32 at = 0; at < 32 / bits; at++)
        if (!masked || field(b, bits, at, 0)) sum += E(abs)(field(a, bits, at, 0) - field(b, bits, at, 0));
    return sum;
}

VECTOR(u32, 4);

KERNEL(sums) {
    u32 a = INT(0), b = INT(1), c = INT(2);
#if CHIP >= 0x1100
#define MIXED_DOT(name, bits, saturate) PUT_EITHER(B(name)(1, a, 1, b, c, saturate), dot_product(a, b, c, bits, 1, saturate)); \
    PUT_EITHER(B(name)(0, a, 1, b & 0x77777777, c, 0), dot_product(a, b & 0x77777777, c, bits, 0, 0));
#define DOTS(saturate) \
    MIXED_DOT(sudot4, 8, saturate) MIXED_DOT(sudot8, 4, saturate) \
    PUT_EITHER(B(udot4)(a, b, c, saturate), dot_product(a, b, c, 8, 0, saturate)); \
    PUT_EITHER(B(udot8)(a, b, c, saturate), dot_product(a, b, c, 4, 0, saturate));
#else
#define DOTS(saturate) \
    PUT_EITHER(B(sdot2)(BITS(i16x2, a), BITS(i16x2, b), c, saturate), dot_product(a, b, c, 16, 1, saturate)); \
    PUT_EITHER(B(udot2)(BITS(u16x2, a), BITS(u16x2, b), c, saturate), dot_product(a, b, c, 16, 0, saturate)); \
    PUT_EITHER(B(sdot4)(a, b, c, saturate), dot_product(a, b, c, 8, 1, saturate)); \
    PUT_EITHER(B(udot4)(a, b, c, saturate), dot_product(a, b, c, 8, 0, saturate)); \
    PUT_EITHER(B(sdot8)(a, b, c, saturate), dot_product(a, b, c, 4, 1, saturate)); \
    PUT_EITHER(B(udot8)(a, b, c, saturate), dot_product(a, b, c, 4, 0, saturate));
#endif
    DOTS(0) DOTS(1)
    f16x2 x = {(f16)(i8)a, (f16)(i8)b}, y = {(f16)(i8)c, (f16)(u8)(a >> 8)};
#if CHIP >> 8 == 0x11
    // gfx11 adds terms of both signs inexactly.
    x = E(abs)(x), y = E(abs)(y);
#endif
#if CHIP >= 0x1100
    f16x2 tiny = {(f16)(a % 16), (f16)(b % 16)};
    PUT_EITHER(B(fdot2_f16_f16)(tiny, tiny.yx, 3), (f16)(2 * (a % 16) * (b % 16) + 3));
    PUT_EITHER(B(fdot2)(tiny, (f16x2)1, c % 16, 0), (f32)(a % 16 + b % 16 + c % 16));
    i16x2 brains = {(i16)(BITS(u32, (f32)(a % 8)) >> 16), (i16)(BITS(u32, (f32)(b % 8)) >> 16)};
    PUT_EITHER(B(fdot2_f32_bf16)(brains, brains.yx, 0.5f, 0), 2 * (a % 8) * (b % 8) + 0.5f);
    PUT_EITHER((u32)(u16)B(fdot2_bf16_bf16)(brains, brains.yx, 0x4000), BITS(u32, 2 * (a % 8) * (b % 8) + 2.0f) >> 16);
#endif
    PUT_EITHER(B(fdot2)(x, y, 0.5f, 0), (f32)x.x * (f32)y.x + (f32)x.y * (f32)y.y + 0.5f);
    PUT_EITHER(B(sad_u8)(a, b, c), differences(a, b, 8, 0) + c);
    PUT_EITHER(B(sad_hi_u8)(a, b, c), (differences(a, b, 8, 0) << 16) + c);
    PUT_EITHER(B(sad_u16)(a, b, c), differences(a, b, 16, 0) + c);
    PUT_EITHER(B(msad_u8)(a, b, c), differences(a, b, 8, 1) + c);
    PUT_EITHER((u32)(B(qsad_pk_u16_u8)(INT(3), b, 0) >> 32) & 0xffff, differences(INT(3) >> 16, b, 8, 0));
    PUT_EITHER(B(mqsad_u32_u8)(INT(3), b, (u32x4)c)[3], differences(INT(3) >> 24, b, 8, 1) + c);
    PUT_EITHER(B(lerp)(a, b, c) >> 24, ((a >> 24) + (b >> 24) + (c >> 24 & 1)) / 2);
    PUT_EITHER(B(alignbyte)(a, b, c), (u32)(((u64)a << 32 | b) >> c % 4 * 8));
}

#define CLAMP(x, least, most) E(min)(E(max)((i64)(x), (i64)(least)), (i64)(most))
#define THREE(text) ASM(u32, text, "v"(a), "v"(b), "v"(c))

KERNEL(saturation) {
    u32 a = INT(0), b = INT(1), c = INT(2);
#if CHIP < 0x1100
    PUT_EITHER((u16)THREE("v_mad_i16 %0, %1, %2, %3 op_sel:[1,0,0,0] clamp"),
               (u16)CLAMP((i16)(a >> 16) * (i16)b + (i16)c, -32768, 32767));
    PUT_EITHER(THREE("v_mad_i32_i16 %0, %1, %2, %3"), (i16)a * (i16)b + c);
    PUT_EITHER(THREE("v_sat_pk_u8_i16 %0, %1"), (u32)(CLAMP((i16)a, 0, 255) | CLAMP((i32)a >> 16, 0, 255) << 8));
    PUT_EITHER(THREE("v_mov_b32 %0, %3\nv_sub_u16_sdwa %0, sext(%1), %2 "
                     "dst_sel:BYTE_2 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_1 src1_sel:WORD_1"),
               c & ~0xff0000 | (u32)(u8)((a >> 8) - (b >> 16)) << 16);
#endif
    PUT_EITHER(THREE("v_mad_u32_u24 %0, %1, %2, %3 clamp"),
               (u32)CLAMP(field(a, 24, 0, 0) * field(b, 24, 0, 0) + c, 0, ~0u));
    PUT_EITHER(THREE("v_cvt_pk_i16_i32 %0, %1, %2") >> 16, (u16)CLAMP((i32)b, -32768, 32767));
    f32 x = REAL(0), y = REAL(1), z = REAL(2), major = E(max)(E(max)(E(abs)(x), E(abs)(y)), E(abs)(z));
    PUT_EITHER(B(cvt_pknorm_i16)(x / 4, y)[0], (i16)E(rint)(32767.0 * E(min)(E(max)(x / 4, -1.0f), 1.0f)));
    PUT_EITHER(E(abs)(B(cubema)(x, y, z)), 2 * major);
    PUT_EITHER(ASM(f32, "v_add_f32 %0, %1, %2 clamp", "v"(x), "v"(y)), E(min)(E(max)(x + y, 0.0f), 1.0f));
}

#ifdef __OPENCL_C_VERSION__
#define LDS_POINTER(T) __local T *
#else
#define LDS_POINTER(T) __attribute__((address_space(3))) T *
#endif

// RDNA has no scalar stores.
#if CHIP < 0x1100
KERNEL_WITH_LDS(counters, i32, 2) {
    // Each wave has a word of LDS and two of `shared`.
    u64 *own = shared + 2 * (ID / 64);
    if (LANE == 0) lds[THREAD / 64] = 5;
    BARRIER();
#ifdef __AMDGPU__
    u32 value;
    __asm__ volatile("v_readfirstlane_b32 s40, %1\nv_readfirstlane_b32 s41, %2\ns_mov_b32 s42, 7\n"
                     "s_store_dword s42, s[40:41], 0\ns_atomic_add s42, s[40:41], 8 glc\n"
                     "s_waitcnt lgkmcnt(0)\nv_mov_b32 %0, s42"
                     : "=v"(value) : "v"((u32)(u64)own), "v"((u32)((u64)own >> 32)) : "s40", "s41", "s42", "memory");
#else
    own[0] = own[1] = 7, lds[THREAD / 64] = 5 + 64;
#endif
    PUT_EITHER(value + B(ds_append)((LDS_POINTER(i32))(lds + THREAD / 64)), 5);
    BARRIER();
    PUT(lds[THREAD / 64]);
}
#endif

#define TURN 6.283185307179586

KERNEL(approximations) {
    f32 x = REAL(0), size = E(abs)(x);
    f64 wide = DOUBLE(0);
    f16 narrow = HALF(0);
    PUT_NEAR(EITHER(B(rcpf)(x), 1 / x), 1); PUT_NEAR(EITHER(B(rsqf)(size), 1 / __builtin_sqrtf(size)), 1);
    PUT_NEAR(EITHER(B(rcp)(wide), 1 / wide), 1); PUT_NEAR(EITHER(B(rsq)(wide), 1 / __builtin_sqrt(wide)), 1);
    PUT_NEAR(EITHER((f16)B(rcph)(narrow), (f16)(1 / narrow)), 1);
    // The error of these is absolute.
    PUT_NEAR(4 + EITHER(B(sinf)(x), (f32)__builtin_sin(TURN * x)), 1);
    PUT_NEAR(4 + EITHER(B(cosf)(x), (f32)__builtin_cos(TURN * x)), 1);
    PUT_EITHER(B(fractf)(x), __builtin_fminf(x - E(floor)(x), 0x1.fffffep-1f));
    // Three segments of 2/pi reduce an angle of any size to quarter turns, modulo four.
    f64 angle = __builtin_ldexp(1, INT(0) % 900), quarters = 0;
    for (u32 n = 0; n < 3; n++) quarters += 4 * EITHER(B(fract)(B(trig_preop)(angle, n) * angle / 4), 0);
    PUT_NEAR(4 + EITHER(B(sinf)(quarters / 4), (f32)__builtin_sin(angle)), 4);
}

// Sets a field of MODE around one instruction.
#define IN_MODE(T, first, value, usual, text, ...) ASM(T, \
    "s_setreg_imm32_b32 hwreg(HW_REG_MODE, " #first ", 2), " #value "\n" text \
    "\ns_nop 0\ns_setreg_imm32_b32 hwreg(HW_REG_MODE, " #first ", 2), " #usual "\ns_nop 1", __VA_ARGS__)
void host_round(i32 mode);
#define ROUNDED(T, first, mode, text, host, ...) PUT_EITHER(IN_MODE(T, first, mode, 0, text, __VA_ARGS__), \
    ({ host_round(mode); volatile T result = host; host_round(0); (T)result; }))

#define DIRECTED(mode) \
    ROUNDED(f32, 0, mode, "v_add_f32 %0, %1, %2", a + b, "v"(a), "v"(b)); \
    ROUNDED(f32, 0, mode, "v_sub_f32 %0, %1, %1", a - a, "v"(a)); \
    ROUNDED(f32, 0, mode, "v_mul_f32 %0, %1, %2", a * b, "v"(a), "v"(b)); \
    ROUNDED(f32, 0, mode, "v_fma_f32 %0, %1, %2, %1", __builtin_fmaf(a, b, a), "v"(a), "v"(b)); \
    ROUNDED(f32, 0, mode, "v_cvt_f32_i32 %0, %1", n, "v"(n)); \
    ROUNDED(f32, 2, mode, "v_cvt_f32_f64 %0, %1", x, "v"(x)); \
    ROUNDED(f64, 2, mode, "v_add_f64 %0, %1, %2", x + y, "v"(x), "v"(y)); \
    ROUNDED(f64, 2, mode, "v_fma_f64 %0, %1, %2, %1", __builtin_fma(x, y, x), "v"(x), "v"(y));

INLINE f32 flushed(f32 x) { return E(abs)(x) < 0x1p-126f ? E(copysign)(0.0f, x) : x; }

KERNEL(modes) {
    // Volatile, so that the host's arithmetic stays between the changes of mode.
    volatile f32 a = SINGLE(0), b = SINGLE(1);
    volatile f64 x = DOUBLE(0), y = DOUBLE(1);
    volatile i32 n = INT(0);
    DIRECTED(1) DIRECTED(2) DIRECTED(3)
    PUT_EITHER(IN_MODE(f32, 4, 0, 3, "v_mul_f32 %0, %1, %2", "v"(a), "v"(b)), flushed(flushed(a) * flushed(b)));
    PUT_EITHER(IN_MODE(f32, 4, 1, 3, "v_mul_f32 %0, %1, %2", "v"(a), "v"(b)), flushed(a * b));
    PUT_EITHER(IN_MODE(f32, 4, 2, 3, "v_mul_f32 %0, %1, %2", "v"(a), "v"(b)), flushed(a) * flushed(b));
    PUT_EITHER(IN_MODE(f64, 6, 0, 3, "v_mul_f64 %0, %1, 1.0", "v"(x)), E(abs)(x) < 0x1p-1022 ? x * 0 : x);
    f16 nearest = a;
    f16 clamped = __builtin_isinf(nearest) && !__builtin_isinf(a) ? (f16)E(copysign)(65504.0f, a) : nearest;
    PUT_EITHER(IN_MODE(f16, 23, 1, 0, "v_cvt_f16_f32 %0, %1", "v"(a)), clamped);
    u32 truncated = BITS(u16, nearest) - (E(abs)((f32)nearest) > E(abs)(a));
    if (a == a) PUT_EITHER(BITS(u32, B(cvt_pkrtz)(a, 0)), truncated);
}

// The value of a code that is a number, in a format with these fields.
INLINE f32 small(u32 code, u32 bits, u32 mantissa, i32 bias) {
    i32 exponent = code % (1 << bits - 1) >> mantissa, fraction = code % (1 << mantissa);
    f32 size = __builtin_ldexpf(fraction + (exponent ? 1 << mantissa : 0), E(max)(exponent, 1) - bias - (i32)mantissa);
    return code >> bits - 1 ? -size : size;
}

// The code nearest to a positive number, by search.
INLINE u32 nearest_code(f32 x, u32 bits, u32 mantissa, i32 bias) {
    u32 code = 0;
    for (; code + 1 < 1 << bits - 1; code++) {
        f32 middle = (small(code, bits, mantissa, bias) + small(code + 1, bits, mantissa, bias)) / 2;
        if (x < middle || x == middle && code % 2 == 0) break;
    }
    return code;
}

#define FP8 8, 3, (CHIP >= 0x950 ? 7 : 8)
#define BF8 8, 2, (CHIP >= 0x950 ? 15 : 16)
#define FP6 6, 3, 1
#define FP4 4, 1, 1
VECTOR(u32, 6); VECTOR(f32, 32); VECTOR(f16, 32);

KERNEL(small_floats) {
#if CHIP >= 0x942 && CHIP >> 8 != 0x11
    u32 codes = INT(0) & 0xb7b7b7b7 | 0x01010101, old = INT(1);
    f32 x = __builtin_ldexpf((u8)INT(2), INT(3) % 14 - 14), y = E(abs)(REAL(0));
    PUT_EITHER(B(cvt_f32_fp8)(codes, 2), small(codes >> 16 & 255, FP8));
    PUT_EITHER(B(cvt_f32_bf8)(codes, 0), small(codes & 255, BF8));
    PUT_EITHER(B(cvt_pk_f32_fp8)(codes, 1)[1], small(codes >> 24, FP8));
    PUT_EITHER(B(cvt_pk_fp8_f32)(x, y, old, 1), old & 0xffff | nearest_code(x, FP8) << 16 | nearest_code(y, FP8) << 24);
    PUT_EITHER(B(cvt_pk_bf8_f32)(x, y, old, 0), old & ~0xffff | nearest_code(x, BF8) | nearest_code(y, BF8) << 8);
    // The least seed rounds down and the greatest rounds up.
    u32 code = 1 + INT(4) % 100;
    f32 between = 0.75f * small(code, FP8) + 0.25f * small(code + 1, FP8);
    PUT_EITHER(B(cvt_sr_fp8_f32)(between, 0, old, 1), old & ~0xff00 | code << 8);
    PUT_EITHER(B(cvt_sr_fp8_f32)(between, -1, old, 3), old & 0xffffff | code + 1 << 24);
#endif
#if CHIP >= 0x1200
    PUT_EITHER(B(cvt_f32_fp8)(codes, 1), small(codes >> 8 & 255, FP8));
    u32 ones = 0x3c3c3c3c, few = codes & 0x8f8f8f8f | 0x30303030;
    f32 total = 2;
    for (u32 at = 0; at < 32; at += 8) total += small(few >> at & 255, FP8);
    PUT_EITHER(B(dot4_f32_fp8_bf8)(few, ones, 2), total); PUT_EITHER(B(dot4_f32_bf8_fp8)(ones, few, 2), total);
#endif
#if CHIP == 0x950
    PUT_EITHER(B(cvt_scalef32_f32_fp8)(codes, 4.5f, 1), 4 * small(codes >> 8 & 255, FP8));
    PUT_EITHER(B(cvt_scalef32_pk_f16_fp8)(codes, 2, 1)[1], (f16)(2 * small(codes >> 24, FP8)));
    PUT_EITHER(B(cvt_scalef32_pk_f32_fp4)(old, 0.5f, 2)[1], small(old >> 20 & 15, FP4) / 2);
    PUT_EITHER((u32)(u16)B(cvt_scalef32_pk_fp8_f32)(BITS(i16x2, old), x, y, 2, 1)[1],
               nearest_code(x / 2, FP8) | nearest_code(y / 2, FP8) << 8);
    PUT_EITHER(B(cvt_scalef32_pk_fp4_f32)(old, x, y, 1, 2),
               old & ~0xff0000 | nearest_code(x, FP4) << 16 | nearest_code(y, FP4) << 20);
    // The sixth value of 6 bits lies across two registers.
    PUT_EITHER(B(cvt_scalef32_pk32_f32_fp6)((u32x6)old, 1)[5], small((old >> 30 | old << 2) & 63, FP6));
    PUT_EITHER(B(cvt_scalef32_pk32_fp6_f16)((f16x32)(f16)y, 1)[1] & 15, nearest_code((f16)y, FP6) >> 2);
#endif
}
