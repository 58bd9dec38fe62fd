//! Arrays in .npy and safetensors files.

mod destination;
mod layer;
pub mod npy;
mod safetensors;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub use destination::Destination;
pub use layer::Tensors;

use super::{Failure, Outcome, text};
use crate::DType;

/// A dense array with little-endian elements.
#[derive(Debug, PartialEq)]
pub struct Array {
    pub dtype: DType,
    /// Whether its file does not name its type, so that the user had to.
    pub is_assumed: bool,
    pub shape: Vec<usize>,
    /// Whether the first axis is the fastest, rather than the last.
    pub fortran_order: bool,
    pub bytes: Vec<u8>,
}

impl Array {
    /// The step of each axis, in elements.
    pub fn strides(&self) -> Vec<usize> {
        let span = |axes: &[usize]| axes.iter().fold(1usize, |span, &length| span.saturating_mul(length.max(1)));
        (0..self.shape.len())
            .map(|axis| span(if self.fortran_order { &self.shape[..axis] } else { &self.shape[axis + 1..] }))
            .collect()
    }
}

/// A file, and which of its tensors is meant.
pub struct Location {
    path: PathBuf,
    tensor: Option<String>,
}

impl Location {
    /// Reads `FILE` or `FILE.safetensors:TENSOR`. Both parts may hold colons.
    pub fn parse(spec: &Path) -> Location {
        Location::split(spec, Path::is_file)
    }

    /// `holds_tensors` says which files of other extensions can stand before a colon.
    fn split(spec: &Path, holds_tensors: impl Fn(&Path) -> bool) -> Location {
        let split = spec.to_str().filter(|_| spec.symlink_metadata().is_err()).and_then(|spec| {
            let mut splits = spec.match_indices(':').map(|(at, _)| (Path::new(&spec[..at]), &spec[at + 1..]));
            splits.find(|(path, _)| is_safetensors(path) || holds_tensors(path))
        });
        match split {
            Some((path, tensor)) => Location { path: path.into(), tensor: Some(tensor.into()) },
            None => Location { path: spec.into(), tensor: None },
        }
    }

    /// Tells the format by content. `raw` is the type of a .npy file that does not name one.
    pub fn read(&self, raw: Option<DType>) -> Outcome<Array> {
        self.read_any(raw).map_err(|why| Failure::usage(format!("{}: {why}", self.path.display())))
    }

    fn read_any(&self, raw: Option<DType>) -> Result<Array, String> {
        let mut source = Source::open(&self.path)?;
        let start = source.take(8, "the header")?;
        if start.starts_with(b"PK\x03\x04") {
            return Err("this is a zip archive (.npz or .pt); save one array with numpy.save, \
                        or tensors with safetensors.torch.save_file"
                .into());
        }
        match (start.starts_with(npy::MAGIC), &self.tensor) {
            (true, None) => npy::read(&mut source, start[6])?.into_array(&mut source, raw),
            (true, Some(tensor)) => Err(format!("a .npy file holds one unnamed array; drop `:{tensor}`")),
            (false, tensor) => safetensors::read(&mut source, bytemuck::pod_read_unaligned(&start), tensor.as_deref()),
        }
    }
}

fn is_safetensors(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("safetensors"))
}

/// A file read from front to back, which never allocates for more than the file holds.
pub struct Source {
    file: File,
    /// Unknown for a pipe.
    left: Option<u64>,
}

impl Source {
    pub fn open(path: &Path) -> Result<Source, String> {
        let file = File::open(path).map_err(|error| error.to_string())?;
        let left = file.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
        Ok(Source { file, left })
    }

    pub fn left(&self) -> Option<u64> {
        self.left
    }

    fn claim(&mut self, count: u64, what: &str) -> Result<(), String> {
        match self.left {
            Some(left) if count > left => return Err(cut_short(what, count, left)),
            left => self.left = left.map(|left| left - count),
        }
        Ok(())
    }

    pub fn take(&mut self, count: u64, what: &str) -> Result<Vec<u8>, String> {
        self.claim(count, what)?;
        let mut bytes = Vec::new();
        if self.left.is_some() {
            bytes.try_reserve_exact(count as usize).map_err(|_| format!("no memory for {}", text::bytes(count)))?;
        }
        let read = (&self.file).take(count).read_to_end(&mut bytes).map_err(|error| error.to_string())? as u64;
        if read < count { Err(cut_short(what, count, read)) } else { Ok(bytes) }
    }

    fn skip(&mut self, count: u64) -> Result<(), String> {
        self.claim(count, "the data")?;
        match self.left {
            Some(_) => io::Seek::seek_relative(&mut self.file, count as i64),
            None => io::copy(&mut (&self.file).take(count), &mut io::sink()).map(drop),
        }
        .map_err(|error| error.to_string())
    }
}

fn cut_short(what: &str, count: u64, left: u64) -> String {
    format!("the file is cut short: {what} needs {count} bytes, and {left} are left")
}
