//! Posting results to a web server.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use ureq::{Agent, http::Uri};

use crate::{
    address::{Address, Scheme},
    outbox::{Message, Receiver, Trouble},
    tls,
};

const CONNECT_WITHIN: Duration = Duration::from_secs(4);
/// A request that takes longer is sent again.
const ANSWER_WITHIN: Duration = Duration::from_secs(60);
/// A connection is used again only if its answer has been read, which is worth it for a short one.
const LONGEST_ANSWER: u64 = 64 << 10;

pub(crate) struct Webhook {
    address: Address,
    uri: Uri,
    agent: Agent,
}

impl Webhook {
    pub fn new(address: Address) -> Result<Self> {
        let uri = format!("{}{}", address.origin(), address.path).parse();
        let uri = uri
            .map_err(|_| anyhow!("the path at {address} has a character that must be escaped, as a space is by %20"))?;
        // A redirect would turn the POST into a GET, whose success says nothing of the result.
        let config = Agent::config_builder().max_redirects(0).http_status_as_error(false);
        let config = config.timeout_connect(Some(CONNECT_WITHIN)).timeout_global(Some(ANSWER_WITHIN));
        let config = if address.scheme == Scheme::Https { config.tls_config(tls::for_http()) } else { config };
        Ok(Self { address, uri, agent: config.build().new_agent() })
    }

    fn post(&self, message: &Message) -> Result<(), Trouble> {
        let mut request = self.agent.post(&self.uri).content_type("application/json");
        if let Some((user, password)) = &self.address.login {
            let login = data_encoding::BASE64.encode(format!("{user}:{password}").as_bytes());
            request = request.header("Authorization", format!("Basic {login}"));
        }
        let answer =
            request.header("Idempotency-Key", &message.id).send(&message.json).map_err(|error| match error {
                ureq::Error::Io(error) => {
                    tls::refusal(&error).map_or_else(|| Trouble::Passing(error.to_string()), Trouble::Lasting)
                }
                error => Trouble::Passing(error.to_string()),
            })?;
        let status = answer.status();
        let _ = answer.into_body().with_config().limit(LONGEST_ANSWER).read_to_vec();
        let answered = format!("it answered {status}");
        match status.as_u16() {
            200..=299 => Ok(()),
            300..=399 => Err(Trouble::Lasting(answered + "; give the address that it redirects to")),
            401 | 403 => Err(Trouble::Lasting(answered + "; check the user, password or token in the address")),
            408 | 425 | 429 | 500 | 502.. => Err(Trouble::Passing(answered)),
            _ => Err(Trouble::Lasting(answered)),
        }
    }
}

impl Receiver for Webhook {
    fn name(&self) -> String {
        self.address.to_string()
    }

    /// Requests that overlap may be served out of order.
    fn window(&self) -> usize {
        1
    }

    fn send(&mut self, messages: &[Arc<Message>], acknowledged: &mut dyn FnMut()) -> Result<(), Trouble> {
        messages.iter().try_for_each(|message| self.post(message).map(|()| acknowledged()))
    }
}
