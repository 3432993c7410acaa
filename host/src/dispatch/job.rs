//! A request that has been admitted and routed, with what the features have added to it.

use std::sync::Arc;

use super::exchange::Exchange;
use super::prefix::Prefix;
use crate::access::Caller;
use crate::core::memory::MemoryReservation;
use crate::core::request::{CachePlan, Request};
use crate::routing::Route;
use crate::upstream::{Group, Model};

#[derive(Clone)]
pub struct Job {
    pub exchange: Arc<Exchange>,
    pub request: Arc<Request>,
    pub caller: Caller,
    pub route: Route,
    pub continuity: Continuity,
    pub reply_as: Option<ReplyAs>,
}

/// What earlier requests mean for the dispatch of this one.
#[derive(Clone, Default)]
pub struct Continuity {
    /// The model of the session or conversation in each of the route's targets.
    pub replicas: Vec<Arc<str>>,
    /// None for the gateway's own calls, and for a short request that has no choice of replicas.
    pub prefix: Option<Arc<Prefix>>,
    /// Set if the request is sent again only to renew the provider's prompt cache.
    pub renewal: Option<Arc<CachePlan>>,
    /// The model that holds the state which the request names, such as its previous response.
    pub holder: Option<String>,
    /// The request adds to a conversation or uses a container, so no stored reply can answer it.
    pub changes_upstream_state: bool,
    /// The items before this position came from stored history. Zero if none did.
    pub stored_until: usize,
    /// Keeps a stored history counted against the total on memory while the job lives.
    pub _memory: Option<Arc<MemoryReservation>>,
}

/// Marks a workflow's step whose answer is the client's reply. That answer takes the workflow's
/// name and the client's API.
#[derive(Clone)]
pub struct ReplyAs {
    pub target: Arc<Group>,
    pub client: Arc<Request>,
}

impl Job {
    pub fn new(
        exchange: &Arc<Exchange>,
        request: Arc<Request>,
        caller: Caller,
        route: Route,
    ) -> Arc<Self> {
        let rule = route.rule.as_ref().map(|rule| rule.name.as_str());
        tracing::debug!(id = exchange.id, rule, target = route.targets[0].name, "routed");
        exchange.note(|record| record.follow(&route));
        Arc::new(Self {
            exchange: exchange.clone(),
            request,
            caller,
            route,
            continuity: Continuity::default(),
            reply_as: None,
        })
    }

    /// Whether both the caller's key and the routing rules let `model` read the request.
    pub fn may_call(&self, model: &Arc<Model>) -> bool {
        self.caller.may_use(model) && self.route.permitted.includes(model)
    }

    /// The target under whose name a model at `rank` serves.
    pub fn target(&self, rank: usize) -> &Group {
        self.reply_as.as_ref().map_or(&self.route.targets[rank], |reply_as| &reply_as.target)
    }

    /// An empty reservation for a buffer that is filled on behalf of this job's caller.
    pub fn reserve_memory(&self) -> MemoryReservation {
        MemoryReservation::new(&self.exchange.snapshot.config.server, self.caller.account_name())
    }

    /// The request in whose API the answer is written.
    pub fn client(&self) -> &Arc<Request> {
        self.reply_as.as_ref().map_or(&self.request, |reply_as| &reply_as.client)
    }
}
