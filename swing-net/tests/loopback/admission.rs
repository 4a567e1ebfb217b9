//! Who gets in.

use swing_net::{Code, Event, MAX_PEERS, MAX_UNADMITTED, Refusal, Role, StartError};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::*;

#[tokio::test]
async fn both_ends_learn_the_others_role_and_address() {
    let code = Code::generate();
    let mut master = master(&code);
    let mut worker = worker(&code, &[master.address()]);
    let expected = [(worker.id(), Role::Worker, worker.address()), (master.id(), Role::Master, master.address())];
    for (device, expected) in [&mut master, &mut worker].into_iter().zip(expected) {
        let Event::Up { peer, role, address, addresses } = device.event().await else { panic!("expected Up") };
        assert_eq!(((peer, role, address), addresses), (expected, vec![address]));
    }
}

#[tokio::test]
async fn a_wrong_code_is_told_to_both_ends() {
    let mut master = master(&Code::generate());
    let mut stranger = worker(&Code::generate(), &[master.address()]);
    for (device, expected) in [
        (&mut stranger, (Refusal::WrongCode, true, Role::Master)),
        (&mut master, (Refusal::WrongCode, false, Role::Worker)),
    ] {
        let Event::Refused { reason, dialled, role, .. } = device.event().await else { panic!("expected a refusal") };
        assert_eq!((reason, dialled, role), expected);
    }
}

#[tokio::test]
async fn a_taken_port_is_an_error() {
    let code = Code::generate();
    let first = master(&code);
    let mut second = config(&code, Role::Master, &[]);
    second.listen = Some(first.address());
    assert!(matches!(swing_net::start::<Talk>(second), Err(StartError::PortTaken(_))));
}

#[tokio::test]
async fn silent_and_garbled_connections_keep_no_device_out() {
    let code = Code::generate();
    let mut master = master(&code);
    let mut silent = Vec::new();
    for _ in 0..=MAX_UNADMITTED {
        silent.push(TcpStream::connect(master.address()).await.unwrap());
    }
    assert_eq!(silent[0].read(&mut [0]).await.unwrap(), 0);
    let mut garbled = silent.pop().unwrap();
    garbled.write_all(b"\0\x05hello").await.unwrap();
    assert_eq!(garbled.read(&mut [0]).await.unwrap_or(0), 0);

    let worker = worker(&code, &[master.address()]);
    assert_eq!(master.up().await, worker.id());
}

#[tokio::test]
async fn a_full_swarm_says_so_and_has_room_again_when_one_leaves() {
    // Both ends of every link are in this process, which needs more descriptors than some systems give.
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let wanted = current.max(Some(4096.min(maximum.unwrap_or(u64::MAX))));
        setrlimit(Resource::Nofile, Rlimit { current: wanted, maximum }).unwrap();
    }
    let code = Code::generate();
    let mut master = master(&code);
    let mut workers = Vec::new();
    for _ in 0..MAX_PEERS {
        workers.push(worker(&code, &[master.address()]));
        master.up().await;
    }
    let mut late = worker(&code, &[master.address()]);
    assert!(matches!(late.event().await, Event::Refused { reason: Refusal::Full, .. }));
    workers.pop();
    assert_eq!(late.up().await, master.id());
}
