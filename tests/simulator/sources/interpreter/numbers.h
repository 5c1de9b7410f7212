// PTX's types, and how their values lie in a register. Bits above a type's width mean nothing.
#pragma once

#include "basics.h"

template <typename To, typename From>
To reinterpret(From from) {
    To to{};
    memcpy(&to, &from, std::min(sizeof to, sizeof from));
    return to;
}

constexpr u64 low_bits(u64 value, int count) { return count >= 64 ? value : value & ((1ull << count) - 1); }

// The exponent and fraction bits of float16 and bfloat16.
struct ShortFloat {
    int exponent_bits, fraction_bits;

    int least_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
    u64 infinity() const { return low_bits(~0ull, exponent_bits) << fraction_bits; }

    double decode(u16 bits) const {
        const u64 size = bits & 0x7FFF;
        const int above_least = std::max(int(size >> fraction_bits) - 1, 0);
        const double finite =
            std::ldexp(size - (above_least << fraction_bits), least_exponent() + above_least - fraction_bits);
        return std::copysign(size > infinity() ? NAN : size == infinity() ? INFINITY : finite, bits >> 15 ? -1 : 1);
    }

    // Rounds as the thread's rounding mode says.
    u64 encode(double value) const {
        const u64 sign = std::signbit(value) << 15;
        if (std::isnan(value)) return 0x7FFF;
        if (std::isinf(value)) return sign | infinity();
        const int exponent = std::max(value ? std::ilogb(value) : INT32_MIN, least_exponent());
        const u64 steps = std::fabs(std::nearbyint(std::ldexp(value, fraction_bits - exponent)));
        const u64 size = (u64(exponent - least_exponent()) << fraction_bits) + steps;
        if (size < infinity()) return sign | size;
        const bool overflows = fegetround() == FE_TONEAREST || fegetround() == (sign ? FE_DOWNWARD : FE_UPWARD);
        return sign | (infinity() - !overflows);
    }
};
constexpr ShortFloat FLOAT16{5, 10}, BFLOAT16{8, 7};

inline const std::vector<float> FLOAT16_VALUES = [] {
    std::vector<float> values(1 << 16);
    for (size_t bits = 0; bits < values.size(); bits++) values[bits] = FLOAT16.decode(bits);
    return values;
}();

struct Type {
    enum Kind { UNSIGNED, SIGNED, FLOAT, BFLOAT } kind;
    int bits;       // of one element
    int count = 1;  // 2 in f16x2 and bf16x2

    bool is_float() const { return kind >= FLOAT; }
    bool is_signed() const { return kind == SIGNED; }
    int bytes() const { return bits * count / 8; }

    u64 extend(u64 value) const {
        const int spare = 64 - bits * count;
        return is_signed() ? i64(value << spare) >> spare : value << spare >> spare;
    }
    __int128 whole(u64 value) const { return is_signed() ? __int128(i64(extend(value))) : extend(value); }
    __int128 least() const { return is_signed() ? -(__int128(1) << (bits - 1)) : 0; }
    __int128 most() const { return (__int128(1) << (bits - is_signed())) - 1; }

    float decode_short(u16 value) const {
        return kind == BFLOAT ? reinterpret<float>(u32(value) << 16) : FLOAT16_VALUES[value];
    }
    double decode(u64 value) const {
        return bits == 64   ? reinterpret<double>(value)
               : bits == 32 ? reinterpret<float>(value)
                            : decode_short(value);
    }
    u64 encode(double value) const {
        if (bits == 16) return (kind == BFLOAT ? BFLOAT16 : FLOAT16).encode(value);
        return bits == 64 ? reinterpret<u64>(value) : reinterpret<u64>(float(value));
    }
    double least_normal() const {
        return bits == 64 ? 0x1p-1022 : bits == 16 && kind == FLOAT ? 0x1p-14 : 0x1p-126;
    }
};
