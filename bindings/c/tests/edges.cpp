// The C interface from C++: bad calls, odd layouts and threads.
#include "expect.h"

#include <array>
#include <thread>
#include <vector>

namespace {

constexpr int K = 512;
// That of the first release's wavetile_gemm.
constexpr size_t FIRST_SIZE = 264;
using Four = std::array<float, 4>;
constexpr Four UNTOUCHED{7, 7, 7, 7}, PRODUCT{K, K, K, K};

template <class Values> float *upload(const Values &values) {
    void *copy = nullptr;
    OK(wavetile_alloc(device, values.size() * sizeof(float), &copy));
    OK(wavetile_write(device, copy, values.data(), values.size() * sizeof(float)));
    return static_cast<float *>(copy);
}

// Two by two, of ones.
struct Job {
    float *ones = upload(std::vector<float>(2 * K + 1, 1)), *c = upload(UNTOUCHED);
    size_t room = 1 << 20;
    float *workspace = upload(std::vector<float>(room / sizeof(float)));
    wavetile_gemm gemm{};

    Job() {
        gemm.size = sizeof gemm;
        gemm.batch = 1, gemm.m = gemm.n = 2, gemm.k = K, gemm.alpha = 1;
        gemm.a = {ones, WAVETILE_TYPE_F32, K, 1, 0};
        gemm.b = {ones, WAVETILE_TYPE_F32, 1, K, 0};
        gemm.c = {c, WAVETILE_TYPE_F32, 2, 1, 4};
    }

    wavetile_status run() const { return wavetile_gemm_strided_batched(device, &gemm, workspace, room, nullptr); }

    Four result() const {
        Four values{};
        OK(wavetile_read(device, values.data(), c, sizeof values));
        return values;
    }
};

#define REFUSED(change, words)                      \
    {                                               \
        Job job;                                    \
        job.gemm.change;                            \
        FAILS(job.run(), INVALID_ARGUMENT, words);  \
        EXPECT(job.result() == UNTOUCHED);          \
    }

void bad_products() {
    REFUSED(size = 0, "sizeof(wavetile_gemm)");
    REFUSED(size = FIRST_SIZE - 8, "sizeof(wavetile_gemm)");
    REFUSED(size = SIZE_MAX, "sizeof(wavetile_gemm)");
    REFUSED(m = -1, "m is -1");
    REFUSED(batch = INT64_MIN, "negative");
    REFUSED(k = int64_t{1} << 31, "at most 2147483647");
    REFUSED(batch = INT64_MAX, "2^56");
    REFUSED(a.row_stride = INT64_MAX, "2^56");
    REFUSED(b.col_stride = -K, "b.col_stride is -512");
    REFUSED(a.type = 0, "a.type is 0");
    REFUSED(c.type = 1000, "c.type is 1000");
    REFUSED(b.type = WAVETILE_TYPE_F16, "A is f32 and B is f16");
    REFUSED(a.type = job.gemm.b.type = WAVETILE_TYPE_U8, "u8");
    REFUSED(c.type = WAVETILE_TYPE_I64, "i64");
    REFUSED(activation = 99, "activation is 99");
    REFUSED(split_k = -2, "split_k is -2");
    REFUSED(a.data = nullptr, "A is null");
    REFUSED(c.data = nullptr, "C is null");
    REFUSED(a.data = reinterpret_cast<char *>(job.ones) + 1, "not aligned");
    REFUSED(a.data = reinterpret_cast<void *>(UINTPTR_MAX - 15), "past the last address");
    REFUSED(c.row_stride = 1, "overlaps itself");
    REFUSED(c.data = job.ones, "overlaps A");
    REFUSED(bias = (wavetile_input{job.ones, WAVETILE_TYPE_I8, 0, 1, 0}), "the bias must be");
    REFUSED(c_in = (wavetile_input{job.ones, WAVETILE_TYPE_F16, 0, 1, 0}), "c_in.type");
    REFUSED(amax = job.c, "overlaps");
}

void bad_calls() {
    Job job;
    size_t bytes = 1;
    wavetile_device *other = device;
    void *memory = &bytes;
    FAILS(wavetile_open("tpu", &other), INVALID_ARGUMENT, "unknown device");
    EXPECT(other == nullptr);
    FAILS(wavetile_open("hip:999", &other), DEVICE_UNAVAILABLE, "hip:999");
    FAILS(wavetile_open("emu", nullptr), INVALID_ARGUMENT, "device is null");
    FAILS(wavetile_gemm_strided_batched(nullptr, &job.gemm, nullptr, 0, nullptr), INVALID_ARGUMENT, "device is null");
    FAILS(wavetile_gemm_strided_batched(device, nullptr, nullptr, 0, nullptr), INVALID_ARGUMENT, "gemm is null");
    FAILS(wavetile_gemm_workspace_size(device, &job.gemm, nullptr), INVALID_ARGUMENT, "bytes is null");
    FAILS(wavetile_synchronize(nullptr, nullptr), INVALID_ARGUMENT, "device is null");
    FAILS(wavetile_alloc(device, SIZE_MAX, &memory), OUT_OF_MEMORY, "out of memory");
    EXPECT(memory == nullptr);
    FAILS(wavetile_read(device, &bytes, job.c + 3, sizeof bytes), INVALID_ARGUMENT, "not within");
    FAILS(wavetile_write(device, job.c + 1, &bytes, SIZE_MAX), INVALID_ARGUMENT, "not within");
    FAILS(wavetile_write(device, job.c, nullptr, 4), INVALID_ARGUMENT, "from is null");
    OK(wavetile_free(device, job.c));
    FAILS(wavetile_free(device, job.c), INVALID_ARGUMENT, "not allocated");
    OK(wavetile_free(device, nullptr));
    wavetile_close(nullptr);
}

void older_and_newer_headers() {
    Job job;
    struct {
        wavetile_gemm gemm;
        int64_t newer;
    } grown{job.gemm, 1};
    const auto run = [&] { return wavetile_gemm_strided_batched(device, &grown.gemm, job.workspace, job.room, nullptr); };
    grown.gemm.size = sizeof grown;
    FAILS(run(), UNSUPPORTED, "newer than this library");
    EXPECT(job.result() == UNTOUCHED);
    grown.newer = 0;
    OK(run());
    EXPECT(job.result() == PRODUCT);

    // Whatever follows an old program's structure is not a member.
    std::memset(reinterpret_cast<char *>(&grown) + FIRST_SIZE, 0xff, sizeof grown - FIRST_SIZE);
    grown.gemm.size = FIRST_SIZE, grown.gemm.alpha = 2;
    OK(run());
    EXPECT(job.result() == (Four{2 * K, 2 * K, 2 * K, 2 * K}));
}

void workspaces() {
    Job job;
    size_t needed = 0;
    // An input off a 16-byte boundary, with gaps, so that some workspace is needed on every device.
    job.gemm.a = {job.ones + 1, WAVETILE_TYPE_F32, 1, 2, 0};
    job.gemm.split_k = 4;
    OK(wavetile_gemm_workspace_size(device, &job.gemm, &needed));
    EXPECT(needed > 0 && needed <= job.room);
    FAILS(wavetile_gemm_strided_batched(device, &job.gemm, nullptr, needed, nullptr), WORKSPACE_TOO_SMALL, "has 0");
    job.room = needed - 1;
    FAILS(job.run(), WORKSPACE_TOO_SMALL, "needs");
    EXPECT(job.result() == UNTOUCHED);
    job.room = needed;
    OK(job.run());
    EXPECT(job.result() == PRODUCT);
}

void empty_sizes_need_no_pointers() {
    Job job;
    job.gemm.a.data = job.gemm.b.data = nullptr;
    job.gemm.k = 0, job.gemm.beta = 2;
    OK(job.run());
    EXPECT(job.result() == (Four{14, 14, 14, 14}));
    job.gemm.k = K, job.gemm.batch = 0, job.gemm.c.data = nullptr;
    OK(job.run());
}

void scales_and_a_column_major_output() {
    Job job;
    const float *scales = upload(Four{1, 2, 3, 0});
    job.gemm.scale_a = {scales, 1, 0};
    job.gemm.scale_b = {scales + 2, 0, 0};
    job.gemm.c.row_stride = 1, job.gemm.c.col_stride = 2;
    OK(job.run());
    EXPECT(job.result() == (Four{3 * K, 6 * K, 3 * K, 6 * K}));
}

void another_c_a_last_scale_and_amax() {
    Job job;
    float *values = upload(Four{1, 2, 0.5, 0}), largest = 0;
    job.gemm.c_in = {values, WAVETILE_TYPE_F32, 0, 1, 0};
    job.gemm.scale_c = {values + 2, 0, 0};
    job.gemm.amax = values + 3, job.gemm.beta = 4, job.gemm.batch_invariant = 1;
    OK(job.run());
    EXPECT(job.result() == (Four{K / 2 + 2, K / 2 + 4, K / 2 + 2, K / 2 + 4}));
    OK(wavetile_read(device, &largest, values + 3, sizeof largest));
    EXPECT(largest == K + 8);
}

void doubles() {
    Job job;
    double value = 1.0 / 3, result = 0;
    OK(wavetile_write(device, job.ones, &value, sizeof value));
    job.gemm.m = job.gemm.n = job.gemm.k = 1, job.gemm.alpha_f64 = 0.1;
    job.gemm.a.type = job.gemm.b.type = job.gemm.c.type = WAVETILE_TYPE_F64;
    OK(job.run());
    OK(wavetile_read(device, &result, job.c, sizeof result));
    EXPECT(result == value * value * 0.1);
}

void threads_share_a_device_but_not_errors() {
    std::array<std::thread, 4> threads;
    for (auto &thread : threads) {
        thread = std::thread([] {
            Job job;
            OK(job.run());
            EXPECT(job.result() == PRODUCT && *wavetile_last_error() == 0);
        });
    }
    for (auto &thread : threads) thread.join();
}

} // namespace

int main() {
    OK(wavetile_open(nullptr, &device));
    bad_products();
    bad_calls();
    older_and_newer_headers();
    workspaces();
    empty_sizes_need_no_pointers();
    scales_and_a_column_major_output();
    another_c_a_last_scale_and_amax();
    doubles();
    threads_share_a_device_but_not_errors();
    wavetile_close(device);
    std::printf("edges: %d failures\n", failures.load());
    return failures != 0;
}
