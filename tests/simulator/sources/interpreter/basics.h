// What every part of the interpreter uses: sets of lanes, and faults.
#pragma once

#include <algorithm>
#include <array>
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <functional>
#include <optional>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i64 = int64_t;
using u128 = unsigned __int128;

constexpr u8 POISON = 0xFF;  // NaN in every floating-point type
constexpr int WARP_SIZE = 32;

using Lanes = u32;
constexpr Lanes ALL_LANES = ~0u;
constexpr Lanes only(int lane) { return 1u << lane; }
inline int first_of(Lanes lanes) { return __builtin_ctz(lanes); }

// For `for (int lane : each{lanes})`.
struct each {
    Lanes left;
    each begin() const { return *this; }
    each end() const { return {0}; }
    bool operator!=(each other) const { return left != other.left; }
    int operator*() const { return first_of(left); }
    void operator++() { left &= left - 1; }
};

// CUDA's codes. A real device does not notice a race or a deadlock, so those borrow the nearest.
enum Status {
    INVALID_PTX = 218,
    ILLEGAL_ADDRESS = 700,
    DEADLOCK = 702,
    ASSERTION_FAILED = 710,
    ILLEGAL_INSTRUCTION = 715,
    MISALIGNED_ADDRESS = 716,
    LAUNCH_FAILED = 719,
};

struct Fault {
    Status status;
    std::string message;
};

template <typename... Values>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Status status, const char* format, Values... values) {
    char message[400];
    snprintf(message, sizeof message, format, values...);
    throw Fault{status, message};
}
