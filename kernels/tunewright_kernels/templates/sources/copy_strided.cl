// Copies between two views of four dimensions. Needs GROUP_SIZE and ELEMENT, an integer type of the
// elements' width.

#define VIEW(name) \
    const int64 name##_offset, const int64 name##_0, const int64 name##_1, const int64 name##_2, const int64 name##_3
#define PLACE(name) (name##_offset + at_0 * name##_0 + at_1 * name##_1 + at_2 * name##_2 + at_3 * name##_3)

KERNEL(GROUP_SIZE) copy_strided(const int count, const int side_1, const int side_2, const int side_3,
                                GLOBAL ELEMENT* to, VIEW(to), GLOBAL const ELEMENT* from, VIEW(from)) {
    const int at = GROUP_ID * GROUP_SIZE + LOCAL_ID;
    if (at >= count) return;
    const int at_3 = at % side_3, at_2 = at / side_3 % side_2;
    const int at_1 = at / side_3 / side_2 % side_1, at_0 = at / side_3 / side_2 / side_1;
    to[PLACE(to)] = from[PLACE(from)];
}
