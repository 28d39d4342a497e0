//! The shape of the code, the manual and the public API.

mod architecture;
mod docs;
mod public_api;
mod source;
