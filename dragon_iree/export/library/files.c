/* All that takes a path. Leave it out on a board that has no files. */
#define _POSIX_C_SOURCE 200809L
#define _FILE_OFFSET_BITS 64

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "internal.h"

/* It keeps errno, which says what went wrong before. */
static bdh_status close_after(FILE *file, bdh_status status) {
    const int cause = errno;
    (void)fclose(file);
    errno = cause;
    return status;
}

bdh_status bdh_open_file(bdh_module *module, const char *path, void *memory, size_t bytes) {
    if (!module || !path) return BDH_ERROR_ARGUMENT;
    BDH_SET(module, 0, sizeof *module);
    bdh_status status = bdh_check_memory(memory, bytes, BDH_WEIGHTS_BYTES);
    if (status) return status;
    FILE *file = fopen(path, "rb");
    if (!file) return BDH_ERROR_FILE;
    size_t length = fread(memory, 1, BDH_WEIGHTS_BYTES, file);
    const bool goes_on = length == BDH_WEIGHTS_BYTES && fgetc(file) != EOF;
    status = close_after(file, ferror(file) ? BDH_ERROR_FILE : goes_on ? BDH_ERROR_LENGTH : BDH_OK);
    return status ? status : bdh_open(module, memory, length);
}

#if BDH_IS_MODEL

static bool write_file(void *file, const void *data, size_t bytes) {
    return fwrite(data, 1, bytes, file) == bytes;
}

bdh_status bdh_stream_save_file(const bdh_stream *stream, const char *path) {
    if (!bdh_is_made(stream) || !path) return BDH_ERROR_ARGUMENT;
    char beside[4096];
    if ((size_t)snprintf(beside, sizeof beside, "%s.%ld.%p", path, (long)getpid(), (void *)beside) >=
        sizeof beside) {
        errno = ENAMETOOLONG;
        return BDH_ERROR_FILE;
    }
    FILE *file = fopen(beside, "wbx");
    if (!file) return BDH_ERROR_FILE;
    const bool is_whole = bdh_write_stream(stream, write_file, file) && !fflush(file) && !fsync(fileno(file));
    if (!close_after(file, is_whole ? BDH_OK : BDH_ERROR_FILE) && !rename(beside, path)) return BDH_OK;
    const int cause = errno;
    (void)remove(beside);
    errno = cause;
    return BDH_ERROR_FILE;
}

static bool read_file(void *file, uint64_t offset, void *data, size_t bytes) {
    return (ftello(file) == (off_t)offset || !fseeko(file, (off_t)offset, SEEK_SET)) &&
           fread(data, 1, bytes, file) == bytes;
}

bdh_status bdh_stream_restore_file(bdh_stream *stream, const char *path, size_t row) {
    if (!bdh_is_made(stream) || !path) return BDH_ERROR_ARGUMENT;
    FILE *file = fopen(path, "rb");
    struct stat about;
    if (!file) return BDH_ERROR_FILE;
    if (fstat(fileno(file), &about)) return close_after(file, BDH_ERROR_FILE);
    return close_after(file, bdh_read_stream(stream, read_file, file, (uint64_t)about.st_size, row));
}

#endif
