// What goes upstream: edits to a relayed request, or a body written from the pivot.

#include <ctype.h>

#include "adapter.h"

static const char *const LIMITS[] = {"max_tokens", "max_completion_tokens", NULL};
static const char *const COPIED[] = {
    "temperature", "top_p", "presence_penalty", "frequency_penalty", "seed",
    "stop",        "response_format", "reasoning_effort", NULL,
};
static const char *const HANDLED[] = {
    "model", "messages",    "stream", "stream_options", "session_id",
    "tools", "tool_choice", "parallel_tool_calls", NULL,
};
// Leaving one of these out would change the answer, unless it has a neutral value.
static const char *const BINDING[] = {"n", "logprobs", "logit_bias", "functions", "audio", NULL};
static const char *const NEUTRAL[] = {"1", "1.0", "false", "{}", "[]", NULL};

static void append_model(text *to, host_borrow_target_t target) {
    SCOPED text model;
    host_method_target_model(target, &model);
    append_quoted(to, model);
}

// In brackets, since jsmn cannot tell where a bare number ends.
static text fetch(host_borrow_request_t request, text pointer) {
    SCOPED text value = {0};
    text wrapped = copy("[");
    if (host_method_request_json(request, &pointer, &value)) append_text(&wrapped, value);
    append(&wrapped, "]");
    return wrapped;
}

// Clients echo this extension of the gateway's, and providers refuse it.
static void remove_reasoning(host_borrow_request_t request, exports_adapting_list_edit_t *edits) {
    text name = view("reasoning_blocks");
    if (!host_method_request_body_contains(request, &name)) return;
    SCOPED text source = fetch(request, view("/messages"));
    SCOPED_JSON json wrapped = json_parse(source);
    uint32_t index = 0;
    EACH(message, json_first(wrapped)) {
        EACH(key, message) {
            if (!json_is(key, "reasoning_blocks")) continue;
            text pointer = copy("/messages/");
            append_number(&pointer, index);
            append(&pointer, "/reasoning_blocks");
            PUSH(edits, {.pointer = pointer});
        }
        index++;
    }
}

exports_adapting_list_edit_t relay_edits(host_borrow_target_t target,
                                         host_borrow_request_t request) {
    exports_adapting_list_edit_t edits = {0};
    text model = {0};
    append_model(&model, target);
    PUSH(&edits, {copy("/model"), {true, model}});
    if (host_method_request_streamed(request)) {
        PUSH(&edits, {copy("/stream_options"), {true, copy("{\"include_usage\":true}")}});
    }
    uint32_t most;
    bool is_limited = host_method_target_max_output_tokens(target, &most);
    for (const char *const *name = LIMITS; is_limited && *name; name++) {
        exports_adapting_edit_t edit = {copy("/"), {.is_some = true}};
        append(&edit.pointer, *name);
        append_number(&edit.value.val, most);
        SCOPED text source = fetch(request, edit.pointer);
        SCOPED_JSON json asked = json_parse(source);
        if (json_count(json_first(asked)) > most) {
            PUSH(&edits, edit);
        } else {
            exports_adapting_edit_free(&edit);
        }
    }
    remove_reasoning(request, &edits);
    return edits;
}

// Adds a comma, unless this is the first item of its array or object.
static void separate(text *to) {
    if (!strchr("[{", to->ptr[to->len - 1])) append(to, ",");
}

static void begin_member(text *to, text name) {
    separate(to);
    append_quoted(to, name);
    append(to, ":");
}

static void copy_member(text *to, json object, const char *name) {
    json value = json_get(object, name);
    if (!value.token) return;
    begin_member(to, view(name));
    append_text(to, json_raw(value));
}

// The name if OpenAI allows it, or else a stand-in that is the same on every turn.
static text fit(text name, size_t longest) {
    text fitted = {0};
    uint32_t hash = 0x811c9dc5;
    for (size_t at = 0; at < name.len; at++) {
        uint8_t byte = name.ptr[at];
        PUSH(&fitted, isalnum(byte) || byte == '-' ? byte : '_');
        hash = (hash ^ byte) * 0x01000193;
    }
    if (equals(fitted, name) && name.len <= longest) return fitted;
    size_t room = longest - strlen("_4294967295");
    if (fitted.len > room) fitted.len = room;
    append(&fitted, "_");
    append_number(&fitted, hash);
    return fitted;
}

static void write_id(chat_writer *writer, json object, const char *member) {
    SCOPED text id = json_decode(json_get(object, member));
    if (id.len == 0) return;
    SCOPED text fitted = fit(id, 40);
    begin_member(&writer->body, view(member));
    append_quoted(&writer->body, fitted);
}

static void drop_cache_marker(chat_writer *writer, json holder) {
    if (!json_get(holder, "cache_control").token) return;
    for (size_t at = 0; at < writer->dropped.len; at++) {
        if (equals(writer->dropped.ptr[at], view("cache_control"))) return;
    }
    PUSH(&writer->dropped, copy("cache_control"));
}

// A tool, a call or a tool choice: each has its name in `function`.
static void write_function(chat_writer *writer, json holder) {
    json function = json_get(holder, "function");
    if (!function.token) writer->unsupported = "tools that are not functions";
    SCOPED text name = json_decode(json_get(function, "name"));
    SCOPED text fitted = fit(name, 64);
    if (!equals(fitted, name)) {
        begin_member(&writer->tool_names, fitted);
        append_quoted(&writer->tool_names, name);
    }
    append(&writer->body, "{\"type\":\"function\",\"function\":{\"name\":");
    append_quoted(&writer->body, fitted);
    const char *members[] = {"description", "parameters", "strict", "arguments", NULL};
    for (const char **member = members; *member; member++) {
        copy_member(&writer->body, function, *member);
    }
    append(&writer->body, "}");
    write_id(writer, holder, "id");
    append(&writer->body, "}");
}

// Writes the member `name` of `object`, unless it is empty.
static void write_list(chat_writer *writer, json object, const char *name,
                       void (*write_item)(chat_writer *, json)) {
    json list = json_get(object, name);
    if (!json_first(list).token) return;
    begin_member(&writer->body, view(name));
    append(&writer->body, "[");
    EACH(item, list) {
        separate(&writer->body);
        drop_cache_marker(writer, item);
        write_item(writer, item);
    }
    append(&writer->body, "]");
}

static void write_part(chat_writer *writer, json part) {
    append(&writer->body, "{");
    const char *members[] = {"type", "text", "image_url", "file", "input_audio", NULL};
    for (const char **member = members; *member; member++) copy_member(&writer->body, part, *member);
    append(&writer->body, "}");
}

// Strings are copied as they are spelt, so that a long conversation is never decoded.
static void write_content(chat_writer *writer, json message) {
    json content = json_get(message, "content");
    EACH(part, content) {
        if (json_is(json_get(part, "type"), "text")) continue;
        if (!json_is(json_get(message, "role"), "user")) {
            writer->unsupported = "images or files outside a user message";
        }
        write_list(writer, message, "content", write_part);
        return;
    }
    begin_member(&writer->body, view("content"));
    append(&writer->body, json_is(json_get(message, "is_error"), "true") ? "\"Error: " : "\"");
    if (json_is_string(content)) append_text(&writer->body, json_inside(content));
    EACH(part, content) {
        json piece = json_get(part, "text");
        drop_cache_marker(writer, part);
        if (json_is_string(piece)) append_text(&writer->body, json_inside(piece));
        if (json_next(part).token) append(&writer->body, "\\n\\n");
    }
    append(&writer->body, "\"");
}

static void write_message(chat_writer *writer, json message) {
    append(&writer->body, "{");
    copy_member(&writer->body, message, "role");
    copy_member(&writer->body, message, "name");
    write_content(writer, message);
    write_id(writer, message, "tool_call_id");
    write_list(writer, message, "tool_calls", write_function);
    append(&writer->body, "}");
}

static void write_tools(chat_writer *writer, json pivot) {
    if (!json_first(json_get(pivot, "tools")).token) return;
    write_list(writer, pivot, "tools", write_function);
    copy_member(&writer->body, pivot, "parallel_tool_calls");
    json choice = json_get(pivot, "tool_choice");
    if (json_first(choice).token) {
        begin_member(&writer->body, view("tool_choice"));
        write_function(writer, choice);
    } else {
        copy_member(&writer->body, pivot, "tool_choice");
    }
}

static void write_setting(chat_writer *writer, json key, uint32_t most_tokens) {
    json value = json_value(key);
    if (json_is_any(key, HANDLED) || equals(json_raw(value), view("null"))) return;
    SCOPED text name = json_decode(key);
    if (json_is_any(key, LIMITS) && json_count(value) > most_tokens) {
        begin_member(&writer->body, name);
        append_number(&writer->body, most_tokens);
    } else if (json_is_any(key, LIMITS) || json_is_any(key, COPIED)) {
        begin_member(&writer->body, name);
        append_text(&writer->body, json_raw(value));
    } else if (json_is_any(key, BINDING) && !json_is_any(value, NEUTRAL)) {
        writer->unsupported = "`n`, `logprobs`, `logit_bias`, `functions` or `audio`";
    } else {
        PUSH(&writer->dropped, json_decode(key));
    }
}

void write_body(chat_writer *writer, host_borrow_target_t target, json pivot) {
    *writer = (chat_writer){.body = copy("{\"model\":"), .tool_names = copy("{")};
    append_model(&writer->body, target);
    write_list(writer, pivot, "messages", write_message);
    write_tools(writer, pivot);
    if (json_is(json_get(pivot, "stream"), "true")) {
        append(&writer->body, ",\"stream\":true,\"stream_options\":{\"include_usage\":true}");
    }
    uint32_t most;
    if (!host_method_target_max_output_tokens(target, &most)) most = UINT32_MAX;
    EACH(key, pivot) write_setting(writer, key, most);
    append(&writer->body, "}");
    append(&writer->tool_names, "}");
}
