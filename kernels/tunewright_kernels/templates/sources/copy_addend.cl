// Copies the addend into C, for a vendor's GEMM that can add only to C. A work-item takes one element.

KERNEL(GROUP_SIZE) copy_addend(const int m, const int n, const int batch, GLOBAL stored* c, const int offset_c,
                               const int ldc, const int stride_c, GLOBAL const stored* addend,
                               const int offset_addend, const int ld_addend, const int stride_addend) {
    const int item = GROUP_ID * GROUP_SIZE + LOCAL_ID;
    const size_t matrix = item / n / m, row = item / n % m, col = item % n;
    if (matrix < (size_t)batch)
        WRITE(c + offset_c + matrix * stride_c + row * ldc + col,
              READ(addend + offset_addend + matrix * stride_addend + row * ld_addend + col));
}
