/* Runs what `dragon-iree export` compiled. The caller supplies all memory, and there is no global state.
 *
 * All memory must be aligned to BDH_ALIGNMENT. A call that fails has changed nothing of a stream.
 * Threads may share a module, each with its own streams, scratch and work memory. */
#ifndef BDH_H
#define BDH_H

#include <stddef.h>
#include <stdint.h>

#include "bdh_sizes.h"

#ifdef __cplusplus
extern "C" {
#endif

#define BDH_ALIGNMENT 64

typedef enum {
    BDH_OK = 0,
    BDH_ERROR_ARGUMENT,
    BDH_ERROR_CPU,
    BDH_ERROR_KERNELS,
    BDH_ERROR_ALIGNMENT,
    BDH_ERROR_TOO_SMALL,
    BDH_ERROR_OVERLAP,
    BDH_ERROR_SIZES,
    BDH_ERROR_FILE,
    BDH_ERROR_LENGTH,
    BDH_ERROR_DAMAGED,
    BDH_ERROR_NOT_A_STREAM,
    BDH_ERROR_NEWER_FORMAT,
    BDH_ERROR_OTHER_MODEL,
    BDH_ERROR_ROW,
    BDH_ERROR_TOKEN,
    BDH_ERROR_PAST_THE_END,
    BDH_ERROR_SAMPLER,
    BDH_ERROR_NOT_FINITE,
    BDH_ERROR_NEEDS_IDS,
    BDH_ERROR_NOT_UTF8,
    BDH_ERROR_CHARACTER,
    BDH_ERROR_THREADS,
    BDH_ERROR_SELF_TEST
} bdh_status;

/* One line that names the cause. */
const char *bdh_message(bdh_status status);

/* ---- The module ---- */

typedef void bdh_task(void *work, uint32_t index);
/* Calls task(work, index) once for each index below count, on any threads, and returns when all have ended.
 * Each of those threads needs BDH_STACK_BYTES of stack. bdh_pool.h has one such function. */
typedef void bdh_parallel(void *pool, bdh_task *task, void *work, uint32_t count);

/* Its fields are private. */
typedef struct {
    const unsigned char *weights;
    bdh_parallel *parallel;
    void *pool;
    int (*kernels[BDH_KERNELS])(const void *, const void *, const void *);
} bdh_module;

/* `weights` holds weights.bin. It may be read-only, and must outlive the module. Nothing needs closing. */
bdh_status bdh_open(bdh_module *module, const void *weights, size_t bytes);
/* Reads weights.bin into `memory`, of at least BDH_WEIGHTS_BYTES. After BDH_ERROR_FILE, errno says why. */
bdh_status bdh_open_file(bdh_module *module, const char *path, void *memory, size_t bytes);
/* Without this, or with NULL, all work is on the calling thread. */
void bdh_use_threads(bdh_module *module, bdh_parallel *parallel, void *pool);

/* ---- Entry points. bdh_entries.h lists them, with a function for each. ---- */

/* Dense and row-major. An input's data is only read. */
typedef struct {
    const void *data;
    size_t bytes;
} bdh_input;

typedef struct {
    void *data;
    size_t bytes;
} bdh_output;

/* Both give SIZE_MAX for what does not exist or is too large. Tensors count inputs, and then results. */
size_t bdh_tensor_bytes(int entry, size_t tensor, size_t batch, size_t time);
size_t bdh_scratch_bytes(int entry, size_t batch, size_t time);

/* No result or scratch may overlap anything, but for a result that bdh_entries.h marks as in place. */
bdh_status bdh_call(const bdh_module *module, int entry, size_t batch, size_t time, const bdh_input *inputs,
                    const bdh_output *results, bdh_output scratch);

/* Gets each result's relative error, and the most that it may be. */
typedef void bdh_report(void *context, const char *entry, const char *result, double error, double limit);
/* Runs the test vectors in `checks`, which holds checks.bin, in BDH_SELF_TEST_BYTES of `memory`. */
bdh_status bdh_self_test(const bdh_module *module, const void *checks, size_t bytes, bdh_output memory,
                         bdh_report *report, void *context);

#if BDH_IS_MODEL

/* ---- Streams: what the model remembers of one row of tokens ---- */

/* Its fields are private. */
typedef struct {
    const bdh_module *module;
    unsigned char *state;
} bdh_stream;

/* Each takes BDH_STATE_BYTES of `memory`. */
bdh_status bdh_stream_make(bdh_stream *stream, const bdh_module *module, bdh_output memory);
bdh_status bdh_stream_fork(bdh_stream *fork, const bdh_stream *stream, bdh_output memory);
void bdh_stream_reset(bdh_stream *stream);
/* How many tokens it has had. Past BDH_CONTEXT, if that is not 0, the model degrades. */
int32_t bdh_stream_position(const bdh_stream *stream);

/* These are the files of Python's Stream.save. One takes at most BDH_SAVED_BYTES. */
bdh_status bdh_stream_save(const bdh_stream *stream, void *saved, size_t capacity, size_t *bytes);
/* A failure leaves an earlier file whole. */
bdh_status bdh_stream_save_file(const bdh_stream *stream, const char *path);
/* `row` is 0, unless Python saved a batch. A file that fails after it was checked leaves the stream reset. */
bdh_status bdh_stream_restore(bdh_stream *stream, const void *saved, size_t bytes, size_t row);
bdh_status bdh_stream_restore_file(bdh_stream *stream, const char *path, size_t row);

/* The work memory with which bdh_feed takes up to `piece` tokens at a time. For 1 it is BDH_WORK_BYTES.
 * It holds nothing between calls. With 512, the logits are Python's bit for bit. */
size_t bdh_work_bytes(size_t piece);
/* `logits`, unless it is NULL, gets the BDH_VOCABULARY logits of the token after the last. */
bdh_status bdh_feed(bdh_stream *stream, const int32_t *tokens, size_t count, float *logits, bdh_output work);

/* ---- Sampling ---- */

/* The temperature applies first, and then the others in order. */
typedef struct {
    double temperature; /* 0 takes the likeliest token. */
    size_t top_k;       /* Keeps so many of the likeliest. 0 keeps all. */
    double top_p;       /* Keeps the fewest of those that have this share between them. */
    double min_p;       /* Keeps those that are at least this share as likely as the best. */
    uint32_t state[4], increment[4];
} bdh_sampler;

/* At temperature 1, keeping every token. It draws the numbers that Python does with that seed. */
void bdh_sampler_make(bdh_sampler *sampler, uint64_t seed);
bdh_status bdh_sample(bdh_sampler *sampler, const float *logits, bdh_output work, int32_t *token);

/* ---- Text ---- */

/* For a model of bytes or of characters. `tokens` needs room for at most one for each byte. */
bdh_status bdh_encode(const bdh_module *module, const char *text, size_t bytes, int32_t *tokens,
                      size_t capacity, size_t *count);
/* A token's UTF-8, with no NUL at its end. It may be empty, or a part of a character. */
const char *bdh_decode(const bdh_module *module, int32_t token, size_t *bytes);
/* The length of the UTF-8 character that starts `text`, or 0 if none can start so. `text` has at least one
 * byte. `valid` gets how many of them belong together: fewer than that length if it is broken or cut short.
 */
size_t bdh_character(const char *text, size_t bytes, size_t *valid);

#endif

#include "bdh_entries.h"

#ifdef __cplusplus
}
#endif
#endif
