//! What `kinet serve` refuses, the files that it edits, and what it publishes about itself.

use anyhow::Result;
use kinet::Access;
use kinet::event::{DecidedBy, Decision};
use kinet::memory::{MemoryDraft, Shelf};
use kinet::serve::Server;
use kinet::testing::{Rig, Scenario};
use serde_json::{Value, json};

use crate::support::observe::pick;
use crate::support::served::Served;
use crate::support::{direct_openai, run_turn};

const NONE: Value = Value::Null;

#[tokio::test]
async fn every_route_needs_the_token_and_a_known_host_and_origin() -> Result<()> {
    let rig = Rig::new(direct_openai(), Scenario::new()).await?;
    let served = Served::start(&rig, &["--allow-origin", "http://localhost:5173"]).await?;
    for (path, operations) in Server::openapi()["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let bare = || served.client.request(method.parse().unwrap(), format!("{}{path}", served.url));
            let sound = || bare().bearer_auth(&served.token);
            let requests = [
                (bare(), 401),
                (bare().bearer_auth(&served.token[1..]), 401),
                (sound().header("host", "other.example"), 403),
                (sound().header("host", "localhost.other.example"), 403),
                (sound().header("origin", "http://other.example"), 403),
                (sound().header("origin", "http://127.0.0.1:1"), 403),
                (sound().header("origin", "null"), 403),
            ];
            for (request, status) in requests {
                assert_eq!(request.send().await?.status(), status, "{method} {path}");
            }
        }
    }
    let id = served.begin("Go").await?;
    for (path, status) in [(format!("sessions/{id}/events"), 200), ("sessions".to_owned(), 401)] {
        assert_eq!(
            served.client.get(format!("{}/v1/{path}?token={}", served.url, served.token)).send().await?.status(),
            status
        );
    }
    let guest = served.request("OPTIONS /sessions").header("origin", "http://localhost:5173").send().await?;
    assert_eq!(guest.headers()["access-control-allow-origin"], "http://localhost:5173");
    assert_eq!(served.request("GET /sessions").header("origin", &served.url).send().await?.status(), 200);

    let oversized = served.request(&format!("POST /sessions/{id}/turns")).body(vec![b' '; 33 << 20]).send().await;
    assert!(oversized.is_err() || oversized?.status() == 413, "a refusal may also cut the upload short");
    let (status, body) = served.try_call("POST /sessions", json!({ "acess": "full" })).await?;
    assert!(status == 400 && body["error"]["message"].as_str().unwrap().contains("acess"));
    Ok(())
}

#[tokio::test]
async fn folders_and_sessions_outside_the_roots_are_refused() -> Result<()> {
    let rig = Rig::new(direct_openai(), Scenario::new()).await?;
    let beside = rig.write("../project-beside/KINET.md", "PRIVATE")?.parent().unwrap().canonicalize()?;
    std::os::unix::fs::symlink(&beside, rig.project().join("link"))?;
    std::os::unix::fs::symlink(beside.join("KINET.md"), rig.project().join("KINET.md"))?;
    let theirs = rig.session().cwd(&beside).lazy(true).open().await?.id().to_owned();
    let proposal =
        rig.runner().memory(&beside)?.for_agent(Access::ReadOnly).apply(MemoryDraft::new("x"))?.proposal.unwrap();
    let served = Served::start(&rig, &[]).await?;

    for cwd in [beside.to_str().unwrap(), "../project-beside", "link", "/"] {
        assert_eq!(served.try_call("POST /sessions", json!({ "cwd": cwd })).await?.0, 403);
        for route in ["guidance/rules", "context", "memories"] {
            assert_eq!(served.try_call(&format!("GET /{route}?cwd={cwd}"), NONE).await?.0, 403);
        }
        let run = json!({ "threadId": "t", "runId": "r", "messages": [{ "role": "user", "content": "Hi" }] });
        assert_eq!(served.try_call(&format!("POST /ag-ui?cwd={cwd}"), run).await?.0, 403);
    }
    let lines = [
        format!("GET /sessions/{theirs}/events"),
        format!("DELETE /sessions/{theirs}"),
        format!("POST /proposals/{proposal}/accept"),
    ];
    for line in lines {
        assert_eq!(served.try_call(&line, NONE).await?.0, 404);
    }
    assert_eq!(
        (served.call("GET /sessions", NONE).await?, served.try_call("GET /guidance/rules", NONE).await?.0),
        (json!([]), 400)
    );
    Ok(())
}

#[tokio::test]
async fn no_client_gets_wider_access_than_the_server_has() -> Result<()> {
    for (level, file) in [("read-only", "inside.txt"), ("workspace", "../outside.txt")] {
        let rig = Rig::new(direct_openai(), Scenario::new().text("Hi").end_turn().write(file, "x")).await?;
        let session = rig.session().access(Access::Full).open().await?;
        run_turn(&session, "One").await;
        let id = session.id().to_owned();
        session.close().await;
        let served = Served::start(&rig, &["--access", level]).await?;
        assert_eq!(served.try_call("POST /sessions", json!({ "access": "full" })).await?.0, 403);
        assert_eq!(served.call("POST /sessions", json!({ "fork": id })).await?["access"], level);

        let mut reader = served.follow(&id, rig.runner().session_info(&id)?.last_seq).await?;
        served.call(&format!("POST /sessions/{id}/turns"), json!({ "text": "Two" })).await?;
        let events = reader.rest_of_turn().await?;
        let resolved = pick!(events, ApprovalResolved)[0];
        assert_eq!((resolved.answer.decision, resolved.by), (Decision::Deny, DecidedBy::Policy));
        assert_eq!((pick!(events, TurnStarted)[0].access.name(), rig.project().join(file).exists()), (level, false));
        let (status, _) = served.try_call("POST /edits", json!({ "type": "save_memory", "text": "x" })).await?;
        assert_eq!(status == 403, level == "read-only");
    }
    Ok(())
}

#[tokio::test]
async fn a_save_keeps_the_files_form_and_never_overwrites_an_edit_on_disk() -> Result<()> {
    let rig = Rig::new(direct_openai(), Scenario::new()).await?;
    let served = Served::start(&rig, &[]).await?;
    let save = async |read: &Value| {
        served.try_call("PUT /guidance/context", json!({ "text": "a\nb", "revision": read["revision"] })).await
    };
    let absent = served.call("GET /guidance/context", NONE).await?;
    assert_eq!((&absent["text"], &absent["max_chars"]), (&json!(""), &json!(12_000)));
    let path = rig.write("KINET-CONTEXT.md", "\u{feff}By hand\r\n")?;
    assert_eq!((save(&absent).await?.0, std::fs::read_to_string(&path)?.as_str()), (409, "\u{feff}By hand\r\n"));
    let read = served.call("GET /guidance/context", NONE).await?;
    assert_eq!((save(&read).await?.0, std::fs::read_to_string(&path)?.as_str()), (200, "\u{feff}a\r\nb"));
    assert_eq!(served.call("GET /context", NONE).await?["pieces"][0]["source"], "KINET-CONTEXT.md");
    Ok(())
}

#[tokio::test]
async fn memory_is_managed_and_each_reply_fits_the_published_document() -> Result<()> {
    let rig = Rig::new(direct_openai(), Scenario::new()).await?;
    let agent = rig.runner().memory(rig.project())?.for_agent(Access::Workspace);
    let proposal = agent.apply(MemoryDraft::new("Likes tea.").shelf(Shelf::Personal))?.proposal.unwrap();
    let served = Served::start(&rig, &[]).await?;
    let document = served.call("GET /openapi.json", NONE).await?;
    let item =
        json!({ "type": "save_item", "slug": "tea", "title": "T", "summary": "S", "artifacts": { "a/b.md": "BODY" } });
    let calls = [
        ("post /edits", "POST /edits".to_owned(), item, "Saved the item tea."),
        ("get /items", "GET /items".to_owned(), NONE, "a/b.md"),
        ("get /items/{slug}/artifact", "GET /items/tea/artifact?name=a/b.md".to_owned(), NONE, "BODY"),
        ("get /proposals", "GET /proposals".to_owned(), NONE, "+Likes tea."),
        ("post /proposals/{id}/accept", format!("POST /proposals/{proposal}/accept"), NONE, "Saved the personal"),
        ("get /memories", "GET /memories".to_owned(), NONE, "Likes tea."),
        ("get /memories/search", "GET /memories/search?query=tea".to_owned(), NONE, "Likes tea."),
        ("post /sessions", "POST /sessions".to_owned(), json!({}), "direct"),
        ("get /context", "GET /context".to_owned(), NONE, "likes-tea"),
        ("get /engines", "GET /engines".to_owned(), NONE, "not_installed"),
        ("get /projects", "GET /projects".to_owned(), NONE, "project"),
        ("get /server", "GET /server".to_owned(), NONE, "workspace"),
    ];
    for (operation, line, body, expected) in calls {
        let (status, reply) = served.try_call(&line, body).await?;
        assert!(reply.to_string().contains(expected), "{line}: {reply}");
        let (method, path) = operation.split_once(' ').unwrap();
        let response = &document["paths"][format!("/v1{path}")][method]["responses"][status.to_string()];
        let schema = json!({ "allOf": [response["content"]["application/json"]["schema"]], "components": document["components"] });
        jsonschema::validator_for(&schema)?.validate(&reply).unwrap_or_else(|fault| panic!("{line}: {fault}"));
    }
    Ok(())
}

#[test]
fn the_published_schemas_are_those_of_the_types() -> Result<()> {
    for (name, schema) in [("openapi.json", Server::openapi()), ("events.schema.json", Server::event_schema())] {
        let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("schemas").join(name);
        if std::env::var_os("KINET_WRITE_SCHEMAS").is_some() {
            std::fs::write(&path, format!("{schema:#}\n"))?;
        }
        let published: Value = serde_json::from_slice(&std::fs::read(path)?)?;
        assert!(published == schema, "schemas/{name} is out of date. Run scripts/write-schemas.");
    }
    Ok(())
}
