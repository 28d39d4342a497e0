//! What must hold of a rule's front matter, for the property tests and the fuzzer.

use super::front_matter::{CONDITION_KEYS, Document, parse};
use super::markdown;

pub(crate) fn check(bytes: &[u8]) {
    let Some(text) = crate::base::text::decode(bytes) else { return };
    assert!(markdown::plain(&text).len().max(markdown::prose(&text).len()) <= text.len());
    let document = parse(&text);
    let taken = text.trim().strip_suffix(document.body).expect("the body is the end of the file").trim_end();
    let fences = taken.lines().filter(|line| line.trim_end() == "---").count();
    let is_fenced = fences == 2 && taken.starts_with("---") && taken.ends_with("---");
    assert!(taken.is_empty() || is_fenced, "{taken:?} was taken for front matter");

    let values = |document: &Document<'_>| {
        let keys = CONDITION_KEYS.into_iter().chain(["description"]);
        keys.map(|key| (document.text(key), document.is_list(key), document.patterns(key))).collect::<Vec<_>>()
    };
    for (value, _, patterns) in values(&document) {
        assert!(value.iter().chain(&patterns).all(|value| !value.trim().is_empty() && !value.contains('\n')));
        assert!(!taken.is_empty() || value.is_none() && patterns.is_empty(), "a value came from the body");
    }
    assert_eq!(values(&parse(&text.replace('\n', "\r\n"))), values(&document), "line ends change a value");
}
