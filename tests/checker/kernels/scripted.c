// Four waves, each of which follows a script of accesses. See ../src/scripts.rs.
#include "kernel.h"

typedef struct {
    int action, in_lds, width, start, lanes, barrier;
} Step;

enum { READ = 1, WRITE, ADD };

#define FOLLOW(space, place)                                                                                           \
    if (step.action == ADD) ATOMIC(fetch_add, RELAXED, (space int *)(place), 1);                                       \
    else if (step.action == READ && step.width == 1) sum += *(place);                                                  \
    else if (step.action == READ && step.width == 4) sum += *(space int *)(place);                                     \
    else if (step.action == READ) sum += *(space int4 *)(place);                                                       \
    else if (step.action == WRITE && step.width == 1) *(place) = value;                                                \
    else if (step.action == WRITE && step.width == 4) *(space int *)(place) = value;                                   \
    else if (step.action == WRITE) *(space int4 *)(place) = value;

__attribute__((amdgpu_kernel, visibility("protected"))) void follow(
    global int4 *out, global const Step *scripts, global char *memory, int steps) {
    SHARED int4 lds[256];
    int thread = __builtin_amdgcn_workitem_id_x(), lane = thread % 64;
    int wave = 4 * __builtin_amdgcn_workgroup_id_x() + __builtin_amdgcn_readfirstlane(thread / 64);
    int4 sum = lds[thread] = 0;
    SYNC();
    for (int number = wave * steps; number < (wave + 1) * steps; number++) {
        Step step = scripts[number];
        int offset = step.start + lane * step.width, value = 0x01010101u * (number + 1);
        local char *in_lds = (local char *)lds + offset;
        global char *in_global = memory + offset;
        if (lane < step.lanes && step.in_lds) {
            FOLLOW(local, in_lds)
        } else if (lane < step.lanes) {
            FOLLOW(global, in_global)
        }
        if (step.barrier) SYNC();
    }
    out[64 * wave + lane] = sum;
}
