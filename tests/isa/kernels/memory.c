// LDS, pointers to any kind of memory, atomics, and some everyday kernels.
#include "kernel.h"

VECTOR(u32, 3); VECTOR(u32, 4);

// Not inlined, so that it must use flat instructions.
CALLED u64 exercise(u8 *bytes, u64 a, u64 b) {
    __builtin_memcpy(bytes, &a, 8); __builtin_memcpy(bytes + 8, &b, 8);
    bytes[a % 16] = b >> 16;
    u16 odd;
    __builtin_memcpy(&odd, bytes + b % 15, 2);
    return odd + ((i8 *)bytes)[b % 16];
}

KERNEL_WITH_LDS(pointers, u64, 2 * THREADS) {
    u64 own[2], *places[] = {own, lds + 2 * THREAD, shared + 2 * ID}, *place = places[INT(0) % 3];
    PUT(exercise((u8 *)place, INT(1), INT(2))); PUT(place[INT(3) & 1]);
}

#define ROUND_TRIP(T, n) ({ \
    typedef T __attribute__((may_alias)) Item; \
    Item *items = (Item *)lds, other = items[(THREAD * 5 + n) % THREADS]; \
    BARRIER(); items[THREAD] = other + (T)3; BARRIER(); \
    items[THREAD ^ 65]; \
})

KERNEL_WITH_LDS(widths, u32x4, 2 * THREADS) {
    u32x4 first = {(u32)INT(0), (u32)INT(1), (u32)INT(2), (u32)INT(3)};
    lds[THREAD] = first, lds[THREAD + THREADS] = first.wzyx;
    BARRIER();
    PUT(ROUND_TRIP(i8, 1)); PUT(ROUND_TRIP(u8, 2)); PUT(ROUND_TRIP(i16, 3)); PUT(ROUND_TRIP(u16, 4));
    PUT(ROUND_TRIP(u32, 5)); PUT(ROUND_TRIP(u64, 6)); PUT(__builtin_reduce_add(ROUND_TRIP(u32x4, 7)));
    const u32 __attribute__((may_alias)) *words = (u32 *)lds;
    const u16 __attribute__((may_alias)) *near = (u16 *)lds, *far = (const u16 *)in;
    PUT(words[THREAD] + words[THREAD + 3]); PUT(words[THREAD + 64] ^ words[THREAD + 512]);
    u16x2 pair = {near[THREAD], near[3 * THREAD]}, other = {far[4 * ID], far[8 * ID + 1]};
    PUT(BITS(u32, pair + other));
}

// Each of these gives the same end whatever the order.
#define ATOMICS(U, I, at) ({ \
    U *cell = (U *)(at) + INT(0) % 4, x = INT(1); \
    __atomic_fetch_add(cell, x, 0); __atomic_fetch_sub(cell + 4, x, 0); __atomic_fetch_xor(cell + 8, x, 0); \
    __atomic_fetch_or(cell + 12, x & INT(2) & INT(3) & 0x5555, 0); __atomic_fetch_max(cell + 16, x / 3, 0); \
    __atomic_fetch_min((I *)cell + 20, (I)x / 3, 0); __atomic_fetch_max((I *)cell + 24, (I)x / 3, 0); \
    __atomic_fetch_add((U *)(at) + 28, x, __ATOMIC_SEQ_CST); __atomic_fetch_add((U *)(at) + 29, 1, 0); \
    U seen = __atomic_load_n(cell + 32, 0); \
    while (!__atomic_compare_exchange_n(cell + 32, &seen, (seen + x % 1000) % 1009, 1, 0, 0)) {} \
})

// These are on a thread's own cell, so the old values are fixed too.
#define RETURNING(U, I, at) ({ \
    U *cell = (U *)(at), expected = INT(4); \
    __atomic_store_n(cell, INT(4), 0); \
    PUT(__atomic_compare_exchange_n(cell, &expected, INT(5), 0, 0, 0) + 0); PUT(__atomic_exchange_n(cell, INT(6), 0)); \
    PUT(__atomic_fetch_and(cell, ~INT(7), 0)); PUT(__atomic_fetch_min(cell, INT(8), 0)); \
    PUT(__atomic_fetch_nand(cell, INT(9), 0)); PUT(__atomic_fetch_max((I *)cell, INT(10), 0)); \
    PUT(__atomic_fetch_sub(cell, INT(11), 0)); PUT(__atomic_load_n(cell, 0)); \
})

#define FLOATS(T, at) ({ \
    T *cell = (T *)(at) + INT(0) % 4, x = (i8)INT(1); \
    __atomic_fetch_add(cell, x, 0); __atomic_fetch_max(cell + 4, x, 0); __atomic_fetch_min(cell + 8, x, 0); \
})

#define ALL_ATOMICS(at, own) ({ \
    ATOMICS(u32, i32, at); ATOMICS(u64, i64, at + 20); FLOATS(f32, at + 60); FLOATS(f64, at + 70); \
    RETURNING(u8, i8, own); RETURNING(u32, i32, own); RETURNING(u64, i64, own); \
})

KERNEL(global_atomics) { ALL_ATOMICS(shared, shared + THREADS + ID); }

KERNEL_WITH_LDS(lds_atomics, u64, 2 * THREADS) {
    lds[THREAD] = lds[THREADS + THREAD] = 0;
    BARRIER();
    ALL_ATOMICS(lds, lds + THREADS + THREAD);
    BARRIER();
    PUT(lds[THREAD]);
}

#if CHIP >= 0x942 && CHIP >> 8 != 0x11
// Small integers, whose sums are exact in both types.
#define SMALL(n) ((i32)(INT(n) % 128) - 64)
#define HALVES(n) (f16x2){(f16)SMALL(n), (f16)SMALL(n + 1)}
#define BF16(x) (BITS(u32, (f32)(x)) >> 16)
#define PAIR(low, high) (BF16(low) | BF16(high) << 16)
#define PACKED(cell) ({ \
    f16x2 *halves = (f16x2 *)(cell); \
    u32 *pair = (u32 *)(cell) + 1; \
    *halves = HALVES(0), *pair = PAIR(SMALL(0), SMALL(1)); \
    PUT_PAIR(EITHER((f16x2)__builtin_amdgcn_flat_atomic_fadd_v2f16(halves, HALVES(2)), HALVES(0))); \
    PUT_EITHER(BITS(u32, __builtin_amdgcn_flat_atomic_fadd_v2bf16((i16x2 *)pair, BITS(i16x2, PAIR(SMALL(2), SMALL(3))))), \
               *pair); \
    BARRIER(); \
    EITHER(0, (*halves += HALVES(2), *pair = PAIR(SMALL(0) + SMALL(2), SMALL(1) + SMALL(3)))); \
    PUT_PAIR(+*halves); PUT(*pair); \
})

KERNEL_WITH_LDS(packed_atomics, u64, THREADS) { PACKED(shared + ID); PACKED(lds + THREAD); }
#endif

KERNEL_WITH_LDS(scan, u32, THREADS) {
    u32 sum = INT(0);
    for (u32 step = 1; step < count; step *= 2) {
        lds[THREAD] = sum;
        BARRIER();
        if (THREAD >= step) sum += lds[THREAD - step];
        BARRIER();
    }
    PUT(sum);
}

KERNEL_WITH_LDS(bitonic, f32, THREADS) {
    lds[THREAD] = REAL(0);
    for (u32 run = 2; run <= count; run *= 2)
        for (u32 gap = run / 2; gap; gap /= 2) {
            BARRIER();
            u32 other = THREAD ^ gap;
            if (other > THREAD && (lds[THREAD] > lds[other]) == !(THREAD & run)) {
                f32 kept = lds[THREAD];
                lds[THREAD] = lds[other], lds[other] = kept;
            }
        }
    BARRIER();
    PUT(lds[THREAD]);
}

KERNEL_WITH_LDS(normalise, f32, THREADS) {
    f32 x = lds[THREAD] = REAL(0), mean = 0, variance = 0;
    BARRIER();
    for (u32 i = 0; i < count; i++) mean += lds[i] / count;
    for (u32 i = 0; i < count; i++) variance = __builtin_fmaf(lds[i] - mean, lds[i] - mean, variance);
    PUT((x - mean) / __builtin_sqrtf(variance / count + 1e-5f));
}
