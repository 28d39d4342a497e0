//! Reading around what has an unexpected shape.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::process::parse_frame;

/// Reads a frame without those of its fields that have an unexpected shape.
pub(super) fn without_surprises<T: DeserializeOwned>(line: &[u8]) -> Option<T> {
    parse_frame(line).ok().or_else(|| {
        let mut fields: serde_json::Map<String, Value> = parse_frame(line).ok()?;
        fields.retain(|name, value| T::deserialize(&Value::from_iter([(name, value.clone())])).is_ok());
        T::deserialize(&Value::Object(fields)).ok()
    })
}

/// Reads a field of an unexpected shape as its default.
pub(super) fn lenient<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(input: D) -> Result<T, D::Error> {
    Ok(parse_frame(Box::<RawValue>::deserialize(input)?.get().as_bytes()).unwrap_or_default())
}
