//! Hopper's own instructions. Other targets type-check what uses them, and `hopper` refuses to be built there.
//!
//! LDS is named by 32-bit addresses. An address in a workgroup's own LDS is also its address within the cluster.
#![cfg_attr(not(target_arch = "nvptx64"), allow(unused, clippy::if_same_then_else))]

macro_rules! ptx {
    ($($arguments:tt)*) => {
        cfg_select! {
            target_arch = "nvptx64" => { core::arch::asm!($($arguments)* options(nostack)) }
            _ => { $crate::arch::hopper::absent() }
        }
    };
}

mod copy;
mod doubles;
mod pairs;
mod sync;
mod wgmma;

pub use {copy::*, doubles::*, pairs::*, sync::*, wgmma::*};

/// # Safety
/// None: it is unsafe only as the assembly that it stands for is.
#[cfg(not(target_arch = "nvptx64"))]
unsafe fn absent() -> ! {
    panic!("this instruction runs only in a kernel for sm_90")
}

/// The address of the byte at `offset` in the kernel's LDS.
#[inline]
pub fn address_of(offset: u32) -> u32 {
    cfg_select! {
        target_arch = "nvptx64" => { super::lds_address(super::lds(0)) + offset }
        _ => { offset }
    }
}
