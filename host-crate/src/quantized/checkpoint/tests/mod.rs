//! Layers packed one element at a time, as each library's layout has it.

mod int4;
mod scaled;

use serde_json::{Value, json};

use super::Tensor;
use crate::harness::Source;
use crate::quantized::{Activations, Format, Quantized};
use crate::{DType, Element, Result};

#[derive(Clone)]
struct Checkpoint {
    config: Value,
    /// Each tensor's bytes follow one more, which misaligns them.
    tensors: Vec<(&'static str, DType, Vec<usize>, Vec<u8>)>,
}

impl Checkpoint {
    fn new(config: Value) -> Checkpoint {
        Checkpoint { config, tensors: Vec::new() }
    }

    fn with<T: Element>(&self, name: &'static str, shape: &[usize], values: &[T]) -> Checkpoint {
        let mut changed = self.without(name);
        changed.tensors.push((name, T::DTYPE, shape.to_vec(), [&[0], bytemuck::cast_slice(values)].concat()));
        changed
    }

    fn without(&self, name: &str) -> Checkpoint {
        let mut changed = self.clone();
        changed.tensors.retain(|tensor| tensor.0 != name);
        changed
    }

    /// With a setting at this path of keys.
    fn set(&self, path: &str, value: impl Into<Value>) -> Checkpoint {
        let mut changed = self.clone();
        *path.split('/').fold(&mut changed.config, |config, key| &mut config[key]) = value.into();
        changed
    }

    fn try_read(&self) -> Result<Quantized> {
        let tensors: Vec<_> = self
            .tensors
            .iter()
            .map(|(name, dtype, shape, bytes)| Tensor::new(name, *dtype, shape, &bytes[1..]))
            .collect();
        Quantized::from_checkpoint(&tensors, &self.config.to_string())
    }

    #[track_caller]
    fn read(&self) -> Quantized {
        self.try_read().unwrap()
    }

    #[track_caller]
    fn gives(&self, format: Format, activations: Activations, values: &[f32]) {
        let matrix = self.read();
        assert_eq!((matrix.format(), matrix.activations()), (format, activations));
        assert!(matrix.dequantize() == values, "{matrix:?} has other values");
    }

    #[track_caller]
    fn fails(&self, words: &str) {
        let error = self.try_read().unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }

    /// Gives its tensors other shapes, types and bytes. Whatever is still read must be a whole matrix.
    fn survives_damage(&self) {
        let mut source = Source::new(3);
        let mut below = |limit: usize| source.next() as usize % limit;
        let mut refused = 0;
        for _ in 0..400 {
            let mut damaged = self.clone();
            for (_, dtype, shape, bytes) in &mut damaged.tensors {
                let side = [0, 0, 1, 2, 9, (1 << 31) - 1, usize::MAX][below(7)];
                match (below(12), below(shape.len() + 1)) {
                    (0..3, axis) if axis < shape.len() => shape[axis] = side,
                    (0, _) => shape.push(side),
                    (1, _) => drop(shape.pop()),
                    (3, _) => *dtype = DType::ALL[below(DType::ALL.len())],
                    (4, _) => bytes.fill_with(|| below(256) as u8),
                    _ => {}
                }
                let size = shape.iter().fold(dtype.size(), |size, &side| size.saturating_mul(side));
                bytes.resize(1 + size.min(1 << 12), 0);
            }
            match damaged.try_read() {
                Ok(matrix) => assert_eq!(matrix.dequantize().len(), matrix.shape().iter().product::<usize>()),
                Err(_) => refused += 1,
            }
        }
        assert!((1..400).contains(&refused), "{refused} were refused");
    }
}

fn table<T>([rows, cols]: [usize; 2], element: impl Fn(usize, usize) -> T) -> Vec<T> {
    (0..rows * cols).map(|at| element(at / cols, at % cols)).collect()
}

fn compressed_tensors(weights: Value) -> Checkpoint {
    Checkpoint::new(json!({"quant_method": "compressed-tensors", "config_groups": {"a": {"weights": weights}}}))
}

fn quark(weight: Value) -> Checkpoint {
    Checkpoint::new(json!({"quant_method": "quark", "global_quant_config": {"weight": weight}}))
}

#[test]
fn a_wrong_config_is_named() {
    assert!(Quantized::from_checkpoint(&[], "{").unwrap_err().to_string().contains("not JSON"));
    Checkpoint::new(json!([1])).fails("no `quant_method`");
    Checkpoint::new(json!({"quant_method": "modelopt", "quant_algo": "NVFP4"})).fails("\"modelopt\" (NVFP4)");
    Checkpoint::new(json!({"quantization_config": {"quant_method": "fp8"}})).fails("no tensor `weight_packed` or `w");
    Checkpoint::new(json!({"quant_method": "quark"})).fails("no scheme for weights");
    let online = json!([{"location": "weight_input"}, {"location": "input"}]);
    compressed_tensors(json!({})).set("transform_config/config_groups/v/apply", online).fails("`transform_config`");
}

#[test]
fn a_scheme_that_no_format_holds_is_named() {
    for (weights, words) in [
        (json!({"type": "float", "num_bits": 4, "strategy": "tensor_group", "group_size": 16}), "NVFP4"),
        (json!({"type": "float", "num_bits": 6, "strategy": "group", "group_size": 32}), "fp6 in groups of 32"),
        (json!({"type": "float", "num_bits": 8, "strategy": "block", "block_structure": [64, 64]}), "[64,64]"),
        (json!({"type": "int", "num_bits": 8, "strategy": "group", "group_size": 128}), "int8 in groups of 128"),
        (json!({"type": "int", "num_bits": 8, "strategy": "channel", "symmetric": false}), "asymmetric weights"),
        (json!({"type": "int", "num_bits": 3, "strategy": "channel"}), "int3"),
    ] {
        compressed_tensors(weights.clone()).fails(words);
        assert!(matches!(compressed_tensors(weights).try_read(), Err(crate::Error::Unsupported(_))));
    }
    quark(json!({"dtype": "fp8_e5m2", "qscheme": "per_tensor"})).fails("fp8_e5m2");
    quark(json!({"dtype": "int8", "qscheme": "per_channel", "ch_axis": 1})).fails("`ch_axis` 1");
    quark(json!([{"dtype": "fp4"}, {"dtype": "fp8_e4m3"}])).fails("NVFP4");
}
