/* Runs the test vectors. In checks.bin a check has, for each input, a count of bytes and a pattern of that
 * length, which repeats. Then for each result it has a count of right answers, each a sample in f32 or i32.
 */
#include "internal.h"

#define SAMPLES 4096

static double element(const void *data, size_t index, int dtype) {
    if (dtype == BDH_I32) return (int32_t)bdh_word(data, index);
    if (dtype == BDH_F32) return bdh_as_float(bdh_word(data, index));
    uint32_t bits = 0;
    BDH_COPY(&bits, (const char *)data + 2 * index, 2);
    if (dtype == BDH_BF16) return bdh_as_float(bits << 16);
    const uint32_t exponent = bits >> 10 & 31, fraction = bits & 1023;
    if (exponent == 31) return bdh_as_float(0x7FC00000);
    const double size =
        exponent ? (1024 + fraction) * (double)(1u << exponent) * 0x1p-25 : fraction * 0x1p-24;
    return bits >> 15 ? -size : size;
}

static double root(double square) {
    double guess = square > 1 ? square : 1;
    for (double better; square > 0 && (better = (guess + square / guess) / 2) < guess;) guess = better;
    return square == 0 ? 0 : guess;
}

/* By the norm, relative to the answer's. */
static double error_of(const void *result, size_t count, int dtype, const unsigned char *answer) {
    double wrong = 0, right = 0;
    for (size_t index = 0; index < count; index++) {
        if (!bdh_is_finite(element(result, index, dtype))) return __builtin_inf();
    }
    for (size_t index = 0; index < count && index < SAMPLES; index++) {
        const size_t place = count <= SAMPLES ? index : (size_t)((uint64_t)index * INT32_MAX % count);
        const double expected = element(answer, index, dtype == BDH_I32 ? BDH_I32 : BDH_F32);
        const double miss = element(result, place, dtype) - expected;
        wrong += miss * miss;
        right += expected * expected;
    }
    return root(right > 0 ? wrong / right : wrong);
}

static bdh_status run(const bdh_module *module, const bdh_check *check, const unsigned char *vectors,
                      bdh_output memory, bdh_report *report, void *context) {
    const bdh_entry *about = &bdh_entries[check->entry];
    bdh_input inputs[BDH_MOST_TENSORS];
    bdh_output buffers[BDH_MOST_TENSORS];
    for (size_t index = 0; index < about->inputs + about->results; index++) {
        const bdh_tensor *tensor = &about->tensors[index];
        const size_t bytes = bdh_tensor_bytes(check->entry, index, check->batch, check->time);
        buffers[index] = tensor->in_place ? buffers[tensor->input] : bdh_take(&memory, bytes);
        unsigned char *data = buffers[index].data;
        if (index < about->inputs) {
            const size_t length = bdh_word(vectors, 0);
            for (size_t done = 0; done < bytes; done += length)
                BDH_COPY(data + done, vectors + 4, bytes - done < length ? bytes - done : length);
            inputs[index] = (bdh_input){data, bytes};
            vectors += 4 + (length + 3) / 4 * 4;
        } else if (!tensor->in_place) {
            /* What a kernel leaves unwritten shows as a NaN. */
            BDH_SET(data, 0xFF, bytes);
        }
    }
    bdh_status status =
        bdh_call(module, check->entry, check->batch, check->time, inputs, buffers + about->inputs, memory);
    if (status) return status;

    for (size_t index = about->inputs; index < about->inputs + about->results; index++) {
        const int dtype = about->tensors[index].dtype;
        const size_t count = buffers[index].bytes / (dtype == BDH_F16 || dtype == BDH_BF16 ? 2 : 4);
        const uint32_t answers = bdh_word(vectors, 0);
        const double limit = dtype == BDH_I32 ? 0 : check->tolerance;
        double least = __builtin_inf();
        vectors += 4;
        for (uint32_t answer = 0; answer < answers;
             answer++, vectors += 4 * (count < SAMPLES ? count : SAMPLES)) {
            const double error = error_of(buffers[index].data, count, dtype, vectors);
            least = error < least ? error : least;
        }
        if (answers && report) report(context, about->name, about->tensors[index].name, least, limit);
        if (answers && least > limit) status = BDH_ERROR_SELF_TEST;
    }
    return status;
}

bdh_status bdh_self_test(const bdh_module *module, const void *checks, size_t bytes, bdh_output memory,
                         bdh_report *report, void *context) {
    bdh_status status = bdh_check_file(checks, bytes, BDH_CHECKS_BYTES, BDH_CHECKS_CRC);
    if (!status) status = bdh_check_memory(memory.data, memory.bytes, BDH_SELF_TEST_BYTES);
    if (status) return status;
    if (bdh_checks[0].entry < 0) return BDH_ERROR_SELF_TEST;
    for (const bdh_check *check = bdh_checks; check->entry >= 0; check++) {
        bdh_status own =
            run(module, check, (const unsigned char *)checks + check->offset, memory, report, context);
        status = status ? status : own;
    }
    return status;
}
