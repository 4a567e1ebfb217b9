# shellcheck shell=sh
# Swing as a systemd user's unit, for service.sh.

UNITS=${XDG_CONFIG_HOME:-$HOME/.config}/systemd/user

service_add() {
    make_folder "$UNITS"
    cp "$ROOT/services/swing.service" "$UNITS"
    systemctl --user daemon-reload
    systemctl --user --quiet enable swing
    [ "$(loginctl show-user "$(id -u)" --property Linger)" = Linger=yes ] && return
    if loginctl --no-ask-password enable-linger; then
        : >"$ROOT/enabled-linger"
    else
        echo "warning: Swing runs only while you are logged in, until you run: sudo loginctl enable-linger $(id -un)"
    fi
}

service_remove() {
    systemctl --user --quiet disable swing || :
    rm -f "$UNITS/swing.service"
    rmdir "$UNITS/default.target.wants" 2>/dev/null || :
    systemctl --user daemon-reload
    systemctl --user reset-failed swing 2>/dev/null || :
    [ ! -e "$ROOT/enabled-linger" ] || loginctl --no-ask-password disable-linger
}

service_start() { systemctl --user start swing; }
service_stop() { systemctl --user stop swing; }
service_pid() { systemctl --user show swing --property MainPID --value | sed '/^0$/d'; }
service_logs() { journalctl --user-unit swing --no-pager --quiet --lines "$LOG_LINES"; }
