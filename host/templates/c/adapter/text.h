// Strings and lists that grow, in the layout that the bindings use.
//
// A function frees the strings that the gateway gives it. What it returns comes from malloc, and
// the bindings free that.

#pragma once

#include <stdlib.h>
#include <string.h>

#include "plugin.h"

typedef plugin_string_t text;

// Frees a variable when its block ends.
#define SCOPED __attribute__((cleanup(plugin_string_free)))

// Appends an item, given as an initialiser, to any of the bindings' lists.
#define PUSH(list, ...)                                                            \
    do {                                                                           \
        __typeof__(*(list)->ptr) item = __VA_ARGS__;                               \
        (list)->ptr = grow((list)->ptr, (list)->len * sizeof item, sizeof item);   \
        (list)->ptr[(list)->len++] = item;                                         \
    } while (0)

// Rounding up to a power of two makes appending cheap without a stored capacity.
static inline void *grow(void *block, size_t used, size_t more) {
    size_t size = 16;
    while (size < used + more) size *= 2;
    return realloc(used ? block : NULL, size);
}

// Borrows a C string.
static inline text view(const char *string) { return (text){(uint8_t *)string, strlen(string)}; }

static inline void append_text(text *to, text more) {
    if (more.len == 0) return;
    to->ptr = grow(to->ptr, to->len, more.len);
    memcpy(to->ptr + to->len, more.ptr, more.len);
    to->len += more.len;
}

static inline void append(text *to, const char *more) { append_text(to, view(more)); }

static inline void append_number(text *to, uint32_t number) {
    if (number >= 10) append_number(to, number / 10);
    PUSH(to, '0' + number % 10);
}

static inline text copy(const char *string) {
    text copied = {0};
    append(&copied, string);
    return copied;
}

static inline bool equals(text a, text b) {
    return a.len == b.len && memcmp(a.ptr, b.ptr, a.len) == 0;
}

static inline bool contains(text whole, const char *part) {
    text wanted = view(part);
    for (size_t at = 0; at + wanted.len <= whole.len; at++) {
        if (equals((text){whole.ptr + at, wanted.len}, wanted)) return true;
    }
    return false;
}
