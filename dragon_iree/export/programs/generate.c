/* Prints a prompt, and the text that the model writes after it. */
#define _POSIX_C_SOURCE 200809L

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "program.h"

#if BDH_IS_MODEL

/* Text on its way out. It holds back a part of a character, and what may be the start of a stop string. */
typedef struct {
    const char *const *stops;
    size_t stop_count;
    char part[4], *held;
    size_t part_bytes, held_bytes;
    bool has_stopped;
} printer;

static void print_held(printer *out, size_t bytes) {
    if (fwrite(out->held, 1, bytes, stdout) != bytes) fail("cannot write the output: %s", strerror(errno));
    memmove(out->held, out->held + bytes, out->held_bytes -= bytes);
}

/* Prints up to the first stop string, or up to the first place where one may have begun. */
static void pass_on(printer *out, bool is_last) {
    size_t cut = out->held_bytes;
    for (size_t place = out->held_bytes; place--;) {
        for (size_t index = 0; index < out->stop_count; index++) {
            const size_t length = strlen(out->stops[index]), left = out->held_bytes - place;
            if (memcmp(out->held + place, out->stops[index], length < left ? length : left) != 0) continue;
            if (length <= left) out->has_stopped = true;
            if (length <= left || !(is_last || out->has_stopped)) cut = place;
        }
    }
    print_held(out, cut);
    if (fflush(stdout)) fail("cannot write the output: %s", strerror(errno));
}

/* Bytes that are no UTF-8 become U+FFFD. */
static void print(printer *out, const char *text, size_t bytes, bool is_last) {
    char *larger = realloc(out->held, out->held_bytes + 3 * (bytes + sizeof out->part));
    if (!larger) fail("there is no memory left");
    out->held = larger;
    for (size_t done = 0; done < bytes || out->part_bytes;) {
        while (done < bytes && out->part_bytes < sizeof out->part)
            out->part[out->part_bytes++] = text[done++];
        size_t valid, whole = bdh_character(out->part, out->part_bytes, &valid);
        if (valid < whole && valid == out->part_bytes && !is_last) break;
        const size_t length = valid == whole ? whole : 3;
        memcpy(out->held + out->held_bytes, valid == whole ? out->part : "\xEF\xBF\xBD", length);
        out->held_bytes += length;
        memmove(out->part, out->part + valid, out->part_bytes -= valid);
    }
    pass_on(out, is_last);
}

static size_t parse_ids(const char *text, int32_t *tokens) {
    for (size_t count = 0;; text++) {
        char *end;
        const long id = strtol(text, &end, 10);
        if (end == text || (*end && *end != ',') || id < 0 || id >= BDH_VOCABULARY)
            fail("--ids: needs ids from 0 to %d, with commas between", BDH_VOCABULARY - 1);
        tokens[count++] = (int32_t)id;
        if (!*end) return count;
        text = end;
    }
}

/* Prints the prompt, and gives the count of its tokens. `tokens` gets `room` for so many more. */
static size_t start(const bdh_module *module, const options *given, size_t room, int32_t **tokens,
                    printer *out) {
    const char *text = given->ids ? given->ids : given->prompt;
    if (given->ids && given->prompt) fail("--ids: does not go with --prompt");
    if (!text && isatty(STDIN_FILENO)) fail("prompt: is missing; pass --prompt, or pipe the text in");
    const bdh_output piped = text ? (bdh_output){NULL, 0} : read_all(stdin, "standard input");
    size_t bytes = text ? strlen(text) : piped.bytes, count = 0;
    text = text ? text : piped.data;
    *tokens = allocate((bytes + room) * sizeof **tokens).data;
    if (given->ids) count = parse_ids(text, *tokens);
    else check(bdh_encode(module, text, bytes, *tokens, bytes, &count), "prompt");
    if (!count) fail("prompt: needs at least one token");
    if (BDH_WINDOW && given->max_tokens && !given->window &&
        count + given->max_tokens - 1 > (size_t)BDH_WINDOW)
        fail("the text would pass the model's attention window of %d; use fewer tokens, or --window",
             BDH_WINDOW);

    if (!given->ids) print(out, text, bytes, !given->max_tokens);
    for (size_t index = 0; index < count && given->ids; index++) {
        text = bdh_decode(module, (*tokens)[index], &bytes);
        print(out, text, bytes, !given->max_tokens && index + 1 == count);
    }
    free(piped.data);
    return count;
}

void generate(const bdh_module *module, const options *given) {
    const size_t trained = BDH_CONTEXT, window = BDH_WINDOW;
    const size_t context = window && (!trained || window < trained) ? window : trained;
    if (given->window && !context)
        fail("--window: the export does not record its context; export it with --context");
    if (!BDH_HAS_TEXT)
        fail("this model has no tokenizer; export it with --tokenizer, or call the library with ids");
    for (size_t index = 0; index < given->stop_count; index++) {
        if (!*given->stops[index]) fail("--stop: has an empty string");
    }
    /* The tokens since the stream last started. Only --window needs those that it has read. */
    int32_t *tokens;
    printer out = {0};
    size_t count = start(module, given, given->window ? context + 1 : 1, &tokens, &out), fed = 0, made = 0;
    out.stops = given->stops;
    out.stop_count = given->stop_count;

    bdh_stream stream;
    bdh_sampler sampler;
    bdh_output state = allocate(BDH_STATE_BYTES), work = allocate(bdh_work_bytes(given->piece));
    float *logits = allocate(BDH_VOCABULARY * sizeof *logits).data;
    double began = seconds(), first = began;
    check(bdh_stream_make(&stream, module, state), "the stream");
    bdh_sampler_make(&sampler, given->seed);
    sampler.temperature = given->temperature;
    sampler.top_k = given->top_k;
    sampler.top_p = given->top_p;
    sampler.min_p = given->min_p;

    for (bool has_ended = !given->max_tokens, has_warned = !trained; !has_ended && !out.has_stopped;) {
        if (given->window && count > context) {
            memmove(tokens, tokens + count - context / 2, context / 2 * sizeof *tokens);
            bdh_stream_reset(&stream);
            count = context / 2, fed = 0;
        }
        check(bdh_feed(&stream, tokens + fed, count - fed, logits, work), "the text");
        fed = count = given->window ? count : 0;
        if (!has_warned && (size_t)bdh_stream_position(&stream) > trained) {
            has_warned = true;
            (void)fprintf(stderr,
                          "the text is past the %zu tokens that the model was trained on, and will degrade; "
                          "generate with --window\n",
                          trained);
        }

        size_t bytes;
        check(bdh_sample(&sampler, logits, work, &tokens[count]), "sampling");
        const int32_t token = tokens[count++];
        const char *text = bdh_decode(module, token == BDH_END ? -1 : token, &bytes);
        has_ended = ++made == given->max_tokens || token == BDH_END;
        print(&out, text, bytes, has_ended);
        if (made == 1) first = seconds();
    }
    if (made) (void)fprintf(stderr, "\nthe prompt took %.3f s", first - began);
    if (made > 1)
        (void)fprintf(stderr, ", then %.1f tokens per second", (double)(made - 1) / (seconds() - first));
    if (made) (void)fputs(" on cpu\n", stderr);
    free(tokens);
    free(logits);
    free(state.data);
    free(work.data);
    free(out.held);
}

#else

void generate(const bdh_module *module, const options *given) {
    (void)module, (void)given;
    fail("this export holds no model, so it takes only --self-test");
}

#endif
