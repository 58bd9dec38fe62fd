// RDNA spreads a workgroup over two compute units, so a barrier needs its fences to order global memory. The comments
// are as in faulty.c.
#include "kernel.h"

#if WAVE == 32
#define LDS_FENCE(order) __builtin_amdgcn_fence(__ATOMIC_##order, "workgroup", "local")
// LLVM 22 drops a whole fence that is next to one for LDS alone, so something must lie between.
#define APART() ({ __asm__ volatile("" ::: "memory"); })
#define SYNC_LDS() (APART(), LDS_FENCE(RELEASE), __builtin_amdgcn_s_barrier(), LDS_FENCE(ACQUIRE), APART())

KERNEL(a_prefetch_survives_a_barrier) {
    SHARED int tile[128];
    tile[T] = T;
    int next = in[I];
    SYNC_LDS();
    out[I] = tile[127 - T] + next;
}

// missing s_waitcnt in global memory
KERNEL(a_barrier_overtakes_a_store) {
    int other = OPAQUE(I ^ 64);
    out[I] = T; // <-
    SYNC_LDS();
    zeros[I] = out[other]; // <-
}

// missing s_waitcnt in global memory
KERNEL(a_barrier_overtakes_a_load) {
    int value;
    __asm__ volatile("global_load_b32 %0, %1, off" : "=v"(value) : "v"(zeros + I) : "memory"); // <-
    __asm__ volatile(BARRIER "\n" AWAIT_LOADS(0) : "+v"(value) :: "memory");
    zeros[I ^ 64] = value + T; // <-
}

// race in global memory
KERNEL(nobody_invalidates_the_cache) {
    int other = OPAQUE(I ^ 64);
    out[I] = T; // <-
    FENCE(RELEASE, "workgroup");
    SYNC_LDS();
    zeros[I] = out[other]; // <-
}

// race in global memory
KERNEL(the_cache_is_invalidated_too_early) {
    int other = OPAQUE(I ^ 64);
    out[I] = T; // <-
    FENCE(ACQ_REL, "workgroup");
    SYNC_LDS();
    zeros[I] = out[other]; // <-
}

KERNEL(a_later_barrier_has_the_fences) {
    out[I] = T;
    SYNC_LDS();
    SYNC();
    zeros[I] = out[OPAQUE(I ^ 64)];
}

// race in global memory
KERNEL(one_thread_releases_what_is_still_in_flight) {
    SHARED int ticket;
    out[I] = I; // <-
    SYNC_LDS();
    if (T == 0) ticket = ATOMIC(fetch_add, ACQ_REL, zeros, 1);
    SYNC();
    if (ticket == 3) zeros[1 + T] = out[(I + 128) % 512]; // <-
}
#endif

#ifdef __GFX12__
// missing s_waitcnt in LDS
KERNEL(a_write_follows_its_signal) {
    SHARED int tile[128];
    __asm__ volatile("s_barrier_signal -1" ::: "memory");
    tile[T] = T; // <-
    __asm__ volatile("s_wait_dscnt 0\ns_barrier_wait -1" ::: "memory");
    out[I] = tile[127 - T]; // <-
}

KERNEL(work_lies_between_the_halves_of_a_barrier) {
    SHARED int tile[128];
    tile[T] = T;
    __asm__ volatile("s_wait_dscnt 0\ns_barrier_signal -1" ::: "memory");
    int own = tile[OPAQUE(T)];
    __asm__ volatile("s_barrier_wait -1" ::: "memory");
    out[I] = tile[127 - T] + own;
}

// barrier mismatch
KERNEL(a_wave_waits_and_never_signals) {
    __asm__ volatile("s_barrier_wait -1"); // <-
}
#endif
