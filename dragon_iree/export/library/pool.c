/* A token is a dozen short launches, so a worker polls for a while before it sleeps. */
#define _POSIX_C_SOURCE 200809L

#include <sched.h>
#include <stdbool.h>

#include "bdh_pool.h"

#define POLLS 2000
#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)

/* Whoever has taken a task may read the launch's fields: they cannot change until that task has ended. */
static bool run_one(bdh_pool *pool) {
    uint32_t left = LOAD(pool->waiting);
    while (left && !__atomic_compare_exchange_n(&pool->waiting, &left, left - 1, true, __ATOMIC_ACQUIRE,
                                                __ATOMIC_RELAXED)) {
    }
    if (!left) return false;
    pool->task(pool->work, pool->count - left);
    __atomic_sub_fetch(&pool->unfinished, 1, __ATOMIC_RELEASE);
    return true;
}

static void *serve(void *given) {
    bdh_pool *pool = given;
    for (int idle = 0; !LOAD(pool->is_stopping);) {
        if (run_one(pool)) {
            idle = 0;
        } else if (++idle < POLLS) {
            sched_yield();
        } else {
            pthread_mutex_lock(&pool->lock);
            while (!LOAD(pool->waiting) && !LOAD(pool->is_stopping))
                pthread_cond_wait(&pool->wake, &pool->lock);
            pthread_mutex_unlock(&pool->lock);
            idle = 0;
        }
    }
    return NULL;
}

static void announce(bdh_pool *pool, uint32_t *field, uint32_t value) {
    pthread_mutex_lock(&pool->lock);
    STORE(*field, value);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

bdh_status bdh_pool_start(bdh_pool *pool, uint32_t threads) {
    pthread_attr_t attributes;
    if (!pool) return BDH_ERROR_ARGUMENT;
    if (threads < 1 || threads > BDH_MOST_THREADS || pthread_attr_init(&attributes)) return BDH_ERROR_THREADS;
    *pool = (bdh_pool){.turn = PTHREAD_MUTEX_INITIALIZER,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .wake = PTHREAD_COND_INITIALIZER};
    /* Some systems give a thread less than the kernels need. */
    bool is_running = !pthread_attr_setstacksize(&attributes, (size_t)1 << 21);
    while (is_running && pool->started + 1 < threads) {
        is_running = !pthread_create(&pool->workers[pool->started], &attributes, serve, pool);
        pool->started += is_running;
    }
    pthread_attr_destroy(&attributes);
    if (!is_running) bdh_pool_stop(pool);
    return is_running ? BDH_OK : BDH_ERROR_THREADS;
}

void bdh_pool_run(void *pool, bdh_task *task, void *work, uint32_t count) {
    bdh_pool *own = pool;
    pthread_mutex_lock(&own->turn);
    own->task = task;
    own->work = work;
    own->count = count;
    STORE(own->unfinished, count);
    announce(own, &own->waiting, count);
    while (LOAD(own->unfinished)) {
        if (!run_one(own)) sched_yield();
    }
    pthread_mutex_unlock(&own->turn);
}

void bdh_pool_stop(bdh_pool *pool) {
    announce(pool, &pool->is_stopping, 1);
    while (pool->started) pthread_join(pool->workers[--pool->started], NULL);
}
