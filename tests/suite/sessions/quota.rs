//! The allowance, as the real CLIs read it from their providers' headers.

use anyhow::Result;
use kinet::testing::{Rig, Scenario};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy};
use tokio::net::{TcpListener, TcpStream};

use crate::support::observe::{assert_exit, pick, printed_events, stderr};
use crate::support::{kinet_run, real_claude, real_codex};

/// The address of a relay to the scripted model that adds `headers` to the first response of each connection.
pub async fn relay(rig: &Rig, headers: String) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (url, model) = (format!("http://{}", listener.local_addr()?), rig.model().url().replace("http://", ""));
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let (model, headers) = (model.clone(), headers.clone());
            tokio::spawn(async move {
                let (responses, mut to_model) = TcpStream::connect(model).await?.into_split();
                let (mut requests, mut to_client) = client.split();
                let answer = async {
                    let (mut responses, mut status) = (BufReader::new(responses), String::new());
                    responses.read_line(&mut status).await?;
                    to_client.write_all((status + &headers).as_bytes()).await?;
                    copy(&mut responses, &mut to_client).await
                };
                tokio::select! { sent = copy(&mut requests, &mut to_model) => sent, answered = answer => answered }
            });
        }
    });
    Ok(url)
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_clis_report_the_allowance_and_paid_extra_usage() -> Result<()> {
    let reset = std::time::UNIX_EPOCH.elapsed()?.as_secs() + 3600;
    let (claude, codex) = ("anthropic-ratelimit-unified", "x-codex");
    let cases = [
        (claude, "status:allowed 5h-utilization:0.3 5h-reset:@ 7d-utilization:0.4 7d-reset:@", 0.4, false),
        (claude, "status:rejected reset:@ representative-claim:five_hour overage-status:allowed", 1.0, true),
        (codex, "primary-used-percent:30 secondary-used-percent:40 secondary-reset-at:@", 0.4, false),
        (
            codex,
            "primary-used-percent:100 primary-reset-at:@ credits-has-credits:true credits-unlimited:false",
            1.0,
            true,
        ),
    ];
    for (prefix, headers, used, overage) in cases {
        let rig = Rig::new(if prefix == claude { real_claude() } else { real_codex() }, Scenario::new()).await?;
        let lines: String = headers.split(' ').map(|header| format!("{prefix}-{header}\r\n")).collect();
        let url = relay(&rig, lines.replace('@', &reset.to_string())).await?;
        let run = |flag| {
            let mut command = kinet_run(&rig);
            if prefix == claude {
                command.env_remove("ANTHROPIC_API_KEY").env("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-made-up");
                command.env("ANTHROPIC_BASE_URL", &url);
            } else {
                command.arg(format!("--engine-arg=--config=model_providers.mock.base_url={url}/v1"));
            }
            command.args([flag, "Hi"]).output()
        };
        let output = run("--json").await?;
        assert_exit(&output, 0);
        let events = printed_events(&output);
        let reported: Vec<_> = pick!(events, Quota).iter().map(|it| (it.used, it.resets_at, it.overage)).collect();
        assert_eq!(reported, [(Some(used), Some(reset * 1000), overage)], "{headers}");
        let shown = stderr(&run("--no-stdin").await?);
        assert!(shown.contains(if overage { "now paid extra usage" } else { "allowance 40% used" }), "{shown}");
    }
    Ok(())
}
