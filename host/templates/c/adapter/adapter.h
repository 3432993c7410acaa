// What the adapter's files share.

#pragma once

#include "json.h"

typedef exports_adapting_list_event_t event_list;

// Writes the pivot as plain OpenAI chat, without the gateway's extensions.
typedef struct {
    text body;
    // A JSON object: the client's name for each tool that goes up under another.
    text tool_names;
    plugin_list_string_t dropped;
    // Set if the request cannot be carried.
    const char *unsupported;
} chat_writer;

// Reads one reply.
typedef struct {
    json tool_names;
    // The index of each tool call so far.
    struct {
        uint32_t *ptr;
        size_t len;
    } calls;
} reply_reader;

exports_adapting_list_edit_t relay_edits(host_borrow_target_t target, host_borrow_request_t request);
void write_body(chat_writer *writer, host_borrow_target_t target, json pivot);

// Ends in NULL.
extern const char *const FAILING_REASONS[];

// A whole reply has its content in the member `message`, and a chunk in `delta`.
void read_reply(reply_reader *reader, text source, const char *member, event_list *events);
types_failure_t read_error(uint16_t status, text body);
