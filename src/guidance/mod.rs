//! What a turn is told: finding the pieces, and deciding which of them to send.

pub(crate) mod discover;
