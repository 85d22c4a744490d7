//! The two HTTP ports: ingest, and the read-only admin port.

mod admin;
mod auth;
mod body;
mod changes;
mod connections;
mod ingest;
pub mod protocol;
mod reply;

pub use admin::serve as admin;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
pub use connections::{Address, bind};
pub use ingest::serve as ingest;

/// A reply that says `{"error": "..."}`.
struct Failure(StatusCode, String);

impl Failure {
    fn new(status: StatusCode, message: impl ToString) -> Self {
        Self(status, message.to_string())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = (self.0, Json(serde_json::json!({"error": self.1}))).into_response();
        let header = match self.0 {
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        response
            .headers_mut()
            .extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

/// Answers a request that matches no route by naming the routes.
fn or_list_routes<S: Clone + Send + Sync + 'static>(
    router: Router<S>,
    routes: &'static str,
) -> Router<S> {
    let failure =
        move |status| async move { Failure::new(status, format!("this port serves {routes}")) };
    router
        .fallback(move || failure(StatusCode::NOT_FOUND))
        .method_not_allowed_fallback(move || failure(StatusCode::METHOD_NOT_ALLOWED))
}
