/* Opening a module, and the messages. */
#include "internal.h"

/* The start of the table that IREE's object exports, in version 6 of its executable library ABI. */
typedef struct {
    const void *header;
    uint32_t import_count;
    const void *imports;
    uint32_t count;
    int (*const *kernels)(const void *, const void *, const void *);
    const void *unused[3];
    const char *const *names;
} kernel_library;

const kernel_library *bdh_linked_library_query(uint32_t version, const void *environment);

static const char *const messages[] = {
    [BDH_OK] = "no error",
    [BDH_ERROR_ARGUMENT] = "an argument is NULL, is not open, or names no entry point",
    [BDH_ERROR_CPU] = ("this CPU lacks instructions of the target " BDH_TARGET "; export for another"),
    [BDH_ERROR_KERNELS] = "the kernels are not those of the tables; link the files of one export",
    [BDH_ERROR_ALIGNMENT] = "memory is not aligned to 64 bytes",
    [BDH_ERROR_TOO_SMALL] = "memory is smaller than the call needs",
    [BDH_ERROR_OVERLAP] = "memory that the call writes overlaps other memory of the call",
    [BDH_ERROR_SIZES] = "B and T must be at least 1, B * H * T at most 2^26, and each buffer addressable",
    [BDH_ERROR_FILE] = "the file cannot be read or written",
    [BDH_ERROR_LENGTH] = "the file has the wrong length: it is cut short, or of another export",
    [BDH_ERROR_DAMAGED] =
        "the contents are not those of the checksum: they are damaged, or of another export",
    [BDH_ERROR_NOT_A_STREAM] = "the file is cut short, or is no saved stream",
    [BDH_ERROR_NEWER_FORMAT] = "the saved stream has a later format; export again with a later dragon-iree",
    [BDH_ERROR_OTHER_MODEL] = "the saved stream is of another model, dtype or options",
    [BDH_ERROR_ROW] = "the saved stream has no such row",
    [BDH_ERROR_TOKEN] = "there is no token, or an id is outside the vocabulary",
    [BDH_ERROR_PAST_THE_END] = "the stream would pass the model's attention window, or 2^31 - 1 tokens",
    [BDH_ERROR_SAMPLER] = "the temperature must be finite and at least 0, and top_p and min_p from 0 to 1",
    [BDH_ERROR_NOT_FINITE] = "the logits are not finite; check the model's decay, and run the self-test",
    [BDH_ERROR_NEEDS_IDS] = "this model's tokens are neither bytes nor characters, so it takes ids",
    [BDH_ERROR_NOT_UTF8] = "the text is not UTF-8",
    [BDH_ERROR_CHARACTER] = "the text has a character that is not among the model's",
    [BDH_ERROR_THREADS] = "the threads are not from 1 to 256, or cannot be started",
    [BDH_ERROR_SELF_TEST] = "a result of the self-test is wrong, or there is no test vector",
};

const char *bdh_message(bdh_status status) {
    return (size_t)status < sizeof messages / sizeof *messages ? messages[status] : "no such status";
}

bdh_status bdh_check_memory(const void *data, size_t bytes, size_t needed) {
    if (needed == 0) return BDH_OK;
    if (!data) return BDH_ERROR_ARGUMENT;
    if ((uintptr_t)data % BDH_ALIGNMENT) return BDH_ERROR_ALIGNMENT;
    return bytes < needed ? BDH_ERROR_TOO_SMALL : BDH_OK;
}

/* A word at a time. Each of the export's files is whole words. */
static uint32_t crc32(const unsigned char *data, size_t words) {
    uint32_t table[4][256];
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t rest = byte;
        for (int bit = 0; bit < 32; bit++) {
            rest = rest >> 1 ^ (rest & 1 ? 0xEDB88320u : 0);
            table[bit / 8][byte] = rest;
        }
    }
    uint32_t crc = UINT32_MAX;
    for (size_t index = 0; index < words; index++) {
        crc ^= bdh_word(data, index);
        crc =
            table[3][crc & 255] ^ table[2][crc >> 8 & 255] ^ table[1][crc >> 16 & 255] ^ table[0][crc >> 24];
    }
    return ~crc;
}

bdh_status bdh_check_file(const void *data, size_t bytes, size_t length, uint32_t crc) {
    if (bytes != length) return BDH_ERROR_LENGTH;
    if (length && !data) return BDH_ERROR_ARGUMENT;
    return crc32(data, length / 4) == crc ? BDH_OK : BDH_ERROR_DAMAGED;
}

static bool are_equal(const char *one, const char *other) {
    for (; *one && *one == *other; one++) other++;
    return *one == *other;
}

bdh_status bdh_open(bdh_module *module, const void *weights, size_t bytes) {
    if (!module) return BDH_ERROR_ARGUMENT;
    BDH_SET(module, 0, sizeof *module);
    if (!bdh_cpu_has_features()) return BDH_ERROR_CPU;
    bdh_status status = bdh_check_memory(weights, bytes, bytes);
    if (!status) status = bdh_check_file(weights, bytes, BDH_WEIGHTS_BYTES, BDH_WEIGHTS_CRC);
    if (status) return status;

    const kernel_library *library = bdh_linked_library_query(6, NULL);
    if (!library || library->import_count || !library->names) return BDH_ERROR_KERNELS;
    bdh_module opened = {weights, NULL, NULL, {NULL}};
    for (size_t kernel = 0; kernel < BDH_KERNELS; kernel++) {
        for (uint32_t index = 0; index < library->count; index++) {
            if (are_equal(library->names[index], bdh_kernel_names[kernel]))
                opened.kernels[kernel] = library->kernels[index];
        }
        if (!opened.kernels[kernel]) return BDH_ERROR_KERNELS;
    }
    *module = opened;
    return BDH_OK;
}

void bdh_use_threads(bdh_module *module, bdh_parallel *parallel, void *pool) {
    module->parallel = parallel;
    module->pool = pool;
}
