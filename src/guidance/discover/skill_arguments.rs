//! Filling in a skill's arguments, by the convention of the tool whose folder it lies in.

use std::path::Path;

/// Replaces `$ARGUMENTS`, and each `$N` for which there is a word, in one pass so that the arguments stay text.
///
/// Words count from `$1`. A skill of Claude Code's has a `claude_folder`: its words count from `$0`, and it also knows
/// `$ARGUMENTS[N]` and `${CLAUDE_SKILL_DIR}`.
pub(super) fn fill_in(body: &str, arguments: &str, claude_folder: Option<&Path>) -> String {
    let words =
        shell_words::split(arguments).unwrap_or_else(|_| arguments.split_whitespace().map(Into::into).collect());
    let (folder, first) = (claude_folder.map(Path::to_string_lossy), usize::from(claude_folder.is_none()));
    let mut parts = body.split('$');
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let for_claude = folder.as_deref().and_then(|folder| {
            let indexed = || {
                let (index, rest) = part.strip_prefix("ARGUMENTS[")?.split_once(']')?;
                Some([words.get(index.parse::<usize>().ok()?).map_or("", String::as_str), rest])
            };
            part.strip_prefix("{CLAUDE_SKILL_DIR}").map(|rest| [folder, rest]).or_else(indexed)
        });
        let numbered = || match part.as_bytes() {
            // A price.
            [_, b'0'..=b'9', ..] | [_, b'.' | b',', b'0'..=b'9', ..] => None,
            [digit @ b'0'..=b'9', ..] => {
                Some([&**words.get(usize::from(digit - b'0').checked_sub(first)?)?, &part[1..]])
            }
            _ => None,
        };
        let all = || part.strip_prefix("ARGUMENTS").map(|rest| [arguments, rest]);
        filled.extend(for_claude.or_else(all).or_else(numbered).unwrap_or(["$", part]));
    }
    filled
}
