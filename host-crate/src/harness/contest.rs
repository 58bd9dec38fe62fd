//! Several ways of running one job, timed against each other and each verified.

use super::timing::{self, Bystander, Launch};
use super::{Job, Judge};
use crate::Result;
use crate::operator::Access;
use crate::tuning::turns::{Replay, in_turn};

/// How one way did.
pub(crate) struct Score {
    pub seconds: f64,
    /// The same when another library's kernel comes before each launch, if that was timed.
    pub apart: Option<f64>,
    /// How many elements were compared, if there was a judge.
    pub checked: Option<u64>,
    pub sampled: bool,
    pub fault: Option<String>,
}

impl Score {
    fn unchecked(seconds: f64) -> Score {
        Score { seconds, apart: None, checked: None, sampled: false, fault: None }
    }
}

/// Gives each launch's median over `rounds` replays, or with 0 the time of one plain launch. One that fails does not
/// stop the others. With a `bystander` and some rounds, each is also timed apart.
pub(crate) fn compete<const N: usize>(
    job: &mut Job<N>,
    launches: &[Launch<'_, N>],
    rounds: usize,
    judge: Option<&dyn Judge<N>>,
    bystander: Option<&Bystander>,
) -> Result<Vec<Result<Score>>> {
    let mut earlier = None;
    let mut score = |job: &mut Job<N>, copy, run: &dyn Fn(&Job<N>) -> Result<f64>| {
        job.reset_outputs()?;
        let timed = Score::unchecked(run(job)?);
        let Some(judge) = judge else { return Ok(timed) };
        let verdict = job.verify(judge, copy, earlier.take())?;
        let verdict = earlier.insert(verdict);
        Ok(Score { checked: Some(verdict.report.checked), sampled: judge.samples(), fault: verdict.fault(), ..timed })
    };
    if rounds == 0 {
        return Ok(launches.iter().map(|launch| score(job, 0, &|job| timing::once(job, launch))).collect());
    }
    let replays: Vec<_> = launches.iter().map(|launch| timing::capture(job, launch)).collect();
    let mut times = in_turn(&job.stream, &replays.iter().flatten().collect::<Vec<_>>(), rounds, None)?.into_iter();
    let captured = launches.iter().zip(&replays).filter_map(|(launch, replay)| Some((launch, replay.as_ref().ok()?)));
    let mut apart = bystander.map_or(Ok(Vec::new()), |it| it.time_apart(job, captured, rounds))?.into_iter();
    let last_copy = job.copies() - 1;
    let accumulates = job.operands.iter().any(|it| it.operand.access == Access::Update);
    let replayed = |(replay, launch): (Result<Replay>, &Launch<'_, N>)| {
        let (replay, seconds, apart) = (replay?, times.next().unwrap_or(f64::NAN), apart.next());
        let score = match judge {
            // A graph may visit a copy several times, and would add to its own result.
            Some(_) if accumulates => score(job, last_copy, &|job| launch(job, last_copy).map(|()| seconds)),
            // What is verified is the graph that was timed.
            Some(_) => score(job, last_copy, &|job| job.stream.replay(&replay.graph).map(|()| seconds)),
            None => Ok(Score::unchecked(seconds)),
        };
        Ok(Score { apart, ..score? })
    };
    Ok(replays.into_iter().zip(launches).map(replayed).collect())
}
