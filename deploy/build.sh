#!/usr/bin/env bash
# Builds release archives, each with its checksum.
#
#   deploy/build.sh [OPTION...] TARGET...
#
# Targets:
#   host                                      this machine
#   x86_64-linux aarch64-linux armv7-linux    glibc 2.31 or later, as on Raspberry Pi OS Bullseye;
#                                             needs `pip install cargo-zigbuild ziglang`
#   aarch64-android armv7-android             Termux; needs the NDK, in ANDROID_NDK_HOME
#   aarch64-macos x86_64-macos                on a Mac
#   x86_64-windows                            on Windows
#
# Options:
#   --app PATH       your own app: a crate's folder, or a graph file or Python app, whose folder is packed
#   --small          leave out the dashboard and the lab
#   --out FOLDER     where the archives go [dist]
#   --profile NAME   the Cargo profile [release]
#   --binary FILE    pack this program instead of building one
set -euo pipefail
# shellcheck source=deploy/common.sh
. "$(dirname "$0")/common.sh"

OLDEST_GLIBC=2.31
# Android 7, the oldest that Termux runs on.
ANDROID_API=24

crate=$CHECKOUT graph='' out=dist profile=release binary='' features=() targets=()
while (($#)); do
    case $1 in --app | --out | --profile | --binary) (($# > 1)) || wrong_call "$1 needs a value" ;; esac
    case $1 in
    --app) if [[ -f $2/Cargo.toml ]]; then crate=$2; else graph=$2; fi && shift ;;
    --out) out=$2 && shift ;;
    --profile) profile=$2 && shift ;;
    --binary) binary=$2 && shift ;;
    --small) features=(--no-default-features) ;;
    -h | --help) help ;;
    -*) wrong_call "there is no option $1" ;;
    host) targets+=(host) ;;
    *) triple_of "$1" >/dev/null && targets+=("$1") ;;
    esac
    shift
done
((${#targets[@]})) || wrong_call "name a target, such as aarch64-linux"

use_ndk() {
    local triple=$1 tools compiler
    for tools in "${ANDROID_NDK_HOME:-}"/toolchains/llvm/prebuilt/*/bin; do
        compiler=$tools/${triple/armv7/armv7a}$ANDROID_API-clang
    done
    [[ -x $compiler ]] || fail "set ANDROID_NDK_HOME to an Android NDK, or build on the phone with deploy/termux.sh"
    export "CC_${triple//-/_}=$compiler" "AR_${triple//-/_}=$tools/llvm-ar"
    export "CARGO_TARGET_$(tr a-z- A-Z_ <<<"$triple")_LINKER=$compiler"
}

# Prints what the compiler must be told for a platform.
flags_for() {
    case $1 in
    # A program that is aligned to 4 KB does not start on a phone with 16 KB pages.
    *android) echo "-C link-arg=-Wl,-z,max-page-size=16384" ;;
    # Otherwise it needs the Visual C++ runtime, which Windows does not come with.
    *windows) echo "-C target-feature=+crt-static" ;;
    esac
}

# Builds the crate for a target and its platform, printing Cargo's messages as JSON.
compile() {
    local target=$1 flags triple
    flags=$(flags_for "$2")
    if [[ -n $flags ]]; then local -x RUSTFLAGS="${RUSTFLAGS:-} $flags"; fi
    set -- --manifest-path "$crate/Cargo.toml" --profile "$profile" --message-format json-render-diagnostics \
        ${features[@]+"${features[@]}"}
    if [[ $target == host ]]; then
        cargo build "$@"
        return
    fi
    triple=$(triple_of "$target")
    if [[ $target == *linux ]]; then
        has cargo-zigbuild || fail "$target needs cargo-zigbuild: run 'pip install cargo-zigbuild ziglang'"
        cargo_for "$triple" zigbuild --target "$triple.$OLDEST_GLIBC" "$@"
    else
        if [[ $target == *android ]]; then use_ndk "$triple"; fi
        cargo_for "$triple" build --target "$triple" "$@"
    fi
}

# Prints the values of a key that holds a path, in Cargo's JSON.
paths_at() {
    grep -o "\"$1\":\"[^\"]*\"" | cut -d '"' -f 4 | sed 's|\\\\|/|g'
}

# The program may be for another processor, so its protocol is read from the source.
protocol_in() {
    sed -n 's/^pub const PROTOCOL_VERSION: .* = \([0-9]*\);.*/\1/p' "$1/src/lib.rs"
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$out"

for target in "${targets[@]}"; do
    program=$binary network_crate=$CHECKOUT/swing-net
    if [[ $target == host ]]; then
        platform=$(sh "$DEPLOY/service.sh" platform) triple=$(rustc -vV | sed -n 's/^host: //p')
    else
        platform=$target triple=$(triple_of "$target")
    fi
    if [[ -z $binary ]]; then
        compile "$target" "$platform" >"$scratch/messages"
        program=$(paths_at executable <"$scratch/messages") || fail "$crate builds no program"
        [[ $program != *$'\n'* ]] || fail "$crate builds several programs: build one yourself, and pass it as --binary"
        network_crate=$(dirname "$(grep '"name":"swing_net"' "$scratch/messages" | paths_at manifest_path)")
    fi
    name=$(basename "$program" .exe)
    folder=$name-$platform
    release=$scratch/$folder
    mkdir "$release"
    cp -R "$program" "$DEPLOY"/{service.sh,termux.sh,worker.toml,services} "$release"
    cp "$CHECKOUT/docs/deploy.md" "$release/README.md"
    cp "$CHECKOUT/LICENSE" "$release/LICENSE.swing"
    bash "$DEPLOY/notices.sh" "$crate" "$triple" ${features[@]+"${features[@]}"} >"$release/NOTICES"
    if [[ -n $graph ]]; then pack_graph "$graph" "$release"; fi
    printf 'program=%s\nprotocol=%s\n' "$name" "$(protocol_in "$network_crate")" >"$release/manifest"
    COPYFILE_DISABLE=1 tar -C "$scratch" -cf - "$folder" | gzip >"$out/$folder.tar.gz"
    (cd "$out" && sha256 "$folder.tar.gz" >"$folder.tar.gz.sha256")
    rm -r "$release"
    echo "$out/$folder.tar.gz"
done
