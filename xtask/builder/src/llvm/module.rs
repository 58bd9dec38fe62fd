//! Contexts, modules and target machines.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ffi::CStr;
use std::ptr::null_mut;
use std::rc::Rc;

use super::{Ref, Result, Value, api, c_string, list, take_message};

/// Owns the types and constants of its modules, and collects their errors.
pub struct Context {
    pub(super) raw: Ref,
    errors: Rc<RefCell<Vec<String>>>,
}

impl Context {
    pub fn new() -> Self {
        extern "C" fn on_diagnostic(diagnostic: Ref, errors: Ref) {
            const ERROR: i32 = 0;
            // SAFETY: `errors` is the context's list, which lives as long as the context.
            unsafe {
                if (api().GetDiagInfoSeverity)(diagnostic) == ERROR {
                    let message = take_message((api().GetDiagInfoDescription)(diagnostic));
                    (*errors.cast::<RefCell<Vec<String>>>()).borrow_mut().push(message);
                }
            }
        }
        let errors = Rc::new(RefCell::new(Vec::new()));
        // SAFETY: the list stays where it is until the context is dropped.
        unsafe {
            let raw = (api().ContextCreate)();
            (api().ContextSetDiagnosticHandler)(raw, on_diagnostic, Rc::as_ptr(&errors).cast_mut().cast());
            Self { raw, errors }
        }
    }

    /// Whether new values get names. Without them the optimiser is faster, but text cannot be parsed.
    pub fn name_values(&self, names: bool) {
        // SAFETY: it sets a flag.
        unsafe { (api().ContextSetDiscardValueNames)(self.raw, (!names).into()) }
    }

    /// Reads a whole module from bitcode or from text. Errors refer to it as `name`.
    pub fn parse(&self, source: &[u8], name: &str) -> Result<Module<'_>> {
        let (mut raw, mut message, name) = (null_mut(), null_mut(), c_string(name));
        // SAFETY: the buffer is a copy, which the parser frees.
        unsafe {
            let buffer =
                (api().CreateMemoryBufferWithMemoryRangeCopy)(source.as_ptr().cast(), source.len(), name.as_ptr());
            match (api().ParseIRInContext)(self.raw, buffer, &mut raw, &mut message) {
                0 => Ok(Module { raw, context: self }),
                _ => Err(take_message(message)),
            }
        }
    }

    /// Opens bitcode and leaves its function bodies unread until they are linked into another module.
    pub fn open<'c>(&'c self, bitcode: &'c [u8]) -> Result<Module<'c>> {
        let mut raw = null_mut();
        // SAFETY: the module takes the buffer, and cannot outlive the bytes that it refers to.
        let failed = unsafe {
            let buffer =
                (api().CreateMemoryBufferWithMemoryRange)(bitcode.as_ptr().cast(), bitcode.len(), c"".as_ptr(), 0);
            (api().GetBitcodeModuleInContext2)(self.raw, buffer, &mut raw) != 0
        };
        self.check(failed).map(|()| Module { raw, context: self })
    }

    /// Turns a failure, or any error reported since the last check, into a result.
    fn check(&self, failed: bool) -> Result<()> {
        let mut errors = self.errors.take();
        errors.dedup();
        if failed || !errors.is_empty() { Err(errors.join("\n")) } else { Ok(()) }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: modules borrow the context, so none is left.
        unsafe { (api().ContextDispose)(self.raw) }
    }
}

/// Functions and globals. Whatever may delete some of them takes `&mut self`, which ends every [`Value`].
pub struct Module<'c> {
    pub(super) raw: Ref,
    pub(super) context: &'c Context,
}

impl<'c> Module<'c> {
    pub fn functions(&self) -> impl Iterator<Item = Value<'_>> {
        // SAFETY: the iterator borrows the module.
        unsafe { list((api().GetFirstFunction)(self.raw), api().GetNextFunction).map(|raw| Value::new(raw, self)) }
    }

    pub fn variables(&self) -> impl Iterator<Item = Value<'_>> {
        // SAFETY: the iterator borrows the module.
        unsafe { list((api().GetFirstGlobal)(self.raw), api().GetNextGlobal).map(|raw| Value::new(raw, self)) }
    }

    /// Functions, then variables.
    pub fn symbols(&self) -> impl Iterator<Item = Value<'_>> {
        self.functions().chain(self.variables())
    }

    pub fn function(&self, name: &str) -> Option<Value<'_>> {
        // SAFETY: the result is null or a function of this module.
        unsafe {
            let raw = (api().GetNamedFunctionWithLength)(self.raw, name.as_ptr().cast(), name.len());
            (!raw.is_null()).then(|| Value::new(raw, self))
        }
    }

    /// Those of every function.
    pub fn instructions(&self) -> impl Iterator<Item = Value<'_>> {
        self.functions().flat_map(Value::instructions)
    }

    /// The calls of a function.
    pub fn calls(&self, name: &str) -> impl Iterator<Item = Value<'_>> {
        let calls = |function| Value::users(function).filter(move |user| user.callee() == Some(function));
        self.function(name).into_iter().flat_map(calls)
    }

    /// Removes the calls of a function whose results are not used.
    pub fn remove_calls(&mut self, name: &str) {
        let unused = self.calls(name).filter(|call| call.users().next().is_none());
        for call in unused.map(|call| call.raw).collect::<HashSet<_>>() {
            // SAFETY: it is an instruction that nothing refers to, listed once, and no value is borrowed.
            unsafe { (api().InstructionEraseFromParent)(call) }
        }
    }

    pub fn data_layout(&self) -> String {
        // SAFETY: the string belongs to the module.
        unsafe { CStr::from_ptr((api().GetDataLayoutStr)(self.raw)) }.to_string_lossy().into_owned()
    }

    /// Moves in `other`'s external definitions, and those of its other definitions that are referred to.
    pub fn link(&mut self, other: Module<'c>) -> Result<()> {
        assert_eq!(self.context.raw, other.context.raw);
        let other = std::mem::ManuallyDrop::new(other);
        // SAFETY: both are of one context, and the linker frees `other`.
        self.context.check(unsafe { (api().LinkModules2)(self.raw, other.raw) } != 0)
    }

    pub fn verify(&self) -> Result<()> {
        const RETURN_STATUS: i32 = 2;
        let mut message = null_mut();
        // SAFETY: the message is ours to free.
        unsafe {
            let failed = (api().VerifyModule)(self.raw, RETURN_STATUS, &mut message) != 0;
            let message = take_message(message);
            if failed { Err(message) } else { Ok(()) }
        }
    }

    pub fn bitcode(&self) -> Vec<u8> {
        // SAFETY: the buffer is ours to free.
        unsafe { take_buffer((api().WriteBitcodeToMemoryBuffer)(self.raw)) }
    }

    pub fn text(&self) -> String {
        // SAFETY: the string is ours to free.
        unsafe { take_message((api().PrintModuleToString)(self.raw)) }
    }

    /// Runs passes, named as for `opt -passes`.
    pub fn run_passes(&mut self, passes: &str, machine: &Machine) -> Result<()> {
        // SAFETY: the options and the error are freed once each.
        unsafe {
            let options = (api().CreatePassBuilderOptions)();
            let error = (api().RunPasses)(self.raw, c_string(passes).as_ptr(), machine.0, options);
            (api().DisposePassBuilderOptions)(options);
            if !error.is_null() {
                let message = (api().GetErrorMessage)(error);
                let text = CStr::from_ptr(message).to_string_lossy().into_owned();
                (api().DisposeErrorMessage)(message);
                return Err(text);
            }
        }
        self.context.check(false)
    }

    /// Generates code, which uses the module up.
    pub fn emit(self, machine: &Machine, output: Output) -> Result<Vec<u8>> {
        let (mut buffer, mut message) = (null_mut(), null_mut());
        // SAFETY: the buffer and the message are ours to free.
        let bytes = unsafe {
            match (api().TargetMachineEmitToMemoryBuffer)(machine.0, self.raw, output as i32, &mut message, &mut buffer)
            {
                0 => take_buffer(buffer),
                _ => return Err(take_message(message)),
            }
        };
        self.context.check(false).map(|()| bytes)
    }
}

impl Clone for Module<'_> {
    fn clone(&self) -> Self {
        // SAFETY: the copy is a module of the same context.
        Self { raw: unsafe { (api().CloneModule)(self.raw) }, context: self.context }
    }
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        // SAFETY: values borrow the module, so none is left.
        unsafe { (api().DisposeModule)(self.raw) }
    }
}

/// Copies and frees a memory buffer.
///
/// # Safety
///
/// `buffer` is one, and is not used again.
unsafe fn take_buffer(buffer: Ref) -> Vec<u8> {
    // SAFETY: the caller's promise.
    unsafe {
        let bytes = std::slice::from_raw_parts((api().GetBufferStart)(buffer), (api().GetBufferSize)(buffer)).to_vec();
        (api().DisposeMemoryBuffer)(buffer);
        bytes
    }
}

#[derive(Clone, Copy)]
pub enum Output {
    Assembly = 0,
    Object = 1,
}

/// A code generator for one chip.
pub struct Machine(Ref);

impl Machine {
    pub fn new(triple: &str, cpu: &str, features: &str) -> Result<Self> {
        const AGGRESSIVE: i32 = 3;
        const POSITION_INDEPENDENT: i32 = 2;
        let [triple, cpu, features] = [triple, cpu, features].map(c_string);
        let (mut target, mut message) = (null_mut(), null_mut());
        // SAFETY: the strings outlive the calls, which copy them.
        unsafe {
            if (api().GetTargetFromTriple)(triple.as_ptr(), &mut target, &mut message) != 0 {
                return Err(take_message(message));
            }
            let [triple, cpu, features] = [&triple, &cpu, &features].map(|text| text.as_ptr());
            let raw = (api().CreateTargetMachine)(target, triple, cpu, features, AGGRESSIVE, POSITION_INDEPENDENT, 0);
            (api().SetTargetMachineAsmVerbosity)(raw, 1);
            Ok(Self(raw))
        }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // SAFETY: nothing keeps a reference to it.
        unsafe { (api().DisposeTargetMachine)(self.0) }
    }
}
