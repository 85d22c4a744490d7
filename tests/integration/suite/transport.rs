//! Compression and TLS, on both sides of the sink.

use std::io::Write;
use std::sync::Arc;

use chsink_harness::{Authority, Identity, Proxy};
use rustls::{ClientConnection, StreamOwned};

use crate::support::*;

const CERTIFICATE_LOGIN: &str = "x-clickhouse-ssl-certificate-auth";

#[test]
fn every_compression_of_an_insert_stores_the_same_rows() {
    for (name, header) in
        [("Lz4", Some("lz4")), ("Zstd", Some("zstd")), ("Gzip", Some("gzip")), ("None", None)]
    {
        let rig = rig("id UInt64, s String");
        rig.configure(json!({"clickhouse": {"compression": name}}));
        serve(&rig).accept("t?wait=stored", wide_rows(0..500));
        assert_stored(&rig, "t WHERE s = repeat('x', 1000)", 0..500);
        let insert = &rig.proxy.inserts()[0];
        assert_eq!(insert.header("content-encoding"), header);
        assert_eq!(insert.body_bytes < 100_000, header.is_some(), "{name}");
    }
}

#[test]
fn a_compressed_request_is_read_to_its_last_frame() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    for encoding in ENCODINGS {
        let frames = [0..5, 5..10].map(|ids| compress(encoding, rows(ids).as_bytes()));
        server
            .post_with("t?wait=stored", &[("content-encoding", encoding)], frames.concat())
            .is(200);
        assert_stored(&rig, "t", 0..10);
        rig.database.query("TRUNCATE t");
    }
}

#[test]
fn a_request_that_does_not_decompress_to_its_end_is_refused_whole() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    for encoding in ENCODINGS {
        let whole = compress(encoding, rows(0..20_000).as_bytes());
        let plain = rows(0..3);
        for body in [&whole[..whole.len() / 2], &whole[..whole.len() - 4], plain.as_bytes()] {
            let reply = server.post_with("t", &[("content-encoding", encoding)], body);
            assert_eq!(reply.status, 400, "{} of {} bytes of {encoding}", body.len(), whole.len());
        }
    }
    let unknown = server.post_with("t", &[("content-encoding", "snappy")], rows(0..1));
    assert_mentions(&unknown.is(400).error(), &["snappy"]);
    assert_accounts(&server, [0; 5]);
}

/// Points the sink at ClickHouse through a TLS proxy, trusting `trusted`.
fn behind_tls(rig: &Rig, proxy: rustls::ServerConfig, trusted: &Authority) -> Proxy {
    let proxy = Proxy::start_tls(proxy);
    rig.write("secrets/tls/clickhouse-ca.crt", trusted.certificate());
    rig.configure(json!({"clickhouse": {"urls": [proxy.url()], "tlsSecretRef": {"name": "tls"}}}));
    proxy
}

#[test]
fn clickhouse_is_trusted_only_under_the_mounted_authority() {
    let rig = rig("id UInt64");
    let authority = Authority::generate();
    let proxy = behind_tls(&rig, authority.server("127.0.0.1", None), &Authority::generate());
    let server = rig.serve();
    server.accept("t", rows(0..3));
    assert_mentions(&await_reason(&server, "Unreachable"), &["certificate"]);
    assert_eq!(proxy.requests().len(), 0);

    rig.write("secrets/tls/clickhouse-ca.crt", authority.certificate());
    server.flush();
    assert_stored(&rig, "t", 0..3);
}

#[test]
fn a_certificate_for_another_name_is_refused() {
    let rig = rig("id UInt64");
    let authority = Authority::generate();
    let proxy = behind_tls(&rig, authority.server("other.invalid", None), &authority);
    assert_mentions(&await_reason(&rig.serve(), "Unreachable"), &["certificate"]);
    assert_eq!(proxy.requests().len(), 0);
}

#[test]
fn a_client_certificate_is_presented_to_a_server_that_demands_one() {
    let rig = rig("id UInt64");
    let servers = Authority::generate();
    let clients = Authority::generate();
    let proxy = behind_tls(&rig, servers.server("127.0.0.1", Some(&clients)), &servers);
    let server = rig.serve();
    server.accept("t", rows(0..3));
    await_reason(&server, "Unreachable");
    assert_eq!(proxy.requests().len(), 0);

    let identity = clients.issue("chsink.invalid");
    rig.write("secrets/tls/clickhouse-tls.crt", identity.certificate);
    rig.write("secrets/tls/clickhouse-tls.key", identity.key);
    server.flush();
    assert_stored(&rig, "t", 0..3);
}

#[test]
fn a_self_signed_certificate_is_trusted_only_if_it_is_the_mounted_one() {
    let rig = rig("id UInt64");
    let identity = Identity::self_signed();
    let _proxy = behind_tls(&rig, identity.open_server(), &Authority::generate());
    let server = rig.serve();
    server.accept("t", rows(0..3));
    assert_mentions(&await_reason(&server, "Unreachable"), &["certificate"]);
    rig.write("secrets/tls/clickhouse-ca.crt", identity.certificate);
    server.flush();
    assert_stored(&rig, "t", 0..3);
}

/// The test servers have no TLS, so the proxy stands for one that refuses the other way of logging in.
#[test]
fn a_client_certificate_without_a_password_logs_in_by_whichever_way_the_server_takes() {
    for by_certificate in [true, false] {
        let rig = rig("id UInt64");
        let authority = Authority::generate();
        let proxy = behind_tls(&rig, authority.server("127.0.0.1", Some(&authority)), &authority);
        let identity = authority.issue("chsink.invalid");
        rig.write("secrets/tls/clickhouse-tls.crt", identity.certificate);
        rig.write("secrets/tls/clickhouse-tls.key", identity.key);
        rig.write("secrets/login/clickhouse-username", "default");
        rig.configure(json!({"clickhouse": {"credentialsSecretRef": {"name": "login"}}}));
        proxy.set_rule(move |request| {
            let asks = request.header(CERTIFICATE_LOGIN) == Some("on");
            Some(if asks == by_certificate {
                Fault::NoHeader(CERTIFICATE_LOGIN)
            } else {
                Fault::Code(516)
            })
        });
        serve(&rig).accept("t?wait=stored", rows(0..3));
        assert_stored(&rig, "t", 0..3);
        let insert = &proxy.inserts()[0];
        let login = ["x-clickhouse-user", "x-clickhouse-key", CERTIFICATE_LOGIN]
            .map(|name| insert.header(name));
        assert_eq!(login, [Some("default"), None, by_certificate.then_some("on")]);
    }
}

#[test]
fn the_ingest_port_speaks_only_tls_and_picks_up_a_renewed_certificate() {
    let rig = rig("id UInt64");
    let mount = |authority: &Authority| {
        let identity = authority.issue("localhost");
        rig.write("secrets/front/tls.crt", identity.certificate);
        rig.write("secrets/front/tls.key", identity.key);
    };
    let first = Authority::generate();
    let second = Authority::generate();
    mount(&first);
    rig.configure(json!({"ingest": {"tlsSecretRef": {"name": "front"}}}));
    let server = serve(&rig);
    let post = |trusted: &Authority, id| {
        let client =
            ClientConnection::new(Arc::new(trusted.client()), "localhost".try_into().unwrap());
        let mut stream = StreamOwned::new(client.unwrap(), connect(&server));
        stream.write_all(&raw_request("content-length: 9", &rows(id..id + 1))).ok()?;
        read_status(stream)
    };

    // A client that never finishes its handshake must not hold up the next.
    let _silent = connect(&server);
    assert_eq!(post(&first, 0), Some(200));
    assert!(
        !server
            .try_post("/v1/tables/t", &[], rows(9..10).as_bytes())
            .is_ok_and(|r| r.status == 200)
    );
    mount(&second);
    wait_until("the new certificate is served", || post(&second, 1) == Some(200));
    assert_accounts(&server, [2, 2, 0, 0, 0]);
    assert_stored(&rig, "t", 0..2);
}
