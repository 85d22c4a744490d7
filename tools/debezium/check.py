#!/usr/bin/env python3
"""Hold tables that real Debezium fills through chsink to their source, in every key.

    tools/with-clickhouse tools/debezium/check.py CHSINK [postgres|mysql]...

Five writers contend for a few keys at a time, through snapshots and kills of the connector and of
chsink. Then the connector loses its offsets, and MySQL's binlog starts again. All is on loopback.
It needs a JDK, Debian's Postgres and micromamba.
"""

import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from threading import Event

HERE = Path(__file__).parent
TOOLS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "chsink/debezium"
WRITERS = 5
# The contended keys move on at this pace, so that each is left as some race has left it.
KEYS_PER_SECOND = 40
PATIENCE_SECONDS = 120
SIGNALS = "CREATE TABLE signals (id varchar(64) PRIMARY KEY, type varchar(40), data varchar(2000))"
# Postgres refuses to run as root.
UNPRIVILEGED = 65534 if os.geteuid() == 0 else None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            if holds():
                return
        except (OSError, subprocess.CalledProcessError):
            pass
        time.sleep(0.2)
    raise TimeoutError(f"gave up waiting until {what}")


def fetch(url: str, body: str | None = None) -> str:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, None if body is None else body.encode()) as reply:
        return str(reply.read().decode())


def clickhouse(sql: str) -> str:
    return fetch(os.environ["CHSINK_TEST_CLICKHOUSE"], sql)


class Process:
    """A program that can be killed and started again. Its output goes to a file."""

    def __init__(self, command: list[str], log: Path, user: int | None = None) -> None:
        self.command, self.log, self.user = command, log, user
        self.start()

    def start(self) -> None:
        with self.log.open("a") as log:
            self.child = subprocess.Popen(
                self.command, stdout=log, stderr=log, cwd=self.log.parent, user=self.user
            )

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()

    def stop(self) -> None:
        self.child.terminate()
        self.child.wait()


class Source(ABC):
    """A database server, whose schema or database `shop` has the captured tables."""

    server: Process
    client: list[str]
    settings: dict[str, object]
    upsert: str
    sleep: str

    def run(self, sql: str) -> str:
        done = subprocess.run(self.client, input=sql, text=True, capture_output=True, check=True)
        return done.stdout

    @abstractmethod
    def lose_log(self) -> None:
        """Makes the connector's position useless."""


class Postgres(Source):
    upsert = "INSERT INTO shop.t VALUES ({0}, {1}, NULL) ON CONFLICT (id) DO UPDATE SET val = {1}"
    sleep = "SELECT pg_sleep({})"

    def __init__(self, folder: Path) -> None:
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        port = free_port()
        init = [f"{programs}/initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8"]
        subprocess.run(init, cwd=folder, user=UNPRIVILEGED, check=True, capture_output=True)
        options = ["wal_level=logical", "deadlock_timeout=20ms", "listen_addresses=127.0.0.1"]
        command = [f"{programs}/postgres", "-D", "data", "-p", str(port), "-k", "", "-F"]
        command += [f"--{option}" for option in options]
        self.server = Process(command, folder / "server.log", UNPRIVILEGED)
        self.client = [f"{programs}/psql", "-XAtq", "-F", "\t", "-P", "null=NULL"]
        self.client += ["-h", "127.0.0.1", "-p", str(port), "-U", "postgres"]
        self.settings = {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "database.port": port,
            "database.user": "postgres",
            "database.dbname": "postgres",
        }

    def lose_log(self) -> None:
        drop = "SELECT 'dropped', pg_drop_replication_slot('debezium')"
        wait_until("the slot is free", lambda: self.run(drop))


class MySql(Source):
    upsert = "INSERT INTO shop.t VALUES ({0}, {1}, NULL) ON DUPLICATE KEY UPDATE val = {1}"
    sleep = "DO sleep({})"

    def __init__(self, folder: Path) -> None:
        port = free_port()
        server = [f"{TOOLS}/mysql/bin/mysqld", "--no-defaults", f"--datadir={folder}/data"]
        server += ["--user=root"] if UNPRIVILEGED else []
        subprocess.run([*server, "--initialize-insecure"], check=True, capture_output=True)
        server += [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={folder}/socket"]
        server += ["--mysqlx=OFF", "--binlog-transaction-compression=ON", "--default-time-zone=+00:00"]
        self.server = Process(server, folder / "server.log")
        self.client = [f"{TOOLS}/mysql/bin/mysql", "--no-defaults", "-BNn", "--force"]
        self.client += ["-h", "127.0.0.1", "-P", str(port), "-u", "root"]
        self.settings = {
            "connector.class": "io.debezium.connector.mysql.MySqlConnector",
            "database.port": port,
            "database.user": "root",
            "database.password": "",
            "database.server.id": 99,
            "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
            "schema.history.internal.file.filename": "history.dat",
        }

    def lose_log(self) -> None:
        self.run("RESET BINARY LOGS AND GTIDS")


def start_connector(settings: dict[str, object], folder: Path, url: str) -> Process:
    defaults: dict[str, object] = {
        "name": "check",
        "topic.prefix": "check",
        "database.hostname": "127.0.0.1",
        "offset.storage": "org.apache.kafka.connect.storage.FileOffsetBackingStore",
        "offset.storage.file.filename": "offsets.dat",
        "offset.flush.interval.ms": 2000,
        "poll.interval.ms": 50,
        "signal.data.collection": "shop.signals",
        "incremental.snapshot.chunk.size": 100,
        "converter.replace.null.with.default": "false",
    }
    lines = [f"{name}={value}\n" for name, value in (defaults | settings).items()]
    (folder / "connector.properties").write_text("".join(lines))
    command = ["java", "-XX:TieredStopAtLevel=1", "-Dlog4j2.level=INFO", "-cp", f"{TOOLS}/libs/*"]
    command += [str(HERE.resolve() / "Connector.java"), "connector.properties", url, "events.jsonl"]
    return Process(command, folder / "connector.log")


def transaction(source: Source, rng: random.Random, first_key: int) -> str:
    statements = ["BEGIN"]
    for _ in range(rng.randint(1, 4)):
        key, value = first_key + rng.randrange(5), rng.randrange(1 << 30)
        update = f"UPDATE shop.t SET val = {value} WHERE id = {key}"
        delete = f"DELETE FROM shop.t WHERE id = {key}"
        pause = source.sleep.format(rng.random() / 100)
        statements += rng.choice([
            [source.upsert.format(key, value), pause],
            [f"INSERT INTO shop.t (id, val) VALUES ({key}, {value})"],
            [update, pause, update.replace("val =", "val = 1 +")],
            [update, pause, delete],
            [f"UPDATE shop.t SET id = id + 1 WHERE id = {key}"],
        ])
    return ";\n".join([*statements, "COMMIT", "SELECT 'done';\n"])


def write(source: Source, seed: int, start: float, stop: Event) -> None:
    """Transactions that deadlock or break the key fail, and that is part of the load."""
    rng = random.Random(seed)
    pipe = subprocess.PIPE
    with subprocess.Popen(
        source.client, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True, bufsize=1
    ) as client:
        assert client.stdin and client.stdout
        while not stop.is_set():
            first_key = int((time.monotonic() - start) * KEYS_PER_SECOND)
            client.stdin.write(transaction(source, rng, first_key))
            assert "done\n" in client.stdout


@contextmanager
def writers(source: Source) -> Iterator[None]:
    stop, start = Event(), time.monotonic()
    with ThreadPoolExecutor(WRITERS) as pool:
        running = [pool.submit(write, source, seed, start, stop) for seed in range(WRITERS)]
        try:
            yield
        finally:
            stop.set()
        for writer in running:
            writer.result()


class Pipeline:
    """The source's table `t` fills the tables `Position` and `Arrival`, each in that order."""

    def __init__(self, chsink: str, source: Source, folder: Path, running: ExitStack) -> None:
        self.source, self.folder, self.marks = source, folder, count(1)
        self.database = f"debezium_{random.getrandbits(32)}"
        clickhouse(f"CREATE DATABASE {self.database}")
        tables = []
        for order in ["Position", "Arrival"]:
            clickhouse(
                f"CREATE TABLE {self.database}.{order} (id Int32, val Int64, note Nullable(String), "
                "ver UInt64, gone UInt8) ENGINE = ReplacingMergeTree(ver, gone) ORDER BY id "
                "SETTINGS non_replicated_deduplication_window = 1000"
            )
            changelog = {"format": "Debezium", "sources": ["shop.t"], "order": order}
            tables.append({"name": order, "changelog": changelog})
        target = {"urls": [os.environ["CHSINK_TEST_CLICKHOUSE"]], "database": self.database}
        spec = {"clickhouse": target, "tables": tables, "batch": {"maxWait": "200ms"}}
        manifest = {"apiVersion": "chsink.dev/v1", "kind": "ClickHouseSink", "spec": spec}
        (folder / "sink.json").write_text(json.dumps(manifest | {"metadata": {"name": "check"}}))
        self.ingest, self.admin = (f"127.0.0.1:{free_port()}" for _ in range(2))
        command = [chsink, "serve", "--config", "sink.json", "--spill-dir", "spill"]
        command += ["--listen", self.ingest, "--admin-listen", self.admin]
        self.sink = Process(command, folder / "chsink.log")
        running.callback(self.sink.kill)
        self.connector = start_connector(source.settings, folder, f"http://{self.ingest}/v1/changes")
        running.callback(self.connector.kill)

    def catch_up(self) -> None:
        """Returns once a change that is made now has arrived, and so have all before it."""
        mark = next(self.marks)
        self.source.run(self.source.upsert.format(-1, mark))
        arrived = f"SELECT 1 FROM {self.database}.Arrival WHERE id = -1 AND val = {mark}"
        wait_until("the connector has caught up", lambda: clickhouse(arrived))
        fetch(f"http://{self.ingest}/v1/flush", "")

    def snapshot(self, kind: str) -> None:
        data = json.dumps({"data-collections": ["shop.t"], "type": kind})
        self.source.run(f"INSERT INTO shop.signals VALUES ('{kind}', 'execute-snapshot', '{data}')")

    def reports(self) -> list[dict[str, object]]:
        return list(json.loads(fetch(f"http://{self.admin}/status"))["tables"])

    def count_wrong_keys(self, table: str) -> int:
        select = "SELECT id, val, coalesce(note, 'NULL') FROM"
        source = set(self.source.run(f"{select} shop.t").splitlines())
        stored = set(clickhouse(f"{select} {self.database}.{table} FINAL").splitlines())
        wrong = {row.split("\t")[0] for row in source ^ stored}
        print(f"  {table}: {len(wrong)} wrong keys; the source has {len(source)}", flush=True)
        return len(wrong)


def check(chsink: str, source: Source, folder: Path, running: ExitStack) -> None:
    wait_until("the database is up", lambda: source.run("SELECT 1"))
    source.run("CREATE SCHEMA shop")
    source.run(SIGNALS.replace("signals", "shop.signals"))
    source.run("CREATE TABLE shop.t (id int PRIMARY KEY, val bigint, note varchar(9) DEFAULT 'new')")
    has_binlog = isinstance(source, MySql)
    if has_binlog:
        source.run("FLUSH BINARY LOGS;" * 4)

    with writers(source):
        pipeline = Pipeline(chsink, source, folder, running)
        # Twice, since the first mark may be in the snapshot.
        pipeline.catch_up()
        pipeline.catch_up()
        for kind in ["incremental", "blocking"]:
            pipeline.snapshot(kind)
            for process in [pipeline.sink, pipeline.connector, pipeline.sink]:
                time.sleep(3)
                process.kill()
                process.start()
                pipeline.catch_up()
    pipeline.catch_up()
    events = [json.loads(line) for line in (folder / "events.jsonl").read_text().splitlines()]
    sources = [event["payload"].get("source", {}) for event in events if event]
    kinds = {source.get("snapshot") for source in sources}
    print(f"{type(source).__name__}: after {len(events)} events")
    assert {"incremental", "last"} <= kinds, f"only these kinds of snapshot were taken: {kinds}"
    assert pipeline.count_wrong_keys("Position") + pipeline.count_wrong_keys("Arrival") == 0
    assert not any("warnings" in report for report in pipeline.reports()), pipeline.reports()

    # No snapshot removes a row that was deleted unseen, so only updates are made meanwhile.
    pipeline.connector.kill()
    for state in folder.glob("*.dat"):
        state.unlink()
    source.lose_log()
    source.run("UPDATE shop.t SET val = -val WHERE id > 0")
    pipeline.connector.start()
    pipeline.catch_up()
    pipeline.catch_up()
    with writers(source):
        time.sleep(5)
    pipeline.catch_up()
    print("  with a new snapshot, after the connector's position was lost:")
    assert pipeline.count_wrong_keys("Arrival") == 0
    assert pipeline.count_wrong_keys("Position") == 0 or has_binlog
    by_position, by_arrival = pipeline.reports()
    assert ("LogStartedAgain" in str(by_position)) == has_binlog, by_position
    assert "warnings" not in by_arrival, by_arrival
    assert by_position["deadLetters"] == by_arrival["deadLetters"] == 0


def main() -> None:
    chsink, *names = sys.argv[1:]
    subprocess.run([HERE / "install", TOOLS], check=True)
    sources: dict[str, Callable[[Path], Source]] = {"postgres": Postgres, "mysql": MySql}
    for name in names or sources:
        with ExitStack() as running:
            folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
            folder.chmod(0o777)
            source = sources[name](folder)
            running.callback(source.server.stop)
            try:
                check(str(Path(chsink).resolve()), source, folder, running)
            except Exception:
                for log in folder.glob("*.log"):
                    print(f"== {log.name}\n{log.read_text()[-3000:]}", file=sys.stderr)
                raise


if __name__ == "__main__":
    main()
