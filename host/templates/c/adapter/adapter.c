// Speaks OpenAI's chat API upstream, and adds a header.

#include "adapter.h"

static const char NAME[] = "{{name}}";

// The endpoint may be an origin, a base URL or the operation's own URL.
static text chat_path(host_borrow_target_t target) {
    text path;
    host_method_target_path(target, &path);
    if (contains(path, "/chat/completions")) return path;
    bool has_version = false;
    for (char version[] = "/v0"; version[2] <= '9'; version[2]++) {
        has_version |= contains(path, version);
    }
    append(&path, has_version ? "/chat/completions" : "/v1/chat/completions");
    return path;
}

static exports_adapting_call_t new_call(host_borrow_target_t target) {
    exports_adapting_call_t call = {
        .path = chat_path(target),
        .credential.tag = EXPORTS_ADAPTING_CREDENTIAL_BEARER,
    };
    PUSH(&call.headers, {copy("x-adapter"), copy(NAME)});
    return call;
}

bool exports_adapting_describe(host_borrow_target_t target,
                               exports_adapting_description_t *description, text *error) {
    SCOPED text options;
    host_method_target_options(target, &options);
    if (!equals(options, view("{}"))) {
        *error = copy("this adapter takes no options");
        return false;
    }
    *description = (exports_adapting_description_t){
        .probe_path = {true, chat_path(target)},
        .credential.tag = EXPORTS_ADAPTING_CREDENTIAL_BEARER,
    };
    PUSH(&description->default_apis, copy("chat"));
    return true;
}

bool exports_adapting_relay(host_borrow_target_t target, host_borrow_request_t request,
                            exports_adapting_option_relayed_t *relayed, types_failure_t *error) {
    (void)error;
    relayed->is_some = true;
    relayed->val = (exports_adapting_relayed_t){
        .call = new_call(target),
        .edits = relay_edits(target, request),
    };
    for (const char *const *reason = FAILING_REASONS; *reason; reason++) {
        PUSH(&relayed->val.failing_reasons, copy(*reason));
    }
    return true;
}

bool exports_adapting_translate(host_borrow_target_t target, host_borrow_request_t request,
                                exports_adapting_operation_t operation, text *given,
                                exports_adapting_translation_t *translation,
                                types_failure_t *error) {
    (void)request;
    SCOPED text source = *given;
    SCOPED_JSON json pivot = json_parse(source);
    chat_writer writer = {.unsupported = "anything but conversations"};
    if (operation == EXPORTS_ADAPTING_OPERATION_CHAT) write_body(&writer, target, pivot);

    bool streamed = json_is(json_get(pivot, "stream"), "true");
    translation->tag = EXPORTS_ADAPTING_TRANSLATION_SEND;
    translation->val.send = (exports_adapting_translated_t){
        .call = new_call(target),
        .body = writer.body,
        .framing = streamed ? EXPORTS_ADAPTING_FRAMING_SSE : EXPORTS_ADAPTING_FRAMING_WHOLE,
        .state = writer.tool_names,
    };
    translation->val.send.call.dropped = writer.dropped;
    if (!writer.unsupported) return true;

    exports_adapting_translation_free(translation);
    *error = (types_failure_t){.kind = TYPES_FAILURE_KIND_UNSUPPORTED};
    append(&error->message, "the model cannot take ");
    append(&error->message, writer.unsupported);
    return false;
}

// An instance reads one reply at a time.
static reply_reader current;
static text current_state;

void exports_adapting_begin_stream(text *state) {
    json_free(&current.tool_names);
    free(current.calls.ptr);
    plugin_string_free(&current_state);
    current_state = *state;
    current = (reply_reader){.tool_names = json_parse(current_state)};
}

void exports_adapting_decode_reply(text *state, text *body, event_list *events) {
    exports_adapting_begin_stream(state);
    *events = (event_list){0};
    read_reply(&current, *body, "message", events);
    plugin_string_free(body);
}

void exports_adapting_decode_frames(exports_adapting_list_frame_t *frames, event_list *events) {
    *events = (event_list){0};
    for (size_t at = 0; at < frames->len; at++) {
        text data = frames->ptr[at].data;
        while (data.len > 0 && data.ptr[data.len - 1] <= ' ') data.len--;
        if (equals(data, view("[DONE]"))) {
            PUSH(events, {.tag = TYPES_EVENT_END});
        } else if (data.len > 0) {
            read_reply(&current, data, "delta", events);
        }
    }
    exports_adapting_list_frame_free(frames);
}

void exports_adapting_decode_error(uint16_t status, text *body, types_failure_t *failure) {
    *failure = read_error(status, *body);
    plugin_string_free(body);
}
