//! Makes an AMD kernel load its arguments together.
//!
//! LLVM loads each in the block that first needs it. Every such load is a wait, and one in a new cache line goes to
//! memory, which takes a tenth of a short launch.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::ptr::null;

use super::value::opcode::{ATOMIC, LOAD};
use super::{Module, Value, api, list};
use crate::facts::Facts;

/// The most that is held from the start. A wave has 408 bytes of scalar registers.
const EARLY_BYTES: u64 = 256;
/// Of the scalar cache.
const LINE_BYTES: u64 = 64;
const ARGUMENTS: &str = "llvm.amdgcn.kernarg.segment.ptr";

/// Assembly with several operands is taken to be a load into LDS.
fn loads(instruction: &Value) -> bool {
    let is_load = |callee: Value| {
        callee.name().contains(".load") || callee.is_inline_assembly() && instruction.operands().count() > 2
    };
    matches!(instruction.opcode(), LOAD | ATOMIC) || instruction.callee().is_some_and(is_load)
}

impl Module<'_> {
    /// Loads at the start the arguments that the first load from memory needs, and touches the lines of the others.
    pub fn load_arguments_early(&self, facts: &Facts) {
        let Some(kernel) = self.function(&facts.name) else { return };
        let (api, mut end, mut places) = (api(), 0, Vec::new());
        for (index, argument) in facts.arguments.iter().enumerate() {
            let offset = u64::next_multiple_of(end, argument.bytes.min(64));
            end = offset + argument.bytes;
            // SAFETY: the entry point has a parameter for each argument.
            let value = unsafe { Value::new((api.GetParam)(kernel.raw, index as u32), self) };
            let is_wanted = matches!(argument.bytes, 4 | 8) && value.users().next().is_some();
            places.extend(is_wanted.then_some((value, offset / LINE_BYTES, argument.bytes)));
        }
        let mut lines: BTreeSet<_> = places.iter().map(|place| place.1).collect();
        // Up to there, what is not preloaded takes one trip to memory however it is loaded.
        let Some(start) = kernel.instructions().next().filter(|_| end > 2 * LINE_BYTES) else { return };
        let (mut early, mut bytes) = (Vec::new(), 0);
        for operand in self.nearest_first(kernel).take_while(|it| !loads(it)).flat_map(Value::operands) {
            let Some(index) = places.iter().position(|place| place.0 == operand && bytes < EARLY_BYTES) else {
                continue;
            };
            let (value, line, size) = places.swap_remove(index);
            bytes += size;
            lines.remove(&line);
            early.push(value.raw);
        }
        let (context, empty) = (self.context.raw, c"".as_ptr());
        // SAFETY: each line starts inside the arguments. The assembly is empty, and takes values of the entry block.
        start.build_before(|builder| unsafe {
            let (byte, word) = ((api.Int8TypeInContext)(context), (api.Int32TypeInContext)(context));
            let id = (api.LookupIntrinsicID)(ARGUMENTS.as_ptr().cast(), ARGUMENTS.len());
            let intrinsic = (api.GetIntrinsicDeclaration)(self.raw, id, null(), 0);
            let arguments = (api.BuildCall2)(builder, (api.GlobalGetValueType)(intrinsic), intrinsic, null(), 0, empty);
            for line in &lines {
                let at =
                    (api.BuildGEP2)(builder, byte, arguments, &(api.ConstInt)(word, line * LINE_BYTES, 0), 1, empty);
                let touched = (api.BuildLoad2)(builder, word, at, empty);
                (api.SetVolatile)(touched, 1);
                early.push(touched);
            }
            let (types, count) = (Vec::from_iter(early.iter().map(|&value| (api.TypeOf)(value))), early.len() as u32);
            let ty = (api.FunctionType)((api.VoidTypeInContext)(context), types.as_ptr(), count, 0);
            let constraints = vec!["s"; early.len()].join(",");
            let hold = (api.GetInlineAsm)(ty, empty, 0, constraints.as_ptr().cast(), constraints.len(), 1, 0, 0, 0);
            (api.BuildCall2)(builder, ty, hold, early.as_ptr(), count, empty)
        });
    }

    /// A function's instructions, by the fewest branches that lead to them.
    fn nearest_first<'m>(&'m self, function: Value<'m>) -> impl Iterator<Item = Value<'m>> {
        let (api, mut instructions) = (api(), Vec::new());
        let (mut queue, mut seen) = (VecDeque::from_iter(function.blocks().next()), HashSet::new());
        while let Some(block) = queue.pop_front() {
            // SAFETY: each block of this module ends in a terminator, whose successors are such blocks.
            unsafe {
                let own = list((api.GetFirstInstruction)(block), api.GetNextInstruction);
                instructions.extend(own.map(|raw| Value::new(raw, self)));
                let branch = (api.GetBasicBlockTerminator)(block);
                let successors = (0..(api.GetNumSuccessors)(branch)).map(|index| (api.GetSuccessor)(branch, index));
                queue.extend(successors.filter(|&next| seen.insert(next)));
            }
        }
        instructions.into_iter()
    }
}
