#!/bin/sh
# Prints Valgrind's suppressions for the core. Memcheck takes Go's moving stacks for errors, and a NIC
# would send a program's uninitialised padding without its seeing that.
set -euf

# A forked child's copy of the core has a longer name.
core='obj:*libweft.so*'
suppress() { printf '{\n weft\n'; printf ' %s\n' "$@"; printf '}\n'; }

for kind in Cond Value1 Value2 Value4 Value8 Value16 Value32 Addr1 Addr2 Addr4 Addr8 Addr16 Addr32; do
	suppress Memcheck:$kind ... "$core"
done
for frame in "$core" fun:weft_load fun:weft_give_stack fun:ibv_get_device_list; do
	suppress Memcheck:Leak 'match-leak-kinds: possible,reachable' ... "$frame"
done

# A suppression names each argument of a system call in full.
arguments() {
	call=$1
	shift
	for argument; do suppress Memcheck:Param "$call($argument)" "$core"; done
}
address() {
	for field in sa_family sun_path sin_port sin_addr sin6_port sin6_flowinfo sin6_addr sin6_scope_id nl_pid nl_groups ''; do
		arguments "$1" "$2.$field"
	done
}
message() { arguments "$1" "$2" "$2.msg_name" "$2.msg_iov" "$2.msg_iov[0]" "$2.msg_control"; }

for call in read write pread64 getrandom uname fstat; do arguments $call buf; done
for call in openat newfstatat mkdirat unlinkat readlinkat; do arguments $call filename file_name pathname path buf; done
for call in renameat symlinkat; do arguments $call oldpath newpath; done
for call in epoll_wait epoll_pwait; do arguments $call events; done
for call in getsockname getpeername; do arguments socketcall.$call name namelen_in namelen_out; done
arguments epoll_ctl event
arguments ppoll ufds.fd ufds.events ufds.revents tsp
arguments futex futex timeout utime uaddr2 val3
arguments nanosleep req
arguments clock_gettime tp
arguments sched_getaffinity mask
arguments rt_sigprocmask set oldset
arguments sigaltstack ss oss
arguments prlimit64 new_rlim old_rlim
arguments memfd_create uname
arguments socketcall.socketpair sv
arguments socketcall.accept addr addrlen_in addrlen_out
arguments socketcall.sendto msg
arguments socketcall.recvfrom buf from fromlen_in fromlen_out
arguments socketcall.setsockopt optval
arguments socketcall.getsockopt optval optlen optlen_out
arguments setsockopt 'SOL_SOCKET, SO_ATTACH_FILTER, optval.filter'
address socketcall.bind my_addr
address socketcall.connect serv_addr
address socketcall.sendto to
message recvmsg msg
message sendmsg msg
# The longest vector, and the longest batch, are those of package sys.
for i in $(seq 0 33); do
	arguments sendmsg "msg.msg_iov[$i]"
	for call in sendmmsg recvmmsg; do
		message $call "mmsg[$i].msg_hdr"
		arguments $call "mmsg[$i].msg_len"
	done
done
