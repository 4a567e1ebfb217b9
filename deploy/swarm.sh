#!/usr/bin/env bash
# Looks after Swing's workers on many devices at once, over ssh.
#
#   deploy/swarm.sh install|upgrade|status|logs|stop|start|uninstall HOSTS_FILE [OPTION...]
#
# HOSTS_FILE has a line for each device: [USER@]HOST[:PORT], and then its own settings file if it
# has one. ssh must let you in without a password. An upgrade takes the devices one at a time.
#
# Options:
#   --peer HOST         a master for the workers to dial; it may repeat
#   --config FILE       settings for the devices that have no file of their own
#   --app PATH          your own app: a crate's folder, or a graph file or Python app, whose folder is sent
#   --from FOLDER       use the archives that build.sh left there, instead of building
#   --small             build without the dashboard and the lab
#   --ssh-config FILE   instead of ~/.ssh/config
#   --new-protocol      go on although the new workers cannot talk to the old
#   --dry-run           say what would be done
#
# The swarm's code is SWING_CODE, or else what `swing code` prints here.
set -euo pipefail
# shellcheck source=deploy/common.sh
. "$(dirname "$0")/common.sh"

# A device that is switched off is given up after 10 s, and one that falls silent after 30.
ssh_options=(-o BatchMode=yes -o ConnectTimeout=10 -o ServerAliveInterval=10)
words=() peers=() build_options=() config='' graph='' from='' new_protocol='' dry_run=''
while (($#)); do
    case $1 in --peer | --config | --app | --from | --ssh-config) (($# > 1)) || wrong_call "$1 needs a value" ;; esac
    case $1 in
    --peer) peers+=("$2") && shift ;;
    --config) config=$2 && shift ;;
    --app) if [[ -f $2/Cargo.toml ]]; then build_options+=(--app "$2"); else graph=$2; fi && shift ;;
    --from) from=$2 && shift ;;
    --small) build_options+=(--small) ;;
    --ssh-config) ssh_options+=(-F "$2") && shift ;;
    --new-protocol) new_protocol=yes ;;
    --dry-run) dry_run=yes ;;
    -h | --help) help ;;
    -*) wrong_call "there is no option $1" ;;
    *) words+=("$1") ;;
    esac
    shift
done
((${#words[@]} == 2)) || wrong_call "name an action and a hosts file"
action=${words[0]} hosts_file=${words[1]}
[[ $action =~ ^(install|upgrade|status|logs|stop|start|uninstall)$ ]] || wrong_call "there is no action '$action'"
[[ -z $config || -f $config ]] || wrong_call "cannot read $config"
peer_options=''
for peer in ${peers[@]+"${peers[@]}"}; do
    [[ $peer =~ ^[][[:alnum:]._:-]+$ ]] || wrong_call "--peer takes HOST or HOST:PORT"
    peer_options+=" --peer \"$peer\""
done
code=${SWING_CODE:-}
unset SWING_CODE
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

hosts=() configs=()
read_hosts() {
    local number=0 host settings
    [[ -f $hosts_file ]] || wrong_call "cannot read $hosts_file"
    while read -r host settings || [[ -n $host ]]; do
        number=$((number + 1))
        [[ -n $host && " ${hosts[*]-} " != *" $host "* ]] || continue
        [[ $host =~ ^[[:alnum:]_[][][:alnum:]._@:-]*$ ]] ||
            fail "$hosts_file:$number: write one device a line, as [USER@]HOST[:PORT], in UTF-8"
        [[ -z $settings || $settings == /* ]] || settings=$(dirname "$hosts_file")/$settings
        [[ -z $settings || -f $settings ]] ||
            fail "$hosts_file:$number: there is no settings file $settings; a comment starts with #"
        hosts+=("$host") configs+=("${settings:-$config}")
    done < <(LC_ALL=C tr '\r\0' ' ?' <"$hosts_file" | LC_ALL=C sed $'1s/^\xef\xbb\xbf//; s/#.*//')
    ((${#hosts[@]})) || fail "$hosts_file names no device"
}

# Runs a script, which must hold no single quote, on device $1, whatever its login shell is.
remote() {
    # shellcheck disable=SC2029
    ssh "${ssh_options[@]}" "ssh://${hosts[$1]}" "sh -c '$2'"
}

# Prints each line after the name of device $1. What a device prints may not drive the terminal.
report() {
    LC_ALL=C tr -d '\000-\010\013-\037\177' | while IFS= read -r line || [[ -n $line ]]; do
        printf '%s: %s\n' "${hosts[$1]}" "$line"
    done
}

# Runs a step for device $2, and notes whether it failed.
attempt() {
    "$@" >"$scratch/$2.output" 2>&1 </dev/null || : >"$scratch/$2.failed"
    report "$2" <"$scratch/$2.output"
}

remaining() {
    for n in "${!hosts[@]}"; do [[ -e $scratch/$n.failed ]] || echo "$n"; done
}

at_once() {
    local n devices
    devices=$(remaining)
    for n in $devices; do attempt "$1" "$n" >"$scratch/$n.report" & done
    wait
    for n in $devices; do cat "$scratch/$n.report"; done
}

in_turn() {
    local n
    for n in $(remaining); do attempt "$1" "$n"; done
}

probe() {
    remote "$1" 'sh -s probe' <"$DEPLOY/service.sh" | sed -n 's/^platform //p' >"$scratch/$1.probe"
}

platform_of() { cut -d ' ' -f 1 "$scratch/$1.probe"; }
version_on() { cut -s -d ' ' -f 2- "$scratch/$1.probe"; }

archive_for() {
    local archives=("$from"/*-"$1".tar.gz)
    if [[ -z $from ]]; then
        if [[ $1 == "$(sh "$DEPLOY/service.sh" platform)" && $1 != *linux ]]; then set -- host; fi
        "$DEPLOY/build.sh" ${build_options[@]+"${build_options[@]}"} --out "$scratch/built" "$1"
    elif [[ ! -f ${archives[0]} ]]; then
        fail "$from has no archive for $1: deploy/build.sh $1 makes it"
    elif ((${#archives[@]} > 1)); then
        fail "$from has several archives for $1: keep one app to a folder"
    else
        echo "${archives[0]}"
    fi
}

# Unpacks the release for a platform into $scratch/PLATFORM.
prepare() {
    local archive
    archive=$(archive_for "$1") || return
    (cd "$(dirname "$archive")" && sha256 -c "${archive##*/}.sha256" >/dev/null) || fail "$archive fails its checksum"
    mkdir "$scratch/$1" && tar -xzf "$archive" -C "$scratch/$1" --strip-components 1
}

# Finds each device's release. A platform that has none fails only its own devices.
prepare_all() {
    local n platform
    for n in $(remaining); do
        platform=$(platform_of "$n")
        if [[ ! $platform =~ ^[[:alnum:]_-]+$ ]]; then
            attempt false "$n" && echo "error: cannot tell its platform" | report "$n"
        elif [[ $action == upgrade && -z $(version_on "$n") ]]; then
            attempt false "$n" && echo "error: not installed: run install first" | report "$n"
        elif [[ ! -d $scratch/$platform ]] && ! (prepare "$platform"); then
            attempt false "$n" && echo "error: there is no release for $platform" | report "$n"
        elif [[ -n $graph ]]; then
            pack_graph "$graph" "$scratch/$platform"
        fi
    done
}

check_protocols() {
    local n old new changes=''
    for n in $(remaining); do
        old=$(version_on "$n" | sed -n 's/.*(protocol \([0-9]*\)).*/\1/p')
        new=$(sed -n 's/^protocol=//p' "$scratch/$(platform_of "$n")/manifest")
        [[ -z $old || $old == "$new" ]] || changes+=$'\n'"  ${hosts[$n]}: protocol $old would become $new"
    done
    [[ -z $changes || -n $new_protocol ]] || fail "no device was touched, because the protocol changes:$changes
New workers cannot serve an old master. End its run, upgrade it, and repeat this with --new-protocol."
}

find_code() {
    if [[ -z $code && $action == install ]]; then
        has swing || fail "set SWING_CODE to the swarm's code, which 'swing code' prints on the master"
        code=$(swing code)
    fi
}

# The code travels inside the stream, so it is never on a command line.
send() {
    local extras=$scratch/$1.extras options=$peer_options
    if [[ -n $dry_run ]]; then
        echo "would $action the release for $(platform_of "$1")$(version_on "$1" | sed 's/^./ over &/')"
        return
    fi
    mkdir "$extras"
    [[ -z $code ]] || printf '%s\n' "$code" >"$extras/code"
    [[ -z ${configs[$1]} ]] || { cp "${configs[$1]}" "$extras/settings.toml" && options+=' --config settings.toml'; }
    COPYFILE_DISABLE=1 tar -cf - -C "$scratch/$(platform_of "$1")" . -C "$extras" . | remote "$1" \
        "umask 077; d=\$(mktemp -d) && cd \"\$d\" && tar -xmof - && sh service.sh install$options; s=\$?; cd; rm -rf \"\$d\"; exit \$s"
}

manage() {
    if [[ -n $dry_run && $action != status && $action != logs ]]; then
        remote "$1" "echo would $action"
    else
        remote "$1" "s=\$HOME/.swing/service.sh; [ -f \"\$s\" ] && exec sh \"\$s\" $action; exec sh -s $action" <"$DEPLOY/service.sh"
    fi
}

read_hosts
if [[ $action == install || $action == upgrade ]]; then
    [[ -n $dry_run ]] || find_code
    at_once probe
    prepare_all
    check_protocols
    if [[ $action == install ]]; then at_once send; else in_turn send; fi
else
    at_once manage
fi
failed=$((${#hosts[@]} - $(remaining | wc -l)))
((failed == 0)) || fail "$action failed on $failed of ${#hosts[@]} devices"
