# shellcheck shell=bash
# What the scripts that run on the developer's machine share.

DEPLOY=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck disable=SC2034
CHECKOUT=$(dirname "$DEPLOY")
# A graph's folder that is larger than this is more likely a home folder than an app.
LARGEST_APP_KB=1048576

fail() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

wrong_call() {
    printf 'error: %s (see --help)\n' "$*" >&2
    exit 2
}

# Prints the comment at the top of the running script.
help() {
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
    exit
}

has() {
    command -v "$1" >/dev/null
}

sha256() {
    if has sha256sum; then sha256sum "$@"; else shasum -a 256 "$@"; fi
}

triple_of() {
    case $1 in
    x86_64-linux | aarch64-linux) echo "${1%-*}-unknown-linux-gnu" ;;
    armv7-linux) echo armv7-unknown-linux-gnueabihf ;;
    aarch64-android) echo aarch64-linux-android ;;
    armv7-android) echo armv7-linux-androideabi ;;
    x86_64-macos | aarch64-macos) echo "${1%-*}-apple-darwin" ;;
    x86_64-windows) echo x86_64-pc-windows-msvc ;;
    *) wrong_call "there is no target '$1'" ;;
    esac
}

# Runs `cargo COMMAND...` with the standard library of a triple: rustup's, or one built from source.
cargo_for() {
    local triple=$1 libraries
    libraries=$(rustc --print sysroot)/lib/rustlib
    shift
    if [[ -d $libraries/$triple ]]; then
        cargo "$@"
    elif [[ -d $libraries/src ]]; then
        RUSTC_BOOTSTRAP=1 cargo "$@" -Zbuild-std=std,panic_unwind
    else
        fail "Rust lacks the target $triple: run 'rustup target add $triple'"
    fi
}

# Copies a graph file's folder, which holds its programs, into the release being put together.
pack_graph() {
    local graph=$1 release=$2 folder entry entries=()
    [[ -f $graph ]] || wrong_call "$graph is neither a crate's folder nor a graph file"
    folder=$(dirname "$graph")
    for entry in "$folder"/*; do
        case ${entry##*/} in dist | target | __pycache__) ;; *) entries+=("$entry") ;; esac
    done
    (($(du -skcL "${entries[@]}" | tail -n 1 | cut -f 1) <= LARGEST_APP_KB)) ||
        fail "$folder holds over 1 GB: give the graph file and its programs a folder of their own"
    rm -rf "$release/app"
    mkdir "$release/app"
    cp -RL "${entries[@]}" "$release/app"
    basename "$graph" >"$release/app/.graph"
}
