//! Direct's `web_fetch`, against a site on loopback.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::body::Body;
use axum::http::{StatusCode, Uri};
use axum::response::{Html, IntoResponse, Redirect, Response};
use futures::StreamExt;
use kinet::event::Decision;
use kinet::event::ToolStatus::{Denied, Failed, Ok as Done};
use kinet::testing::Scenario;
use kinet::{Access, AgentEvent, Approve};
use serde_json::json;

use super::tools::{results, rig, statuses};

const PAGE: &str = "<html><head><style>p { color: red }</style><script>let hidden;</script></head>\
                    <body><h1>Tea</h1><p>Sencha &amp; <a href='/assam'>Assam</a></p></body></html>";

struct Site {
    url: String,
    visits: Arc<Mutex<Vec<String>>>,
}

impl Site {
    async fn start() -> Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let site = Self { url: format!("http://{}", listener.local_addr()?), visits: Arc::default() };
        let visits = site.visits.clone();
        let routes = axum::Router::new().fallback(move |uri: Uri| {
            visits.lock().expect("no visit panics").push(uri.path().to_owned());
            std::future::ready(answer(uri.path()))
        });
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(site)
    }

    fn fetches(&self, paths: &[&str]) -> Scenario {
        paths.iter().fold(Scenario::new(), |all, path| all.call("web_fetch", json!({"url": self.url.clone() + path})))
    }

    fn visits(&self) -> Vec<String> {
        std::mem::take(&mut self.visits.lock().expect("no visit panics"))
    }
}

fn answer(path: &str) -> Response {
    let typed = |kind, bytes: &'static [u8]| ([("content-type", kind)], bytes).into_response();
    let endless = futures::stream::repeat_with(|| std::io::Result::Ok("more\n".repeat(10_000)));
    match path {
        "/page" => Html(PAGE).into_response(),
        "/json" => typed("application/json", br#"{"tag": "<b>"}"#),
        "/latin" => typed("text/html", b"<meta charset='iso-8859-1'><p>caf\xe9"),
        "/binary" => typed("application/zip", b"PK\0\0"),
        "/deep" => Html(format!("Deep{}", "<span>".repeat(300_000))).into_response(),
        "/endless" => Body::from_stream(endless).into_response(),
        "/moved" => Redirect::to("/page").into_response(),
        "/circle" => Redirect::to("/circle").into_response(),
        "/local" => Redirect::to("file:///made/up").into_response(),
        _ => (StatusCode::NOT_FOUND, "No such tea").into_response(),
    }
}

#[tokio::test]
async fn a_page_comes_as_bounded_text() -> Result<()> {
    let site = Site::start().await?;
    let paths = ["/page", "/json", "/latin", "/deep", "/endless", "/gone", "/binary", "/circle", "/local"];
    let rig = rig(site.fetches(&paths)).await?;
    let statuses = statuses(rig.session().network(true)).await?;
    let results = results(&rig);
    assert_eq!(results[..3], ["# Tea\n\nSencha & [Assam][1]\n\n[1]: /assam\n", r#"{"tag": "<b>"}"#, "café\n"]);
    let signs =
        ["tags were read", "first 5 MiB", "HTTP 404 Not Found\nNo such tea", "not text", "10 times", "not an http"];
    for (result, sign) in results[3..].iter().zip(signs) {
        assert!(result.contains(sign) && result.len() < 41_000, "{result}");
    }
    assert_eq!(statuses, [Done, Done, Done, Done, Done, Failed, Failed, Failed, Failed]);
    Ok(())
}

#[tokio::test]
async fn a_fetch_goes_by_the_access_table() -> Result<()> {
    let site = Site::start().await?;
    let cases = [
        (Access::ReadOnly, false, Approve::Allow, Denied),
        (Access::ReadOnly, true, Approve::Deny, Done),
        (Access::Workspace, false, Approve::Deny, Denied),
        (Access::Workspace, false, Approve::Allow, Done),
        (Access::Full, false, Approve::Deny, Done),
    ];
    for (access, network, approve, status) in cases {
        let rig = rig(site.fetches(&["/moved"])).await?;
        assert_eq!(statuses(rig.session().access(access).network(network).approve(approve)).await?, [status]);
        assert_eq!(site.visits().len(), if status == Done { 2 } else { 0 });
    }
    Ok(())
}

#[tokio::test]
async fn a_redirect_is_asked_about_again() -> Result<()> {
    let site = Site::start().await?;
    let rig = rig(site.fetches(&["/moved"])).await?;
    let session = rig.session().approve(Approve::Ask).open().await?;
    let (mut turn, mut asked) = (session.turn("Go"), Vec::new());
    while let Some(event) = turn.next().await {
        if let AgentEvent::ApprovalRequested(request) = event.body {
            session
                .handle()
                .answer(&request.id, if asked.is_empty() { Decision::AllowSession } else { Decision::Deny })?;
            asked.push(request.title);
        }
    }
    assert_eq!(asked, ["/moved", "/page"].map(|path| site.url.clone() + path));
    assert!(site.visits() == ["/moved"] && results(&rig)[0].contains("denied"));
    Ok(())
}
