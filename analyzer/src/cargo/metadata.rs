//! What `cargo metadata` says of a workspace, and so what a build has left out.

use std::path::PathBuf;

use serde::Deserialize;

use super::Selection;

#[derive(Deserialize)]
pub struct Metadata {
    pub target_directory: PathBuf,
    packages: Vec<Package>,
    /// Absent before cargo 1.71.
    workspace_default_members: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Package {
    id: String,
    name: String,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
pub struct Target {
    pub name: String,
    pub kind: Vec<String>,
    src_path: PathBuf,
    #[serde(default)]
    test: bool,
    #[serde(default, rename = "required-features")]
    required_features: Vec<String>,
}

impl Metadata {
    /// A warning for each target that `selection` covers, and that cargo passed over in silence.
    pub fn skipped(&self, selection: &Selection, built: &[Target]) -> Vec<String> {
        let packages = self.packages.iter().filter(|package| self.selects(selection, package));
        let skipped = packages.flat_map(|package| &package.targets).filter(|target| {
            let is_same =
                |it: &Target| (&it.name, &it.src_path) == (&target.name, &target.src_path);
            !target.required_features.is_empty()
                && target.is_covered_by(selection)
                && !built.iter().any(is_same)
        });
        let warning = |Target { name, kind, required_features, .. }: &Target| {
            let (kind, features) = (kind.join(" "), required_features.join(","));
            format!("the {kind} {name} was not checked: it needs --features {features}")
        };
        skipped.map(warning).collect()
    }

    fn selects(&self, selection: &Selection, package: &Package) -> bool {
        let names = |spec: &String| {
            *spec == package.id || spec.split(['@', ':']).next() == Some(&package.name)
        };
        if selection.workspace {
            !selection.exclude.iter().any(names)
        } else if selection.package.is_empty() {
            self.workspace_default_members.as_ref().is_none_or(|ids| ids.contains(&package.id))
        } else {
            selection.package.iter().any(|spec| names(spec) || spec.contains(['*', '?', '[']))
        }
    }
}

impl Target {
    /// A target that is asked for by name needs no warning: cargo refuses to leave it out.
    fn is_covered_by(&self, selection: &Selection) -> bool {
        let Selection { example, examples, bin, bins, test, tests, lib, .. } = selection;
        let is_default =
            !(*examples || *tests || *lib) && [example, bin, test].iter().all(|it| it.is_empty());
        *tests && self.test
            || *examples && self.kind == ["example"]
            || (*bins || is_default) && self.kind == ["bin"]
    }
}
