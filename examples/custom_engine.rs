//! An engine of your own, around a command that speaks in lines. This one has no model: it answers with the lines of
//! its guidance that mention the prompt.
//!
//! The kit keeps the process and runs each turn on it. The runner supplies the guidance, numbers the events, closes the
//! text and stores the session.

use async_trait::async_trait;
use kinet::blocks::Blocks;
use kinet::engine::kit::{Outbox, Process, Protocol, ScratchFiles, WarmProcess, drive};
use kinet::engine::{Conversation, Delivery, Engine, Finish, Profile, Setup, TurnInput, TurnIo};
use kinet::event::Text;
use kinet::{AgentEvent, Error, ErrorKind, Runner};

/// For each line that it reads, it writes `say LINE` for each match in its file, and then `done`.
const AGENT: &str = r#"while read -r prompt; do grep -F -- "$prompt" "$1" | sed 's/^/say /'; echo done; done"#;

struct Lookup(Profile);

#[async_trait]
impl Engine for Lookup {
    fn profile(&self) -> &Profile {
        &self.0
    }

    async fn open(&self, _: Setup) -> Result<Box<dyn Conversation>, Error> {
        Ok(Box::new(LookupConversation(WarmProcess::default())))
    }
}

/// The process, with the guidance that it was started with.
struct LookupConversation(WarmProcess<String>);

#[async_trait]
impl Conversation for LookupConversation {
    async fn prepare(&mut self, blocks: &Blocks, _: &TurnInput) -> Result<Delivery, Error> {
        let guidance = blocks.text();
        let process = match self.0.reuse(|launched_with| *launched_with == guidance).await {
            Some((process, _)) => process,
            None => {
                let (mut command, mut files) = (tokio::process::Command::new("/bin/sh"), ScratchFiles::default());
                command.args(["-c", AGENT, "lookup"]).arg(files.add(guidance.clone()).await?);
                Process::spawn(command, files)?
            }
        };
        self.0.keep(process, guidance);
        Ok(blocks.report().into())
    }

    async fn turn(&mut self, input: TurnInput, io: TurnIo) -> Result<Finish, Error> {
        let (mut process, guidance) = self.0.take().ok_or_else(|| Error::new(ErrorKind::Other, "not prepared"))?;
        process.send_bytes(format!("{}\n", input.prompt.replace('\n', " ")).into_bytes());
        let ending = drive(&mut process, &mut LookupTurn::default(), &io).await;
        if ending.is_settled {
            self.0.keep(process, guidance);
        }
        ending.outcome
    }

    async fn close(mut self: Box<Self>) {
        self.0.close().await;
    }
}

#[derive(Default)]
struct LookupTurn {
    outbox: Outbox,
    is_done: bool,
}

impl Protocol for LookupTurn {
    fn outbox(&mut self) -> &mut Outbox {
        &mut self.outbox
    }

    async fn take_line(&mut self, line: &[u8]) {
        match String::from_utf8_lossy(line).strip_prefix("say ") {
            Some(said) => self.outbox.emit(None, AgentEvent::TextDelta(Text::new("answer", format!("{said}\n")))),
            None => self.is_done = true,
        }
    }

    fn outcome(&mut self) -> Option<Result<Finish, Error>> {
        self.is_done.then(|| Ok(Finish::default()))
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut profile = Profile::new("lookup", "in_process");
    profile.keeps_history = false;
    let home = tempfile::tempdir()?;
    let runner = Runner::builder().isolated(home.path()).engine(Lookup(profile)).build()?;

    let session = runner.session("lookup").rules("Prices are in cents.\nDates are in UTC.").open().await?;
    let ended = session.turn("Dates").finish().await;
    session.close().await;

    let answer = ended?.text.unwrap_or_default();
    print!("{answer}");
    anyhow::ensure!(answer == "Dates are in UTC.\n", "the answer was {answer:?}");
    Ok(())
}
