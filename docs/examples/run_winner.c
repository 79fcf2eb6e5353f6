/* Runs a winner of tuned.h on the first OpenCL device that it was tuned for.
 *
 *     cc -I. run_winner.c -lOpenCL -o run_winner && ./run_winner PROGRAM PROBLEM
 *
 * Buffer N is read from the file N.in if it holds data, and is written to N.out at the end.
 * For a driver that only ckflow knows, first source its env/opencl-NAME/env.sh, which sets OCL_ICD_VENDORS. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#include "tuned.h"

enum { MOST = 16 };

static void require(int condition, const char *what) {
    if (condition) return;
    fprintf(stderr, "cannot %s\n", what);
    exit(1);
}

static const struct ckflow_winner *find_winner(const char *program, const char *problem, cl_device_id *device) {
    cl_platform_id platforms[MOST];
    cl_uint platform_count = 0;
    clGetPlatformIDs(MOST, platforms, &platform_count);
    for (cl_uint p = 0; p < platform_count && p < MOST; p++) {
        cl_device_id devices[MOST];
        cl_uint device_count = 0;
        clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MOST, devices, &device_count);
        for (cl_uint d = 0; d < device_count && d < MOST; d++) {
            char name[1024] = "";
            *device = devices[d];
            clGetDeviceInfo(*device, CL_DEVICE_NAME, sizeof name, name, NULL);
            const struct ckflow_winner *winner = ckflow_find(tuned_winners, program, name, problem);
            if (winner) return winner;
            fprintf(stderr, "no winner for the device %s\n", name);
        }
    }
    if (!platform_count) fputs("no OpenCL driver is visible\n", stderr);
    for (const struct ckflow_winner *const *one = tuned_winners; *one; one++)
        fprintf(stderr, "tuned.h has %s '%s' for %s, with driver %s\n", (*one)->program, (*one)->problem,
                (*one)->device, (*one)->driver);
    fputs("For a driver that only ckflow knows, source its env/opencl-NAME/env.sh first.\n", stderr);
    return NULL;
}

static FILE *open_file(size_t number, const char *ending, const char *mode) {
    char name[64];
    snprintf(name, sizeof name, "%zu.%s", number, ending);
    FILE *file = fopen(name, mode);
    if (!file) perror(name);
    require(file != NULL, "open a buffer's file");
    return file;
}

static cl_mem make_buffer(cl_context context, const struct ckflow_buffer *buffer, size_t number) {
    void *bytes = calloc(buffer->size, 1);
    require(bytes != NULL, "allocate memory");
    if (buffer->holds == CKFLOW_HOLDS_DATA) {
        FILE *file = open_file(number, "in", "rb");
        require(fread(bytes, 1, buffer->size, file) == buffer->size, "read a whole buffer");
        fclose(file);
    }
    cl_mem made = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, buffer->size, bytes, NULL);
    require(made != NULL, "make a buffer");
    free(bytes);
    return made;
}

static void save_buffer(cl_command_queue queue, cl_mem buffer, size_t size, size_t number) {
    void *bytes = malloc(size);
    require(bytes && !clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, bytes, 0, NULL, NULL), "fetch a buffer");
    FILE *file = open_file(number, "out", "wb");
    require(fwrite(bytes, 1, size, file) == size && !fclose(file), "write a buffer");
    free(bytes);
}

static cl_kernel make_kernel(cl_context context, const struct ckflow_launch *launch, const cl_mem *buffers) {
    const char *source = launch->source;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    require(program && !clBuildProgram(program, 0, NULL, launch->build_options, NULL, NULL), "build the source");
    cl_kernel kernel = clCreateKernel(program, launch->kernel, NULL);
    require(kernel != NULL, "make the kernel");
    for (cl_uint i = 0; i < launch->argument_count; i++) {
        const struct ckflow_argument *argument = &launch->arguments[i];
        cl_int code = argument->kind == CKFLOW_BUFFER
                          ? clSetKernelArg(kernel, i, sizeof(cl_mem), &buffers[argument->buffer])
                          : clSetKernelArg(kernel, i, argument->size, argument->value);
        require(!code, "set an argument");
    }
    return kernel;
}

int main(int count, char **words) {
    require(count == 3, "run without a program and a problem");
    cl_device_id device;
    const struct ckflow_winner *winner = find_winner(words[1], words[2], &device);
    require(winner && winner->launch_count, "find a winner's launches for any device here");
    fputs(winner->notes, stderr);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_mem *buffers = calloc(winner->buffer_count + 1, sizeof *buffers);
    require(queue && buffers, "use the device");
    for (size_t i = 0; i < winner->buffer_count; i++) buffers[i] = make_buffer(context, &winner->buffers[i], i);
    for (size_t i = 0; i < winner->launch_count; i++) {
        const struct ckflow_launch *launch = &winner->launches[i];
        cl_kernel kernel = make_kernel(context, launch, buffers);
        require(!clEnqueueNDRangeKernel(queue, kernel, 3, NULL, launch->global_size, launch->local_size, 0, NULL, NULL),
                "launch the kernel");
    }
    for (size_t i = 0; i < winner->buffer_count; i++) save_buffer(queue, buffers[i], winner->buffers[i].size, i);
    return 0;
}
