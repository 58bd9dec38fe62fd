//! HIP's C interface over wavetile's emulator: a strict stand-in for `libamdhip64.so`.
//!
//! `FAKE_HIP_CHIPS` lists the devices' chips, separated by commas. The default is two gfx942.
//! `FAKE_HIP_VERSION` is what `hipRuntimeGetVersion` gives.
//!
//! It is as unforgiving as HIP may be. Queued work runs only when something waits for it, so a missing wait gives stale
//! data. New memory holds junk. A call that HIP forbids beside a capture invalidates the capture. What would crash HIP
//! or a GPU aborts the process with a message.

mod exports;
mod runtime;
