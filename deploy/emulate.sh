#!/usr/bin/env bash
# Builds Swing for ARM, and checks under qemu that such a worker names the same faces as this machine.
#
#   SWING_TEST_DATA=FOLDER deploy/emulate.sh [aarch64-linux] [armv7-linux]
#
# FOLDER/faces holds a folder of photos for each person. On Debian it needs what build.sh does, and
# `apt install qemu-user libc6-arm64-cross libc6-armhf-cross`. SWING names the master's program.
set -euo pipefail
# shellcheck source=deploy/common.sh
. "$(dirname "$0")/common.sh"

[[ ${1:-} != --help ]] || help
(($#)) || set -- aarch64-linux armv7-linux
[[ -d ${SWING_TEST_DATA:-}/faces ]] || wrong_call "set SWING_TEST_DATA"
scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -rf "$scratch"' EXIT
if [[ -z ${SWING:-} ]]; then
    cargo build --manifest-path "$CHECKOUT/Cargo.toml"
    SWING=${CARGO_TARGET_DIR:-$CHECKOUT/target}/debug/swing
fi
SWING_CODE=$(SWING_HOME=$scratch/master "$SWING" code)
export SWING_CODE

# Three people are enrolled by one photo and shown in another; the fourth is a stranger.
mkdir "$scratch/gallery" "$scratch/frames"
people=("$SWING_TEST_DATA"/faces/*/)
for n in 0 1 2 3; do
    photos=("${people[n]}"*)
    ((n == 3)) || cp "${photos[0]}" "$scratch/gallery/person$n.${photos[0]##*.}"
    cp "${photos[1]}" "$scratch/frames/$n.${photos[1]##*.}"
done

master() {
    exec "$SWING" run face --input "$scratch/frames" --gallery "$scratch/gallery" --listen 127.0.0.1:0 --http off "$@"
}

names_in() {
    grep -oE '"(seq|name)":[^,]*' "$1" | paste -s -d ' ' -
}

(master) >"$scratch/native.jsonl"
expected=$(names_in "$scratch/native.jsonl")
[[ $expected == *person* ]] || fail "this machine named nobody"

for target; do
    case $target in
    aarch64-linux) qemu=(qemu-aarch64 -L /usr/aarch64-linux-gnu) ;;
    armv7-linux) qemu=(qemu-arm -L /usr/arm-linux-gnueabihf) ;;
    *) wrong_call "cannot emulate $target" ;;
    esac
    archive=$("$DEPLOY/build.sh" --small --profile quick --out "$scratch" "$target")
    tar -xzf "$archive" -C "$scratch"
    : >"$scratch/log"
    master --slots 0 --min-workers 1 >"$scratch/$target.jsonl" 2> >(tee -a "$scratch/log" >&2) &
    run=$!
    until peer=$(grep -om 1 -e '--peer [^ ]*' "$scratch/log"); do
        kill -0 "$run" || fail "the master failed"
        sleep 0.1
    done
    SWING_HOME=$scratch/$target "${qemu[@]}" "$scratch/swing-$target/swing" join --peer "${peer#* }" --listen 127.0.0.1:0 &
    worker=$!
    wait "$run" || fail "the master failed"
    kill "$worker" && wait "$worker"
    found=$(names_in "$scratch/$target.jsonl")
    [[ $found == "$expected" ]] || fail "$target found $found, and not $expected"
    echo "$target names the same faces: $found"
done
