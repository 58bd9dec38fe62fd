//! What someone meets on a machine whose GPU or driver is not in order, or whose ROCm is in an unusual place.

use wavetile::Device;

use crate::support::assert_refused;
use crate::support::child::in_child;
use crate::support::machine::{Hip, Machine};

const USUAL: &str = "opt/rocm/lib/libamdhip64.so.7";
const BROKEN: [(Hip, &[&str]); 5] = [
    (Hip::TooOld, &["is too old: it lacks hip", "Install ROCm 6 or 7"]),
    (Hip::LacksALibrary, &["does not load", "libhsa-runtime64.so.1", "LD_LIBRARY_PATH"]),
    (Hip::LacksASymbol, &["does not load", "hsa_new"]),
    (Hip::CutShort, &["does not load", "Install ROCm 6 or 7"]),
    (Hip::FailsToStart, &["does not start: hipInit failed with error 101", "AMD_LOG_LEVEL"]),
];
const PRODUCT: &str = "batched-gemm -m=8 -n=8 -k=8 --batch=1";

/// A product still runs, on the emulator. Each way of asking gives the cause, and none says that there is no GPU.
#[track_caller]
fn assert_fault(machine: &Machine, vendor: &str, cause: &[&str]) {
    machine.run(PRODUCT).has(cause).has(&["warning: this runs on the emulator", "status: 0"]).lacks(&["no GPU was"]);
    machine.run("doctor").has(cause).has(&[&format!("MISSING  {vendor} GPU"), "status: 1"]);
    machine.run("devices").has(cause);
    machine.run("devices --json").has(cause);
    let kind = if vendor == "AMD" { "hip" } else { "cuda" };
    for id in [kind, &format!("{kind}:7")] {
        machine.run(&format!("{PRODUCT} --device={id}")).has(cause).has(&["cannot open", "status: 1"]);
    }
}

#[track_caller]
fn assert_uses(machine: Machine, library: &str) {
    machine.run("doctor").has(&["ok       AMD GPU     hip:0", &format!("ok       HIP         /{library}\n")]);
}

#[test]
fn a_machine_without_a_gpu_has_no_fault() {
    let with_hip = || Machine::new().install(USUAL, Hip::Works).hip_finds("");
    for machine in [Machine::new(), with_hip(), with_hip().driver_lists(&[]).set("HIP_VISIBLE_DEVICES", "0")] {
        machine.run(PRODUCT).has(&["note: no GPU was found", "status: 0"]).lacks(&["warning"]);
        machine.run("doctor").has(&["ok       AMD GPU     none", "ok       NVIDIA GPU  none"]);
    }
}

#[test]
fn a_broken_hip_is_named_even_where_linux_shows_no_gpu() {
    for (hip, cause) in BROKEN {
        assert_fault(&Machine::new().install(USUAL, hip), "AMD", &[cause, &[USUAL]].concat());
    }
}

#[test]
fn a_gpu_that_hip_takes_for_none_is_named_with_the_cause() {
    let blind = || Machine::new().install(USUAL, Hip::Works).hip_finds("");
    let listed = || blind().driver_lists(&[90402]);
    let card = |machine: Machine, file, text| machine.file(&format!("sys/bus/pci/devices/0000:0c:00.0/{file}"), text);
    let machines: [(Machine, &[&str]); 10] = [
        (listed().without("dev/kfd"), &["cannot open /dev/kfd", "--device=/dev/kfd"]),
        (listed().without("dev/kfd").unopenable("dev/kfd"), &["cannot open /dev/kfd", "dmesg"]),
        (listed().without("dev/dri/renderD128"), &["cannot open /dev/dri/renderD128", "--device=/dev/dri"]),
        (listed().set("HIP_VISIBLE_DEVICES", "3"), &["a gfx942", "HIP_VISIBLE_DEVICES=\"3\""]),
        (blind().driver_lists(&[90500]), &["a gfx950", USUAL, "too old for that chip"]),
        (Machine::new().driver_lists(&[90010]), &["a gfx90a", "found no libamdhip64.so.7", "Install ROCm"]),
        (Machine::new().file("dev/kfd", ""), &["found no libamdhip64.so.7"]),
        (blind().driver_lists(&[]).unopenable("sys/class/kfd/kfd/topology/nodes/1/properties"), &["may not see"]),
        (card(card(blind(), "vendor", "0x1002\n"), "class", "0x120000\n"), &["0000:0c:00.0", "modprobe amdgpu"]),
        // HIP finds only the integrated GPU.
        (
            blind().hip_finds("gfx1036").driver_lists(&[100306, 90008]).without("dev/dri/renderD129"),
            &["cannot open /dev/dri/renderD129", "gfx1036"],
        ),
    ];
    for (machine, cause) in machines {
        assert_fault(&machine, "AMD", cause);
    }
}

#[test]
fn the_same_holds_for_nvidia() {
    assert_fault(&Machine::new().file("dev/nvidiactl", ""), "NVIDIA", &["found no libcuda.so.1", "ubuntu-drivers"]);
    let old = Machine::new().install("lib/libcuda.so.1", Hip::TooOld).point("LD_LIBRARY_PATH", "lib");
    assert_fault(&old, "NVIDIA", &["/lib/libcuda.so.1 is too old: it lacks cuInit"]);
}

#[test]
fn an_unsupported_gpu_is_named_and_needs_no_rocm() {
    let laptop = || Machine::new().driver_lists(&[100306]);
    for machine in [laptop(), laptop().install(USUAL, Hip::Works).hip_finds("gfx1036")] {
        machine.run(PRODUCT).has(&["is a gfx1036", "status: 0"]).lacks(&["no GPU was", "Install"]);
        machine.run("doctor").has(&["ok       AMD GPU     none that is supported", "is a gfx1036"]);
    }
}

#[test]
fn a_radeon_is_told_which_rocm_it_needs() {
    let card = || Machine::new().driver_lists(&[120001]);
    card().run("doctor").has(&["Linux lists a gfx1201", "A gfx1201 needs ROCm 6.4", "status: 1"]);
    let ready = card().install(USUAL, Hip::Works).hip_finds("gfx1201");
    ready.run("doctor").has(&["ok       AMD GPU     hip:0 (Fake Instinct 0, gfx1201", "A gfx1201 needs ROCm 6.4"]);

    // What the real 6.3.3 gives.
    let old = |machine: Machine| machine.install(USUAL, Hip::Works).set("FAKE_HIP_VERSION", "60342134");
    let (radeon, cause) = (old(card().hip_finds("gfx1201")), ["HIP 6.3 is too old. A gfx1201 needs ROCm 6.4"]);
    radeon.run("doctor").has(&cause).has(&["status: 1"]);
    radeon.run(PRODUCT).has(&cause).has(&["warning: this runs on the emulator"]);
    assert_uses(old(Machine::new()), USUAL);
}

#[test]
fn doctor_lists_every_gpu() {
    let machine = Machine::new().install(USUAL, Hip::Works).hip_finds("gfx1036,gfx942,gfx90a");
    machine.run("doctor").has(&["ok       AMD GPU     hip:1", "hip:2 (", "hip:0 (Fake Instinct 0) is a gfx1036"]);
}

#[test]
fn rocm_from_pip_is_found() {
    let places = [
        ("VIRTUAL_ENV", "my env", "my env/lib/python3.12/site-packages/_rocm_sdk_core"),
        ("CONDA_PREFIX", "env", "env/lib64/python3.13t/site-packages/_rocm_sdk_core_7_9"),
        ("PATH", "bin:usr/local/bin", "usr/local/lib/python3.10/dist-packages/_rocm_sdk_core"),
        ("PYTHONPATH", "none:target", "target/_rocm_sdk_core"),
        ("HOME", "me", "me/.local/lib/python3.11/site-packages/_rocm_sdk_core"),
    ];
    for (variable, value, package) in places {
        let library = format!("{package}/lib/libamdhip64.so.7");
        assert_uses(
            Machine::new().install(USUAL, Hip::Works).install(&library, Hip::Works).point(variable, value),
            &library,
        );
    }
}

#[test]
fn hipblaslt_is_looked_for_beside_the_hip_from_pip() {
    let library = "packages/_rocm_sdk_libraries_gfx94X_dcgpu/lib/libhipblaslt.so.1";
    for (variable, value) in [("PYTHONPATH", "packages"), ("ROCM_PATH", "packages/_rocm_sdk_core")] {
        let machine = Machine::new().install("packages/_rocm_sdk_core/lib/libamdhip64.so.7", Hip::Works);
        let machine = machine.install(library, Hip::TooOld).point(variable, value).file("shapes.csv", "m,n,k\n8,8,8\n");
        machine
            .run("bench --shapes shapes.csv --baseline")
            .has(&[&format!("{library} is too old: it lacks hipblasLt")]);
    }
}

#[test]
fn rocm_path_comes_first_and_then_the_newest() {
    let (named, on_path) = ("rocm/lib/libamdhip64.so", "lib/libamdhip64.so.6");
    let machine = || Machine::new().install(on_path, Hip::Works).point("LD_LIBRARY_PATH", "lib");
    assert_uses(machine(), on_path);
    assert_uses(machine().install(USUAL, Hip::Works), USUAL);
    assert_uses(machine().install(USUAL, Hip::Works).install(named, Hip::Works).point("ROCM_PATH", "rocm"), named);
    let [older, newer] = ["7.9.0", "7.10.0"].map(|version| format!("opt/rocm-{version}/lib/libamdhip64.so.7"));
    assert_uses(machine().install(&older, Hip::Works).install(&newer, Hip::Works), &newer);
}

#[test]
fn an_unusable_hip_is_passed_over() {
    let (first, second) = ("a/lib/libamdhip64.so.7", "b/libamdhip64.so.7");
    for (hip, cause) in BROKEN {
        for rocm_path in ["a", "none"] {
            let machine = Machine::new().install(first, hip).install(second, Hip::Works);
            let machine = machine.point("ROCM_PATH", rocm_path).point("LD_LIBRARY_PATH", "a/lib:b");
            machine.run("doctor").has(&[&format!("passed over: /{first}"), cause[0]]);
            assert_uses(machine, second);
        }
    }
}

#[test]
fn a_search_that_failed_is_made_again() {
    let machine = Machine::new().install("wheel/libamdhip64.so", Hip::Works).point("WHEEL", "wheel/libamdhip64.so");
    in_child(
        || machine.child(),
        || {
            assert_refused(Device::open("hip"), "found no libamdhip64");
            // SAFETY: the fake HIP has no initialisers.
            let _held = unsafe { libloading::Library::new(std::env::var_os("WHEEL").unwrap()) }.unwrap();
            assert_eq!(Device::from_env().unwrap().info().id, "hip:0");
        },
    );
}

#[test]
fn the_fallback_is_a_chip_that_was_built() {
    for machine in [Machine::new(), Machine::new().driver_lists(&[90500])] {
        machine.run(PRODUCT).has(&["status: 0"]);
        machine.run(&format!("{PRODUCT} --device=emu")).has(&["status: 0"]);
    }
}
