/* For libFuzzer: gives each input to all that the library parses. It runs in the export's folder. */
#include <stdlib.h>
#include <string.h>

#include "bdh.h"

#define ALIGNED __attribute__((aligned(BDH_ALIGNMENT)))
static unsigned char weights[BDH_WEIGHTS_BYTES] ALIGNED, state[BDH_STATE_BYTES] ALIGNED,
    before[BDH_STATE_BYTES];
static bdh_module module;
static bdh_stream stream;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    if (!stream.state && (bdh_open_file(&module, "weights.bin", weights, sizeof weights) ||
                          bdh_stream_make(&stream, &module, (bdh_output){state, sizeof state})))
        abort();
    memcpy(before, state, sizeof state);
    const bdh_status status = bdh_stream_restore(&stream, data, bytes, bytes / 8 % 2);
    if (status ? memcmp(before, state, sizeof state) != 0 : bdh_stream_position(&stream) < 0) abort();

    bdh_module other;
    void *copy;
    if (posix_memalign(&copy, BDH_ALIGNMENT, bytes + !bytes)) abort();
    if (!bdh_open(&other, memcpy(copy, data, bytes), bytes) && memcmp(copy, weights, sizeof weights) != 0)
        abort();
    free(copy);

    int32_t tokens[16];
    size_t count;
    bdh_encode(&module, (const char *)data, bytes, tokens, 16, &count);
    return 0;
}
