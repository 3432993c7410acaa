//! The console's files, and the security headers of every admin response.

use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, header};
use include_dir::{Dir, include_dir};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/console");

/// Trusted types with no policy make the browser refuse to read any string as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// These files are the same on every gateway, and must load before the page can ask for a token.
pub fn is_static(path: &str) -> bool {
    path == "/" || path.starts_with("/console/")
}

pub async fn index() -> Response {
    file(Path("index.html".to_owned())).await
}

pub async fn file(Path(path): Path<String>) -> Response {
    let media_type = match path.rsplit('.').next() {
        Some("html") => Some("text/html; charset=utf-8"),
        Some("css") => Some("text/css; charset=utf-8"),
        Some("js") => Some("text/javascript; charset=utf-8"),
        Some("svg") => Some("image/svg+xml"),
        _ => None,
    };
    match media_type.zip(FILES.get_file(&path)) {
        Some((media_type, file)) => {
            ([(header::CONTENT_TYPE, media_type)], file.contents()).into_response()
        }
        None => super::not_found().await.into_response(),
    }
}

pub async fn add_security_headers(mut response: Response) -> Response {
    let headers = [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
        ("cache-control", "no-store"),
    ];
    for (name, value) in headers {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
