__kernel void encipher(__global const uchar* text, __global uchar* cipher, int length, uchar key) {
    int first = get_global_id(0) * LETTERS;
    for (int at = first; at < min(first + LETTERS, length); at++) {
        // Wrong for 3 letters a work-item, which the check must notice.
        cipher[at] = text[at] + key + (LETTERS == 3);
    }
}
