// Divergence, calls, the stack, tables, and registers chosen at run time.
#include "kernel.h"

KERNEL(loops) {
    u64 n = INT(0) % 1000 + 1;
    u32 steps = 0;
    for (; n != 1; steps++) n = n & 1 ? 3 * n + 1 : n / 2;
    PUT(steps);
    u64 a = INT(1), b = INT(2);
    while (b) { u64 rest = a % b; a = b, b = rest; }
    PUT(a);
    for (u32 i = 0; i < (INT(3) & 7); i++)
        for (u32 j = 0; j < 9; j++) {
            if (INT(i + j) % 5 == 0) continue;
            if (INT(i * j) % 23 == 0) goto done;
            if (INT(j) % 7 == 0) break;
            steps = steps * 31 + j;
        }
done:
    PUT(steps);
    if (steps % 3 == 0) return;
    PUT(steps / 3);
}

CALLED u32 choose(u32 which, u32 x) {
    switch (which % 9) {
    case 0: return x * x;
    case 1: x += 5;
    case 2: return x >> 3;
    case 3: return x / 9;
    case 4: return ~x;
    case 6: return x ^ 0x5a5a;
    case 7: return 77;
    default: return x - which;
    }
}

CALLED u32 fibonacci(u32 n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

CALLED u64 descend(u32 depth, const u64 *above) {
    u64 frame[5];
    for (u32 i = 0; i < 5; i++) frame[i] = above[(i + depth) % 5] * 3 + i;
    return depth ? descend(depth - 1, frame) ^ frame[depth % 5] : frame[0];
}

typedef struct { u8 tag; f64 weight; u16 items[37]; } Large;

CALLED Large change(Large value, u32 at) {
    value.items[at % 37] += value.tag++, value.weight *= 2;
    return value;
}

CALLED u32 twice(u32 x) { return 2 * x; }
CALLED u32 square(u32 x) { return x * x; }
typedef u32 (*Function)(u32);
TABLE Function functions[] = {twice, square, fibonacci};

KERNEL(calls) {
    PUT(choose(INT(0), INT(1))); PUT(choose(UNIFORM(0), INT(1)));
    PUT(fibonacci(INT(2) % 9)); PUT(descend(INT(3) % 6, in + ID));
    PUT(functions[INT(4) % 3](LANE % 7)); PUT(functions[UNIFORM(1) % 3](LANE % 7));
    Large large = {(u8)INT(5), REAL(0)};
    large = change(change(large, INT(6)), INT(7));
    PUT(large.items[INT(6) % 37]); PUT(large.weight);
}

TABLE u8 bytes[] = {3, 1, 4, 1, 5, 9, 2};
TABLE i16 shorts[] = {-300, 200, -100, 7, 32767};
TABLE f64 doubles[] = {0.1, -2.5, 1e300};

VARIABLE volatile u32 mailboxes[GROUPS * THREADS], answer = 42;

KERNEL(tables) {
    mailboxes[ID] = INT(3);
    PUT(mailboxes[ID] + answer);
    PUT(bytes[INT(0) % 7]); PUT(shorts[INT(1) % 5]); PUT(doubles[INT(2) % 3]);
    PUT(bytes[UNIFORM(0) % 7]); PUT(shorts[UNIFORM(1) % 5]); PUT(doubles[UNIFORM(2) % 3]);
}

VECTOR(u32, 16); VECTOR(u32, 32); VECTOR(u64, 16);

#define INDEXING(V, n, INPUT) ({ \
    V v; \
    _Pragma("unroll") for (u32 i = 0; i < n; i++) v[i] = INPUT(i); \
    v[UNIFORM(40) % n] = INPUT(41); \
    PUT(v[UNIFORM(42) % n]); PUT(v[UNIFORM(40) % n]); PUT(v[INT(43) % n]); \
    v[INT(44) % n] = 7; \
    PUT(__builtin_reduce_xor(v)); \
})

KERNEL(indexing) {
    INDEXING(u32x16, 16, INT); INDEXING(u32x32, 32, INT); INDEXING(u32x16, 16, UNIFORM); INDEXING(u64x16, 16, UNIFORM);
}

KERNEL(sorting) {
    i16 items[70];
    u32 len = 1 + INT(0) % 20;
    __builtin_memset(items, 0, sizeof items);
    for (u32 i = 0; i < len; i++) {
        u32 at = i;
        for (; at && items[at - 1] > (i16)INT(i); at--) items[at] = items[at - 1];
        items[at] = INT(i);
    }
    __builtin_memmove(items + 1, items, 2 * len);
    for (u32 i = 0; i < 22; i++) PUT(items[i]);
}

KERNEL(dispatch) {
    PUT_EITHER((u32)__builtin_amdgcn_workgroup_size_x(), THREADS);
    PUT_EITHER((u32)__builtin_amdgcn_workgroup_size_z(), 1);
    PUT_EITHER(__builtin_amdgcn_grid_size_x(), GROUPS * THREADS); PUT_EITHER(__builtin_amdgcn_grid_size_y(), 1);
    PUT_EITHER(__builtin_amdgcn_workitem_id_y() + __builtin_amdgcn_workgroup_id_z(), 0);
}
