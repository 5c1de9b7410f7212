// WRONG counts only every other pixel. The file is a raw string, as for a C++ program to include.
R"(
__kernel void histogram(__global const uchar2* pixels, __global uint* bins) {
    const uchar2 pair = pixels[get_global_id(0)];
    atomic_inc(bins + pair.x / 32);
    if (!WRONG) atomic_inc(bins + pair.y / 32);
}
)"
