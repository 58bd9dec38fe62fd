//! Seeded random programs, in C or in Rust, whose every operation has one defined result.
//!
//! Values are u64 and f64 variables. An operation narrows them to its own type, and compilers see through that.

use crate::support::Random;
use std::fmt::Write;

/// Kernels in one source.
pub const KERNELS: usize = 4;
const VARIABLES: usize = 6;

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Rust,
}

/// An operation in C and in Rust. `$i` is an integer and `$f` a float, and a digit tells them apart. `$U`, `$S` and
/// `$F` are an unsigned type, the signed one of that width, and a float type. `$N` is the width.
type Operation = [&'static str; 2];

const INTEGER: &[Operation] = &[
    ["(u64)($U)($i0 + $i1)", "($i0 as $U).wrapping_add($i1 as $U) as u64"],
    ["(u64)($S)($i0 - $i1)", "($i0 as $S).wrapping_sub($i1 as $S) as u64"],
    ["(u64)($U)($i0 * $i1)", "($i0 as $U).wrapping_mul($i1 as $U) as u64"],
    ["(u64)($S)$i0 * (u64)($S)$i1", "($i0 as $S as u64).wrapping_mul($i1 as $S as u64)"],
    ["(u64)(($U)$i0 / (($U)$i1 | 1))", "($i0 as $U / ($i1 as $U | 1)) as u64"],
    ["(u64)(($S)$i0 % ($S)(($U)$i1 >> 1 | 1))", "($i0 as $S % ($i1 as $U >> 1 | 1) as $S) as u64"],
    ["$i0 & $i1", "$i0 & $i1"],
    ["(u64)($U)($i0 | ~$i1)", "($i0 | !$i1) as $U as u64"],
    ["$i0 ^ $i1", "$i0 ^ $i1"],
    ["(u64)($U)($i0 << $i1 % $N)", "($i0 as $U).wrapping_shl($i1 as u32) as u64"],
    ["(u64)(($S)$i0 >> $i1 % $N)", "($i0 as $S).wrapping_shr($i1 as u32) as u64"],
    ["(u64)($U)($i0 >> 8)", "($i0 >> 8) as $U as u64"],
    ["(u64)($S)($i0 >> 16)", "($i0 >> 16) as $S as u64"],
    ["(u64)__builtin_rotateright$N($i0, $i1)", "($i0 as $U).rotate_right($i1 as u32) as u64"],
    ["(u64)__builtin_popcountg(($U)$i0)", "($i0 as $U).count_ones() as u64"],
    ["(u64)__builtin_clzg(($U)$i0, $N)", "($i0 as $U).leading_zeros() as u64"],
    ["(u64)__builtin_bitreverse$N($i0)", "($i0 as $U).reverse_bits() as u64"],
    ["(u64)__builtin_elementwise_min(($S)$i0, ($S)$i1)", "($i0 as $S).min($i1 as $S) as u64"],
    ["(u64)__builtin_elementwise_max(($U)$i0, ($U)$i1)", "($i0 as $U).max($i1 as $U) as u64"],
    ["(u64)__builtin_elementwise_add_sat(($S)$i0, ($S)$i1)", "($i0 as $S).saturating_add($i1 as $S) as u64"],
    ["(u64)__builtin_elementwise_sub_sat(($U)$i0, ($U)$i1)", "($i0 as $U).saturating_sub($i1 as $U) as u64"],
    ["(u64)((unsigned __int128)$i0 * $i1 >> $N)", "(($i0 as u128 * $i1 as u128) >> $N) as u64"],
    ["($S)$i0 < ($S)$i1 ? $i2 : 5ul", "if ($i0 as $S) < ($i1 as $S) { $i2 } else { 5u64 }"],
    ["(u64)(($F)$f0 <= ($F)$f1)", "(($f0 as $F) <= ($f1 as $F)) as u64"],
    ["({ $F x = $f0; (u64)(x > -100 && x < 100 ? ($S)x : 1); })", "$f0 as $F as $S as u64"],
    [
        "({ volatile f32 x = $f0; (u64)(x == x ? BITS(u32, x) : 0); })",
        "{ let x = $f0 as f32; if x == x { x.to_bits() as u64 } else { 0u64 } }",
    ],
    ["(u64)array[$i0 % 24]", "array[($i0 % 24) as usize] as u64"],
    ["helper($i0, $f0)", "helper($i0, $f0)"],
];

const FLOAT: &[Operation] = &[
    ["(f64)($F)(($F)$f0 + ($F)$f1)", "($f0 as $F + $f1 as $F) as f64"],
    ["(f64)($F)(($F)$f0 - __builtin_elementwise_abs(($F)$f1))", "($f0 as $F - ($f1 as $F).abs()) as f64"],
    // Volatile, because LLVM 22 makes a product that is cast to f16 a `v_fma_mixlo_f16` with +0, which loses a -0.
    ["({ volatile $F x = ($F)$f0 * -($F)$f1; (f64)x; })", "($f0 as $F * -($f1 as $F)) as f64"],
    ["(f64)($F)(($F)$f0 / ($F)$f1)", "($f0 as $F / $f1 as $F) as f64"],
    ["(f64)__builtin_elementwise_fma(($F)$f0, ($F)$f1, ($F)$f2)", "($f0 as $F * $f1 as $F + $f2 as $F) as f64"],
    ["(f64)__builtin_elementwise_floor(($F)$f0)", "($f0 as $F).clamp(-2.0, 9.0) as f64"],
    ["(f64)__builtin_elementwise_sqrt(__builtin_elementwise_abs(($F)$f0))", "($f0 as $F).recip() as f64"],
    ["(f64)($F)($S)$i0", "$i0 as $S as $F as f64"],
    ["(f64)($F)($U)$i0", "$i0 as $U as $F as f64"],
    ["($F)$f0 > ($F)$f1 ? $f2 : 0.5", "if ($f0 as $F) > ($f1 as $F) { $f2 } else { 0.5f64 }"],
];

struct Writer {
    language: Language,
    random: Random,
    text: String,
}

impl Writer {
    fn either(&self, [c, rust]: Operation) -> &'static str {
        if self.language == Language::C { c } else { rust }
    }

    fn leaf(&mut self, kind: char) -> String {
        let bits = self.random.bits();
        match (kind, self.random.below(8)) {
            ('i', 0) => format!("{}{}", bits >> self.random.pick(&[0, 32, 48, 58, 61]), self.either(["ul", "u64"])),
            ('i', 1 | 2) => format!("u{}", bits % 2),
            ('f', 0) => format!("{:?}{}", self.random.pick(&[0.5, 1.0, 4.0, 0.3, 1e4]), self.either(["", "f64"])),
            _ => format!("{kind}{}", bits as usize % VARIABLES),
        }
    }

    /// Fills in a template's types and operands.
    fn fill(&mut self, template: Operation, depth: usize) -> String {
        let width = self.random.pick(&[8, 16, 32, 32, 32, 64]);
        let float = self.random.pick(&["f32", "f32", "f64", self.either(["f16", "f32"])][..]).to_owned();
        let mut text = self.either(template).replace("$U", "u$N").replace("$S", "i$N");
        text = text.replace("$N", &width.to_string()).replace("$F", float);
        for (kind, digit) in ['i', 'f'].into_iter().flat_map(|kind| (0..3).map(move |digit| (kind, digit))) {
            let name = format!("${kind}{digit}");
            if text.contains(&name) {
                text = text.replace(&name, &self.expression(kind, depth));
            }
        }
        text
    }

    fn expression(&mut self, kind: char, depth: usize) -> String {
        if depth == 0 || self.random.below(5) == 0 {
            return self.leaf(kind);
        }
        let operation = *self.random.pick(if kind == 'i' { INTEGER } else { FLOAT });
        format!("({})", self.fill(operation, depth - 1))
    }

    fn line(&mut self, template: Operation) {
        let line = self.fill(template, 2).replace("$V", &self.random.below(VARIABLES).to_string());
        writeln!(self.text, "{line}").unwrap();
    }

    fn block(&mut self, statements: usize, depth: usize) {
        for _ in 0..statements {
            match self.random.below(if depth == 0 { 6 } else { 8 }) {
                0..3 => self.line(["i$V ^= $i0;"; 2]),
                3 | 4 => self.line(["f$V = $f0;"; 2]),
                5 => self.line(["array[$i0 % 24] = $i1;", "array[($i0 % 24) as usize] = $i1 as u16;"]),
                6 => {
                    self.line(["if ($i0 % 3) {", "if $i0 % 3 != 0 {"]);
                    self.block(2, depth - 1);
                    self.line(["} else {"; 2]);
                    self.block(1, depth - 1);
                    self.line(["}"; 2]);
                }
                _ => {
                    self.line(["for (u32 n = $i0 % 5; n; n--) {", "for _ in 0..$i0 % 5 {"]);
                    self.block(2, depth - 1);
                    self.line(["if ($i0 % 7 == 0) break; }", "if $i0 % 7 == 0 { break; } }"]);
                }
            }
        }
    }

    fn kernel(&mut self, number: usize) {
        let c = self.language == Language::C;
        self.text += &if c { format!("KERNEL(k{number}) {{\n") } else { format!("program!(k{number}, case, {{\n") };
        self.line([
            "u64 u0 = UNIFORM(0), u1 = UNIFORM(1); u16 array[24] = {1};",
            "let (u0, u1, mut array) = (case.uniform(0), case.uniform(1), [1u16; 24]);",
        ]);
        for n in 0..VARIABLES {
            self.text += &match c {
                true => format!("u64 i{n} = INT({n}); f64 f{n} = {}({n});\n", ["REAL", "REAL", "SINGLE"][n % 3]),
                false => format!("let (mut i{n}, mut f{n}) = (case.int({n}), case.real({n}));\n"),
            };
        }
        for _ in 0..3 {
            self.block(4, 2);
            for n in 0..VARIABLES {
                self.text +=
                    &if c { format!("PUT(i{n}); PUT(f{n});\n") } else { format!("case.put(i{n}, f{n}, line!());\n") };
            }
        }
        self.line(["}", "});"]);
    }
}

pub fn source(language: Language, seed: u64) -> String {
    let mut writer = Writer { language, random: Random(seed), text: String::new() };
    writer.text += writer.either([
        "#include \"kernel.h\"\nCALLED u64 helper(u64 i, f64 f) { return f < 1 ? i / 3 : i * i; }\n",
        include_str!("../kernels/prelude.rs"),
    ]);
    (0..KERNELS).for_each(|number| writer.kernel(number));
    writer.text
}
