//! Discovery, admission, messages, liveness and file transfer between Swing devices.
