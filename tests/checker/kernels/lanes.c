// Mistakes within one wave, and sound kernels that come close. The comments are as in faulty.c.
#include "kernel.h"

#define B(name) __builtin_amdgcn_##name
#define LANE (T % WAVE)

// race in global memory
KERNEL(lanes_count_one_key) {
    zeros[I / WAVE * 2 + in[I] % 2] += 1; // <-
}

// race in LDS
KERNEL(lanes_count_in_lds) {
    SHARED int bins[128];
    bins[T] = 0;
    SYNC();
    bins[T / WAVE * 2 + in[I] % 2] += 1; // <-
    SYNC();
    out[I] = bins[T];
}

KERNEL(lanes_read_a_cell_and_clear_it) {
    SHARED int cells[128];
    cells[T] = in[I];
    SYNC();
    int value = cells[T / WAVE];
    SYNC_WAVE();
    cells[T / WAVE] = 0;
    SYNC();
    out[I] = value + cells[T];
}

// partial wave
KERNEL(some_lanes_multiply) {
    half4 a = in[I & ~16];
    if (LANE != 9) out[I] = PRODUCT(a, a)[0]; // <-
}

// partial wave
KERNEL(a_permute_reads_a_lane_that_is_off) {
    if (LANE < WAVE - 24) out[I] = B(ds_bpermute)(4 * (LANE + 1), in[I]); // <-
}

// partial wave
KERNEL(a_swizzle_reads_a_lane_that_is_off) {
    if (LANE < WAVE - 24) out[I] = B(ds_swizzle)(in[I], 0x401f); // <-
}

// partial wave
KERNEL(the_last_lane_is_read_while_off) {
    int value = in[I];
    if (LANE < WAVE / 2) out[I] = B(readlane)(value, WAVE - 1); // <-
}

// partial wave
KERNEL(a_mirror_reads_a_lane_that_is_off) {
    if (LANE < WAVE - 24) out[I] = B(update_dpp)(T, in[I], 0x140, 15, 15, 0); // <-
}

#if WAVE == 64
// partial wave
KERNEL(a_sum_reads_zero_from_a_lane_that_is_off) {
    if (LANE >= 32) out[I] = T + B(update_dpp)(0, in[I], 0x143, 12, 15, 1); // <-
}

KERNEL(whole_rows_keep_to_themselves) {
    if (LANE >= 32) {
        int value = B(update_dpp)(0, in[I], 0x111, 15, 15, 1) + B(update_dpp)(0, T, 0x142, 8, 15, 0);
        out[I] = B(ds_bpermute)(4 * (LANE ^ 1), value) + B(readlane)(value, 63) + B(readfirstlane)(value);
    }
}
#else
// partial wave
KERNEL(a_row_reads_the_other_while_it_is_off) {
    if (LANE < 16) out[I] = B(permlanex16)(T, in[I], 0x76543210, 0xfedcba98, 0, 0); // <-
}

// partial wave
KERNEL(eight_lanes_read_one_that_is_off) {
    if (LANE < 20) out[I] = B(mov_dpp8)(in[I], 001234567); // <-
}

KERNEL(a_row_keeps_to_itself) {
    if (LANE < 16) out[I] = B(permlane16)(T, in[I], 0x01234567, 0x89abcdef, 0, 0) + B(mov_dpp8)(T, 001234567);
}
#endif

#ifdef __GFX11__
// partial wave: both halves
KERNEL(the_halves_of_a_wave_multiply_different_rows) {
    half4 a = in[I];
    out[I] = PRODUCT(a, a)[0]; // <-
}
#endif

KERNEL(the_compiler_sums_for_an_atomic) {
    if (LANE % 3 == 1) out[I] = ATOMIC(fetch_add, RELAXED, zeros, in[I]);
}

#ifdef __gfx950__
// partial wave
KERNEL(rows_swap_with_one_that_is_off) {
    if (LANE < 48) out[I] = B(permlane16_swap)(in[I], T, 0, 0)[1]; // <-
}

// partial wave
KERNEL(halves_swap_with_one_that_is_off) {
    if (LANE < 32) out[I] = B(permlane32_swap)(in[I], T, 0, 0)[1]; // <-
}

// partial wave
KERNEL(some_lanes_read_a_transpose) {
    typedef short short4 __attribute__((ext_vector_type(4)));
    SHARED short4 tile[128];
    tile[T] = T;
    SYNC();
    if (LANE < 60) out[I] = B(ds_read_tr16_b64_v4i16)(tile + T)[0]; // <-
}
#endif
