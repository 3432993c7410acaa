#include "json.h"

#include <limits.h>

#define JSMN_STATIC
#define JSMN_STRICT
// Without these links, parsing takes quadratic time.
#define JSMN_PARENT_LINKS
#include "jsmn.h"

struct token {
    jsmntok_t at;
};

static int tokenize(text source, struct token *tokens, int room) {
    jsmn_parser parser;
    jsmn_init(&parser);
    return jsmn_parse(&parser, (const char *)source.ptr, source.len, (jsmntok_t *)tokens, room);
}

json json_parse(text source) {
    int count = tokenize(source, NULL, 0);
    if (count <= 0) return (json){0};
    struct token *tokens = malloc((count + 1) * sizeof *tokens);
    json root = {source.ptr, tokens, 0};
    // Ends every walk over the tokens.
    tokens[count].at = (jsmntok_t){.start = INT_MAX};
    if (tokenize(source, tokens, count) != count) json_free(&root);
    return root;
}

void json_free(json *root) {
    free((void *)root->token);
    root->token = NULL;
}

static json within(const uint8_t *source, const struct token *token, int limit) {
    return (json){source, token->at.start < limit ? token : NULL, limit};
}

json json_first(json parent) {
    return parent.token ? within(parent.source, parent.token + 1, parent.token->at.end) : parent;
}

json json_value(json key) {
    bool is_key = json_is_string(key) && key.token->at.size > 0;
    return is_key ? within(key.source, key.token + 1, key.limit) : (json){0};
}

json json_next(json item) {
    const struct token *last = json_value(item).token ?: item.token, *next = last + 1;
    while (next->at.start < last->at.end) next++;
    return within(item.source, next, item.limit);
}

json json_get(json object, const char *name) {
    EACH(key, object) {
        json value = json_value(key);
        if (json_is(key, name) && !equals(json_raw(value), view("null"))) return value;
    }
    return (json){0};
}

bool json_is_string(json value) { return value.token && value.token->at.type == JSMN_STRING; }

bool json_is(json value, const char *expected) {
    text spelt = json_inside(value);
    if (!json_is_string(value) || !contains(spelt, "\\")) return equals(spelt, view(expected));
    SCOPED text decoded = json_decode(value);
    return equals(decoded, view(expected));
}

bool json_is_any(json value, const char *const *expected) {
    while (*expected && !json_is(value, *expected)) expected++;
    return *expected;
}

uint32_t json_count(json value) {
    if (!value.token || value.token->at.type != JSMN_PRIMITIVE) return 0;
    // Strict parsing has made sure that a delimiter follows.
    double number = strtod((const char *)json_inside(value).ptr, NULL);
    return number >= UINT32_MAX ? UINT32_MAX : number > 0 ? (uint32_t)number : 0;
}

text json_inside(json value) {
    if (!value.token) return view("");
    jsmntok_t at = value.token->at;
    return (text){(uint8_t *)value.source + at.start, at.end - at.start};
}

text json_raw(json value) {
    text inside = json_inside(value);
    return json_is_string(value) ? (text){inside.ptr - 1, inside.len + 2} : inside;
}

// jsmn has checked the four digits.
static uint32_t read_hex(const uint8_t *digits) {
    return strtoul((char[]){digits[0], digits[1], digits[2], digits[3], 0}, NULL, 16);
}

static void append_utf8(text *to, uint32_t point) {
    static const uint8_t LEADS[] = {0x00, 0xC0, 0xE0, 0xF0};
    // Half a surrogate pair is not text.
    if (point >= 0xD800 && point < 0xE000) point = 0xFFFD;
    int rest = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    PUSH(to, LEADS[rest] | point >> 6 * rest);
    while (rest--) PUSH(to, 0x80 | (point >> 6 * rest & 0x3F));
}

text json_decode(json value) {
    static const char LETTERS[] = "bfnrt\"\\/", MEANINGS[] = "\b\f\n\r\t\"\\/";
    text decoded = {0}, spelt = json_is_string(value) ? json_inside(value) : view("");
    uint8_t *at = spelt.ptr, *end = at + spelt.len, *escape;
    while ((escape = memchr(at, '\\', end - at))) {
        append_text(&decoded, (text){at, escape - at});
        if (escape[1] != 'u') {
            PUSH(&decoded, MEANINGS[strchr(LETTERS, escape[1]) - LETTERS]);
            at = escape + 2;
            continue;
        }
        uint32_t point = read_hex(escape + 2);
        at = escape + 6;
        uint32_t next = end - at >= 6 && at[0] == '\\' && at[1] == 'u' ? read_hex(at + 2) : 0;
        if ((point & 0xFC00) == 0xD800 && (next & 0xFC00) == 0xDC00) {
            point = 0x10000 + ((point & 0x3FF) << 10 | (next & 0x3FF));
            at += 6;
        }
        append_utf8(&decoded, point);
    }
    append_text(&decoded, (text){at, end - at});
    return decoded;
}

void append_quoted(text *to, text content) {
    append(to, "\"");
    for (size_t at = 0; at < content.len; at++) {
        uint8_t byte = content.ptr[at];
        if (byte < ' ' || byte == '"' || byte == '\\') {
            append(to, "\\u00");
            append_number(to, byte >> 4);
            byte = "0123456789abcdef"[byte & 15];
        }
        PUSH(to, byte);
    }
    append(to, "\"");
}
