//! What a model's name tells of it, for providers that do not say.

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Limits {
    pub window: Option<u64>,
    pub output: Option<u32>,
}

impl Limits {
    /// Those that a preset's usual models all have. A local server's window is its own setting.
    pub(super) fn usual(provider: &str, model: &str) -> Self {
        let (window, output) = match provider {
            "anthropic" if has_updates(model) => (1_000_000, Some(128_000)),
            "anthropic" => (200_000, None),
            "openai" | "azure" if gpt_version(model) >= 5 => (272_000, None),
            "gemini" => (1_000_000, None),
            "openai" | "azure" | "openrouter" | "deepseek" | "mistral" => (128_000, None),
            _ => return Self::default(),
        };
        Self { window: Some(window), output }
    }
}

/// Whether it is a Claude model that writes its words between tool calls as thinking blocks.
pub(super) fn has_updates(model: &str) -> bool {
    let Some((_, name)) = model.split_once("claude-") else { return false };
    let mut words = name.split(['-', '.', '@', '[']);
    let family = words.next();
    // A longer number is a date.
    let mut number = || words.next().and_then(|word| word.parse::<u8>().ok()).unwrap_or(0);
    let version = (number(), number());
    match family {
        Some("opus" | "sonnet") => version >= (5, 5),
        Some("fable") => version >= (5, 0),
        Some("mythos") => version >= (5, 1),
        _ => false,
    }
}

/// Whether it is one of OpenAI's models that reason.
pub(super) fn is_openai_reasoner(model: &str) -> bool {
    gpt_version(model) >= 5 || matches!(model.as_bytes(), [b'o', b'1'..=b'9', ..])
}

fn gpt_version(model: &str) -> u8 {
    let number = model.strip_prefix("gpt-").and_then(|rest| rest.get(..1));
    number.and_then(|digit| digit.parse().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_is_not_a_minor_version() {
        let with = ["claude-opus-5-5", "claude-opus-6", "us.anthropic.claude-sonnet-5-5-20261101", "claude-fable-5"];
        let without = ["claude-opus-5-20260801", "claude-opus-4-8", "claude-haiku-5-5", "claude-3-7-sonnet", "gpt-6"];
        assert_eq!((with.map(has_updates), without.map(has_updates)), ([true; 4], [false; 5]));
    }
}
