//! What holds of any engine, and engines of your own.

mod acp_agents;
mod capabilities;
mod conformance;
mod kit;
mod manifests;
mod misbehaving_clis;
mod surroundings;
mod unruly_engine;
