//! Mending arguments that a model wrote in the wrong JSON type, such as `"2"` for 2.

use serde_json::Value;

/// Converts each value whose meaning in the type that `schema` asks for is plain. The rest are left for the tool to refuse.
pub(super) fn to_schema(value: &mut Value, schema: &Value) {
    if let Some(converted) = wanted_type(schema).and_then(|wanted| convert(value, wanted)) {
        *value = converted;
    }
    match value {
        Value::Object(fields) => fields.iter_mut().for_each(|(name, it)| to_schema(it, &schema["properties"][name])),
        Value::Array(items) => items.iter_mut().for_each(|item| to_schema(item, &schema["items"])),
        _ => {}
    }
}

/// The schema's type, if it has only one beside `null`.
fn wanted_type(schema: &Value) -> Option<&str> {
    match schema["type"].as_array().map(Vec::as_slice) {
        Some([wanted, null] | [null, wanted]) if null == "null" => wanted.as_str(),
        _ => schema["type"].as_str(),
    }
}

fn convert(value: &Value, wanted: &str) -> Option<Value> {
    match (wanted, value) {
        ("string", Value::Number(number)) if !number.is_f64() => Some(number.to_string().into()),
        ("boolean", Value::String(text)) => text.trim().to_lowercase().parse::<bool>().ok().map(Value::from),
        ("integer", Value::Number(number)) if number.is_f64() => {
            // A larger one may have lost digits.
            number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 1e15).map(|whole| (whole as i64).into())
        }
        ("integer" | "number" | "array" | "object", Value::String(text)) => {
            match (wanted, serde_json::from_str(text).ok()?) {
                ("integer", Value::Number(number)) if number.is_f64() => convert(&number.into(), wanted),
                ("integer" | "number", parsed @ Value::Number(_))
                | ("array", parsed @ Value::Array(_))
                | ("object", parsed @ Value::Object(_)) => Some(parsed),
                _ => None,
            }
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_plain_meaning_is_converted() {
        let cases = [
            (json!("integer"), json!(" 2.0"), json!(2)),
            (json!("integer"), json!("2.5"), json!("2.5")),
            (json!(["null", "number"]), json!("2.5"), json!(2.5)),
            (json!(["string", "integer"]), json!("2"), json!("2")),
            (json!("boolean"), json!("True"), json!(true)),
            (json!("string"), json!(404), json!("404")),
            (json!("string"), json!("[1]"), json!("[1]")),
            (json!("array"), json!(r#"["1"]"#), json!([1])),
            (json!("object"), json!("[]"), json!("[]")),
        ];
        for (wanted, mut value, expected) in cases {
            to_schema(&mut value, &json!({ "type": wanted, "items": { "type": "integer" } }));
            assert_eq!(value, expected);
        }
    }
}
