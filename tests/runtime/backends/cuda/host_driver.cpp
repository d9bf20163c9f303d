// An emulation of the CUDA driver API on the host, which runs the session and its kernel without a GPU.
// As on a GPU, enqueued work completes only at the next synchronization, and each thread needs a
// current context. A copy outside an allocation fails. kernel.h is the product's CUDA source.
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <functional>
#include <map>
#include <vector>

struct Index { unsigned x; };
static Index blockIdx, blockDim, threadIdx;
#define __global__
#include "kernel.h"

using WorkList = std::vector<std::function<void()>>;
enum { OK = 0, INVALID_VALUE = 1, INVALID_CONTEXT = 201, NOT_FOUND = 500, WHILE_CAPTURING = 900 };

static WorkList pending_work, *captured_work;
static std::map<char*, size_t> allocations;
static thread_local void* context;
static int handle;

static int enqueue_work(std::function<void()> work) {
    if (!context) return INVALID_CONTEXT;
    (captured_work ? *captured_work : pending_work).push_back(work);
    return OK;
}

static bool is_allocated(char* start, size_t byte_count) {
    auto next_allocation = allocations.upper_bound(start);
    return next_allocation-- != allocations.begin() && start + byte_count <= next_allocation->first + next_allocation->second;
}

static int assign_handle(void** output) {
    *output = &handle;
    return OK;
}

extern "C" {
int cuInit(unsigned) { return OK; }
int cuGetExportTable(void**, void*) { return NOT_FOUND; }
int cuDriverGetVersion(int* version) { *version = 13000; return OK; }
int cuDeviceGet(int* device, int index) { *device = index; return index < 2 ? OK : INVALID_VALUE; }
int cuDeviceGetName(char* name, int, int) { strcpy(name, "Host"); return OK; }
int cuDeviceGetAttribute(int* value, int attribute, int) { *value = attribute == 75 ? 8 : 7; return OK; }
int cuDevicePrimaryCtxRetain(void** output, int) { return assign_handle(output); }
int cuCtxSetCurrent(void* current) { context = current; return OK; }
int cuStreamCreate(void** output, unsigned) { return assign_handle(output); }
int cuStreamDestroy(void*) { return OK; }

int cuStreamSynchronize(void*) {
    if (captured_work) return WHILE_CAPTURING;
    for (auto& work : pending_work) work();
    pending_work.clear();
    return context ? OK : INVALID_CONTEXT;
}

int cuMemAlloc(char** output, size_t byte_count) {
    if (!context) return INVALID_CONTEXT;
    allocations[*output = (char*) memset(malloc(byte_count), 0xAB, byte_count)] = byte_count;
    return OK;
}

int cuMemFree(char* start) {
    cuStreamSynchronize(nullptr);
    allocations.erase(start);
    free(start);
    return OK;
}

int cuMemAllocHost(char** output, size_t byte_count) { return cuMemAlloc(output, byte_count); }
int cuMemFreeHost(char* start) { return cuMemFree(start); }

int cuMemcpyAsync(char* destination, char* source, size_t byte_count, void*) {
    if (!is_allocated(destination, byte_count) || !is_allocated(source, byte_count)) return INVALID_VALUE;
    return enqueue_work([=] { memcpy(destination, source, byte_count); });
}

int cuStreamBeginCapture(void*, int) { captured_work = new WorkList; return OK; }
int cuStreamEndCapture(void*, WorkList** graph) { *graph = captured_work; captured_work = nullptr; return OK; }
int cuGraphInstantiateWithFlags(WorkList** output, WorkList* graph, size_t) { *output = new WorkList(*graph); return OK; }
int cuGraphDestroy(WorkList* graph) { delete graph; return OK; }
int cuGraphExecDestroy(WorkList* graph) { delete graph; return OK; }
int cuGraphLaunch(WorkList* graph, void*) { return enqueue_work([graph_work = *graph] { for (auto& work : graph_work) work(); }); }

int cuModuleLoadData(void** output, char* code) { return memcmp(code, "\177ELF", 4) ? INVALID_VALUE : assign_handle(output); }
int cuModuleGetFunction(void** output, void*, char* name) { return strcmp(name, "resize_image") ? NOT_FOUND : assign_handle(output); }
int cuModuleUnload(void*) { return OK; }

int cuLaunchKernel(void*, unsigned block_count, unsigned, unsigned, unsigned thread_count, unsigned, unsigned,
                   unsigned, void*, long long** arguments, void**) {
    std::vector<long long> values;
    for (int index = 0; index < 9; index++) values.push_back(*arguments[index]);
    return enqueue_work([=] {
        blockDim.x = thread_count;
        for (blockIdx.x = 0; blockIdx.x < block_count; blockIdx.x++)
            for (threadIdx.x = 0; threadIdx.x < thread_count; threadIdx.x++)
                resize_image((unsigned char*) values[0], values[1], values[2], (Tap*) values[3], values[4], (Tap*) values[5], values[6],
                       (unsigned char*) values[7], values[8]);
    });
}

int cuGetProcAddress_v2(const char* name, void** output, int, size_t, int* status) {
    *output = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
    if (status) *status = !*output;
    return OK;
}
}
