// Quantised layers through the C interface.
#include "expect.h"

#include <cmath>
#include <vector>

namespace {

constexpr int M = 2, N = 3, K = 160, Y_STRIDE = 4;
// That of wavetile_layer in its first release.
constexpr size_t FIRST_SIZE = 184;
static_assert(sizeof(wavetile_layer) >= FIRST_SIZE);
constexpr uint16_t BF16_ONE = 0x3f80;
constexpr uint8_t E4M3_ONE = 0x38;
using Floats = std::vector<float>;
using Bytes = std::vector<uint8_t>;
const Floats UNTOUCHED(M * Y_STRIDE, 7);

// Row n holds 1.5 x 2^n.
wavetile_quantized *quantized(const char *format) {
    Floats values(N * K);
    for (int at = 0; at < N * K; at++) values[at] = 1.5f * (1 << at / K);
    wavetile_quantized *matrix = nullptr;
    OK(wavetile_quantize(values.data(), WAVETILE_TYPE_F32, N, K, format, &matrix));
    return matrix;
}

// Ones by a matrix of N x K, which it frees.
struct Job {
    wavetile_weights *weights = nullptr;
    Floats dequantized = Floats(N * K);
    uint16_t *ones = upload(std::vector<uint16_t>(M * K + 1, BF16_ONE));
    float *y = upload(UNTOUCHED);
    size_t room = 1 << 20;
    uint8_t *workspace = upload(Bytes(room, 0xff));
    wavetile_layer layer{};

    explicit Job(wavetile_quantized *matrix) {
        OK(wavetile_dequantize(matrix, dequantized.data(), dequantized.size()));
        OK(wavetile_prepare(device, matrix, &weights));
        wavetile_quantized_free(matrix);
        layer.size = sizeof layer, layer.m = M;
        layer.x = {ones, WAVETILE_TYPE_BF16, K, 1, 0};
        layer.y = {y, WAVETILE_TYPE_F32, Y_STRIDE, 1, 0};
    }
    Job(const Job &) = delete;
    ~Job() { wavetile_weights_free(weights); }

    wavetile_status run() const { return wavetile_linear(weights, &layer, workspace, room, nullptr); }

    Floats result() const {
        Floats values(UNTOUCHED.size());
        OK(wavetile_read(device, values.data(), y, values.size() * sizeof(float)));
        return values;
    }

    // Whether y is right for an x whose rows have these sums, where each row of the weights has one value.
    bool gives(const Floats &sums, const Floats &bias = Floats(N)) const {
        Floats values = result();
        for (int at = 0; at < M * Y_STRIDE; at++) {
            const int row = at / Y_STRIDE, col = at % Y_STRIDE;
            const double product = col < N ? double{sums[row]} * dequantized[col * K] : 0;
            const double expected = col < N ? product + bias[col] : UNTOUCHED[at];
            if (!(std::abs(values[at] - expected) <= (8 + std::sqrt(K)) * 0x1p-22 * product)) return false;
        }
        return true;
    }
};

void every_format() {
    for (const char *name : {"fp8_block", "fp8_channel", "int8_channel", "mxfp4", "mxfp8", "int4"}) {
        wavetile_quantized *matrix = quantized(name);
        const char *format = "";
        int64_t n = 0, k = 0;
        OK(wavetile_quantized_describe(matrix, &format, &n, nullptr));
        EXPECT(!std::strcmp(format, name) && n == N);
        Job job(matrix);
        format = "";
        OK(wavetile_weights_describe(job.weights, &format, nullptr, &k));
        EXPECT(!std::strcmp(format, name) && k == K);
        EXPECT(std::abs(job.dequantized.back() - 6) < 0.01);
        OK(job.run());
        EXPECT(job.gives({K, K}));

        // x is off its boundary, and column-major.
        const Floats bias{100, 200, 300};
        job.layer.bias = {upload(bias), WAVETILE_TYPE_F32, 0, 1, 0};
        job.layer.x = {job.ones + 1, WAVETILE_TYPE_BF16, 1, M, 0};
        job.layer.split_k = 2;
        OK(wavetile_linear_workspace_size(job.weights, &job.layer, &job.room));
        job.room--;
        FAILS(job.run(), WORKSPACE_TOO_SMALL, "needs");
        job.room++;
        OK(job.run());
        EXPECT(job.gives({K, K}, bias));
    }
}

struct Checkpoint {
    const int64_t shape[2] = {N, K}, blocks[2] = {1, 2};
    const Bytes codes = Bytes(N * K, E4M3_ONE);
    const float scales[2] = {3, 3};
    wavetile_tensor tensors[2] = {
        {"weight", WAVETILE_TYPE_E4M3, 2, shape, codes.data(), codes.size()},
        {"weight_scale_inv", WAVETILE_TYPE_F32, 2, blocks, scales, sizeof scales},
    };
    size_t count = 2;
    const char *config = R"({"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}})";
    wavetile_quantized *matrix = nullptr;

    wavetile_status read() { return wavetile_quantized_from_checkpoint(tensors, count, config, &matrix); }
};

void a_checkpoint_and_an_x_of_codes() {
    Checkpoint checkpoint;
    OK(checkpoint.read());
    Job fp8(checkpoint.matrix);
    EXPECT(fp8.dequantized == Floats(N * K, 3));
    fp8.layer.x = {upload(Bytes(M * K, E4M3_ONE)), WAVETILE_TYPE_E4M3, K, 1, 0};
    fp8.layer.x_scales = {upload(Floats{0, 1, 4, 2, 8}) + 1, WAVETILE_TYPE_F32, 1, M, 0};
    OK(fp8.run());
    EXPECT(fp8.gives({128 + 32 * 2, 128 * 4 + 32 * 8}));

    // Pairs of 1 and 2, times 2 in the first block of the second row.
    Job fp4(quantized("mxfp4"));
    Bytes scales(M * K / 32, 127);
    scales[K / 32] = 128;
    fp4.layer.x = {upload(Bytes(M * K / 2, 0x42)), WAVETILE_TYPE_U8, K / 2, 1, 0};
    fp4.layer.x_scales = {upload(scales), WAVETILE_TYPE_U8, K / 32, 1, 0};
    OK(fp4.run());
    EXPECT(fp4.gives({1.5 * K, 1.5 * (K + 32)}));
    fp4.layer.x_scales.type = WAVETILE_TYPE_F32;
    FAILS(fp4.run(), INVALID_ARGUMENT, "x_scales.type must be u8");
    fp4.layer.x_scales = {nullptr, WAVETILE_TYPE_U8, K / 32, 1, 0};
    FAILS(fp4.run(), INVALID_ARGUMENT, "scales is null");
}

#define UNREAD(change, status, words)                                            \
    {                                                                            \
        Checkpoint checkpoint;                                                   \
        checkpoint.matrix = reinterpret_cast<wavetile_quantized *>(&checkpoint); \
        checkpoint.change;                                                       \
        FAILS(checkpoint.read(), status, words);                                 \
        EXPECT(checkpoint.matrix == nullptr);                                    \
    }

void bad_checkpoints() {
    const int64_t negative[2] = {N, -1};
    UNREAD(count = 1, INVALID_ARGUMENT, "no tensor `weight_scale_inv`");
    UNREAD(config = nullptr, INVALID_ARGUMENT, "config is null");
    UNREAD(config = "{", INVALID_ARGUMENT, "not JSON");
    UNREAD(config = R"({"quant_method": "hqq"})", UNSUPPORTED, "hqq");
    UNREAD(tensors[1].name = nullptr, INVALID_ARGUMENT, "tensors[1].name is null");
    UNREAD(tensors[1].name = "\xff", INVALID_ARGUMENT, "not UTF-8");
    UNREAD(tensors[0].type = 0, INVALID_ARGUMENT, "tensors[0].type is 0");
    UNREAD(tensors[0].type = WAVETILE_TYPE_I8, INVALID_ARGUMENT, "`weight` is i8");
    UNREAD(tensors[0].rank = -1, INVALID_ARGUMENT, "rank is -1");
    UNREAD(tensors[0].shape = nullptr, INVALID_ARGUMENT, "shape is null");
    UNREAD(tensors[0].shape = negative, INVALID_ARGUMENT, "a side of `weight` is -1");
    UNREAD(tensors[0].data = nullptr, INVALID_ARGUMENT, "data is null");
    UNREAD(tensors[0].bytes--, INVALID_ARGUMENT, "bytes of `weight`");
    UNREAD(tensors[0].bytes = SIZE_MAX, INVALID_ARGUMENT, "2^63");
}

#define REFUSED(change, words)                     \
    {                                              \
        Job job(quantized("int4"));                \
        job.layer.change;                          \
        FAILS(job.run(), INVALID_ARGUMENT, words); \
        EXPECT(job.result() == UNTOUCHED);         \
    }

void bad_layers() {
    REFUSED(size = FIRST_SIZE - 8, "sizeof(wavetile_layer)");
    REFUSED(m = -1, "m is -1");
    REFUSED(m = INT64_MAX, "2^31 rows");
    REFUSED(split_k = -1, "split_k is -1");
    REFUSED(x.type = WAVETILE_TYPE_F32, "f16 or bf16");
    REFUSED(x.data = nullptr, "x is null");
    REFUSED(x.row_stride = INT64_MAX, "2^56");
    REFUSED(x_scales.data = job.y, "x_scales are for");
    REFUSED(y.type = WAVETILE_TYPE_F16, "y must be");
    REFUSED(y.col_stride = 2, "y.col_stride is 2");
    REFUSED(y.row_stride = N - 1, "overlap");
    REFUSED(y.data = job.ones, "overlaps x");
    REFUSED(bias = (wavetile_input{job.ones, WAVETILE_TYPE_BF16, 1, 0, 0}), "a layer's bias");
    REFUSED(bias = (wavetile_input{job.ones, WAVETILE_TYPE_I8, 0, 1, 0}), "the bias must be");
}

void bad_calls() {
    float values[2] = {1, NAN};
    const auto quantize = [&](const void *at, int32_t type, int64_t n, int64_t k, const char *format) {
        wavetile_quantized *matrix = nullptr;
        return wavetile_quantize(at, type, n, k, format, &matrix);
    };
    const auto f32 = WAVETILE_TYPE_F32;
    FAILS(quantize(values, f32, 1, 1, "nf4"), INVALID_ARGUMENT, "none of fp8_block");
    FAILS(quantize(values, f32, 1, 2, "int4"), INVALID_ARGUMENT, "column 1 is NaN");
    FAILS(quantize(values, f32, INT64_MAX, INT64_MAX, "int4"), INVALID_ARGUMENT, "2^63");
    FAILS(quantize(values, WAVETILE_TYPE_I32, 1, 1, "int4"), INVALID_ARGUMENT, "not i32");
    FAILS(quantize(nullptr, f32, 1, 1, "int4"), INVALID_ARGUMENT, "values is null");
    FAILS(quantize(reinterpret_cast<char *>(values) + 1, f32, 1, 1, "int4"), INVALID_ARGUMENT, "not aligned");
    FAILS(wavetile_quantize(values, f32, 1, 1, "int4", nullptr), INVALID_ARGUMENT, "quantized is null");

    wavetile_quantized *matrix = quantized("int4");
    wavetile_weights *weights = nullptr;
    FAILS(wavetile_dequantize(matrix, values, 2), INVALID_ARGUMENT, "room for 2 floats");
    FAILS(wavetile_dequantize(matrix, nullptr, N * K), INVALID_ARGUMENT, "values is null");
    FAILS(wavetile_prepare(nullptr, matrix, &weights), INVALID_ARGUMENT, "device is null");
    FAILS(wavetile_prepare(device, nullptr, &weights), INVALID_ARGUMENT, "quantized is null");
    Job job(matrix);
    FAILS(wavetile_linear(nullptr, &job.layer, nullptr, 0, nullptr), INVALID_ARGUMENT, "weights is null");
    FAILS(wavetile_linear(job.weights, nullptr, nullptr, 0, nullptr), INVALID_ARGUMENT, "layer is null");
    wavetile_quantized_free(nullptr);
    wavetile_weights_free(nullptr);
}

void a_newer_header_and_no_rows() {
    Job job(quantized("mxfp4"));
    struct {
        wavetile_layer layer;
        int64_t newer;
    } grown{job.layer, 1};
    const auto run = [&] { return wavetile_linear(job.weights, &grown.layer, job.workspace, job.room, nullptr); };
    grown.layer.size = sizeof grown;
    FAILS(run(), UNSUPPORTED, "newer than this library");
    grown.layer.size = FIRST_SIZE;
    OK(run());
    EXPECT(job.gives({K, K}));
    job.layer.m = 0, job.layer.x.data = job.layer.y.data = nullptr;
    OK(job.run());
}

void weights_outlive_their_devices_handle() {
    wavetile_device *other = nullptr;
    wavetile_weights *weights = nullptr;
    wavetile_quantized *matrix = quantized("fp8_block");
    OK(wavetile_open(nullptr, &other));
    OK(wavetile_prepare(other, matrix, &weights));
    wavetile_close(other);
    size_t bytes = 0;
    const Job job(matrix);
    OK(wavetile_linear_workspace_size(weights, &job.layer, &bytes));
    EXPECT(bytes > 0);
    wavetile_weights_free(weights);
}

void fnuz() {
    // More than is converted at once. The last byte is not among them.
    Bytes codes, expected;
    for (int round = 0; round < 20000; round++) {
        codes.insert(codes.end(), {0x40, 0x80, 0x7f, 0xfe, 0xff});
        expected.insert(expected.end(), {0x40, 0, 0x80, 0xfe, 0x80});
    }
    expected.back() = 0xff;
    OK(wavetile_to_fnuz(codes.data(), codes.size() - 1));
    EXPECT(codes == expected);
    OK(wavetile_to_fnuz(nullptr, 0));
    FAILS(wavetile_to_fnuz(nullptr, 1), INVALID_ARGUMENT, "codes is null");
}

} // namespace

int main() {
    OK(wavetile_open(nullptr, &device));
    every_format();
    a_checkpoint_and_an_x_of_codes();
    bad_checkpoints();
    bad_layers();
    bad_calls();
    a_newer_header_and_no_rows();
    weights_outlive_their_devices_handle();
    fnuz();
    wavetile_close(device);
    std::printf("quantized: %d failures\n", failures.load());
    return failures != 0;
}
