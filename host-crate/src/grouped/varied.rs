//! Products that differ in M, N and K.

use wavetile_instances::grouped::{DESCRIBED, Family, Grouped, Launcher, describe_groups, instances};
use wavetile_kernel::gemm::grouped::{Cut, Groups, varied::WORDS};

use super::planner::{MOST_TILES, has_vectors};
use super::problem::MOST_GROUPS;
use super::product::no_choices;
use crate::error::require;
use crate::gemm::{self, Description, planner::dies};
use crate::operator::{Access, Footprint, Matrices, Planned, Requirement, Sequence, Workspace};
use crate::{DType, Device, Element, Kernel, Kernels, Result, Slice, SliceMut, Stream};

/// Independent products `C = A B`, each with its own sizes and strides.
///
/// Those that are too small to fill the GPU share one launch, if they have one 16-bit type, and A and B are aligned with
/// K contiguous. Each of the others is a [GEMM](crate::gemm) of its own.
pub struct Products {
    members: Vec<Member>,
    shared: Option<Shared>,
    workspace_bytes: usize,
}

enum Member {
    Alone(Box<gemm::Plan>),
    /// It has the checks of a launch, and where the product's tiles end among the shared launch's.
    Sharing(Planned<Unlaunched, 3>, u32),
}

struct Shared {
    instance: &'static Grouped,
    kernels: [Kernel; 2],
    table: Footprint,
    tiles: u32,
    dies: u32,
}

struct Unlaunched;

impl Sequence<3> for Unlaunched {
    fn workspace(&self) -> Workspace {
        Workspace::default()
    }

    unsafe fn launch(&self, _: &Stream, _: [u64; 3], _: u64) -> Result<()> {
        Ok(())
    }
}

fn requirements(problem: &Description) -> [Requirement; 3] {
    let Description { m, n, k, a, b, c, a_type, b_type, c_type, .. } = *problem;
    let footprint = |dtype, strides, rows, cols| Footprint { dtype, strides, sizes: [1, rows, cols] };
    [
        Requirement::new("A", Access::Read, footprint(a_type, a, m, k)).in_vectors(problem.unaligned_a),
        Requirement::new("B", Access::Read, footprint(b_type, b, k, n)).in_vectors(problem.unaligned_b),
        Requirement::new("C", Access::Overwrite, footprint(c_type, c, m, n)),
    ]
}

/// A, B's transpose and C, as the table has them.
fn matrices<'a>(operands: impl IntoIterator<Item = &'a Requirement>, at: [u64; 3]) -> [Matrices; 3] {
    let mut operands = operands.into_iter().zip(at).map(|(operand, address)| operand.footprint.at(address));
    let [a, b, c] = std::array::from_fn(|_| operands.next().expect("a product has three operands"));
    [a, b.transposed(), c]
}

/// The tiles of `problem`, if it may share a launch of `instance`.
fn tiles(problem: &Description, instance: &Grouped) -> Option<u64> {
    let ([a, b, c], [m, n, _]) = (matrices(&requirements(problem), [0; 3]), instance.tiling.tile);
    let fits = [a, b, c].iter().all(|it| it.dtype == instance.dtype)
        && [a, b].iter().all(|it| has_vectors(it, true))
        && !(problem.unaligned_a
            || problem.unaligned_b
            || problem.is_empty()
            || problem.batch_invariant
            || problem.split_k.is_some_and(|it| it > 1))
        && c.geometry.row_stride.max(c.geometry.col_stride) <= u32::MAX.into();
    fits.then(|| u64::from(c.geometry.rows.div_ceil(m)) * u64::from(c.geometry.cols.div_ceil(n)))
}

impl Products {
    /// Checks the problems, and chooses and loads their kernels. None has a batch, or anything but A, B and C.
    pub fn new(device: &Device, problems: &[gemm::Problem]) -> Result<Products> {
        require!(problems.len() <= MOST_GROUPS, "there are at most {MOST_GROUPS} products, not {}", problems.len());
        let described = problems.iter().map(gemm::Problem::describe).collect::<Result<Vec<_>>>()?;
        for (number, it) in described.iter().enumerate() {
            let extras = [it.bias.is_some(), it.scale_a.is_some(), it.scale_b.is_some(), it.scale_c.is_some(), it.amax];
            let is_bare =
                it.factors == [1.0, 0.0] && it.activation == gemm::Activation::None && !extras.contains(&true);
            require!(
                it.batch == 1 && is_bare && !it.prepared_b,
                "product {number} has a batch, or more than A, B and C"
            );
        }
        let (target, compute_units, prebuilt) =
            (device.info().target, device.info().compute_units, Kernels::prebuilt());
        let small = |it: &Description, instance: &Grouped| {
            tiles(it, instance)
                .filter(|&tiles| tiles < (2 * u64::from(compute_units)).min(MOST_TILES / problems.len() as u64))
        };
        let instance = instances(target)
            .filter(|it| it.family == Family::Varied && prebuilt.contains(target, it.name))
            .find(|instance| described.iter().filter_map(|it| small(it, instance)).count() > 1);

        let (mut members, mut all_tiles, mut sharing) = (Vec::new(), 0, 0);
        for (problem, description) in problems.iter().zip(&described) {
            members.push(match instance.and_then(|instance| small(description, instance)) {
                Some(tiles) => {
                    (all_tiles, sharing) = (all_tiles + tiles as u32, sharing + 1);
                    Member::Sharing(Planned::new(device, requirements(description), Some(Unlaunched)), all_tiles)
                }
                None => Member::Alone(Box::new(gemm::Plan::new(device, problem)?)),
            });
        }
        let table = Footprint::of_rows(DType::U32, [sharing, WORDS], WORDS);
        let shared = instance.map(|instance| -> Result<Shared> {
            let kernels = [prebuilt.load(device, "describe_groups")?, prebuilt.load(device, instance.name)?];
            Ok(Shared { instance, kernels, table, tiles: all_tiles, dies: dies(target, compute_units) })
        });
        let own = |member: &Member| if let Member::Alone(plan) = member { plan.workspace_bytes() } else { 0 };
        let workspace_bytes = members.iter().map(own).fold(table.bytes(), usize::max);
        Ok(Products { members, shared: shared.transpose()?, workspace_bytes })
    }

    /// The scratch memory that a launch needs. Launches that may run at once each need their own.
    pub fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }

    /// The symbol of each product's kernel.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.members.iter().map(|member| match (member, &self.shared) {
            (Member::Alone(plan), _) => plan.kernel_name(),
            (_, shared) => shared.as_ref().map_or("none", |it| it.instance.name),
        })
    }

    /// Queues the products, each of its A, B and C. A buffer that is too short, of another type or on another device is
    /// an error, and nothing runs.
    pub fn launch<A: Element, B: Element, C: Element>(
        &self,
        stream: &Stream,
        operands: &mut [(Slice<'_, A>, Slice<'_, B>, SliceMut<'_, C>)],
        workspace: SliceMut<'_, u8>,
    ) -> Result<()> {
        require!(workspace.len() >= self.workspace_bytes, "the workspace needs {} bytes", self.workspace_bytes);
        stream.require_device("the workspace", workspace.as_slice().device())?;
        let mut addresses = Vec::new();
        for (number, (a, b, c)) in operands.iter().enumerate() {
            let buffers = [(a.bytes(), A::DTYPE), (b.bytes(), B::DTYPE), (c.as_slice().bytes(), C::DTYPE)];
            if let Some(member) = self.members.get(number) {
                let checks = Planned::new(stream.device(), member.requirements(), Some(Unlaunched));
                // SAFETY: it launches nothing.
                unsafe { checks.launch_typed(stream, buffers.map(Some), None) }?;
            }
            addresses.push(buffers.map(|it| it.0.address()));
        }
        // SAFETY: the buffers are long enough, and what is written was lent mutably.
        unsafe { self.launch_raw(stream, &addresses, workspace.as_slice().address()) }
    }

    /// Queues them on the bare addresses of each A, B and C.
    ///
    /// # Safety
    /// Every element of every operand, and the workspace, is memory of this device until the work has finished.
    pub unsafe fn launch_raw(&self, stream: &Stream, addresses: &[[u64; 3]], workspace: u64) -> Result<()> {
        let count = self.members.len();
        require!(addresses.len() == count, "there are {count} products, and operands for {}", addresses.len());
        let is_usable = self.workspace_bytes == 0 || workspace != 0 && workspace.is_multiple_of(16);
        require!(is_usable, "the workspace at {workspace:#x} is null, or not aligned to 16 bytes");
        let mut rows = Vec::new();
        for (member, &at) in self.members.iter().zip(addresses) {
            let Member::Sharing(checks, end) = member else { continue };
            // SAFETY: it launches nothing.
            unsafe { checks.launch_raw(stream, at, 0) }?;
            let ([a, b, c], mut row) = (matrices(checks.operands(), at), [0; WORDS]);
            row[..4].copy_from_slice(&[*end, c.geometry.rows, c.geometry.cols, a.geometry.cols]);
            for (words, Matrices { address, geometry, .. }) in row[4..].chunks_mut(4).zip([a, b, c]) {
                words.copy_from_slice(
                    &[address, address >> 32, geometry.row_stride, geometry.col_stride].map(|it| it as u32),
                );
            }
            rows.push(row);
        }
        // SAFETY: the caller's contract. One product has finished with the workspace before the next starts.
        unsafe {
            self.shared.iter().try_for_each(|shared| shared.launch(stream, &rows, workspace))?;
            self.members.iter().zip(addresses).try_for_each(|(member, &[a, b, c])| {
                let Member::Alone(plan) = member else { return Ok(()) };
                plan.launch_raw(stream, &gemm::Addresses { a, b, c, workspace, ..Default::default() })
            })
        }
    }
}

impl Member {
    fn requirements(&self) -> [Requirement; 3] {
        match self {
            Member::Alone(plan) => requirements(plan.description()),
            Member::Sharing(checks, _) => {
                let mut operands = checks.operands();
                std::array::from_fn(|_| *operands.next().expect("a product has three operands"))
            }
        }
    }
}

impl Shared {
    /// # Safety
    /// The `rows` describe device memory, as the workspace is, until the kernels end.
    unsafe fn launch(&self, stream: &Stream, rows: &[[u32; WORDS]], workspace: u64) -> Result<()> {
        let Launcher::Table(launcher) = self.instance.launcher else { unreachable!("its family takes a table") };
        let table = self.table.at(workspace);
        // SAFETY: the caller's contract.
        unsafe {
            for (first, rows) in (0..).step_by(DESCRIBED).zip(rows.chunks(DESCRIBED)) {
                let words = std::array::from_fn(|row| rows.get(row).copied().unwrap_or_default());
                let part = table.view_mut().part([first, 0], [DESCRIBED as u32, WORDS as u32]);
                stream.launch(&self.kernels[0], 1, describe_groups(words, part))?;
            }
            let ends = table.view().transposed().part([0, 0], [1, u32::MAX]);
            let groups = Groups::new(
                Cut::Rows,
                (ends, no_choices(), rows.len() as u32),
                ([1; 3], [self.tiles, 1, 1]),
                self.dies,
            );
            stream.launch(&self.kernels[1], self.tiles, launcher(table.view(), groups))
        }
    }
}

impl std::fmt::Debug for Products {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Products").field("kernels", &self.kernel_names().collect::<Vec<_>>()).finish_non_exhaustive()
    }
}
