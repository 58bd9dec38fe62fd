//! One int4 matrix in every library's layout.

use super::*;

const IN_ORDER: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 7];
const EVENS_FIRST: [usize; 8] = [0, 2, 4, 6, 1, 3, 5, 7];

struct Int4 {
    n: usize,
    k: usize,
    /// As a config has it.
    group_size: i64,
    groups: usize,
    group_of: Vec<i32>,
    codes: Vec<u32>,
    zeros: Vec<u32>,
}

fn word(nibble: impl Fn(usize) -> u32) -> i32 {
    (0..8).map(|index| nibble(index) << (4 * index)).sum::<u32>().cast_signed()
}

impl Int4 {
    fn new([n, k]: [usize; 2], group_size: i64) -> Int4 {
        let group = group_size.try_into().unwrap_or(k);
        let (groups, mut source) = (k.div_ceil(group), Source::new(2));
        let mut draw = |len| (0..len).map(|_| source.next() as u32 % 16).collect();
        let group_of = (0..k).map(|col| (col / group) as i32).collect();
        Int4 { n, k, group_size, groups, group_of, codes: draw(n * k), zeros: draw(n * groups) }
    }

    /// Padding has codes and zero points that are not 0.
    fn code(&self, row: usize, col: usize) -> u32 {
        if row < self.n && col < self.k { self.codes[row * self.k + col] } else { 5 }
    }

    fn zero(&self, row: usize, group: usize) -> u32 {
        if row < self.n { self.zeros[row * self.groups + group] } else { 5 }
    }

    fn scale(&self, row: usize, group: usize) -> f32 {
        (1 + row * self.groups + group) as f32
    }

    #[track_caller]
    fn check(&self, layer: &Checkpoint) {
        let value = |row, col| {
            let group = self.group_of[col] as usize;
            (self.code(row, col) as f32 - self.zero(row, group) as f32) * self.scale(row, group)
        };
        layer.gives(Format::Int4, Activations::Unchanged, &table([self.n, self.k], value));
    }

    fn by_group(&self, layer: Checkpoint, names: [&'static str; 2], zeros: impl Fn(usize, usize) -> i32) -> Checkpoint {
        let (scales, packed) = ([self.groups, self.n], [self.groups, self.n.div_ceil(8)]);
        let layer = layer.with(names[0], &scales, &table(scales, |group, row| self.scale(row, group)));
        layer.with(names[1], &packed, &table(packed, zeros))
    }

    fn gptq(&self, format: &str) -> Checkpoint {
        let config = json!({"quant_method": "gptq", "bits": 4, "group_size": self.group_size});
        let shape = [self.k.div_ceil(8), self.n];
        let layer = Checkpoint::new(config)
            .set("checkpoint_format", format)
            .with("qweight", &shape, &table(shape, |at, row| word(|i| self.code(row, 8 * at + i))))
            .with("g_idx", &[self.k], &self.group_of);
        let less = if format == "gptq" { 0x1111_1111 } else { 0 };
        self.by_group(layer, ["scales", "qzeros"], |group, at| {
            word(|i| self.zero(8 * at + i, group)).wrapping_sub(less)
        })
    }

    fn like_awq(&self, layer: Checkpoint, names: [&'static str; 3], order: [usize; 8], less: u32) -> Checkpoint {
        let shape = [self.k, self.n.div_ceil(8)];
        let codes = table(shape, |col, at| word(|i| self.code(8 * at + order[i], col).wrapping_sub(less) % 16));
        let zeros = |group, at: usize| word(|i| self.zero(8 * at + order[i], group).wrapping_sub(less) % 16);
        self.by_group(layer.with(names[0], &shape, &codes), [names[1], names[2]], zeros)
    }

    fn awq(&self) -> Checkpoint {
        let config = json!({"quant_method": "awq", "bits": 4, "group_size": self.group_size, "version": "GEMM"});
        self.like_awq(Checkpoint::new(config), ["qweight", "scales", "qzeros"], EVENS_FIRST, 0)
    }

    fn quark(&self, dtype: &str, pack_method: &str) -> Checkpoint {
        let spec = json!({"dtype": dtype, "qscheme": "per_group", "ch_axis": 1, "group_size": self.group_size});
        let order = if pack_method == "order" { IN_ORDER } else { EVENS_FIRST };
        let names = ["weight", "weight_scale", "weight_zero_point"];
        self.like_awq(quark(spec).set("export/pack_method", pack_method), names, order, 8 * u32::from(dtype == "int4"))
    }

    fn compressed(&self) -> Checkpoint {
        let Int4 { n, k, groups, group_size, .. } = *self;
        let strategy = if group_size < 0 { "channel" } else { "group" };
        let (codes, zeros) = ([n, k.div_ceil(8)], [n.div_ceil(8), groups]);
        compressed_tensors(json!({"num_bits": 4, "strategy": strategy, "group_size": group_size, "symmetric": false}))
            .with("weight_packed", &codes, &table(codes, |row, at| word(|i| self.code(row, 8 * at + i))))
            .with("weight_zero_point", &zeros, &table(zeros, |at, group| word(|i| self.zero(8 * at + i, group))))
            .with("weight_scale", &[n, groups], &table([n, groups], |row, group| self.scale(row, group)))
            .with("weight_shape", &[2], &[n as i64, k as i64])
    }

    fn unpacked(&self) -> Checkpoint {
        let signed = |values: &[u32]| values.iter().map(|&value| value as i8 - 8).collect::<Vec<_>>();
        let layer = self.compressed().without("weight_packed").with("weight", &[self.n, self.k], &signed(&self.codes));
        layer.with("weight_zero_point", &[self.n, self.groups], &signed(&self.zeros))
    }

    fn layers(&self) -> [Checkpoint; 7] {
        let (signed, unsigned) = (self.quark("int4", "reorder"), self.quark("uint4", "order"));
        [self.gptq("gptq"), self.gptq("gptq_v2"), self.awq(), signed, unsigned, self.compressed(), self.unpacked()]
    }
}

#[test]
fn every_layout_gives_the_same_matrix() {
    for (shape, group_size) in [([136, 264], 128), ([13, 27], 5), ([8, 64], -1), ([8, 64], 128), ([1, 1], 32)] {
        let int4 = Int4::new(shape, group_size);
        let layers = int4.layers();
        int4.check(&layers[0]);
        let first = layers[0].read();
        assert!(first.group_of.is_none());
        layers.iter().for_each(|layer| assert_eq!(layer.read(), first, "{}", layer.config));
    }
}

#[test]
fn zero_points_do_not_wrap() {
    let codes = table([8, 128], |row, _| [15, 0][row % 2]);
    let int4 = Int4 { codes, zeros: [0, 15].repeat(4), ..Int4::new([8, 128], 128) };
    for layer in int4.layers() {
        let matrix = layer.read();
        let sum = |row| (0..128).map(|col| matrix.exact(row, col)).sum::<f64>() / f64::from(int4.scale(row, 0));
        assert_eq!([0, 1, 6, 7].map(sum), [1920.0, -1920.0, 1920.0, -1920.0]);
    }
}

#[test]
fn an_index_gives_each_column_its_group() {
    let in_order = Int4::new([8, 48], 16);
    in_order.check(&in_order.gptq("gptq").without("g_idx"));
    let int4 = Int4 { group_of: (0..48).map(|col| col % 3).collect(), ..in_order };
    let gptq = int4.gptq("gptq").set("desc_act", true);
    int4.check(&gptq);
    let compressed = int4.compressed().set("config_groups/a/weights/actorder", "group");
    int4.check(&compressed.with("weight_g_idx", &[48], &int4.group_of));

    compressed.fails("no tensor `weight_g_idx`");
    gptq.without("g_idx").fails("no tensor `g_idx`");
    gptq.with("g_idx", &[48], &[3; 48]).fails("`g_idx`[0] is 3, and there are 3 groups");
    gptq.with("g_idx", &[48], &[-1i64; 48]).fails("is -1");
    gptq.with("g_idx", &[24], &[0; 24]).fails("[24], expected [48]");
}

#[test]
fn symmetric_means_a_zero_point_of_8() {
    let int4 = Int4 { zeros: vec![8; 6], ..Int4::new([3, 64], 32) };
    let layer = int4.compressed().without("weight_zero_point");
    int4.check(&layer.set("config_groups/a/weights/symmetric", true));
    layer.fails("no tensor `weight_zero_point`");
}

#[test]
fn gptq_may_have_other_settings_for_some_layers() {
    let int4 = Int4::new([8, 64], 16);
    let layer = int4.gptq("gptq").set("group_size", 32);
    layer.fails("there are 2 groups");
    int4.check(&layer.set("dynamic", json!({"-:head": {}, "+:mlp": {"group_size": 16}, "+:up": {"bits": 8}})));
}

#[test]
fn errors_name_what_is_wrong() {
    let int4 = Int4::new([8, 32], 16);
    let (gptq, awq) = (int4.gptq("gptq"), int4.awq());
    gptq.set("bits", 3).fails("gptq of 3 bits");
    gptq.set("group_size", 0).fails("positive or -1, not 0");
    gptq.set("checkpoint_format", "marlin").fails("`checkpoint_format` \"marlin\"");
    gptq.set("rotation", "hadamard").fails("`rotation` \"hadamard\"");
    gptq.set("is_marlin_format", true).fails("`is_marlin_format`");
    gptq.with("qweight", &[4, 8], &[0i16; 32]).fails("`qweight` is i16");
    gptq.without("qzeros").fails("no tensor `qzeros`");
    awq.set("version", "gemv").fails("`version` \"gemv\"");
    awq.set("zero_point", false).fails("without a `zero_point`");
    awq.set("group_size", 8).fails("`scales` has the shape [2, 8], expected [4, 8]");
    int4.unpacked().with("weight", &[8, 32], &[8i8; 256]).fails("outside int4's -8 to 7");
}

#[test]
fn damaged_layers_are_whole_or_refused() {
    Int4::new([9, 9], 8).layers().iter().for_each(Checkpoint::survives_damage);
}
