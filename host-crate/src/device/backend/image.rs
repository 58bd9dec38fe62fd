//! Code as the drivers take it. It is parsed here first, because they take no length and trust what they read.

use std::ffi::c_void;

use wavetile_emulator::CodeObject;

use super::{Handle, ptx};
use crate::error::require;
use crate::{DeviceInfo, Error, Result};

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; 64]);

pub(in crate::device) struct Image {
    /// An aligned copy that ends in NUL. HIP keeps a pointer to it for as long as the module is loaded.
    bytes: Box<[Line]>,
    contents: Contents,
    pub handle: Handle,
}

enum Contents {
    Amd(CodeObject),
    Ptx(Vec<ptx::Entry>),
}

pub(in crate::device) struct Kernel {
    pub name: String,
    pub handle: Handle,
    pub max_threads: u32,
    pub static_lds: u32,
    pub argument_bytes: usize,
    /// Where each parameter of a PTX kernel starts in the packed arguments.
    pub offsets: Vec<usize>,
    pub amd: Option<wavetile_emulator::Kernel>,
}

impl Image {
    pub fn parse(file: &[u8], device: &DeviceInfo) -> Result<Image> {
        let DeviceInfo { target, chip, .. } = device;
        let contents = if target.is_amd() {
            let object = CodeObject::parse(file)?;
            require!(device.runs(object.chip()), "a {} code object cannot run on {chip}", object.chip());
            Contents::Amd(object)
        } else {
            let text = str::from_utf8(file).unwrap_or_default().trim_end_matches('\0');
            require!(text.contains(".version") && !text.contains('\0'), "{target} takes PTX text, and this is not");
            Contents::Ptx(ptx::entries(text).map_err(Error::InvalidArgument)?)
        };
        let mut bytes = vec![Line([0; 64]); file.len() / 64 + 1].into_boxed_slice();
        for (line, chunk) in bytes.iter_mut().zip(file.chunks(64)) {
            line.0[..chunk.len()].copy_from_slice(chunk);
        }
        Ok(Image { bytes, contents, handle: 0 })
    }

    pub fn as_ptr(&self) -> *const c_void {
        self.bytes.as_ptr().cast()
    }

    /// What the file says of a kernel. The back end adds the rest.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let (max_threads, static_lds, argument_bytes, offsets, amd) = match &self.contents {
            Contents::Amd(object) => {
                let kernel = object.kernel(name)?;
                let facts = kernel.metadata();
                (facts.max_threads, facts.lds_bytes, facts.args_bytes(), Vec::new(), Some(kernel.clone()))
            }
            Contents::Ptx(entries) => {
                let entry = entries.iter().find(|entry| entry.name == name).ok_or_else(|| {
                    let names: Vec<_> = entries.iter().map(|entry| &*entry.name).collect();
                    Error::InvalidArgument(format!("no kernel is named {name:?}; the PTX has: {}", names.join(", ")))
                })?;
                (0, 0, entry.bytes, entry.offsets.clone(), None)
            }
        };
        Ok(Kernel { name: name.to_owned(), handle: 0, max_threads, static_lds, argument_bytes, offsets, amd })
    }
}
