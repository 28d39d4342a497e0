//! Decoding, cutting and fingerprinting text.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use sha2::{Digest, Sha256};

/// A file's text, and how it was saved.
#[derive(Debug)]
pub(crate) struct Decoded {
    /// With `\n` line ends and no BOM.
    pub text: String,
    pub form: Form,
    /// Whether some bytes were not valid. Each stands as U+FFFD, so writing the text back would lose them.
    pub is_lossy: bool,
}

impl Decoded {
    /// Reads UTF-8, or UTF-16 where a BOM says so. `None` means that the bytes are binary.
    pub(crate) fn new(bytes: &[u8]) -> Option<Self> {
        let (text, encoding, is_lossy) = UTF_8.decode(bytes);
        let form = Form { encoding, has_bom: Encoding::for_bom(bytes).is_some(), has_crlf: text.contains("\r\n") };
        // Files joined with `cat` keep a BOM in the middle.
        let mut text = text.replace('\u{feff}', "");
        if text.contains('\r') {
            text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
        }
        (!text.contains('\0')).then_some(Self { text, form, is_lossy })
    }
}

/// The text of [`Decoded`], for a reader that writes nothing back.
pub(crate) fn decode(bytes: &[u8]) -> Option<String> {
    Decoded::new(bytes).map(|decoded| decoded.text)
}

/// How a file was saved, so that new text can match it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Form {
    encoding: &'static Encoding,
    has_bom: bool,
    has_crlf: bool,
}

impl Form {
    pub(crate) fn is_utf8(self) -> bool {
        self.encoding == UTF_8
    }

    /// The bytes of a whole file.
    pub(crate) fn file(self, text: &str) -> Vec<u8> {
        self.fragment(&format!("{}{text}", if self.has_bom { "\u{feff}" } else { "" }))
    }

    /// The bytes of a part of a file.
    pub(crate) fn fragment(self, text: &str) -> Vec<u8> {
        let text = if self.has_crlf { text.replace('\n', "\r\n") } else { text.to_owned() };
        match self.encoding {
            encoding if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            encoding if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text.into_bytes(),
        }
    }
}

/// The first `chars` characters of `text`.
pub(crate) fn head(text: &str, chars: usize) -> &str {
    text.char_indices().nth(chars).map_or(text, |(end, _)| &text[..end])
}

/// The last `chars` characters of `text`.
pub(crate) fn tail(text: &str, chars: usize) -> &str {
    text.char_indices().rev().take(chars).last().map_or("", |(start, _)| &text[start..])
}

/// Keeps the first and last `chars / 2` characters and marks the gap. `None` if `text` fits already.
pub(crate) fn cut_middle(text: &str, chars: usize) -> Option<String> {
    let left_out = text.chars().count().checked_sub(chars).filter(|left_out| *left_out > 0)?;
    let (start, end) = (head(text, chars - chars / 2), tail(text, chars / 2));
    Some(format!("{start}\n[… {left_out} characters cut by kinet …]\n{end}"))
}

/// The first line of `text` that is not blank, at most `chars` long, with `…` where anything was dropped.
pub(crate) fn summary(text: &str, chars: usize) -> String {
    let text = text.trim();
    let kept = head(text.lines().next().unwrap_or_default(), chars);
    if kept.len() < text.len() { format!("{kept}…") } else { kept.to_owned() }
}

/// A hash that stays the same across runs and versions, so it can be stored.
pub(crate) fn fingerprint(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(unit).collect()
    }

    #[test]
    fn a_file_with_a_bom_or_other_line_ends_reads_like_a_clean_one_and_keeps_its_form() {
        let text = "Café “rules”\n提交\n";
        let marked = format!("\u{feff}{text}");
        let crlf = marked.replace('\n', "\r\n");
        for bytes in
            [text.into(), crlf.clone().into(), utf16(&crlf, u16::to_le_bytes), utf16(&marked, u16::to_be_bytes)]
        {
            let read = Decoded::new(&bytes).unwrap();
            assert_eq!((read.text.as_str(), read.is_lossy, read.form.file(text)), (text, false, bytes));
        }
        assert_eq!(decode(text.replace('\n', "\r").as_bytes()).as_deref(), Some(text));
    }

    #[test]
    fn no_encoding_is_guessed() {
        let read = Decoded::new(b"caf\xe9 rules").unwrap();
        assert_eq!((read.text.as_str(), read.is_lossy), ("caf\u{fffd} rules", true));
        assert_eq!(decode(&utf16("no BOM", u16::to_le_bytes)), None);
    }

    #[test]
    fn binary_is_not_text() {
        assert_eq!(decode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x01\0\0\0\x01\x08\x06"), None);
    }

    #[test]
    fn cuts_fall_on_character_boundaries() {
        assert_eq!((head("日本語", 2), tail("日本語", 2), tail("日本語", 0)), ("日本", "本語", ""));
        assert_eq!(cut_middle("一二三四五", 2).as_deref(), Some("一\n[… 3 characters cut by kinet …]\n五"));
        assert_eq!(cut_middle("一二", 2), None);
    }
}
