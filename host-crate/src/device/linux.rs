//! What Linux knows of the GPUs. HIP reports a GPU that it may not open as no GPU, and only this tells the two apart.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use wavetile_kernel::chip::Model;

/// A folder that stands for the machine in tests: for `/dev`, `/sys`, `/opt` and the loader's own folders.
pub(super) fn test_root() -> Option<PathBuf> {
    std::env::var_os("WAVETILE_TEST_ROOT").map(PathBuf::from)
}

pub(super) fn path(absolute: &str) -> PathBuf {
    test_root().map_or(absolute.into(), |root| root.join(&absolute[1..]))
}

/// One vendor's GPUs.
#[derive(Default)]
pub(super) struct Hardware {
    /// The chips whose names can be read, supported or not.
    pub chips: Vec<String>,
    /// Whether there is a GPU besides.
    pub has_unnamed: bool,
    /// What keeps this process from all that may be supported, each with its remedy.
    pub obstacles: Vec<String>,
}

impl Hardware {
    pub fn supported(&self) -> impl Iterator<Item = Model> {
        self.chips.iter().filter_map(|chip| Model::from_name(chip))
    }
}

/// A GPU in the topology of AMD's driver.
struct Node {
    /// Old kernels do not say.
    chip: Option<String>,
    render_minor: Option<u32>,
}

impl Node {
    /// `None` for a CPU.
    fn parse(properties: &str) -> Option<Node> {
        let number = |key: &str| {
            let value = properties.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
            value?.trim().parse::<u32>().ok().filter(|&number| number != 0)
        };
        let name = |version: u32| format!("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100);
        let chip = number("gfx_target_version").map(name);
        (chip.is_some() || number("simd_count").is_some())
            .then(|| Node { chip, render_minor: number("drm_render_minor") })
    }
}

pub(super) fn amd() -> Hardware {
    const PASS: &str = "Start the container with --device=/dev/kfd --device=/dev/dri";
    let (kfd, topology) = (path("/dev/kfd"), entries("/sys/class/kfd/kfd/topology/nodes"));
    let properties: Vec<_> = topology.iter().map(|node| fs::read_to_string(node.join("properties"))).collect();
    let nodes: Vec<_> = properties.iter().flatten().filter_map(|text| Node::parse(text)).collect();
    let chips = nodes.iter().filter_map(|node| node.chip.clone()).collect();
    let may_serve = |node: &&Node| node.chip.as_deref().is_none_or(|chip| Model::from_name(chip).is_some());
    let wanted: Vec<_> = nodes.iter().filter(may_serve).collect();

    let mut obstacles = Vec::new();
    if !wanted.is_empty() {
        let render = |node: &&Node| obstacle(&path(&format!("/dev/dri/renderD{}", node.render_minor?)), PASS);
        // One GPU is enough: a container is often given only some.
        let all_barred: Option<Vec<_>> = wanted.iter().map(render).collect();
        obstacles.extend(obstacle(&kfd, PASS).into_iter().chain(all_barred.into_iter().flatten().take(1)));
    } else if let Some(why) = properties.iter().find_map(|text| text.as_ref().err()) {
        // The driver hides the properties of a GPU that the process's device cgroup does not allow.
        obstacles.push(format!(
            "the amdgpu driver lists a GPU that this process may not see: {why}. {PASS}, or ask the job's scheduler \
             for a GPU"
        ));
    } else if topology.is_empty() && kfd.exists() {
        // A sandbox may pass the device and not the topology.
        return Hardware { chips, has_unnamed: true, obstacles: obstacle(&kfd, PASS).into_iter().collect() };
    } else if let Some(address) = amd_accelerator().filter(|_| nodes.is_empty()) {
        obstacles.push(format!(
            "the amdgpu driver has not started the AMD GPU at PCI address {address}. Run `sudo modprobe amdgpu`, and \
             see `sudo dmesg` if that does not help"
        ));
    }
    let has_unnamed = if wanted.is_empty() { !obstacles.is_empty() } else { wanted.iter().any(|it| it.chip.is_none()) };
    Hardware { chips, has_unnamed, obstacles }
}

/// The address of an AMD GPU without a display, which is what Instinct cards are to the PCI bus.
fn amd_accelerator() -> Option<String> {
    const AMD: &str = "0x1002";
    const CLASSES: [&str; 2] = ["0x0380", "0x1200"];
    let starts =
        |device: &Path, file, start| fs::read_to_string(device.join(file)).is_ok_and(|it| it.starts_with(start));
    let is_one =
        |device: &PathBuf| starts(device, "vendor", AMD) && CLASSES.iter().any(|class| starts(device, "class", class));
    Some(entries("/sys/bus/pci/devices").into_iter().find(is_one)?.file_name()?.to_string_lossy().into_owned())
}

pub(super) fn nvidia() -> Hardware {
    let control = path("/dev/nvidiactl");
    if !control.exists() && entries("/proc/driver/nvidia/gpus").is_empty() {
        return Hardware::default();
    }
    let obstacles = obstacle(&control, "Start the container with --gpus all").into_iter().collect();
    Hardware { chips: Vec::new(), has_unnamed: true, obstacles }
}

fn entries(folder: &str) -> Vec<PathBuf> {
    let mut entries: Vec<_> = path(folder).read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect();
    entries.sort();
    entries
}

/// Why a device file cannot be opened as the drivers' libraries open it. `pass` says how a container gets it.
fn obstacle(device: &Path, pass: &str) -> Option<String> {
    let why = File::options().read(true).write(true).open(device).err()?;
    Some(format!("cannot open {}: {why}. {}", device.display(), remedy(&why, pass)))
}

fn remedy<'a>(why: &io::Error, pass: &'a str) -> &'a str {
    const EACCES: i32 = 13;
    match why.kind() {
        _ if why.raw_os_error() == Some(EACCES) => {
            "Run `sudo usermod -aG render,video $USER` and log in again, or give a container the file's group with \
             --group-add"
        }
        // The second is a device cgroup's answer.
        ErrorKind::NotFound | ErrorKind::PermissionDenied => pass,
        _ => "See `sudo dmesg` for the driver's reason",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tests of whole programs cannot show this, since root may open any file.
    #[test]
    fn a_files_mode_and_a_cgroup_have_different_remedies() {
        let [cgroup, mode] = [1, 13].map(|code| remedy(&io::Error::from_raw_os_error(code), "pass it"));
        assert_eq!(cgroup, "pass it");
        assert!(mode.contains("usermod -aG render,video"), "{mode}");
    }
}
