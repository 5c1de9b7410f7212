// Finds races in shared memory, whatever order the threads happen to run in.
//
// Each warp counts the synchronisations that it has been through, and stamps its accesses with that
// time. A barrier tells every warp how far the others had come. Two accesses race if one of them
// writes, and the later thread has not been told of the earlier access.
#pragma once

#include "basics.h"

// For each warp of a cluster, the time up to which its accesses are known.
struct VectorClock {
    std::vector<u32> ordered;
    std::vector<u32> fenced;  // and have also passed a fence.proxy.async

    VectorClock() = default;
    explicit VectorClock(int warps) : ordered(warps), fenced(warps) {}

    void join(const VectorClock& other) {
        for (size_t warp = 0; warp < ordered.size(); warp++) {
            ordered[warp] = std::max(ordered[warp], other.ordered[warp]);
            fenced[warp] = std::max(fenced[warp], other.fenced[warp]);
        }
    }
};

struct Access {
    static constexpr u32 UNDER_WAY = UINT32_MAX;  // the time of a cp.async that nobody has waited for
    u32 time = 0;
    Lanes lanes = 0;
    u16 warp = 0;
    bool is_strong = false;  // atomic or volatile: two such accesses do not race
};

// What the lanes of one warp know.
struct Knowledge {
    u16 warp = 0;
    u32 now = 1;
    VectorClock clock;
    u32 of_lane[WARP_SIZE][WARP_SIZE] = {};  // from synchronising a part of the warp

    void synchronise_warp() { clock.ordered[warp] = now++; }

    void synchronise_lanes(Lanes lanes) {
        for (int other = 0; other < WARP_SIZE; other++) {
            u32 latest = lanes & only(other) ? now : 0;
            for (int lane : each{lanes}) latest = std::max(latest, of_lane[lane][other]);
            for (int lane : each{lanes}) of_lane[lane][other] = latest;
        }
        now++;
    }

    void fence_proxy() {
        clock.fenced = clock.ordered;
        clock.fenced[warp] = now++;
    }

    bool warp_follows(const Access& earlier) const { return earlier.time <= clock.ordered[earlier.warp]; }

    bool follows(const Access& earlier, Lanes lanes) const {
        if (warp_follows(earlier)) return true;
        if (earlier.warp != warp || earlier.time == Access::UNDER_WAY) return false;
        for (int lane : each{lanes})
            for (int other : each{earlier.lanes & ~only(lane)})
                if (of_lane[lane][other] < earlier.time) return false;
        return true;
    }
};

enum class Use {
    READ,
    WRITE,
    REWRITE /* of the value already there */,
    START_COPY,
    END_COPY,
    START_PRODUCT,
    END_PRODUCT
};

// The latest accesses to each part of one block's shared memory.
class Shadow {
  public:
    void reset(u32 bytes) {
        cell_shift = 4;
        cells.assign((bytes >> cell_shift) + 1, Cell{});
    }

    template <Use USE>
    void note(const Knowledge& by, Lanes lanes, bool is_strong, u32 offset, u32 bytes) {
        while (bytes >> cell_shift == 0) halve_cells();
        const Access access{USE == Use::START_COPY ? Access::UNDER_WAY : by.now, lanes, by.warp, is_strong};
        for (Cell *cell = &cells[offset >> cell_shift], *end = cell + (bytes >> cell_shift); cell < end; cell++) {
            if (USE == Use::READ || USE == Use::START_PRODUCT) check_read(*cell, by, access, offset);
            if (USE == Use::WRITE || USE == Use::START_COPY) check_write(*cell, by, access, offset);
            if (USE == Use::REWRITE && cell->write.time == Access::UNDER_WAY)
                report(access, "writes", cell->write, "wrote", offset);
            if (USE == Use::START_PRODUCT && cell->write.time > by.clock.fenced[cell->write.warp])
                fail(LAUNCH_FAILED,
                     "race: wgmma reads shared address %u, which was written with no fence.proxy.async since",
                     offset);

            if (USE == Use::START_PRODUCT) cell->products++;
            else if (USE == Use::READ || USE == Use::END_PRODUCT) record_read(*cell, by, access);
            else if (USE == Use::REWRITE && is_alongside(cell->write, access)) cell->write.lanes |= lanes;
            else cell->write = access;
            if (USE == Use::END_PRODUCT) cell->products--;
        }
    }

  private:
    struct Cell {
        Access write, read;
        Access other_read;  // one that `read` does not follow, of another warp if there is one
        u32 products = 0;   // wgmma instructions that are still reading
    };
    std::vector<Cell> cells;
    int cell_shift;  // a cell is as wide as the narrowest access so far

    [[gnu::noinline]] void halve_cells() {
        cells.resize(2 * cells.size());
        for (size_t at = cells.size() - 1; at > 0; at--) cells[at] = cells[at / 2];
        cell_shift--;
    }

    static bool is_alongside(const Access& a, const Access& b) {
        return a.time == b.time && a.warp == b.warp && a.is_strong == b.is_strong;
    }

    static bool races(const Access& earlier, const Knowledge& by, const Access& access) {
        return !by.follows(earlier, access.lanes) && !(earlier.is_strong && access.is_strong);
    }

    static void check_read(const Cell& cell, const Knowledge& by, const Access& read, u32 offset) {
        if (by.warp_follows(cell.write)) return;
        const bool is_own =
            cell.write.warp == read.warp && cell.write.time <= read.time && !(read.lanes & ~cell.write.lanes);
        if (!is_own && races(cell.write, by, read)) report(read, "reads", cell.write, "wrote", offset);
    }

    static void check_write(const Cell& cell, const Knowledge& by, const Access& write, u32 offset) {
        if (cell.products)
            fail(LAUNCH_FAILED,
                 "race: shared address %u is written before the wgmma.wait_group of a product that reads it",
                 offset);
        if (races(cell.write, by, write)) report(write, "writes", cell.write, "wrote", offset);
        for (const Access& read : {cell.read, cell.other_read})
            if (races(read, by, write)) report(write, "writes", read, "read", offset);
    }

    static void record_read(Cell& cell, const Knowledge& by, const Access& read) {
        if (is_alongside(cell.read, read)) {
            cell.read.lanes |= read.lanes;
            return;
        }
        if (!by.warp_follows(cell.read) && (cell.read.warp != by.warp || by.warp_follows(cell.other_read)))
            cell.other_read = cell.read;
        cell.read = read;
    }

    [[noreturn]] static void report(const Access& access, const char* does, const Access& earlier, const char* did,
                                    u32 offset) {
        if (earlier.time == Access::UNDER_WAY)
            fail(LAUNCH_FAILED,
                 "race: lane %d of warp %d %s shared address %u before the cp.async.wait_group of a copy to it",
                 first_of(access.lanes), access.warp, does, offset);
        const Lanes others = earlier.warp == access.warp ? earlier.lanes & ~access.lanes : 0;
        fail(LAUNCH_FAILED,
             "race: lane %d of warp %d %s shared address %u, which lane %d of warp %d %s with no barrier between",
             first_of(access.lanes), access.warp, does, offset, first_of(others ? others : earlier.lanes),
             earlier.warp, did);
    }
};
