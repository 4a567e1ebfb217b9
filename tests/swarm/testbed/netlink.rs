//! A device that may not ask the kernel about its interfaces, like an app on Android 13.

use std::{
    ffi::{c_int, c_ulong},
    thread,
};

/// `struct sock_filter`: an operation, where to jump if true and if false, and an operand.
#[repr(C)]
struct Instruction(u16, u8, u8, u32);

/// `struct sock_fprog`.
#[repr(C)]
struct Program(u16, *const Instruction);

unsafe extern "C" {
    fn prctl(option: c_int, ...) -> c_int;
}

/// Runs `start` on a thread that, like every process it starts, is refused netlink sockets.
pub fn without_netlink<T: Send>(start: impl FnOnce() -> T + Send) -> T {
    const LOAD: u16 = 0x20;
    const JUMP_IF_EQUAL: u16 = 0x15;
    const RETURN: u16 = 0x06;
    const SYS_SOCKET: u32 = if cfg!(target_arch = "x86_64") { 41 } else { 198 };
    const FIRST_ARGUMENT: u32 = 16;
    const AF_NETLINK: u32 = 16;
    const FAIL_WITH_EACCES: u32 = 0x0005_000d;
    const ALLOW: u32 = 0x7fff_0000;
    const PR_SET_SECCOMP: c_int = 22;
    const SECCOMP_MODE_FILTER: c_ulong = 2;
    let confine_and_start = || {
        let filter = [
            Instruction(LOAD, 0, 0, 0),
            Instruction(JUMP_IF_EQUAL, 0, 3, SYS_SOCKET),
            Instruction(LOAD, 0, 0, FIRST_ARGUMENT),
            Instruction(JUMP_IF_EQUAL, 0, 1, AF_NETLINK),
            Instruction(RETURN, 0, 0, FAIL_WITH_EACCES),
            Instruction(RETURN, 0, 0, ALLOW),
        ];
        rustix::thread::set_no_new_privs(true).unwrap();
        let program = Program(filter.len() as u16, filter.as_ptr());
        // SAFETY: the program has the kernel's layout, and the kernel copies it during the call.
        assert_eq!(unsafe { prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &raw const program) }, 0);
        start()
    };
    thread::scope(|scope| scope.spawn(confine_and_start).join().unwrap())
}
