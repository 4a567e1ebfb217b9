//! Addresses of brokers and web servers.

use std::{fmt, str::FromStr};

use anyhow::{Context, Error, Result, bail, ensure};
use percent_encoding::percent_decode_str;

/// How an address begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// `mqtt://`
    Mqtt,
    /// `mqtts://`
    Mqtts,
    /// `http://`
    Http,
    /// `https://`
    Https,
}

/// Each with its name and its usual port.
const SCHEMES: [(Scheme, &str, u16); 4] = [
    (Scheme::Mqtt, "mqtt", 1883),
    (Scheme::Mqtts, "mqtts", 8883),
    (Scheme::Http, "http", 80),
    (Scheme::Https, "https", 443),
];

impl Scheme {
    /// Whether it is a broker's, with or without TLS.
    pub fn is_mqtt(self) -> bool {
        matches!(self, Self::Mqtt | Self::Mqtts)
    }
}

/// `SCHEME://[USER[:PASSWORD]@]HOST[:PORT][/PATH]`.
///
/// It is displayed without its login, and without a web server's path, which is often the secret. Its errors quote neither.
#[derive(Clone)]
pub struct Address {
    /// How to speak to it.
    pub scheme: Scheme,
    /// The user and the password, with their `%XX` escapes undone.
    pub login: Option<(String, String)>,
    /// A name or an IP address. An IPv6 address keeps its brackets.
    pub host: String,
    /// The scheme's usual one, unless the address names another.
    pub port: u16,
    /// All that follows the host and the port, as it was written.
    pub path: String,
}

impl Address {
    /// The scheme, host and port.
    pub fn origin(&self) -> String {
        let (_, name, usual) = SCHEMES.into_iter().find(|(scheme, ..)| *scheme == self.scheme).unwrap_or(SCHEMES[0]);
        let port = if self.port == usual { String::new() } else { format!(":{}", self.port) };
        format!("{name}://{}{port}", self.host)
    }

    /// A broker's topic or filter: the path without its first slash, and with its escapes undone.
    pub fn topic(&self) -> String {
        unescape(self.path.strip_prefix('/').unwrap_or(&self.path))
    }
}

fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const ESCAPE: &str = "in a password, write / as %2F, ? as %3F and # as %23";
        let (name, rest) = text.trim().split_once("://").context("an address starts with a scheme, such as mqtt://")?;
        let Some((scheme, _, usual)) = SCHEMES.into_iter().find(|(_, known, _)| name.eq_ignore_ascii_case(known))
        else {
            bail!("{name}:// is none of mqtt://, mqtts://, http:// and https://");
        };
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        // Otherwise `me:12/34@host` would be the host `me`, and messages would show the password.
        ensure!(
            authority.contains('@') || !authority.contains(':') || !path.contains('@'),
            "the address can be read in two ways: {ESCAPE}, and after the host write @ as %40"
        );
        let (login, place) =
            authority.rsplit_once('@').map_or((None, authority), |(login, place)| (Some(login), place));
        let login = login.map(|login| login.split_once(':').unwrap_or((login, "")));
        let (host, port) = match place.rsplit_once(':').filter(|_| !place.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok().filter(|port| *port > 0)),
            None => (place, Some(usual)),
        };
        let port = port.with_context(|| format!("the address's port is not a number from 1 to 65535; {ESCAPE}"))?;
        let is_ipv6 = host.strip_prefix('[').and_then(|ip| ip.strip_suffix(']')?.parse::<std::net::Ipv6Addr>().ok());
        let is_name = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        ensure!(is_name || is_ipv6.is_some(), "the address has no host's name or IP address after {name}://");
        let login = login.map(|(user, password)| (unescape(user), unescape(password)));
        Ok(Self { scheme, login, host: host.into(), port, path: path.into() })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{}", self.origin(), if self.scheme.is_mqtt() { &self.path } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_shown_without_its_secrets() {
        let broker: Address = " MQTTS://me:p@ss%2Fword@[::1]/home/front%20door\n".parse().unwrap();
        assert_eq!(broker.login, Some(("me".into(), "p@ss/word".into())));
        assert_eq!((broker.port, &*broker.topic()), (8883, "home/front door"));
        assert_eq!(broker.to_string(), "mqtts://[::1]/home/front%20door");
        assert_eq!(
            "https://host:8443/hook/secret?key=secret".parse::<Address>().unwrap().to_string(),
            "https://host:8443"
        );
    }

    #[test]
    fn a_wrong_address_is_not_quoted() {
        for wrong in
            ["ftp://secret", "mqtt://me:12/secret@host/a", "http://me:secret/a", "http:///secret", "mqtt://a b/secret"]
        {
            assert!(!wrong.parse::<Address>().err().unwrap().to_string().contains("secret"), "{wrong}");
        }
    }
}
