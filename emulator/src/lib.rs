//! Runs AMDGPU code objects for gfx908 to gfx950, gfx11 and gfx12 on a CPU, and checks and profiles them.
//!
//! ```no_run
//! use wavetile_emulator::{CodeObject, Launch, Memory, Options, launch};
//!
//! let object = CodeObject::parse(&std::fs::read("fill.hsaco")?)?;
//! let memory = Memory::new();
//! let output = memory.alloc(1024)?;
//! let mut options = Options::default();
//! options.check = true;
//! let work = Launch { grid: [4, 1, 1], block: [64, 1, 1], dynamic_lds: 0, args: &output.to_le_bytes() };
//! launch(&memory, object.kernel("fill")?, &work, &options)?;
//! let mut bytes = [0; 1024];
//! memory.read(output, &mut bytes)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod alu;
mod check;
mod chip;
mod decode;
mod disassembly;
mod error;
mod estimate;
mod exec;
mod finding;
mod inspect;
mod launch;
mod memory;
mod object;
mod printout;
mod profile;
mod simd;
#[doc(hidden)]
pub mod text;

pub use chip::Chip;
pub use disassembly::{Disassembly, disassemble};
pub use error::{Error, Result};
pub use estimate::{Bound, Estimate, Reason, Stall};
pub use finding::{Finding, FindingKind, Site, Space};
pub use inspect::{AssemblyLine, HotLoop, Inspection, InstructionKind, Occupancy, Resource, Spills};
pub use launch::{Launch, Options, Progress, Report, launch};
pub use memory::Memory;
pub use object::{Argument, ArgumentKind, CodeObject, Kernel, Metadata, SourceLine};
pub use printout::Printouts;
pub use profile::{Banks, BufferProfile, Counts, InstructionProfile, Profile, Traffic};
