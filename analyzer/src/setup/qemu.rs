//! The QEMUs in the cache folder: which are missing or outdated, and putting new ones there.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::compile::{self, Built};
use super::source::{self, Archive, SERIES};
use super::{Part, Request, say};
use crate::differential::record;
use crate::harness::{LaunchOptions, Qemu};
use crate::model::problem::{Context, Problem, Result};
use crate::os::cleanup::{Temporary, cannot_write};
use vestigia_isa::Isa;

/// Raise this when the caches that earlier releases filled should be built again.
const RECIPE: u32 = 2;
const RECORD: &str = "source.json";
/// Kept, so that a later target needs no download and is of the same version.
const ARCHIVE: &str = "source.archive";

/// What the folder's programs were built from. The first release wrote none.
#[derive(Serialize, Deserialize)]
struct Record {
    recipe: u32,
    version: String,
    sha256: String,
    #[serde(default)]
    needs_avx2: bool,
}

/// A build that is due.
pub struct Plan<'a> {
    request: &'a Request,
    folder: PathBuf,
    /// The source of the programs that are there, if it will still do.
    record: Option<Record>,
    /// Whether those programs will do too.
    is_current: bool,
    may_need_avx2: bool,
    missing: Vec<Isa>,
}

fn program(isa: Isa) -> String {
    format!("qemu-{isa}")
}

impl<'a> Plan<'a> {
    /// `None` if there is nothing to build.
    pub fn new(request: &'a Request, cache: &Path) -> Option<Self> {
        request.wants(Part::Qemu).then_some(())?;
        let folder = cache.join("qemu");
        let record = fs::read(folder.join(RECORD)).ok().and_then(|bytes| {
            let record: Record = serde_json::from_slice(&bytes).ok()?;
            let is_wanted = request.source.as_ref().is_none_or(|it| it.accepts(&record.sha256));
            (is_wanted && !request.force).then_some(record)
        });
        let may_need_avx2 = !request.portable && compile::host_has_avx2();
        // Such a cache would be chosen over a release's QEMUs.
        let is_unfit = !may_need_avx2 && record.as_ref().is_some_and(|it| it.needs_avx2);
        let current = record.as_ref().filter(|it| it.recipe >= RECIPE && !is_unfit);
        let is_built = |isa: Isa| {
            current.is_some_and(|record| {
                let qemu = Qemu::at(isa, &folder.join(program(isa)));
                qemu.is_ok_and(|qemu| qemu.version == record.version)
            })
        };
        let is_bundled = |isa: Isa| {
            !request.force
                && !is_unfit
                && request.source.is_none()
                && Qemu::bundled(isa).is_some_and(|qemu| qemu.release()[..2] >= SERIES[..])
        };
        let mut missing = request.isas.clone();
        missing.retain(|isa| !is_built(*isa) && !is_bundled(*isa));
        // A portable cache stays so as targets are added.
        let may_need_avx2 = current.map_or(may_need_avx2, |record| record.needs_avx2);
        let is_current = current.is_some();
        let plan = Self { request, folder, record, is_current, may_need_avx2, missing };
        (!plan.missing.is_empty()).then_some(plan)
    }

    pub fn carry_out(self) -> Result<()> {
        let scratch = Temporary::folder()?;
        let archive = match (self.kept_archive(), &self.request.source) {
            (Some(archive), _) => archive,
            (None, Some(source)) => source.fetch(scratch.path())?,
            (None, None) => source::fetch_default(scratch.path(), self.request.may_install)?,
        };
        // With another source or recipe, every program that is there is built again.
        let is_same =
            self.is_current && self.record.as_ref().is_some_and(|it| it.sha256 == archive.sha256);
        let is_outdated = |isa: Isa| !is_same && self.folder.join(program(isa)).exists();
        let is_due = |isa: &Isa| self.missing.contains(isa) || is_outdated(*isa);
        let isas: Vec<Isa> = Isa::ALL.into_iter().filter(is_due).collect();
        let Built { folder: built, needs_avx2 } =
            compile::build(&archive.path, &isas, self.may_need_avx2, scratch.path())?;

        let mut version = String::new();
        for &isa in &isas {
            version = try_out(isa, &built)?.version;
        }
        let record = Record { recipe: RECIPE, version, sha256: archive.sha256, needs_avx2 };
        let record = serde_json::to_vec_pretty(&record).context(|| "cannot describe the source")?;
        self.publish(&isas, &built, &archive.path, &record)
            .map_err(|error| cannot_write(&self.folder, error))
    }

    fn kept_archive(&self) -> Option<Archive> {
        let (record, path) = (self.record.as_ref()?, self.folder.join(ARCHIVE));
        let sha256 = source::hash_of(&path).ok().filter(|hash| *hash == record.sha256)?;
        Some(Archive { path, sha256 })
    }

    /// Every program is whole at every moment. The record comes last, so that a setup that is
    /// killed among the renames is done again.
    fn publish(
        &self,
        isas: &[Isa],
        built: &Path,
        archive: &Path,
        record: &[u8],
    ) -> std::io::Result<()> {
        let staging = Temporary::at(self.folder.with_extension("new"));
        let staging = staging.path();
        fs::create_dir(staging)?;
        let programs: Vec<String> = isas.iter().copied().map(program).collect();
        for name in &programs {
            fs::copy(built.join(name), staging.join(name))?;
        }
        fs::copy(archive, staging.join(ARCHIVE))?;
        fs::write(staging.join(RECORD), record)?;
        fs::create_dir_all(&self.folder)?;
        let mut names = programs.iter().map(String::as_str).chain([ARCHIVE, RECORD]);
        names.try_for_each(|name| fs::rename(staging.join(name), self.folder.join(name)))
    }
}

fn try_out(isa: Isa, built: &Path) -> Result<Qemu> {
    let options = LaunchOptions { qemu: Some(built.to_owned()), ..LaunchOptions::default() };
    let (qemu, _) = record::probe(isa, &options).map_err(|problem| {
        Problem::new(
            format!("the QEMU that was built is of no use, and was not kept: {}", problem.cause),
            format!("build from the source of QEMU {}.{}", SERIES[0], SERIES[1]),
        )
    })?;
    Ok(qemu)
}

/// Says which QEMU vestigia takes for each of `isas`.
pub fn report(isas: &[Isa]) -> Result<()> {
    for &isa in isas {
        let qemu = Qemu::find(isa, None)?;
        say(format!("QEMU {} for {isa} is ready: {}", qemu.version, qemu.path.display()));
    }
    Ok(())
}
