//! Building user-mode QEMUs from an archive.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::say;
use super::step::{self, cured_by, tool};
use crate::model::problem::{Context, Problem, Result};
use crate::os::cleanup::cannot_write;
use vestigia_isa::Isa;

const OPTIONS: &[&str] = &[
    "--enable-plugins",
    "--without-default-features",
    "--disable-docs",
    "--disable-tools",
    "--disable-download",
    "--disable-debug-info",
    "--disable-werror",
    "--disable-install-blobs",
    "--disable-qom-cast-debug",
    "--extra-ldflags=-s",
];

/// Debian leaves this out of its archive, and Debian 12's own is too old.
const MESON: &str =
    "meson==1.11.1 --hash=sha256:9b3a023657e393dbc5335b95c561337d49b7a458f5541e47ec44f2cc566e0d80";
const TOML_READER: &str = "tomli==2.2.1; python_version < '3.11' --hash=sha256:cb55c73c5f4408779d0cf3eef9f762b9c9f147a77de7b258bef0a5628adc85cc";

const CURE: &str = "the build needs 1 GB in TMPDIR, a folder whose programs may run and whose path has no space or colon";

/// QEMU writes AVX2 code for the guest's vectors, but calls helpers of its own that by default are
/// in SSE. Each switch between the two stalls the processor, which halves QEMU's speed on such code.
const FOR_AVX2: &str = "--x86-version";

/// The programs of one build.
pub struct Built {
    pub folder: PathBuf,
    pub needs_avx2: bool,
}

/// Whether this processor has AVX2, and all else of the level x86-64-v3.
pub fn host_has_avx2() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        has!("avx2")
            && has!("bmi1")
            && has!("bmi2")
            && has!("f16c")
            && has!("fma")
            && has!("lzcnt")
            && has!("movbe")
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Builds in `scratch`.
pub fn build(archive: &Path, isas: &[Isa], may_need_avx2: bool, scratch: &Path) -> Result<Built> {
    let tree = scratch.join("source");
    let folder = tree.join("build");
    fs::create_dir_all(&folder).map_err(|error| cannot_write(&folder, error))?;
    let version = unpack(archive, &tree)?;
    let names: Vec<&str> = isas.iter().map(|isa| isa.name()).collect();
    say(format!("building QEMU {version} for {}: a few minutes", names.join(", ")));

    // User-mode QEMU needs no device trees, and Debian's archive lacks those that this file asks for.
    let device_trees = tree.join("pc-bios/dtb/meson.build");
    if device_trees.exists() {
        write(&device_trees, "")?;
    }
    let targets: Vec<String> = names.iter().map(|name| format!("{name}-linux-user")).collect();
    let mut configure = tool(tree.join("configure"), &folder);
    configure.args(OPTIONS).arg(format!("--target-list={}", targets.join(",")));
    // QEMU has had the option since 9.1.
    let options = fs::read_to_string(tree.join("scripts/meson-buildoptions.sh"));
    let needs_avx2 = may_need_avx2 && options.is_ok_and(|text| text.contains(FOR_AVX2));
    configure.args(needs_avx2.then(|| format!("{FOR_AVX2}=3")));
    configure.args(prepare_python(&tree, scratch)?);
    step::run(&mut configure, "QEMU's configure failed").map_err(cured_by(CURE))?;

    let mut ninja = tool("ninja", &folder);
    ninja.env("NINJA_STATUS", "[%p] ").args(names.iter().map(|name| format!("qemu-{name}")));
    let percent = |line: &str| line.strip_prefix('[')?.split_once("%]")?.0.trim().parse().ok();
    step::run_with_bar(&mut ninja, "QEMU did not build", "compiling", percent)
        .map_err(cured_by(CURE))?;
    Ok(Built { folder, needs_avx2 })
}

/// Gives the version of what was unpacked.
fn unpack(archive: &Path, tree: &Path) -> Result<String> {
    const CURE: &str = "name an archive of QEMU's source, such as qemu-11.1.3.tar.xz";
    let mut tar = tool("tar", tree);
    // The firmware's source is most of a release.
    tar.args(["--strip-components=1", "--no-same-owner", "--exclude=roms", "-xf"]).arg(archive);
    step::run(&mut tar, "cannot unpack the source").map_err(cured_by(CURE))?;
    let version = fs::read_to_string(tree.join("VERSION")).ok();
    let version = version.filter(|_| tree.join("configure").is_file()).ok_or_else(|| {
        Problem::new("the archive is not QEMU's source: it has no VERSION and configure", CURE)
    })?;
    Ok(version.trim().to_owned())
}

/// Gets the Python packages that the tree asks for, and gives the option that tells configure.
fn prepare_python(tree: &Path, scratch: &Path) -> Result<Option<OsString>> {
    let list = tree.join("pythondeps.toml");
    let Ok(text) = fs::read_to_string(&list) else { return Ok(None) };
    let mut groups: toml::Table = text.parse().context(|| "cannot read QEMU's pythondeps.toml")?;
    // configure insists on six more packages, which only QEMU's tests use.
    for name in ["meson", "tooling"] {
        if let Some(toml::Value::Table(group)) = groups.get_mut(name) {
            group.retain(|package, _| package == "meson");
        }
    }
    write(&list, &groups.to_string())?;

    let mut wheels = fs::read_dir(tree.join("python/wheels")).into_iter().flatten().flatten();
    let has_meson = wheels.any(|wheel| wheel.file_name().to_string_lossy().starts_with("meson-"));
    let meson = if has_meson { "" } else { MESON };
    write(&scratch.join("requirements.txt"), &format!("{meson}\n{TOML_READER}\n"))?;
    step::run(tool("python3", scratch).args(["-m", "venv", "venv"]), "Python made no venv")
        .map_err(cured_by(CURE))?;
    let python = scratch.join("venv/bin/python");
    let mut pip = tool(&python, scratch);
    pip.args(["-m", "pip", "install", "--quiet", "--no-cache-dir", "--disable-pip-version-check"]);
    pip.args(["--require-hashes", "--only-binary=:all:", "--requirement=requirements.txt"]);
    step::run(&mut pip, "pip could not fetch what QEMU's build needs").map_err(cured_by(
        "let pip reach a package index; or give QEMU's own release to --source, which on Python 3.11 and later needs none",
    ))?;
    let mut option = OsString::from("--python=");
    option.push(python);
    Ok(Some(option))
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).map_err(|error| cannot_write(path, error))
}
