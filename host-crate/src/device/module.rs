//! Loaded code.

use std::sync::Arc;

use super::Device;
use super::backend::{Image, Kernel, Resource};
use super::context::Context;
use crate::Result;
use crate::error::require;

/// A code object or PTX file, loaded on one device. It stays loaded while any of its functions lives.
#[derive(Clone)]
pub struct Module(Arc<Loaded>);

struct Loaded {
    context: Arc<Context>,
    /// `None` only while dropping.
    image: Option<Image>,
    epoch: u64,
}

/// A kernel of a [`Module`], ready to launch. Clones are cheap.
#[derive(Clone)]
pub struct Function(Arc<(Kernel, Module)>);

impl Device {
    /// Loads an AMD code object (`.hsaco`) built for this device's chip, or PTX text on an NVIDIA GPU. It is safe to
    /// call during a graph capture.
    pub fn load(&self, image: &[u8]) -> Result<Module> {
        let epoch = self.context.epoch();
        let mut image = Image::parse(image, self.info())?;
        self.context.backend.load(&mut image)?;
        Ok(Module(Arc::new(Loaded { context: self.context.clone(), image: Some(image), epoch })))
    }
}

impl Module {
    /// The kernel with this symbol.
    pub fn function(&self, name: &str) -> Result<Function> {
        let image = self.0.image.as_ref().ok_or_else(|| crate::Error::InvalidArgument("unloaded module".into()))?;
        let mut kernel = image.kernel(name)?;
        // SAFETY: this back end loaded the image, which stays loaded.
        unsafe { self.0.context.backend.resolve(image, &mut kernel) }?;
        Ok(Function(Arc::new((kernel, self.clone()))))
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        if let Some(image) = self.image.take() {
            // SAFETY: the last module and function that could use it are gone.
            unsafe { self.context.retire(self.epoch, Resource::Module(image)) }
        }
    }
}

impl Function {
    /// The kernel's symbol.
    pub fn name(&self) -> &str {
        &self.kernel().name
    }

    pub(super) fn kernel(&self) -> &Kernel {
        &self.0.0
    }

    pub(super) fn context(&self) -> &Arc<Context> {
        &self.0.1.0.context
    }

    /// Drivers differ in what they refuse and how, and HIP never adds the two kinds of LDS, so this decides for all.
    pub(super) fn check_launch(&self, grid: [u32; 3], block: [u32; 3], dynamic_lds: u32, args: &[u8]) -> Result<()> {
        let (Kernel { name, max_threads, static_lds, argument_bytes, .. }, target) =
            (self.kernel(), self.context().info.target);
        let threads = block.iter().fold(1u32, |product, &axis| product.saturating_mul(axis));
        require!(
            (1..=*max_threads).contains(&threads),
            "{name}: a workgroup of {block:?} is not within 1 to {max_threads} threads"
        );
        require!(
            grid[0] < 1 << 31 && grid[1] <= 65535 && grid[2] <= 65535,
            "{name}: the grid {grid:?} is over the limit of [2^31 - 1, 65535, 65535] workgroups"
        );
        require!(
            !target.is_amd() || grid[0].checked_mul(block[0]).is_some(),
            "{name}: {} workgroups of {} threads are over the limit of 2^32 - 1 threads along one axis",
            grid[0],
            block[0]
        );
        require!(
            static_lds.saturating_add(dynamic_lds) <= target.lds_bytes(),
            "{name}: {static_lds} static and {dynamic_lds} dynamic bytes of LDS are over the {} of {target}",
            target.lds_bytes()
        );
        require!(args.len() >= *argument_bytes, "{name} takes {argument_bytes} bytes of arguments, not {}", args.len());
        Ok(())
    }
}

impl std::fmt::Debug for Module {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Module").field("device", &self.0.context.info.id).finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Function {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Function").field(&self.name()).finish()
    }
}
