//! Timing graphs that take turns.

use crate::{Graph, Result, Stream};

/// Long enough to hide the start of a graph, and the resolution of events.
const GRAPH_SECONDS: f64 = 2e-3;
const WARMUP_ROUNDS: usize = 2;

/// A graph of several launches of one thing.
pub(crate) struct Replay {
    pub graph: Graph,
    pub launches: usize,
}

impl Replay {
    /// How many launches of that many seconds make a graph long enough.
    pub fn launches_for(seconds: f64) -> usize {
        ((GRAPH_SECONDS / seconds) as usize).clamp(1, 256)
    }

    pub fn capture(stream: &Stream, launches: usize, launch: impl Fn(usize) -> Result<()>) -> Result<Replay> {
        Ok(Replay { graph: stream.capture(|_| (0..launches).try_for_each(launch))?, launches })
    }
}

/// Each graph's median seconds for a launch. They take turns, in an order that reverses each round, so that neither a
/// warming card nor a predecessor favours one. Nothing waits until the end, so the GPU never idles for the host.
///
/// `before` runs ahead of each turn, off the clock.
pub(crate) fn in_turn(stream: &Stream, replays: &[&Replay], rounds: usize, before: Option<&Graph>) -> Result<Vec<f64>> {
    let (mut turns, mut marks) = (Vec::new(), vec![stream.record()?]);
    for round in 0..WARMUP_ROUNDS + rounds {
        for turn in 0..replays.len() {
            let who = if round % 2 == 0 { turn } else { replays.len() - 1 - turn };
            if let Some(graph) = before {
                stream.replay(graph)?;
                marks.push(stream.record()?);
            }
            stream.replay(&replays[who].graph)?;
            turns.push((who, marks.len()));
            marks.push(stream.record()?);
        }
    }
    let mut samples = vec![Vec::new(); replays.len()];
    for (who, end) in turns.into_iter().skip(WARMUP_ROUNDS * replays.len()) {
        samples[who].push(marks[end].elapsed_since(&marks[end - 1])?.as_secs_f64() / replays[who].launches as f64);
    }
    Ok(samples.into_iter().map(median).collect())
}

pub(crate) fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    (samples[(samples.len() - 1) / 2] + samples[samples.len() / 2]) / 2.0
}
