//! What holds of any engine, and engines of your own.

mod conformance;
mod manifests;
mod misbehaving_clis;
mod unruly_engine;
