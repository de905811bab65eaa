/* A pool of POSIX threads: bdh_use_threads(&module, bdh_pool_run, &pool). Calls from several threads take
 * turns. */
#ifndef BDH_POOL_H
#define BDH_POOL_H

#include <pthread.h>

#include "bdh.h"

#ifdef __cplusplus
extern "C" {
#endif

#define BDH_MOST_THREADS 256

/* Its fields are private. It must not move while it runs. */
typedef struct {
    pthread_t workers[BDH_MOST_THREADS - 1];
    pthread_mutex_t turn, lock;
    pthread_cond_t wake;
    bdh_task *task;
    void *work;
    uint32_t started, count, waiting, unfinished, is_stopping;
} bdh_pool;

/* `threads` counts the caller's own, which works too. */
bdh_status bdh_pool_start(bdh_pool *pool, uint32_t threads);
void bdh_pool_run(void *pool, bdh_task *task, void *work, uint32_t count);
void bdh_pool_stop(bdh_pool *pool);

#ifdef __cplusplus
}
#endif
#endif
