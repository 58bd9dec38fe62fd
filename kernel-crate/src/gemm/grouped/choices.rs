//! Which experts each token has chosen.

use crate::DType;
use crate::launch::Argument;
use crate::tile::{AnyBatch, View};

/// In the place of the expert of a slot that is skipped.
pub const NO_EXPERT: u32 = u32::MAX;

/// A token has a slot for each of its choices.
#[derive(Argument, Clone, Copy, Debug)]
pub struct Choices<'a> {
    /// Tokens by slots, of i32 or i64.
    pub ids: AnyBatch<'a>,
    /// The expert of this rank that each id is, unless it has no columns.
    pub map: View<'a, i32>,
    /// How many tokens count, unless it is empty. `ids` starts at `first_token`.
    pub tokens: View<'a, i32>,
    pub first_token: u32,
    pub experts: u32,
}

impl Choices<'_> {
    /// The expert of a token's slot, or [`NO_EXPERT`].
    #[inline]
    pub fn expert(&self, at @ [token, _]: [u32; 2]) -> u32 {
        let id = match self.ids.is(DType::I64) {
            true => self.ids.bits::<u64>().matrix(0).get(at).map(|id| id.min(NO_EXPERT.into()) as u32),
            false => self.ids.bits::<u32>().matrix(0).get(at),
        };
        let id = id.unwrap_or(NO_EXPERT);
        let local = if self.map.cols() == 0 { id } else { self.map.get([0, id]).unwrap_or(-1) as u32 };
        let counts = self.tokens.get([0, 0]).is_none_or(|count| ((self.first_token + token) as i32) < count);
        if counts & (local < self.experts) { local } else { NO_EXPERT }
    }
}
