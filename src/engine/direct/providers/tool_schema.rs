//! Tools' schemas as providers take them: one object at the root, with no choice between shapes.

use std::borrow::Cow;

use serde_json::{Value, json};

use crate::tool::ToolSpec;

const COMBINATORS: [(&str, &str); 3] = [("allOf", "all"), ("anyOf", "at least one"), ("oneOf", "exactly one")];

pub(super) fn flattened(tools: &[ToolSpec]) -> Cow<'_, [ToolSpec]> {
    let combines = |tool: &ToolSpec| COMBINATORS.iter().any(|(keyword, _)| tool.input_schema.get(keyword).is_some());
    if tools.iter().any(combines) { tools.iter().cloned().map(flatten).collect() } else { Cow::Borrowed(tools) }
}

/// The root gets every branch's properties, and the description says how they combine.
fn flatten(mut tool: ToolSpec) -> ToolSpec {
    let whole = tool.input_schema.clone();
    let Some(root) = tool.input_schema.as_object_mut() else { return tool };
    for (keyword, amount) in COMBINATORS {
        let Some(Value::Array(branches)) = root.remove(keyword) else { continue };
        let branches: Vec<&Value> = branches.iter().map(|branch| referred(branch, &whole)).collect();
        root.insert("type".to_owned(), "object".into());
        if let Value::Object(properties) = root.entry("properties").or_insert(json!({})) {
            for (name, schema) in branches.iter().filter_map(|branch| branch["properties"].as_object()).flatten() {
                let known = properties.entry(name).or_insert_with(|| schema.clone());
                if known != schema && keyword != "allOf" {
                    *known = json!({ "anyOf": [known, schema] });
                }
            }
        }
        tool.description += &format!("\n\nThe input must fit {amount} of these schemas: {}", json!(branches));
    }
    tool
}

fn referred<'a>(branch: &'a Value, whole: &'a Value) -> &'a Value {
    branch["$ref"].as_str().and_then(|target| whole.pointer(target.strip_prefix('#')?)).unwrap_or(branch)
}
