/* What the library's files share. tables.c is generated, and has the tables that are declared here. */
#ifndef BDH_INTERNAL_H
#define BDH_INTERNAL_H

#include <stdbool.h>

#include "bdh.h"

/* A board may have no <string.h>. */
#define BDH_COPY __builtin_memcpy
#define BDH_SET __builtin_memset

enum { BDH_F32, BDH_F16, BDH_BF16, BDH_I32 };

typedef struct {
    const char *name;
    uint64_t elements;       /* At B = T = 1. */
    uint8_t batches, times;  /* How many of its sizes are B, and T. */
    uint8_t dtype, in_place; /* Whether a result may have the storage of its input. */
    int16_t input;           /* A result's input of the same name and type, or -1. */
} bdh_tensor;

/* A size is an operand. From 0 up that is B, T, a flag for each result that is in place, and then the value
 * of each step. From -1 down it is one of bdh_numbers. A place is a buffer and an offset. The buffers are the
 * inputs, the results, the scratch and the weights. */
typedef struct {
    const char *name;
    const bdh_tensor *tensors;
    uint32_t inputs, results;
    const int32_t *steps; /* An operation and three operands for each. */
    uint32_t step_count;
    int32_t scratch;
    const int32_t *commands;
} bdh_entry;

enum {
    BDH_COMMAND_END,
    BDH_COMMAND_LAUNCH, /* kernel, x, y, z, how many places, how many constants, the places, the constants */
    BDH_COMMAND_FILL,   /* place, length, pattern, the pattern's bytes */
    BDH_COMMAND_COPY    /* source, target, length */
};

enum {
    BDH_ADD,
    BDH_SUB,
    BDH_MUL,
    BDH_DIV,
    BDH_REM,
    BDH_MIN,
    BDH_MAX,
    BDH_AND,
    BDH_OR,
    BDH_XOR,
    BDH_SHL,
    BDH_SHR,
    BDH_EQ,
    BDH_NE,
    BDH_LT,
    BDH_LE,
    BDH_GT,
    BDH_GE,
    BDH_ALIGN,
    BDH_SELECT
};

typedef struct {
    int entry;
    uint32_t batch, time, offset;
    double tolerance;
} bdh_check;

extern const bdh_entry bdh_entries[];
extern const int64_t bdh_numbers[];
extern const char *const bdh_kernel_names[];
/* The last has the entry -1. */
extern const bdh_check bdh_checks[];
/* The layers, in the order of their tensors' names. */
extern const uint16_t bdh_layers_by_name[];

static inline size_t bdh_aligned(size_t bytes) {
    return bytes > PTRDIFF_MAX ? SIZE_MAX : (bytes + BDH_ALIGNMENT - 1) / BDH_ALIGNMENT * BDH_ALIGNMENT;
}

/* The start of `memory`, which keeps the rest. */
static inline bdh_output bdh_take(bdh_output *memory, size_t bytes) {
    bdh_output part = {memory->data, bytes};
    *memory = (bdh_output){(char *)memory->data + bdh_aligned(bytes), memory->bytes - bdh_aligned(bytes)};
    return part;
}

static inline uint32_t bdh_word(const unsigned char *bytes, size_t index) {
    uint32_t word;
    BDH_COPY(&word, bytes + 4 * index, 4);
    return word;
}

static inline float bdh_as_float(uint32_t bits) {
    float number;
    BDH_COPY(&number, &bits, 4);
    return number;
}

static inline bool bdh_is_finite(double number) { return number - number == 0; }

static inline bool bdh_overlap(const void *one, size_t its_bytes, const void *other, size_t bytes) {
    const uintptr_t distance = (uintptr_t)one - (uintptr_t)other;
    return its_bytes && bytes && (distance < bytes || 0 - distance < its_bytes);
}

/* module.c */
bdh_status bdh_check_memory(const void *data, size_t bytes, size_t needed);
/* Checks a file of the export against its length and its CRC-32. */
bdh_status bdh_check_file(const void *data, size_t bytes, size_t length, uint32_t crc);

/* sizes.c. `values` comes with its flags and gets the rest. It is false where a size is too large. */
bool bdh_evaluate(const bdh_entry *entry, size_t batch, size_t time, int64_t *values);

static inline int64_t bdh_operand(const int64_t *values, int32_t operand) {
    return operand < 0 ? bdh_numbers[-1 - operand] : values[operand];
}

/* cpu.c */
bool bdh_cpu_has_features(void);
/* Sets the floating-point mode that the kernels expect, and returns the one before. */
uintptr_t bdh_enter_float_mode(void);
void bdh_leave_float_mode(uintptr_t before);

/* sha256.c */
typedef struct {
    uint32_t sums[8];
    unsigned char block[64];
    uint64_t bytes;
} bdh_sha256;

void bdh_sha256_start(bdh_sha256 *hash);
void bdh_sha256_add(bdh_sha256 *hash, const void *data, size_t bytes);
/* Gives 64 hexadecimal digits and a NUL. */
void bdh_sha256_end(bdh_sha256 *hash, char *digest);

#if BDH_IS_MODEL
/* A stream's memory holds its position, each layer's rho, and each head's scale. */
#define BDH_RHO_ELEMENTS ((size_t)BDH_HEADS * BDH_LATENT * BDH_EMBD)

static inline unsigned char *bdh_rho(const bdh_stream *stream, size_t layer) {
    return stream->state + BDH_ALIGNMENT + layer * bdh_aligned(BDH_RHO_ELEMENTS * BDH_RHO_ELEMENT_BYTES);
}

static inline bool bdh_is_made(const bdh_stream *stream) { return stream && stream->module && stream->state; }

/* What a saved stream's checksum has before each layer's numbers. */
void bdh_hash_layer_name(bdh_sha256 *hash, size_t layer, uint64_t rows);

/* save.c and restore.c. These move `bytes` of a file or of memory, and are false if they cannot. */
typedef bool bdh_reader(void *source, uint64_t offset, void *data, size_t bytes);
typedef bool bdh_writer(void *target, const void *data, size_t bytes);
bool bdh_write_stream(const bdh_stream *stream, bdh_writer *write, void *target);
bdh_status bdh_read_stream(bdh_stream *stream, bdh_reader *read, void *source, uint64_t length, size_t row);
#endif

#endif
