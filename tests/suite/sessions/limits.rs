//! The limit on a message, which every front end gets from the library.

use anyhow::Result;
use kinet::ErrorKind;
use kinet::event::Outcome;
use kinet::testing::{Rig, Scenario};

use crate::support::observe::{error_kind, pick};
use crate::support::{direct_anthropic, ending, run_turn};

#[tokio::test]
async fn a_giant_message_is_refused_and_neither_sent_nor_logged() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let session = rig.session().open().await?;
    let giant = "x".repeat((16 << 20) + 1);

    let refused = run_turn(&session, &giant).await;
    assert_eq!(error_kind(&refused), Some(ErrorKind::InputTooLarge));
    assert_eq!(pick!(refused, TurnStarted)[0].prompt, format!("{}…", &giant[..200]));
    assert_eq!(session.handle().steer(giant).await.unwrap_err().kind, ErrorKind::InputTooLarge);
    assert!(rig.model().requests().is_empty());
    assert_eq!(ending(&run_turn(&session, "Less").await).outcome, Outcome::Completed);
    Ok(())
}
