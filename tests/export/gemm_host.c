/* Usage, in the export's folder: gemm_host M N K. Prints the profile, its launches and the wrong elements. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#include "tunewright_profiles.h"

#define REQUIRE(condition) \
    if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)

static cl_device_id first_device(void) {
    cl_platform_id platforms[16];
    cl_uint count = 0;
    cl_device_id device;
    clGetPlatformIDs(16, platforms, &count);
    for (cl_uint index = 0; index < count && index < 16; index++)
        if (!clGetDeviceIDs(platforms[index], CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return device;
    exit(77);
}

static cl_kernel build(cl_context context, const tunewright_launch *launch) {
    static char text[1 << 20];
    const char *source = text;
    FILE *file = fopen(launch->source_file, "rb");
    REQUIRE(file);
    size_t length = fread(text, 1, sizeof text, file);
    fclose(file);
    cl_program program = clCreateProgramWithSource(context, 1, &source, &length, NULL);
    REQUIRE(!clBuildProgram(program, 0, NULL, "", NULL, NULL));
    return clCreateKernel(program, launch->kernel_name, NULL);
}

/* Small whole numbers, so that every sum is exact. */
static float *random_matrix(cl_context context, size_t count, cl_mem *buffer) {
    float *values = malloc(count * sizeof *values);
    for (size_t index = 0; index < count; index++) values[index] = (float)(rand() % 9 - 4);
    *buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, count * sizeof *values, values, NULL);
    return values;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 4);
    const int64_t m = atoi(argv[1]), n = atoi(argv[2]), k = atoi(argv[3]), sizes[] = {m, n, k};
    const float alpha = 2, beta = 0;
    cl_device_id device = first_device();
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_uint compute_units;
    REQUIRE(!clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof compute_units, &compute_units, NULL));

    const tunewright_entry *entry = tunewright_find(NULL, "gemm_nn", "float32");
    REQUIRE(entry);
    int profile = tunewright_select(entry, sizes);
    tunewright_plan plan;
    REQUIRE(tunewright_make_plan(entry, profile, sizes, compute_units, &plan));

    cl_mem matrices[3], partials = NULL;
    float *a = random_matrix(context, m * k, &matrices[0]);
    float *b = random_matrix(context, k * n, &matrices[1]);
    float *c = random_matrix(context, m * n, &matrices[2]);
    if (plan.workspace_count) partials = clCreateBuffer(context, 0, plan.workspaces[0].bytes, NULL, NULL);

    for (int step = 0; step < plan.launch_count; step++) {
        const tunewright_launch *launch = &plan.launches[step];
        cl_kernel kernel = build(context, launch);
        for (int index = 0; index < launch->argument_count; index++) {
            const tunewright_argument *argument = &launch->arguments[index];
            const void *value = &argument->value;
            size_t bytes = argument->element_bytes;
            if (argument->kind == TUNEWRIGHT_CALLERS_SCALAR) value = strcmp(argument->name, "alpha") ? &beta : &alpha;
            if (argument->kind == TUNEWRIGHT_BUFFER) value = &matrices[argument->name[0] - 'a'], bytes = sizeof(cl_mem);
            if (argument->kind == TUNEWRIGHT_WORKSPACE) value = &partials, bytes = sizeof(cl_mem);
            REQUIRE(!clSetKernelArg(kernel, index, bytes, value));
        }
        if (launch->scratch_bytes) {
            REQUIRE(!clSetKernelArg(kernel, launch->argument_count, launch->scratch_bytes, NULL));
        }
        REQUIRE(!clEnqueueNDRangeKernel(
            queue, kernel, launch->dimensions, NULL, launch->global_size, launch->local_size, 0, NULL, NULL));
    }
    REQUIRE(!clEnqueueReadBuffer(queue, matrices[2], CL_TRUE, 0, m * n * sizeof *c, c, 0, NULL, NULL));

    int wrong = 0;
    for (int64_t row = 0; row < m; row++)
        for (int64_t col = 0; col < n; col++) {
            float sum = 0;
            for (int64_t term = 0; term < k; term++) sum += a[row * k + term] * b[term * n + col];
            wrong += c[row * n + col] != alpha * sum;
        }
    printf("%d %d %d\n", profile, plan.launch_count, wrong);
    return 0;
}
