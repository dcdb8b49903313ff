/* The part of libcuda that the backend calls, as strict as its documentation allows a driver to be.

   Queued work runs only when it is waited for. Device memory cannot be touched except by that work, starts as NaN, and
   ends at a guard page. A graph runs backwards wherever its edges allow. There is one queue, for all streams. */
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>

#define NEED(condition, error) if (!(condition)) return CUDA_ERROR_##error
#define IN_CONTEXT NEED(depth > 0, INVALID_CONTEXT)
enum { PAGE = 4096, STACK = 1 << 16, MOST = 1 << 14 };

struct CUfunc_st {
    void (*run)(uint64_t *, unsigned, unsigned, unsigned, char *, unsigned, void (*)(void));
    const int *sizes, *most_threads, *has_barriers;
};
struct CUevent_st { double ms; int queued; };
struct CUgraphNode_st {
    CUfunction function; unsigned blocks, threads, shared; uint64_t given[128];
    CUevent event;
    void *target, *source; size_t size;
    CUgraphNode after; int ran;
};
struct CUgraph_st { CUgraphNode nodes[MOST]; int count; };
struct CUgraphExec_st { struct CUgraphNode_st *nodes; int count; };
static struct { char *pages, *start; size_t room, size; int pinned; } blocks[MOST];
static struct CUgraphNode_st queue[MOST], *running;
static int block_count, queued;
static _Thread_local int depth;
int version = 13000, major = 9, gpus = 1, lent, graph_launches, waits_for_all; /* for tests to set and to read */
size_t free_bytes = (size_t)1 << 32;

static int block_of(const void *at, size_t size) {
    for (int i = 0; i < block_count; i++)
        if (blocks[i].start <= (char *)at && (char *)at + size <= blocks[i].start + blocks[i].size) return i;
    return -1;
}
static int lies_in(const void *at, size_t size, int pinned) {
    return block_of(at, size) >= 0 && blocks[block_of(at, size)].pinned == pinned;
}
static void protect(int access) {
    for (int i = 0; i < block_count; i++) if (!blocks[i].pinned) mprotect(blocks[i].pages, blocks[i].room, access);
}

static ucontext_t scheduler, contexts[1024];
static unsigned thread, block, ended;
static _Alignas(16) char shared[48 << 10], stacks[1024][STACK];
static void barrier(void) { swapcontext(&contexts[thread], &scheduler); }
static void run_thread(void) {
    running->function->run(running->given, thread, running->threads, block, shared, running->shared, barrier);
    ended++;
}
/* Each thread runs alone from barrier to barrier, in an order that alternates, so a missing one gives wrong numbers. */
static void run_block(unsigned threads) {
    memset(shared, 0xFF, running->shared);
    for (ended = thread = 0; thread < threads; thread++) {
        if (!*running->function->has_barriers) { run_thread(); continue; }
        getcontext(&contexts[thread]);
        contexts[thread].uc_stack = (stack_t){.ss_sp = stacks[thread], .ss_size = STACK};
        contexts[thread].uc_link = &scheduler;
        makecontext(&contexts[thread], run_thread, 0);
    }
    for (unsigned round = block; !ended; round++)
        for (unsigned i = 0; i < threads; i++) swapcontext(&scheduler, &contexts[thread = round % 2 ? i : threads - 1 - i]);
    if (ended != threads) abort(); /* some did not reach a barrier that others wait at */
}
static CUresult drain(void) {
    IN_CONTEXT;
    if (!queued) return 0;
    protect(PROT_READ | PROT_WRITE);
    for (running = queue; running < queue + queued; running++) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        if (running->event) *running->event = (struct CUevent_st){1e3 * now.tv_sec + 1e-6 * now.tv_nsec, 0};
        if (running->size) memcpy(running->target, running->source, running->size);
        for (block = 0; block < running->blocks; block++) run_block(running->threads);
    }
    protect(PROT_NONE);
    return queued = 0;
}
static CUresult enqueue(struct CUgraphNode_st work, CUstream stream) {
    IN_CONTEXT; NEED(stream, INVALID_HANDLE); NEED(queued < MOST, UNKNOWN);
    if (work.event) work.event->queued = 1;
    queue[queued++] = work;
    return 0;
}
static CUresult allocate(void **start, size_t size, int pinned) {
    IN_CONTEXT; NEED(size, INVALID_VALUE); NEED(pinned || size <= free_bytes, OUT_OF_MEMORY);
    size_t room = (size + PAGE - 1) / PAGE * PAGE;
    char *pages = mmap(0, room + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(pages, 0xFF, room);
    mprotect(pages + room * pinned, PAGE + room * !pinned, PROT_NONE);
    *start = pages + (room - size) / 16 * 16;
    blocks[block_count++] = (typeof(*blocks)){pages, *start, room, size, pinned};
    free_bytes -= size * !pinned, lent++;
    return 0;
}
static CUresult release(void *start, int pinned) {
    IN_CONTEXT; NEED(lies_in(start, 1, pinned), INVALID_VALUE);
    drain();
    int i = block_of(start, 1);
    munmap(blocks[i].pages, blocks[i].room + PAGE);
    free_bytes += blocks[i].size * !pinned, lent--;
    blocks[i] = blocks[--block_count];
    return 0;
}
static CUresult add_node(CUgraphNode *node, CUgraph graph, const CUgraphNode *before, size_t count) {
    NEED(count <= 1 && (!count || before[0]), INVALID_VALUE);
    graph->nodes[graph->count++] = *node = calloc(1, sizeof **node);
    (*node)->after = count ? before[0] : 0;
    return 0;
}

CUresult cuInit(unsigned flags) { NEED(gpus, NO_DEVICE); return 0; }
CUresult cuDriverGetVersion(int *result) { *result = version; return 0; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { *device = ordinal; return 0; }
CUresult cuDeviceGetName(char *name, int room, CUdevice device) { strncpy(name, "stand-in", room); return 0; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
    *value = which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? 132 : which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? major : 0;
    return 0;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { *context = (CUcontext)queue; return 0; }
CUresult cuCtxPushCurrent(CUcontext context) { NEED(context == (CUcontext)queue, INVALID_CONTEXT); depth++; return 0; }
CUresult cuCtxPopCurrent(CUcontext *context) { IN_CONTEXT; depth--; return 0; }
CUresult cuCtxSynchronize(void) { waits_for_all++; return drain(); }
CUresult cuStreamCreate(CUstream *stream, unsigned flags) { IN_CONTEXT; *stream = malloc(1); lent++; return 0; }
CUresult cuStreamDestroy(CUstream stream) { IN_CONTEXT; free(stream); lent--; return 0; }
CUresult cuStreamSynchronize(CUstream stream) { return drain(); }
CUresult cuMemAlloc(CUdeviceptr *start, size_t size) { return allocate((void **)start, size, 0); }
CUresult cuMemAllocHost(void **start, size_t size) { return allocate(start, size, 1); }
CUresult cuMemFree(CUdeviceptr start) { return release((void *)start, 0); }
CUresult cuMemFreeHost(void *start) { return release(start, 1); }
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute which, CUdeviceptr at) {
    NEED(which == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL && block_of((void *)at, 1) >= 0, INVALID_VALUE);
    return *(int *)value = 0;
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t size, CUstream stream) {
    NEED(!size || (lies_in((void *)target, size, 0) && lies_in(source, size, 1)), INVALID_VALUE);
    return enqueue((struct CUgraphNode_st){.target = (void *)target, .source = (void *)source, .size = size}, stream);
}
CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t size, CUstream stream) {
    NEED(!size || (lies_in(target, size, 1) && lies_in((void *)source, size, 0)), INVALID_VALUE);
    return enqueue((struct CUgraphNode_st){.target = target, .source = (void *)source, .size = size}, stream);
}
CUresult cuEventCreate(CUevent *event, unsigned flags) { IN_CONTEXT; *event = calloc(1, sizeof **event); lent++; return 0; }
CUresult cuEventDestroy(CUevent event) { IN_CONTEXT; free(event); lent--; return 0; }
CUresult cuEventRecord(CUevent event, CUstream stream) { return enqueue((struct CUgraphNode_st){.event = event}, stream); }
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) {
    NEED(!start->queued && !end->queued, NOT_READY); NEED(start->ms && end->ms, INVALID_HANDLE);
    *ms = end->ms - start->ms;
    return 0;
}
CUresult cuModuleLoadData(CUmodule *module, const void *path) {
    IN_CONTEXT; NEED(*module = dlopen(path, RTLD_NOW), INVALID_IMAGE);
    return 0;
}
CUresult cuModuleGetFunction(CUfunction *function, CUmodule m, const char *name) {
    *(*function = malloc(sizeof **function)) =
        (struct CUfunc_st){dlsym(m, "kernel"), dlsym(m, "sizes"), dlsym(m, "most_threads"), dlsym(m, "has_barriers")};
    return 0;
}
CUresult cuGraphCreate(CUgraph *graph, unsigned flags) { *graph = calloc(1, sizeof **graph); lent++; return 0; }
CUresult cuGraphDestroy(CUgraph graph) {
    while (graph->count) free(graph->nodes[--graph->count]);
    free(graph), lent--;
    return 0;
}
CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *before, size_t count, const CUDA_KERNEL_NODE_PARAMS *p) {
    IN_CONTEXT;
    NEED(p->func && !p->extra && p->gridDimX && p->gridDimY * p->gridDimZ * p->blockDimY * p->blockDimZ == 1, INVALID_VALUE);
    NEED(p->blockDimX && p->blockDimX <= *p->func->most_threads && p->sharedMemBytes <= sizeof shared, INVALID_VALUE);
    NEED(!add_node(node, graph, before, count), INVALID_VALUE);
    (*node)->function = p->func, (*node)->blocks = p->gridDimX, (*node)->threads = p->blockDimX, (*node)->shared = p->sharedMemBytes;
    for (int i = 0; p->func->sizes[i]; i++) memcpy(&(*node)->given[i], p->kernelParams[i], p->func->sizes[i]);
    return 0;
}
CUresult cuGraphAddEventRecordNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *before, size_t count, CUevent event) {
    NEED(event && !add_node(node, graph, before, count), INVALID_VALUE);
    (*node)->event = event;
    return 0;
}
CUresult cuGraphInstantiate(CUgraphExec *ready, CUgraph graph, unsigned long long flags) {
    IN_CONTEXT;
    *(*ready = malloc(sizeof **ready)) = (struct CUgraphExec_st){calloc(graph->count, sizeof *queue), 0};
    while ((*ready)->count < graph->count)
        for (int i = graph->count - 1; i >= 0; i--) {
            CUgraphNode node = graph->nodes[i];
            if (!node->ran && (!node->after || node->after->ran)) node->ran = 1, (*ready)->nodes[(*ready)->count++] = *node;
        }
    lent++;
    return 0;
}
CUresult cuGraphExecDestroy(CUgraphExec ready) { IN_CONTEXT; free(ready->nodes), free(ready), lent--; return 0; }
CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
    graph_launches++;
    for (int i = 0; i < ready->count; i++) NEED(!enqueue(ready->nodes[i], stream), INVALID_VALUE);
    return 0;
}

/* The header renames many functions to their latest versions, and the bindings ask for them by the names without. */
#define OFFER(name) if (!strcmp(wanted, #name)) *found = name;
CUresult cuGetProcAddress(const char *wanted, void **found, int since, cuuint64_t flags, CUdriverProcAddressQueryResult *status) {
    *found = 0;
    OFFER(cuInit) OFFER(cuDriverGetVersion) OFFER(cuDeviceGet) OFFER(cuDeviceGetName) OFFER(cuDeviceGetAttribute)
    OFFER(cuDevicePrimaryCtxRetain) OFFER(cuCtxPushCurrent) OFFER(cuCtxPopCurrent) OFFER(cuCtxSynchronize)
    OFFER(cuStreamCreate) OFFER(cuStreamDestroy) OFFER(cuStreamSynchronize) OFFER(cuPointerGetAttribute)
    OFFER(cuMemAlloc) OFFER(cuMemAllocHost) OFFER(cuMemFree) OFFER(cuMemFreeHost) OFFER(cuMemcpyHtoDAsync)
    OFFER(cuMemcpyDtoHAsync) OFFER(cuEventCreate) OFFER(cuEventDestroy) OFFER(cuEventRecord) OFFER(cuEventElapsedTime)
    OFFER(cuModuleLoadData) OFFER(cuModuleGetFunction) OFFER(cuGraphCreate) OFFER(cuGraphDestroy)
    OFFER(cuGraphAddKernelNode) OFFER(cuGraphAddEventRecordNode) OFFER(cuGraphExecDestroy) OFFER(cuGraphLaunch)
    if (!strcmp(wanted, "cuGraphInstantiateWithFlags")) *found = cuGraphInstantiate;
    return 0;
}
