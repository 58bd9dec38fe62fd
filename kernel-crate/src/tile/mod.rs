//! Workgroups, views and tiles.

/// The threads that run a kernel together and share LDS.
pub struct Workgroup(());

impl Workgroup {
    /// The workgroup of the calling thread.
    ///
    /// # Safety
    ///
    /// Only a kernel's entry point calls this, once.
    #[inline]
    pub unsafe fn new() -> Self {
        Self(())
    }
}

/// What a kernel can take as its `#[lds]` parameter.
///
/// # Safety
///
/// A value touches only the `BYTES` bytes of LDS from its offset.
pub unsafe trait Shared {
    /// The LDS that it needs.
    const BYTES: u32;

    /// The value that lies at `offset` in LDS.
    ///
    /// # Safety
    ///
    /// Those bytes exist, and nothing else uses them.
    unsafe fn at(offset: u32) -> Self;
}
