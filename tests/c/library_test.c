/* Uses every call of the small model's library, rightly and wrongly. It runs in the export's folder. */
#include <fenv.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bdh_pool.h"

#define HOLDS(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))
#define GIVES(call, status) HOLDS((call) == BDH_##status)
#define COUNT 70

typedef struct {
    float of[BDH_VOCABULARY];
} logits;

static bdh_module module;
static int32_t tokens[COUNT];
static void *blocks[64];
static int block_count;

/* Of the exact size, so that a sanitizer sees a step past its end, and full of NaNs. */
static bdh_output memory(size_t bytes) {
    void **block = &blocks[__atomic_fetch_add(&block_count, 1, __ATOMIC_RELAXED)];
    HOLDS(!posix_memalign(block, BDH_ALIGNMENT, bytes));
    return (bdh_output){memset(*block, 0xFF, bytes), bytes};
}

static bdh_stream fresh(void) {
    bdh_stream stream;
    GIVES(bdh_stream_make(&stream, &module, memory(BDH_STATE_BYTES)), OK);
    return stream;
}

static logits fed(bdh_stream *stream, size_t first, size_t end, size_t piece) {
    logits found;
    GIVES(bdh_feed(stream, tokens + first, end - first, found.of, memory(bdh_work_bytes(piece))), OK);
    return found;
}

static int are_near(logits one, logits other, double margin) {
    for (size_t index = 0; index < BDH_VOCABULARY; index++) {
        if (!(fabs(one.of[index] - other.of[index]) <= margin)) return 0;
    }
    return 1;
}

static void *all_tokens(void *found) {
    bdh_stream stream = fresh();
    fed(&stream, 0, COUNT - 1, 512);
    *(logits *)found = fed(&stream, COUNT - 1, COUNT, 1);
    return NULL;
}

static void opening(void) {
    bdh_output weights = memory(BDH_WEIGHTS_BYTES);
    unsigned char *bytes = weights.data;
    bdh_stream stream;
    GIVES(bdh_open_file(&module, "absent", bytes, weights.bytes), ERROR_FILE);
    GIVES(bdh_open_file(&module, ".", bytes, weights.bytes), ERROR_FILE);
    GIVES(bdh_open_file(&module, "kernels.o", bytes, weights.bytes), ERROR_LENGTH);
    GIVES(bdh_open_file(&module, "weights.bin", bytes, weights.bytes - 1), ERROR_TOO_SMALL);
    GIVES(bdh_open_file(&module, "weights.bin", bytes + 4, weights.bytes), ERROR_ALIGNMENT);
    GIVES(bdh_open_file(&module, "weights.bin", bytes, weights.bytes), OK);
    for (size_t index = 0; index < weights.bytes; index++) {
        GIVES(bdh_open(&module, bytes, index), ERROR_LENGTH);
        bytes[index] ^= 1 << index % 8;
        GIVES(bdh_open(&module, bytes, weights.bytes), ERROR_DAMAGED);
        bytes[index] ^= 1 << index % 8;
    }
    GIVES(bdh_stream_make(&stream, &module, memory(BDH_STATE_BYTES)), ERROR_ARGUMENT);
    GIVES(bdh_open(&module, bytes, weights.bytes), OK);
}

static void streams(logits right) {
    bdh_stream stream = fresh(), fork;
    bdh_output work = memory(BDH_WORK_BYTES), state = memory(BDH_STATE_BYTES);
    const int32_t outside[] = {0, BDH_VOCABULARY};
    fed(&stream, 0, 9, 1);
    GIVES(bdh_feed(&stream, outside, 2, NULL, work), ERROR_TOKEN);
    GIVES(bdh_feed(&stream, tokens, 0, NULL, work), ERROR_TOKEN);
    GIVES(bdh_feed(&stream, tokens, 1, NULL, (bdh_output){work.data, work.bytes - 1}), ERROR_TOO_SMALL);
    GIVES(bdh_feed(&stream, tokens, 1, NULL, (bdh_output){stream.state, work.bytes}), ERROR_OVERLAP);
    GIVES(bdh_stream_fork(&fork, &stream, (bdh_output){stream.state, state.bytes}), ERROR_OVERLAP);
    GIVES(bdh_stream_fork(&fork, &stream, state), OK);
    HOLDS(bdh_stream_position(&fork) == 9 && are_near(fed(&fork, 9, COUNT, 20), right, 1e-3));

    bdh_output saved = memory(BDH_SAVED_BYTES);
    size_t bytes;
    GIVES(bdh_stream_save(&stream, saved.data, 100, &bytes), ERROR_TOO_SMALL);
    GIVES(bdh_stream_save(&stream, saved.data, saved.bytes, &bytes), OK);
    GIVES(bdh_stream_save_file(&stream, "absent/state"), ERROR_FILE);
    GIVES(bdh_stream_restore(&fork, saved.data, bytes, 1), ERROR_ROW);
    GIVES(bdh_stream_restore_file(&fork, "weights.bin", 0), ERROR_NOT_A_STREAM);
    for (size_t length = 0; length < bytes; length++)
        GIVES(bdh_stream_restore(&fork, saved.data, length, 0), ERROR_NOT_A_STREAM);
    ((char *)saved.data)[bytes - 1] ^= 1;
    GIVES(bdh_stream_restore(&fork, saved.data, bytes, 0), ERROR_DAMAGED);
    ((char *)saved.data)[bytes - 1] ^= 1;
    HOLDS(bdh_stream_position(&fork) == COUNT);
    GIVES(bdh_stream_restore(&fork, saved.data, bytes, 0), OK);
    HOLDS(are_near(fed(&fork, 9, COUNT, 1), right, 1e-3));
    bdh_stream_reset(&stream);
    fed(&stream, 0, COUNT - 1, 512);
    HOLDS(are_near(fed(&stream, COUNT - 1, COUNT, 1), right, 0));
}

static void sampling_and_text(logits right) {
    bdh_output work = memory(BDH_WORK_BYTES);
    bdh_sampler sampler;
    int32_t ids[3];
    size_t count;
    bdh_sampler_make(&sampler, 0);
    for (sampler.top_k = 0; sampler.top_k < BDH_VOCABULARY + 2; sampler.top_k++, sampler.top_p *= 0.9) {
        GIVES(bdh_sample(&sampler, right.of, work, ids), OK);
        HOLDS(*ids >= 0 && *ids < BDH_VOCABULARY);
    }
    right.of[1] = INFINITY;
    GIVES(bdh_sample(&sampler, right.of, work, ids), ERROR_NOT_FINITE);
    sampler.min_p = NAN;
    GIVES(bdh_sample(&sampler, right.of, work, ids), ERROR_SAMPLER);
    GIVES(bdh_encode(&module, "abcd", 4, ids, 3, &count), ERROR_TOO_SMALL);
    GIVES(bdh_encode(&module, "az", 2, ids, 3, &count), ERROR_CHARACTER);
    GIVES(bdh_encode(&module, "a\xE2\x82", 3, ids, 3, &count), ERROR_NOT_UTF8);
    GIVES(bdh_encode(&module, "\xEF\xBB\xBFka", 5, ids, 3, &count), OK);
    HOLDS(count == 2 && ids[1] == 0 && *bdh_decode(&module, ids[0], &count) == 'k' && count == 1);
    HOLDS(bdh_decode(&module, BDH_VOCABULARY, &count) && count == 0);
}

int main(void) {
    logits right, others[2];
    for (int index = 0; index < COUNT; index++) tokens[index] = index * index % BDH_VOCABULARY;
    opening();
    all_tokens(&right);
    streams(right);
    sampling_and_text(right);

    /* The caller's rounding changes no result, and is still there afterwards, as are its subnormals. */
    volatile float least = 1e-38f;
    fesetround(FE_UPWARD);
    all_tokens(others);
    HOLDS(fegetround() == FE_UPWARD && least / 4 > 0 && are_near(others[0], right, 0));
    fesetround(FE_TONEAREST);

    bdh_pool pool;
    pthread_t second;
    GIVES(bdh_pool_start(&pool, 0), ERROR_THREADS);
    GIVES(bdh_pool_start(&pool, 3), OK);
    bdh_use_threads(&module, bdh_pool_run, &pool);
    HOLDS(!pthread_create(&second, NULL, all_tokens, others + 1));
    all_tokens(others);
    pthread_join(second, NULL);
    bdh_pool_stop(&pool);
    HOLDS(are_near(others[0], right, 0) && are_near(others[1], right, 0));

    for (int status = BDH_OK; status <= BDH_ERROR_SELF_TEST; status++) HOLDS(strlen(bdh_message(status)) > 7);
    while (block_count) free(blocks[--block_count]);
    return puts("all held") < 0;
}
