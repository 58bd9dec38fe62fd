//! Compile errors that carry numbers, which `panic!` cannot format in a constant.

pub(crate) struct Message {
    bytes: [u8; 200],
    len: usize,
}

impl Message {
    pub(crate) const fn new(text: &str) -> Self {
        Self { bytes: [0; 200], len: 0 }.text(text)
    }

    const fn byte(mut self, byte: u8) -> Self {
        self.bytes[self.len] = byte;
        self.len += 1;
        self
    }

    pub(crate) const fn text(mut self, text: &str) -> Self {
        let mut i = 0;
        while i < text.len() {
            self = self.byte(text.as_bytes()[i]);
            i += 1;
        }
        self
    }

    pub(crate) const fn number(self, n: u32) -> Self {
        if n < 10 { self } else { self.number(n / 10) }.byte(b'0' + (n % 10) as u8)
    }

    #[track_caller]
    pub(crate) const fn fail(&self) -> ! {
        match core::str::from_utf8(self.bytes.split_at(self.len).0) {
            Ok(text) => panic!("{}", text),
            Err(_) => unreachable!(),
        }
    }
}

#[track_caller]
pub(crate) const fn expect_eq(what: &str, got: u32, expected: u32) {
    if got != expected {
        Message::new(what).text(": ").number(got).text(", expected ").number(expected).fail()
    }
}
