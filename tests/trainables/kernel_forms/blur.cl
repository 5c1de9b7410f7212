// WRONG reads no neighbour.
__kernel void blur(read_only image2d_t picture, sampler_t edges, __constant float* weights,
                   write_only image2d_t blurred) {
    const int2 at = (int2)(get_global_id(0), get_global_id(1));
    const float4 own = read_imagef(picture, edges, at);
    const float4 left = WRONG ? own : read_imagef(picture, edges, at - (int2)(1, 0));
    write_imagef(blurred, at, weights[0] * left + weights[1] * own);
}
