// Moves, and arithmetic on integers and bits.
#pragma once

#include "opcode.h"

inline Semantics decode_move(Opcode& op) {
    const Type type = op.take_type();
    const int results = op.shape.at(0), sources = op.shape.at(1), bits = type.bits / std::max(results, sources);
    if (results == 1 && sources == 1) return lanewise<1>(op, [](u64 a) { return a; });
    return [=](Warp& warp) {  // packs or unpacks a vector
        for (int lane : each{warp.active}) {
            u64 packed = 0;
            for (int at = 0; at < sources; at++)
                packed |= low_bits(warp.operand(results + at)[lane], type.bits / sources) << at * bits;
            for (int at = 0; at < results; at++) warp.operand(at)[lane] = packed >> at * bits;
        }
    };
}

// The parts of a sum that is wider than a register.
inline Semantics decode_with_carry(Opcode& op, Type type, bool sets_carry) {
    const bool takes_carry = op.is({"addc", "subc", "madc"}), subtracts = op.is({"sub", "subc"});
    const bool multiplies = op.is({"mad", "madc"});
    const int shift = multiplies ? op.require({"lo", "hi"}) * type.bits : 0;
    op.expect_shape(std::vector<int>(3 + multiplies, 1));
    return [=](Warp& warp) {
        for (int lane : each{warp.active}) {
            u64 left = warp.operand(1)[lane];
            if (multiplies) left = u128(type.whole(left)) * type.whole(warp.operand(2)[lane]) >> shift;
            const u128 right = u128(low_bits(warp.operand(2 + multiplies)[lane], type.bits)) +
                               (takes_carry & warp.carries >> lane);
            const u128 sum = low_bits(left, type.bits) + (subtracts ? -right : right);
            warp.operand(0)[lane] = sum;
            if (sets_carry) warp.carries = (warp.carries & ~only(lane)) | Lanes(sum >> type.bits & 1) << lane;
        }
    };
}

inline Semantics decode_integer_product(Opcode& op, Type type) {
    enum { LOW, HIGH, WIDE };
    const int part = op.require({"lo", "hi", "wide"});
    const Type factor{type.kind, op.is({"mul24", "mad24"}) ? 24 : type.bits};
    if (factor.bits == 24 && part != LOW) op.refuse();
    const auto product = [=](u64 a, u64 b) -> u64 {
        return part == HIGH ? u128(type.whole(a)) * type.whole(b) >> type.bits
                            : factor.extend(a) * factor.extend(b);
    };
    if (op.is({"mul", "mul24"})) return lanewise<2>(op, product);
    return lanewise<3>(op, [=](u64 a, u64 b, u64 c) { return product(a, b) + c; });
}

inline Semantics decode_integer_arithmetic(Opcode& op) {
    const Type type = op.take_type();
    if (op.is({"add", "sub", "mad"}) && op.take("cc")) return decode_with_carry(op, type, true);
    if (op.is({"addc", "subc", "madc"})) return decode_with_carry(op, type, op.take("cc"));
    if (op.is({"mul", "mad", "mul24", "mad24"})) return decode_integer_product(op, type);
    if (op.name == "add") return lanewise<2>(op, [](u64 a, u64 b) { return a + b; });
    if (op.name == "sub") return lanewise<2>(op, [](u64 a, u64 b) { return a - b; });
    if (op.name == "neg") return lanewise<1>(op, [](u64 a) { return -a; });
    if (op.name == "abs") return lanewise<1>(op, [=](u64 a) { return type.whole(a) < 0 ? -a : a; });
    if (op.name == "min")
        return lanewise<2>(op, [=](u64 a, u64 b) { return type.whole(a) < type.whole(b) ? a : b; });
    if (op.name == "max")
        return lanewise<2>(op, [=](u64 a, u64 b) { return type.whole(a) > type.whole(b) ? a : b; });
    if (op.name == "sad")
        return lanewise<3>(
            op, [=](u64 a, u64 b, u64 c) { return c + (type.whole(a) < type.whole(b) ? b - a : a - b); });
    if (!op.is({"div", "rem"})) op.refuse();
    return lanewise<2>(op, [=, divides = op.name == "div"](u64 a, u64 b) -> u64 {
        if (!type.extend(b)) return ~0ull;  // unspecified, and no trap
        return divides ? type.whole(a) / type.whole(b) : type.whole(a) % type.whole(b);
    });
}

inline u64 permute_bytes(u64 low, u64 high, u64 selectors) {
    const u64 bytes = u32(low) | high << 32;
    u64 result = 0;
    for (int at = 0; at < 4; at++, selectors >>= 4) {
        const u8 byte = bytes >> 8 * (selectors & 7);
        result |= u64(selectors & 8 ? byte >> 7 ? 0xFF : 0 : byte) << 8 * at;
    }
    return result;
}

inline u64 look_up_bits(u64 a, u64 b, u64 c, u64 table) {
    u64 result = 0;
    for (int row = 0; row < 8; row++)
        if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

inline int bit_length(u64 value) { return value ? 64 - __builtin_clzll(value) : 0; }

inline Semantics decode_bits(Opcode& op) {
    const Type type = op.take_type();
    const u32 bits = type.bits;
    if (op.name == "and") return lanewise<2>(op, [](u64 a, u64 b) { return a & b; });
    if (op.name == "or") return lanewise<2>(op, [](u64 a, u64 b) { return a | b; });
    if (op.name == "xor") return lanewise<2>(op, [](u64 a, u64 b) { return a ^ b; });
    if (op.name == "not") return lanewise<1>(op, [](u64 a) { return ~a; });
    if (op.name == "selp") return lanewise<3>(op, [](u64 a, u64 b, u64 first) { return first & 1 ? a : b; });
    if (op.name == "lop3") return lanewise<4>(op, look_up_bits);
    if (op.name == "prmt") return lanewise<3>(op, permute_bytes);
    if (op.name == "popc") return lanewise<1>(op, [=](u64 a) { return __builtin_popcountll(type.extend(a)); });
    if (op.name == "clz") return lanewise<1>(op, [=](u64 a) { return bits - bit_length(type.extend(a)); });
    if (op.name == "shl") return lanewise<2>(op, [=](u64 a, u32 by) { return by < bits ? a << by : 0; });
    if (op.name == "shr")
        return lanewise<2>(op, [=](u64 a, u32 by) -> u64 { return type.whole(a) >> std::min(by, bits); });
    if (op.name == "shf") {
        const bool left = op.require({"r", "l"}), clamps = op.require({"wrap", "clamp"});
        return lanewise<3>(op, [=](u32 low, u64 high, u32 by) {
            by = clamps ? std::min(by, 32u) : by % 32;
            return (low | high << 32) >> (left ? 32 - by : by);
        });
    }
    if (op.name == "brev")
        return lanewise<1>(op, [=](u64 a) {
            u64 reversed = 0;
            for (u32 at = 0; at < bits; at++) reversed = reversed << 1 | (a >> at & 1);
            return reversed;
        });
    if (op.name == "bfind")
        return lanewise<1>(op, [=, as_shift = op.take("shiftamt")](u64 a) {
            const int highest = bit_length(type.whole(a) < 0 ? ~type.extend(a) : type.extend(a)) - 1;
            return as_shift && highest >= 0 ? int(bits) - 1 - highest : highest;
        });
    if (op.name == "bfe")
        return lanewise<3>(op, [=](u64 a, u8 first, u8 count) -> u64 {
            const Type field{type.kind, std::min<int>(count, 64)};
            return count ? field.extend(type.whole(a) >> std::min<u32>(first, bits)) : 0;
        });
    if (op.name == "bfi")
        return lanewise<4>(op, [=](u64 field, u64 into, u8 first, u8 count) {
            return first < bits ? (into & ~(low_bits(~0ull, count) << first)) | low_bits(field, count) << first
                                : into;
        });
    if (op.name != "dp4a") op.refuse();
    return lanewise<3>(op,
                       [left = Type{type.kind, 8}, right = Type{op.take_type().kind, 8}](u64 a, u64 b, u64 sum) {
                           for (int shift = 0; shift < 32; shift += 8)
                               sum += left.extend(a >> shift) * right.extend(b >> shift);
                           return sum;
                       });
}
