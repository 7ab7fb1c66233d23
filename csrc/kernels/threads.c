// Each thread starts with the same share of every loop, so that its weights stay in its cache. When it has
// finished, it takes chunks from the others' shares. So a loop never waits for a thread that is asleep or
// without a core, unless that thread is in the middle of a chunk. If that keeps happening, the machine is
// busy, and the caller is faster on its own for a while.

#include "threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "simd.h"

enum {
    MAX_THREADS = 256,
    CHUNKS_PER_THREAD = 4,
    SPINS = 8000,  // before a waiting thread gives up its core: about half a millisecond
    STACK_BYTES = 8 << 20,
    // In microseconds. After two stalls within STALL_WINDOW, the caller works alone for TIME_ALONE.
    SHORTEST_STALL = 1000,
    STALL_WINDOW = 20000,
    TIME_ALONE = 200000,
};

typedef struct {
    _Alignas(64) atomic_int next;  // the first item of this thread's share that nobody has taken
    int end;
    atomic_uint wakes;  // how often this thread has been called to a loop
    atomic_bool asleep;
    pthread_cond_t called;
    pthread_t id;
    Pool *pool;
} Thread;

struct Pool {
    Thread threads[MAX_THREADS];  // the first stands for the caller
    int started, usable;
    pid_t process;
    pthread_mutex_t lock;
    atomic_bool closing;
    int64_t last_stall, alone_until;

    // The current loop. Other threads may read it only while it is open.
    _Alignas(64) atomic_bool open;
    atomic_int helping;
    Task *task;
    void *context;
    int sharing, chunk;
};

static void pause_briefly(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static int64_t microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

static void run_chunks(Pool *pool, int own) {
    for (int turn = 0; turn < pool->sharing; turn++) {
        Thread *owner = &pool->threads[(own + turn) % pool->sharing];
        while (atomic_load_explicit(&owner->next, memory_order_relaxed) < owner->end) {
            int first = atomic_fetch_add(&owner->next, pool->chunk);
            if (first < owner->end)
                pool->task(pool->context, first, min_int(first + pool->chunk, owner->end));
        }
    }
}

static void wait_to_be_woken(Thread *thread, unsigned seen_wakes) {
    for (int spin = 0; spin < SPINS; spin++) {
        if (thread->wakes != seen_wakes) return;
        pause_briefly();
    }
    pthread_mutex_lock(&thread->pool->lock);
    thread->asleep = true;
    while (thread->wakes == seen_wakes) pthread_cond_wait(&thread->called, &thread->pool->lock);
    thread->asleep = false;
    pthread_mutex_unlock(&thread->pool->lock);
}

static void wake(Thread *thread) {
    thread->wakes++;
    if (!thread->asleep) return;
    pthread_mutex_lock(&thread->pool->lock);
    pthread_cond_signal(&thread->called);
    pthread_mutex_unlock(&thread->pool->lock);
}

static void *help(void *argument) {
    Thread *thread = argument;
    Pool *pool = thread->pool;
    int own = thread - pool->threads;
    for (unsigned seen_wakes = 0;;) {
        wait_to_be_woken(thread, seen_wakes);
        seen_wakes = thread->wakes;
        if (pool->closing) return NULL;
        pool->helping++;
        if (pool->open && own < pool->sharing) run_chunks(pool, own);
        pool->helping--;
    }
}

static void reset(Pool *pool) {
    memset(pool, 0, sizeof(Pool));
    pthread_mutex_init(&pool->lock, NULL);
    pool->process = getpid();
    pool->started = pool->usable = 1;
}

static bool start_thread(Pool *pool) {
    Thread *thread = &pool->threads[pool->started];
    thread->pool = pool;
    pthread_cond_init(&thread->called, NULL);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);

    // The new thread inherits a mask of all signals, so that they reach the program's own threads.
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    bool started = pthread_create(&thread->id, &attributes, help, thread) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    if (started) pool->started++;
    return started;
}

Pool *new_pool(void) {
    Pool *pool = allocate(sizeof(Pool));
    if (pool) reset(pool);
    return pool;
}

void free_pool(Pool *pool) {
    if (pool && pool->process == getpid()) {
        pool->closing = true;
        for (int i = 1; i < pool->started; i++) wake(&pool->threads[i]);
        for (int i = 1; i < pool->started; i++) pthread_join(pool->threads[i].id, NULL);
    }
    free(pool);
}

void set_thread_count(Pool *pool, int threads) {
    if (pool->process != getpid()) reset(pool);  // a fork has none of its parent's threads
    while (pool->started < min_int(threads, MAX_THREADS))
        if (!start_thread(pool)) break;
    pool->usable = min_int(threads, pool->started);
}

// A wait that is long, and longer than the caller's own work since `start`, is a stall: a helper lost its
// core.
static void wait_for_helpers(Pool *pool, int64_t start) {
    if (!pool->helping) return;
    int64_t waiting_since = microseconds();
    for (int spin = 0; pool->helping; spin++) {
        if (spin < SPINS)
            pause_briefly();
        else
            sched_yield();
    }
    int64_t now = microseconds();
    int64_t waited = now - waiting_since;
    if (waited < SHORTEST_STALL || waited < waiting_since - start) return;
    if (now - pool->last_stall < STALL_WINDOW) pool->alone_until = now + TIME_ALONE;
    pool->last_stall = now;
}

void parallel_for(Pool *pool, int count, int grain, Task *task, void *context) {
    int sharing = pool ? min_int(pool->usable, count / grain) : 1;
    int64_t start = sharing > 1 ? microseconds() : 0;
    if (sharing <= 1 || start < pool->alone_until) {
        task(context, 0, count);
        return;
    }
    pool->task = task;
    pool->context = context;
    pool->sharing = sharing;
    pool->chunk = max_int(grain, count / (sharing * CHUNKS_PER_THREAD));
    for (int i = 0; i < sharing; i++) {
        atomic_store_explicit(&pool->threads[i].next, (int64_t)count * i / sharing, memory_order_relaxed);
        pool->threads[i].end = (int64_t)count * (i + 1) / sharing;
    }
    pool->open = true;
    for (int i = 1; i < sharing; i++) wake(&pool->threads[i]);
    run_chunks(pool, 0);
    pool->open = false;
    wait_for_helpers(pool, start);
}
