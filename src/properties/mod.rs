//! What must hold of each parser, whatever its input. The seeded tests and the fuzzer run the same checks.

#[cfg(test)]
pub(crate) mod tests;

use crate::engine::{acp, claude, codex};
use crate::event::{Event, check_grammar};
use crate::process::{Line, LineSplitter, Utf8Stream};
use crate::session::as_turn;
use crate::{AgentEvent, guidance, memory};

type Reports = Vec<(Option<String>, AgentEvent)>;

/// The check of the parser with this name. It panics on an input that breaks a property.
pub fn fuzz_target(name: &str) -> fn(&[u8]) {
    match name {
        "lines" => lines,
        "claude" => |output| translator(claude::properties::translate, output),
        "codex" => |output| translator(codex::properties::translate, output),
        "acp" => |output| translator(acp::properties::translate, output),
        "plain" => plain_text,
        #[cfg(feature = "direct")]
        "anthropic" => crate::engine::direct::properties::CHECK_MESSAGES,
        #[cfg(feature = "direct")]
        "openai" => crate::engine::direct::properties::CHECK_CHAT_COMPLETIONS,
        #[cfg(feature = "direct")]
        "responses" => crate::engine::direct::properties::CHECK_RESPONSES,
        #[cfg(feature = "direct")]
        "ollama" => crate::engine::direct::properties::CHECK_OLLAMA,
        #[cfg(feature = "direct")]
        "stencil" => stencil,
        "rules" => guidance::discover::check_properties,
        "memory" => memory::check_properties,
        _ => panic!("there is no parser {name:?}"),
    }
}

/// The input in chunks of 1 to 16 bytes, with sizes that it picks itself.
fn chunks(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let size = usize::from(rest.first()? % 16) + 1;
        rest.split_off(..size.min(rest.len()))
    })
}

fn lines(input: &[u8]) {
    const LIMIT: usize = 40;
    let expected = input.split_inclusive(|byte| *byte == b'\n').map(|line| {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        match line.len() {
            0..=LIMIT => Line::Whole(line.strip_suffix(b"\r").unwrap_or(line).to_vec().into()),
            length => Line::TooLong(length),
        }
    });
    let (mut splitter, mut lines) = (LineSplitter::new(LIMIT), Vec::new());
    for chunk in chunks(input) {
        splitter.push(chunk.to_vec().into());
        lines.extend(std::iter::from_fn(|| splitter.next_line()));
    }
    lines.extend(splitter.finish());
    assert_eq!(lines, expected.collect::<Vec<_>>());
}

/// The turn keeps the grammar, both as it is delivered and as it is read back from the log.
fn translator(translate: fn(&[u8]) -> Reports, output: &[u8]) {
    let events = as_turn(translate(output));
    assert_eq!(check_grammar(&events), Ok(()));
    let logged = events.iter().map(|event| {
        let mut line = Vec::new();
        event.write_line(&mut line);
        assert_eq!(memchr::memchr(b'\n', &line), Some(line.len() - 1));
        let read: Event = serde_json::from_slice(&line).expect("a logged event can be read");
        assert_eq!(std::mem::discriminant(&read.body), std::mem::discriminant(&event.body));
        read
    });
    assert_eq!(check_grammar(&logged.collect::<Vec<_>>()), Ok(()));
}

fn plain_text(output: &[u8]) {
    let mut decoder = Utf8Stream::default();
    let text: String = chunks(output).map(Some).chain([None]).map(|chunk| decoder.decode(chunk)).collect();
    assert_eq!(text, String::from_utf8_lossy(output));
}

/// Where the second line fits the stencil of the first, a parser finds the same text in it.
#[cfg(feature = "direct")]
fn stencil(input: &[u8]) {
    #[derive(serde::Deserialize)]
    struct Frame {
        text: String,
    }
    let parse = |line| serde_json::from_slice(line).ok().map(|Frame { text }| text);
    let Some((first, second)) = memchr::memchr(b'\n', input).map(|end| (&input[..end], &input[end + 1..])) else {
        return;
    };
    let read = parse(first).and_then(|text| crate::engine::kit::Stencil::cut(first, &text)?.read(second));
    if let Some((read, parsed)) = read.zip(parse(second)) {
        assert_eq!(read, parsed);
    }
}
