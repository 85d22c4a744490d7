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
mod watched_body;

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

    fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }
}

impl IntoResponse for ErrorReply {
    fn into_response(self) -> Response {
        let body = Json(serde_json::json!({"error": self.message}));
        let mut response = (self.status, body).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        with_retry_after(response)
    }
}

/// Tells the client when to try again, if the status is 503.
fn with_retry_after(mut response: Response) -> Response {
    if response.status() == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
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
