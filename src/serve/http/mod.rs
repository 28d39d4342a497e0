//! Sessions over HTTP, and their events over SSE.

mod ag_ui;
mod api;
mod browse;
mod failure;
mod guard;
mod limits;
mod project;
mod routes;
mod sessions;
mod state;

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt;
use futures::FutureExt;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::limits::Settings;
use self::state::State;
use super::hub::Hub;
use super::off_runtime;
use crate::{Access, Approve, Error, ErrorKind, Runner, SessionSpec};

/// How long turns get to end, and clients to read those ends, once the server is stopping.
const FAREWELL_TIME: Duration = Duration::from_secs(2);

/// Describes a [`Server`]. Nothing happens until [`bind`](Self::bind).
#[derive(Debug, Clone)]
#[must_use]
pub struct ServerBuilder {
    runner: Runner,
    settings: Settings,
}

impl ServerBuilder {
    /// Sets where it listens. By default, a free port on loopback.
    pub fn address(mut self, address: impl Into<SocketAddr>) -> Self {
        self.settings.address = address.into();
        self
    }

    /// Adds a folder that sessions may work in or under. There must be one; the first is the default.
    pub fn root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.roots.push(folder.into());
        self
    }

    /// Sets the widest access that any session gets. By default, [`Access::Workspace`].
    pub fn access(mut self, access: Access) -> Self {
        self.settings.access = access;
        self
    }

    /// Sets the approval policy. By default, [`Approve::Ask`]: clients answer.
    pub fn approve(mut self, policy: Approve) -> Self {
        self.settings.approve = policy;
        self
    }

    /// Lets every session's commands use the network.
    pub fn network(mut self, allowed: bool) -> Self {
        self.settings.grants.network = Some(allowed);
        self
    }

    /// Gives every session a standing approval, as [`SessionBuilder::allow_command`](crate::SessionBuilder::allow_command).
    pub fn allow_command(mut self, pattern: impl Into<String>) -> Self {
        self.settings.grants.allow_commands.get_or_insert_default().push(pattern.into());
        self
    }

    /// Sets the engine of a new session that names none.
    pub fn engine(mut self, name: impl Into<String>) -> Self {
        self.settings.engine = Some(name.into());
        self
    }

    /// Sets the model of a new session that names none, and no other engine.
    pub fn model(mut self, name: impl Into<String>) -> Self {
        self.settings.model = Some(name.into());
        self
    }

    /// Sets the effort of a new session that names none, and no other engine.
    pub fn effort(mut self, level: impl Into<String>) -> Self {
        self.settings.effort = Some(level.into());
        self
    }

    /// Limits the sessions that have a live engine: 32 by default. An idle one makes room for another.
    pub fn max_live(mut self, sessions: usize) -> Self {
        self.settings.max_live = sessions;
        self
    }

    /// Closes a session and its engine after this long with no turn: five minutes by default.
    pub fn close_idle_after(mut self, idle: Duration) -> Self {
        self.settings.close_idle_after = idle;
        self
    }

    /// Lets pages from another origin, such as `http://localhost:5173`, call it. They still need the token.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.settings.origins.push(origin.into());
        self
    }

    /// Answers to another host name than its own address and `localhost`.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.settings.hosts.push(name.into());
        self
    }

    /// Checks the settings, makes a token and starts to listen.
    pub async fn bind(self) -> Result<Server, Error> {
        let Self { runner, mut settings } = off_runtime(|| self.checked()).await?;
        let address = settings.address;
        let unusable =
            |cause| Error::new(ErrorKind::Network, format!("cannot listen on {address}: {cause}. Try another port."));
        let listener = TcpListener::bind(address).await.map_err(unusable)?;
        settings.address = listener.local_addr().map_err(unusable)?;
        let token = format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        let hub = Hub::new(runner.clone(), token.clone(), settings.max_live);
        Ok(Server { listener, state: Arc::new(State { runner, hub, settings, token, unstored: Default::default() }) })
    }

    fn checked(mut self) -> Result<Self, Error> {
        let invalid = |message: String| Error::new(ErrorKind::InvalidRequest, message);
        if self.settings.roots.is_empty() || self.settings.max_live == 0 {
            return Err(invalid("a server needs a root, and room for at least one live session".to_owned()));
        }
        for root in &mut self.settings.roots {
            let folder = root.canonicalize().ok().filter(|folder| folder.is_dir() && folder.to_str().is_some());
            *root = folder.ok_or_else(|| invalid(format!("the root {} is not a folder", root.display())))?;
        }
        let is_origin = |origin: &&String| origin.split_once("://").is_some_and(|(_, host)| !host.contains(['/', '*']));
        if let Some(origin) = self.settings.origins.iter().find(|origin| !is_origin(origin)) {
            return Err(invalid(format!("{origin:?} is not an origin. Write it as http://HOST:PORT, with no path.")));
        }
        self.settings.grants.check()?;
        let names = self.runner.engine_names();
        match self.settings.engine.as_deref().filter(|name| !names.contains(name)) {
            Some(name) => Err(invalid(format!("there is no engine {name:?}. Choose from {}.", names.join(", ")))),
            None => Ok(self),
        }
    }
}

/// The HTTP API, the AG-UI endpoint and the console.
///
/// ```no_run
/// # async fn serve() -> Result<(), kinet::Error> {
/// let server = kinet::serve::Server::builder(kinet::Runner::new()?).root(".").bind().await?;
/// println!("{}/#token={}", server.url(), server.token());
/// server.run(std::future::pending()).await
/// # }
/// ```
pub struct Server {
    listener: TcpListener,
    state: Arc<State>,
}

impl Server {
    /// Describes a server of `runner`'s sessions.
    pub fn builder(runner: Runner) -> ServerBuilder {
        let settings = Settings {
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            roots: Vec::new(),
            access: Access::Workspace,
            approve: Approve::Ask,
            grants: SessionSpec::default(),
            engine: None,
            model: None,
            effort: None,
            max_live: 32,
            close_idle_after: Duration::from_secs(300),
            origins: Vec::new(),
            hosts: Vec::new(),
        };
        ServerBuilder { runner, settings }
    }

    /// The OpenAPI document of the routes under `/v1`.
    pub fn openapi() -> Value {
        routes::api().document()
    }

    /// The JSON Schema of an [`Event`](crate::Event).
    pub fn event_schema() -> Value {
        api::event_schema()
    }

    /// Its address, with no slash at the end.
    pub fn url(&self) -> String {
        let mut address = self.state.settings.address;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        format!("http://{address}")
    }

    /// What every API request must bear. Whoever has it can run commands as you.
    pub fn token(&self) -> &str {
        &self.state.token
    }

    /// Serves until `stop`, and then cancels the running turns and ends their engines.
    pub async fn run(self, stop: impl Future<Output = ()> + Send) -> Result<(), Error> {
        let Self { listener, state } = self;
        let router = routes::router().with_state(state.clone());
        let router = router.layer(axum::middleware::from_fn_with_state(state.clone(), guard::check));
        // A delta must not wait for the acknowledgement of the one before it.
        let listener = listener.tap_io(|connection| {
            connection.set_nodelay(true).unwrap_or_else(|cause| tracing::debug!("cannot set TCP_NODELAY: {cause}"));
        });
        let stopped = CancellationToken::new();
        let serving = axum::serve(listener, router).with_graceful_shutdown(stopped.clone().cancelled_owned());
        let housekeeping = async {
            let mut stop = std::pin::pin!(stop);
            let idle = state.settings.close_idle_after;
            let pause = (idle / 4).clamp(Duration::from_millis(10), Duration::from_secs(5));
            while tokio::time::timeout(pause, &mut stop).await.is_err() {
                state.hub.close_idle(idle).await;
            }
            stopped.cancel();
            state.hub.shut_down().await;
        };
        let overdue = stopped.cancelled().then(|()| tokio::time::sleep(FAREWELL_TIME));
        let serving = async {
            tokio::select! { served = serving.into_future() => served, () = overdue => Ok(()) }
        };
        let (served, ()) = tokio::join!(serving, housekeeping);
        served.map_err(|cause| Error::new(ErrorKind::Network, format!("the server failed: {cause}")))
    }
}

/// Leaves out the token.
impl fmt::Debug for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Server").field("url", &self.url()).finish_non_exhaustive()
    }
}
