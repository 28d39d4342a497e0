//! From a spec to an open session.

use std::sync::Arc;

use super::wiring::Wiring;
use crate::Error;
use crate::base::error::Logged;
use crate::base::{off_runtime, secrets};
use crate::request::{Fork, McpServer, Prompt, SessionSpec};
use crate::session::{Hosting, Services, Session, check_schema};
use crate::store::{OpenSession, SessionRecord};
use crate::workspace::{Project, existing_folder};

/// A spec with its folders resolved, and the stored session that it goes on from.
struct Opening {
    wiring: Arc<Wiring>,
    spec: SessionSpec,
    hosting: Hosting,
    project: Project,
    earlier: Option<SessionRecord>,
    is_fork: bool,
}

pub(super) async fn open(wiring: Arc<Wiring>, spec: SessionSpec, hosting: Hosting) -> Result<Session, Error> {
    let opening = off_runtime(move || Opening::find(wiring, spec, hosting)).await?;
    let engine = match opening.spec.engine.as_ref().or(opening.earlier.as_ref().map(|record| &record.engine)) {
        Some(name) => name.clone(),
        None => opening.wiring.engines.choose(!opening.spec.is_ephemeral()).await?,
    };
    let (services, spec, stored) = off_runtime(move || opening.store(&engine)).await?;
    Session::start(services, spec, stored).await
}

/// The spec as a session would get it, with what it takes over from a stored one, and its project. This blocks.
pub(super) fn resolve(wiring: Arc<Wiring>, spec: SessionSpec) -> Result<(SessionSpec, Project), Error> {
    Opening::find(wiring, spec, Hosting::default()).map(|opening| (opening.spec, opening.project))
}

impl Opening {
    fn find(wiring: Arc<Wiring>, mut spec: SessionSpec, mut hosting: Hosting) -> Result<Self, Error> {
        spec.check()?;
        spec.schema.as_ref().map_or(Ok(()), check_schema)?;
        for folder in spec.add_dirs.iter_mut().flatten() {
            *folder = existing_folder(folder, "`.add_dir()`")?;
        }
        for folder in &mut hosting.approvable {
            *folder = existing_folder(folder, "`.approve_changes_only_in()`")?;
        }
        let is_fork = spec.fork.as_ref().is_some_and(|fork| *fork != Fork::Resumed(false));
        let earlier = earlier_session(&wiring, &spec)?;
        let is_id =
            |id: &str| (1..=64).contains(&id.len()) && id.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
        if spec.id.as_deref().is_some_and(|id| !is_id(id) || earlier.is_some()) {
            return Err(Error::invalid("only a new session can be given `.id()`, of up to 64 letters, digits and -"));
        }
        let project = project(&wiring, &spec, earlier.as_ref())?;
        if let Some(earlier) = &earlier {
            spec = spec.over(&earlier.lasting_spec()?.harmless_part()?)?;
        }
        Ok(Self { wiring, spec, hosting, project, earlier, is_fork })
    }

    fn store(self, engine: &str) -> Result<(Services, SessionSpec, OpenSession), Error> {
        let Self { wiring, spec, mut hosting, project, earlier, is_fork } = self;
        let of_servers = spec.mcp_servers.iter().flat_map(|servers| servers.values().flat_map(McpServer::secrets));
        let secrets = of_servers.chain(secrets::in_arguments(spec.engine_args.as_deref().unwrap_or_default()));
        hosting.redactor = Arc::new((*wiring.redactor).clone().knowing(hosting.redactor.secrets()).knowing(secrets));
        let services = Services {
            engines: wiring.engines.clone(),
            first_engine: engine.to_owned(),
            host_tools: wiring.tools.clone(),
            store: wiring.store.clone(),
            protected: wiring.protected.clone(),
            guide: Arc::new(wiring.guide(project.clone(), &spec)?),
            access: spec.access.or(earlier.as_ref().map(|record| record.access)).unwrap_or_default(),
            hosting,
        };
        services.check_support(engine, &spec, &spec.model.iter().fold(Prompt::default(), Prompt::model))?;

        let (store, access, is_ephemeral) = (&wiring.store, services.access, spec.is_ephemeral());
        let mut stored = match earlier {
            Some(earlier) if !is_fork && !is_ephemeral => store.open(&earlier.id)?,
            Some(parent) => store.fork(parent, engine, is_ephemeral)?,
            None => {
                let mut record = SessionRecord::new(&project, engine, access);
                record.id = spec.id.clone().unwrap_or(record.id);
                store.create(record, is_ephemeral)?
            }
        };
        stored.record.move_to(&project, access);
        stored.record.select(Some(engine.to_owned()), spec.model.clone());
        stored.record.title = spec.title.clone().unwrap_or(stored.record.title);
        if stored.files.is_new || services.hosting.spec_lasts {
            stored.record.store_spec(&spec, services.hosting.spec_lasts);
        }
        if !is_ephemeral {
            project.remember().or_log("note which project a session is in");
            services.guide.index_for(access).into_iter().for_each(|index| index.refresh_in_background());
        }
        Ok((services, spec, stored))
    }
}

fn earlier_session(wiring: &Wiring, spec: &SessionSpec) -> Result<Option<SessionRecord>, Error> {
    let forked = if let Some(Fork::Of(id)) = &spec.fork { Some(id) } else { None };
    match (forked, &spec.session, spec.latest == Some(true)) {
        (Some(id), None, false) | (None, Some(id), false) => wiring.store.record(&wiring.store.resolve(id)?).map(Some),
        (None, None, true) => wiring.store.latest(&wiring.project(spec.cwd.as_deref())?).map(Some),
        (None, None, false) if spec.fork == Some(Fork::Resumed(true)) => {
            Err(Error::invalid("a fork needs a session: add `.resume()` or `.resume_latest()`"))
        }
        (None, None, false) => Ok(None),
        _ => {
            Err(Error::invalid("only one of `.resume()`, `.resume_latest()` and an id in `.fork()` can pick a session"))
        }
    }
}

/// The folder that is named, or else a stored session's own, which follows its repository through a rename.
fn project(wiring: &Wiring, spec: &SessionSpec, earlier: Option<&SessionRecord>) -> Result<Project, Error> {
    let Some(earlier) = earlier else { return wiring.project(spec.cwd.as_deref()) };
    let followed = || earlier.cwd_in(&wiring.project(None).ok()?).filter(|_| !earlier.cwd.exists());
    let mut project =
        wiring.project(Some(&spec.cwd.clone().or_else(followed).unwrap_or_else(|| earlier.cwd.clone())))?;
    if !earlier.root.exists() {
        project.succeed(&earlier.filed_as);
    }
    Ok(project)
}
