//! `matmul`, on files that are put together here byte by byte.

use wavetile::{E4m3, bf16, f16};

use crate::Folder;

pub fn npy(version: u8, descr: &str, fortran_order: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran_order { "True" } else { "False" };
    let header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    let length = (header.len() as u32).to_le_bytes();
    [b"\x93NUMPY", &[version, 0][..], &length[..if version == 1 { 2 } else { 4 }], header.as_bytes(), data].concat()
}

pub fn safetensors(tensors: &[(&str, &str, &[usize], &[u8])]) -> Vec<u8> {
    let (mut header, mut data) = (serde_json::json!({ "__metadata__": { "format": "pt" } }), Vec::<u8>::new());
    for (name, dtype, shape, bytes) in tensors {
        header[name] = serde_json::json!({ "dtype": dtype, "shape": shape, "data_offsets": [data.len(), data.len() + bytes.len()] });
        data.extend(*bytes);
    }
    let header = header.to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
}

pub fn halves(values: &[i8]) -> Vec<u8> {
    values.iter().flat_map(|&value| f16::from(value).to_le_bytes()).collect()
}

#[track_caller]
pub fn assert_result(folder: &Folder, descr: &str, shape: &str, data: &[u8]) {
    let file = folder.read("c.npy");
    let (header, rest) = file.split_at(10 + usize::from(u16::from_le_bytes([file[8], file[9]])));
    let header = String::from_utf8_lossy(header);
    assert!(header.contains(&format!("'{descr}', 'fortran_order': False, 'shape': ({shape})")), "{header}");
    assert_eq!(rest, data);
}

#[test]
fn every_order_and_version_gives_the_same_product() {
    let folder = Folder::new();
    folder.write("b.npy", npy(1, "<f2", false, "3, 2", &halves(&[1, 0, 0, 1, 2, -1])));
    let big_endian = |bytes: Vec<u8>| bytes.chunks(2).flat_map(|pair| [pair[1], pair[0]]).collect::<Vec<_>>();
    for a in [
        npy(1, "<f2", false, "2, 3", &halves(&[1, 2, 3, 4, 5, 6])),
        npy(2, "<f2", true, "2, 3", &halves(&[1, 4, 2, 5, 3, 6])),
        npy(3, ">f2", false, "2, 3", &big_endian(halves(&[1, 2, 3, 4, 5, 6]))),
    ] {
        folder.write("a.npy", a);
        folder.succeeds("matmul a.npy b.npy -o c.npy");
        assert_result(&folder, "<f2", "2, 2, ", &halves(&[7, -1, 16, -1]));
    }
}

#[test]
fn batches_broadcast_and_vectors_lose_their_axis() {
    let folder = Folder::new();
    folder.write("a.npy", npy(1, "<f2", true, "2, 1, 1, 2", &halves(&[1, 3, 2, 4])));
    folder.write("b.npy", npy(1, "<f2", false, "3, 2, 1", &halves(&[1, 0, 0, 1, 10, 1])));
    folder.succeeds("matmul a.npy b.npy -o c.npy");
    assert_result(&folder, "<f2", "2, 3, 1, 1, ", &halves(&[1, 2, 12, 3, 4, 34]));

    folder.write("v.npy", npy(1, "|i1", false, "2,", &[100, 100]));
    folder.succeeds("matmul v.npy v.npy -o c.npy");
    assert_result(&folder, "<i4", "", &20000i32.to_le_bytes());

    folder.write("a.npy", npy(1, "<f2", false, "2, 1, 1, 0", &[]));
    folder.write("b.npy", npy(1, "<f2", false, "2, 0, 1", &[]));
    folder.succeeds("matmul a.npy b.npy -o c.npy");
    assert_result(&folder, "<f2", "2, 2, 1, 1, ", &[0; 8]);
}

#[test]
fn a_linear_layer_runs_from_safetensors() {
    let folder = Folder::new();
    let brain = |values: &[i8]| values.iter().flat_map(|&value| bf16::from(value).to_le_bytes()).collect::<Vec<_>>();
    let (weight, bias, x) = (brain(&[1, 2, -3, -4]), brain(&[5, 5]), brain(&[10, 1]));
    folder.write(
        "m.safetensors",
        safetensors(&[("fc:0.weight", "BF16", &[2, 2], &weight), ("bias", "BF16", &[2], &bias)]),
    );
    folder.write("x.safetensors", safetensors(&[("x", "BF16", &[1, 2], &x)]));
    let layer =
        "matmul x.safetensors m.safetensors:fc:0.weight --transpose-b --bias m.safetensors:bias --activation relu";
    folder.succeeds(&format!("{layer} -o y.safetensors:out"));
    let y = folder.read("y.safetensors");
    assert!(
        y.ends_with(&brain(&[17, 0])) && String::from_utf8_lossy(&y).contains(r#""out":{"dtype":"BF16","shape":[1,2]"#)
    );
    folder.succeeds(&format!("{layer} -o c.npy"));
    assert_result(&folder, "<f4", "1, 2, ", bytemuck::cast_slice(&[17f32, 0.0]));
    folder.fails(&format!("{layer} -o m.safetensors:y"), 2, "holds 2 tensors");
    folder.fails(&format!("{layer} -o x.safetensors:y"), 2, "holds the tensor \"x\"");
    folder.fails(&format!("{layer} -o z.safetensors:__metadata__"), 2, "reserves");
}

#[test]
fn scales_and_another_c_go_into_a_result_of_8_bits() {
    let folder = Folder::new();
    folder.write("a.npy", npy(1, "<f2", false, "2, 2", &halves(&[1, 2, 3, 4])));
    for (name, shape, values) in [("rows", "2, 1", &[1f32, -10.0][..]), ("old", "2,", &[1.0, 2.0]), ("s", "", &[4.0])] {
        folder.write(name, npy(1, "<f4", false, shape, bytemuck::cast_slice(values)));
    }
    let flags = "--scale-a rows --c-in old --beta 3 --scale-c s --out-dtype e4m3 --amax --batch-invariant";
    assert!(folder.succeeds(&format!("matmul a.npy a.npy -o c.npy {flags}")).contains("amax: 214\n"));
    assert_result(&folder, "<f4", "2, 2, ", bytemuck::cast_slice(&[40f32, 64.0, -448.0, -448.0]));
    folder.write("bytes", npy(1, "<f1", false, "2,", &[0; 2]));
    for flag in ["bias", "c-in"] {
        folder.fails(&format!("matmul a.npy a.npy -o c.npy --out-dtype e5m2 --{flag} bytes"), 2, "not e5m2");
    }
}

#[test]
fn doubles_stay_doubles() {
    let folder = Folder::new();
    folder.write("a.npy", npy(1, "<f8", false, "1, 1", &(1.0f64 / 3.0).to_le_bytes()));
    folder.succeeds("matmul a.npy a.npy -o c.npy --alpha 0.1");
    assert_result(&folder, "<f8", "1, 1, ", &((1.0f64 / 3.0).powi(2) * 0.1).to_le_bytes());
}

#[test]
fn nameless_bytes_take_the_type_that_is_given() {
    let folder = Folder::new();
    folder.write("a.npy", npy(1, "<V1", false, "1, 1", &[E4m3::from_f32(3.0).to_bits()]));
    folder.fails("matmul a.npy a.npy -o c.npy", 2, "--dtype");
    folder.succeeds("matmul a.npy a.npy -o c.npy --dtype e4m3 --out-dtype fp32 --alpha 2");
    assert_result(&folder, "<f4", "1, 1, ", &18f32.to_le_bytes());
}

#[test]
fn a_files_header_outranks_the_flag() {
    let folder = Folder::new();
    let brain = bf16::ONE.to_le_bytes().repeat(4);
    // Each holds ones. 0x38 is 1 as e4m3 and 0.5 as e4m3fnuz or e5m2, and 0x3c is 1 as e5m2.
    for (name, descr, shape, data) in [
        ("f16", "<f2", "2, 2", &halves(&[1; 4])[..]),
        ("bf16", "<V2", "2, 2", &brain),
        ("bias", "<V2", "2,", &brain[..4]),
        ("resaved-bias", "|V2", "2,", &brain[..4]),
        ("e4m3", "<V1", "2, 2", &[0x38; 4]),
        ("e5m2", "<f1", "2, 2", &[0x3c; 4]),
        ("bytes", "|V1", "2, 2", &[0x3c; 4]),
        ("int8", "|i1", "2, 2", &[1; 4]),
    ] {
        folder.write(name, npy(1, descr, false, shape, data));
    }
    for (arguments, value, remark) in [
        ("e4m3 e5m2 --dtype e4m3", 2f32, ""),
        ("e5m2 e5m2", 2.0, ""),
        ("bytes bytes --dtype e5m2", 2.0, ""),
        ("bf16 bf16", 2.0, ""),
        ("e5m2 e5m2 --dtype bf8", 2.0, "does not apply"),
        ("bf16 bf16 --dtype fp16", 2.0, "A is bf16"),
        ("int8 int8 --dtype e4m3", 2.0, "A is int8"),
        ("e4m3 e4m3 --dtype fp8", 0.5, "is taken as e4m3fnuz"),
    ] {
        let ran = folder.run(&format!("matmul {arguments} --out-dtype fp32 -o c.npy --device emu:gfx942"));
        assert!(ran.code == Some(0) && ran.stderr.contains(remark), "{arguments}: {ran:?}");
        assert_eq!(ran.stderr.contains("--dtype"), !remark.is_empty(), "{arguments}: {ran:?}");
        assert_result(&folder, "<f4", "2, 2, ", bytemuck::cast_slice(&[value; 4]));
    }
    for bias in ["bias", "resaved-bias"] {
        folder.succeeds(&format!("matmul bf16 bf16 --bias {bias} -o c.npy"));
        assert_result(&folder, "<f4", "2, 2, ", bytemuck::cast_slice(&[3f32; 4]));
        folder.succeeds(&format!("matmul f16 f16 --bias {bias} -o c.npy"));
        assert_result(&folder, "<f2", "2, 2, ", &halves(&[3; 4]));
    }
    folder.fails("matmul f16 bf16 --dtype fp16 -o c.npy", 2, "A is fp16 and B is bf16");
    folder.fails("matmul e4m3 e5m2 --dtype e5m2 -o c.npy", 2, "e4m3: it is not e5m2");
    folder.fails("matmul e4m3 e4m3 --dtype int8 -o c.npy", 2, "it is not int8");
}

#[test]
fn a_bad_file_is_refused_and_the_old_output_stays() {
    let folder = Folder::new();
    folder.write("b.npy", npy(1, "<f2", false, "2, 2", &[0; 8]));
    folder.write("c.npy", "old");
    let two = safetensors(&[("x", "F16", &[2, 2], &[0; 8]), ("y", "F16", &[2], &[0; 4])]);
    for (content, cause) in [
        (npy(1, "<i8", false, "2, 2", &[0; 32]), "i64 is not supported; convert it"),
        (npy(1, "|u1", false, "2, 2", &[0; 4]), "astype"),
        (npy(1, "|O", false, "2, 2", &[0; 32]), "astype"),
        (npy(1, "<f4", false, "2, 2", &[0; 16]), "A is fp32 and B is fp16"),
        (npy(1, "<f2", false, "2, 3", &[0; 12]), "A has 3 columns and B has 2 rows"),
        (npy(1, "<f2", false, "", &[0; 2]), "scalar"),
        (npy(1, "<f2", false, "2, 2", &[0; 7]), "cut short"),
        (npy(1, "<f2", false, "4000000000000, 2", &[0; 8]), "cut short"),
        (npy(1, "<f2", false, "9000000000000, 9000000000000, 2", &[]), "more than any file"),
        (npy(9, "<f2", false, "2, 2", &[0; 8]), "version 9"),
        (npy(1, "<f2", false, "2, x", &[0; 8]), "damaged"),
        (Vec::new(), "cut short"),
        (b"1.0,2.0\n3.0,4.0\n".into(), "neither"),
        (b"PK\x03\x04 and the rest".into(), "zip"),
        (two.clone(), "name a tensor"),
        (two[..two.len() - 1].into(), "cut short"),
        (safetensors(&[("x", "F16", &[1 << 40, 2], &[0; 8])]), "damaged"),
        (safetensors(&[("x", "I64", &[1], &[0; 8])]), "i64 is not supported; convert it"),
    ] {
        folder.write("a", content);
        folder.fails("matmul a b.npy -o c.npy", 2, cause);
    }
    folder.fails("matmul absent.npy b.npy -o c.npy", 2, "absent.npy");
    folder.fails("matmul b.npy b.npy -o absent/c.npy", 2, "cannot write");
    folder.write("tall.npy", npy(1, "<f2", false, "3000000, 0", &[]));
    folder.fails("matmul tall.npy tall.npy --transpose-b -o c.npy", 1, "does not fit");
    assert_eq!(folder.read("c.npy"), b"old");
    assert_eq!(std::fs::read_dir(&folder.0).unwrap().count(), 4);
}

#[test]
fn no_damaged_header_brings_the_program_down() {
    let folder = Folder::new();
    for whole in [npy(1, "<f2", false, "2, 2", &[0; 8]), safetensors(&[("x", "F16", &[2, 2], &[0; 8])])] {
        for at in (0..whole.len() - 8).step_by(3) {
            let mut damaged = whole.clone();
            damaged[at] = b"9\0\xff(-'"[at / 3 % 6];
            folder.write("a", damaged);
            let ran = folder.run("matmul a a -o c.npy");
            assert!(matches!(ran.code, Some(0 | 2)), "byte {at}: {ran:?}");
        }
    }
}
