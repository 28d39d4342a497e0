//! An MCP server's form, as questions, and their answers in the form's own types.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::event::{Answer, Question};

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Form {
    #[serde(default)]
    properties: BTreeMap<String, Field>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Field {
    #[serde(rename = "type")]
    kind: String,
    title: Option<String>,
    description: Option<String>,
    #[serde(rename = "enum")]
    values: Vec<String>,
    #[serde(rename = "oneOf", alias = "anyOf")]
    titled_values: Vec<TitledValue>,
    items: Option<Box<Field>>,
}

#[derive(Debug, Deserialize)]
struct TitledValue {
    #[serde(rename = "const")]
    value: String,
}

impl Form {
    pub(crate) fn questions(&self) -> impl Iterator<Item = Question> {
        self.properties.iter().map(|(name, field)| Question {
            id: name.clone(),
            text: field.description.as_ref().or(field.title.as_ref()).unwrap_or(name).clone(),
            options: options(field),
            multiple: field.kind == "array",
        })
    }

    pub(crate) fn filled(&self, answer: &Answer) -> Map<String, Value> {
        let given = |(name, field): (&String, &Field)| Some((name.clone(), typed(field, answer.answers.get(name)?)?));
        self.properties.iter().filter_map(given).collect()
    }
}

fn options(field: &Field) -> Vec<String> {
    if field.kind == "boolean" {
        return vec!["true".to_owned(), "false".to_owned()];
    }
    let field = field.items.as_deref().unwrap_or(field);
    field.values.iter().chain(field.titled_values.iter().map(|titled| &titled.value)).cloned().collect()
}

fn typed(field: &Field, choices: &[String]) -> Option<Value> {
    let first = choices.first()?;
    Some(match field.kind.as_str() {
        "array" => choices.into(),
        "boolean" | "number" | "integer" => serde_json::from_str(first).unwrap_or_else(|_| first.as_str().into()),
        _ => first.as_str().into(),
    })
}
