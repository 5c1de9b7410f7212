// How the items of a grid share a flat array. It is cut into STREAMS equal parts, read side by
// side, and each part into tiles of ITEM_VECTORS vectors for every item of a group. What is left
// over goes by single vectors, and then by single elements.

#define TILE_ELEMENTS (GROUP_SIZE * ITEM_VECTORS * VECTOR_WIDTH)
#define STEP_VECTORS (STREAMS * ITEM_VECTORS)

typedef struct {
    int first_tile, end_tile, tile_step, part_elements;
    int item, items, first_spare_vector, vectors;
} Walk;

FUNCTION Walk plan_walk(const int elements, const int groups) {
    const int tiles = elements / (STREAMS * TILE_ELEMENTS);
    Walk walk;
#if GROUP_SIZE == 1  // a CPU thread wants one long run
    const int share = (tiles + groups - 1) / groups;
    walk.first_tile = GROUP_ID * share;
    walk.end_tile = smaller(walk.first_tile + share, tiles);
    walk.tile_step = 1;
#else  // a GPU's groups want to be next to each other
    walk.first_tile = GROUP_ID;
    walk.end_tile = tiles;
    walk.tile_step = groups;
#endif
    walk.part_elements = tiles * TILE_ELEMENTS;
    walk.item = GROUP_ID * GROUP_SIZE + LOCAL_ID;
    walk.items = groups * GROUP_SIZE;
    walk.first_spare_vector = STREAMS * walk.part_elements / VECTOR_WIDTH;
    walk.vectors = elements / VECTOR_WIDTH;
    return walk;
}

// Where this item's nth vector of a step starts.
FUNCTION size_t step_place(const int part_elements, const int tile, const int nth) {
    return (size_t)(nth / ITEM_VECTORS * part_elements) + (size_t)tile * TILE_ELEMENTS +
           (nth % ITEM_VECTORS * GROUP_SIZE + LOCAL_ID) * VECTOR_WIDTH;
}

// size_t, since one step past the last vector or element may exceed an int.
#define FOR_TILES(tile, walk) \
    NO_UNROLL for (int tile = walk.first_tile; tile < walk.end_tile; tile += walk.tile_step)
#define FOR_SPARE_VECTORS(at, walk)                                                     \
    NO_UNROLL for (size_t at = ((size_t)walk.first_spare_vector + walk.item) * VECTOR_WIDTH; \
                   at < (size_t)walk.vectors * VECTOR_WIDTH; at += (size_t)walk.items * VECTOR_WIDTH)
#define FOR_SPARE_ELEMENTS(at, walk, elements)                                                  \
    NO_UNROLL for (size_t at = (size_t)walk.vectors * VECTOR_WIDTH + walk.item; at < (size_t)elements; \
                   at += walk.items)
