// Floating-point arithmetic, conversions and comparisons. Approximate instructions give exact results.
#pragma once

#include "opcode.h"

constexpr int ROUNDING_MODES[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};

inline int take_rounding(Opcode& op) { return std::max(op.choose({"rn", "rz", "rm", "rp"}), 0); }

inline Semantics with_rounding(int rounding, Semantics run) {
    if (rounding == 0) return run;
    return [=](Warp& warp) {
        fesetround(ROUNDING_MODES[rounding]);
        run(warp);
        fesetround(FE_TONEAREST);
    };
}

// A type together with the modifiers that act on its values.
struct Format {
    Type type;
    bool flushes = false, saturates = false, rectifies = false;

    u64 flushed(u64 bits) const {
        return flushes && std::fabs(type.decode(bits)) < type.least_normal() ? bits & 1ull << (type.bits - 1)
                                                                             : bits;
    }
    double read(u64 bits, int element = 0) const { return type.decode(flushed(bits >> 16 * element)); }
    u64 write(double value) const {
        if (saturates) value = value > 0 ? std::min(value, 1.0) : 0;
        if (rectifies && value < 0) value = 0;
        return flushed(type.encode(value));
    }
};

// The C library's fma is slow, so these use the CPU's instruction if it turns out to have one.
#ifdef __x86_64__
#define WITH_HARDWARE_FMA [[gnu::target_clones("fma", "default")]]
#else
#define WITH_HARDWARE_FMA
#endif

template <typename Real>
[[gnu::always_inline]] inline void fused_multiply_add(Warp& warp) {
    Register &result = warp.operand(0), &a = warp.operand(1), &b = warp.operand(2), &c = warp.operand(3);
    for (int lane : each{warp.active})
        result[lane] = reinterpret<u64>(
            std::fma(reinterpret<Real>(a[lane]), reinterpret<Real>(b[lane]), reinterpret<Real>(c[lane])));
}
WITH_HARDWARE_FMA static void fma_float32(Warp& warp) { fused_multiply_add<float>(warp); }
WITH_HARDWARE_FMA static void fma_float64(Warp& warp) { fused_multiply_add<double>(warp); }

inline double lesser(double a, double b) { return a == b ? std::signbit(a) ? a : b : std::fmin(a, b); }

struct RealFunction {
    const char* name;
    int sources;
    double (*compute)(double, double, double);
};
constexpr RealFunction REAL_FUNCTIONS[] = {
    {"add", 2, [](double a, double b, double) { return a + b; }},
    {"sub", 2, [](double a, double b, double) { return a - b; }},
    {"mul", 2, [](double a, double b, double) { return a * b; }},
    {"div", 2, [](double a, double b, double) { return a / b; }},
    {"fma", 3, [](double a, double b, double c) { return std::fma(a, b, c); }},
    {"mad", 3, [](double a, double b, double c) { return std::fma(a, b, c); }},
    {"min", 2, [](double a, double b, double) { return lesser(a, b); }},
    {"max", 2, [](double a, double b, double) { return -lesser(-a, -b); }},
    {"copysign", 2, [](double a, double b, double) { return std::copysign(b, a); }},
    {"neg", 1, [](double a, double, double) { return -a; }},
    {"abs", 1, [](double a, double, double) { return std::fabs(a); }},
    {"rcp", 1, [](double a, double, double) { return 1 / a; }},
    {"sqrt", 1, [](double a, double, double) { return std::sqrt(a); }},
    {"rsqrt", 1, [](double a, double, double) { return 1 / std::sqrt(a); }},
    {"ex2", 1, [](double a, double, double) { return std::exp2(a); }},
    {"lg2", 1, [](double a, double, double) { return std::log2(a); }},
    {"sin", 1, [](double a, double, double) { return std::sin(a); }},
    {"cos", 1, [](double a, double, double) { return std::cos(a); }},
    {"tanh", 1, [](double a, double, double) { return std::tanh(a); }},
};

// Works in double precision, which has digits enough for a second rounding to do no harm.
inline Semantics decode_real_function(Opcode& op, const RealFunction& function) {
    const Format format{op.take_type(), op.take("ftz"), op.take("sat"), op.name == "fma" && op.take("relu")};
    const bool keeps_nan = op.is({"min", "max"}) && op.take("NaN");
    const int rounding = take_rounding(op), sources = function.sources;
    if (op.is({"div", "rcp", "sqrt", "rsqrt", "ex2", "lg2", "sin", "cos", "tanh"})) op.choose({"approx", "full"});
    op.expect_shape(std::vector<int>(1 + sources, 1));
    if (sources == 3 && format.type.bits > 16 && !format.flushes && !format.saturates)
        return with_rounding(rounding, format.type.bits == 32 ? fma_float32 : fma_float64);
    return with_rounding(rounding, [=, compute = function.compute](Warp& warp) {
        const Register &a = warp.operand(1), &b = warp.operand(std::min(sources, 2)), &c = warp.operand(sources);
        for (int lane : each{warp.active}) {
            u64 result = 0;
            for (int element = 0; element < format.type.count; element++) {
                const double x = format.read(a[lane], element), y = format.read(b[lane], element);
                const double value = compute(x, y, format.read(c[lane], element));
                result |= format.write(keeps_nan && std::isunordered(x, y) ? NAN : value) << 16 * element;
            }
            warp.operand(0)[lane] = result;
        }
    });
}

inline Semantics decode_conversion(Opcode& op) {
    const Type to = op.take_type(), from = op.take_type();
    const bool flushes = op.take("ftz"), saturates = op.take("sat");
    if (!to.is_float() && !from.is_float()) {
        if (!saturates) return lanewise<1>(op, [=](u64 a) { return to.extend(from.extend(a)); });
        return lanewise<1>(op, [=](u64 a) -> u64 { return std::clamp(from.whole(a), to.least(), to.most()); });
    }
    const Format source{from, flushes && from.bits == 32};
    const Format result{to, flushes && to.bits == 32, saturates, to.is_float() && op.take("relu")};
    const int to_whole = op.choose({"rni", "rzi", "rmi", "rpi"}),
              rounding = to_whole < 0 ? take_rounding(op) : to_whole;
    if (from.count == 2) op.refuse();
    if (!to.is_float())
        return with_rounding(rounding, lanewise<1>(op, [=](u64 a) -> u64 {
                                 const double value = std::nearbyint(source.read(a));
                                 if (std::isnan(value))
                                     return from.bits == 64 || to.bits == 64 ? 1ull << (to.bits - 1) : 0;
                                 return std::clamp(__int128(std::clamp(value, -0x1p65, 0x1p65)), to.least(),
                                                   to.most());
                             }));
    if (!from.is_float())
        return with_rounding(rounding, lanewise<1>(op, [=](u64 a) {
                                 a = from.extend(a);
                                 if (to.bits == 32)
                                     return result.write(from.is_signed() ? float(i64(a)) : float(a));
                                 return result.write(from.is_signed() ? double(i64(a)) : double(a));
                             }));
    const auto convert = [=](u64 a) {
        return result.write(to_whole < 0 ? source.read(a) : std::nearbyint(source.read(a)));
    };
    if (to.count == 1) return with_rounding(rounding, lanewise<1>(op, convert));
    return with_rounding(rounding,
                         lanewise<2>(op, [=](u64 high, u64 low) { return convert(high) << 16 | convert(low); }));
}

// setp and set.
inline Semantics decode_comparison(Opcode& op) {
    enum { LT = 1, EQ = 2, GT = 4, UNORDERED = 8 };
    // Each comparison is a set of the outcomes above, and is listed at that number.
    int accepted =
        1 + op.choose({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
    if (!accepted) accepted = std::array{+LT, LT | EQ, +GT, GT | EQ}[op.require({"lo", "ls", "hi", "hs"})];
    const std::optional<Type> result = op.name == "set" ? std::optional(op.take_type()) : std::nullopt;
    const Format format{op.take_type(), op.take("ftz")};
    const Type type = format.type;
    const auto holds = [=](u64 a, u64 b, int element) -> bool {
        const auto outcome = [](auto x, auto y) { return x < y ? LT : x == y ? EQ : x > y ? GT : UNORDERED; };
        if (type.is_float()) return accepted & outcome(format.read(a, element), format.read(b, element));
        return accepted & outcome(type.whole(a), type.whole(b));
    };
    if (result)
        return lanewise<2>(op, [=, yes = result->is_float() ? result->encode(1) : ~0ull](u64 a, u64 b) {
            if (type.count == 1) return holds(a, b, 0) * yes;
            return holds(a, b, 0) * low_bits(yes, 16) | holds(a, b, 1) * yes << 16;
        });
    enum { ALONE = -1, AND, OR, XOR };
    const int logic = op.choose({"and", "or", "xor"}), results = op.shape.at(0);
    if (logic == ALONE && results == 1) return lanewise<2>(op, [=](u64 a, u64 b) { return holds(a, b, 0); });
    op.expect_shape(logic == ALONE ? std::vector{results, 1, 1} : std::vector{results, 1, 1, 1});
    return [=](Warp& warp) {
        for (int lane : each{warp.active}) {
            const u64 a = warp.operand(results)[lane], b = warp.operand(results + 1)[lane];
            const bool c = logic != ALONE && warp.operand(results + 2)[lane] & 1;
            for (int at = 0; at < results; at++) {
                const bool value = type.count == 2 ? holds(a, b, at) : holds(a, b, 0) != at;
                warp.operand(at)[lane] = logic == AND ? value && c : logic == OR ? value || c : value != c;
            }
        }
    };
}

inline Semantics decode_classification(Opcode& op) {
    const int wanted = op.require({"finite", "infinite", "number", "notanumber"});
    return lanewise<1>(op, [=, type = op.take_type()](u64 a) {
        const double value = type.decode(a);
        return std::array{std::isfinite(value), std::isinf(value), !std::isnan(value), std::isnan(value)}[wanted];
    });
}
