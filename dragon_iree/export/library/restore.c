/* Reads a saved stream of format 1 or 2. It checks all of the file before it changes the stream. */
#include "internal.h"

#if BDH_IS_MODEL

#define BLOCK 256
/* No count or offset in a file comes near this, and sums of a few cannot wrap around. */
#define HUGE_NUMBER ((uint64_t)1 << 60)

/* A stretch of the file. Taking its first byte moves `at`. */
typedef struct {
    uint64_t at, end;
} span;

typedef struct {
    bdh_reader *read;
    void *source;
    uint64_t length;
    /* The first fault. From then on nothing is read. */
    bdh_status status;
    span header, format, position, weights, checksum;
    uint64_t rows, starts[BDH_LAYERS];
} parser;

static void require(parser *own, bool holds, bdh_status otherwise) {
    if (!holds && !own->status) own->status = otherwise;
}

static void fetch(parser *own, uint64_t offset, void *data, size_t bytes) {
    BDH_SET(data, 0, bytes);
    if (!own->status) require(own, own->read(own->source, offset, data, bytes), BDH_ERROR_FILE);
}

/* NUL at its end, and after a fault. */
static char first_of(parser *own, span text) {
    char letter = 0;
    if (text.at < text.end) fetch(own, text.at, &letter, 1);
    return letter;
}

static bool takes(parser *own, span *text, const char *word) {
    span rest = *text;
    for (; *word; word++, rest.at++) {
        if (first_of(own, rest) != *word) return false;
    }
    *text = rest;
    return true;
}

static bool equals(parser *own, span text, const char *word) {
    return takes(own, &text, word) && text.at == text.end;
}

static uint64_t number_in(parser *own, span *text) {
    uint64_t number = 0, start = text->at;
    for (char digit; (digit = first_of(own, *text)) >= '0' && digit <= '9'; text->at++) {
        number = 10 * number + (uint64_t)(digit - '0');
        require(own, number < HUGE_NUMBER, BDH_ERROR_NOT_A_STREAM);
    }
    require(own, text->at > start, BDH_ERROR_NOT_A_STREAM);
    return number;
}

/* ---- The header's JSON ---- */

/* Passes any spaces, and then `mark` if that is next. */
static bool next_is(parser *own, const char *mark) {
    for (char letter;
         (letter = first_of(own, own->header)) == ' ' || letter == '\n' || letter == '\r' || letter == '\t';)
        own->header.at++;
    return takes(own, &own->header, mark);
}

static void expect(parser *own, const char *mark) {
    require(own, next_is(own, mark), BDH_ERROR_NOT_A_STREAM);
}

static span string(parser *own) {
    expect(own, "\"");
    span text = own->header;
    for (char letter = first_of(own, text); letter && letter != '"'; letter = first_of(own, own->header))
        own->header.at += letter == '\\' ? 2 : 1;
    text.end = own->header.at;
    expect(own, "\"");
    return text;
}

/* Goes to the next value of an object, and gives its key. `key` starts as zeros. */
static bool next_member(parser *own, span *key) {
    if (!key->end) expect(own, "{");
    if (next_is(own, "}")) return false;
    if (key->end) expect(own, ",");
    *key = string(own);
    expect(own, ":");
    return !own->status;
}

/* Gives its length. Numbers past the fourth are dropped. */
static uint64_t list(parser *own, uint64_t *numbers) {
    uint64_t count = 0;
    expect(own, "[");
    for (; !own->status && !next_is(own, "]"); count++) {
        if (count) expect(own, ",");
        expect(own, "");
        uint64_t number = number_in(own, &own->header);
        if (count < 4) numbers[count] = number;
    }
    return count;
}

static void metadata(parser *own) {
    for (span key = {0, 0}; next_member(own, &key);) {
        span value = string(own);
        if (equals(own, key, "format")) own->format = value;
        if (equals(own, key, "position")) own->position = value;
        if (equals(own, key, "weights")) own->weights = value;
        if (equals(own, key, "dragon_iree_sha256")) own->checksum = value;
    }
}

/* Whether it is a layer of this model. */
static bool tensor(parser *own, span name) {
    uint64_t shape[4] = {0}, offsets[4] = {0}, rank = 0;
    bool is_f32 = false;
    for (span key = {0, 0}; next_member(own, &key);) {
        if (equals(own, key, "shape")) rank = list(own, shape);
        else if (equals(own, key, "data_offsets"))
            require(own, list(own, offsets) == 2, BDH_ERROR_NOT_A_STREAM);
        else is_f32 = equals(own, string(own), "F32");
    }
    require(own, offsets[0] <= offsets[1] && offsets[1] <= own->length - own->header.end,
            BDH_ERROR_NOT_A_STREAM);
    if (!takes(own, &name, "rho.")) return false;
    const uint64_t layer = number_in(own, &name), row_bytes = 4 * (uint64_t)BDH_RHO_ELEMENTS;
    if (own->status || name.at != name.end || layer >= BDH_LAYERS || own->starts[layer] || !is_f32)
        return false;
    if (rank != 4 || shape[1] != BDH_HEADS || shape[2] != BDH_LATENT || shape[3] != BDH_EMBD) return false;
    const uint64_t bytes = offsets[1] - offsets[0];
    require(own, bytes && bytes % row_bytes == 0 && bytes / row_bytes == shape[0], BDH_ERROR_NOT_A_STREAM);
    if (own->rows && own->rows != shape[0]) return false;
    own->rows = shape[0];
    own->starts[layer] = own->header.end + offsets[0];
    return true;
}

static void parse(parser *own) {
    uint64_t bytes = 0;
    require(own, own->length >= 8, BDH_ERROR_NOT_A_STREAM);
    fetch(own, 0, &bytes, 8);
    require(own, bytes <= own->length - 8, BDH_ERROR_NOT_A_STREAM);
    own->header = (span){8, 8 + bytes};
    bool is_this_model = true;
    for (span key = {0, 0}; next_member(own, &key);) {
        if (equals(own, key, "__metadata__")) metadata(own);
        else if (!tensor(own, key)) is_this_model = false;
    }
    expect(own, "");
    require(own, own->header.at == own->header.end && own->format.end && own->position.end,
            BDH_ERROR_NOT_A_STREAM);
    require(own, equals(own, own->format, "1") || equals(own, own->format, "2"), BDH_ERROR_NEWER_FORMAT);
    for (size_t layer = 0; layer < BDH_LAYERS; layer++) is_this_model = is_this_model && own->starts[layer];
    require(own, is_this_model && equals(own, own->weights, BDH_IDENTITY), BDH_ERROR_OTHER_MODEL);
    require(own, own->length - own->header.end == own->rows * BDH_LAYERS * 4 * BDH_RHO_ELEMENTS,
            BDH_ERROR_NOT_A_STREAM);
}

/* ---- The contents ---- */

static void hash_span(parser *own, bdh_sha256 *hash, span part) {
    for (unsigned char block[4 * BLOCK]; part.at < part.end && !own->status; part.at += sizeof block) {
        size_t bytes = part.end - part.at < sizeof block ? (size_t)(part.end - part.at) : sizeof block;
        fetch(own, part.at, block, bytes);
        bdh_sha256_add(hash, block, bytes);
    }
}

static void verify(parser *own) {
    bdh_sha256 hash;
    char digest[65];
    bdh_sha256_start(&hash);
    hash_span(own, &hash, own->position);
    for (size_t place = 0; place < BDH_LAYERS; place++) {
        const uint64_t start = own->starts[bdh_layers_by_name[place]];
        bdh_hash_layer_name(&hash, bdh_layers_by_name[place], own->rows);
        hash_span(own, &hash, (span){start, start + own->rows * 4 * BDH_RHO_ELEMENTS});
    }
    bdh_sha256_end(&hash, digest);
    require(own, equals(own, own->checksum, digest), BDH_ERROR_DAMAGED);
}

/* Format 1 has one for all rows. */
static int32_t position_of(parser *own, size_t row) {
    uint64_t count = 0, found = 0;
    span text = own->position;
    do {
        uint64_t position = number_in(own, &text);
        require(own, position <= INT32_MAX, BDH_ERROR_NOT_A_STREAM);
        if (count++ <= row) found = position;
    } while (takes(own, &text, ","));
    require(own, text.at == text.end && count == (equals(own, own->format, "1") ? 1 : own->rows),
            BDH_ERROR_NOT_A_STREAM);
    return (int32_t)found;
}

static void load(parser *own, uint64_t start, unsigned char *rho) {
    for (size_t done = 0; done < BDH_RHO_ELEMENTS; done += BLOCK) {
        uint32_t block[BLOCK];
        size_t count = BDH_RHO_ELEMENTS - done < BLOCK ? BDH_RHO_ELEMENTS - done : BLOCK;
        fetch(own, start + 4 * (uint64_t)done, block, 4 * count);
        for (size_t index = 0; index < count; index++, rho += BDH_RHO_ELEMENT_BYTES) {
            uint32_t bits = block[index];
            /* bf16 rounds to the nearest, and to even. */
            if (BDH_RHO_ELEMENT_BYTES == 2)
                bits = bits << 1 > 0xFF000000 ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
            BDH_COPY(rho, &bits, BDH_RHO_ELEMENT_BYTES);
        }
    }
}

bdh_status bdh_read_stream(bdh_stream *stream, bdh_reader *read, void *source, uint64_t length, size_t row) {
    parser own = {.read = read, .source = source, .length = length};
    parse(&own);
    /* The first release wrote no checksum. */
    if (own.checksum.end) verify(&own);
    const int32_t position = position_of(&own, row);
    require(&own, row < own.rows, BDH_ERROR_ROW);
    if (own.status) return own.status;

    bdh_stream_reset(stream);
    BDH_COPY(stream->state, &position, 4);
    for (size_t layer = 0; layer < BDH_LAYERS; layer++)
        load(&own, own.starts[layer] + (uint64_t)row * 4 * BDH_RHO_ELEMENTS, bdh_rho(stream, layer));
    /* A file that fails only now has left half a state. */
    if (own.status) bdh_stream_reset(stream);
    return own.status;
}

static bool read_memory(void *source, uint64_t offset, void *data, size_t bytes) {
    BDH_COPY(data, (const char *)source + offset, bytes);
    return true;
}

bdh_status bdh_stream_restore(bdh_stream *stream, const void *saved, size_t bytes, size_t row) {
    if (!bdh_is_made(stream) || !saved) return BDH_ERROR_ARGUMENT;
    if (bdh_overlap(saved, bytes, stream->state, BDH_STATE_BYTES)) return BDH_ERROR_OVERLAP;
    return bdh_read_stream(stream, read_memory, (void *)saved, bytes, row);
}

#endif
