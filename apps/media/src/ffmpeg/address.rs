//! Addresses of streams, and keeping their passwords out of sight.

pub use swing_actors::graph::is_address;

const HIDDEN: &str = "***";

/// Parts of the names that IP cameras give to secrets in an address.
const SECRET_NAMES: [&str; 6] = ["pas", "pwd", "token", "key", "secret", "auth"];

/// `text` with the password of an address in it replaced by `***`.
///
/// It covers `user:password@host` and parameters such as `?pwd=password`. People type passwords
/// unescaped, so everything up to the last `@` is taken for one: hiding too much does no harm.
pub fn hide_passwords(text: &str) -> String {
    let Some((before, address)) = text.split_once("://") else {
        return text.to_owned();
    };
    let (login, place) = match address.rsplit_once('@') {
        Some((login, place)) => match login.split_once(':') {
            Some((user, _)) => (format!("{}:{HIDDEN}@", hide_parameters(user)), place),
            None => (format!("{HIDDEN}@"), place),
        },
        None => (String::new(), address),
    };
    format!("{before}://{login}{}", hide_parameters(place))
}

/// Whether the password of an address holds a character that ends the host's part of an address.
pub(super) fn has_unescaped_password(address: &str) -> bool {
    let login = address.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
    login.and_then(|(login, _)| login.split_once(':')).is_some_and(|(_, password)| password.contains(['/', '?', '#']))
}

fn hide_parameters(place: &str) -> String {
    let fields: Vec<_> = place.split('&').map(hide_value).collect();
    fields.join("&")
}

/// Some cameras take `user=a_password=b` in the path, so a field may hold several names.
fn hide_value(field: &str) -> String {
    let mut shown = String::new();
    for part in field.split_inclusive('=') {
        shown.push_str(part);
        let name = part.rsplit(['/', '?']).next().unwrap_or(part);
        let name = name.to_ascii_lowercase();
        if name.ends_with('=') && SECRET_NAMES.iter().any(|secret| name.contains(secret)) {
            return shown + HIDDEN;
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_are_hidden_wherever_cameras_put_them() {
        for (typed, shown) in [
            ("rtsp://me:s3cret@cam:554/a", "rtsp://me:***@cam:554/a"),
            ("rtsp://me:p@s/s w@cam/a", "rtsp://me:***@cam/a"),
            ("http://s3cret@cam/", "http://***@cam/"),
            ("http://cam/v?u=me&PWD=x&n=1", "http://cam/v?u=me&PWD=***&n=1"),
            ("rtsp://cam/user=me_password=x", "rtsp://cam/user=me_password=***"),
            ("no route to http://a:b@cam", "no route to http://a:***@cam"),
            ("http://cam:8080/video?n=1", "http://cam:8080/video?n=1"),
            ("me@12:30.mp4", "me@12:30.mp4"),
        ] {
            assert_eq!(hide_passwords(typed), shown);
        }
    }

    #[test]
    fn file_names_are_not_addresses() {
        assert!(is_address("RTSP://cam/live"));
        assert!(!is_address("C://videos/door.mp4"));
        assert!(!is_address("12:30.mp4"));
    }
}
