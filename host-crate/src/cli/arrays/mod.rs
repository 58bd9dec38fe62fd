//! Arrays in .npy and safetensors files.

pub mod npy;
mod safetensors;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::output::Output;
use super::{Failure, Outcome, text};
use crate::DType;

/// A dense array with little-endian elements.
#[derive(Debug, PartialEq)]
pub struct Array {
    pub dtype: DType,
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
    pub path: PathBuf,
    tensor: Option<String>,
}

impl Location {
    /// Reads `FILE` or `FILE.safetensors:TENSOR`. Both parts may hold colons.
    pub fn parse(spec: &Path) -> Location {
        let split = spec.to_str().filter(|_| !spec.exists()).and_then(|spec| {
            let mut splits = spec.match_indices(':').map(|(at, _)| (Path::new(&spec[..at]), &spec[at + 1..]));
            splits.find(|(path, _)| path.is_file() || is_safetensors(path))
        });
        match split {
            Some((path, tensor)) => Location { path: path.into(), tensor: Some(tensor.into()) },
            None => Location { path: spec.into(), tensor: None },
        }
    }

    pub fn is_safetensors(&self) -> bool {
        is_safetensors(&self.path) || self.tensor.is_some()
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

    /// `-o model.safetensors:c` reads like adding a tensor, and must not wipe out the model.
    pub fn refuse_to_drop_tensors(&self) -> Outcome {
        if self.tensor.as_deref() == Some("__metadata__") {
            return Err(Failure::usage("safetensors reserves the name __metadata__; give the result another"));
        }
        let names = || {
            let mut source = Source::open(&self.path).ok()?;
            let length = bytemuck::pod_read_unaligned(&source.take(8, "the header").ok()?);
            Some(safetensors::read_header(&mut source, length).ok()?.offset_keys())
        };
        let held = match self.path.is_file().then(names).flatten().unwrap_or_default().as_slice() {
            [] => return Ok(()),
            [only] if only == self.result_name() => return Ok(()),
            [only] => format!("the tensor {only:?}"),
            several => format!("{} tensors", several.len()),
        };
        let path = self.path.display();
        Err(Failure::usage(format!("{path} holds {held}, which the result would replace; write it to another file")))
    }

    fn result_name(&self) -> &str {
        self.tensor.as_deref().unwrap_or("c")
    }

    pub fn write(&self, output: &Output, array: &Array) -> Outcome {
        output.write(|sink| match self.is_safetensors() {
            true => safetensors::write(sink, self.result_name(), array),
            false => npy::write(sink, array),
        })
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
