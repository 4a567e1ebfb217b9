//! A topic whose wildcards may have names, as in `greenhouse/+room/#`. What they match becomes a tag.

use anyhow::{Result, ensure};

use crate::Tags;

const WILDCARDS: [char; 2] = ['+', '#'];

pub(super) struct Pattern(Vec<String>);

impl Pattern {
    pub fn new(text: &str) -> Result<Self> {
        let is_plain = |key: &str| key.chars().all(|letter| letter.is_alphanumeric() || "_-.".contains(letter));
        ensure!(
            text.split('/').filter_map(|level| level.strip_prefix(WILDCARDS)).all(is_plain),
            "a wildcard in {text:?} is misnamed: write + or #, or add a tag's key, as in +room"
        );
        Ok(Self(text.split('/').map(String::from).collect()))
    }

    /// What the broker is asked for.
    pub fn filter(&self) -> String {
        let levels = self.0.iter().map(|level| if level.starts_with(WILDCARDS) { &level[..1] } else { level.as_str() });
        Vec::from_iter(levels).join("/")
    }

    /// The tags in a topic that matches, and its levels that no `+KEY` has taken.
    pub fn split<'a>(&self, topic: &'a str) -> (Tags, Vec<&'a str>) {
        let levels = Vec::from_iter(topic.split('/'));
        let (mut tags, mut rest) = (Tags::from([("topic".into(), topic.into())]), Vec::new());
        for (place, &level) in levels.iter().enumerate() {
            match self.0.get(place).and_then(|own| own.split_at_checked(1)).filter(|(_, key)| !key.is_empty()) {
                Some(("+", key)) => _ = tags.insert(key.to_lowercase(), level.into()),
                Some(("#", key)) => {
                    tags.insert(key.to_lowercase(), levels[place..].join("/"));
                    rest.push(level);
                }
                _ => rest.push(level),
            }
        }
        (tags, rest)
    }
}
