//! Finding a project's guidance.

mod entries;
mod extensions;
mod map;
mod minimal;
mod native;
mod request;
mod rules;
mod settings;

pub use extensions::{Definition, Plugin};
pub(crate) use extensions::{Extensions, Kind};
pub use map::Doc;
pub(crate) use map::ProjectMap;
pub(crate) use native::NativeLoading;
pub(crate) use request::{Guidance, Request};
pub(crate) use rules::NATIVE_REASON;
#[cfg(feature = "testing")]
pub(crate) use rules::listing::LIST_IS_FULL;
#[cfg(any(test, fuzzing))]
pub(crate) use rules::properties;
pub(crate) use settings::ContextSettings;

/// Reads the guidance files as they now stand.
pub(crate) fn assemble(request: &Request<'_>) -> Guidance {
    match request.settings.discovery() {
        settings::Discovery::All => rules::assemble(request),
        settings::Discovery::Minimal => minimal::assemble(request),
    }
}
