// Refuses a request that holds a credential. The host runs the searches over every string in the
// body, so nothing is copied into the plugin.

#include "plugin.h"

#define SECRET(what, regex) {"The request holds " what ". Remove it and try again.", regex}
// Keeps a prefix from matching inside a word, or by chance inside an image's base64.
#define START "(?:^|[^A-Za-z0-9+/_-])"

static const struct {
    const char *refusal, *regex;
} SECRETS[] = {
    SECRET("a private key", "-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----"),
    SECRET("an AWS access key", START "(AKIA|ASIA)[A-Z0-9]{16}(?-u:\\b)"),
    SECRET("a GitHub token", START "(gh[pousr]_[A-Za-z0-9]{36}|github_pat_[A-Za-z0-9_]{40})"),
    SECRET("a Slack token", START "xox[abprs]-[0-9]+-[A-Za-z0-9-]{10}"),
    SECRET("a Google API key", START "AIza[A-Za-z0-9_-]{35}"),
    SECRET("a model provider's API key", START "sk-[A-Za-z0-9_-]{32}"),
};
enum { COUNT = sizeof SECRETS / sizeof *SECRETS };

static host_own_pattern_t patterns[COUNT];

bool exports_routing_configure(plugin_string_t *options, plugin_string_t *error) {
    size_t length = options->len;
    plugin_string_free(options);
    if (length > sizeof "{}" - 1) {
        plugin_string_dup(error, "the patterns are built in, and there are no options");
        return false;
    }
    for (int at = 0; at < COUNT; at++) {
        plugin_string_t regex;
        plugin_string_set(&regex, SECRETS[at].regex);
        if (!host_static_pattern_regex(&regex, &patterns[at], error)) return false;
    }
    return true;
}

void exports_routing_route(host_borrow_request_t request, exports_routing_decision_t *decision) {
    decision->tag = EXPORTS_ROUTING_DECISION_NO_MATCH;
    for (int at = 0; at < COUNT; at++) {
        if (host_method_request_body_matches(request, host_borrow_pattern(patterns[at]))) {
            decision->tag = EXPORTS_ROUTING_DECISION_REFUSE;
            decision->val.refuse.status = 400;
            plugin_string_dup(&decision->val.refuse.message, SECRETS[at].refusal);
            return;
        }
    }
}
