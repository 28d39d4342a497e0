//! HTTP, AG-UI, ACP and the console.

mod acp;
mod console;
mod editor;
mod guards;
mod sessions;
mod specs;
