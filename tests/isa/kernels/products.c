// A GEMM through LDS on RDNA's matrix instructions, as a programmer would write it, against plain loops on the host.
#include "kernel.h"

#if CHIP >= 0x1100
#define B(name) __builtin_amdgcn_##name
VECTOR(f16, 8); VECTOR(f16, 16); VECTOR(i16, 8); VECTOR(i16, 16); VECTOR(f32, 8); VECTOR(i32, 8); VECTOR(i32, 2);
VECTOR(i32, 4);

// Each of four waves has 16 x 16 of a workgroup's 32 x 32. A step of K takes 32 from A and from B.
enum { SIDE = 32, STEP = 32 };
#define TOP (THREAD / 64 * 16)
#define LEFT (THREAD / 32 % 2 * 16)
#define BYTE(side, line, k) ((i8)(INT_OF(GROUP * 64 + (side) * SIDE + (line), k) >> 3))

#if CHIP < 0x1200
// Sums of these are exact, and on gfx11 only if none is negative.
#define SMALL(byte) ((byte) & 7)
#define ROW(place) (2 * (place) + LANE / 16)
#define FIRST_K 0
#define WMMA(name) B(wmma_##name##_w32)
#define OPERAND(T, gfx11, gfx12) T##x##gfx11
#else
#define SMALL(byte) ((byte) >> 4)
#define ROW(place) ((place) + LANE / 16 * 8)
#define FIRST_K (LANE / 16 * 8)
#define WMMA(name) B(wmma_##name##_w32_gfx12)
#define OPERAND(T, gfx11, gfx12) T##x##gfx12
#endif

#ifdef __AMDGPU__
#define GEMM(Sum, Operand, value, stored, multiply) \
    Sum##x8 sums = 0; \
    for (u32 first = 0; first < count; first += STEP) { \
        for (u32 at = THREAD; at < 2 * SIDE * STEP; at += THREADS) \
            lds[at] = stored(value(BYTE(at / (SIDE * STEP), at / STEP % SIDE, first + at % STEP))); \
        BARRIER(); \
        for (u32 k = FIRST_K; k < STEP; k += 16) { \
            Operand a = *(Operand *)(lds + (TOP + LANE % 16) * STEP + k); \
            Operand b = *(Operand *)(lds + (SIDE + LEFT + LANE % 16) * STEP + k); \
            sums = multiply; \
        } \
        BARRIER(); \
    } \
    for (u32 place = 0; place < 8; place++) PUT(sums[place]);
#else
#define GEMM(Sum, Operand, value, stored, multiply) \
    for (u32 place = 0; place < 8; place++) { \
        i32 sum = 0; \
        for (u32 k = 0; k < count; k++) sum += value(BYTE(0, TOP + ROW(place), k)) * value(BYTE(1, LEFT + LANE % 16, k)); \
        PUT((Sum)sum); \
    }
#endif

#define AS_BF16(value) (BITS(u32, (f32)(value)) >> 16)

KERNEL_WITH_LDS(halves, f16, 2 * SIDE * STEP) {
    GEMM(f32, OPERAND(f16, 16, 8), SMALL, (f16), WMMA(f32_16x16x16_f16)(a, b, sums))
}

KERNEL_WITH_LDS(brain_floats, i16, 2 * SIDE * STEP) {
    GEMM(f32, OPERAND(i16, 16, 8), SMALL, AS_BF16, WMMA(f32_16x16x16_bf16)(a, b, sums))
}

KERNEL_WITH_LDS(bytes, i8, 2 * SIDE * STEP) {
    GEMM(i32, OPERAND(i32, 4, 2), (i32), (i8), WMMA(i32_16x16x16_iu8)(1, a, 1, b, sums, 0))
}
#endif
