//! Routes with typed requests and replies, from which both the router and its OpenAPI document come.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequestParts, Query, RawPathParams, Request};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, NoContent, Response};
use axum::routing::{MethodFilter, on};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use schemars::generate::SchemaSettings;
use schemars::transform::RemoveRefSiblings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::failure::Failure;
use super::state::State;
use crate::Event;
use crate::serve::off_runtime;

type Describe = Box<dyn Fn(&mut SchemaGenerator) -> Value + Send>;

#[derive(Default)]
pub(super) struct Api {
    pub router: Router<Arc<State>>,
    operations: Vec<(&'static str, Method, Describe)>,
}

impl Api {
    /// Adds a route. Its handler's types say what it takes and gives.
    pub(super) fn route<Q, B, R, F>(
        mut self,
        (method, path): (Method, &'static str),
        (name, summary): (&'static str, &'static str),
        handler: impl Fn(Call<Q, B>) -> F + Copy + Send + Sync + 'static,
    ) -> Self
    where
        Q: DeserializeOwned + JsonSchema + Send + 'static,
        B: DeserializeOwned + JsonSchema + Send + 'static,
        R: Reply + 'static,
        F: Future<Output = Result<R, Failure>> + Send + 'static,
    {
        let serve = move |axum::extract::State(state), request: Request| async move {
            handler(Call::read(state, request).await?).await
        };
        let filter = MethodFilter::try_from(method.clone()).unwrap_or(MethodFilter::GET);
        self.router = self.router.route(path, on(filter, serve));
        let describe = move |schemas: &mut SchemaGenerator| {
            let ((status, content), (_, failure)) = (R::describe(schemas), Json::<Failure>::describe(schemas));
            let mut operation = json!({
                "operationId": name,
                "summary": summary,
                "parameters": parameters::<Q>(path, schemas),
                "responses": {
                    status.to_string(): { "description": "Success", "content": content },
                    "default": { "description": "The cause, and the fix", "content": failure },
                },
            });
            if TypeId::of::<B>() != TypeId::of::<Nothing>() {
                let content = json!({ "application/json": { "schema": schemas.subschema_for::<B>() } });
                operation["requestBody"] = json!({ "required": true, "content": content });
            }
            operation
        };
        self.operations.push((path, method, Box::new(describe)));
        self
    }

    pub(super) fn document(&self) -> Value {
        let mut schemas = settings().with(|to| to.definitions_path = "/components/schemas".into()).into_generator();
        schemas.subschema_for::<Event>();
        let mut paths = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (path, method, describe) in &self.operations {
            paths.entry(*path).or_default().insert(method.as_str().to_lowercase(), describe(&mut schemas));
        }
        json!({
            "openapi": "3.1.0",
            "info": { "title": "kinet", "version": "1", "description": "Ignore the fields and values that you do not know." },
            "security": [{ "token": [] }],
            "paths": paths,
            "components": {
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
                "schemas": schemas.take_definitions(true),
            },
        })
    }
}

pub(super) fn event_schema() -> Value {
    settings().into_generator().into_root_schema_for::<Event>().into()
}

/// Many code generators ignore whatever stands beside a `$ref`.
fn settings() -> SchemaSettings {
    SchemaSettings::draft2020_12().with_transform(RemoveRefSiblings::default())
}

fn parameters<Q: JsonSchema>(path: &str, schemas: &mut SchemaGenerator) -> Vec<Value> {
    let in_path = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path =
        in_path.map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }));
    let query = Q::json_schema(schemas).to_value();
    let is_required = |name: &str| query["required"].as_array().is_some_and(|names| names.contains(&name.into()));
    let in_query = query["properties"].as_object().into_iter().flatten();
    let in_query = in_query
        .map(|(name, schema)| json!({ "name": name, "in": "query", "required": is_required(name), "schema": schema }));
    in_path.chain(in_query).collect()
}

const MAX_BODY_BYTES: usize = 32 << 20;

/// The query or the body of a route that takes none.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Nothing {}

pub(super) struct Call<Q = Nothing, B = Nothing> {
    pub state: Arc<State>,
    /// The parameter in the route's path, if it has one.
    pub id: String,
    pub headers: HeaderMap,
    pub query: Q,
    pub body: B,
}

impl<Q: DeserializeOwned, B: DeserializeOwned> Call<Q, B> {
    async fn read(state: Arc<State>, request: Request) -> Result<Self, Failure> {
        let (mut head, body) = request.into_parts();
        let path = RawPathParams::from_request_parts(&mut head, &()).await;
        let path = path.map_err(|refusal| Failure::invalid(refusal.body_text()))?;
        let id = path.iter().next().map(|(_, value)| value.to_owned()).unwrap_or_default();
        let Query(query) = Query::try_from_uri(&head.uri).map_err(|refusal| Failure::invalid(refusal.body_text()))?;
        let too_large = || {
            let message = format!("the body is cut short, or over the limit of {} MiB", MAX_BODY_BYTES >> 20);
            Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message)
        };
        if axum::body::HttpBody::size_hint(&body).lower() > MAX_BODY_BYTES as u64 {
            return Err(too_large());
        }
        let bytes = axum::body::to_bytes(body, MAX_BODY_BYTES).await.map_err(|_| too_large())?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let body = serde_json::from_slice(if json.is_empty() { b"{}" } else { json })
            .map_err(|cause| Failure::invalid(format!("the body is not the JSON that this route takes: {cause}")))?;
        Ok(Self { state, id, headers: head.headers, query, body })
    }
}

/// Makes a handler of one that reads files or waits for a lock.
pub(super) fn blocking<Q: Send + 'static, B: Send + 'static, R: Send + 'static>(
    handler: fn(Call<Q, B>) -> R,
) -> impl Fn(Call<Q, B>) -> BoxFuture<'static, R> + Copy {
    move |call| Box::pin(off_runtime(move || handler(call)))
}

pub(super) trait Reply: IntoResponse {
    /// Its status, and its OpenAPI `content`.
    fn describe(schemas: &mut SchemaGenerator) -> (u16, Value);
}

pub(super) struct Json<T, const STATUS: u16 = 200>(pub T);

impl<T: Serialize, const STATUS: u16> IntoResponse for Json<T, STATUS> {
    fn into_response(self) -> Response {
        (StatusCode::from_u16(STATUS).unwrap_or_default(), axum::Json(self.0)).into_response()
    }
}

impl<T: Serialize + JsonSchema, const STATUS: u16> Reply for Json<T, STATUS> {
    fn describe(schemas: &mut SchemaGenerator) -> (u16, Value) {
        (STATUS, json!({ "application/json": { "schema": schemas.subschema_for::<T>() } }))
    }
}

impl Reply for NoContent {
    fn describe(_: &mut SchemaGenerator) -> (u16, Value) {
        (204, json!({}))
    }
}

/// Server-sent events, already framed. An empty chunk becomes a comment, which keeps a quiet connection open.
pub(super) struct EventStream(pub BoxStream<'static, String>);

impl IntoResponse for EventStream {
    fn into_response(self) -> Response {
        let chunks = self.0.map(|chunk| Ok::<_, Infallible>(if chunk.is_empty() { ":\n\n".to_owned() } else { chunk }));
        let headers = [(header::CONTENT_TYPE.as_str(), "text/event-stream"), ("x-accel-buffering", "no")];
        (headers, Body::from_stream(chunks)).into_response()
    }
}

impl Reply for EventStream {
    fn describe(_: &mut SchemaGenerator) -> (u16, Value) {
        (200, json!({ "text/event-stream": { "schema": { "type": "string" } } }))
    }
}
