/* Writes a stream as Python does: a safetensors file with each layer's scale * rho in f32. */
#include "internal.h"

#if BDH_IS_MODEL

#define BLOCK 256

/* Where bytes go. Without a writer it only counts them. */
typedef struct {
    bdh_writer *write;
    void *target;
    uint64_t bytes;
    bool has_failed;
} sink;

static void put(sink *to, const void *data, size_t bytes) {
    to->bytes += bytes;
    if (to->write && !to->has_failed) to->has_failed = !to->write(to->target, data, bytes);
}

/* Each '#' stands for the next of `numbers`. */
static void print(sink *to, const char *text, const uint64_t *numbers) {
    for (; *text; text++) {
        char digits[20], *first = digits + sizeof digits;
        if (*text != '#') {
            *--first = *text;
        } else {
            uint64_t number = *numbers++;
            do *--first = (char)('0' + number % 10);
            while (number /= 10);
        }
        put(to, first, (size_t)(digits + sizeof digits - first));
    }
}

static bool add_to_hash(void *hash, const void *data, size_t bytes) {
    bdh_sha256_add(hash, data, bytes);
    return true;
}

void bdh_hash_layer_name(bdh_sha256 *hash, size_t layer, uint64_t rows) {
    const uint64_t numbers[] = {layer, rows, BDH_HEADS, BDH_LATENT, BDH_EMBD};
    print(&(sink){add_to_hash, hash, 0, false}, "\nrho.# float32 [#, #, #, #]\n", numbers);
}

static void put_layer(sink *to, const bdh_stream *stream, size_t layer) {
    const unsigned char *rho = bdh_rho(stream, layer), *scales = bdh_rho(stream, BDH_LAYERS);
    float block[BLOCK];
    for (size_t index = 0; index < BDH_RHO_ELEMENTS; index++) {
        uint32_t bits = 0;
        BDH_COPY(&bits, rho + index * BDH_RHO_ELEMENT_BYTES, BDH_RHO_ELEMENT_BYTES);
        block[index % BLOCK] = bdh_as_float(bits << (32 - 8 * BDH_RHO_ELEMENT_BYTES)) *
                               bdh_as_float(bdh_word(scales, index / (BDH_RHO_ELEMENTS / BDH_HEADS)));
        if ((index + 1) % BLOCK == 0 || index + 1 == BDH_RHO_ELEMENTS)
            put(to, block, 4 * (index % BLOCK + 1));
    }
}

static void put_header(sink *to, const char *digest, uint64_t position) {
    print(to, "{\"__metadata__\":{\"dragon_iree_sha256\":\"", NULL);
    put(to, digest, 64);
    print(to, "\",\"format\":\"1\",\"position\":\"#\",\"weights\":\"" BDH_IDENTITY "\"}", &position);
    for (uint64_t place = 0, bytes = 4 * (uint64_t)BDH_RHO_ELEMENTS; place < BDH_LAYERS; place++) {
        const uint64_t numbers[] = {
            bdh_layers_by_name[place], place * bytes, (place + 1) * bytes, BDH_HEADS, BDH_LATENT, BDH_EMBD};
        print(to, ",\"rho.#\":{\"data_offsets\":[#,#],\"dtype\":\"F32\",\"shape\":[1,#,#,#]}", numbers);
    }
    put(to, "}", 1);
    while (to->bytes % 8) put(to, " ", 1);
}

bool bdh_write_stream(const bdh_stream *stream, bdh_writer *write, void *target) {
    const uint64_t position = (uint64_t)bdh_stream_position(stream);
    bdh_sha256 hash;
    char digest[65];
    sink hashed = {add_to_hash, &hash, 0, false}, counted = {NULL, NULL, 0, false},
         file = {write, target, 0, false};
    bdh_sha256_start(&hash);
    print(&hashed, "#", &position);
    for (size_t place = 0; place < BDH_LAYERS; place++) {
        bdh_hash_layer_name(&hash, bdh_layers_by_name[place], 1);
        put_layer(&hashed, stream, bdh_layers_by_name[place]);
    }
    bdh_sha256_end(&hash, digest);

    put_header(&counted, digest, position);
    put(&file, &counted.bytes, 8);
    put_header(&file, digest, position);
    for (size_t place = 0; place < BDH_LAYERS; place++) put_layer(&file, stream, bdh_layers_by_name[place]);
    return !file.has_failed;
}

static bool write_memory(void *target, const void *data, size_t bytes) {
    bdh_output *left = target;
    if (bytes > left->bytes) return false;
    BDH_COPY(left->data, data, bytes);
    *left = (bdh_output){(char *)left->data + bytes, left->bytes - bytes};
    return true;
}

bdh_status bdh_stream_save(const bdh_stream *stream, void *saved, size_t capacity, size_t *bytes) {
    if (!bdh_is_made(stream) || !saved || !bytes) return BDH_ERROR_ARGUMENT;
    if (bdh_overlap(saved, capacity, stream->state, BDH_STATE_BYTES)) return BDH_ERROR_OVERLAP;
    bdh_output left = {saved, capacity};
    if (!bdh_write_stream(stream, write_memory, &left)) return BDH_ERROR_TOO_SMALL;
    *bytes = capacity - left.bytes;
    return BDH_OK;
}

#endif
