// Kernels long enough for several host threads to run their workgroups at once.
#include "kernel.h"

KERNEL(hands_over) {
    for (int round = 0; round < 50; round++) {
        while (T == 0 && ATOMIC(exchange_n, ACQUIRE, zeros, 1)) {}
        SYNC();
        zeros[128 + T] += in[I];
        SYNC();
        if (T == 0) ATOMIC(store_n, RELEASE, zeros, 0);
    }
}

KERNEL(sets_one_flag) {
    for (int i = 0; i < 1000; i++) ((global volatile int *)out)[(i * 7 + G) % 1000] = 1;
}

KERNEL(sets_two_flags) {
    for (int i = 0; i < 1000; i++) ((global volatile int *)out)[i] = 1 + (G == 2 && i == 900);
}
