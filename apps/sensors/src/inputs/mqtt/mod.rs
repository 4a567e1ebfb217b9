//! Readings that are published to an MQTT broker.

mod message;
mod pattern;

use anyhow::{Result, ensure};
use swing_actors::{Next, Source, SourceHealth, SourceInfo, graph::Interrupter};
use swing_connect::{
    address::Address,
    subscription::{Message, Subscription},
};

use self::pattern::Pattern;
use crate::Readings;

pub(super) struct MqttReadings {
    name: String,
    subscription: Subscription,
    pattern: Pattern,
    by: Vec<String>,
}

impl MqttReadings {
    pub fn open(address: &str, by: &[String]) -> Result<Self> {
        let address: Address = address.parse()?;
        ensure!(address.scheme.is_mqtt(), "readings come from mqtt:// or mqtts://, and not from {address}");
        let pattern = Pattern::new(&address.topic())?;
        let subscription = Subscription::new(&address, &pattern.filter())?;
        Ok(Self { name: address.to_string(), subscription, pattern, by: by.into() })
    }
}

impl Source for MqttReadings {
    type Out = Readings;

    fn next(&mut self) -> Result<Next<Readings>> {
        while let Some(Message { topic, payload }) = self.subscription.receive()? {
            match message::read(&self.pattern, &topic, &payload, &self.by) {
                Ok(readings) if readings.values.is_empty() => {}
                Ok(readings) => return Ok(Next::Tuple(readings)),
                Err(error) => return Ok(Next::Failed(error)),
            }
        }
        Ok(Next::End)
    }

    fn info(&self) -> SourceInfo {
        SourceInfo { name: Some(self.name.clone()), live: true, ..SourceInfo::default() }
    }

    fn interrupter(&self) -> Option<Interrupter> {
        Some(self.subscription.interrupter())
    }

    fn health(&self) -> Option<SourceHealth> {
        Some(self.subscription.health())
    }
}
