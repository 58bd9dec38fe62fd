//! What the emulator's targets share with the seeded tests.

#[path = "../../isa/src/object_file.rs"]
mod object_file;
#[path = "../../isa/src/wild.rs"]
pub mod wild;
