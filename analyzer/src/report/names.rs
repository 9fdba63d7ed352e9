//! Where the names of instructions come from.

use super::{Listed, Offset};
use crate::findings::{LinkAddr, Location};
use crate::problem::Result;
use crate::symbolise::{Frame, Objects};

/// How many instructions a disassembly shows on each side of a site.
const NEIGHBOURS: usize = 3;

/// A source of names: the binaries themselves, or a log that already holds them.
pub trait Names {
    /// The functions that the instruction lies in, innermost first. An error becomes a warning,
    /// and the instruction stays in the report without a name.
    fn frames(&self, at: &Location) -> Result<Vec<Frame>>;

    /// The address in the ELF file. `None` if the location's offset only tells sites apart.
    fn offset(&self, at: &Location) -> Option<LinkAddr> {
        Some(at.offset)
    }

    /// The instruction and a few of its neighbours, in order.
    fn disassembly(&self, _at: &Location) -> Vec<Listed> {
        Vec::new()
    }
}

impl Names for Objects {
    fn frames(&self, at: &Location) -> Result<Vec<Frame>> {
        at.object.as_ref().map_or(Ok(Vec::new()), |path| Ok(self.open(path)?.frames(at.offset)))
    }

    fn disassembly(&self, at: &Location) -> Vec<Listed> {
        let object = at.object.as_ref().and_then(|path| self.open(path).ok());
        let listing = object.iter().flat_map(|object| object.listing_around(at.offset, NEIGHBOURS));
        listing.map(|(at, instruction)| Listed { offset: Offset(at.0), instruction }).collect()
    }
}
