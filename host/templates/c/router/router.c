// Sends a request to the target named in its X-Route header.
//
// A function frees the strings that it is given. What it returns comes from malloc, and the
// bindings free that.

#include <stdlib.h>

#include "plugin.h"

bool exports_routing_configure(plugin_string_t *options, plugin_string_t *error) {
    bool is_empty = options->len == sizeof "{}" - 1;
    plugin_string_free(options);
    if (!is_empty) plugin_string_dup(error, "this router takes no options");
    return is_empty;
}

void exports_routing_route(host_borrow_request_t request, exports_routing_decision_t *decision) {
    plugin_string_t name, target;
    plugin_string_set(&name, "x-route");
    if (!host_method_request_header(request, &name, &target) || target.len == 0) {
        decision->tag = EXPORTS_ROUTING_DECISION_NO_MATCH;
        return;
    }
    decision->tag = EXPORTS_ROUTING_DECISION_TARGETS;
    decision->val.targets = (plugin_list_string_t){.ptr = malloc(sizeof target), .len = 1};
    decision->val.targets.ptr[0] = target;
}
