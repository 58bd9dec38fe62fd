//! Where single instructions on a GPU give other bits than on the emulator.

use serde_json::{Map, Value, json};
use wavetile_instances::probes::{PROBES, Probe};
use wavetile_kernel::arch::probe::{OPERAND_WORDS, RESULT_WORDS};
use wavetile_kernel::chip::Matrix;
use wavetile_kernel::element::facts::Number;
use wavetile_kernel::launch::{Pointer, PointerMut};
use wavetile_kernel::with_element;

use crate::harness::{Source, Values, random};
use crate::{DType, Device, Error, Kernels, Result, Target};

/// Each kind of input has this many lanes, in whole waves, so that one kind's NaNs reach no other's sums.
const LANES: usize = 1024;
const EXAMPLES: usize = 3;

#[derive(Clone, Copy)]
enum Kind {
    /// Normally distributed.
    Ordinary,
    AnyBits,
    Subnormal,
    /// Ordinary, but for every third element, whose exponent is all ones: a NaN with any payload, in most types.
    Nan,
}

const KINDS: [(Kind, &str); 4] =
    [(Kind::Ordinary, "ordinary"), (Kind::AnyBits, "any_bits"), (Kind::Subnormal, "subnormal"), (Kind::Nan, "nan")];

/// Seeded words that are full of elements of `dtype`.
fn words(dtype: DType, kind: Kind, count: usize, seed: u64) -> Vec<u32> {
    let (bits, mut source) = (dtype.bits(), Source::new(seed));
    let exponent: u32 = match dtype.facts().number {
        Number::Float { fraction_bits, .. } => (u32::MAX >> (33 - bits)) >> fraction_bits << fraction_bits,
        Number::Integer => 0,
    };
    let mut bytes: Vec<u8> = with_element!(dtype, T => {
        bytemuck::cast_slice(&random::<T>(count * 4 / dtype.size(), Values::Normal(1.0), seed)).to_vec()
    });
    for (index, element) in bytes.chunks_mut(dtype.size()).enumerate() {
        let any = source.next() as u32;
        let replacement = match kind {
            Kind::AnyBits => any,
            Kind::Subnormal => any & !exponent,
            Kind::Nan if index % 3 == 0 => any | exponent,
            Kind::Ordinary | Kind::Nan => continue,
        };
        element.copy_from_slice(&replacement.to_le_bytes()[..dtype.size()]);
    }
    bytemuck::pod_collect_to_vec(&bytes)
}

/// Each lane's `a` and `b`. gfx11's matrix instructions want the same in both halves of a wave.
fn operands(target: Target, probe: &Probe, kind: Kind) -> Vec<u32> {
    let mut operands = words(probe.types[0], kind, 2 * OPERAND_WORDS * LANES, 1);
    if matches!(target.facts().matrix, Matrix::Wmma { copies: true }) && probe.mnemonic.starts_with("v_wmma") {
        let half = 16 * 2 * OPERAND_WORDS;
        operands.chunks_mut(2 * half).for_each(|wave| wave.copy_within(..half, half));
    }
    operands
}

fn results(device: &Device, probe: &Probe, operands: &[u32], c: &[u32]) -> Result<Vec<u32>> {
    let (operands, c) = (device.upload(operands)?, device.upload(c)?);
    // SAFETY: the kernel was built for this chip, and the buffers, which outlast their work, have every lane's words.
    let call = unsafe { (probe.launcher)(Pointer::new(operands.address()), PointerMut::new(c.address())) };
    device.stream()?.launch(Kernels::prebuilt(), LANES as u32 / device.info().target.wave_size(), call)?;
    c.to_vec()
}

/// Runs the probe `symbol` on `device` and on the emulator, with each kind of input.
pub fn compare(device: &Device, symbol: &str) -> Result<Map<String, Value>> {
    let probe =
        PROBES.iter().find(|it| it.symbol == symbol).ok_or(Error::Unsupported("there is no such probe".into()))?;
    let emulator = Device::open(&format!("emu:{}", device.info().chip))?;
    let (mut by_kind, mut differing) = (Map::new(), 0);
    for (kind, name) in KINDS {
        let operands = operands(device.info().target, probe, kind);
        let c = words(probe.types[1], kind, RESULT_WORDS * LANES, 2);
        let [gpu, emulated] = [device, &emulator].map(|on| results(on, probe, &operands, &c));
        let (count, differences) = differences(probe, &operands, &c, &gpu?, &emulated?);
        differing += count;
        by_kind.insert(name.into(), differences);
    }
    let fields = [("instruction", json!(probe.mnemonic)), ("differing", json!(differing)), ("inputs", by_kind.into())];
    Ok(fields.into_iter().map(|(key, value)| (key.into(), value)).collect())
}

/// How many lanes' results differ, and the record of that.
fn differences(probe: &Probe, operands: &[u32], c: &[u32], gpu: &[u32], emulated: &[u32]) -> (usize, Value) {
    let [operand_words, result_words] = probe.words;
    let result = |of: &[u32], lane: usize| of[RESULT_WORDS * lane..][..result_words].to_vec();
    let differing: Vec<_> = (0..LANES).filter(|&lane| result(gpu, lane) != result(emulated, lane)).collect();
    let finite =
        gpu.iter().zip(emulated).filter(|&(&x, &y)| [x, y].into_iter().all(|it| f32::from_bits(it).is_finite()));
    let rank = |bits: u32| if bits >> 31 == 0 { i64::from(bits) } else { -i64::from(bits & !(1 << 31)) };
    let most_ulps = finite.map(|(&x, &y)| rank(x).abs_diff(rank(y))).max().filter(|_| probe.types[1] == DType::F32);
    let hex = |words: &[u32]| words.iter().map(|word| format!("{word:08x}")).collect::<Vec<_>>().join(" ");
    let example = |&lane: &usize| {
        let [a, b] = [0, 1].map(|side| hex(&operands[(2 * lane + side) * OPERAND_WORDS..][..operand_words]));
        let [c, gpu, emulator] = [c, gpu, emulated].map(|of| hex(&result(of, lane)));
        json!({ "lane": lane, "a": a, "b": b, "c": c, "gpu": gpu, "emulator": emulator })
    };
    let examples: Vec<_> = differing.iter().take(EXAMPLES).map(example).collect();
    (
        differing.len(),
        json!({ "lanes": LANES, "differing": differing.len(), "most_ulps": most_ulps, "examples": examples }),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::emulator::CodeObject;

    #[test]
    fn each_probe_holds_its_instruction_and_changes_its_results() {
        let mut seen = 0;
        for &target in Kernels::prebuilt().targets() {
            for probe in PROBES.iter().filter(|probe| Kernels::prebuilt().contains(target, probe.symbol)) {
                let object = CodeObject::parse(&Kernels::prebuilt().image(target, probe.symbol).unwrap()).unwrap();
                let assembly = object.kernel(probe.symbol).unwrap().inspect().unwrap().assembly;
                // gfx12 calls its maximum `v_max_num`.
                let mut texts = assembly.iter().map(|it| it.text.replace("_num_", "_"));
                assert!(texts.any(|it| it.starts_with(probe.mnemonic)), "{} on {target}", probe.symbol);
                let operands = operands(target, probe, Kind::Ordinary);
                let c = words(probe.types[1], Kind::Ordinary, RESULT_WORDS * LANES, 2);
                let after = results(&Device::open(&format!("emu:{target}")).unwrap(), probe, &operands, &c).unwrap();
                assert!(differences(probe, &operands, &c, &after, &c).0 > LANES * 9 / 10, "{}", probe.symbol);
                seen += 1;
            }
        }
        assert!(seen > 0, "this build has no probes");
    }

    #[test]
    fn a_difference_is_recorded_with_its_inputs_and_its_size() {
        let (operands, c) = (vec![0x4040_0000; 2 * OPERAND_WORDS * LANES], vec![0; RESULT_WORDS * LANES]);
        let (emulated, mut gpu) = (vec![0x3eaa_aaab; c.len()], vec![0x3eaa_aaab; c.len()]);
        gpu[5 * RESULT_WORDS] -= 2;
        let example = json!({
            "lane": 5, "a": "40400000", "b": "40400000", "c": "00000000", "gpu": "3eaaaaa9", "emulator": "3eaaaaab",
        });
        let record = json!({ "lanes": LANES, "differing": 1, "most_ulps": 2, "examples": [example] });
        assert_eq!(differences(&PROBES[0], &operands, &c, &gpu, &emulated), (1, record));
    }

    #[test]
    fn each_kind_of_input_is_what_it_says() {
        let floats = |kind| words(DType::F32, kind, 300, 1).into_iter().map(f32::from_bits);
        assert!(floats(Kind::Ordinary).all(f32::is_normal) && floats(Kind::Subnormal).all(f32::is_subnormal));
        assert_eq!(floats(Kind::Nan).filter(|it| it.is_nan()).count(), 100);
    }
}
