// A small pool of threads for loops that last microseconds.
#pragma once

typedef struct Pool Pool;

// Does the items of a loop from `first` up to `end`.
typedef void Task(void *context, int first, int end);

Pool *new_pool(void);
void free_pool(Pool *pool);

// Sets how many threads share the loops that follow. The calling thread is one of them.
void set_thread_count(Pool *pool, int threads);

// Runs `task` over `count` items. `grain` is the fewest items that are worth handing to another thread.
// With no pool, the calling thread does them all.
void parallel_for(Pool *pool, int count, int grain, Task *task, void *context);
