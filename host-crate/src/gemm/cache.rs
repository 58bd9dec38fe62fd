//! Plans kept for callers that state the whole problem with every call.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::{Activation, Description, Plan, Problem, Scale, Strides};
use crate::device::lock;
use crate::{DType, Device, Result};

/// When it is full the cache starts afresh. Kernels stay loaded on the device, so planning again is cheap.
const CAPACITY: usize = 4096;

/// The plans of the problems that were lately run on one device. Any thread may use it.
///
/// ```
/// use wavetile::gemm::{PlanCache, Problem};
///
/// let plans = PlanCache::new(&wavetile::Device::from_env()?);
/// let problem = Problem::<wavetile::f16>::new(64, 64, 64).untyped();
/// assert!(std::sync::Arc::ptr_eq(&plans.get(&problem)?, &plans.get(&problem)?));
/// assert_eq!(plans.get(&problem.alpha(2.0))?.description().alpha, 2.0);
/// # Ok::<(), wavetile::Error>(())
/// ```
#[derive(Debug)]
pub struct PlanCache {
    device: Device,
    plans: Mutex<HashMap<Key, Arc<Plan>>>,
}

/// A [`Description`] with its floats as bits, so that NaN equals itself.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Key {
    sizes: [usize; 4],
    types: [DType; 3],
    strides: [Strides; 3],
    factors: [u32; 2],
    split_k: Option<u32>,
    activation: Activation,
    bias: Option<Strides>,
    scales: [Option<Scale>; 2],
    unaligned: [bool; 2],
}

impl From<Description> for Key {
    fn from(description: Description) -> Key {
        #[rustfmt::skip]
        let Description {
            batch, m, n, k, a_type, b_type, c_type, a, b, c, split_k, alpha, beta, activation, bias, scale_a, scale_b,
            unaligned_a, unaligned_b,
        } = description;
        Key {
            sizes: [batch, m, n, k],
            types: [a_type, b_type, c_type],
            strides: [a, b, c],
            factors: [alpha, beta].map(f32::to_bits),
            split_k,
            activation,
            bias,
            scales: [scale_a, scale_b],
            unaligned: [unaligned_a, unaligned_b],
        }
    }
}

impl PlanCache {
    /// An empty cache.
    pub fn new(device: &Device) -> PlanCache {
        PlanCache { device: device.clone(), plans: Mutex::default() }
    }

    /// The device that the plans run on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// What [`Plan::new`] gives, or gave. Finding a plan allocates nothing, and making one holds up no other thread.
    pub fn get(&self, problem: &Problem) -> Result<Arc<Plan>> {
        let key = Key::from(problem.describe()?);
        if let Some(plan) = lock(&self.plans).get(&key) {
            return Ok(plan.clone());
        }
        let plan = Arc::new(Plan::new(&self.device, problem)?);
        let mut plans = lock(&self.plans);
        if plans.len() >= CAPACITY {
            plans.clear();
        }
        Ok(plans.entry(key).or_insert(plan).clone())
    }
}
