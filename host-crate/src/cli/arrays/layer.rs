//! The tensors of one layer in a checkpoint, which share a prefix.

use std::path::Path;

use super::safetensors::{self, Contents};
use super::{Array, Location};
use crate::cli::{Failure, Outcome};

/// Each tensor under its last name.
pub type Tensors = Vec<(String, Array)>;

impl Location {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `None` unless this names a layer, and no tensor.
    pub fn read_layer(&self) -> Outcome<Option<Tensors>> {
        // Whatever is wrong with the file is told when it is read as an array.
        let (Some(prefix), Ok(Some(Contents { tensors: names, .. }))) = (&self.tensor, Contents::of(&self.path)) else {
            return Ok(None);
        };
        // gpt-oss has `down_proj_blocks` where others would have `down_proj.blocks`.
        let start = format!("{prefix}{}", if names.contains(&format!("{prefix}_blocks")) { '_' } else { '.' });
        let last_name = |name: &str| name.strip_prefix(&start).filter(|last| !last.contains('.')).map(String::from);
        if names.contains(prefix) || !names.iter().any(|name| last_name(name).is_some()) {
            return Ok(None);
        }
        let tensors = safetensors::read_some(&self.path, last_name);
        tensors.map(Some).map_err(|why| Failure::usage(format!("{}: {why}", self.path.display())))
    }
}
