//! Replicas, shards and Distributed tables.

mod changes;
mod distributed;
mod hashes;
mod outages;
mod placement;
mod replicas;

use chsink_harness::{Node, Proxy};

use crate::support::*;

const WEIGHTS: [u32; 2] = [2, 5];

fn shards(urls: [String; 2], weights: [u32; 2]) -> Value {
    let shard = |name, at: usize| json!({"name": name, "urls": [urls[at]], "weight": weights[at]});
    json!({"urls": null, "shards": [shard("a", 0), shard("b", 1)]})
}

/// Two real servers with a table `t`, as the shards `a` and `b` of a sink that shards by `id`.
fn two_servers(columns: &str) -> (Rig, [Node; 2]) {
    let rig = Rig::new(BINARY);
    let nodes = Node::cluster(rig.database.name(), WEIGHTS);
    for node in &nodes {
        node.database.create_table("t", columns);
    }
    let clickhouse = shards(nodes.each_ref().map(Node::url), WEIGHTS);
    rig.configure(json!({"clickhouse": clickhouse, "tables": [{"name": "t", "shardBy": "id"}]}));
    (rig, nodes)
}

/// The rig's proxy as shard `a` and another as `b`, both in front of one table. Even ids are for
/// `a`.
fn two_proxies(rig: &Rig) -> Proxy {
    let b = Proxy::start();
    let clickhouse = shards([rig.proxy.url(), b.url()], [1, 1]);
    rig.configure(json!({"clickhouse": clickhouse, "tables": [{"name": "t", "shardBy": "id"}]}));
    b
}

#[track_caller]
fn await_stored(rig: &Rig, ids: impl IntoIterator<Item = u64>) {
    let ids = Vec::from_iter(ids);
    wait_until("enough rows are stored", || rig.database.count("t") >= ids.len() as u64);
    assert_stored(rig, "t", ids);
}

fn tokens(proxy: &Proxy) -> Vec<String> {
    let mut tokens: Vec<_> =
        proxy.inserts().iter().map(|insert| insert.token().unwrap().into()).collect();
    tokens.dedup();
    tokens
}
