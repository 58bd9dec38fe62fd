//! Functions, variables, constants and instructions. Each method checks the kind of value that it needs.

use std::collections::HashSet;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::ptr::null;

use super::{Module, Ref, api, copy_string, list};

/// The index of attributes that belong to a function as a whole.
const FUNCTION: u32 = u32::MAX;

pub(super) mod opcode {
    pub const ALLOCA: i32 = 26;
    pub const LOAD: i32 = 27;
    pub const STORE: i32 = 28;
    pub const GET_ELEMENT_PTR: i32 = 29;
    pub const COMPARE: i32 = 42;
    pub const CALL: i32 = 45;
    pub const COMPARE_AND_SWAP: i32 = 56;
    pub const ATOMIC: i32 = 57;
    pub const ADDRESS_SPACE_CAST: i32 = 60;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Linkage {
    /// Linked only if something refers to it.
    OnDemand = 3,
    Internal = 8,
}

/// Something in a module, which it borrows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Value<'m> {
    pub(super) raw: Ref,
    context: Ref,
    module: PhantomData<&'m ()>,
}

impl<'m> Value<'m> {
    /// # Safety
    ///
    /// `raw` is a value of `module`.
    pub(super) unsafe fn new(raw: Ref, module: &'m Module<'_>) -> Self {
        Self { raw, context: module.context.raw, module: PhantomData }
    }

    fn related(self, raw: Ref) -> Self {
        Self { raw, ..self }
    }

    pub(super) fn is(self, kind: unsafe extern "C" fn(Ref) -> Ref) -> bool {
        // SAFETY: the `IsA` functions take any value.
        !unsafe { kind(self.raw) }.is_null()
    }

    pub(super) fn opcode(self) -> i32 {
        // SAFETY: it takes any value, and gives 0 for one that is no instruction.
        unsafe { (api().GetInstructionOpcode)(self.raw) }
    }

    pub fn is_function(self) -> bool {
        self.is(api().IsAFunction)
    }

    pub fn is_inline_assembly(self) -> bool {
        self.is(api().IsAInlineAsm)
    }

    fn symbol(self) -> Ref {
        assert!(self.is_function() || self.is(api().IsAGlobalVariable));
        self.raw
    }

    pub fn name(self) -> String {
        let mut len = 0;
        // SAFETY: any value has a name, if an empty one.
        unsafe { copy_string((api().GetValueName2)(self.raw, &mut len), len) }
    }

    pub fn rename(self, name: &str) {
        // SAFETY: LLVM copies the name.
        unsafe { (api().SetValueName2)(self.symbol(), name.as_ptr().cast(), name.len()) }
    }

    pub fn is_defined(self) -> bool {
        // SAFETY: it is a symbol.
        unsafe { (api().IsDeclaration)(self.symbol()) == 0 }
    }

    /// Whether other modules can refer to this symbol.
    pub fn is_exported(self) -> bool {
        const PRIVATE: i32 = 9;
        // SAFETY: it is a symbol.
        let linkage = unsafe { (api().GetLinkage)(self.symbol()) };
        self.is_defined() && linkage != Linkage::Internal as i32 && linkage != PRIVATE
    }

    pub fn set_linkage(self, linkage: Linkage) {
        // SAFETY: it is a symbol.
        unsafe { (api().SetLinkage)(self.symbol(), linkage as i32) }
    }

    pub fn is_in_section(self, name: &CStr) -> bool {
        // SAFETY: it is a symbol, whose section is null or a C string.
        unsafe {
            let section = (api().GetSection)(self.symbol());
            !section.is_null() && CStr::from_ptr(section) == name
        }
    }

    pub fn initializer(self) -> Option<Self> {
        // SAFETY: it is a variable.
        let raw = self.is(api().IsAGlobalVariable).then(|| unsafe { (api().GetInitializer)(self.raw) })?;
        (!raw.is_null()).then(|| self.related(raw))
    }

    pub fn operands(self) -> impl Iterator<Item = Self> {
        // SAFETY: it is a user, and the indices are in range.
        unsafe {
            let count = if self.is(api().IsAUser) { (api().GetNumOperands)(self.raw) } else { 0 };
            (0..count as u32).map(move |index| self.related((api().GetOperand)(self.raw, index)))
        }
    }

    pub fn users(self) -> impl Iterator<Item = Self> {
        // SAFETY: the iterator borrows the module.
        unsafe {
            list((api().GetFirstUse)(self.raw), api().GetNextUse).map(move |it| self.related((api().GetUser)(it)))
        }
    }

    pub fn as_integer(self) -> Option<u64> {
        // SAFETY: it is an integer.
        self.is(api().IsAConstantInt).then(|| unsafe { (api().ConstIntGetZExtValue)(self.raw) })
    }

    /// The contents of a constant array of bytes.
    pub fn as_text(self) -> Option<String> {
        let mut len = 0;
        // SAFETY: it is an array of data.
        self.is(api().IsAConstantDataArray)
            .then(|| unsafe { copy_string((api().GetAsString)(self.raw, &mut len), len) })
    }

    /// What this calls, if it is a call.
    pub fn callee(self) -> Option<Self> {
        // SAFETY: it is a call.
        self.is(api().IsACallInst).then(|| self.related(unsafe { (api().GetCalledValue)(self.raw) }))
    }

    /// Calls `build` with an LLVM builder that puts instructions before this one.
    pub(super) fn build_before(self, build: impl FnOnce(Ref) -> Ref) -> Ref {
        assert!(self.is(api().IsAInstruction));
        // SAFETY: it is an instruction, and the builder is of its context.
        unsafe {
            let builder = (api().CreateBuilderInContext)(self.context);
            (api().PositionBuilderBefore)(builder, self.raw);
            let built = build(builder);
            (api().DisposeBuilder)(builder);
            built
        }
    }

    pub(super) fn blocks(self) -> impl Iterator<Item = Ref> {
        assert!(self.is_function());
        // SAFETY: it is a function, and callers keep the blocks no longer than `self`.
        unsafe { list((api().GetFirstBasicBlock)(self.raw), api().GetNextBasicBlock) }
    }

    /// A function's instructions.
    pub fn instructions(self) -> impl Iterator<Item = Self> {
        // SAFETY: the iterator borrows the module.
        let of_block = |block| unsafe { list((api().GetFirstInstruction)(block), api().GetNextInstruction) };
        self.blocks().flat_map(of_block).map(move |raw| self.related(raw))
    }

    /// Adds or removes an attribute that has no value, on a function or a call.
    pub fn set_attribute(self, name: &str, present: bool) {
        let (add, remove) = match self.callee() {
            Some(_) => (api().AddCallSiteAttribute, api().RemoveCallSiteEnumAttribute),
            None if self.is_function() => (api().AddAttributeAtIndex, api().RemoveEnumAttributeAtIndex),
            None => return,
        };
        // SAFETY: the functions suit the kind of value, and the attribute exists.
        unsafe {
            match (api().GetEnumAttributeKindForName)(name.as_ptr().cast(), name.len()) {
                0 => {}
                kind if present => add(self.raw, FUNCTION, (api().CreateEnumAttribute)(self.context, kind, 0)),
                kind => remove(self.raw, FUNCTION, kind),
            }
        }
    }

    /// Puts `hint`, such as `llvm.loop.unroll.full`, on every loop of a function.
    pub fn hint_loops(self, hints: &[&str]) {
        let (api, mut latches) = (api(), Vec::new());
        // SAFETY: blocks and metadata are of this function's context. Replacing the temporary node frees it.
        unsafe {
            if let Some(entry) = self.blocks().next() {
                find_latches(entry, &mut Vec::new(), &mut HashSet::new(), &mut latches);
            }
            let itself = (api.TemporaryMDNode)(self.context, null(), 0);
            let texts =
                hints.iter().map(|hint| (api.MDStringInContext2)(self.context, hint.as_ptr().cast(), hint.len()));
            let parts: Vec<_> =
                [itself].into_iter().chain(texts.map(|text| (api.MDNodeInContext2)(self.context, &text, 1))).collect();
            let node = (api.MDNodeInContext2)(self.context, parts.as_ptr(), parts.len());
            (api.MetadataReplaceAllUsesWith)(itself, node);
            let kind = (api.GetMDKindIDInContext)(self.context, c"llvm.loop".as_ptr(), 9);
            for latch in latches {
                (api.SetMetadata)(latch, kind, (api.MetadataAsValue)(self.context, node));
            }
        }
    }
}

/// Collects the branches that go back to a block on `path`.
///
/// # Safety
///
/// `block` is a block of a well-formed function.
unsafe fn find_latches(block: Ref, path: &mut Vec<Ref>, seen: &mut HashSet<Ref>, latches: &mut Vec<Ref>) {
    path.push(block);
    // SAFETY: every such block ends in a terminator, whose successors are such blocks.
    unsafe {
        let branch = (api().GetBasicBlockTerminator)(block);
        for next in (0..(api().GetNumSuccessors)(branch)).map(|index| (api().GetSuccessor)(branch, index)) {
            if path.contains(&next) {
                latches.push(branch);
            } else if seen.insert(next) {
                find_latches(next, path, seen, latches);
            }
        }
    }
    path.pop();
}
