// The kernels that the CUDA device itself needs.

// Repeats 16 bytes over a buffer.
extern "C" __global__ void fill(unsigned char* to, unsigned long long bytes, unsigned long long low,
                                unsigned long long high) {
    const unsigned long long at = ((unsigned long long)blockIdx.x * blockDim.x + threadIdx.x) * 16;
    if (at + 16 <= bytes) {
        *(ulonglong2*)(to + at) = make_ulonglong2(low, high);
        return;
    }
    for (int byte = 0; at + byte < bytes; byte++) to[at + byte] = (byte < 8 ? low : high) >> byte % 8 * 8;
}

// Holds the stream back until the host has queued everything that is to be timed. It gives up after
// some tens of milliseconds, since a launch that has to load code waits for the stream.
extern "C" __global__ void wait_for_host(const volatile int* is_open) {
    const long long started = clock64();
    while (!*is_open && clock64() - started < 50000000) {
    }
}
