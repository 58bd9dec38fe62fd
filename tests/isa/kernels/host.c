// Runs a kernel on the host: each thread of a workgroup is a coroutine, and a barrier is a switch to the next.

#include <fenv.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { THREADS = 128, GROUPS = 2, STACK = 256 << 10 };

typedef void Kernel(const void *in, void *out, void *shared, uint32_t count);

uint32_t host_thread, host_group;
static ucontext_t scheduler, threads[THREADS];
static char ended[THREADS];
static struct { Kernel *kernel; const void *in; void *out, *shared; } launch;

void host_barrier(void) { swapcontext(&threads[host_thread], &scheduler); }

static void thread(void) {
    launch.kernel(launch.in, launch.out, launch.shared, THREADS);
    ended[host_thread] = 1;
}

void host_launch(Kernel *kernel, const void *in, void *out, void *shared) {
    char *stacks = malloc((size_t)THREADS * STACK);
    launch.kernel = kernel, launch.in = in, launch.out = out, launch.shared = shared;
    for (host_group = 0; host_group < GROUPS; host_group++) {
        memset(ended, 0, THREADS);
        for (host_thread = 0; host_thread < THREADS; host_thread++) {
            ucontext_t *context = &threads[host_thread];
            getcontext(context);
            context->uc_stack = (stack_t){.ss_sp = stacks + (size_t)host_thread * STACK, .ss_size = STACK};
            context->uc_link = &scheduler;
            makecontext(context, thread, 0);
        }
        while (memchr(ended, 0, THREADS))
            for (host_thread = 0; host_thread < THREADS; host_thread++)
                if (!ended[host_thread]) swapcontext(&scheduler, &threads[host_thread]);
    }
    free(stacks);
}

// `mode` is numbered as in the GPU's MODE register.
void host_round(int mode) { fesetround((int[]){FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}[mode]); }
