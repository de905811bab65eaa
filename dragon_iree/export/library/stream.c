/* Streams, and feeding them through the entry points `decode` and `prefill_last`. */
#include "internal.h"

#if BDH_IS_MODEL

/* As in Python: so few tokens are faster one at a time, and no piece is longer than this. */
#define FEW 4
#define LONGEST_PIECE 512

bdh_status bdh_stream_make(bdh_stream *stream, const bdh_module *module, bdh_output memory) {
    if (!stream || !module || !module->kernels[0]) return BDH_ERROR_ARGUMENT;
    bdh_status status = bdh_check_memory(memory.data, memory.bytes, BDH_STATE_BYTES);
    if (status) return status;
    *stream = (bdh_stream){module, memory.data};
    bdh_stream_reset(stream);
    return BDH_OK;
}

bdh_status bdh_stream_fork(bdh_stream *fork, const bdh_stream *stream, bdh_output memory) {
    if (!fork || !bdh_is_made(stream)) return BDH_ERROR_ARGUMENT;
    bdh_status status = bdh_check_memory(memory.data, memory.bytes, BDH_STATE_BYTES);
    if (status) return status;
    if (bdh_overlap(memory.data, BDH_STATE_BYTES, stream->state, BDH_STATE_BYTES)) return BDH_ERROR_OVERLAP;
    BDH_COPY(memory.data, stream->state, BDH_STATE_BYTES);
    *fork = (bdh_stream){stream->module, memory.data};
    return BDH_OK;
}

void bdh_stream_reset(bdh_stream *stream) {
    const float one = 1;
    BDH_SET(stream->state, 0, BDH_STATE_BYTES);
    for (size_t head = 0; head < BDH_HEADS; head++) BDH_COPY(bdh_rho(stream, BDH_LAYERS) + 4 * head, &one, 4);
}

int32_t bdh_stream_position(const bdh_stream *stream) { return (int32_t)bdh_word(stream->state, 0); }

static int entry_for(size_t time) { return time == 1 ? bdh_entry_decode : bdh_entry_prefill_last; }

static size_t plus(size_t total, size_t bytes) {
    return __builtin_add_overflow(total, bdh_aligned(bytes), &total) ? SIZE_MAX : total;
}

/* Work memory holds the tokens, the results that are not in place, and the scratch. */
static size_t work_for(size_t time) {
    const int entry = entry_for(time);
    const bdh_entry *about = &bdh_entries[entry];
    size_t total = plus(0, bdh_tensor_bytes(entry, 0, 1, time));
    for (size_t index = about->inputs; index < about->inputs + about->results; index++) {
        if (!about->tensors[index].in_place) total = plus(total, bdh_tensor_bytes(entry, index, 1, time));
    }
    return plus(total, bdh_scratch_bytes(entry, 1, time));
}

size_t bdh_work_bytes(size_t piece) {
    size_t bytes = piece > FEW ? work_for(piece < LONGEST_PIECE ? piece : LONGEST_PIECE) : 0;
    return bytes > BDH_WORK_BYTES ? bytes : BDH_WORK_BYTES;
}

static bdh_status advance(bdh_stream *stream, const int32_t *tokens, size_t time, float *logits,
                          bdh_output work) {
    const int entry = entry_for(time);
    const bdh_entry *about = &bdh_entries[entry];
    const bdh_tensor *tensors = about->tensors + about->inputs;
    bdh_input inputs[BDH_MOST_TENSORS];
    bdh_output results[BDH_MOST_TENSORS];
    /* The inputs are the tokens, the position, each rho, and any scale, which follows the last rho. */
    inputs[0] = (bdh_input){BDH_COPY(bdh_take(&work, 4 * time).data, tokens, 4 * time), 4 * time};
    for (size_t index = 1; index < about->inputs; index++) {
        inputs[index].data = index == 1 ? stream->state : bdh_rho(stream, index - 2);
        inputs[index].bytes = bdh_tensor_bytes(entry, index, 1, time);
    }
    for (size_t index = 0; index < about->results; index++) {
        size_t bytes = bdh_tensor_bytes(entry, about->inputs + index, 1, time);
        results[index] = tensors[index].in_place
                             ? (bdh_output){(void *)inputs[tensors[index].input].data, bytes}
                             : bdh_take(&work, bytes);
    }
    bdh_status status = bdh_call(stream->module, entry, 1, time, inputs, results, work);
    for (size_t index = 0; index < about->results && !status; index++) {
        void *target = tensors[index].input < 0 ? logits : (void *)inputs[tensors[index].input].data;
        if (target && !tensors[index].in_place)
            __builtin_memmove(target, results[index].data, results[index].bytes);
    }
    return status;
}

bdh_status bdh_feed(bdh_stream *stream, const int32_t *tokens, size_t count, float *logits, bdh_output work) {
    if (!bdh_is_made(stream) || !tokens) return BDH_ERROR_ARGUMENT;
    bdh_status status = bdh_check_memory(work.data, work.bytes, BDH_WORK_BYTES);
    if (status) return status;
    if (bdh_overlap(work.data, work.bytes, stream->state, BDH_STATE_BYTES) ||
        bdh_overlap(work.data, work.bytes, tokens, count * sizeof *tokens))
        return BDH_ERROR_OVERLAP;
    const int32_t end = BDH_WINDOW ? BDH_WINDOW : INT32_MAX, position = bdh_stream_position(stream);
    if (position > end || count > (size_t)(end - position)) return BDH_ERROR_PAST_THE_END;
    if (count == 0) return BDH_ERROR_TOKEN;
    for (size_t index = 0; index < count; index++) {
        if (tokens[index] < 0 || tokens[index] >= BDH_VOCABULARY) return BDH_ERROR_TOKEN;
    }

    /* The longest piece that fits. */
    size_t piece = FEW;
    for (size_t step = LONGEST_PIECE; step && count > FEW; step /= 2) {
        if (piece + step <= LONGEST_PIECE && work_for(piece + step) <= work.bytes) piece += step;
    }
    piece = piece > FEW ? piece : 1;
    for (size_t done = 0; done < count && !status; done += piece) {
        status = advance(stream, tokens + done, count - done < piece ? count - done : piece, logits, work);
    }
    return status;
}

#endif
