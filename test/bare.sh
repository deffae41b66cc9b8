#!/bin/sh
# Usage: bare.sh COMMAND...
# Runs a command as on the barest machine: with go, make and sh for programs, and no user namespaces.
# That machine's default route leads nowhere, and the run fails if a packet takes it.
set -eu
if [ -z "${WEFT_TEST_BARE-}" ]; then
	WEFT_TEST_BARE=1 exec unshare --user --net --map-current-user --keep-caps sh "$0" "$@"
fi

programs=$(mktemp -d)
trap 'rm -r "$programs"' EXIT
for name in go make sh; do
	ln -s "$(command -v $name)" "$programs"
done
echo 0 >/proc/sys/user/max_user_namespaces
PATH=$PATH:/sbin ip -batch - <<END
link set lo up
link add eth0 type veth peer name nowhere
link set eth0 addrgenmode none up
link set nowhere addrgenmode none up
address add 192.168.77.2/24 dev eth0
route add default via 192.168.77.1
END

status=0
setpriv --inh-caps -all --ambient-caps -all --bounding-set -all env PATH="$programs" "$@" || status=$?
sent=$(awk '$1 == "eth0:" { print $11 }' /proc/net/dev)
if [ "$sent" != 0 ]; then
	echo "$sent packets have left by the default route" >&2
	status=1
fi
exit $status
