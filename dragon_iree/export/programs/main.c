/* The example program: `dragon-iree generate` without Python, and the self-test. */
#define _GNU_SOURCE

#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bdh_pool.h"
#include "program.h"

static const char usage[] =
    "usage: bdh [FOLDER] [options]\n"
    "FOLDER has weights.bin and checks.bin. By default it is this program's own.\n"
#if BDH_IS_MODEL
    "  --prompt TEXT     the text to go on from; by default standard input\n"
    "  --ids 1,2,3       or its ids, for a model whose tokens are neither bytes nor characters\n"
    "  --max-tokens N    how many tokens to generate (256)\n"
    "  --temperature X   0 takes the likeliest token each time (1)\n"
    "  --top-k N         sample among only so many of the likeliest\n"
    "  --top-p X         or among the likeliest that have this share\n"
    "  --min-p X         or among those this share as likely as the best\n"
    "  --stop TEXT       a text that ends it, and is left out; it may be repeated\n"
    "  --seed N          gives the same text each time\n"
    "  --window          at the end of the model's context, go on from its latest half\n"
    "  --piece N         read so many tokens of a prompt at a time, faster and in more memory (1)\n"
#endif
    "  --threads N       by default one for each core\n"
    "  --device cpu      or auto, which is the same\n"
    "  --self-test       run the test vectors\n";

void fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    (void)fputs("bdh: ", stderr);
    (void)vfprintf(stderr, format, values);
    (void)fputc('\n', stderr);
    va_end(values);
    exit(1);
}

void check(bdh_status status, const char *what) {
    if (status) fail("%s: %s", what, status == BDH_ERROR_FILE ? strerror(errno) : bdh_message(status));
}

bdh_output allocate(size_t bytes) {
    const size_t huge_page = (size_t)1 << 21;
    void *data;
    if (posix_memalign(&data, bytes < huge_page ? BDH_ALIGNMENT : huge_page, bytes ? bytes : 1))
        fail("there is no room for %zu bytes", bytes);
#ifdef MADV_HUGEPAGE
    /* A token reads rows from all over the weights and the state. */
    madvise(data, bytes / huge_page * huge_page, MADV_HUGEPAGE);
#endif
    return (bdh_output){data, bytes};
}

bdh_output read_all(FILE *file, const char *name) {
    bdh_output all = {NULL, 0};
    for (size_t room = 4096; !feof(file); room *= 2) {
        void *larger = realloc(all.data, room);
        if (!larger) fail("%s: there is no room for it", name);
        all.data = larger;
        all.bytes += fread((char *)all.data + all.bytes, 1, room - all.bytes, file);
        if (ferror(file)) fail("%s: %s", name, strerror(errno));
    }
    return all;
}

static uint64_t whole_number(const char *flag, const char *text, uint64_t least, uint64_t most) {
    char *end;
    errno = 0;
    const unsigned long long number = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno || number < least || number > most)
        fail("%s: got '%s', needs a whole number from %llu to %llu", flag, text, (unsigned long long)least,
             (unsigned long long)most);
    return number;
}

static double real_number(const char *flag, const char *text, double most) {
    char *end;
    const double number = strtod(text, &end);
    if (end == text || *end || !(number >= 0 && number <= most))
        fail("%s: got '%s', needs a %s", flag, text,
             most > 1 ? "finite number of at least 0" : "number from 0 to 1");
    return number;
}

static uint32_t cores(void) {
    long count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (!sched_getaffinity(0, sizeof allowed, &allowed)) count = CPU_COUNT(&allowed);
#endif
    return count < 1 ? 1 : count > BDH_MOST_THREADS ? BDH_MOST_THREADS : (uint32_t)count;
}

/* Takes a flag that has a value. */
static void set(options *given, const char *flag, const char *value) {
    if (!strcmp(flag, "--prompt")) given->prompt = value;
    else if (!strcmp(flag, "--ids")) given->ids = value;
    else if (!strcmp(flag, "--stop")) given->stops[given->stop_count++] = value;
    else if (!strcmp(flag, "--max-tokens"))
        given->max_tokens = (size_t)whole_number(flag, value, 0, INT32_MAX);
    else if (!strcmp(flag, "--top-k")) given->top_k = (size_t)whole_number(flag, value, 1, INT32_MAX);
    else if (!strcmp(flag, "--piece")) given->piece = (size_t)whole_number(flag, value, 1, INT32_MAX);
    else if (!strcmp(flag, "--threads"))
        given->threads = (uint32_t)whole_number(flag, value, 1, BDH_MOST_THREADS);
    else if (!strcmp(flag, "--seed")) given->seed = whole_number(flag, value, 0, UINT64_MAX);
    else if (!strcmp(flag, "--temperature")) given->temperature = real_number(flag, value, 1e308);
    else if (!strcmp(flag, "--top-p")) given->top_p = real_number(flag, value, 1);
    else if (!strcmp(flag, "--min-p")) given->min_p = real_number(flag, value, 1);
    else if (strcmp(flag, "--device") != 0) fail("%s: is no option; see --help", flag);
    else if (strcmp(value, "cpu") != 0 && strcmp(value, "auto") != 0)
        fail("--device: got '%s', and an export runs only on the cpu", value);
}

static options parse(int count, char **words) {
    options given = {.max_tokens = 256, .piece = 1, .temperature = 1, .top_p = 1, .threads = cores()};
    given.seed = (uint64_t)(1e9 * seconds()) ^ (uint64_t)getpid() << 48;
    given.stops = (const char **)allocate((size_t)count * sizeof *given.stops).data;
    for (int index = 1; index < count; index++) {
        char *word = words[index], *equals = strchr(word, '=');
        if (!strcmp(word, "--help")) {
            exit(fputs(usage, stdout) < 0);
        } else if (!strcmp(word, "--window")) {
            given.window = true;
        } else if (!strcmp(word, "--self-test")) {
            given.self_test = true;
        } else if (*word != '-' && !given.folder) {
            given.folder = word;
        } else if (equals) {
            *equals = 0;
            set(&given, word, equals + 1);
        } else if (index + 1 < count) {
            set(&given, word, words[++index]);
        } else {
            fail("%s: is no option, or has no value; see --help", word);
        }
    }
    return given;
}

/* The path of a file in `folder`, or else beside the program. The caller frees it. */
static char *path_of(const char *name, const char *folder, const char *program) {
    char *own = folder ? NULL : realpath(strchr(program, '/') ? program : "/proc/self/exe", NULL), *path;
    if (own) *strrchr(own, '/') = 0;
    if (asprintf(&path, "%s/%s", folder ? folder : own ? own : ".", name) < 0)
        fail("there is no memory left");
    free(own);
    return path;
}

static void report(void *counts, const char *entry, const char *result, double error, double limit) {
    printf("%s %s, %s: error %.1e, limit %.0e\n", error <= limit ? "passed" : "FAILED", entry, result, error,
           limit);
    ((size_t *)counts)[error > limit]++;
}

static void self_test(const bdh_module *module, const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) fail("%s: %s", path, strerror(errno));
    bdh_output checks = read_all(file, path), memory = allocate(BDH_SELF_TEST_BYTES);
    size_t counts[2] = {0, 0};
    const bdh_status status = bdh_self_test(module, checks.data, checks.bytes, memory, report, counts);
    if (counts[0] || counts[1]) printf("%zu passed, %zu failed\n", counts[0], counts[1]);
    check(status, path);
    (void)fclose(file);
    free(checks.data);
    free(memory.data);
}

int main(int count, char **words) {
    options given = parse(count, words);
    bdh_module module;
    bdh_pool pool;
    bdh_output weights = allocate(BDH_WEIGHTS_BYTES);
    char *weights_path = path_of("weights.bin", given.folder, words[0]);
    char *checks_path = path_of("checks.bin", given.folder, words[0]);
    check(bdh_open_file(&module, weights_path, weights.data, weights.bytes), weights_path);
    check(bdh_pool_start(&pool, given.threads), "--threads");
    if (given.threads > 1) bdh_use_threads(&module, bdh_pool_run, &pool);

    if (given.self_test) self_test(&module, checks_path);
    else generate(&module, &given);
    if (fflush(stdout)) fail("cannot write the output: %s", strerror(errno));

    bdh_pool_stop(&pool);
    free(weights.data);
    free(weights_path);
    free(checks_path);
    free((void *)given.stops);
    return 0;
}
