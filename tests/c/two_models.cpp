// Two exports in one C++ program. It takes their weights' paths, and prints the first logit of each.
#include <cstdio>

#include "bdh.h"
#include "other.h"

#define FIRST_LOGIT(name, NAME, path)                                                                        \
    [&] {                                                                                                    \
        alignas(64) static char weights[NAME##_WEIGHTS_BYTES], state[NAME##_STATE_BYTES],                    \
            work[NAME##_WORK_BYTES];                                                                         \
        name##_module module;                                                                                \
        name##_stream stream;                                                                                \
        const int32_t tokens[] = {1, 2, 3};                                                                  \
        float logits[NAME##_VOCABULARY];                                                                     \
        return name##_open_file(&module, path, weights, sizeof weights) ||                                   \
               name##_stream_make(&stream, &module, {state, sizeof state}) ||                                \
               name##_feed(&stream, tokens, 3, logits, {work, sizeof work}) ||                               \
               std::printf("%.9g\n", logits[0]) < 0;                                                         \
    }()

int main(int, char **paths) { return FIRST_LOGIT(bdh, BDH, paths[1]) || FIRST_LOGIT(other, OTHER, paths[2]); }
