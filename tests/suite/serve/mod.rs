//! HTTP, AG-UI, ACP and the console.

mod acp;
mod browse;
mod console;
mod console_work;
mod editor;
mod guards;
mod sessions;
mod specs;
