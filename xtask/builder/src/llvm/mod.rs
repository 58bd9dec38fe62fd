//! Safe wrappers around the toolchain's LLVM. All of this crate's `unsafe` is in here.

mod barriers;
mod constants;
mod early_arguments;
mod ffi;
mod flat_accesses;
mod lines;
mod module;
mod null_checks;
mod value;

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::path::Path;
use std::sync::{OnceLock, mpsc};

use ffi::{Api, Ref};
pub use module::{Context, Machine, Module, Output};
pub use value::{Linkage, Value};

/// LLVM's own words for what went wrong.
pub type Result<T> = std::result::Result<T, String>;

static API: OnceLock<Result<Api>> = OnceLock::new();

type Report = Box<dyn Fn(String)>;

thread_local! {
    static ON_FATAL: RefCell<Option<Report>> = const { RefCell::new(None) };
}

/// Loads the toolchain's `library` and sets LLVM's `options`. Both belong to the process: the first call decides.
pub fn load(library: &Path, options: &[String]) -> Result<()> {
    let load = || {
        let options: Vec<_> =
            ["wavetile"].into_iter().chain(options.iter().map(String::as_str)).map(c_string).collect();
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        // SAFETY: the library is the compiler's own, this runs once, and the strings outlive the calls.
        unsafe {
            let api = Api::load(library).map_err(|error| error.to_string())?;
            for initialize in [
                api.InitializeAMDGPUTargetInfo,
                api.InitializeAMDGPUTarget,
                api.InitializeAMDGPUTargetMC,
                api.InitializeAMDGPUAsmPrinter,
                api.InitializeAMDGPUAsmParser,
                api.InitializeNVPTXTargetInfo,
                api.InitializeNVPTXTarget,
                api.InitializeNVPTXTargetMC,
                api.InitializeNVPTXAsmPrinter,
            ] {
                initialize();
            }
            (api.ParseCommandLineOptions)(pointers.len() as i32, pointers.as_ptr(), c"".as_ptr());
            (api.InstallFatalErrorHandler)(on_fatal);
            Ok(api)
        }
    };
    API.get_or_init(load).as_ref().map(drop).map_err(String::clone)
}

/// LLVM makes and frees millions of small objects, and glibc's defaults have it merge them and hand their pages back.
pub fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            // SAFETY: it is glibc's signature, and it refuses values that are out of range.
            safe fn mallopt(parameter: i32, value: i32) -> i32;
        }
        const M_MXFAST: i32 = 1;
        const M_TOP_PAD: i32 = -2;
        mallopt(M_MXFAST, 0);
        mallopt(M_TOP_PAD, 64 << 20);
    }
}

/// Runs `job` on a thread of its own, so that a fatal error in LLVM ends the job and not the process.
pub fn isolate<T: Send + 'static>(job: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    let run = move || {
        let fatal = sender.clone();
        ON_FATAL.set(Some(Box::new(move |reason| drop(fatal.send(Err(reason))))));
        drop(sender.send(job()));
    };
    // LLVM recurses along chains of instructions, which unrolled kernels make long.
    std::thread::Builder::new().stack_size(256 << 20).spawn(run).map_err(|error| error.to_string())?;
    receiver.recv().unwrap_or_else(|_| Err("the compiler's thread panicked".into()))
}

/// LLVM exits if this returns and cannot be unwound, so the thread reports and then sleeps for good.
extern "C" fn on_fatal(reason: *const c_char) {
    // SAFETY: LLVM passes a C string.
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy().into_owned();
    if let Some(report) = ON_FATAL.take() {
        report(reason);
        loop {
            std::thread::park();
        }
    }
}

fn api() -> &'static Api {
    API.get().and_then(|api| api.as_ref().ok()).expect("`llvm::load` comes first")
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "")).unwrap_or_default()
}

/// Copies a string of LLVM's.
///
/// # Safety
///
/// `start` points to `len` bytes, or `len` is 0.
unsafe fn copy_string(start: *const c_char, len: usize) -> String {
    // SAFETY: the caller's promise.
    String::from_utf8_lossy(if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start.cast(), len) } })
        .into()
}

/// Copies and frees a message.
///
/// # Safety
///
/// `message` is null, or came from LLVM and is not used again.
unsafe fn take_message(message: *mut c_char) -> String {
    if message.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe {
        let text = CStr::from_ptr(message).to_string_lossy().trim_end().to_owned();
        (api().DisposeMessage)(message);
        text
    }
}

/// Walks one of LLVM's linked lists.
///
/// # Safety
///
/// `next` takes the kind of reference that `first` is, and the list outlives the iterator.
unsafe fn list(first: Ref, next: unsafe extern "C" fn(Ref) -> Ref) -> impl Iterator<Item = Ref> {
    let present = |item: Ref| (!item.is_null()).then_some(item);
    // SAFETY: the caller's promise.
    std::iter::successors(present(first), move |&item| present(unsafe { next(item) }))
}
