//! Asking the person at the terminal, even when stdin is a pipe.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use kinet::event::{Answer, ApprovalRequested, Decision, Question};
use rustix::termios;

use super::output::{ASK, DIM, diff, hint, or_log, paint, printable, show};

/// The terminal is polled, since a blocking read could not be given up when the turn ends.
const POLL_INTERVAL: Duration = Duration::from_millis(25);

pub struct Terminal {
    keyboard: File,
}

impl Terminal {
    /// The controlling terminal, if someone is watching it and this process is in the foreground.
    pub fn open() -> Option<Self> {
        let nonblocking = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
        let keyboard = File::options().read(true).custom_flags(nonblocking).open("/dev/tty").ok()?;
        let in_foreground = termios::tcgetpgrp(&keyboard).ok()? == rustix::process::getpgrp();
        (in_foreground && io::stderr().is_terminal()).then_some(Self { keyboard })
    }

    /// Shows what the agent wants, and waits for the answer.
    pub async fn approve(&self, request: &ApprovalRequested) -> Answer {
        // What was typed before the question cannot be an answer to it.
        or_log(termios::tcflush(&self.keyboard, termios::QueueSelector::IFlush), "drop what was typed ahead");
        if !request.questions.is_empty() {
            request.reason.iter().for_each(|reason| hint(reason));
            return self.answer_questions(&request.questions).await;
        }
        show(&describe(request));
        loop {
            let reply = self.ask("Allow? [y]es, [s] for this session, [n]o, or `n` and what to do instead:").await;
            let Some(reply) = reply else { return Decision::Deny.into() };
            let (word, rest) = reply.split_once([' ', ',']).unwrap_or((&reply, ""));
            return match (word.to_lowercase().as_str(), rest.trim()) {
                ("y" | "yes", "") => Decision::Allow.into(),
                ("s" | "session", "") => Decision::AllowSession.into(),
                ("n" | "no", "") => Decision::Deny.into(),
                ("n" | "no", why) => Answer::from(Decision::Deny).with_message(why),
                _ => continue,
            };
        }
    }

    async fn answer_questions(&self, questions: &[Question]) -> Answer {
        let mut answer = Answer::from(Decision::Allow);
        for question in questions {
            let options =
                question.options.iter().zip(1..).map(|(text, number)| format!("  {number}. {}\n", printable(text)));
            show(&format!("{}\n{}", paint(ASK, &question.text), options.collect::<String>()));
            let prompt = match (question.options.is_empty(), question.multiple) {
                (true, _) => "Your answer:",
                (false, true) => "Numbers, or your own words:",
                (false, false) => "A number, or your own words:",
            };
            let Some(reply) = self.ask(prompt).await.filter(|reply| !reply.is_empty()) else {
                return Answer::from(Decision::Deny).with_message("The user chose not to answer.");
            };
            answer =
                choices(question, &reply).into_iter().fold(answer, |answer, c| answer.with_choice(&question.id, c));
        }
        answer
    }

    pub async fn ask(&self, prompt: &str) -> Option<String> {
        show(&format!("{} ", paint(ASK, prompt)));
        self.line().await
    }

    /// The next line typed, or `None` at Ctrl-D. Safe to use in `select!`, since the terminal hands over whole lines.
    pub async fn line(&self) -> Option<String> {
        let mut line = [0; 4096];
        loop {
            match (&self.keyboard).read(&mut line) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => tokio::time::sleep(POLL_INTERVAL).await,
                Ok(0) | Err(_) => return None,
                Ok(length) => return Some(String::from_utf8_lossy(&line[..length]).trim().to_owned()),
            }
        }
    }
}

fn describe(request: &ApprovalRequested) -> String {
    let mut text = match &request.command {
        Some(command) => {
            format!("{}\n  {}\n", paint(ASK, "The agent wants to run:"), printable(command).replace('\n', "\n  "))
        }
        None => format!("{} {}\n", paint(ASK, "The agent needs approval for:"), printable(&request.title)),
    };
    for change in &request.changes {
        text +=
            &change.diff.as_deref().map_or_else(|| format!("{}\n", printable(&change.path.to_string_lossy())), diff);
        if change.truncated {
            text += &format!("{}\n", paint(DIM, "(the diff is longer than this)"));
        }
    }
    if !request.grants.is_empty() {
        text += &format!("{} {}\n", paint(ASK, "It would also get to:"), printable(&request.grants.join("; ")));
    }
    request.reason.iter().fold(text, |text, reason| format!("{text}{}\n", paint(DIM, reason)))
}

/// The options that `reply` names by number, or else the reply itself.
fn choices<'a>(question: &'a Question, reply: &'a str) -> Vec<&'a str> {
    let option = |number: &str| Some(question.options.get(number.parse::<usize>().ok()?.checked_sub(1)?)?.as_str());
    let named: Option<Vec<_>> = reply.split([' ', ',']).filter(|word| !word.is_empty()).map(option).collect();
    named.filter(|named| question.multiple || named.len() == 1).unwrap_or_else(|| vec![reply])
}
