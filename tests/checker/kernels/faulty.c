// The comment above each kernel is how its first finding starts, and `// <-` marks the lines that the finding names.
#include "kernel.h"

// race in LDS
KERNEL(no_barrier_before_reading) {
    SHARED int tile[128];
    tile[T] = in[I];        // <-
    out[I] = tile[127 - T]; // <-
}

// race in LDS
KERNEL(no_barrier_before_refilling) {
    SHARED int tile[128];
    int sum = 0;
    tile[T] = in[I];
    SYNC();
    sum += tile[127 - T];          // <-
    tile[OPAQUE(T)] = in[I + 512]; // <-
    SYNC();
    out[I] = sum + tile[T ^ 1];
}

// race in LDS
KERNEL(racing_read_is_an_index) {
    SHARED int tile[128];
    if (T >= 64) tile[OPAQUE(T)] = T;           // <-
    if (T < 64) out[I] = in[tile[T + 64] * 64]; // <-
}

// race in LDS
KERNEL(one_byte_is_shared) {
    SHARED char tile[256];
    if (T == 5) tile[OPAQUE(70)] = 1;        // <-
    __asm__ volatile("" ::: "memory");
    if (T >= 64) tile[OPAQUE(T)] = 2;        // <-
    SYNC();
    out[I] = tile[70];
}

// race in LDS
KERNEL(lanes_write_one_place) {
    SHARED int tile[2];
    tile[T / 64] = in[I]; // <-
    SYNC();
    out[I] = tile[T % 2];
}

// race in LDS
KERNEL(equal_at_last_but_not_at_first) {
    SHARED volatile int tile[1];
    if (T == 0) tile[0] = 2;
    if (T % 64 == 0) tile[0] = 1;
    SYNC();
    out[I] = tile[0];
}

// race in LDS
KERNEL(counter_is_cleared_while_counting) {
    SHARED int count;
    if (T == 0) count = 0;                     // <-
    ATOMIC(fetch_add, RELAXED, &count, in[I]); // <-
    SYNC();
    out[I] = count;
}

// race in global memory
KERNEL(workgroups_write_one_tile) {
    out[T] = in[I]; // <-
}

// race in global memory
KERNEL(workgroups_write_equal_data) {
    out[T] = in[T]; // <-
}

// race in global memory
KERNEL(reads_the_next_workgroups_result) {
    out[I] = in[I];                     // <-
    zeros[I] = out[OPAQUE(I + 128)];    // <-
}

// race in global memory
KERNEL(in_place_with_one_element_shared) {
    int sum = zeros[I];
    // On RDNA, loads in a run would all have the first one's line.
    __asm__ volatile("" : "+v"(sum) :: "memory");
    sum += zeros[G == 1 && T == 9 ? 300 : 1000]; // <-
    zeros[I] = sum;                              // <-
}

// race in global memory
KERNEL(adds_without_an_atomic) {
    if (T == 0) *(global volatile int *)zeros += 1; // <-
}

// race in global memory
KERNEL(total_is_cleared_while_adding) {
    if (I == 0) zeros[0] = 0;                               // <-
    if (T == 0) ATOMIC(fetch_add, RELAXED, zeros, in[G]);   // <-
}

// race in global memory
KERNEL(waves_meet_in_global_memory) {
    out[I] = in[I];                  // <-
    zeros[I] = out[OPAQUE(I ^ 64)];  // <-
}

// race in global memory
KERNEL(result_follows_its_ticket) {
    if (T != 0) return;
    int ticket = ATOMIC(fetch_add, ACQ_REL, zeros, 1);
    out[G] = in[G];                       // <-
    if (ticket == 3) zeros[1] = out[G ^ 1]; // <-
}

// missing s_waitcnt
KERNEL(global_load_is_not_awaited) {
    int first, second;
    __asm__ volatile("global_load_dword %0, %1, off" : "=v"(first) : "v"(in + I));
    __asm__ volatile("global_load_dword %0, %1, off" : "=v"(second) : "v"(in + T));           // <-
    __asm__ volatile(AWAIT_LOADS(1) "\n" VECTOR_ADD " %0, %0, %1" : "+v"(first) : "v"(second)); // <-
    out[I] = first;
}

// missing s_waitcnt
KERNEL(scalar_loads_return_in_any_order) {
    int first, second;
    __asm__ volatile("s_load_dword %0, %1, 0" : "=s"(first) : "s"(in));                        // <-
    __asm__ volatile("s_load_dword %0, %1, 4" : "=s"(second) : "s"(in));
    __asm__ volatile(AWAIT_SCALARS(1) "\ns_add_u32 %0, %0, 1" : "+s"(first) :: "scc");      // <-
    __asm__ volatile(AWAIT_SCALARS(0) : "+s"(second));
    out[I] = first + second;
}

// missing s_waitcnt
KERNEL(load_lands_on_a_newer_value) {
    int value;
    __asm__ volatile("global_load_dword %0, %1, off" : "=v"(value) : "v"(in + I)); // <-
    __asm__ volatile("v_mov_b32 %0, 1\n" AWAIT_LOADS(0) : "+v"(value));            // <-
    out[I] = value;
}

// missing s_waitcnt in LDS
KERNEL(barrier_overtakes_a_write) {
    SHARED int tile[128];
    __asm__ volatile("ds_write_b32 %0, %1\n" BARRIER ::"v"(tile + T), "v"(T) : "memory"); // <-
    out[I] = tile[127 - T];                                                                // <-
}

// missing s_waitcnt in LDS
KERNEL(barrier_overtakes_a_read) {
    SHARED int tile[128];
    int value;
    tile[T] = T;
    SYNC();
    __asm__ volatile("ds_read_b32 %0, %1\n" BARRIER "\n" AWAIT_LDS(0) : "=v"(value) : "v"(tile + (T ^ 64)) : "memory"); // <-
    tile[T] = value; // <-
    SYNC();
    out[I] = tile[T ^ 1];
}

#ifdef __gfx942__
#define LOAD_TO_LDS "s_mov_b32 m0, %0\ns_nop 0\nglobal_load_lds_dword %1, off\n"

// missing s_waitcnt in LDS
KERNEL(own_load_into_lds_is_not_awaited) {
    SHARED int tile[128];
    int start = __builtin_amdgcn_readfirstlane((int)(tile + T));
    __asm__ volatile(LOAD_TO_LDS ::"s"(start), "v"(in + I), "v"(tile) : "memory"); // <-
    out[I] = tile[T];                                                              // <-
}

// missing s_waitcnt in LDS
KERNEL(load_into_lds_is_awaited_after_the_barrier) {
    SHARED int tile[128];
    int start = __builtin_amdgcn_readfirstlane((int)(tile + T));
    __asm__ volatile(LOAD_TO_LDS "s_barrier\ns_waitcnt vmcnt(0)" ::"s"(start), "v"(in + I), "v"(tile) : "memory"); // <-
    out[I] = tile[T ^ 64]; // <-
}
#endif

// access out of bounds in global memory
KERNEL(one_past_the_end) {
    out[I + 3585] = T; // <-
}

// access out of bounds in global memory
KERNEL(one_before_the_start) {
    out[I] = in[I - 1]; // <-
}

// access out of bounds in LDS
KERNEL(past_the_end_of_lds) {
    SHARED int tile[128];
    tile[OPAQUE(T + 1)] = T; // <-
    SYNC();
    out[I] = tile[1 + T / 2];
}

// uninitialised data in LDS
KERNEL(half_a_tile_is_filled) {
    SHARED float tile[128];
    if (T < 127) tile[OPAQUE(T)] = in[I];
    SYNC();
    float value = tile[T];                                    // <-
    out[I] = __builtin_fminf(value, 3.0f) > 0.0f ? 7 : in[I]; // <-
}

// uninitialised data in LDS
KERNEL(garbage_passes_through_lds_and_lanes) {
    SHARED int first[128], second[128];
    if (T != 70) first[OPAQUE(T)] = T;
    SYNC();
    int value = first[T]; // <-
    second[127 - T] = value * 3;
    SYNC();
    out[I] = __builtin_amdgcn_ds_bpermute(4 * (T + 1), second[T]) & 0x100; // <-
}

// uninitialised data in global memory
KERNEL(accumulates_into_a_new_buffer) {
    int old = out[I];     // <-
    out[I] = old + in[I]; // <-
}

// uninitialised data in global memory
KERNEL(atomic_on_a_new_buffer) {
    ATOMIC(fetch_add, RELAXED, out + T, 1); // <-
}

// uninitialised data in global memory
KERNEL(garbage_is_compared) {
    int old = out[I]; // <-
    if (old == 12345) zeros[I] = 1; // <-
}

// uninitialised data in LDS
KERNEL(garbage_is_a_loads_index) {
    SHARED int tile[128];
    if (T != 3) tile[OPAQUE(T)] = T;
    SYNC();
    int index = tile[T] & 127; // <-
    int value = in[index];
    out[I] = value;            // <-
}

// uninitialised data in scratch memory
KERNEL(private_array_is_part_filled) {
    volatile int values[64];
    for (int i = 0; i < 63; i++) values[i] = i;
    int value = values[T % 64]; // <-
    out[I] = value;             // <-
}

// uninitialised data in LDS
KERNEL(garbage_is_multiplied_by_zero) {
    SHARED half4 tile[128];
    if (T != 3) tile[OPAQUE(T)] = 1;
    SYNC();
    half4 a = tile[T & ~16]; // <-
    float4 sums = PRODUCT(a, (half4)0);
    out[I] = sums.y + sums.w; // <-
}

// barrier mismatch
KERNEL(one_wave_skips_a_barrier) {
    if (T < 64) SYNC();
    out[I] = T;
}

// barrier mismatch
KERNEL(some_lanes_skip_a_barrier) {
    if (T % 2) SYNC(); // <-
    out[I] = T;
}

// barrier mismatch
KERNEL(waves_loop_for_different_counts) {
    for (int i = 0; i < in[T / 64]; i++) SYNC();
}

// endless kernel
KERNEL(waits_for_a_flag_that_nobody_sets) {
    while (!ATOMIC(load_n, RELAXED, zeros)) {}
}

// trap
KERNEL(traps) {
    if (I == 200) __builtin_trap(); // <-
    out[I] = T;
}
