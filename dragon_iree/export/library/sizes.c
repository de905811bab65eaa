/* An entry point's sizes, from B and T. */
#include "internal.h"

#define MOST_ROWS ((size_t)1 << 26)

static bool apply(int32_t operation, int64_t a, int64_t b, int64_t c, int64_t *value) {
    if (b == 0 && (operation == BDH_DIV || operation == BDH_REM || operation == BDH_ALIGN)) return false;
    switch (operation) {
    case BDH_ADD: return !__builtin_add_overflow(a, b, value);
    case BDH_SUB: return !__builtin_sub_overflow(a, b, value);
    case BDH_MUL: return !__builtin_mul_overflow(a, b, value);
    case BDH_ALIGN: return !__builtin_add_overflow(a, (b - a % b) % b, value);
    case BDH_DIV: *value = a / b; break;
    case BDH_REM: *value = a % b; break;
    case BDH_MIN: *value = a < b ? a : b; break;
    case BDH_MAX: *value = a > b ? a : b; break;
    case BDH_AND: *value = a & b; break;
    case BDH_OR: *value = a | b; break;
    case BDH_XOR: *value = a ^ b; break;
    case BDH_SHL: *value = (int64_t)((uint64_t)a << b); break;
    case BDH_SHR: *value = (int64_t)((uint64_t)a >> b); break;
    case BDH_EQ: *value = a == b; break;
    case BDH_NE: *value = a != b; break;
    case BDH_LT: *value = a < b; break;
    case BDH_LE: *value = a <= b; break;
    case BDH_GT: *value = a > b; break;
    case BDH_GE: *value = a >= b; break;
    default: *value = a ? b : c;
    }
    return true;
}

static bool are_allowed(size_t batch, size_t time) {
    return batch >= 1 && time >= 1 && time <= MOST_ROWS / BDH_HEADS / batch;
}

bool bdh_evaluate(const bdh_entry *entry, size_t batch, size_t time, int64_t *values) {
    if (!are_allowed(batch, time)) return false;
    values[0] = (int64_t)batch;
    values[1] = (int64_t)time;
    for (size_t number = 0; number < entry->step_count; number++) {
        const int32_t *step = entry->steps + 4 * number;
        int64_t a = bdh_operand(values, step[1]), b = bdh_operand(values, step[2]);
        if (!apply(step[0], a, b, bdh_operand(values, step[3]), &values[2 + entry->results + number]))
            return false;
    }
    return (uint64_t)bdh_operand(values, entry->scratch) <= PTRDIFF_MAX;
}

size_t bdh_scratch_bytes(int entry, size_t batch, size_t time) {
    int64_t values[BDH_MOST_VALUES] = {0};
    if (entry < 0 || entry >= BDH_ENTRIES || !bdh_evaluate(&bdh_entries[entry], batch, time, values))
        return SIZE_MAX;
    return (size_t)bdh_operand(values, bdh_entries[entry].scratch);
}

size_t bdh_tensor_bytes(int entry, size_t tensor, size_t batch, size_t time) {
    if (entry < 0 || entry >= BDH_ENTRIES || !are_allowed(batch, time)) return SIZE_MAX;
    if (tensor >= bdh_entries[entry].inputs + bdh_entries[entry].results) return SIZE_MAX;
    const bdh_tensor *about = &bdh_entries[entry].tensors[tensor];
    uint64_t bytes = about->elements * (about->dtype == BDH_F16 || about->dtype == BDH_BF16 ? 2 : 4);
    for (int axis = 0; axis < about->batches + about->times; axis++) {
        if (__builtin_mul_overflow(bytes, axis < about->batches ? batch : time, &bytes)) return SIZE_MAX;
    }
    return bytes > PTRDIFF_MAX ? SIZE_MAX : (size_t)bytes;
}
