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

# Lists what may travel of the current folder, each name ended by a zero byte. $1 is find's type: f or l.
travelling() {
    local git=(git) scratch name
    scratch=$(mktemp -d)
    find . -mindepth 1 \( -name '.*' -o -name __pycache__ -o -path ./dist -o -path ./target \
        -o -type d -exec test -e '{}/pyvenv.cfg' \; \) -prune -o -type "$1" -print0 >"$scratch/all"
    if has git; then
        git rev-parse 2>/dev/null || { git init -q "$scratch" && git+=(--git-dir "$scratch/.git" --work-tree .); }
        # Each name comes with the file, line and pattern that match it, if any do.
        { "${git[@]}" check-ignore --no-index --stdin -z -v -n <"$scratch/all" || (($? == 1)); } |
            while IFS= read -rd '' _ && IFS= read -rd '' _ && IFS= read -rd '' rule && IFS= read -rd '' name; do
                [[ -n $rule && $rule != '!'* ]] || printf '%s\0' "$name"
            done || fail "git cannot tell which files .gitignore lists"
    elif [[ -n $(find . -name .gitignore) ]]; then
        fail "install git, which tells the files that .gitignore lists"
    else
        cat "$scratch/all"
    fi
    rm -rf "$scratch"
}

# Copies a graph file's folder, which holds its programs, into the release being put together.
pack_graph() {
    local graph=$1 app name target
    [[ -f $graph ]] || wrong_call "$graph is neither a crate's folder nor a graph file"
    rm -rf "$2/app"
    mkdir "$2/app"
    app=$(cd "$2/app" && pwd)
    (
        cd -P "$(dirname "$graph")" || exit
        travelling f >"$app/.plain" && travelling l >"$app/.links" || exit
        (($(xargs -0 du -k /dev/null <"$app/.plain" | awk '{ kb += $1 } END { print kb }') <= LARGEST_APP_KB)) ||
            fail "$PWD holds over 1 GB: give the graph file and its programs a folder of their own"
        COPYFILE_DISABLE=1 tar -cf - --null -T "$app/.plain" | tar -xf - -C "$app" || exit
        # A link travels as a copy of what it leads to, and only if that travels itself.
        while IFS= read -rd '' name; do
            target=$(realpath "$name" 2>/dev/null) || continue
            if [[ $target == "$PWD"/* && $PWD/${name#./} != "$target"/* && -e $app/${target#"$PWD"/} ]]; then
                mkdir -p "$app/${name%/*}" && cp -R "$app/${target#"$PWD"/}" "$app/$name"
            fi
        done <"$app/.links"
    ) || exit
    rm "$app/.plain" "$app/.links"
    [[ -f $app/${graph##*/} ]] || fail "$graph does not travel: it is hidden, ignored or a link out of its folder"
    basename "$graph" >"$app/.graph"
    # By this list, an upgrade tells the app's own files from those that its units wrote.
    (cd "$app" && : >.files && find . -type f | LC_ALL=C sort -o .files)
}
