//! On AMD, LLVM does not know that a local variable's address is never null, and keeps in memory every variable that
//! Rust tests for it: each `Option<&T>`, and each reference that a closure captures.

use super::{Module, Value, api};

const ALLOCA: i32 = 26;
const GET_ELEMENT_PTR: i32 = 29;
const COMPARE: i32 = 42;
const ADDRESS_SPACE_CAST: i32 = 60;
const EQUAL: i32 = 32;
const NOT_EQUAL: i32 = 33;

impl Module<'_> {
    /// Answers every comparison of a local variable's address with a constant, and says whether there was any.
    pub fn fold_null_checks(&self) -> bool {
        let mut folded = false;
        let instructions = self.functions().filter(|it| it.is_defined()).flat_map(|it| it.instructions());
        let mut addresses: Vec<_> = instructions.filter(|it| it.opcode() == ALLOCA).collect();
        while let Some(address) = addresses.pop() {
            for user in address.users() {
                match user.opcode() {
                    GET_ELEMENT_PTR | ADDRESS_SPACE_CAST => addresses.push(user),
                    COMPARE if user.operands().any(|it| it.is(api().IsAConstant)) => folded |= user.answer_as_unequal(),
                    _ => {}
                }
            }
        }
        folded
    }
}

impl Value<'_> {
    fn opcode(self) -> i32 {
        // SAFETY: it takes any value, and gives 0 for one that is no instruction.
        unsafe { (api().GetInstructionOpcode)(self.raw) }
    }

    /// Whether that changed anything.
    fn answer_as_unequal(self) -> bool {
        let is_used = self.users().next().is_some();
        // SAFETY: it is a comparison, and is replaced by a constant of its own type.
        unsafe {
            let predicate @ (EQUAL | NOT_EQUAL) = (api().GetICmpPredicate)(self.raw) else { return false };
            let answer = (api().ConstInt)((api().TypeOf)(self.raw), u64::from(predicate == NOT_EQUAL), 0);
            (api().ReplaceAllUsesWith)(self.raw, answer);
        }
        is_used
    }
}
