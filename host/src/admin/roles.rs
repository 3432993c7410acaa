//! What someone whom the issuer knows may do on the admin listener.

use http::request::Parts;
use http::{Method, StatusCode};

use super::{Failure, Identity, failure};
use crate::access::Keys;
use crate::sign_in::{Issuer, Person};

/// Every other route is for admins. Each of these narrows its answer to [`Identity::owner`].
/// A `*` stands for one segment of the path.
const OPEN_TO_PEOPLE: [(Method, &str); 11] = [
    (Method::GET, "/api/me"),
    (Method::GET, "/api/connect"),
    (Method::GET, "/api/usage"),
    (Method::GET, "/api/teams"),
    (Method::GET, "/api/requests"),
    (Method::GET, "/api/requests/*"),
    (Method::GET, "/api/keys"),
    (Method::POST, "/api/keys"),
    (Method::GET, "/api/keys/*"),
    (Method::DELETE, "/api/keys/*"),
    (Method::POST, "/api/keys/*/rotate"),
];
/// With the value `person`, an admin sees and makes their own things, as on their own page.
const ROLE_HEADER: &str = "x-agentrouter-role";

fn is_open_to_people(head: &Parts) -> bool {
    let segments = || head.uri.path().split('/');
    OPEN_TO_PEOPLE.iter().any(|(method, route)| {
        *method == head.method
            && route.split('/').count() == segments().count()
            && route.split('/').zip(segments()).all(|(own, given)| own == "*" || own == given)
    })
}

/// The role follows the config in service, so a change to `admins` holds for open sessions too.
pub fn identity(
    issuer: &Issuer,
    keys: &Keys,
    person: &Person,
    head: &Parts,
) -> Result<Identity, Failure> {
    let (is_open, name) = (is_open_to_people(head), person.name.clone());
    let steps_down = is_open && head.headers.get(ROLE_HEADER).is_some_and(|role| role == "person");
    if issuer.is_admin(person) && !steps_down {
        Ok(Identity::Admin { name })
    } else if is_open {
        Ok(Identity::Person { id: person.id.clone(), name, teams: person.teams(keys) })
    } else {
        Err(failure(StatusCode::FORBIDDEN, "Only an admin may do this."))
    }
}
