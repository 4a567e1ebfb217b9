#!/bin/sh
# Logs a call, and runs the script that a test wrote for the name by which it was called.
echo "${0##*/} $*" >>"${0%/*}/../calls"
exec /bin/sh "$0.sh" "$@"
