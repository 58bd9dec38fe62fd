// Grouped products, routing and expert layers through the C interface.
#include "expect.h"

#include <cmath>

namespace {

// Their sizes in their first release.
static_assert(sizeof(wavetile_groups) >= 184 && sizeof(wavetile_routing) >= 128 && sizeof(wavetile_experts) >= 408);
constexpr int32_t BF16 = WAVETILE_TYPE_BF16;
using Floats = std::vector<float>;
using Ints = std::vector<int32_t>;

// Each value `count` times.
Floats repeated(const Floats &values, size_t count) {
    Floats all;
    for (float value : values) all.insert(all.end(), count, value);
    return all;
}

// The values need no rounding.
uint16_t *halves(const Floats &values, size_t count = 1) {
    std::vector<uint16_t> bits;
    for (float value : repeated(values, count)) {
        uint32_t word;
        std::memcpy(&word, &value, sizeof word);
        bits.push_back(word >> 16);
    }
    return upload(bits);
}

template <class T> std::vector<T> download(const T *from, size_t count) {
    std::vector<T> values(count);
    OK(wavetile_read(device, values.data(), from, count * sizeof(T)));
    return values;
}

Floats widened(const void *from, size_t count) {
    Floats values;
    for (uint32_t word : download(static_cast<const uint16_t *>(from), count)) {
        word <<= 16;
        std::memcpy(&values.emplace_back(), &word, sizeof word);
    }
    return values;
}

void grouped_products() {
    wavetile_groups rows{};
    rows.size = sizeof rows, rows.groups = 3, rows.m = 4, rows.n = 2, rows.k = 8, rows.ends = upload(Ints{1, 1, 3});
    rows.a = {halves({1, 2, 3, 4}, 8), BF16, 8, 1, 0};
    rows.b = {halves({1, NAN, -1}, 16), BF16, 1, 8, 16};
    rows.c = {halves({NAN}, 8), BF16, 2, 1, 0};
    rows.bias = halves({1, NAN, 2}, 2);
    OK(wavetile_grouped_gemm(device, &rows, nullptr));
    EXPECT(widened(rows.c.data, 8) == repeated({9, -14, -22, 0}, 2));

    wavetile_groups depth = rows;
    depth.along_k = 1, depth.m = 1, depth.ends = upload(Ints{3, 3, 8}), depth.c.batch_stride = 2;
    FAILS(wavetile_grouped_gemm(device, &depth, nullptr), INVALID_ARGUMENT, "no bias");
    depth.bias = nullptr;
    OK(wavetile_grouped_gemm(device, &depth, nullptr));
    EXPECT(widened(depth.c.data, 6) == repeated({3, 0, 5}, 2));

    rows.ends = nullptr;
    FAILS(wavetile_grouped_gemm(device, &rows, nullptr), INVALID_ARGUMENT, "ends is null");
    rows.b.type = WAVETILE_TYPE_F16;
    FAILS(wavetile_grouped_gemm(device, &rows, nullptr), INVALID_ARGUMENT, "b.type");
    FAILS(wavetile_grouped_gemm(device, nullptr, nullptr), INVALID_ARGUMENT, "groups is null");
}

void a_list_of_products() {
    const int64_t sizes[3][3] = {{2, 3, 8}, {1, 5, 24}, {3, 1, 7}};
    wavetile_gemm gemms[3] = {};
    const wavetile_gemm *list[] = {&gemms[0], &gemms[1], &gemms[2]};
    for (int at = 0; at < 3; at++) {
        const auto [m, n, k] = sizes[at];
        wavetile_gemm &gemm = gemms[at];
        gemm.size = sizeof gemm, gemm.batch = 1, gemm.m = m, gemm.n = n, gemm.k = k, gemm.alpha = 1;
        gemm.a = {halves({1}, m * k), BF16, k, 1, 0};
        gemm.b = {halves({2}, k * n), BF16, 1, k, 0};
        gemm.c = {halves({NAN}, m * n), BF16, n, 1, 0};
    }
    size_t bytes;
    OK(wavetile_gemm_list_workspace_size(device, list, 3, &bytes));
    void *workspace = upload(std::vector<uint8_t>(bytes, 0xff));
    FAILS(wavetile_gemm_list(device, list, 3, workspace, bytes - 1, nullptr), WORKSPACE_TOO_SMALL, "");
    OK(wavetile_gemm_list(device, list, 3, workspace, bytes, nullptr));
    for (const wavetile_gemm &it : gemms) EXPECT(widened(it.c.data, it.m * it.n) == Floats(it.m * it.n, 2 * it.k));
    OK(wavetile_gemm_list(device, nullptr, 0, nullptr, 0, nullptr));
    gemms[1].alpha = 2;
    FAILS(wavetile_gemm_list_workspace_size(device, list, 3, &bytes), INVALID_ARGUMENT, "product 1");
    list[2] = nullptr;
    FAILS(wavetile_gemm_list_workspace_size(device, list, 3, &bytes), INVALID_ARGUMENT, "gemms[2]");
}

void routing() {
    wavetile_routing it{};
    it.size = sizeof it, it.tokens = 1, it.experts = 8, it.top_k = 2;
    it.logits = {halves({0}, 8), BF16, 8, 1, 0}, it.weights = upload(Floats(2)), it.ids = upload(Ints(2));
    OK(wavetile_route(device, &it, nullptr));
    EXPECT((download(it.ids, 2) == Ints{0, 1} && download(it.weights, 2) == Floats(2, 0.125)));
    it.sigmoid = it.renormalize = 1, it.groups = 2, it.kept_groups = 1, it.scale = 3;
    it.correction_bias = upload(Floats{-2, -2, -2, -2, -1, -1.5, -3, -3});
    OK(wavetile_route(device, &it, nullptr));
    EXPECT((download(it.ids, 2) == Ints{4, 5} && download(it.weights, 2) == Floats(2, 1.5)));
    it.top_k = 5;
    FAILS(wavetile_route(device, &it, nullptr), INVALID_ARGUMENT, "1 to 4 experts");
}

constexpr int H = 32, I = 8;

// Two tokens of ones, and two experts whose gates and up projections are 4 and 8.
struct Layer : wavetile_experts {
    Layer() : wavetile_experts{} {
        size = sizeof(wavetile_experts), tokens = 2, top_k = 2, experts = 2, hidden = H, intermediate = I;
        x = {halves({1}, 2 * H), BF16, H, 1, 0};
        y = {halves({NAN}, 2 * H), BF16, H, 1, 0};
        gate_up = {halves({0.125, 0.25}, 2 * I * H), BF16, H, 1, 2 * I * H};
        down = {halves({0.125}, 2 * H * I), BF16, I, 1, H * I};
        weights = upload(Floats{1, 0.5, 2, NAN}), ids = upload(Ints{0, 1, 1, -1});
        activation = WAVETILE_ACTIVATION_RELU;
    }

    wavetile_status run() const {
        size_t bytes;
        const wavetile_status status = wavetile_moe_workspace_size(device, this, &bytes);
        EXPECT(workspace_limit == 0 || bytes <= workspace_limit);
        if (status != WAVETILE_STATUS_SUCCESS) return status;
        return wavetile_moe(device, this, upload(std::vector<uint8_t>(bytes, 0xff)), bytes, nullptr);
    }

    bool gives(const Floats &rows) const {
        OK(run());
        return widened(y.data, 2 * H) == repeated(rows, H);
    }
};

void expert_layers() {
    Layer layer;
    EXPECT(layer.gives({48, 128}));
    layer.workspace_limit = 700;
    EXPECT(layer.gives({48, 128}));
    layer.workspace_limit = 0, layer.limit = 6;
    EXPECT(layer.gives({34, 72}));
    layer.gate_up_bias = halves({-2, -6}, 2 * I), layer.down_bias = halves({1, 2}, H);
    EXPECT(layer.gives({8, 12}));
    layer.shared_intermediate = I, layer.shared_gate_up = layer.gate_up, layer.shared_down = layer.down;
    EXPECT(layer.gives({24, 28}));

    layer = Layer();
    layer.expert_map = upload(Ints{-1, 1, 0}), layer.all_experts = 3;
    layer.ids = upload(std::vector<int64_t>{0, 2, 1, 3}), layer.ids_type = WAVETILE_TYPE_I64;
    layer.weights = halves({1, 0.5, 2, 1}), layer.weights_type = BF16;
    EXPECT(layer.gives({8, 128}));

    layer = Layer();
    layer.gpt_oss = 1, layer.gating = WAVETILE_GATING_PAIRS, layer.ids = upload(Ints{1, -1, 1, -1});
    EXPECT(layer.gives({56, 112}));
    layer.gating = 3;
    FAILS(layer.run(), INVALID_ARGUMENT, "wavetile_gating");
    layer = Layer(), layer.y.data = const_cast<void *>(layer.x.data);
    FAILS(layer.run(), INVALID_ARGUMENT, "overlaps");
    layer = Layer(), layer.down.type = WAVETILE_TYPE_F16;
    FAILS(layer.run(), INVALID_ARGUMENT, "down.type");
}

wavetile_stack *stacked(const Floats &values, int n, int k, int32_t gating) {
    wavetile_quantized *matrices[2];
    for (int at : {0, 1}) {
        OK(wavetile_quantize(Floats(n * k, values[at]).data(), WAVETILE_TYPE_F32, n, k, "mxfp4", &matrices[at]));
    }
    wavetile_stack *stack = nullptr;
    OK(wavetile_stack_prepare(device, matrices, 2, gating, &stack));
    for (wavetile_quantized *matrix : matrices) wavetile_quantized_free(matrix);
    return stack;
}

void quantised_experts() {
    wavetile_stack *first = stacked({0.125, 0.25}, 2 * I, H, WAVETILE_GATING_HALVES);
    wavetile_stack *second = stacked({0.125, 0.25}, H, I, WAVETILE_GATING_NONE);
    Layer layer;
    layer.gate_up = {}, layer.gate_up_stack = first;
    EXPECT(layer.gives({48, 128}));
    layer.down = {}, layer.down_stack = second;
    EXPECT(layer.gives({80, 256}));
    layer.gating = WAVETILE_GATING_PAIRS;
    FAILS(layer.run(), INVALID_ARGUMENT, "gating");
    layer.gating = WAVETILE_GATING_HALVES, layer.experts = 3;
    FAILS(layer.run(), INVALID_ARGUMENT, "gate_up must be");
    wavetile_stack_free(first), wavetile_stack_free(second);
    FAILS(wavetile_stack_prepare(device, nullptr, 0, 0, &first), INVALID_ARGUMENT, "at least one");
    EXPECT(first == nullptr);
}

} // namespace

int main() {
    OK(wavetile_open(nullptr, &device));
    grouped_products();
    a_list_of_products();
    routing();
    expert_layers();
    quantised_experts();
    wavetile_close(device);
    std::printf("experts: %d failures\n", failures.load());
    return failures != 0;
}
