// Integer arithmetic of every width, in vector registers and in scalar ones.
#include "kernel.h"

#define WIDTH(U, I, n, a, b, c) ({ \
    U x = a, y = b, z = c, by = y % n; \
    I s = x, t = y, r = z; \
    PUT((U)(x + y)); PUT((U)(x - y)); PUT((U)((u64)x * y + z)); PUT((U)(x & ~y | z)); PUT((U) ~(x ^ y)); \
    PUT((U)((u64)x << by)); PUT((U)(x >> by)); PUT((I)(s >> by)); PUT((U)__builtin_rotateleft##n(x, y)); \
    PUT((U)(x / (y | 1))); PUT((U)(x % (y | 1))); PUT((U)(x / 7)); PUT((I)(s % 1000)); \
    if (t != 0 && t != -1) PUT((I)(s / t)), PUT((I)(s % t)); \
    PUT(MIN(x, y)); PUT(MAX(s, t)); PUT(MIN(MIN(s, t), r)); PUT(MAX(MAX(x, y), z)); \
    PUT(MAX(MIN(s, t), MIN(MAX(s, t), r))); PUT((U)(x > y ? x - y : y - x)); PUT((U)(s < 0 ? -x : x)); \
    PUT((x < y) + 2 * (s <= t) + 4 * (x == z) + 8 * (s > r) + 16 * (y >= z) + 32 * (t != 5)); \
    PUT(__builtin_popcountg(x)); PUT(__builtin_clzg(x, n)); PUT(__builtin_ctzg(x, n)); \
    PUT((U)__builtin_bitreverse##n(x)); \
    PUT(__builtin_add_overflow(x, y, &z) + 0); PUT(z); PUT(__builtin_sub_overflow(s, t, &r) + 0); PUT(r); \
    PUT(__builtin_mul_overflow(s, t, &r) + 0); PUT((U)(x >> 3 & 31)); PUT((U)(x | (U)1 << by)); \
})
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

KERNEL(narrow) { WIDTH(u8, i8, 8, INT(0), INT(1), INT(2)); WIDTH(u16, i16, 16, INT(3), INT(4), INT(5)); }
KERNEL(wide) { WIDTH(u32, i32, 32, INT(0), INT(1), INT(2)); WIDTH(u64, i64, 64, INT(3), INT(4), INT(5)); }
KERNEL(scalar) {
    WIDTH(u32, i32, 32, UNIFORM(0), UNIFORM(1), UNIFORM(2));
    WIDTH(u64, i64, 64, UNIFORM(3), UNIFORM(4), UNIFORM(5));
}

KERNEL(products) {
    u64 a = INT(0), b = INT(1), c = INT(2);
    unsigned __int128 big = (unsigned __int128)a * b + c;
    PUT((u64)(big >> 64)); PUT((u64)(big >> (c & 127))); PUT((u64)(big / (c | 1)));
    PUT((i64)((__int128)(i64)a * (i64)b >> 64));
    PUT((u64)(u32)a * (u32)b + c); PUT((u64)((i64)(i32)a * (i32)b) + c);
    u32 x = a & 0xffffff, y = b & 0xffffff;
    i32 s = (i32)(a << 8) >> 8, t = (i32)(b << 8) >> 8;
    PUT(x * y + (u32)c); PUT((u64)x * y); PUT((i64)s * t); PUT((u32)s * t + (u32)c); PUT(x / 4 / (y / 4 | 1));
    PUT(__builtin_bswap32(a)); PUT((u64)__builtin_bswap64(b)); PUT((u32)a << 8 | (u32)b >> 24); PUT(__builtin_clrsb(a));
}

#define PACKED(V) ({ \
    V a = BITS(V, (u32)INT(0)), b = BITS(V, (u32)INT(1)), c = BITS(V, (u32)INT(2)); \
    PUT(BITS(u32, a + b)); PUT(BITS(u32, a - b.SWAPPED)); PUT(BITS(u32, a * b + c)); PUT(BITS(u32, a >> (b & (V)7))); \
    PUT(BITS(u32, a << (V)3)); PUT(BITS(u32, a * (V)3 - (V)1)); PUT(BITS(u32, a < b)); \
    PUT(BITS(u32, __builtin_elementwise_min(a, b))); PUT(BITS(u32, __builtin_elementwise_max(a, c.SWAPPED))); \
    PUT(BITS(u32, __builtin_elementwise_add_sat(a, b))); PUT(BITS(u32, __builtin_elementwise_sub_sat(a, b))); \
    PUT((i64)a.x * b.y % 11 + c.y); \
})

KERNEL(packed) {
#define SWAPPED yx
    PACKED(u16x2); PACKED(i16x2);
#undef SWAPPED
#define SWAPPED wzxy
    PACKED(u8x4); PACKED(i8x4);
    i8x4 a = BITS(i8x4, (u32)INT(3)), b = BITS(i8x4, (u32)INT(4));
    PUT(a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w);
    u32 x = INT(5), y = INT(6);
    PUT(__builtin_elementwise_add_sat(x, y)); PUT(__builtin_elementwise_sub_sat((i32)x, (i32)y));
    PUT(MIN(MAX((i32)x >> 20, -128), 127) & 255 | (MIN(MAX((i32)y >> 20, -128), 127) & 255) << 8);
}
