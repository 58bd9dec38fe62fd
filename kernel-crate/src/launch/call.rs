//! A kernel's symbol with its packed arguments.

use core::marker::PhantomData;

use super::generic::Listed;
use super::text::Text;
use super::{Field, Shape};

/// A kernel with its arguments, ready to launch. It borrows what they borrow, and allocates nothing.
#[must_use = "a call does nothing until a stream launches it"]
pub struct Call<'a> {
    signature: &'static Signature,
    /// Every instance of its kernel, if that is generic.
    family: &'static [Listed],
    len: usize,
    bytes: [u8; Call::MAX_BYTES],
    /// The device that holds its views: 0 if none is known, and `usize::MAX` if they lie on several.
    device: usize,
    borrows: PhantomData<&'a mut ()>,
}

impl Call<'_> {
    /// The most bytes of arguments that a kernel can take.
    pub const MAX_BYTES: usize = 1024;

    /// The kernel's symbol.
    #[inline]
    pub fn symbol(&self) -> &'static str {
        self.signature.symbol
    }

    /// The arguments, as the kernel's entry point takes them.
    #[inline]
    pub fn arguments(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// A hash of the module, the symbol, the arguments' types and promises, and whether the kernel is `unsafe`. The
    /// compiled kernel carries the same one.
    #[inline]
    pub fn fingerprint(&self) -> u64 {
        self.signature.fingerprint
    }

    /// Only for the host library: the fingerprint that version 1 of the facts has.
    #[doc(hidden)]
    #[inline]
    pub fn __leaves(&self) -> u64 {
        self.signature.leaves
    }

    /// Only for the host library: why no kernel can take this call, if none can.
    #[doc(hidden)]
    #[inline]
    pub fn __refusal(&self) -> Option<&'static str> {
        self.signature.refusal
    }

    /// Only for the host library: its own instance, if its kernel is generic.
    #[doc(hidden)]
    pub fn __instance(&self) -> Option<&'static Listed> {
        self.family.iter().find(|it| core::ptr::eq(it.signature, self.signature))
    }

    /// Only for the host library: the instances that may run in its place, its own among them. They take the same
    /// types. An `unsafe` kernel has none, since its caller vouched for one instance only.
    #[doc(hidden)]
    pub fn __substitutes(&self) -> impl Iterator<Item = &'static Listed> + use<> {
        let types = self.__instance().filter(|_| !self.signature.is_unsafe).map(|own| own.arguments);
        self.family.iter().filter(move |it| Some(it.arguments) == types)
    }

    /// Only for the host library: makes it a call of `instance`, if that is a substitute.
    #[doc(hidden)]
    pub fn __substitute(&mut self, instance: &Listed) {
        self.signature =
            self.__substitutes().find(|&it| core::ptr::eq(it, instance)).map_or(self.signature, |it| it.signature);
    }

    /// Only for the host library: whether no view lies on another device than this.
    #[doc(hidden)]
    #[inline]
    pub fn __runs_on(&self, device: usize) -> bool {
        self.device == 0 || self.device == device
    }

    #[inline]
    pub(super) fn needs(&mut self, device: usize) {
        self.device = if self.__runs_on(device) { device } else { usize::MAX };
    }

    #[inline]
    pub(crate) fn push(&mut self, bytes: &[u8], alignment: usize) {
        let start = self.len.next_multiple_of(alignment);
        self.len = start + bytes.len();
        self.bytes[start..self.len].copy_from_slice(bytes);
    }
}

impl core::fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Call").field("symbol", &self.symbol()).field("arguments", &self.arguments()).finish()
    }
}

/// A call with no arguments yet.
#[inline]
pub fn call<'a>(signature: &'static Signature) -> Call<'a> {
    Call { signature, family: &[], len: 0, bytes: [0; Call::MAX_BYTES], device: 0, borrows: PhantomData }
}

/// A call of one instance in `family`, with no arguments yet.
#[inline]
pub fn call_among<'a>(family: &'static [Listed], position: usize) -> Call<'a> {
    Call { family, ..call(family[position].signature) }
}

/// What the host and the GPU must agree on.
pub struct Signature {
    pub(super) symbol: &'static str,
    pub(super) arguments: Shape,
    pub(super) fingerprint: u64,
    leaves: u64,
    is_unsafe: bool,
    refusal: Option<&'static str>,
}

impl Signature {
    /// Checks the name and the size of the arguments.
    pub const fn new(module: &str, symbol: &'static str, is_unsafe: bool, arguments: &'static [Field]) -> Self {
        check_symbol(symbol);
        let arguments = Shape::Struct(arguments);
        let mut digest = Digest::EMPTY;
        digest.word(is_unsafe as u64, false);
        digest.text(module, true);
        digest.text(symbol, true);
        digest.shape(&arguments);
        if digest.bytes > Call::MAX_BYTES {
            let mut message = <Text>::new();
            message.text("kernel `").text(symbol).text("` takes ").number(digest.bytes as u64);
            message.text(" bytes of arguments, and the limit is ").number(Call::MAX_BYTES as u64).fail();
        }
        Self { symbol, arguments, fingerprint: digest.hash, leaves: digest.leaves, is_unsafe, refusal: None }
    }

    /// That of an instance which its kernel does not list.
    pub const fn refused(symbol: &'static str, why: &'static str) -> Self {
        Self { symbol, arguments: Shape::Struct(&[]), fingerprint: 0, leaves: 0, is_unsafe: false, refusal: Some(why) }
    }
}

/// A hash of as much of an instance as constants can see: the types of its arguments, and its constants.
pub const fn key(arguments: &'static [Field], mut constants: &[i128]) -> u64 {
    let mut digest = Digest::EMPTY;
    digest.shape(&Shape::Struct(arguments));
    while let [constant, rest @ ..] = constants {
        digest.word(*constant as u64, false);
        constants = rest;
    }
    digest.hash
}

/// Symbols become file names and PTX identifiers.
const fn check_symbol(symbol: &str) {
    let mut rest = symbol.as_bytes();
    let mut valid = matches!(rest, [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..]) && rest.len() <= 200;
    while let [byte, tail @ ..] = rest {
        valid &= matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_');
        rest = tail;
    }
    if !valid {
        let rule = "` is no kernel name: use up to 200 ASCII letters, digits and `_`, and no digit first";
        <Text>::new().text("`").text(symbol).text(rule).fail();
    }
}

pub(super) const FNV_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
const FNV_PRIME: u64 = 0x100_0000_01b3;

/// rustc interprets this for each byte of each kernel's signature, where `wrapping_mul` would cost it a call.
pub(super) const fn fnv(mut hash: u64, mut bytes: &[u8]) -> u64 {
    while let [byte, ref rest @ ..] = *bytes {
        hash = ((hash ^ byte as u64) as u128 * FNV_PRIME as u128) as u64;
        bytes = rest;
    }
    hash
}

/// The FNV-1a hash and the packed size of the shapes seen so far.
struct Digest {
    hash: u64,
    /// The hash without structs' names, which cannot tell a view from a pointer and four numbers.
    leaves: u64,
    bytes: usize,
}

impl Digest {
    const EMPTY: Self = Self { hash: FNV_BASIS, leaves: FNV_BASIS, bytes: 0 };

    const fn word(&mut self, word: u64, is_leaf: bool) {
        self.hash = (self.hash ^ word).wrapping_mul(FNV_PRIME);
        if is_leaf {
            self.leaves = (self.leaves ^ word).wrapping_mul(FNV_PRIME);
        }
    }

    const fn text(&mut self, text: &str, is_leaf: bool) {
        self.word(0x300 + text.len() as u64, false);
        self.hash = fnv(self.hash, text.as_bytes());
        if is_leaf {
            self.leaves = fnv(self.leaves, text.as_bytes());
        }
    }

    const fn shape(&mut self, shape: &Shape) {
        match *shape {
            Shape::Scalar { name, .. } => self.text(name, true),
            Shape::Pointer { element, writable } => self.word(0x100 + 2 * element as u64 + writable as u64, true),
            Shape::TensorMap => self.word(0x200, true),
            Shape::__Aligned(inner) => {
                self.word(0x202, false);
                self.shape(inner);
            }
            Shape::Named { module, name, fields } => {
                self.text(module, false);
                self.text(name, false);
                self.shape(&Shape::Struct(fields));
                self.word(0x201, false);
            }
            Shape::Struct(mut fields) => {
                while let [field, tail @ ..] = fields {
                    self.shape(&field.shape);
                    fields = tail;
                }
            }
            Shape::Array { element, mut len, .. } => {
                while len > 0 {
                    self.shape(element);
                    len -= 1;
                }
            }
        }
        let (size, alignment) = shape.slot();
        self.bytes = self.bytes.next_multiple_of(alignment) + size;
    }
}
