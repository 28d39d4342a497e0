//! The testing kit itself.

mod fixture_clis;
mod rig;
mod scripted_model;
