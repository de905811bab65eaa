/* Text to and from ids. The weights end with where each token's UTF-8 starts, and then that UTF-8. */
#include "internal.h"

#if BDH_IS_MODEL

const char *bdh_decode(const bdh_module *module, int32_t token, size_t *bytes) {
    *bytes = 0;
    if (!module || !module->weights || token < 0 || token >= BDH_VOCABULARY) return "";
    const unsigned char *starts = module->weights + BDH_TEXT_OFFSET;
    *bytes = bdh_word(starts, (size_t)token + 1) - bdh_word(starts, (size_t)token);
    return (const char *)starts + bdh_word(starts, (size_t)token);
}

size_t bdh_character(const char *text, size_t bytes, size_t *valid) {
    const unsigned char *own = (const unsigned char *)text, first = own[0];
    size_t length = first < 0x80   ? 1
                    : first < 0xC2 ? 0
                    : first < 0xE0 ? 2
                    : first < 0xF0 ? 3
                    : first < 0xF5 ? 4
                                   : 0;
    /* The second byte rules out longer forms than needed, surrogates, and what is past U+10FFFF. */
    unsigned least = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
    unsigned most = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
    for (*valid = 1; *valid < length && *valid < bytes; ++*valid, least = 0x80, most = 0xBF) {
        if (own[*valid] < least || own[*valid] > most) break;
    }
    return length;
}

static int32_t token_of(const bdh_module *module, const char *character, size_t length) {
    for (int32_t token = BDH_VOCABULARY; token--;) {
        size_t bytes;
        const char *text = bdh_decode(module, token, &bytes);
        if (token != BDH_UNKNOWN && bytes == length && !__builtin_memcmp(text, character, length))
            return token;
    }
    return BDH_UNKNOWN;
}

bdh_status bdh_encode(const bdh_module *module, const char *text, size_t bytes, int32_t *tokens,
                      size_t capacity, size_t *count) {
    if (!module || !module->weights || !text || !tokens || !count) return BDH_ERROR_ARGUMENT;
    *count = 0;
    if (BDH_FIRST_BYTE < 0 && !BDH_HAS_CHARACTERS) return BDH_ERROR_NEEDS_IDS;
    const bool has_mark = BDH_HAS_CHARACTERS && bytes >= 3 && !__builtin_memcmp(text, "\xEF\xBB\xBF", 3);
    for (size_t done = has_mark ? 3 : 0, length = 1; done < bytes; done += length) {
        const size_t whole = BDH_HAS_CHARACTERS ? bdh_character(text + done, bytes - done, &length) : 1;
        if (whole != length) return BDH_ERROR_NOT_UTF8;
        const int32_t token = BDH_HAS_CHARACTERS ? token_of(module, text + done, length)
                                                 : BDH_FIRST_BYTE + (unsigned char)text[done];
        if (token < 0 || token >= BDH_VOCABULARY) return BDH_ERROR_CHARACTER;
        if (*count == capacity) return BDH_ERROR_TOO_SMALL;
        tokens[(*count)++] = token;
    }
    return BDH_OK;
}

#endif
