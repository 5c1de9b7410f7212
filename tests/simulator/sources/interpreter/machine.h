// The state of a running kernel: its launch, and one cluster's blocks and warps.
#pragma once

#include "races.h"

struct Warp;
using Semantics = std::function<void(Warp&)>;

// An opcode with its modifiers, and what it does to a warp's active lanes.
struct Form {
    Semantics run;
    bool is_move, is_wgmma;
};

// Operands are slots of the register file. Constants and labels have slots too.
struct Instruction {
    const Form* form;
    int guard;  // a predicate's slot, or -1
    bool guard_is_negated;
    std::vector<int> operands;
};

struct Program {
    std::vector<Form> forms;
    std::vector<Instruction> code;
    std::vector<u64> slot_values;
};

// Global memory that a kernel may touch, and where its bytes are on the host.
struct Region {
    u64 address, size;
    u8* bytes;
};

// As kernels.py fills it in.
struct Launch {
    u32 grid[3], block[3], cluster[3];
    u32 shared_end, dynamic_shared_bytes, local_bytes, parameter_bytes, region_count;
    u8* parameters;
    const Region* regions;  // in order of address
};

// Warps arrive one by one. A warp that has ended counts as having arrived.
struct Barrier {
    struct Tally {
        VectorClock clock;
        int threads = 0, votes = 0;
    };
    Tally gathering, released;
    int arrived = 0, expected = 0;  // `expected` is 0 for all the warps
    u32 phase = 0;

    void reset(int warps) {
        *this = {};
        gathering.clock = VectorClock(warps);
    }

    void release_if_complete(int live_warps) {
        if (!arrived || arrived < (expected ? expected : live_warps)) return;
        released = gathering;
        gathering.threads = gathering.votes = arrived = 0;
        phase++;
    }
};

struct Block {
    u32 index[3];
    int rank, live_warps;
    std::vector<u8> shared;
    Shadow shadow;
    std::array<Barrier, 16> barriers;
    // Other blocks may use this one's shared memory only if it then waits for them at a cluster barrier.
    u32 cluster_waits_done, cluster_waits_owed;
};

struct Cluster {
    const Launch* launch;
    std::vector<Block> blocks;
    int live_warps;
    Barrier barrier;
    Region last_region;
};

// Asynchronous work that is committed in groups, and waited for oldest first.
template <typename Work>
struct Groups {
    std::vector<Work> open;
    std::vector<std::vector<Work>> committed;
    u32 finished = 0;

    u32 open_number() const { return finished + committed.size() + 1; }
    void commit() { committed.push_back(std::exchange(open, {})); }

    template <typename Finish>
    void wait(size_t may_remain, Finish finish) {
        for (; committed.size() > may_remain; committed.erase(committed.begin()), finished++)
            for (const Work& work : committed.front()) finish(work);
    }
};

struct Copy {
    u32 to, bytes, bytes_taken;
    const u8* from;
};

using Register = std::array<u64, WARP_SIZE>;

// The lanes that are at the same instruction run it together, as the `group`.
struct Warp {
    Cluster* cluster;
    Block* block;
    int first_thread;
    Register* registers;
    u8* local;
    Lanes carries = 0;
    Knowledge knowledge;

    const Instruction* instruction = nullptr;
    u32 next = 0;                 // the instruction after it
    Lanes group = 0, active = 0;  // `active`: those of the group whose guard holds
    Lanes live = 0, ready = 0;    // `ready`: not waiting for other lanes
    Lanes gathering = 0;          // waiting for more lanes to reach the same instruction
    Lanes syncing = 0;            // waiting at some bar.warp.sync
    u32 resumes_at[WARP_SIZE] = {};
    Lanes sync_masks[WARP_SIZE] = {};

    const Barrier* blocked_by = nullptr;
    u32 blocked_in_phase = 0, cluster_arrivals = 0;

    std::array<Groups<Copy>, WARP_SIZE> copies;
    Groups<u32> products;            // the shared addresses that wgmma is reading, 16 bytes at each
    std::vector<u32> product_group;  // for each slot, the group of products that writes it
    bool has_wgmma_fence = false;

    Register& operand(int at) { return registers[instruction->operands[at]]; }
    u64 uniform(int at) { return operand(at)[first_of(active)]; }
    // An address is two operands, a base and an offset.
    u64 address(int at, int lane) { return operand(at)[lane] + operand(at + 1)[lane]; }

    bool can_run() const { return ready && !(blocked_by && blocked_by->phase == blocked_in_phase); }

    // Takes lanes out of the group.
    void park(Lanes lanes, u32 at) {
        for (int lane : each{lanes}) resumes_at[lane] = at;
        group &= ~lanes;
    }
};
