//! Swarms drawn at random, to look for cases where a policy does badly.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::scenario::{Device, Flux, Scenario, Source};

impl Scenario {
    /// 2 to 16 devices with one camera, at 20% to 90% of their capacity. A third of such swarms have tuples of
    /// unequal cost, and a quarter of those with over three devices are in flux.
    pub fn random(seed: u64) -> Self {
        let rng = &mut Pcg64Mcg::seed_from_u64(seed);
        let bytes = spread(rng, 2e3, 100e3);
        let device = |number| Device {
            slots: *[1, 1, 1, 2, 4].choose(rng).unwrap_or(&1),
            link_mbps: if rng.random_bool(0.25) { spread(rng, 0.2, 2.0) } else { spread(rng, 8.0, 100.0) },
            delay_ms: spread(rng, 0.5, 10.0),
            ..Device::new(format!("d{number}"), spread(rng, 30.0, 500.0))
        };
        let count = Pcg64Mcg::seed_from_u64(!seed).random_range(2..=16);
        let devices: Vec<_> = (0..count).map(device).collect();
        let capacity = |d: &Device| (f64::from(d.slots) * 1e3 / d.service_ms).min(d.link_mbps * 1e6 / 8.0 / bytes);
        let fps = rng.random_range(0.2..0.9) * devices.iter().map(capacity).sum::<f64>();
        let names = devices.iter().map(|device| device.name.clone()).collect();
        let flux = Flux { every: 10.0, devices: names, link_mbps: 0.5, cpu: 0.25 };
        Self {
            about: format!("Random swarm {seed}"),
            seconds: 60.0,
            noise: rng.random_range(0.05..0.3),
            cost_spread: if rng.random_ratio(1, 3) { rng.random_range(0.2..0.8) } else { 0.0 },
            sources: vec![Source { fps, bytes: bytes as usize, device: None, link_mbps: 1000.0 }],
            flux: (rng.random_bool(0.25) && count > 3).then_some(flux),
            devices,
            ..Self::default()
        }
    }
}

/// A draw in which each doubling is as likely as the next.
fn spread(rng: &mut Pcg64Mcg, low: f64, high: f64) -> f64 {
    low * (high / low).powf(rng.random())
}
