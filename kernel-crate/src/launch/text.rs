//! Text put together at compile time.

/// Room for the facts of a kernel with several hundred arguments.
const CAPACITY: usize = 48 << 10;

/// A string that ends at its first zero byte, which is how the builder reads it.
#[repr(C)]
pub struct Text<const N: usize = CAPACITY> {
    bytes: [u8; N],
    len: usize,
}

impl<const N: usize> Text<N> {
    pub(super) const fn new() -> Self {
        Self { bytes: [0; N], len: 0 }
    }

    pub(super) const fn text(&mut self, text: &str) -> &mut Self {
        self.append(text.as_bytes())
    }

    /// rustc interprets this for every word of every kernel's facts, and one copy costs it less than a loop.
    const fn append(&mut self, bytes: &[u8]) -> &mut Self {
        let count = bytes.len();
        assert!(self.len + count < N, "this kernel's name, or those of its arguments, are too long");
        let (from, to) = (bytes as *const [u8] as *const u8, &raw mut self.bytes[self.len]);
        // SAFETY: they fit, and are not borrowed from `self`.
        unsafe { core::ptr::copy_nonoverlapping(from, to, count) };
        self.len += count;
        self
    }

    pub(super) const fn number(&mut self, number: u64) -> &mut Self {
        if number >= 10 {
            self.number(number / 10);
        }
        assert!(self.len + 1 < N, "this kernel's name, or those of its arguments, are too long");
        self.bytes[self.len] = b'0' + (number % 10) as u8;
        self.len += 1;
        self
    }

    pub const fn as_str(&self) -> &str {
        match core::str::from_utf8(self.bytes.split_at(self.len).0) {
            Ok(text) => text,
            Err(_) => unreachable!(),
        }
    }

    /// Stops the build with this text.
    #[track_caller]
    pub(super) const fn fail(&self) -> ! {
        panic!("{}", self.as_str())
    }
}
