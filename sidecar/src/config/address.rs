//! Where a table's rows can go.

use chsink_core::schema::TableId;
use chsink_crds::report::{Problem, Reason};
use chsink_crds::spec;

use super::Config;
use crate::clickhouse::Client;
use crate::spill::{Scope, ShardName};

/// Tells a sink's shards apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ShardId {
    /// The only shard of a sink that has `clickhouse.urls`.
    Sole,
    /// One of `clickhouse.shards`.
    Named(ShardName),
}

impl ShardId {
    /// The shard that the records in `scope` are sent to. Only a sink without `clickhouse.shards`
    /// sends a batch whole.
    pub fn receiving(scope: &Scope) -> Self {
        scope.shard().cloned().map_or(Self::Sole, Self::Named)
    }

    /// Which of a batch's records are sent to this shard.
    pub fn scope(&self) -> Scope {
        self.name().cloned().map_or(Scope::Whole, Scope::On)
    }

    pub fn name(&self) -> Option<&ShardName> {
        match self {
            Self::Sole => None,
            Self::Named(name) => Some(name),
        }
    }

    /// The shard as `/status` and metrics spell it. That is empty for the sole shard.
    pub fn label(&self) -> &str {
        self.name().map_or("", ShardName::as_str)
    }
}

/// A shard of the configuration in force.
pub struct ConfiguredShard {
    pub id: ShardId,
    /// The addresses of its replicas.
    pub urls: Vec<String>,
    pub weight: u32,
}

/// One replica of one shard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub shard: ShardId,
    pub url: String,
    /// Its shard has other replicas.
    pub is_one_of_several: bool,
}

impl Address {
    /// The start of a message about this address. It names the shard and the URL where there are several.
    pub fn prefix(&self) -> String {
        let url = if self.is_one_of_several { format!("{}: ", self.url) } else { String::new() };
        self.shard_prefix() + &url
    }

    fn shard_prefix(&self) -> String {
        self.shard.name().map(|shard| format!("shard {shard}: ")).unwrap_or_default()
    }

    /// `problem`, with a message that says which address has it.
    pub fn blame(&self, mut problem: Problem) -> Problem {
        let names_url = problem.message.contains(&self.url);
        let prefix = if names_url { self.shard_prefix() } else { self.prefix() };
        problem.message.insert_str(0, &prefix);
        problem
    }
}

pub(super) fn shards(server: &spec::ClickHouse) -> anyhow::Result<Vec<ConfiguredShard>> {
    if server.shards.is_empty() {
        return Ok(vec![ConfiguredShard {
            id: ShardId::Sole,
            urls: server.urls.clone(),
            weight: 1,
        }]);
    }
    let configure = |spec::Shard { name, urls, weight }| {
        Ok(ConfiguredShard { id: ShardId::Named(ShardName::try_from(name)?), urls, weight })
    };
    server.shards.iter().cloned().map(configure).collect()
}

impl Config {
    pub fn is_sharded(&self) -> bool {
        !self.spec.clickhouse.shards.is_empty()
    }

    /// The names of `clickhouse.shards`, in order.
    pub fn shard_names(&self) -> impl Iterator<Item = &ShardName> {
        self.shards.iter().filter_map(|shard| shard.id.name())
    }

    /// Dead letters always go to the first shard, so that a retry finds its token there.
    pub fn shards_of(&self, table: &TableId) -> &[ConfiguredShard] {
        let is_for_letters = self.dead_letter_table().as_ref() == Some(table);
        if is_for_letters { &self.shards[..1] } else { &self.shards }
    }

    pub fn addresses(&self, table: &TableId) -> Vec<Address> {
        let mut addresses = Vec::new();
        for ConfiguredShard { id, urls, .. } in self.shards_of(table) {
            addresses.extend(urls.iter().map(|url| Address {
                shard: id.clone(),
                url: url.clone(),
                is_one_of_several: urls.len() > 1,
            }));
        }
        addresses
    }

    pub fn client(&self, Address { url, .. }: &Address) -> Result<Client, Problem> {
        let clients = self.clients.as_ref().map_err(Clone::clone)?;
        let client = clients.get(url).cloned();
        client.ok_or_else(|| Reason::Unreachable.because(format!("{url} has left the spec")))
    }
}
