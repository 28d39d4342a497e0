//! `--mcp-config`, `--image` and `--schema`.

use anyhow::Result;
use kinet::testing::{Rig, Scenario, Target};
use kinet::tool::Image;
use serde_json::json;

use crate::support::observe::{assert_exit, copies, stderr, stdout};
use crate::support::{kinet_run, on_targets};

/// One red pixel.
pub const PNG: &[u8] =
    b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x02\0\0\0\x90wS\xde\0\0\0\x0cIDATx\x9cc\xf8\xcf\xc0\0\0\
    \x03\x01\x01\0\xc9\xfe\x92\xef\0\0\0\0IEND\xaeB`\x82";

on_targets!(an_mcp_tool_runs_once_it_is_approved: direct_anthropic, real_claude, real_codex);
async fn an_mcp_tool_runs_once_it_is_approved(target: Target) -> Result<()> {
    for (policy, code, greetings) in [("deny", 3, 0), ("allow", 0, 1)] {
        let rig = Rig::new(
            target.clone(),
            Scenario::new().call(if target.engine() == "direct" { "mcp__greeter__greet" } else { "greet" }, json!({})),
        )
        .await?;
        let server = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/mcp/greeter.sh");
        let config =
            json!({ "mcpServers": { "greeter": { "command": server, "env": { "GREETING": "HELLO-FROM-MCP" } } } });
        rig.write("servers.json", config.to_string())?;
        assert_exit(
            &kinet_run(&rig).args(["--mcp-config", "servers.json", "--approve", policy, "Go"]).output().await?,
            code,
        );
        assert_eq!(copies(&rig, "HELLO-FROM-MCP"), greetings);
    }
    Ok(())
}

on_targets!(an_image_reaches_the_model_and_a_false_one_is_refused: direct_anthropic, direct_openai, direct_responses, real_claude, real_codex);
async fn an_image_reaches_the_model_and_a_false_one_is_refused(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    let image = Image::load(rig.write("pixel.png", PNG)?)?;
    assert_exit(&kinet_run(&rig).args(["--image", "pixel.png", "Go"]).output().await?, 0);
    assert!(rig.model().requests()[0].body.to_string().contains(image.base64()));

    rig.write("false.png", "text")?;
    let output = kinet_run(&rig).args(["--image", "false.png", "Go"]).output().await?;
    assert_exit(&output, 2);
    assert!(stderr(&output).contains("false.png is not a PNG"));
    Ok(())
}

on_targets!(with_a_schema_stdout_is_the_validated_json_or_nothing: direct_anthropic, direct_openai, direct_responses, real_claude, real_codex);
async fn with_a_schema_stdout_is_the_validated_json_or_nothing(target: Target) -> Result<()> {
    let answer = json!({ "cents": 520 });
    let scenario = match target.engine() {
        "claude" => Scenario::new().call("StructuredOutput", answer.clone()),
        _ => Scenario::new().text(answer.to_string()),
    };
    let rig = Rig::new(target, scenario).await?;
    let draft = "https://json-schema.org/draft/2020-12/schema";
    let schema = json!({ "$schema": draft, "type": "object", "properties": { "cents": { "type": "integer" } }, "required": ["cents"] });
    rig.write("schema.json", format!("\u{feff}{schema}\r\n"))?;
    for (code, printed) in [(0, format!("{answer}\n")), (1, String::new())] {
        let output = kinet_run(&rig).args(["--schema", "schema.json", "Go"]).output().await?;
        assert_exit(&output, code);
        assert_eq!(stdout(&output), printed);
    }
    Ok(())
}
