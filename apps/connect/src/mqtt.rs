//! Connections to an MQTT broker, and publishing results there.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
pub use rumqttc;
use rumqttc::{
    Client, ConnectReturnCode, Connection, ConnectionError, Event, MqttOptions, Packet, QoS, TlsConfiguration,
    Transport,
};
use swing_actors::graph::MAX_TUPLE_BYTES;

pub use crate::outbox::Trouble;
use crate::{
    address::{Address, Scheme},
    outbox::{Message, Receiver},
    tls,
};

const KEEP_ALIVE: Duration = Duration::from_secs(30);
/// What Mosquitto itself keeps in flight by default.
const WINDOW: usize = 20;
/// Binary data grows by a third in JSON.
const MAX_PACKET_BYTES: usize = 2 * MAX_TUPLE_BYTES;
/// A large result on a slow link takes a while to be written.
const WRITE_WITHIN_SECONDS: u64 = 30;

/// How to reach the broker at `address` with MQTT 3.1.1: its login, TLS if it asks for that, and a new client id.
pub fn options(address: &Address) -> Result<MqttOptions> {
    // Every broker takes an id of up to 23 letters and digits.
    let mut options = MqttOptions::new(format!("swing{:016x}", rand::random::<u64>()), &address.host, address.port);
    options.set_keep_alive(KEEP_ALIVE).set_max_packet_size(MAX_PACKET_BYTES, MAX_PACKET_BYTES);
    if let Some((user, password)) = &address.login {
        options.set_credentials(user, password);
    }
    if address.scheme == Scheme::Mqtts {
        options.set_transport(Transport::Tls(TlsConfiguration::Rustls(tls::for_mqtt()?)));
    }
    Ok(options)
}

/// What a connection's error means, in words for the user that hold no secret.
pub fn trouble(error: &ConnectionError) -> Trouble {
    use ConnectReturnCode::{BadUserNamePassword, NotAuthorized, ServiceUnavailable};
    match error {
        ConnectionError::ConnectionRefused(BadUserNamePassword | NotAuthorized) => {
            Trouble::Lasting("the broker refused the login; check the user and the password in the address".into())
        }
        ConnectionError::ConnectionRefused(code) if *code != ServiceUnavailable => {
            Trouble::Lasting(format!("the broker refused the connection: {code:?}"))
        }
        ConnectionError::Io(error) => Trouble::Passing(error.to_string()),
        _ => tls::refusal(error).map_or_else(|| Trouble::Passing(error.to_string()), Trouble::Lasting),
    }
}

pub(crate) struct Publisher {
    address: Address,
    topic: String,
    options: MqttOptions,
    /// With when it was last used.
    session: Option<(Client, Connection, Instant)>,
}

impl Publisher {
    pub fn new(address: Address) -> Result<Self> {
        let topic = address.topic();
        ensure!(!topic.is_empty(), "{address} names no topic: add one, as in {}/swing/results", address.origin());
        ensure!(
            !topic.contains(['+', '#', '\0']) && !topic.starts_with('$') && topic.len() <= usize::from(u16::MAX),
            "nothing can be published to {address}: a topic has no + or #, and does not start with $"
        );
        Ok(Self { options: options(&address)?, address, topic, session: None })
    }

    fn connect(&self) -> Result<(Client, Connection), Trouble> {
        let (client, mut connection) = Client::new(self.options.clone(), WINDOW);
        connection.eventloop.network_options.set_tcp_nodelay(true);
        wait_for(&mut connection, |packet| matches!(packet, Packet::ConnAck(_)))?;
        connection.eventloop.network_options.set_connection_timeout(WRITE_WITHIN_SECONDS);
        Ok((client, connection))
    }
}

/// A broker that has fallen silent shows by the ping that it does not answer.
fn wait_for(connection: &mut Connection, is_wanted: fn(&Packet) -> bool) -> Result<(), Trouble> {
    for event in connection.iter() {
        if matches!(event.map_err(|error| trouble(&error))?, Event::Incoming(packet) if is_wanted(&packet)) {
            return Ok(());
        }
    }
    Err(Trouble::Passing("the connection has closed".into()))
}

impl Receiver for Publisher {
    fn name(&self) -> String {
        self.address.to_string()
    }

    fn window(&self) -> usize {
        WINDOW
    }

    fn send(&mut self, messages: &[Arc<Message>], acknowledged: &mut dyn FnMut()) -> Result<(), Trouble> {
        // Nothing pings the broker between results, so it will have dropped a session that was idle for long.
        let (client, mut connection) = match self.session.take().filter(|(.., used)| used.elapsed() < KEEP_ALIVE) {
            Some((client, connection, _)) => (client, connection),
            None => self.connect()?,
        };
        for message in messages {
            if message.json.len() + self.topic.len() + 16 > MAX_PACKET_BYTES {
                return Err(Trouble::Lasting(format!("a result is over the limit of {} MB", MAX_PACKET_BYTES >> 20)));
            }
            let queued = client.try_publish(&self.topic, QoS::AtLeastOnce, false, message.json.as_bytes());
            queued.map_err(|error| Trouble::Passing(error.to_string()))?;
        }
        // A broker acknowledges in the order in which it received.
        for _ in messages {
            wait_for(&mut connection, |packet| matches!(packet, Packet::PubAck(_)))?;
            acknowledged();
        }
        self.session = Some((client, connection, Instant::now()));
        Ok(())
    }
}
