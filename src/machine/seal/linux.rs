//! Seals the process with a seccomp filter, and checks that the filter works.

use std::{collections::BTreeMap, io, os::fd::RawFd};

use anyhow::{Context, Result, bail, ensure};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// x86-64 takes a second set of call numbers with this bit, which a filter must name too.
const X32_CALL: i64 = 0x4000_0000;

/// The filter's error differs from the kernel's for an unknown family, so that the check can tell
/// the two apart.
const REFUSAL: i32 = libc::EACCES;

pub fn seal() -> Result<&'static str> {
    seccompiler::apply_filter_all_threads(&filter()?).context("the kernel refused the filter")?;
    check_refusals()?;
    close_inherited_sockets()?;
    Ok("seccomp on all threads; every socket family but AF_UNIX was tried and refused")
}

fn filter() -> Result<BpfProgram> {
    let not_unix = SeccompRule::new(vec![SeccompCondition::new(
        0,
        SeccompCmpArgLen::Dword,
        SeccompCmpOp::Ne,
        libc::AF_UNIX as u64,
    )?])?;
    // io_uring opens sockets without `socket`, and `pidfd_getfd` takes another process's.
    let mut refused = BTreeMap::from([
        (libc::SYS_socket, vec![not_unix.clone()]),
        (libc::SYS_socketpair, vec![not_unix]),
        (libc::SYS_io_uring_setup, Vec::new()),
        (libc::SYS_pidfd_getfd, Vec::new()),
    ]);
    if cfg!(target_arch = "x86_64") {
        refused.extend(refused.clone().into_iter().map(|(call, rules)| (call | X32_CALL, rules)));
    }
    let architecture = std::env::consts::ARCH.try_into()?;
    let refuse = SeccompAction::Errno(REFUSAL as u32);
    Ok(SeccompFilter::new(refused, SeccompAction::Allow, refuse, architecture)?.try_into()?)
}

fn check_refusals() -> Result<()> {
    for family in (0..64).filter(|family| *family != libc::AF_UNIX) {
        // SAFETY: the call takes no pointers.
        let socket = unsafe { libc::socket(family, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, 0) };
        let refused = socket < 0 && io::Error::last_os_error().raw_os_error() == Some(REFUSAL);
        ensure!(refused, "the filter did not refuse socket family {family}");
    }
    Ok(())
}

/// Closes the network sockets that the caller left open. The filter stops only new sockets, so
/// these would still carry data.
fn close_inherited_sockets() -> Result<()> {
    for entry in std::fs::read_dir("/proc/self/fd").context("cannot list /proc/self/fd")? {
        let descriptor: RawFd = entry?.file_name().to_string_lossy().parse()?;
        if socket_family(descriptor).is_none_or(|family| family == libc::AF_UNIX) {
            continue;
        }
        if descriptor <= libc::STDERR_FILENO {
            bail!("standard stream {descriptor} is a network socket");
        }
        // SAFETY: this program opened no socket, so nothing in it owns this one.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}

fn socket_family(descriptor: RawFd) -> Option<i32> {
    let mut family: libc::c_int = 0;
    let mut size = size_of_val(&family) as libc::socklen_t;
    let answer = (&raw mut family).cast();
    // SAFETY: `answer` points to `size` writable bytes.
    let status = unsafe {
        libc::getsockopt(descriptor, libc::SOL_SOCKET, libc::SO_DOMAIN, answer, &mut size)
    };
    (status == 0).then_some(family)
}

#[cfg(test)]
mod tests {
    use std::{
        io::ErrorKind,
        net::{TcpListener, TcpStream, UdpSocket},
        os::{fd::IntoRawFd, unix::net::UnixStream},
        process::Command,
        sync::mpsc,
    };

    const LISTENER: &str = "AIRGAUGE_TEST_LISTENER";

    /// The seal cannot be lifted, so the test runs its sealed half in a process of its own.
    #[test]
    fn no_thread_of_a_sealed_process_reaches_a_loopback_listener() {
        if let Ok(address) = std::env::var(LISTENER) {
            return try_to_connect_after_sealing(address);
        }
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let sealed = Command::new(std::env::current_exe().unwrap())
            .arg("no_thread_of_a_sealed_process_reaches_a_loopback_listener")
            .env(LISTENER, listener.local_addr().unwrap().to_string())
            .output()
            .unwrap();
        assert!(sealed.status.success(), "{}", String::from_utf8_lossy(&sealed.stdout));
        listener.set_nonblocking(true).unwrap();
        assert_eq!(listener.incoming().map_while(Result::ok).count(), 1, "only the one before");
    }

    fn try_to_connect_after_sealing(address: String) {
        let opened_before = TcpStream::connect(&address).unwrap().into_raw_fd();
        let (go, wait) = mpsc::channel::<String>();
        let older_thread = std::thread::spawn(move || TcpStream::connect(wait.recv().unwrap()));

        super::seal().unwrap();

        assert_eq!(super::socket_family(opened_before), None);
        go.send(address.clone()).unwrap();
        assert_eq!(older_thread.join().unwrap().unwrap_err().kind(), ErrorKind::PermissionDenied);
        assert_eq!(TcpStream::connect(&address).unwrap_err().kind(), ErrorKind::PermissionDenied);
        assert_eq!(UdpSocket::bind("127.0.0.1:0").unwrap_err().kind(), ErrorKind::PermissionDenied);
        UnixStream::pair().expect("CUDA needs Unix sockets");
    }
}
