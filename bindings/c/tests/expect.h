// What the tests share.
#pragma once
#include <wavetile.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <vector>

inline std::atomic<int> failures;
inline wavetile_device *device;

inline void expect(bool holds, const char *file, int line) {
    if (!holds) {
        std::fprintf(stderr, "%s:%d failed; the last error is \"%s\"\n", file, line, wavetile_last_error());
        failures++;
    }
}

#define EXPECT(condition) expect(condition, __FILE__, __LINE__)
#define OK(call) EXPECT((call) == WAVETILE_STATUS_SUCCESS)
#define FAILS(call, status, words) EXPECT((call) == WAVETILE_STATUS_##status && std::strstr(wavetile_last_error(), words))

template <class T> T *upload(const std::vector<T> &values) {
    void *copy = nullptr;
    OK(wavetile_alloc(device, values.size() * sizeof(T), &copy));
    OK(wavetile_write(device, copy, values.data(), values.size() * sizeof(T)));
    return static_cast<T *>(copy);
}
