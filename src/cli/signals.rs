//! What stops the command from outside: signals, and a reader of its output who goes away.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use kinet::SessionHandle;
use rustix::event::{PollFd, PollFlags, poll};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::status::Status;

/// How long the command has to wind down. After that it exits, and the watchdogs end what is left.
const WIND_DOWN_TIME: Duration = Duration::from_millis(2500);

#[derive(Default)]
pub struct Signals {
    session: Mutex<SessionHandle>,
    interrupted: AtomicBool,
    status: OnceLock<Status>,
    quitting: CancellationToken,
}

impl Signals {
    /// From now on Ctrl-C cancels the running turn. A second one, or one with no turn running, quits.
    pub fn watch() -> io::Result<Arc<Self>> {
        let signals = Arc::<Self>::default();
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let watcher = signals.clone();
        let (reader_left, mut no_reader) = tokio::sync::mpsc::channel(1);
        std::thread::spawn(move || stdout_loses_its_reader().then(|| reader_left.blocking_send(())));
        tokio::spawn(async move {
            let status = loop {
                tokio::select! {
                    _ = terminate.recv() => break Status::Terminated,
                    Some(()) = no_reader.recv() => break Status::Cancelled,
                    _ = interrupt.recv() => if watcher.note_interrupt() || !watcher.cancel_turn() {
                        break Status::Cancelled;
                    },
                }
            };
            watcher.status.get_or_init(|| status);
            watcher.cancel_turn();
            watcher.quitting.cancel();
            tokio::time::sleep(WIND_DOWN_TIME).await;
            std::process::exit(status as i32);
        });
        Ok(signals)
    }

    /// Names the session whose turn Ctrl-C cancels, in place of any other.
    pub fn attach(&self, session: SessionHandle) {
        *self.session.lock().unwrap_or_else(PoisonError::into_inner) = session;
    }

    /// Counts a Ctrl-C, and says whether it is the second.
    pub fn note_interrupt(&self) -> bool {
        self.interrupted.swap(true, Ordering::Relaxed)
    }

    /// The user has gone on, so the next Ctrl-C is a first one again.
    pub fn forget_interrupt(&self) {
        self.interrupted.store(false, Ordering::Relaxed);
    }

    /// The status to exit with, once the command is to quit.
    pub fn status(&self) -> Option<Status> {
        self.status.get().copied()
    }

    pub async fn quit(&self) -> Status {
        self.quitting.cancelled().await;
        self.status().unwrap_or(Status::Cancelled)
    }

    fn cancel_turn(&self) -> bool {
        self.session.lock().unwrap_or_else(PoisonError::into_inner).cancel()
    }
}

/// Blocks until stdout is a pipe that nobody reads. A failed write would tell too, but a busy tool writes nothing.
fn stdout_loses_its_reader() -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
    let polled = rustix::io::retry_on_intr(|| poll(&mut watched, None));
    polled.is_ok() && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}
