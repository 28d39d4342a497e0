//! The connection to one MCP server, over stdio or HTTP. One that is lost is made again for the next call.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{CallToolRequestParams, CallToolResult, ClientJsonRpcMessage, ServerJsonRpcMessage, Tool};
use rmcp::service::{ClientInitializeError, RunningService};
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport, Transport};
use rmcp::{RoleClient, ServiceError, ServiceExt};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::Environment;
use crate::base::lock;
use crate::engine::McpServer;
use crate::engine::direct::http;
use crate::process::Tree;

const START_TIME: Duration = Duration::from_secs(30);
const CALL_TIME: Duration = Duration::from_secs(600);
/// The code with which remote servers tend to refuse a session that they have forgotten.
const LOST_SESSION: i32 = -32_000;

/// Its process ends when it is dropped. Each error says why, in words that read on from a colon.
#[derive(derive_new::new)]
pub(super) struct Server {
    settings: McpServer,
    cwd: PathBuf,
    environment: Environment,
    #[new(default)]
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
}

#[derive(derive_new::new)]
struct Connection {
    client: RunningService<RoleClient, ()>,
    process: Option<(Tree, Mutex<Child>)>,
    #[new(default)]
    has_failed: AtomicBool,
}

impl Connection {
    fn is_lost(&self) -> bool {
        let has_exited = self.process.as_ref().is_some_and(|(_, child)| !matches!(lock(child).try_wait(), Ok(None)));
        has_exited || self.has_failed.load(Ordering::Relaxed) || self.client.is_transport_closed()
    }
}

impl Server {
    /// Its tools, and its instructions for the model.
    pub(super) async fn introduce(&self) -> Result<(Vec<Tool>, Option<String>), String> {
        within(START_TIME, async {
            let client = &self.connected().await?.client;
            let tools = client.list_all_tools().await.map_err(explain)?;
            Ok((tools, client.peer_info().and_then(|info| info.instructions.clone())))
        })
        .await
    }

    /// A call that fails is not made again, since the server may have acted on it.
    pub(super) async fn call(&self, request: CallToolRequestParams) -> Result<CallToolResult, String> {
        let connection = within(START_TIME, self.connected()).await?;
        let answer = within(CALL_TIME, async { Ok(connection.client.call_tool(request).await) }).await;
        let is_sound = match &answer {
            Err(_) | Ok(Err(ServiceError::TransportClosed | ServiceError::TransportSend(_))) => false,
            Ok(Err(ServiceError::McpError(error))) => connection.process.is_some() || error.code.0 != LOST_SESSION,
            Ok(_) => true,
        };
        connection.has_failed.fetch_or(!is_sound, Ordering::Relaxed);
        let sequel = if is_sound { "" } else { ". The next call connects to it again" };
        answer.and_then(|answer| answer.map_err(explain)).map_err(|why| why + sequel)
    }

    async fn connected(&self) -> Result<Arc<Connection>, String> {
        let mut current = self.connection.lock().await;
        if let Some(mut lost) = current.take_if(|connection| connection.is_lost())
            && let Some(Connection { process: Some((tree, _)), .. }) = Arc::get_mut(&mut lost)
        {
            // It may hold a port or a lock that its successor needs.
            tree.kill().await;
        }
        let connection = match (&*current, &self.settings.command, &self.settings.url) {
            (Some(connection), ..) => return Ok(connection.clone()),
            (_, Some(program), _) => self.start(program).await?,
            (_, _, Some(url)) => self.reach(url).await?,
            _ => return Err("it has neither a `command` nor a `url`".to_owned()),
        };
        Ok(current.insert(Arc::new(connection)).clone())
    }

    async fn start(&self, program: &str) -> Result<Connection, String> {
        let McpServer { args, env, .. } = &self.settings;
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.cwd).env_clear().envs(self.environment.iter()).envs(env);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let (mut child, tree) =
            Tree::spawn(&mut command, &[], &[]).map_err(|cause| format!("{program} cannot start ({cause})"))?;
        let pipes = child.stdout.take().zip(child.stdin.take()).ok_or("it has no pipes")?;
        Ok(Connection::new(().serve(pipes).await.map_err(explain_start)?, Some((tree, child.into()))))
    }

    async fn reach(&self, url: &str) -> Result<Connection, String> {
        if self.settings.transport.as_deref() == Some("sse") {
            return Err("Direct connects over stdio and HTTP, and not over the older `sse`".to_owned());
        }
        let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let parsed = parsed.ok_or("its `url` is not an http:// or https:// address")?;
        let header = |(name, value): (&String, &String)| {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            header.ok_or_else(|| format!("its header {name:?} is not valid"))
        };
        let headers: HashMap<_, _> = self.settings.headers.iter().map(header).collect::<Result<_, _>>()?;
        let client = http::client_for(&parsed, &self.environment).await.map_err(|error| error.message)?;
        let config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers);
        let transport = StreamableHttpClientTransport::with_client(client, config.reinit_on_expired_session(true));
        Ok(Connection::new(().serve(EndsOnRefusal::new(transport)).await.map_err(explain_start)?, None))
    }
}

/// Closes the connection at an error that names no request. Many servers answer so for a session that they have
/// forgotten, and rmcp would leave the call waiting.
#[derive(derive_new::new)]
struct EndsOnRefusal<T> {
    inner: T,
    #[new(default)]
    has_begun: bool,
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for EndsOnRefusal<T> {
    type Error = T::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.inner.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        match (self.inner.receive().await?, std::mem::replace(&mut self.has_begun, true)) {
            (ServerJsonRpcMessage::Error(refusal), true) if refusal.id.is_none() => None,
            (message, _) => Some(message),
        }
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.inner.close().await
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    timeout(limit, work).await.unwrap_or_else(|_| Err(format!("it did not answer in {} s", limit.as_secs())))
}

fn explain(cause: ServiceError) -> String {
    match cause {
        ServiceError::TransportSend(cause) => explain_transport(cause),
        ServiceError::TransportClosed => "the connection was lost".to_owned(),
        cause => cause.to_string(),
    }
}

fn explain_start(cause: ClientInitializeError) -> String {
    match cause {
        ClientInitializeError::TransportError { error, .. } => explain_transport(error),
        cause => cause.to_string(),
    }
}

/// Leaves out the transport's type and the address, which may hold a key.
fn explain_transport(cause: DynamicTransportError) -> String {
    match cause.error.downcast::<StreamableHttpError<reqwest::Error>>().map(|cause| *cause) {
        Ok(StreamableHttpError::Client(cause)) => http::failure(cause).message,
        Ok(StreamableHttpError::AuthRequired(_)) => "it wants a valid token in an `Authorization` header".to_owned(),
        Ok(cause) => cause.to_string(),
        Err(cause) => cause.to_string(),
    }
}
