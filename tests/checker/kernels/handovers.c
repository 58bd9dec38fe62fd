// Atomics, and the last workgroup finishing a job. The comments are as in faulty.c.
#include "kernel.h"

typedef _Float16 half2 __attribute__((ext_vector_type(2)));

// The number of workgroups that came before this one.
#define TICKET() ({                                                                                                    \
    SHARED int ticket;                                                                                                 \
    SYNC();                                                                                                            \
    if (T == 0) ticket = ATOMIC(fetch_add, RELAXED, zeros, 1);                                                         \
    SYNC();                                                                                                            \
    ticket;                                                                                                            \
})
#define TOTAL (out[T] + out[T + 128] + out[T + 256] + out[T + 384])

KERNEL(the_last_finishes) {
    out[I] = I;
    FENCE(RELEASE, "agent");
    if (TICKET() != 3) return;
    FENCE(ACQUIRE, "agent");
    out[T] = TOTAL;
    if (T == 0) zeros[0] = 0;
}

KERNEL(one_thread_fences_for_all) {
    SHARED int ticket;
    out[I] = I;
    SYNC();
    if (T == 0) ticket = ATOMIC(fetch_add, ACQ_REL, zeros, 1);
    SYNC();
    if (ticket == 3) out[T] = TOTAL;
}

// On gfx908 and RDNA a barrier waits for the stores, which is all that the fence would do.
#if !defined __gfx908__ && WAVE == 64

// race in global memory
KERNEL(nobody_releases) {
    out[I] = I; // <-
    if (TICKET() != 3) return;
    FENCE(ACQUIRE, "agent");
    zeros[1 + T] = TOTAL; // <-
}

// race in global memory
KERNEL(the_release_comes_too_early) {
    FENCE(RELEASE, "agent");
    out[I] = I; // <-
    if (TICKET() != 3) return;
    FENCE(ACQUIRE, "agent");
    zeros[1 + T] = TOTAL; // <-
}
#endif

// race in global memory
KERNEL(nobody_acquires) {
    out[I] = I; // <-
    FENCE(RELEASE, "agent");
    if (TICKET() == 3) zeros[1 + T] = TOTAL; // <-
}

// race in global memory
KERNEL(the_acquire_comes_too_early) {
    out[I] = I; // <-
    FENCE(SEQ_CST, "agent");
    if (TICKET() == 3) zeros[1 + T] = TOTAL; // <-
}

// race in global memory
KERNEL(the_last_but_one_finishes) {
    out[I] = I; // <-
    FENCE(RELEASE, "agent");
    if (TICKET() != 2) return;
    FENCE(ACQUIRE, "agent");
    zeros[1 + T] = TOTAL; // <-
}

// race in global memory
KERNEL(the_highest_takes_itself_for_the_last) {
    out[I] = I; // <-
    FENCE(RELEASE, "agent");
    SYNC();
    if (T == 0) ATOMIC(fetch_add, RELAXED, zeros, 1);
    SYNC();
    FENCE(ACQUIRE, "agent");
    if (G == 3) zeros[1 + T] = TOTAL; // <-
}

#define ATOMICS(space, at) ({                                                                                          \
    space int *cell = (at) + T % 2;                                                                                    \
    space long *wide = (space long *)((at) + 4) + T % 2;                                                               \
    int expected = 0;                                                                                                  \
    ATOMIC(fetch_add, RELAXED, cell, T), ATOMIC(fetch_min, RELAXED, cell, T), ATOMIC(fetch_max, RELAXED, cell, T);     \
    ATOMIC(fetch_and, RELAXED, cell, T), ATOMIC(fetch_or, RELAXED, cell, T), ATOMIC(exchange_n, RELAXED, cell, T);     \
    __scoped_atomic_compare_exchange_n(cell, &expected, T, 0, 0, 0, __MEMORY_SCOPE_DEVICE);                            \
    ATOMIC(fetch_add, RELAXED, wide, T), ATOMIC(fetch_max, RELAXED, wide, T);                                          \
    ATOMIC(fetch_add, RELAXED, (space float *)cell + 8, 1.0f), ATOMIC(fetch_max, RELAXED, (space float *)cell + 10, 1.0f); \
    ATOMIC(fetch_add, RELAXED, (space _Float16 *)((at) + 12) + T % 2, 1);                                              \
})

KERNEL(atomics_meet_atomics) {
    SHARED long cells[128];
    cells[T] = 0;
    SYNC();
    ATOMICS(global, zeros);
    ATOMICS(local, (local int *)cells);
#if defined __gfx942__ || defined __gfx950__
    __builtin_amdgcn_global_atomic_fadd_v2f16((global half2 *)zeros + 20, (half2)1);
    __builtin_amdgcn_ds_atomic_fadd_v2f16((local half2 *)cells + 20, (half2)1);
#endif
}

// race in global memory
KERNEL(a_sum_is_read_while_it_grows) {
    ATOMIC(fetch_add, RELAXED, zeros + T, 1);   // <-
    if (G == 1) out[T] = zeros[OPAQUE(T ^ 64)]; // <-
}

// race in global memory
KERNEL(a_float_sum_is_cleared_while_it_grows) {
    if (G == 1) zeros[T] = T;                                    // <-
    else ATOMIC(fetch_add, RELAXED, (global float *)zeros + T, 1.0f); // <-
}

// race in LDS
KERNEL(a_maximum_is_read_while_it_grows) {
    SHARED int most[128];
    most[T] = 0;
    SYNC();
    ATOMIC(fetch_max, RELAXED, most + T, I); // <-
    out[I] = most[T ^ 64];                   // <-
}

KERNEL(loops_meet_instructions) {
    // The maximum, the half's sum and the nand are loops that start with a plain load.
    SHARED int cell;
    cell = 0;
    SYNC();
    ATOMIC(fetch_max, RELAXED, (global float *)zeros + T % 2, 1.0f), ATOMIC(fetch_or, RELAXED, zeros + T % 2, 1);
    ATOMIC(fetch_add, RELAXED, (global _Float16 *)zeros + 4, 1), ATOMIC(fetch_xor, RELAXED, zeros + 2, T);
    ATOMIC(fetch_nand, RELAXED, &cell, T), ATOMIC(fetch_add, RELAXED, &cell, T);
}

// race in global memory
KERNEL(a_cell_is_read_while_it_is_swapped) {
    ATOMIC(exchange_n, RELAXED, zeros + T, I);  // <-
    if (G == 1) out[T] = zeros[OPAQUE(T ^ 64)]; // <-
}
