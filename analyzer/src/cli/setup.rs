//! `vestigia setup`: getting the programs that the instruments run.

use std::ffi::OsString;
use std::process::ExitCode;

use vestigia_isa::Isa;

use super::flags::values;
use crate::model::problem::{Problem, Result};
use crate::setup::{self, Part, Request, Source};

/// One instruction set, or with `None` all of them.
type Choice = Option<Isa>;

#[derive(clap::Args)]
pub struct Setup {
    /// The instruction sets to get a QEMU for [default: this machine's]
    #[arg(long, value_name = "ISA", value_delimiter = ',', ignore_case = true, value_parser = values::isa_or_all())]
    arch: Vec<Choice>,
    /// An archive of QEMU's source [default: from apt's Debian mirror, or QEMU's release site]
    #[arg(long, value_name = "FILE|URL")]
    source: Option<OsString>,
    /// The SHA-256 that the archive must have
    #[arg(long, value_name = "HEX", requires = "source", value_parser = sha256)]
    sha256: Option<String>,
    /// Fetch and build again what the cache folder holds already
    #[arg(long)]
    force: bool,
    /// Build a QEMU that needs no AVX2, for a cache that other machines will use
    #[arg(long)]
    portable: bool,
    /// Install valgrind and the packages that the build needs, as root or with sudo
    #[arg(long)]
    install_packages: bool,
    /// Get only this
    #[arg(long, value_name = "PART", ignore_case = true, value_parser = values::part_of_setup())]
    only: Option<Part>,
}

fn sha256(text: &str) -> Result<String, &'static str> {
    match hex::decode(text.trim()) {
        Ok(bytes) if bytes.len() == 32 => Ok(hex::encode(bytes)),
        _ => Err("a SHA-256 is 64 hexadecimal digits"),
    }
}

impl Setup {
    pub fn run(self) -> Result<ExitCode> {
        let is_wanted = |isa: &Isa| match &self.arch[..] {
            [] => Isa::host() == Some(*isa),
            choices => choices.iter().any(|choice| choice.is_none_or(|one| one == *isa)),
        };
        let isas: Vec<Isa> = Isa::ALL.into_iter().filter(is_wanted).collect();
        if isas.is_empty() {
            return Err(Problem::new(
                "vestigia does not trace this machine's own instruction set",
                "name those of your harnesses with --arch",
            ));
        }
        setup::run(&Request {
            isas,
            source: self.source.map(|place| Source::new(place, self.sha256)).transpose()?,
            force: self.force,
            portable: self.portable,
            may_install: self.install_packages,
            only: self.only,
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
