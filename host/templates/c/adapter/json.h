// Reads JSON in place, over jsmn's tokens.

#pragma once

#include "text.h"

// A value in a parsed text. Any function takes an absent one, whose `token` is NULL.
typedef struct {
    const uint8_t *source;
    const struct token *token;
    // Where the enclosing array or object ends.
    int limit;
} json;

// Visits an array's elements, or an object's keys.
#define EACH(item, parent) for (json item = json_first(parent); item.token; item = json_next(item))
#define SCOPED_JSON __attribute__((cleanup(json_free)))

// Absent if `source` is not JSON. `source` must outlive the result.
json json_parse(text source);
void json_free(json *root);

json json_first(json parent);
json json_next(json item);
// The value of a key, even if it is null.
json json_value(json key);
// Absent if the member is missing or null.
json json_get(json object, const char *name);

bool json_is_string(json value);
// Whether the value is this string, or is spelt this way, as `true` is.
bool json_is(json value, const char *expected);
// Takes a list that ends in NULL.
bool json_is_any(json value, const char *const *expected);
// 0 unless the value is a positive number.
uint32_t json_count(json value);

// Borrow the value as it is spelt; `json_inside` leaves out a string's quotes.
text json_raw(json value);
text json_inside(json value);
// A string's content, which the caller frees. Empty for any other value.
text json_decode(json value);

void append_quoted(text *to, text content);
