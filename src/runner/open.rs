//! From a spec to an open session.

use std::sync::Arc;

use super::wiring::Wiring;
use super::worktrees;
use crate::Error;
use crate::base::error::Logged;
use crate::base::{off_runtime, secrets};
use crate::guidance::Guide;
use crate::request::{Fork, McpServer, SessionSpec};
use crate::session::{Hosting, Keeping, Services, Session, Support, check_schema};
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
    let wiring = opening.wiring.clone();
    let (services, spec, stored) = off_runtime(move || opening.store(&engine)).await?;
    let new_record = stored.files.is_new.then(|| stored.record.clone());
    let started = Session::start(services, spec, stored).await;
    if let Some(record) = new_record.filter(|_| started.is_err()) {
        off_runtime(move || discard(&wiring, &record)).await;
    }
    started
}

/// A new session that cannot start is not kept.
fn discard(wiring: &Wiring, record: &SessionRecord) {
    worktrees::release(wiring, record, true).or_log("free what a session had");
    wiring.store.discard(&record.id);
}

/// The spec as a session would get it, with what it takes over from a stored one, and its project. This blocks.
pub(super) fn resolve(wiring: Arc<Wiring>, spec: SessionSpec) -> Result<(SessionSpec, Project), Error> {
    let Opening { spec, project, earlier, .. } = Opening::find(wiring, spec, Hosting::default())?;
    Ok((spec, earlier.map_or(Ok(project.clone()), |record| worktrees::project_of(&record, &project))?))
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
        if spec.worktree == Some(true) && !is_fork && earlier.as_ref().is_some_and(|record| record.worktree.is_none()) {
            return Err(Error::invalid(
                "only a new session can be given `.worktree()`. Add `.fork()` to branch off into one.",
            ));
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
        let access = spec.access.or(earlier.as_ref().map(|record| record.access)).unwrap_or_default();
        // Checked here, so that an error names the file in the checkout and not its copy in a worktree.
        wiring.settings_for(&project, &spec)?;
        let support = Support { engines: &wiring.engines, first_engine: engine, host_tools: &wiring.tools, access };
        support.check_spec(engine, &spec, spec.model.as_ref())?;

        let (store, is_ephemeral) = (&wiring.store, spec.is_ephemeral());
        let mut stored = match earlier {
            Some(earlier) if !is_fork && !is_ephemeral => store.open(&earlier.id)?,
            Some(parent) => store.fork(parent, engine, is_ephemeral)?,
            None => {
                let mut record = SessionRecord::new(&project, engine, access);
                record.id = spec.id.clone().unwrap_or(record.id);
                store.create(record, is_ephemeral)?
            }
        };
        let (record, is_new) = (&mut stored.record, stored.files.is_new);
        record.move_to(&project, access);
        record.select(Some(engine.to_owned()), spec.model.clone());
        record.title = spec.title.clone().unwrap_or(std::mem::take(&mut record.title));
        record.comparison = spec.comparison.clone().or(record.comparison.take());
        record.timeline.filed_as.get_or_insert_with(|| project.filed_as.clone());
        if is_new || hosting.spec_lasts {
            record.store_spec(&spec, hosting.spec_lasts);
        }
        let guide = enter(&wiring, &mut stored, &project, &spec);
        if guide.is_err() && is_new {
            discard(&wiring, &stored.record);
        }
        let guide = Arc::new(guide?);
        if let Some(worktree) = stored.record.worktree.as_ref().filter(|_| !hosting.approvable.is_empty()) {
            hosting.approvable.push(worktree.root.clone());
        }
        let keeping = if is_ephemeral {
            Keeping::none()
        } else {
            project.remember().or_log("note which project a session is in");
            guide.index_for(access).into_iter().for_each(|index| index.refresh_in_background());
            Keeping::new(wiring.checkpoints(&stored.record), &spec, access)
        };
        let services = Services {
            engines: wiring.engines.clone(),
            first_engine: engine.to_owned(),
            host_tools: wiring.tools.clone(),
            store: store.clone(),
            protected: wiring.protected.clone(),
            environment: wiring.user.environment.clone(),
            guide,
            keeping,
            access,
            hosting,
        };
        Ok((services, spec, stored))
    }
}

/// The guide for the folder that a session works in: its worktree if it has one or is to get one, or else the checkout.
fn enter(wiring: &Wiring, stored: &mut OpenSession, checkout: &Project, spec: &SessionSpec) -> Result<Guide, Error> {
    if stored.files.is_new && (spec.worktree == Some(true) || stored.record.worktree.is_some()) {
        worktrees::provide(wiring, &mut stored.record)?;
    }
    wiring.guide(worktrees::project_of(&stored.record, checkout)?, spec)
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
