//! What a barrier orders in global memory when a workgroup's waves are on a pair of RDNA's compute units.
//!
//! Each unit has a cache of its own, and a barrier waits for no access. So one orders two waves' accesses only if the
//! first was awaited before it. To read what was written, the second wave must then invalidate its cache.

use super::waits::{Queue, Waits};
use std::collections::VecDeque;

/// The step that two accesses lack, though a barrier lies between them.
#[derive(Clone, Copy)]
pub(super) enum Lack {
    Wait(Queue),
    Invalidation,
}

const QUEUES: [Queue; 2] = [Queue::Vector, Queue::Stores];

/// For each of [`QUEUES`], a time by the workgroup's clock, before which all of a wave's accesses have finished.
type Finished = [u32; 2];

#[derive(Clone, Default)]
struct Member {
    /// The number in its queue and the time of each access that may be in flight.
    flights: [VecDeque<(u64, u32)>; 2],
    /// When it last told the others to go on, and when they last did.
    at_arrival: Finished,
    at_barrier: Finished,
    /// Every wave's `at_barrier` when this one last invalidated its cache.
    seen: Vec<Finished>,
}

pub(super) struct Pair(Vec<Member>);

impl Pair {
    pub fn new(waves: usize) -> Pair {
        Pair(vec![Member { seen: vec![[0; 2]; waves], ..Member::default() }; waves])
    }

    /// No other access of the workgroup may have this `time`.
    pub fn issue(&mut self, wave: usize, (queue, number): (Queue, u64), time: u32, waits: &Waits) {
        if let Some(index) = QUEUES.iter().position(|&it| it == queue) {
            let flights = &mut self.0[wave].flights[index];
            while flights.pop_front_if(|(number, _)| waits.has_finished(queue, *number)).is_some() {}
            flights.push_back((number, time));
        }
    }

    /// The wave signals a barrier at `time`.
    pub fn arrive(&mut self, wave: usize, time: u32, waits: &Waits) {
        let Member { flights, at_arrival, .. } = &mut self.0[wave];
        for (index, queue) in QUEUES.into_iter().enumerate() {
            let oldest = flights[index].iter().find(|(number, _)| !waits.has_finished(queue, *number));
            at_arrival[index] = oldest.map_or(time, |&(_, issued)| issued);
        }
    }

    pub fn open_barrier(&mut self) {
        self.0.iter_mut().for_each(|member| member.at_barrier = member.at_arrival);
    }

    pub fn invalidate(&mut self, wave: usize) {
        for other in 0..self.0.len() {
            self.0[wave].seen[other] = self.0[other].at_barrier;
        }
    }

    /// What keeps wave `later` from following the access that wave `earlier` put in `queue` before a barrier.
    pub fn lack(&self, (earlier, queue, time): (usize, Queue, u32), later: usize, reads_cache: bool) -> Option<Lack> {
        let index = QUEUES.iter().position(|&it| it == queue)?;
        if time >= self.0[earlier].at_barrier[index] {
            return Some(Lack::Wait(queue));
        }
        (reads_cache && time >= self.0[later].seen[earlier][index]).then_some(Lack::Invalidation)
    }
}
