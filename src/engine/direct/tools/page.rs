//! The text of what a web server sent.

use std::io::{self, Read};
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8};
use tokio::sync::oneshot;

use crate::base::error::Logged;

/// So wide that a paragraph or a line of code is seldom broken.
const WIDTH: usize = 1_000;
/// A page's tree can be as deep as it has tags, and is dropped by recursion. These two keep that within the stack.
const MAX_TAGS: usize = 200_000;
const STACK_BYTES: usize = 256 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(20);
/// How far into a page its `<meta>` may name its encoding.
const HEAD_BYTES: usize = 1_024;

/// `content_type` is in lower case. The error reads on from the page's address.
pub(super) async fn text(bytes: Vec<u8>, content_type: &str) -> Result<String, String> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD_BYTES)]).to_lowercase();
    let is_html = content_type.contains("html") || content_type.is_empty() && head.contains("<html");
    let encoding = charset(content_type).or_else(|| charset(&head).filter(|_| is_html).map(Encoding::output_encoding));
    let (source, ..) = encoding.unwrap_or(UTF_8).decode(&bytes);
    if source.contains('\0') || head.starts_with("%pdf") {
        return Err(format!("is not text ({content_type})"));
    }
    let source = source.into_owned();
    if !is_html {
        return Ok(source);
    }
    let (sender, receiver) = oneshot::channel();
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        let text = render(&source, || sender.is_closed());
        drop(sender.send(text.unwrap_or(source)));
    });
    thread.or_log("start a thread for a web page");
    let rendered = tokio::time::timeout(TIME_LIMIT, receiver).await.ok().and_then(Result::ok);
    rendered.ok_or_else(|| "is too tangled to be turned into text".to_owned())
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let label = text.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    Encoding::for_label(label.split(['"', '\'', ';', ' ', '/', '>']).next()?.as_bytes())
}

fn render(source: &str, is_unwanted: impl Fn() -> bool) -> Option<String> {
    let cut = memchr::memchr_iter(b'<', source.as_bytes()).nth(MAX_TAGS);
    let input = WhileWanted(&source.as_bytes()[..cut.unwrap_or(source.len())], is_unwanted);
    let text = html2text::config::plain().raw_mode(true).string_from_read(input, WIDTH).or_log("render a web page")?;
    Some(if cut.is_some() { format!("{text}\n[only the first {MAX_TAGS} tags were read]") } else { text })
}

/// Ends a slow parse once nobody waits for it.
struct WhileWanted<'a, F>(&'a [u8], F);

impl<F: Fn() -> bool> Read for WhileWanted<'_, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1() { Err(io::ErrorKind::TimedOut.into()) } else { self.0.read(buffer) }
    }
}
