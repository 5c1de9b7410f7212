// Registers such as %tid.x, which assembly.py turns into instructions of the same name.
#pragma once

#include "opcode.h"

constexpr double CYCLES_PER_NANOSECOND = 1.755;

inline u64 nanoseconds() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1'000'000'000ull + now.tv_nsec;
}

inline u32 volume(const u32* sides) { return sides[0] * sides[1] * sides[2]; }

// One coordinate of the place that has this number, with x running fastest.
inline u32 coordinate(u64 number, const u32* sides, int axis) {
    for (int faster = 0; faster < axis; faster++) number /= sides[faster];
    return number % sides[axis];
}

struct SpecialRegister {
    const char* name;
    bool has_axis;
    u64 (*read)(const Warp& warp, const Launch& launch, int lane, int axis);
};

#define READS(value) [](const Warp& warp, const Launch& launch, int lane, int axis) -> u64 { return value; }
constexpr SpecialRegister SPECIAL_REGISTERS[] = {
    {"%tid", true, READS(coordinate(warp.first_thread + lane, launch.block, axis))},
    {"%ntid", true, READS(launch.block[axis])},
    {"%ctaid", true, READS(warp.block->index[axis])},
    {"%nctaid", true, READS(launch.grid[axis])},
    {"%clusterid", true, READS(warp.block->index[axis] / launch.cluster[axis])},
    {"%nclusterid", true, READS(launch.grid[axis] / launch.cluster[axis])},
    {"%cluster_ctaid", true, READS(warp.block->index[axis] % launch.cluster[axis])},
    {"%cluster_nctaid", true, READS(launch.cluster[axis])},
    {"%cluster_ctarank", false, READS(warp.block->rank)},
    {"%cluster_nctarank", false, READS(volume(launch.cluster))},
    {"%laneid", false, READS(lane)},
    {"%warpid", false, READS(warp.first_thread / WARP_SIZE)},
    {"%smid", false, READS(warp.block->rank)},
    {"%lanemask_eq", false, READS(only(lane))},
    {"%lanemask_lt", false, READS(only(lane) - 1)},
    {"%lanemask_le", false, READS(2 * only(lane) - 1)},
    {"%lanemask_gt", false, READS(-2 * only(lane))},
    {"%lanemask_ge", false, READS(-only(lane))},
    {"%dynamic_smem_size", false, READS(launch.dynamic_shared_bytes)},
    {"%clock", false, READS(nanoseconds() * CYCLES_PER_NANOSECOND)},
    {"%clock64", false, READS(nanoseconds() * CYCLES_PER_NANOSECOND)},
    {"%globaltimer", false, READS(nanoseconds())},
};
#undef READS

inline Semantics decode_special_register(Opcode& op) {
    for (const SpecialRegister& special : SPECIAL_REGISTERS)
        if (op.name == special.name)
            return [read = special.read, axis = special.has_axis ? op.require({"x", "y", "z"}) : 0](Warp& warp) {
                for (int lane : each{warp.active})
                    warp.operand(0)[lane] = read(warp, *warp.cluster->launch, lane, axis);
            };
    fail(INVALID_PTX, "unknown register %s", op.spelling.c_str());
}
