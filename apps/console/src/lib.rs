//! The commands, dashboard and terminal view for any set of Swing apps.
