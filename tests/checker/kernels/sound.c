// Kernels that come close to each kind of finding, and have none.
#include "kernel.h"

KERNEL(tree_reduction) {
    SHARED int tile[128];
    tile[T] = in[I];
    for (int reach = 64; reach > 0; reach /= 2) {
        SYNC();
        if (T < reach) tile[T] += tile[T + reach];
    }
    if (T == 0) out[G] = tile[0];
}

KERNEL(waves_keep_to_their_own_lds) {
    SHARED int tile[128];
    int value = in[I];
    for (int round = 0; round < in[5]; round++) {
        tile[T] = value;
        SYNC_WAVE();
        value += tile[T ^ (WAVE - 1)];
        SYNC_WAVE();
    }
    out[I] = value;
}

KERNEL(waves_interleave_their_bytes) {
    SHARED char tile[128];
    tile[T % 64 * 2 + T / 64] = T;
    SYNC();
    ((global char *)out)[T * 4 + G] = tile[T];
}

KERNEL(waves_meet_at_different_barriers) {
    SHARED int tile[128];
    if (__builtin_amdgcn_readfirstlane(T) < 64) {
        tile[T] = in[I];
        SYNC();
    } else {
        __asm__ volatile(BARRIER ::: "memory");
        out[I] = tile[T - 64];
    }
}

KERNEL(waves_hand_over_in_global_memory) {
    out[I] = in[I];
    SYNC();
    int value = out[I ^ 64];
    SYNC();
    out[I] = value;
}

KERNEL(everyone_raises_one_flag) {
    SHARED int found;
    if (T == 0) found = 0;
    SYNC();
    if (in[I] % 3 == 0) found = 1;
    SYNC();
    if (found) out[in[I] % 7] = 1;
}

KERNEL(waves_store_equal_data) {
    SHARED int tile[64];
    tile[T % 64] = in[T % 64];
    SYNC();
    out[64 * G + T % 64] = tile[63 - T % 64];
}

KERNEL(histogram) {
    SHARED int bins[16];
    if (T < 16) bins[T] = 0;
    SYNC();
    ATOMIC(fetch_add, RELAXED, bins + in[I] % 16, 1);
    SYNC();
    if (T < 16) ATOMIC(fetch_add, RELAXED, zeros + T, bins[T]);
}

KERNEL(atomics_that_become_loops) {
    SHARED float least;
    if (T == 0) least = 1000;
    SYNC();
    ATOMIC(fetch_nand, RELAXED, (local int *)&least, in[I]);
    ATOMIC(fetch_add, RELAXED, (global float *)zeros + T % 2, 1.5f);
    ATOMIC(fetch_add, RELAXED, (global short *)zeros + 9, 1);
}

KERNEL(appends_to_a_queue) {
    if (in[I] % 5 == 0) out[ATOMIC(fetch_add, RELAXED, zeros, 1)] = I;
}

KERNEL(exchanges_into_a_new_buffer) {
    ATOMIC(exchange_n, RELAXED, out + T, G);
}

KERNEL(last_workgroup_sums) {
    SHARED int is_last;
    out[I] = in[I];
    FENCE(SEQ_CST, "agent");
    SYNC();
    if (T == 0) is_last = ATOMIC(fetch_add, ACQ_REL, zeros, 1) == 3;
    SYNC();
    if (!is_last) return;
    out[T] += out[T + 128] + out[T + 256] + out[T + 384];
    if (T == 0) zeros[0] = 0;
}

KERNEL(workgroups_pass_a_flag_along) {
    int group = __builtin_amdgcn_workgroup_id_x();
    while (T == 0 && group > 0 && !ATOMIC(load_n, ACQUIRE, zeros + group - 1)) {}
    SYNC();
    out[128 * group + T] = group > 0 ? out[T] + out[128 * group - 1 - T] : in[T];
    SYNC();
    if (T == 0) ATOMIC(store_n, RELEASE, zeros + group, 1);
}

KERNEL(a_lock_guards_a_sum) {
    while (T == 0 && ATOMIC(exchange_n, ACQUIRE, zeros, 1)) {}
    SYNC();
    zeros[128 + T] += in[I];
    SYNC();
    if (T == 0) ATOMIC(store_n, RELEASE, zeros, 0);
}

KERNEL(garbage_is_selected_away) {
    SHARED volatile float tile[128];
    if (T < 100) tile[T] = in[I];
    SYNC();
    float value = __builtin_amdgcn_exp2f(tile[T]) + 1;
    out[I] = T < 100 && value > 2 ? value : 0;
}

KERNEL(garbage_is_masked_and_shifted_away) {
    SHARED volatile short halves[256];
    halves[2 * T] = T;
    SYNC();
    unsigned both = ((local volatile unsigned *)halves)[T ^ 64];
    out[I] = (both & 0xffff) + (both << 16) + ((short)both == 3);
}

KERNEL(garbage_rows_of_a_product_are_dropped) {
    SHARED half4 tile[128];
    if (T % 16 < 12) tile[OPAQUE(T)] = 1;
    SYNC();
    float4 sums = PRODUCT(tile[T], (half4)2);
    // LLVM 22 would move gfx11's product into the branch.
    __asm__ volatile("" : "+v"(sums));
    // On RDNA the first four sums of the first sixteen lanes are of rows 0 to 6.
    if (T % WAVE < (WAVE == 64 ? 48 : 16)) ((global float4 *)out)[I] = sums;
}

KERNEL(a_buffer_clips_its_accesses) {
    __amdgpu_buffer_rsrc_t from = __builtin_amdgcn_make_buffer_rsrc((void *)in, 0, 4 * 4096, BUFFER);
    __amdgpu_buffer_rsrc_t to = __builtin_amdgcn_make_buffer_rsrc((void *)out, 0, 4 * 4096, BUFFER);
    __builtin_amdgcn_raw_buffer_store_b32(__builtin_amdgcn_raw_buffer_load_b32(from, 80 * I, 0, 0), to, 40 * I, 0, 0);
}

static __attribute__((noinline)) int sum_of(const int *values, int count) {
    int sum = 0;
    for (int i = 0; i < count; i++) sum += values[i];
    return sum;
}

KERNEL(a_call_takes_pointers_to_every_memory) {
    SHARED int tile[128];
    int own[16];
    tile[T] = T;
    for (int i = 0; i < in[9]; i++) own[i] = i;
    SYNC();
    out[I] = sum_of(T % 3 == 0 ? (const int *)tile : T % 3 == 1 ? (const int *)own : (const int *)in, in[7]);
}

#ifdef __gfx942__
KERNEL(loads_into_lds_are_awaited_by_count) {
    SHARED int tile[2][128];
    __builtin_amdgcn_global_load_lds((global void *)(in + I), tile[0] + (T & 64), 4, 0, 0);
    __builtin_amdgcn_global_load_lds((global void *)(in + T), tile[1] + (T & 64), 4, 0, 0);
    int first, second;
    __asm__ volatile("s_waitcnt vmcnt(1)\ns_barrier\nds_read_b32 %0, %2\n"
                     "s_waitcnt vmcnt(0)\ns_barrier\nds_read_b32 %1, %2 offset:512\ns_waitcnt lgkmcnt(0)"
                     : "=&v"(first), "=&v"(second) : "v"(tile[0] + (T ^ 64)) : "memory");
    out[I] = first + second;
}
#endif
