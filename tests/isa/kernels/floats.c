// Floating point that IEEE 754 defines to the bit, on zeros, subnormals, infinities and NaNs too.
#include "kernel.h"

#define E(name) __builtin_elementwise_##name
// Which zero is the lesser, and what a signalling NaN does, are left to the compiler.
#define TAME(T, x) ((x) == 0 ? (T)1 : (x) != (x) ? (T)__builtin_nanf("") : (x))

#define FORMAT(T, suffix, a, b, c) ({ \
    T x = a, y = b, z = c, p = TAME(T, x), q = TAME(T, y), r = TAME(T, z); \
    i32 exponent; \
    PUT((T)(x + y)); PUT((T)(x - E(abs)(y))); PUT((T)(-x * y)); PUT((T)(x / y)); PUT((T)(1 / z)); PUT((T)(z / 3)); \
    PUT(E(fma)(x, y, z)); PUT(E(fma)(x, (T)4, -z)); PUT(E(fma)(x, y, (T)1.375)); PUT(E(fma)(x, y, (T)-(x * y))); \
    PUT(E(sqrt)(x)); PUT(E(floor)(x)); PUT(E(ceil)(x)); PUT(E(trunc)(x)); PUT(E(rint)(x)); PUT(E(round)(x)); \
    PUT((T)__builtin_fmin##suffix(p, q)); PUT((T)__builtin_fmax##suffix(__builtin_fmax##suffix(p, q), r)); \
    PUT((T)__builtin_fmin##suffix(__builtin_fmax##suffix(p, (T)0.25), (T)3)); PUT(E(minimum)(E(minimum)(x, y), z)); \
    PUT(E(maximum)(x, y)); PUT(x < y ? x : y); PUT(E(copysign)(x, y == y ? y : z == 0 ? z : (T)1)); \
    PUT((x < y) + 2 * (x >= z) + 4 * (y == z) + 8 * !(x > y) + 16 * __builtin_isunordered(x, z) + 32 * (x != 0)); \
    PUT(__builtin_isinf(x) + 2 * __builtin_isnormal(x) + 4 * __builtin_isfpclass(x, 0x90)); \
    PUT((T)__builtin_ldexp##suffix(x, (i16)INT(9) >> INT(10) % 12)); \
    if (__builtin_isfinite(x)) PUT((T)__builtin_frexp##suffix(x, &exponent)), PUT(exponent); \
    PUT((f16)x); PUT((f32)x); PUT((f64)x); \
    if (E(abs)(x) < 3e4) PUT((i16)x), PUT((u16)E(abs)(x)); \
    if (E(abs)(x) < 2e9) PUT((i32)x), PUT((u32)E(abs)(x)), PUT((i32)E(floor)(x)); \
    if (E(abs)(x) < 9e18) PUT((i64)x), PUT((u64)E(abs)(x)); \
    u64 n = INT(11); \
    PUT((T)(u8)(n >> 8)); PUT((T)(i16)n); PUT((T)(u16)n); PUT((T)(i32)n); PUT((T)(u32)n); PUT((T)(i64)n); PUT((T)n); \
})

KERNEL(halves) { FORMAT(f16, f16, HALF(0), HALF(1), HALF(2)); }
KERNEL(singles) { FORMAT(f32, f, SINGLE(0), SINGLE(1), SINGLE(2)); }
KERNEL(doubles) { FORMAT(f64, , DOUBLE(0), DOUBLE(1), DOUBLE(2)); }

KERNEL(division) {
    for (u32 n = 0; n < count / 4; n++) {
        PUT(SINGLE(n) / SINGLE(5 * n + 1)); PUT(DOUBLE(n) / DOUBLE(5 * n + 1)); PUT((f16)(HALF(n) / HALF(5 * n + 1)));
        PUT(E(sqrt)(SINGLE(n))); PUT(E(sqrt)(DOUBLE(n)));
    }
}

#define PAIRS(V, T, INPUT) ({ \
    V a = {INPUT(0), INPUT(1)}, b = {INPUT(2), INPUT(3)}, c = {INPUT(4), INPUT(5)}; \
    PUT_PAIR(a + b); PUT_PAIR(a - b.yx); PUT_PAIR(a * b.xx); PUT_PAIR(a * (V)(T)2); PUT_PAIR(a + (V)(T)0.3); \
    PUT_PAIR(E(fma)(a, -b, c.yy)); PUT_PAIR(E(fma)(a, (V)(T)0.5, (V)(T)-4)); PUT_PAIR(E(abs)(a) * c); PUT_PAIR(a / c); \
    PUT_PAIR(E(maximum)(a, b)); PUT_PAIR(__builtin_convertvector(a, f16x2)); \
    PUT_PAIR(__builtin_convertvector(b, f32x2)); \
})

KERNEL(packed) { PAIRS(f16x2, f16, HALF); PAIRS(f32x2, f32, SINGLE); }

KERNEL(mixed) {
    f16x2 a = {HALF(0), HALF(1)};
    f32 x = SINGLE(0);
    PUT(E(fma)((f32)a.x, (f32)a.y, x)); PUT(E(fma)(-(f32)a.y, x, 1.0f)); PUT((f16)E(fma)(E(abs)((f32)a.x), x, x));
    PUT(E(fma)((f32)a.x, 0.15915494f, x));
    // bf16, against its definition.
    u32 bits = BITS(u32, x);
    if (x == x) PUT_EITHER((u32)BITS(u16, (__bf16)x), (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    PUT_EITHER((f32)BITS(__bf16, (u16)bits), BITS(f32, bits << 16));
}

// The compiler expands these around the approximate instructions.
KERNEL(transcendentals) {
    f32 x = SINGLE(0), y = REAL(0);
    PUT_NEAR(__builtin_exp2f(x), 1); PUT_NEAR(__builtin_expf(x), 2); PUT_NEAR(__builtin_expf(10 * y), 2);
    PUT_NEAR(__builtin_log2f(x), 1); PUT_NEAR(__builtin_logf(x), 3); PUT_NEAR(__builtin_log10f(x), 3);
    PUT_NEAR(E(exp2)(HALF(0)), 1); PUT_NEAR(E(log2)(HALF(0)), 1);
}
