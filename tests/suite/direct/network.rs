//! Direct behind a SOCKS proxy and under a company's own certificate authority.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use kinet::testing::{Rig, Scenario, Target};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;

use crate::direct::providers::notices;
use crate::support::{ending, run_turn};

/// Puts TLS before the port in its argument, and prints its own.
const TLS_FRONT: &str = "
const [key, cert] = ['key.pem', 'server.pem'].map(name => fs.readFileSync(name));
const server = tls.createServer({ key, cert }, client => client.pipe(net.connect(process.argv[1], '127.0.0.1')).pipe(client));
server.listen(0, '127.0.0.1', () => console.log(String(server.address().port)));";

const CERTIFICATES: &str = "
new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
$new -subj /CN=authority -keyout authority.key -out authority.pem &&
$new -subj /CN=server -keyout key.pem -out server.pem -CA authority.pem -CAkey authority.key \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";

/// Takes one SOCKS5 connection to `upstream`, whatever host it asks for, and gives that host.
async fn socks(listener: TcpListener, upstream: String) -> Result<String> {
    let (mut client, _) = listener.accept().await?;
    let mut bytes = [0; 512];
    ensure!(client.read(&mut bytes).await? > 0);
    client.write_all(&[5, 0]).await?;
    let size = client.read(&mut bytes).await?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    let mut server = TcpStream::connect(upstream).await?;
    tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
    Ok(String::from_utf8(bytes[5..size - 2].to_vec())?)
}

#[tokio::test]
async fn a_socks_proxy_is_used_or_refused_by_name() -> Result<()> {
    let rig = Rig::new(Target::DirectAnthropic, Scenario::new().text("Hi.")).await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let asked = tokio::spawn(socks(listener, rig.model().url().replace("http://", "")));
    let through = |scheme: &str| {
        rig.builder()
            .env("ANTHROPIC_BASE_URL", "http://model.invalid")
            .env("ALL_PROXY", format!("{scheme}://{address}"))
    };
    rig.session_on(&through("socks5h").build()?).open().await?.turn("Go").finish().await?;
    assert_eq!(asked.await??, "model.invalid");

    let events = run_turn(&rig.session_on(&through("socks").build()?).open().await?, "Go").await;
    assert!(ending(&events).error.as_ref().is_some_and(|error| error.message.contains("ALL_PROXY is not")));
    assert_eq!((notices(&events, "retry").len(), rig.model().requests().len()), (0, 1));
    Ok(())
}

#[tokio::test]
#[ignore = "needs node and openssl"]
async fn real_tls_trusts_a_named_authority_and_fails_at_once_on_an_unknown_one() -> Result<()> {
    let rig = Rig::new(Target::DirectAnthropic, Scenario::new().text("Hi.")).await?;
    let made = Command::new("sh").args(["-c", CERTIFICATES]).current_dir(rig.home()).output().await?;
    ensure!(made.status.success(), "{made:?}");
    let mut front = Command::new("node");
    front.args(["-e", TLS_FRONT]).args(rig.model().url().rsplit(':').next()).current_dir(rig.home());
    let mut front = front.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let port =
        BufReader::new(front.stdout.take().context("no stdout")?).lines().next_line().await?.context("no port")?;
    let builder = || rig.builder().env("ANTHROPIC_BASE_URL", format!("https://127.0.0.1:{port}"));

    let events = run_turn(&rig.session_on(&builder().build()?).open().await?, "Go").await;
    let error = ending(&events).error.as_ref().context("it was trusted")?;
    assert!(error.message.contains("NODE_EXTRA_CA_CERTS") && notices(&events, "retry").is_empty(), "{error}");
    let runner = builder().env("NODE_EXTRA_CA_CERTS", rig.home().join("authority.pem")).build()?;
    assert_eq!(rig.session_on(&runner).open().await?.turn("Go").finish().await?.text.as_deref(), Some("Hi."));
    Ok(())
}
