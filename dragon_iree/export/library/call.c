/* Runs an entry point by its schedule. It knows no op. */
#include "internal.h"

/* What a kernel of IREE's takes, in version 6 of its executable library ABI. */
typedef struct {
    uint32_t threads_x, threads_y;
    uint16_t threads_z, constant_count;
    uint32_t grid_x, grid_y;
    uint16_t grid_z;
    uint8_t concurrency, binding_count;
    const uint32_t *constants;
    void *const *bindings;
    const size_t *binding_lengths;
} dispatch_state;

typedef struct {
    uint32_t x, y;
    uint16_t z, reserved;
    uint32_t processor;
    void *local_memory;
    uint32_t local_memory_bytes;
} workgroup_state;

/* No imports, and nothing known of the processor. */
static const uint64_t environment[16] = {0};

typedef struct {
    int (*kernel)(const void *, const void *, const void *);
    dispatch_state state;
} launch;

typedef struct {
    const bdh_module *module;
    unsigned char *buffers[BDH_MOST_TENSORS + 2];
    int64_t values[BDH_MOST_VALUES];
} call;

static void run_workgroup(void *work, uint32_t index) {
    const launch *own = work;
    uint32_t row = index / own->state.grid_x;
    workgroup_state group = {index % own->state.grid_x,
                             row % own->state.grid_y,
                             (uint16_t)(row / own->state.grid_y),
                             0,
                             0,
                             NULL,
                             0};
    uintptr_t before = bdh_enter_float_mode();
    own->kernel(environment, &own->state, &group);
    bdh_leave_float_mode(before);
}

static size_t size_of(const call *own, int32_t operand) { return (size_t)bdh_operand(own->values, operand); }

static unsigned char *place_of(const call *own, const int32_t *place) {
    return own->buffers[place[0]] + size_of(own, place[1]);
}

/* Each of these takes a command's words after its kind, and returns the next command. */
static const int32_t *run_launch(const call *own, const int32_t *words) {
    void *bindings[BDH_MOST_BINDINGS];
    uint32_t constants[BDH_MOST_CONSTANTS];
    launch work = {own->module->kernels[words[0]],
                   {1, 1, 1, (uint16_t)words[5], (uint32_t)size_of(own, words[1]),
                    (uint32_t)size_of(own, words[2]), (uint16_t)size_of(own, words[3]), 1, (uint8_t)words[4],
                    constants, bindings, NULL}};
    words += 6;
    for (int index = 0; index < work.state.binding_count; index++, words += 2)
        bindings[index] = place_of(own, words);
    for (int index = 0; index < work.state.constant_count; index++)
        constants[index] = (uint32_t)size_of(own, *words++);

    uint32_t count = work.state.grid_x * work.state.grid_y * work.state.grid_z;
    if (own->module->parallel && count > 1) {
        own->module->parallel(own->module->pool, run_workgroup, &work, count);
    } else {
        for (uint32_t index = 0; index < count; index++) run_workgroup(&work, index);
    }
    return words;
}

static const int32_t *run_fill(const call *own, const int32_t *words) {
    unsigned char *target = place_of(own, words);
    size_t length = size_of(own, words[2]), done = (size_t)words[4];
    int64_t pattern = bdh_operand(own->values, words[3]);
    if (length) BDH_COPY(target, &pattern, done);
    for (; done < length; done *= 2)
        BDH_COPY(target + done, target, done < length - done ? done : length - done);
    return words + 5;
}

static const int32_t *run_copy(const call *own, const int32_t *words) {
    __builtin_memmove(place_of(own, words + 2), place_of(own, words), size_of(own, words[4]));
    return words + 5;
}

bdh_status bdh_call(const bdh_module *module, int entry, size_t batch, size_t time, const bdh_input *inputs,
                    const bdh_output *results, bdh_output scratch) {
    if (!module || !module->kernels[0] || entry < 0 || entry >= BDH_ENTRIES || !inputs || !results)
        return BDH_ERROR_ARGUMENT;
    const bdh_entry *about = &bdh_entries[entry];
    size_t count = about->inputs + about->results, needed[BDH_MOST_TENSORS + 1];
    call own = {module, {NULL}, {0}};
    for (size_t result = 0; result < about->results; result++) {
        const bdh_tensor *tensor = &about->tensors[about->inputs + result];
        own.values[2 + result] = tensor->in_place && results[result].data == inputs[tensor->input].data;
    }
    if (!bdh_evaluate(about, batch, time, own.values)) return BDH_ERROR_SIZES;

    for (size_t index = 0; index <= count; index++) {
        bdh_output given = scratch;
        if (index < about->inputs) given = (bdh_output){(void *)inputs[index].data, inputs[index].bytes};
        else if (index < count) given = results[index - about->inputs];
        needed[index] =
            index < count ? bdh_tensor_bytes(entry, index, batch, time) : size_of(&own, about->scratch);
        if (needed[index] == SIZE_MAX) return BDH_ERROR_SIZES;
        bdh_status status = bdh_check_memory(given.data, given.bytes, needed[index]);
        if (status) return status;
        own.buffers[index] = given.data;
        if (index < about->inputs) continue;
        bool is_in_place = index < count && own.values[2 + index - about->inputs];
        for (size_t other = 0; other < index; other++) {
            if (is_in_place && other == (size_t)about->tensors[index].input) continue;
            if (bdh_overlap(given.data, needed[index], own.buffers[other], needed[other]))
                return BDH_ERROR_OVERLAP;
        }
        if (bdh_overlap(given.data, needed[index], module->weights, BDH_WEIGHTS_BYTES))
            return BDH_ERROR_OVERLAP;
    }
    own.buffers[count + 1] = (unsigned char *)module->weights;

    for (const int32_t *words = about->commands; *words != BDH_COMMAND_END;) {
        if (*words == BDH_COMMAND_LAUNCH) words = run_launch(&own, words + 1);
        else if (*words == BDH_COMMAND_FILL) words = run_fill(&own, words + 1);
        else words = run_copy(&own, words + 1);
    }
    return BDH_OK;
}
