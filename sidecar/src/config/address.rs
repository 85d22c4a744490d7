//! Where a table's rows can go. A sink with `urls` has one shard, which has no name.

use chsink_core::schema::TableId;
use chsink_crds::report::{Problem, Reason};
use chsink_crds::spec::{ClickHouse, Shard};

use super::Config;
use crate::clickhouse::Client;

/// One replica of one shard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub shard: String,
    pub url: String,
    /// Its shard has other replicas.
    pub is_one_of_several: bool,
}

impl Address {
    /// What a message starts with, to say which address it is about where there is a choice.
    pub fn prefix(&self, message: &str) -> String {
        let shard = (!self.shard.is_empty()).then(|| format!("shard {}: ", self.shard));
        let unnamed = self.is_one_of_several && !message.contains(&self.url);
        shard.into_iter().chain(unnamed.then(|| format!("{}: ", self.url))).collect()
    }

    pub fn blame(&self, mut problem: Problem) -> Problem {
        problem.message.insert_str(0, &self.prefix(&problem.message));
        problem
    }
}

pub(super) fn shards(server: &ClickHouse) -> Vec<Shard> {
    match server.shards.is_empty() {
        true => vec![Shard { name: String::new(), urls: server.urls.clone(), weight: 1 }],
        false => server.shards.clone(),
    }
}

impl Config {
    pub fn is_sharded(&self) -> bool {
        !self.spec.clickhouse.shards.is_empty()
    }

    pub fn has_shard(&self, name: &str) -> bool {
        self.shards.iter().any(|shard| shard.name == name)
    }

    /// Dead letters go to the first shard, so that a retry finds its token there.
    pub fn shards_of(&self, table: &TableId) -> &[Shard] {
        let for_letters = self.dead_letter_table().as_ref() == Some(table);
        &self.shards[..if for_letters { 1 } else { self.shards.len() }]
    }

    pub fn addresses(&self, table: &TableId) -> Vec<Address> {
        let replicas = self.shards_of(table).iter().flat_map(|Shard { name, urls, .. }| {
            let is_one_of_several = urls.len() > 1;
            urls.iter().map(move |url| Address {
                shard: name.clone(),
                url: url.clone(),
                is_one_of_several,
            })
        });
        replicas.collect()
    }

    pub fn client(&self, Address { url, .. }: &Address) -> Result<Client, Problem> {
        let left = || Reason::Unreachable.because(format!("{url} has left the spec"));
        self.clients.as_ref().map_err(Clone::clone)?.get(url).cloned().ok_or_else(left)
    }
}
