//! Checking a structured answer, since no engine guarantees one.

use serde_json::Value;

use crate::{Error, ErrorKind};

/// The most values in one text that are tried, from the last.
const MAX_CANDIDATES: usize = 8;

/// The answer that fits `schema`: the engine's structured one, or else the last JSON in its final text.
pub(super) fn validated(schema: &Value, output: Option<Value>, text: Option<&str>) -> Result<Value, Error> {
    let mismatch = |problem: String| {
        let message = format!("{problem}. Try again, or say in the prompt what each field holds.");
        Error::new(ErrorKind::OutputSchema, message)
    };
    let text = text.unwrap_or_default();
    let answers = match output.map_or_else(|| serde_json::from_str(text), Ok) {
        Ok(whole) => vec![whole],
        Err(cause) => Some(set_off_in(text))
            .filter(|found| !found.is_empty())
            .ok_or_else(|| mismatch(format!("the answer is not JSON ({cause})")))?,
    };
    let mut problem = None;
    for answer in answers.into_iter().rev().take(MAX_CANDIDATES) {
        let Some(violation) = first_violation(schema, &answer)? else { return Ok(answer) };
        problem.get_or_insert(violation);
    }
    Err(mismatch(format!("the answer does not fit the schema: {}", problem.unwrap_or_default())))
}

/// Refuses a schema that could not check an answer.
pub(crate) fn check(schema: &Value) -> Result<(), Error> {
    first_violation(schema, &Value::Null).map(drop)
}

/// The JSON that a model has set off from its prose: each fenced block, and an object or a list that ends the text.
fn set_off_in(text: &str) -> Vec<Value> {
    let mut found = Vec::new();
    let mut rest = text;
    while let Some((_language, body)) = rest.split_once("```").and_then(|(_, fenced)| fenced.split_once('\n')) {
        // Parsed before the closing fence is sought, since a string may hold one.
        let mut values = serde_json::Deserializer::from_str(body).into_iter::<Value>();
        let value = values.next().and_then(Result::ok);
        let after = if value.is_some() { &body[values.byte_offset()..] } else { body };
        found.extend(value.filter(|_| after.trim_start().starts_with("```")));
        rest = after.split_once("```").map_or("", |(_, rest)| rest).trim_start_matches('`');
    }
    let starts = rest.match_indices('\n').map(|(index, _)| &rest[index + 1..]).filter(|it| it.starts_with(['{', '[']));
    found.extend(starts.take(MAX_CANDIDATES).find_map(|ending| serde_json::from_str(ending).ok()));
    found
}

#[cfg(feature = "structured-output")]
fn first_violation(schema: &Value, output: &Value) -> Result<Option<String>, Error> {
    let validator = jsonschema::validator_for(schema)
        .map_err(|cause| Error::invalid(format!("the schema is not a usable JSON Schema: {cause}")))?;
    Ok(validator.validate(output).err().map(|violation| {
        let place = violation.instance_path().to_string();
        let what = crate::base::text::summary(&violation.to_string(), 300);
        if place.is_empty() { what } else { format!("at {place}, {what}") }
    }))
}

#[cfg(not(feature = "structured-output"))]
fn first_violation(_: &Value, _: &Value) -> Result<Option<String>, Error> {
    Err(Error::new(ErrorKind::Unsupported, "a schema needs kinet's `structured-output` Cargo feature"))
}

#[cfg(all(test, feature = "structured-output"))]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_answer_is_found_amid_prose_only_where_it_is_set_off() {
        let schema = json!({ "type": "object", "required": ["a"] });
        let cases = [
            ("Here it is.\n```json\n{\"a\": 1}\n```\nAnything else?", Some(json!(1))),
            ("Here:\r\n````\r\n{\"a\": \"```\"}\r\n````", Some(json!("```"))),
            ("```sh\nls\n```\n```\n{\"a\": 1}\n```\nNo:\n```\n{\"a\": 2}\n```\n```\n[]\n```", Some(json!(2))),
            ("Here it is.\n\n{\n\"a\": 1\n}\n", Some(json!(1))),
            ("I could not make {\"a\": 1}", None),
            ("Here it is.\n```json\n{\"b\": 1}\n```", None),
            ("Here it is.\n```json\n{\"a\": 1} and more\n```", None),
        ];
        for (text, expected) in cases {
            assert_eq!(validated(&schema, None, Some(text)).ok().map(|answer| answer["a"].clone()), expected, "{text}");
        }
    }
}
