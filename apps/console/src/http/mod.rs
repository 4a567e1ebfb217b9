//! `--http`: where a device serves its dashboard, and how `status` and `top` find it again.

mod client;
#[cfg(feature = "dashboard")]
mod dashboard;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::Result;
use swing_actors::Device;

pub(crate) use self::client::PeerArgs;
use crate::links::{DashboardLinks, Links};

/// Near the swarm's own port, and claimed by no common program.
pub(crate) const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 7480);
/// Fixes the token, for a scraper or a bookmark that must outlast a restart.
pub(crate) const TOKEN_VARIABLE: &str = "SWING_HTTP_TOKEN";

/// The token in [`TOKEN_VARIABLE`], without the line break that a secret's file often ends in.
pub(crate) fn fixed_token() -> Option<String> {
    std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.is_empty()).map(|token| token.trim().into())
}

/// The value of `--http`.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum Http {
    Off,
    At(SocketAddr),
}

impl std::str::FromStr for Http {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_lowercase().replace("localhost", "127.0.0.1");
        if text == "off" {
            return Ok(Self::Off);
        }
        let with_default_port = |ip: IpAddr| SocketAddr::new(ip, DEFAULT_ADDRESS.port());
        let address = text.parse().or_else(|_| text.parse().map(with_default_port));
        address.map(Self::At).map_err(|_| "give IP:PORT, such as 127.0.0.1:7480 or 0.0.0.0:7480, or `off`")
    }
}

impl TryFrom<String> for Http {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// Serves `device`'s dashboard as `--http` asks, and leaves its links for `swing links`, until the answer is dropped.
pub(crate) fn serve(http: Option<Http>, device: &Device, join: String, is_master: bool) -> Result<impl Sized + use<>> {
    let (served, dashboard) = start(http, device, is_master.then(|| join.clone()))?.unzip();
    Ok((served, Links { is_master, join, dashboard }.leave()))
}

#[cfg(feature = "dashboard")]
fn start(
    http: Option<Http>,
    device: &Device,
    join: Option<String>,
) -> Result<Option<(swing_web::Dashboard, DashboardLinks)>> {
    match http {
        Some(Http::Off) => Ok(None),
        Some(Http::At(address)) => dashboard::start(Some(address), device, join).map(Some),
        // A dashboard that nobody asked for is not worth stopping for.
        None => Ok(dashboard::start(None, device, join).inspect_err(|error| tracing::warn!("{error:#}")).ok()),
    }
}

#[cfg(not(feature = "dashboard"))]
fn start(http: Option<Http>, _: &Device, _: Option<String>) -> Result<Option<((), DashboardLinks)>> {
    let Some(Http::At(address)) = http else { return Ok(None) };
    anyhow::bail!("cannot serve on {address}: this program was built without the `dashboard` feature")
}
