/* A model on a board with no libc: its weights lie in read-only memory, and all else is static.
 * The board's start-up code turns on the FPU, calls board_main, and supplies board_write. */
#include "bdh.h"

void board_write(const char *text, size_t bytes);
int board_main(const char *prompt, size_t prompt_bytes, size_t max_tokens);

__asm__(".section .rodata.weights, \"a\"\n.balign 64\nweights:\n.incbin \"weights.bin\"\n.previous");
extern const unsigned char weights[] __attribute__((visibility("hidden")));

static unsigned char state[BDH_STATE_BYTES] __attribute__((aligned(BDH_ALIGNMENT)));
static unsigned char work_memory[BDH_WORK_BYTES] __attribute__((aligned(BDH_ALIGNMENT)));
static float logits[BDH_VOCABULARY];
static int32_t tokens[256];

/* Writes the prompt and the likeliest text after it, or else what went wrong. */
int board_main(const char *prompt, size_t prompt_bytes, size_t max_tokens) {
    const bdh_output work = {work_memory, sizeof work_memory};
    bdh_module module;
    bdh_stream stream;
    bdh_sampler sampler;
    size_t count = 0, bytes = 0;
    bdh_sampler_make(&sampler, 0);
    sampler.temperature = 0;

    bdh_status status = bdh_open(&module, weights, BDH_WEIGHTS_BYTES);
    if (!status) status = bdh_stream_make(&stream, &module, (bdh_output){state, sizeof state});
    if (!status)
        status = bdh_encode(&module, prompt, prompt_bytes, tokens, sizeof tokens / sizeof *tokens, &count);
    if (!status) board_write(prompt, prompt_bytes);
    for (; max_tokens && !status; max_tokens--, count = 1) {
        status = bdh_feed(&stream, tokens, count, logits, work);
        if (!status) status = bdh_sample(&sampler, logits, work, tokens);
        if (status || *tokens == BDH_END) break;
        const char *text = bdh_decode(&module, *tokens, &bytes);
        board_write(text, bytes);
    }
    for (const char *letter = bdh_message(status); status && *letter; letter++) board_write(letter, 1);
    return (int)status;
}
