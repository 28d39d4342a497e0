//! What must hold of a memory's file, for the property tests and the fuzzer.

use super::format::{Document, check_name, name_for};

pub(crate) fn check(bytes: &[u8]) {
    let Ok(document) = Document::parse(bytes) else { return };
    let name = name_for(&document.text);
    assert_eq!(check_name(&name), Ok(()));
    assert_eq!(Document::parse(document.render(&name).expect("a name can be written").as_bytes()), Ok(document));
}
