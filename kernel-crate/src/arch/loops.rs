//! Loops whose unrolling does not depend on the optimiser's mood. The builder knows them by name.

/// Calls `body` with 0 to `count - 1`, fully unrolled, so that it may index registers. `count` must fold to a constant.
#[inline(never)]
pub fn unroll(count: u32, mut body: impl FnMut(u32)) {
    let mut index = 0;
    while index < count {
        body(index);
        index += 1;
    }
}

/// Folds `body` over 0 to `count - 1`, keeping one copy of it and hoisting nothing out of it: for loops where code
/// size and registers matter more than overhead.
#[inline(never)]
pub fn rolled<S>(count: u32, mut state: S, mut body: impl FnMut(S, u32) -> S) -> S {
    let mut index = 0;
    while index < count {
        state = body(state, index);
        index += 1;
    }
    state
}

/// As [`rolled`], until `body` gives `None`.
#[inline(never)]
pub(crate) fn repeat<S>(mut state: S, mut body: impl FnMut(S) -> Option<S>) {
    while let Some(next) = body(state) {
        state = next;
    }
}
