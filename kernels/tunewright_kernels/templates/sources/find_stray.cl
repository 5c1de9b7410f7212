// Sets `found` if an element lies outside its bounds. Needs GROUP_SIZE, ELEMENT (an integer type of
// the elements' width) and, for floating point, SIGN_BIT.

// Floating-point numbers are ordered by their bits, so that no device needs their type. The two
// zeros tie, and NaN lies beyond the infinities.
FUNCTION ELEMENT rank_of(ELEMENT bits) {
#ifdef SIGN_BIT
    if (bits < 0) return SIGN_BIT - bits;
#endif
    return bits;
}

KERNEL(GROUP_SIZE) find_stray(const int count, GLOBAL const ELEMENT* elements, GLOBAL const ELEMENT* lowest,
                              GLOBAL const ELEMENT* highest, GLOBAL int* found) {
    const int at = GROUP_ID * GROUP_SIZE + LOCAL_ID;
    if (at >= count) return;
    const ELEMENT rank = rank_of(elements[at]);
    if (rank < rank_of(lowest[at]) || rank > rank_of(highest[at])) *found = 1;
}
