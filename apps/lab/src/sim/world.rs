//! Plays a scenario on the simulated swarm of `swing-protocol`, where each device runs the product's own machines.

use std::time::{Duration, Instant};

use swing_actors::{DEFAULT_PATIENCE, Policy};
use swing_protocol::machine::{node::source::NamedInput, supervisor::Share};
use swing_protocol::membership::Rules;
use swing_protocol::report::Vitals;
use swing_protocol::sim::{Job, Setup, World};

use super::Input;
use super::app::{SOURCE, ScenarioApp};
use super::outcome::Outcome;
use super::swarm::{ChangeKind, Member, Swarm, Time};

/// The swarm forms before the first tuple. That takes the master a few plans, and notes that cross the slowest link.
const FORMS_WITHIN: Duration = Duration::from_secs(3);
const FORMING_CROSSINGS: u32 = 32;
/// The first tuple comes just after the devices' tick, so that routers measure a whole second's rate.
const AFTER_TICK: Duration = Duration::from_millis(1);
/// With drops off, the reorder span is longer than any run.
const ENDLESS_SPAN: Duration = Duration::from_secs(365 * 86_400);

pub fn simulate(swarm: Swarm, policy: Policy) -> Outcome {
    let links: Vec<_> = swarm.members.iter().map(Member::link).collect();
    let forming = FORMS_WITHIN + FORMING_CROSSINGS * links.iter().map(|link| link.delay).max().unwrap_or_default();
    let (master, seed, changes, limit) = (swarm.cameras[0].host, swarm.seed, swarm.changes(), swarm.limit());
    let founders: Vec<_> = (0..links.len()).filter(|&host| host != master && swarm.members[host].present).collect();
    let mut processes = vec![0; links.len()];
    let app = ScenarioApp::new(swarm, Duration::from_secs(forming.as_secs()) + AFTER_TICK);
    let topology = app.topology();
    let mut world = World::new(app, topology, links, seed, Instant::now());

    for host in founders {
        processes[host] = world.start(setup(&world.app.swarm, host), None);
    }
    let job = Job { rules: Rules { policy, ..Rules::default() }, patience: DEFAULT_PATIENCE, ..Job::default() };
    world.start(setup(&world.app.swarm, master), Some(job));

    for change in changes {
        if run_until(&mut world, change.at) && change.at >= world.app.swarm.scenario.seconds {
            break;
        }
        world.app.swarm.apply(&change);
        for host in change.hosts {
            match change.kind {
                ChangeKind::Join => processes[host] = world.start(setup(&world.app.swarm, host), None),
                ChangeKind::Leave => world.kill(processes[host]),
                ChangeKind::Condition { .. } => world.hosts()[host].mbps = world.app.swarm.members[host].spec.link_mbps,
            }
        }
    }
    run_until(&mut world, limit);
    let (ended, links) = (world.app.time(world.now()), world.hosts().to_vec());
    Outcome::new(world.app.swarm, &links, ended)
}

/// Returns whether every stream ended before then.
fn run_until(world: &mut World<ScenarioApp>, time: Time) -> bool {
    world.run_until(world.app.clock(time), |world| world.app.flowing == 0)
}

fn setup(swarm: &Swarm, host: usize) -> Setup {
    let own = swarm.cameras.iter().enumerate().filter(|(_, camera)| camera.host == host);
    let inputs = own.map(|(index, _)| NamedInput { source: SOURCE, value: index.to_string().into(), name: None });
    let span = (swarm.input == Input::NoDrops).then_some(ENDLESS_SPAN);
    let spec = &swarm.members[host].spec;
    let busy_watts = (spec.power.peak - spec.power.idle) / spec.slots.max(1) as f32;
    Setup {
        host,
        name: format!("device-{host}"),
        slots: spec.slots,
        share: Share { inputs: inputs.collect(), span, ..Share::default() },
        vitals: Vitals { on_battery: spec.on_battery, busy_watts, ..Vitals::default() },
    }
}
