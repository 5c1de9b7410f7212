// What the reductions share. Each adds in a fixed order, so that its result repeats exactly.

FUNCTION real sum_lanes(const vector value) {
    real lanes[VECTOR_WIDTH];
    STORE_VECTOR(PRIVATE, lanes, value);
    UNROLL for (int distance = VECTOR_WIDTH / 2; distance > 0; distance /= 2) {
        UNROLL for (int lane = 0; lane < distance; lane++) {
            lanes[lane] = ADD_SCALARS(lanes[lane], lanes[lane + distance]);
        }
    }
    return lanes[0];
}

// Adds up each of `count` sums over a team of items that are `spacing` apart in their group. The
// team's size is a power of two, and its member 0 gets the totals. The whole group must call this.
FUNCTION void sum_over_team(real* sums, const int count, LOCAL real* exchange, const int member, const int team,
                            const int spacing) {
#if GROUP_SIZE > 1
    LOCAL real* mine = exchange + LOCAL_ID;
    UNROLL for (int nth = 0; nth < count; nth++) mine[nth * GROUP_SIZE] = sums[nth];
    NO_UNROLL for (int distance = team / 2; distance > 0; distance /= 2) {
        BARRIER();
        if (member < distance) {
            UNROLL for (int nth = 0; nth < count; nth++) {
                sums[nth] = ADD_SCALARS(sums[nth], mine[nth * GROUP_SIZE + distance * spacing]);
                mine[nth * GROUP_SIZE] = sums[nth];
            }
        }
    }
#endif
}

// A slice's sum is the result if there is no second pass; else it keeps its full precision.
#define RESULT_PARAMETERS const int one_pass, GLOBAL stored *out, GLOBAL real *partials
#define DELIVER(slice, outputs, at, sum)                   \
    do {                                                   \
        if (one_pass) {                                    \
            WRITE(out + (at), sum);                        \
        } else {                                           \
            partials[(size_t)(slice) * (outputs) + (at)] = (sum); \
        }                                                  \
    } while (0)
