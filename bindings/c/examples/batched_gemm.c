/* A batch of products with a bias, checked on the CPU. It runs on a GPU if there is one, and else on the emulator.
 *
 *     cc batched_gemm.c $(pkg-config --cflags --libs wavetile)
 */
#include <stdio.h>
#include <stdlib.h>
#include <wavetile.h>

enum { BATCH = 3, M = 50, N = 70, K = 300 };

static float a[BATCH][M][K], weights[N][K], bias[N], c[BATCH][M][N];

static void check(wavetile_status status) {
    if (status != WAVETILE_STATUS_SUCCESS) {
        fprintf(stderr, "error %d: %s\n", (int)status, wavetile_last_error());
        exit(1);
    }
}

/* With HIP or CUDA at hand, use its own allocations and copies instead. */
static void *upload(const wavetile_device *device, const void *data, size_t bytes) {
    void *copy;
    check(wavetile_alloc(device, bytes, &copy));
    check(wavetile_write(device, copy, data, bytes));
    return copy;
}

int main(void) {
    for (int k = 0; k < K; k++) {
        for (int row = 0; row < BATCH * M; row++) a[row / M][row % M][k] = (float)(rand() % 7 - 3);
        for (int col = 0; col < N; col++) weights[col][k] = (float)(rand() % 7 - 3);
    }
    for (int col = 0; col < N; col++) bias[col] = (float)col;

    wavetile_device *device;
    check(wavetile_open(NULL, &device));
    const wavetile_gemm gemm = {
        .size = sizeof gemm,
        .batch = BATCH, .m = M, .n = N, .k = K,
        /* The data, the type, and the strides of rows, columns and matrices. */
        .a = {upload(device, a, sizeof a), WAVETILE_TYPE_F32, K, 1, M * K},
        .b = {upload(device, weights, sizeof weights), WAVETILE_TYPE_F32, 1, K, 0},
        .c = {upload(device, c, sizeof c), WAVETILE_TYPE_F32, N, 1, M * N},
        .alpha = 1,
        .bias = {upload(device, bias, sizeof bias), WAVETILE_TYPE_F32, 0, 1, 0},
        .activation = WAVETILE_ACTIVATION_RELU,
    };

    size_t workspace_bytes;
    void *workspace, *stream = NULL;
    check(wavetile_gemm_workspace_size(device, &gemm, &workspace_bytes));
    check(wavetile_alloc(device, workspace_bytes, &workspace));
    check(wavetile_gemm_strided_batched(device, &gemm, workspace, workspace_bytes, stream));
    check(wavetile_synchronize(device, stream));
    check(wavetile_read(device, c, gemm.c.data, sizeof c));

    int wrong = 0;
    for (int row = 0; row < BATCH * M; row++) {
        for (int col = 0; col < N; col++) {
            float sum = bias[col];
            for (int k = 0; k < K; k++) sum += a[row / M][row % M][k] * weights[col][k];
            wrong += c[row / M][row % M][col] != (sum > 0 ? sum : 0);
        }
    }
    printf("wavetile %s on %s: %d wrong elements\n", wavetile_version(), wavetile_device_name(device), wrong);
    wavetile_close(device);
    return wrong != 0;
}
