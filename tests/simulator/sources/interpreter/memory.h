// Addresses, and the instructions that load, store and copy. Every access is checked.
#pragma once

#include "opcode.h"

// A generic address has its space in its top byte. assembly.py gives variables such addresses.
enum Space : u64 { GLOBAL, SHARED, LOCAL, PARAMETER, GENERIC };
constexpr int SPACE_SHIFT = 56;
// Above a shared address's offset stands 0 for the thread's own block, or 1 + a rank in the cluster.
constexpr int RANK_SHIFT = 24;
constexpr u32 SHARED_START = 1024;  // CUDA keeps the memory below for itself

inline Space take_space(Opcode& op) {
    if (op.choose({"global", "const"}) >= 0) return GLOBAL;
    if (op.choose({"shared", "shared::cta", "shared::cluster"}) >= 0) return SHARED;
    if (op.take("local")) return LOCAL;
    op.take("param");  // a kernel's have a space of their own, and a function's are in local memory
    return GENERIC;
}

inline void check_alignment(u64 address, u32 bytes) {
    if (address & (bytes - 1)) fail(MISALIGNED_ADDRESS, "misaligned access of %u bytes at %#lx", bytes, address);
}

[[gnu::noinline]] inline Region find_region(const Launch& launch, u64 address, u32 bytes) {
    const Region* after =
        std::upper_bound(launch.regions, launch.regions + launch.region_count, address,
                         [](u64 wanted, const Region& region) { return wanted < region.address; });
    const Region region = after == launch.regions ? Region{} : after[-1];
    const u64 offset = address - region.address;
    if (offset < region.size && bytes <= region.size - offset) return region;
    if (region.size && offset < region.size + (1 << 30))
        fail(ILLEGAL_ADDRESS, "out of bounds: %u bytes at offset %lu of an allocation of %lu bytes", bytes, offset,
             region.size);
    fail(ILLEGAL_ADDRESS, "out of bounds: address %#lx is in no allocation of this device", address);
}

inline u8* global_bytes(Warp& warp, u64 address, u32 bytes) {
    Region& region = warp.cluster->last_region;
    const u64 offset = address - region.address;
    if (offset >= region.size || bytes > region.size - offset)
        region = find_region(*warp.cluster->launch, address, bytes);
    return region.bytes + (address - region.address);
}

[[gnu::noinline]] inline Block& visit_block(Warp& warp, u32 rank) {
    if (rank >= warp.cluster->blocks.size())
        fail(ILLEGAL_ADDRESS, "out of bounds: a shared address that is in no block of the cluster");
    Block& block = warp.cluster->blocks[rank];
    if (&block == warp.block) return block;
    if (!block.live_warps)
        fail(LAUNCH_FAILED, "race: block %u of the cluster has ended, and its shared memory is still in use", rank);
    block.cluster_waits_owed = std::max(block.cluster_waits_owed, warp.cluster_arrivals + 1);
    return block;
}

// `stored`, if known, is what a write will leave there.
template <Use USE>
u8* shared_bytes(Warp& warp, Lanes lanes, u32 address, u32 bytes, bool is_strong = false,
                 const u8* stored = nullptr) {
    check_alignment(address, bytes);
    Block& block = address >> RANK_SHIFT ? visit_block(warp, (address >> RANK_SHIFT) - 1) : *warp.block;
    const u32 offset = low_bits(address, RANK_SHIFT);
    if (offset < SHARED_START || offset + bytes > block.shared.size())
        fail(ILLEGAL_ADDRESS, "out of bounds: %u bytes at offset %d of %zu bytes of shared memory", bytes,
             int(offset - SHARED_START), block.shared.size() - SHARED_START);
    u8* place = &block.shared[offset];
    if (stored && !memcmp(place, stored, bytes))
        block.shadow.note<Use::REWRITE>(warp.knowledge, lanes, is_strong, offset, bytes);
    else block.shadow.note<USE>(warp.knowledge, lanes, is_strong, offset, bytes);
    return place;
}

template <Use USE>
u8* locate(Warp& warp, int lane, Space space, u64 address, u32 bytes, bool is_strong = false,
           const u8* stored = nullptr) {
    if (space == GENERIC) space = Space(address >> SPACE_SHIFT);
    if (space == SHARED) return shared_bytes<USE>(warp, only(lane), address, bytes, is_strong, stored);
    check_alignment(address, bytes);
    if (space != LOCAL && space != PARAMETER) return global_bytes(warp, address, bytes);
    const Launch& launch = *warp.cluster->launch;
    const u64 offset = u32(address), size = space == LOCAL ? launch.local_bytes : launch.parameter_bytes;
    if (offset + bytes > size)
        fail(ILLEGAL_ADDRESS, "out of bounds: %u bytes at offset %d of %lu bytes of %s", bytes, int(offset), size,
             space == LOCAL ? "local memory" : "parameters");
    return (space == LOCAL ? warp.local + lane * size : launch.parameters) + offset;
}

inline void take_cache_hints(Opcode& op) {
    op.choose({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
    op.choose({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate"});
    op.choose({"L2::64B", "L2::128B", "L2::256B"});
}

// Whether the access is volatile or atomic. Memory changes at once here, so the scope does not matter.
inline bool take_ordering(Opcode& op) {
    op.choose({"cta", "cluster", "gpu", "sys"});
    return op.choose({"volatile", "relaxed", "acquire", "release", "acq_rel", "sc"}) >= 0;
}

template <typename Element>
Semantics transfer(bool loads, Space space, Type type, int count, bool is_strong) {
    if (loads)
        return [=](Warp& warp) {
            for (int lane : each{warp.active}) {
                const u8* from = locate<Use::READ>(warp, lane, space, warp.address(count, lane),
                                                   count * sizeof(Element), is_strong);
                for (int at = 0; at < count; at++) {
                    Element element;
                    memcpy(&element, from + at * sizeof element, sizeof element);
                    warp.operand(at)[lane] = type.is_signed() ? type.extend(element) : element;
                }
            }
        };
    return [=](Warp& warp) {
        for (int lane : each{warp.active}) {
            Element elements[4];
            for (int at = 0; at < count; at++) elements[at] = warp.operand(2 + at)[lane];
            const u32 bytes = count * sizeof(Element);
            memcpy(locate<Use::WRITE>(warp, lane, space, warp.address(0, lane), bytes, is_strong, (u8*)elements),
                   elements, bytes);
        }
    };
}

inline Semantics decode_transfer(Opcode& op) {
    const bool loads = op.name != "st", is_strong = take_ordering(op);
    const Space space = take_space(op);
    const Type type = op.take_type();
    const int count = 1 << (1 + op.choose({"v2", "v4"}));
    take_cache_hints(op);
    op.take("weak");
    if (loads) op.take("nc");
    op.expect_shape(loads ? std::vector{count, 2} : std::vector{2, count});
    const auto make = type.bytes() == 1   ? transfer<u8>
                      : type.bytes() == 2 ? transfer<u16>
                      : type.bytes() == 4 ? transfer<u32>
                                          : transfer<u64>;
    return make(loads, space, type, count, is_strong);
}

enum Combination { ADD, MIN, MAX, AND, OR, XOR, INC, DEC, EXCH, CAS };

inline Combination take_combination(Opcode& op) {
    return Combination(op.require({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"}));
}

inline u64 combine(Combination how, Type type, u64 old, u64 value, u64 replacement = 0) {
    old = type.extend(old), value = type.extend(value);
    switch (how) {
        case MIN: return std::min(type.whole(old), type.whole(value));
        case MAX: return std::max(type.whole(old), type.whole(value));
        case AND: return old & value;
        case OR: return old | value;
        case XOR: return old ^ value;
        case INC: return old >= value ? 0 : old + 1;
        case DEC: return old == 0 || old > value ? value : old - 1;
        case EXCH: return value;
        case CAS: return old == value ? replacement : old;
        case ADD: break;
    }
    if (!type.is_float()) return old + value;
    u64 sum = 0;
    for (int shift = 0; shift < 16 * type.count; shift += 16)
        sum |= type.encode(type.decode(old >> shift) + type.decode(value >> shift)) << shift;
    return sum;
}

// atom, and red, which returns nothing.
inline Semantics decode_atomic(Opcode& op) {
    const Space space = take_space(op);
    const Type type = op.take_type();
    const Combination how = take_combination(op);
    const int results = op.name == "atom";
    take_ordering(op);
    op.take("noftz");
    if (type.is_float() && how != ADD) op.refuse();
    op.expect_shape(how == CAS ? std::vector{1, 2, 1, 1} : results ? std::vector{1, 2, 1} : std::vector{2, 1});
    return [=](Warp& warp) {
        for (int lane : each{warp.active}) {
            u8* place = locate<Use::WRITE>(warp, lane, space, warp.address(results, lane), type.bytes(), true);
            u64 old = 0;
            memcpy(&old, place, type.bytes());
            const u64 updated =
                combine(how, type, old, warp.operand(results + 2)[lane], how == CAS ? warp.operand(4)[lane] : 0);
            memcpy(place, &updated, type.bytes());
            if (results) warp.operand(0)[lane] = old;
        }
    };
}

// cvta, isspacep and mapa.
inline Semantics decode_address(Opcode& op) {
    const Space space = take_space(op);
    if (op.name == "isspacep") return lanewise<1>(op, [=](u64 address) { return address >> SPACE_SHIFT == space; });
    op.take_type();
    if (op.name == "mapa")
        return lanewise<2>(op, [](u64 address, u32 rank) {
            return (address & ~(0xFFull << RANK_SHIFT)) | u64(std::min(rank + 1, 0xFFu)) << RANK_SHIFT;
        });
    const u64 window = op.take("to") ? 0 : space << SPACE_SHIFT;
    return lanewise<1>(
        op, [=](u64 address) { return space == SHARED || space == LOCAL ? window | u32(address) : address; });
}

inline void finish_copies(Warp& warp, int lane, size_t may_remain) {
    warp.copies[lane].wait(may_remain, [&](const Copy& copy) {
        u8* to = shared_bytes<Use::END_COPY>(warp, only(lane), copy.to, copy.bytes);
        std::fill(std::copy_n(copy.from, copy.bytes_taken, to), to + copy.bytes, 0);
    });
}

// cp.async. The bytes move as late as they may, at the wait.
inline Semantics decode_async_copy(Opcode& op) {
    op.require({"async"});
    enum { COPY = -1, COMMIT, WAIT, WAIT_ALL };
    if (const int step = op.choose({"commit_group", "wait_group", "wait_all"}); step != COPY)
        return [=](Warp& warp) {
            for (int lane : each{warp.active}) {
                if (step != WAIT) warp.copies[lane].commit();
                if (step != COMMIT) finish_copies(warp, lane, step == WAIT ? warp.uniform(0) : 0);
            }
        };
    op.require({"shared", "shared::cta"});
    op.require({"global"});
    take_cache_hints(op);
    const bool pads = op.shape.size() == 4;
    op.expect_shape(pads ? std::vector{2, 2, 1, 1} : std::vector{2, 2, 1});
    return [=](Warp& warp) {
        for (int lane : each{warp.active}) {
            const u32 to = warp.address(0, lane), bytes = warp.operand(4)[lane],
                      taken = warp.operand(4 + pads)[lane];
            const u64 from = warp.address(2, lane);
            if (taken > bytes) fail(ILLEGAL_INSTRUCTION, "a copy of %u bytes cannot take %u", bytes, taken);
            check_alignment(from, bytes);
            shared_bytes<Use::START_COPY>(warp, only(lane), to, bytes);
            warp.copies[lane].open.push_back({to, bytes, taken, taken ? global_bytes(warp, from, taken) : nullptr});
        }
    };
}
