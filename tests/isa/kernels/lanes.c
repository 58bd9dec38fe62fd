// Values that cross between lanes. The host works out what another lane has from that lane's inputs.
#include "kernel.h"

#define OF_LANE(lane, n) ((u32)INT_OF(ID - LANE + (lane), n))
#define OWN OF_LANE(LANE, 0)
#define OLD OF_LANE(LANE, 1)
#define ROW (LANE & 48)
#define COLUMN (LANE & 15)
#define B(name) __builtin_amdgcn_##name

// `from` is the lane that is read, if `valid`.
#define DPP(control, rows, banks, valid, from) ({ \
    i32 on = rows >> LANE / 16 & banks >> LANE / 4 % 4 & 1; \
    (void)on; \
    PUT_EITHER((u32)B(update_dpp)(OLD, OWN, control, rows, banks, 0), on && (valid) ? OF_LANE(from, 0) : OLD); \
    PUT_EITHER(OLD + B(update_dpp)(0u, OWN, control, rows, banks, 1), OLD + (on && (valid) ? OF_LANE(from, 0) : 0)); \
})

KERNEL(dpp) {
    DPP(0x1b, 15, 15, 1, LANE ^ 3); DPP(0xaa, 5, 6, 1, LANE & 60 | 2);
    DPP(0x103, 15, 15, COLUMN < 13, LANE + 3); DPP(0x114, 15, 14, COLUMN >= 4, LANE - 4);
    DPP(0x125, 15, 15, 1, ROW + (COLUMN + 11) % 16);
#if CHIP >= 0x1100
    DPP(0x16b, 15, 15, 1, LANE ^ 11);
    // DPP8 has an octal digit for each lane of eight.
    PUT_EITHER(OLD + B(mov_dpp8)(OWN, 001234567), OLD + OF_LANE(LANE ^ 7, 0));
    PUT_EITHER(B(mov_dpp8)(OWN, 065432107), OF_LANE(LANE & 24 | (LANE + 7) % 8, 0));
    // These take the long form, for a third source or a mask in an SGPR.
    PUT_EITHER(__builtin_fmaf(B(update_dpp)(0.0f, REAL(0), 0x161, 15, 15, 1), REAL(1), -REAL(2)),
               __builtin_fmaf(REAL_OF(ID ^ 1, 0), REAL(1), -REAL(2)));
    PUT_EITHER((u32)B(update_dpp)(0u, OWN, 0x168, 15, 15, 1) < OLD ? 5 : OWN, OF_LANE(LANE ^ 8, 0) < OLD ? 5 : OWN);
    PUT_EITHER(OLD << (B(update_dpp)(0u, OWN, 0x162, 15, 15, 1) & 31), OLD << (OF_LANE(LANE ^ 2, 0) & 31));
#else
    DPP(0x130, 15, 15, LANE < 63, LANE + 1); DPP(0x134, 15, 15, 1, (LANE + 1) % 64);
    DPP(0x138, 15, 15, LANE > 0, LANE - 1); DPP(0x13c, 15, 15, 1, (LANE + 63) % 64);
    DPP(0x142, 10, 15, 1, ROW - 1); DPP(0x143, 12, 15, 1, 31);
#endif
    DPP(0x140, 15, 15, 1, ROW + 15 - COLUMN); DPP(0x141, 15, 15, 1, LANE ^ 7);
#if CHIP > 0x908
    DPP(0x156, 15, 15, 1, ROW + 6);
#endif
}

#define SWIZZLE(pattern, from) PUT_EITHER(B(ds_swizzle)(OWN, pattern), OF_LANE(from, 0))

KERNEL(permutes) {
    PUT_EITHER(B(ds_bpermute)(4 * OLD, OWN), OF_LANE(OLD % WAVE, 0));
    PUT_EITHER(B(ds_permute)(4 * (LANE + 5), OWN), OF_LANE((LANE + 59) % WAVE, 0));
    SWIZZLE(0x801b, LANE ^ 3); SWIZZLE(0x401f, LANE ^ 16); SWIZZLE(0x0078, LANE & 56 | 3);
    SWIZZLE(0xc020, LANE & 32 | (LANE + 1) % 32); SWIZZLE(0xc420, LANE & 32 | (LANE + 31) % 32);
    SWIZZLE(0xe000, LANE & 32 | __builtin_bitreverse8(LANE % 32) >> 3);
    PUT_EITHER(B(readlane)(OWN, UNIFORM(0) % 64), OF_LANE(UNIFORM(0) % WAVE, 0));
    if (LANE > 20) PUT_EITHER(B(readfirstlane)(OWN), OF_LANE(21, 0));
#if CHIP >= 0x1100
    u64 selects = UNIFORM(1);
    u32 column = selects >> 4 * COLUMN & 15;
    PUT_EITHER(B(permlane16)(OLD, OWN, selects, selects >> 32, 0, 0), OF_LANE(ROW + column, 0));
    PUT_EITHER(B(permlanex16)(OLD, OWN, selects, selects >> 32, 0, 0), OF_LANE((ROW ^ 16) + column, 0));
    PUT_EITHER(B(permlanex16)(OLD, OWN, 0x76543210, 0xfedcba98, 1, 0), OF_LANE(LANE ^ 16, 0));
#endif
#if CHIP >= 0x1200
    PUT_EITHER(B(permlane16_var)(OLD, OWN, OLD, 0, 0), OF_LANE(ROW + OLD % 16, 0));
    PUT_EITHER(B(permlanex16_var)(OLD, OWN, OLD, 0, 0), OF_LANE((ROW ^ 16) + OLD % 16, 0));
    PUT_EITHER(B(ds_bpermute_fi_b32)(4 * OLD, OWN), OF_LANE(OLD % WAVE, 0));
#endif
#if CHIP == 0x950
    PUT_EITHER(B(permlane32_swap)(OWN, OLD, 0, 0)[0], LANE & 32 ? OF_LANE(LANE - 32, 1) : OWN);
    PUT_EITHER(B(permlane32_swap)(OWN, OLD, 0, 0)[1], LANE & 32 ? OLD : OF_LANE(LANE + 32, 0));
    PUT_EITHER(B(permlane16_swap)(OWN, OLD, 0, 0)[0], LANE & 16 ? OF_LANE(LANE - 16, 1) : OWN);
    PUT_EITHER(B(permlane16_swap)(OWN, OLD, 0, 0)[1], LANE & 16 ? OLD : OF_LANE(LANE + 16, 0));
#endif
}

KERNEL(votes) {
    u64 mask = 0;
    for (u32 lane = 0; lane < WAVE; lane++) mask |= (u64)(OF_LANE(lane, 0) % 3 == 0) << lane;
#if CHIP >= 0x1100
    PUT_EITHER((u64)B(ballot_w32)(OWN % 3 == 0), mask);
#else
    PUT_EITHER((u64)B(ballot_w64)(OWN % 3 == 0), mask);
#endif
    PUT_EITHER(B(mbcnt_hi)(mask >> 32, B(mbcnt_lo)(mask, 0)), __builtin_popcountl(mask & (1ul << LANE) - 1));
}
