//! Types and calls generated from `wit/`. The worlds share one copy of the imported interfaces.

mod imports {
    wasmtime::component::bindgen!({
        path: "wit",
        inline: "package agentrouter:gateway;
            world imports {
                import agentrouter:plugin/host@0.1.0;
                import agentrouter:plugin/types@0.1.0;
            }",
        world: "agentrouter:gateway/imports",
        // Only the calls that may wait, for a dialect, a classifier or another thread, are async: the others cost less without.
        imports: {
            "agentrouter:plugin/host.[method]request.text": async | trappable,
            "agentrouter:plugin/host.[method]request.text-contains": async | trappable,
            "agentrouter:plugin/host.[method]request.has-tools": async | trappable,
            "agentrouter:plugin/host.[method]request.has-images": async | trappable,
            "agentrouter:plugin/host.[method]request.tokens": async | trappable,
            "agentrouter:plugin/host.[method]request.body-matches": async | trappable,
            "agentrouter:plugin/host.[method]pattern.is-match": async | trappable,
            "agentrouter:plugin/host.[static]pattern.regex": async | trappable,
            "agentrouter:plugin/host.[method]request.intent": async | trappable,
            "agentrouter:plugin/host.[method]request.intent-confidence": async | trappable,
            default: trappable,
        },
    });
}

macro_rules! world {
    ($module:ident, $world:literal, $($shared:tt)*) => {
        pub mod $module {
            wasmtime::component::bindgen!({
                path: "wit",
                world: $world,
                exports: { default: async },
                with: { "agentrouter:plugin/host": crate::wit::host, $($shared)* },
            });
        }
    };
}

world!(router, "router",);
world!(selector, "selector",);
world!(conditions, "conditions",);
world!(adapter, "adapter", "agentrouter:plugin/types": crate::wit::types);
world!(dialect, "dialect", "agentrouter:plugin/types": crate::wit::types);

pub use adapter::exports::agentrouter::plugin::adapting;
pub use conditions::exports::agentrouter::plugin::evaluating;
pub use dialect::exports::agentrouter::plugin::translating;
pub use imports::agentrouter::plugin::{host, types};
pub use router::exports::agentrouter::plugin::routing;
pub use selector::exports::agentrouter::plugin::selecting;

impl types::Usage {
    pub const NONE: Self = Self {
        input_tokens: 0,
        output_tokens: 0,
        cache_read_tokens: 0,
        cache_write_tokens: 0,
        reasoning_tokens: 0,
    };

    pub fn combine(self, other: Self, each: fn(u32, u32) -> u32) -> Self {
        Self {
            input_tokens: each(self.input_tokens, other.input_tokens),
            output_tokens: each(self.output_tokens, other.output_tokens),
            cache_read_tokens: each(self.cache_read_tokens, other.cache_read_tokens),
            cache_write_tokens: each(self.cache_write_tokens, other.cache_write_tokens),
            reasoning_tokens: each(self.reasoning_tokens, other.reasoning_tokens),
        }
    }
}
