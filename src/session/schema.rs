//! Checking a structured answer, since no engine guarantees one.

use serde_json::Value;

use crate::{Error, ErrorKind};

/// The answer that fits `schema`: the engine's structured one, or else its final text read as JSON.
pub(super) fn validated(schema: &Value, output: Option<Value>, text: Option<&str>) -> Result<Value, Error> {
    let mismatch = |problem: String| {
        let message = format!("{problem}. Try again, or say in the prompt what each field holds.");
        Error::new(ErrorKind::OutputSchema, message)
    };
    let parse = || serde_json::from_str(without_fence(text.unwrap_or_default()));
    let output =
        output.map_or_else(parse, Ok).map_err(|cause| mismatch(format!("the answer is not JSON ({cause})")))?;
    match first_violation(schema, &output)? {
        Some(violation) => Err(mismatch(format!("the answer does not fit the schema: {violation}"))),
        None => Ok(output),
    }
}

/// Refuses a schema that could not check an answer.
pub(crate) fn check(schema: &Value) -> Result<(), Error> {
    first_violation(schema, &Value::Null).map(drop)
}

fn without_fence(text: &str) -> &str {
    let fenced = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    fenced.map_or(text, |(_language, body)| body)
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
