//! Problems that take several launches. A real one has over 2^21 tiles, so these lower that limit.

use super::Launches;
use super::piece::Piece;
use crate::gemm::planner::{self, MAX_ITEMS, instances};
use crate::gemm::problem::{Bias, Layout, Problem, Scale};
use crate::gemm::reference::{Checker, Judge};
use crate::harness::Inputs;
use crate::operator::{Planned, Strides};
use crate::{Device, f16};

#[test]
fn pieces_cover_c_and_each_fits_one_launch() {
    let huge = i32::MAX as usize;
    for [batch, m, n] in [[3, 100, 70], [1 << 33, 1, 1], [2, huge, 3], [1, 70, huge], [5, 70_000, 70_000]] {
        let problem = Problem::<f32>::new(m, n, 1).batch(batch).describe().unwrap();
        let first = Piece::first(&problem, [64, 32, 16], MAX_ITEMS);
        let pieces: Vec<_> = std::iter::successors(Some(first), |piece| piece.next(&problem, &first)).collect();
        for Piece { start, size } in &pieces {
            assert!(size[0] * size[1].div_ceil(64) * size[2].div_ceil(32) <= MAX_ITEMS as usize);
            assert!(start[1] % 64 == 0 && start[2] % 32 == 0);
            assert!((0..3).all(|axis| start[axis] + size[axis] <= [batch, m, n][axis]));
        }
        assert!(pieces.is_sorted_by(|earlier, later| earlier.start < later.start));
        assert_eq!(pieces.iter().map(|piece| piece.size.iter().product::<usize>()).sum::<usize>(), batch * m * n);
    }
}

#[test]
fn later_pieces_find_their_share_of_every_operand() {
    let (device, [m, n]) = (Device::from_env().unwrap(), [150, 136]);
    // An odd K has the aligned instances pack both A and B.
    let packed = Problem::<f16>::new(m, n, 37).batch(3).b(Layout::COLUMN_MAJOR).split_k(1).beta(2.0);
    let fused = (packed.bias(Bias::Strided(Strides::row_major(m, n))))
        .scale_a(Scale::PER_CHANNEL.batch_stride(m))
        .scale_b(Scale::PER_CHANNEL.batch_stride(n));
    let with_64_columns = |it: &&planner::Instance| it.tile()[0] <= 64 && it.tile()[1] == 64;
    let mut packs = 0;
    let in_parts = Problem::<f16>::new(m, n, 200).batch(3).beta(2.0).split_k(2).batch_invariant(true);
    for problem in [
        in_parts,
        fused,
        fused.c(Layout::COLUMN_MAJOR),
        packed.bias(Bias::PerRow).b(Layout::COLUMN_MAJOR.batch_stride(0)),
    ] {
        let (problem, stated) = (problem.untyped(), problem.describe().unwrap());
        let fitting = instances(device.info().target).into_iter().filter(|it| it.supports(&problem).is_ok());
        let is_planned = |&it: &_| planner::decide(device.info(), &stated.canonical().0, Some(it)).is_ok();
        let fitting: Vec<_> = fitting.filter(with_64_columns).filter(is_planned).collect();
        // Pieces of part of a row of tiles, of part of a matrix, and of whole matrices.
        for (&instance, most_tiles) in
            [fitting[0], fitting[fitting.len() - 1]].iter().flat_map(|it| [2, 7, 20].map(|most| (it, most)))
        {
            let choice = planner::decide(device.info(), &stated.canonical().0, Some(instance)).unwrap();
            let launches = Launches::new(&device, &stated, choice, most_tiles).unwrap();
            assert!(launches.first.0.next(&launches.problem, &launches.first.0).is_some());
            packs += choice.copies.iter().flatten().count();
            let planned = Planned::new(&device, stated.requirements(), Some(launches));
            let job = crate::gemm::trial::job(&device, &stated, Inputs::Unit, planned.workspace_bytes(), 1).unwrap();
            job.launch(&planned, 0).unwrap();
            let judge = Judge::new(&device, problem, Inputs::Unit, Checker::Cpu).unwrap();
            assert_eq!(job.verify(&judge, 0, None).unwrap().fault(), None, "{} by {most_tiles}", instance.name());
        }
    }
    assert!(packs > 0);
}
