// The tensor cores, for float16 and bfloat16 with sums in float32: ldmatrix, mma, wmma and wgmma.
#pragma once

#include "control.h"

constexpr int TILE = 16;  // the rows that a warp sums, and the terms of one instruction

inline bool gather_whole_warp(Warp& warp) {
    if (!gather(warp)) return false;
    if (warp.active != ALL_LANES) fail(ILLEGAL_INSTRUCTION, "the tensor cores need all 32 lanes of a warp");
    return true;
}

inline Type take_short_float(Opcode& op) { return {op.require({"f16", "bf16"}) ? Type::BFLOAT : Type::FLOAT, 16}; }

// A warp holds an 8 x 8 matrix as two neighbouring elements in each lane.
inline int row_of(int lane) { return lane / 4; }
inline int col_of(int lane) { return lane % 4 * 2; }

inline Semantics decode_load_matrix(Opcode& op) {
    for (const char* part : {"sync", "aligned", "m8n8", "b16"}) op.require({part});
    const int count = 1 << op.require({"x1", "x2", "x4"});
    const bool transposes = op.take("trans");
    const Space space = take_space(op);
    op.expect_shape({count, 2});
    return [=](Warp& warp) {
        if (!gather_whole_warp(warp)) return;
        u16 rows[WARP_SIZE][8];
        for (int lane = 0; lane < 8 * count; lane++)
            memcpy(rows[lane], locate<Use::READ>(warp, lane, space, warp.address(count, lane), 16), 16);
        for (int matrix = 0; matrix < count; matrix++) {
            const auto element = [&](int row, int col) -> u32 {
                return transposes ? rows[8 * matrix + col][row] : rows[8 * matrix + row][col];
            };
            for (int lane = 0; lane < WARP_SIZE; lane++)
                warp.operand(matrix)[lane] =
                    element(row_of(lane), col_of(lane)) | element(row_of(lane), col_of(lane) + 1) << 16;
        }
    };
}

// Each operand has a row for each term.
using FactorA = float[TILE][TILE];
template <int COLS>
using FactorB = float[TILE][COLS];

// Adds a product's eight columns from `first_col` to the sums in four operands, and puts them in four others.
template <int COLS>
void multiply_tile(Warp& warp, const FactorA& a, const FactorB<COLS>& b, int terms, int first_col, int results,
                   std::optional<int> addends) {
    float product[8][TILE] = {};
    for (int col = 0; col < 8; col++)
        for (int term = 0; term < terms; term++)
#pragma GCC unroll 16
            for (int row = 0; row < TILE; row++) product[col][row] += a[term][row] * b[term][first_col + col];
    for (int at = 0; at < 4; at++) {
        Register &result = warp.operand(results + at), &addend = warp.operand(addends.value_or(results) + at);
        for (int lane = 0; lane < WARP_SIZE; lane++) {
            const float sum = product[col_of(lane) + at % 2][row_of(lane) + at / 2 * 8];
            result[lane] = reinterpret<u64>(addends ? reinterpret<float>(addend[lane]) + sum : sum);
        }
    }
}

inline Semantics decode_mma(Opcode& op) {
    for (const char* part : {"sync", "aligned", "row", "col", "f32", "f32"}) op.require({part});
    const int halves = 1 + op.require({"m16n8k8", "m16n8k16"});
    const Type type_a = take_short_float(op), type_b = take_short_float(op);
    op.expect_shape({4, 2 * halves, halves, 4});
    return [=](Warp& warp) {
        if (!gather_whole_warp(warp)) return;
        FactorA a;
        FactorB<8> b;
        for (int half = 0; half < halves; half++)
            for (int lane = 0; lane < WARP_SIZE; lane++)
                for (int next = 0; next < 2; next++) {
                    const int term = 8 * half + col_of(lane) + next, side = row_of(lane);
                    a[term][side] = type_a.decode_short(warp.operand(4 + 2 * half)[lane] >> 16 * next);
                    a[term][side + 8] = type_a.decode_short(warp.operand(5 + 2 * half)[lane] >> 16 * next);
                    b[term][side] = type_b.decode_short(warp.operand(4 + 2 * halves + half)[lane] >> 16 * next);
                }
        multiply_tile(warp, a, b, 8 * halves, 0, 0, 4 + 3 * halves);
    };
}

// Reads 16 terms of `count` rows of A or columns of B, from `first` on, where a descriptor says they are.
template <int SIDE>
void read_described(Warp& warp, float (&to)[TILE][SIDE], Type type, u64 descriptor, bool along_k, int first,
                    int count) {
    if (descriptor >> 62 != 1 || low_bits(descriptor >> 49, 3))
        fail(ILLEGAL_INSTRUCTION,
             "unknown wgmma descriptor %#lx: only the 128-byte swizzle with no base offset is simulated",
             descriptor);
    const auto field = [=](int shift) -> u32 { return low_bits(descriptor >> shift, 14) << 4; };
    const u32 start = field(0), panel_bytes = field(16), eight_rows_bytes = field(32);
    for (int side = 0; side < count; side += along_k ? 1 : 8)
        for (int term = 0; term < TILE; term += along_k ? 8 : 1) {
            const int index = first + side, row = along_k ? index : term;
            u32 address = start + row / 8 * eight_rows_bytes + row % 8 * 128;
            address += along_k ? 2 * term : index / 64 * panel_bytes + index % 64 * 2;
            address ^= (address >> 7 & 7) << 4;
            u16 chunk[8];
            memcpy(chunk, shared_bytes<Use::START_PRODUCT>(warp, ALL_LANES, address, 16), 16);
            warp.products.open.push_back(address);
            for (int at = 0; at < 8; at++)
                (along_k ? to[term + at][side] : to[term][side + at]) = type.decode_short(chunk[at]);
        }
}

// The sums are there at once, but they and the factors count as in use until the wait.
inline Semantics decode_warpgroup_product(Opcode& op) {
    const int sums = op.shape.at(0), cols = 2 * sums;
    op.require({("m64n" + std::to_string(cols) + "k16").c_str()});
    op.require({"f32"});
    const Type type_a = take_short_float(op), type_b = take_short_float(op);
    op.expect_shape({sums, 1, 1, 1, 1, 1, 1, 1});
    return [=](Warp& warp) {
        if (!gather_whole_warp(warp)) return;
        enum { DESCRIPTOR_A, DESCRIPTOR_B, ADDS, SCALE_A, SCALE_B, TRANSPOSE_A, TRANSPOSE_B };
        const auto argument = [&](int which) { return warp.uniform(sums + which); };
        if (!warp.has_wgmma_fence) fail(LAUNCH_FAILED, "race: %s", "no wgmma.fence comes before the first product");
        FactorA a;
        FactorB<256> b;
        read_described(warp, a, type_a, argument(DESCRIPTOR_A), !argument(TRANSPOSE_A),
                       warp.first_thread / WARP_SIZE % 4 * TILE, TILE);
        read_described(warp, b, type_b, argument(DESCRIPTOR_B), !argument(TRANSPOSE_B), 0, cols);
        if (argument(SCALE_A) != argument(SCALE_B))
            for (auto& row : a)
                for (float& element : row) element = -element;
        for (int at = 0; at < sums; at += 4)
            multiply_tile(warp, a, b, TILE, 2 * at, at, argument(ADDS) & 1 ? std::optional(at) : std::nullopt);
        for (int at = 0; at < sums; at++)
            warp.product_group[warp.instruction->operands[at]] = warp.products.open_number();
    };
}

inline Semantics decode_wgmma(Opcode& op) {
    op.require({"sync"});
    op.require({"aligned"});
    if (op.take("fence")) return [](Warp& warp) { warp.has_wgmma_fence = true; };
    if (op.take("commit_group"))
        return [](Warp& warp) {
            if (gather_whole_warp(warp)) warp.products.commit();
        };
    if (op.take("mma_async")) return decode_warpgroup_product(op);
    op.require({"wait_group"});
    return [](Warp& warp) {
        if (!gather_whole_warp(warp)) return;
        warp.products.wait(warp.uniform(0),
                           [&](u32 address) { shared_bytes<Use::END_PRODUCT>(warp, ALL_LANES, address, 16); });
    };
}

// Only moves may touch sums that are under way: the assembler gives both ends the same register.
inline void check_sums_are_left_alone(Warp& warp) {
    const Instruction& instruction = *warp.instruction;
    if (instruction.form->is_move)
        warp.product_group[instruction.operands[0]] = warp.product_group[instruction.operands[1]];
    else if (!instruction.form->is_wgmma)
        for (int slot : instruction.operands)
            if (warp.product_group[slot] > warp.products.finished)
                fail(LAUNCH_FAILED, "race: %s", "a product's sums are used before its wgmma.wait_group");
}

// PTX leaves open how wmma shares a 16 x 16 matrix out. Here each lane has eight elements, row by row,
// and a float16 factor holds them twice.
inline Semantics decode_wmma(Opcode& op) {
    for (const char* part : {"sync", "aligned", "m16n16k16"}) op.require({part});
    if (op.take("mma")) {
        const int registers = op.shape.at(1);
        op.require({"row", "col"}), op.require({"row", "col"}), op.require({"f32"}), op.require({"f32"});
        const Type type = registers == 8 ? Type{Type::FLOAT, 16} : (op.require({"bf16"}), take_short_float(op));
        op.expect_shape({8, registers, registers, 8});
        return [=](Warp& warp) {
            if (!gather_whole_warp(warp)) return;
            const auto factor = [&](int first, int at) {
                return type.decode_short(warp.operand(first + at % 8 / 2)[at / 8] >> at % 2 * 16);
            };
            for (int at = 0; at < TILE * TILE; at++) {
                float sum = reinterpret<float>(warp.operand(8 + 2 * registers + at % 8)[at / 8]);
                for (int term = 0; term < TILE; term++)
                    sum += factor(8, at / TILE * TILE + term) * factor(8 + registers, term * TILE + at % TILE);
                warp.operand(at % 8)[at / 8] = reinterpret<u64>(sum);
            }
        };
    }
    const bool loads = op.require({"store", "load"}), is_sum = op.require({"a", "b", "c", "d"}) >= 2,
               by_rows = op.require({"col", "row"});
    const Space space = take_space(op);
    const int bytes = is_sum ? (op.require({"f32"}), 4) : (take_short_float(op), 2);
    const int registers = op.shape.at(!loads), packed = 4 / bytes;
    op.expect_shape(loads ? std::vector{registers, 2, 1} : std::vector{2, registers, 1});
    return [=](Warp& warp) {
        if (!gather_whole_warp(warp)) return;
        warp.knowledge.synchronise_warp();
        const u64 start = warp.address(loads ? registers : 0, 0), stride = u32(warp.uniform(registers + 2));
        check_alignment(start | stride * bytes, 16);
        for (int lane = 0; lane < WARP_SIZE; lane++)
            for (int held = 0; held < registers * packed; held++) {
                const int at = 8 * lane + held % 8, row = at / TILE, col = at % TILE;
                const u64 address = start + (by_rows ? row * stride + col : col * stride + row) * bytes;
                u8* element = (u8*)&warp.operand(2 * !loads + held / packed)[lane] + held % packed * bytes;
                if (loads) memcpy(element, locate<Use::READ>(warp, lane, space, address, bytes), bytes);
                else memcpy(locate<Use::WRITE>(warp, lane, space, address, bytes), element, bytes);
            }
        warp.knowledge.synchronise_warp();  // no thread can know which elements were its own
    };
}
