// Runs the kernels that assembly.py has laid out: one cluster after another, and its warps in turns.

#include <memory>

#include "floats.h"
#include "integers.h"
#include "matrices.h"
#include "printing.h"
#include "special_registers.h"

namespace {

// After so many branches a warp makes way, in case it is polling for something that another must do.
constexpr int BRANCHES_PER_TURN = 1000;

Semantics decode(Opcode& op) {
    if (op.name[0] == '%') return decode_special_register(op);
    if (op.name == "mov") return decode_move(op);
    if (op.name == "cvt") return decode_conversion(op);
    if (op.is({"set", "setp"})) return decode_comparison(op);
    if (op.name == "testp") return decode_classification(op);
    if (op.is({"ld", "ldu", "st"})) return decode_transfer(op);
    if (op.is({"atom", "red"})) return decode_atomic(op);
    if (op.is({"cvta", "isspacep", "mapa"})) return decode_address(op);
    if (op.name == "cp") return decode_async_copy(op);
    if (op.is({"bra", "brx"})) return decode_branch(op);
    if (op.is({"bar", "barrier"})) return decode_barrier(op);
    if (op.is({"fence", "membar"})) return decode_fence(op);
    if (op.name == "shfl") return decode_shuffle(op);
    if (op.is({"vote", "match", "redux"})) return decode_poll(op);
    if (op.name == "ldmatrix") return decode_load_matrix(op);
    if (op.name == "mma") return decode_mma(op);
    if (op.name == "wmma") return decode_wmma(op);
    if (op.name == "wgmma") return decode_wgmma(op);
    if (op.name == "vprintf") return print_formatted;
    if (op.name == "exit") return end_lanes;
    if (op.name == "trap") return [](Warp&) { fail(LAUNCH_FAILED, "%s", "the kernel ran into a trap"); };
    if (op.name == "__assertfail") return [](Warp&) { fail(ASSERTION_FAILED, "%s", "an assertion failed"); };
    if (op.name == "nanosleep") return op.take_type(), do_nothing;
    if (op.name == "prefetch") return take_space(op), op.require({"L1", "L2"}), do_nothing;
    if (op.name == "activemask")
        return op.take_type(), [](Warp& warp) {
            for (int lane : each{warp.active}) warp.operand(0)[lane] = warp.active;
        };
    if (op.is({"and", "or", "xor", "not", "selp", "lop3", "prmt", "popc", "clz", "shl", "shr", "shf", "brev",
               "bfind", "bfe", "bfi", "dp4a"}))
        return decode_bits(op);
    if (!op.peek_type() || !op.peek_type()->is_float()) return decode_integer_arithmetic(op);
    for (const RealFunction& function : REAL_FUNCTIONS)
        if (op.name == function.name) return decode_real_function(op, function);
    op.refuse();
}

Lanes guarded_lanes(const Warp& warp, const Instruction& instruction) {
    if (instruction.guard < 0) return warp.group;
    Lanes holds = 0;
    for (int lane = 0; lane < WARP_SIZE; lane++) holds |= (warp.registers[instruction.guard][lane] & 1) << lane;
    return warp.group & (instruction.guard_is_negated ? ~holds : holds);
}

// Runs the lanes that are at `start` until some of them leave, or they catch up with others.
void run_group(const Program& program, Warp& warp, u32 start) {
    u32 others_at = UINT32_MAX;
    warp.group = 0;
    for (int lane : each{warp.ready}) {
        if (warp.resumes_at[lane] == start) warp.group |= only(lane);
        if (warp.resumes_at[lane] > start) others_at = std::min(others_at, warp.resumes_at[lane]);
    }
    const Lanes together = warp.group;
    for (warp.next = start; warp.group == together && warp.next != others_at;) {
        warp.instruction = &program.code[warp.next++];
        if (!(warp.active = guarded_lanes(warp, *warp.instruction))) continue;
        if (warp.has_wgmma_fence) check_sums_are_left_alone(warp);
        warp.instruction->form->run(warp);
    }
    warp.park(warp.group, warp.next);
}

// The lanes that are furthest behind go first, so that those which parted meet again.
void take_turn(const Program& program, Warp& warp) {
    for (int branches = 0; branches < BRANCHES_PER_TURN; branches++) {
        if (!warp.can_run()) return;
        u32 earliest = UINT32_MAX;
        for (int lane : each{warp.ready}) earliest = std::min(earliest, warp.resumes_at[lane]);
        run_group(program, warp, earliest);
    }
    if (!warp.can_run()) return;
    u32 latest = 0;  // these may hold a lock that the others are polling
    for (int lane : each{warp.ready}) latest = std::max(latest, warp.resumes_at[lane]);
    run_group(program, warp, latest);
}

// Kept from launch to launch, as fresh memory is slow to touch.
struct Machine {
    Cluster cluster;
    std::vector<Warp> warps;
    std::vector<Register> registers;
    std::vector<u8> local;
    Warp* running = nullptr;

    void run(const Program& program, const Launch& launch) {
        cluster.launch = &launch;
        cluster.last_region = {};
        cluster.blocks.resize(volume(launch.cluster));
        warps.resize(cluster.blocks.size() * ((volume(launch.block) + WARP_SIZE - 1) / WARP_SIZE));
        registers.resize(std::max(registers.size(), warps.size() * program.slot_values.size()));
        Register* next = registers.data();
        for (size_t warp = 0; warp < warps.size(); warp++)
            for (u64 value : program.slot_values) next++->fill(value);

        u32 clusters[3];
        for (int axis = 0; axis < 3; axis++) clusters[axis] = launch.grid[axis] / launch.cluster[axis];
        for (u64 number = 0; number < u64(clusters[0]) * clusters[1] * clusters[2]; number++) {
            for (size_t rank = 0; rank < cluster.blocks.size(); rank++)
                for (int axis = 0; axis < 3; axis++)
                    cluster.blocks[rank].index[axis] = coordinate(number, clusters, axis) * launch.cluster[axis] +
                                                       coordinate(rank, launch.cluster, axis);
            start_cluster(program, launch);
            finish_cluster(program);
        }
    }

    void start_cluster(const Program& program, const Launch& launch) {
        const int warps_per_block = warps.size() / cluster.blocks.size();
        cluster.live_warps = warps.size();
        cluster.barrier.reset(warps.size());
        local.assign(warps.size() * WARP_SIZE * launch.local_bytes, POISON);
        for (Block& block : cluster.blocks) {
            block.rank = &block - cluster.blocks.data();
            block.live_warps = warps_per_block;
            block.cluster_waits_done = block.cluster_waits_owed = 0;
            block.shared.assign(launch.shared_end, POISON);
            block.shadow.reset(launch.shared_end);
            for (Barrier& barrier : block.barriers) barrier.reset(warps.size());
        }
        for (size_t number = 0; number < warps.size(); number++) {
            Warp& warp = warps[number] = Warp{};
            warp.cluster = &cluster;
            warp.block = &cluster.blocks[number / warps_per_block];
            warp.first_thread = number % warps_per_block * WARP_SIZE;
            warp.registers = registers.data() + number * program.slot_values.size();
            warp.local = local.data() + number * WARP_SIZE * launch.local_bytes;
            warp.live = warp.ready = low_bits(ALL_LANES, volume(launch.block) - warp.first_thread);
            warp.knowledge.warp = number;
            warp.knowledge.clock = VectorClock(warps.size());
            warp.product_group.resize(program.slot_values.size());
        }
    }

    void finish_cluster(const Program& program) {
        while (cluster.live_warps) {
            running = nullptr;
            for (Warp& warp : warps)
                if (warp.can_run()) take_turn(program, *(running = &warp));
            if (running) continue;
            running = &*std::find_if(warps.begin(), warps.end(), [](const Warp& warp) { return warp.live; });
            fail(DEADLOCK, "deadlock: %s", "threads wait for others that will never come");
        }
    }
};

}  // namespace

// As kernels.py reads it. The status stays 0 if all is well.
struct Report {
    int status, instruction;
    char message[500];
};

// `forms` has a line for each. In `code`, an instruction is its form, its guard, whether that is negated,
// the number of its slots, and those.
extern "C" Program* load_program(const char* forms, const int* code, int code_size, const u64* slot_values,
                                 int slots, Report* report) {
    auto program = std::make_unique<Program>();
    std::istringstream lines(forms);
    try {
        for (std::string line; getline(lines, line);) {
            Opcode op(line);
            program->forms.push_back(
                {decode(op), op.name == "mov" && op.shape == std::vector{1, 1}, op.name == "wgmma"});
            op.expect_nothing_left();
        }
    } catch (const Fault& fault) {
        report->status = fault.status;
        snprintf(report->message, sizeof report->message, "%s", fault.message.c_str());
        return nullptr;
    }
    for (const int* at = code; at < code + code_size; at += 4 + at[3])
        program->code.push_back({&program->forms[at[0]], at[1], bool(at[2]), {at + 4, at + 4 + at[3]}});
    program->slot_values.assign(slot_values, slot_values + slots);
    return program.release();
}

extern "C" void free_program(Program* program) { delete program; }

// One launch at a time: streams.py holds a lock.
extern "C" void run_program(const Program* program, const Launch* launch, Report* report) {
    static Machine& machine = *new Machine;  // never destroyed, as a kernel may still be running at exit
    try {
        machine.run(*program, *launch);
    } catch (const Fault& fault) {
        const Warp& warp = *machine.running;
        const u32* block = warp.block->index;
        report->status = fault.status;
        report->instruction = fault.status == DEADLOCK
                                  ? warp.resumes_at[first_of(warp.gathering ? warp.gathering : warp.live)]
                                  : warp.next - 1;
        snprintf(report->message, sizeof report->message, "%s, in block (%u, %u, %u)", fault.message.c_str(),
                 block[0], block[1], block[2]);
    }
}
