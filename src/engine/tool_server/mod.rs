//! The host's tools as an MCP server on two named pipes, which any agent can start and no other user can reach.

pub(super) mod frames;

use std::fs::File;
use std::io;
use std::path::Path;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::frames::{Params, Reply};
use super::TurnIo;
use super::host_tools::{HostTool, STOPPING};
use super::kit::rpc::{self, Failure, Message};
use crate::base::error::Logged;
use crate::base::off_runtime;
use crate::process::write_frame;
use crate::request::McpServer;

/// It ends when either side does.
const RELAY: &str =
    r#"exec 3<&0; cat "$0/replies" & out=$!; (cat <&3 >"$0/requests"; kill $out) >/dev/null 2>&1 & wait $out"#;

/// Serves until it is dropped.
pub(super) struct ToolServer {
    /// What the agent is to start.
    pub relay: McpServer,
    /// The turn that calls belong to.
    pub turn: watch::Sender<Option<TurnIo>>,
    _task: JoinSet<Option<()>>,
}

impl ToolServer {
    /// Makes the pipes in a private `folder`.
    pub(super) async fn start(folder: &Path, tools: Vec<HostTool>, instructions: String) -> io::Result<Self> {
        let paths = ["requests", "replies"].map(|name| folder.join(name));
        let make = |path: std::path::PathBuf| {
            nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU)?;
            // Open both ways, so that it does not end when a relay closes it.
            File::options().read(true).write(true).open(path)
        };
        let [requests, replies] = off_runtime(move || paths.map(make)).await;
        let pipes = (pipe::Receiver::from_file(requests?)?, pipe::Sender::from_file(replies?)?);
        let ((turn, turns), mut task) = (watch::channel(None), JoinSet::new());
        let server = Server { tools, instructions, turns };
        task.spawn(async move { server.serve(pipes).await.or_log("serve the host's tools") });
        Ok(Self { relay: McpServer::stdio("/bin/sh", ["-c", RELAY, &folder.to_string_lossy()]), turn, _task: task })
    }
}

struct Server {
    tools: Vec<HostTool>,
    instructions: String,
    turns: watch::Receiver<Option<TurnIo>>,
}

impl Server {
    async fn serve(&self, (requests, mut replies): (pipe::Receiver, pipe::Sender)) -> io::Result<()> {
        let (mut lines, mut answers) = (BufReader::new(requests).split(b'\n'), FuturesUnordered::new());
        loop {
            tokio::select! {
                line = lines.next_segment() => answers.push(self.answer(line?.ok_or(io::ErrorKind::UnexpectedEof)?)),
                Some(answer) = answers.next() => replies.write_all(&answer).await?,
            }
        }
    }

    async fn answer(&self, line: Vec<u8>) -> Vec<u8> {
        let mut answer = Vec::new();
        let Message::Request(id, method, params) = Message::parse(&line) else { return answer };
        let params: Params = params.parse().unwrap_or_default();
        let reply = match method.as_str() {
            "initialize" => Some(frames::greeting(params.protocol_version, self.instructions.clone())),
            "tools/list" => Some(frames::listing(&self.tools)),
            "tools/call" => Some(self.call(params).await),
            "ping" => Some(Reply::Done {}),
            _ => None,
        };
        match reply {
            Some(reply) => write_frame(&rpc::response(id, reply), &mut answer),
            None => write_frame(&rpc::refusal(id, Failure::no_method(&method)), &mut answer),
        }
        answer
    }

    async fn call(&self, Params { name, arguments, .. }: Params) -> Reply {
        let io = self.turns.borrow().clone();
        let Some((tool, io)) = HostTool::find(&self.tools, &name).zip(io) else {
            return frames::called(Err(format!("The tool {name} is not available.")));
        };
        let id = uuid::Uuid::new_v4().simple().to_string();
        frames::called(tokio::select! {
            result = tool.clone().call_and_report(id, arguments.into(), io.clone()) => result,
            () = io.cancelled() => Err(STOPPING.to_owned()),
        })
    }
}
