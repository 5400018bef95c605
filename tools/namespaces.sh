# Sourced by the tools that make namespaces.

# with_root COMMAND...: run it as root, through sudo if need be.
with_root() {
    if ((EUID == 0)); then
        "$@"
    else
        sudo --preserve-env env PATH="$PATH" PYTHONDONTWRITEBYTECODE=1 "$@"
    fi
}

# with_namespaces COMMAND...: use root only where user namespaces are not
# allowed, as on Ubuntu 24.04 by default.
with_namespaces() {
    if unshare --map-root-user --net --mount true 2>/dev/null; then
        "$@"
    else
        with_root "$@"
    fi
}
