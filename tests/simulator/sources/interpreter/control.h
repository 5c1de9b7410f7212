// Branches, barriers, and the instructions by which the lanes of a warp work together.
#pragma once

#include "memory.h"

// Whether the lanes that must run this instruction together are all here. If not, these wait for the rest.
inline bool gather(Warp& warp, std::optional<int> mask_operand = {}) {
    const u32 here = warp.next - 1;
    Lanes arrived = warp.active, needed = mask_operand ? 0 : ALL_LANES;
    for (int lane : each{warp.gathering})
        if (warp.resumes_at[lane] == here) arrived |= only(lane);
    for (int lane : each{mask_operand ? arrived : 0}) {
        const Lanes mask = warp.operand(*mask_operand)[lane];
        if (!(mask & only(lane))) fail(ILLEGAL_INSTRUCTION, "lane %d is not in its own mask, %#x", lane, mask);
        needed |= mask;
    }
    if (needed & warp.live & ~arrived) {
        warp.park(warp.active, here);
        warp.ready &= ~arrived;
        warp.gathering |= arrived;
        return false;
    }
    warp.gathering &= ~arrived;
    warp.ready |= arrived;
    warp.group |= warp.active = arrived;
    return true;
}

// The lanes of one bar.warp.sync may be at different instructions.
inline void release_synced_lanes(Warp& warp) {
    for (int lane : each{warp.syncing}) {
        const Lanes members = (warp.sync_masks[lane] | only(lane)) & warp.live;
        if (members & ~warp.syncing) continue;
        if (members == warp.live) warp.knowledge.synchronise_warp();
        else warp.knowledge.synchronise_lanes(members);
        warp.syncing &= ~members;
        warp.ready |= members;
    }
}

inline void synchronise_lanes(Warp& warp) {
    for (int lane : each{warp.active}) warp.sync_masks[lane] = warp.operand(0)[lane];
    warp.park(warp.active, warp.next);
    warp.ready &= ~warp.active;
    warp.syncing |= warp.active;
    release_synced_lanes(warp);
}

inline void publish(Warp& warp, Barrier& barrier) {
    warp.knowledge.synchronise_warp();
    barrier.gathering.clock.join(warp.knowledge.clock);
}

inline void end_lanes(Warp& warp) {
    warp.park(warp.active, warp.next);
    warp.live &= ~warp.active;
    warp.ready = (warp.ready | std::exchange(warp.gathering, 0)) & warp.live;  // nobody waits for these now
    release_synced_lanes(warp);
    if (warp.live) return;
    Block& block = *warp.block;
    if (--block.live_warps == 0 && block.cluster_waits_done < block.cluster_waits_owed)
        fail(LAUNCH_FAILED,
             "race: block %d of the cluster ends with no barrier since another used its shared memory", block.rank);
    for (Barrier& barrier : block.barriers) {
        publish(warp, barrier);
        barrier.release_if_complete(block.live_warps);
    }
    Barrier& barrier = warp.cluster->barrier;
    publish(warp, barrier);
    barrier.release_if_complete(--warp.cluster->live_warps);
}

// Whether the barrier has left this phase. If not, the instruction will run again once it has.
inline bool pass(Warp& warp, const Barrier& barrier, u32 phase) {
    if (barrier.phase == phase) {
        warp.blocked_by = &barrier;
        warp.blocked_in_phase = phase;
        warp.park(warp.active, warp.next - 1);
        return false;
    }
    warp.blocked_by = nullptr;
    warp.knowledge.clock.join(barrier.released.clock);
    return true;
}

inline Semantics decode_cluster_barrier(Opcode& op) {
    if (op.require({"arrive", "wait"})) {
        op.take("acquire");
        return [](Warp& warp) {
            if (gather(warp) && pass(warp, warp.cluster->barrier, warp.cluster_arrivals - 1))
                warp.block->cluster_waits_done = warp.cluster_arrivals;
        };
    }
    return [is_relaxed = op.choose({"release", "relaxed"}) == 1](Warp& warp) {
        if (!gather(warp)) return;
        Barrier& barrier = warp.cluster->barrier;
        if (!is_relaxed) publish(warp, barrier);
        warp.cluster_arrivals++;
        barrier.arrived++;
        barrier.release_if_complete(warp.cluster->live_warps);
    };
}

inline Semantics decode_barrier(Opcode& op) {
    op.take("aligned");
    if (op.take("cluster")) return decode_cluster_barrier(op);
    if (op.take("warp")) return op.require({"sync"}), synchronise_lanes;
    op.take("cta");
    enum { SYNC, ARRIVE, REDUCE };
    const int kind = op.require({"sync", "arrive", "red"}), reduces = kind == REDUCE;
    const int reduction = reduces ? (op.take_type(), op.require({"popc", "and", "or"})) : 0;
    const int operands = op.shape.size();
    const bool has_count = operands == 2 + 2 * reduces;
    return [=](Warp& warp) {
        if (!gather(warp)) return;
        const u32 id = warp.uniform(reduces);
        if (id >= warp.block->barriers.size()) fail(ILLEGAL_INSTRUCTION, "there is no barrier %u", id);
        Barrier& barrier = warp.block->barriers[id];
        const u32 phase = warp.blocked_by ? warp.blocked_in_phase : barrier.phase;
        if (!warp.blocked_by) {
            publish(warp, barrier);
            for (int lane : each{reduces ? warp.active : 0}) {
                barrier.gathering.threads++;
                barrier.gathering.votes += warp.operand(operands - 1)[lane] & 1;
            }
            barrier.expected = has_count ? u32(warp.uniform(reduces + 1)) / WARP_SIZE : 0;
            barrier.arrived++;
            barrier.release_if_complete(warp.block->live_warps);
        }
        if (kind == ARRIVE || !pass(warp, barrier, phase) || !reduces) return;
        const int votes = barrier.released.votes;
        for (int lane : each{warp.active})
            warp.operand(0)[lane] =
                std::array<int, 3>{votes, votes == barrier.released.threads, votes > 0}[reduction];
    };
}

inline Semantics decode_shuffle(Opcode& op) {
    enum { UP, DOWN, BUTTERFLY, INDEX };
    const int mode = op.require({"up", "down", "bfly", "idx"}), results = op.shape.at(0);
    op.require({"sync"});
    op.require({"b32"});
    op.expect_shape({results, 1, 1, 1, 1});
    return [=](Warp& warp) {
        if (!gather(warp, results + 3)) return;
        const Register values = warp.operand(results);
        for (int lane : each{warp.active}) {
            const int by = warp.operand(results + 1)[lane] & 31, limits = warp.operand(results + 2)[lane];
            const int segment = limits >> 8 & 31, first = lane & segment, bound = first | (limits & 31 & ~segment);
            const int wanted = std::array{lane - by, lane + by, lane ^ by, first | (by & ~segment)}[mode];
            const bool exists = mode == UP ? wanted >= bound : wanted <= bound;
            const int source = exists ? wanted : lane;
            warp.operand(0)[lane] = warp.active & only(source) ? values[source] : ~0ull;
            if (results == 2) warp.operand(1)[lane] = exists;
        }
    };
}

// Gives each lane a function of the values that the lanes of its mask have.
inline Semantics across_lanes(Opcode& op,
                              std::function<u64(const Register& values, Lanes members, int lane)> function) {
    op.require({"sync"});
    op.expect_shape({1, 1, 1});
    return [=](Warp& warp) {
        if (!gather(warp, 2)) return;
        const Register values = warp.operand(1);
        for (int lane : each{warp.active})
            warp.operand(0)[lane] = function(values, warp.operand(2)[lane] & warp.active, lane);
    };
}

// vote, match and redux.
inline Semantics decode_poll(Opcode& op) {
    const Type type = op.take_type();
    if (op.name == "redux")
        return across_lanes(op, [=, how = take_combination(op)](const Register& values, Lanes members, int lane) {
            u64 total = values[lane];
            for (int other : each{members & ~only(lane)}) total = combine(how, type, total, values[other]);
            return total;
        });
    if (op.name == "match") {
        op.require({"any"});
        return across_lanes(op, [=](const Register& values, Lanes members, int lane) {
            Lanes alike = 0;
            for (int other : each{members}) alike |= Lanes(!type.extend(values[other] ^ values[lane])) << other;
            return alike;
        });
    }
    return across_lanes(
        op, [mode = op.require({"ballot", "all", "any", "uni"})](const Register& values, Lanes members, int) {
            Lanes ayes = 0;
            for (int other : each{members}) ayes |= (values[other] & 1) << other;
            return std::array<u64, 4>{ayes, ayes == members, ayes != 0, ayes == 0 || ayes == members}[mode];
        });
}

inline Semantics decode_fence(Opcode& op) {
    if (op.take("proxy")) {
        op.require({"async"});
        op.choose({"shared::cta", "shared::cluster"});
        return [](Warp& warp) { warp.knowledge.fence_proxy(); };
    }
    op.take("gl");
    take_ordering(op);
    return do_nothing;
}

// bra, and brx, which takes an index and a list of labels.
inline Semantics decode_branch(Opcode& op) {
    op.take("uni");
    if (op.name == "bra") return [](Warp& warp) { warp.park(warp.active, warp.uniform(0)); };
    op.require({"idx"});
    return [labels = u32(op.shape.at(1))](Warp& warp) {
        for (int lane : each{warp.active}) {
            const u32 index = warp.operand(0)[lane];
            if (index >= labels) fail(ILLEGAL_INSTRUCTION, "there is no branch target %u", index);
            warp.park(only(lane), warp.uniform(1 + index));
        }
    };
}
