// A kernel's printf, which the compiler turns into a call of vprintf.
#pragma once

#include "memory.h"

template <typename Value>
Value read_value(Warp& warp, int lane, u64 address) {
    Value value;
    memcpy(&value, locate<Use::READ>(warp, lane, GENERIC, address, sizeof value), sizeof value);
    return value;
}

inline std::string read_text(Warp& warp, int lane, u64 address) {
    std::string text;
    while (const char letter = read_value<char>(warp, lane, address++)) text += letter;
    return text;
}

// The operands are the addresses of its parameters, which point at the format and at the packed values.
inline void print_formatted(Warp& warp) {
    for (int lane : each{warp.active}) {
        const std::string format = read_text(warp, lane, read_value<u64>(warp, lane, warp.operand(0)[lane]));
        u64 values = read_value<u64>(warp, lane, warp.operand(1)[lane]);
        const auto next = [&](auto like) {
            values += -values % sizeof like + sizeof like;
            return read_value<decltype(like)>(warp, lane, values - sizeof like);
        };
        for (size_t at = 0; at < format.size(); at++) {
            const size_t end = format[at] == '%' ? format.find_first_not_of("0123456789#+-. hl", at + 1) : at;
            const std::string field = format.substr(at, end - at + 1);
            const char kind = field.back();
            if (end == at || kind == '%') putchar(kind);
            else if (kind == 's') printf(field.c_str(), read_text(warp, lane, next(u64())).c_str());
            else if (strchr("aAeEfFgG", kind)) printf(field.c_str(), next(double()));
            else if (!strchr("cdiopuxX", kind))
                fail(ILLEGAL_INSTRUCTION, "unknown field %s of printf", field.c_str());
            else if (kind == 'p' || field.find('l') != field.npos) printf(field.c_str(), next(u64()));
            else printf(field.c_str(), next(u32()));
            at = end;
        }
    }
    fflush(stdout);
}
