//! The two HTTP ports: ingest, and the read-only admin port.

mod admin;
mod auth;
mod body;
mod changes;
mod connections;
mod ingest;
mod keys;
mod otlp;
mod parquet;
mod peers;
pub mod protocol;
mod reply;

pub use admin::serve as admin;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
pub use connections::{ListenAddress, Shutdown, bind};
pub use ingest::serve as ingest;

/// A reply whose body is `{"error": MESSAGE}`.
pub(crate) struct ErrorReply {
    status: StatusCode,
    message: String,
}

impl ErrorReply {
    fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }
}

impl IntoResponse for ErrorReply {
    fn into_response(self) -> Response {
        let body = Json(serde_json::json!({"error": self.message}));
        let mut response = (self.status, body).into_response();
        let headers = response.headers_mut();
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
        } else if self.status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

/// Answers a request that matches no route by naming the routes.
fn or_list_routes<S: Clone + Send + Sync + 'static>(
    router: Router<S>,
    routes: &'static str,
) -> Router<S> {
    let list_routes =
        move |status| async move { ErrorReply::new(status, format!("this port serves {routes}")) };
    router
        .fallback(move || list_routes(StatusCode::NOT_FOUND))
        .method_not_allowed_fallback(move || list_routes(StatusCode::METHOD_NOT_ALLOWED))
}
