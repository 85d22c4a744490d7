// Uses ClickHouse's JavaScript client as a program would, and prints what it is told.
//
//     node insert.cjs URL DATABASE PASSWORD insert|read
const { Readable } = require("node:stream");
const { createClient } = require("@clickhouse/client");

const [url, database, password, action] = process.argv.slice(2);
const connect = (more) => createClient({ url, database, username: "writer", password, ...more });

async function insert(client) {
  console.log(await client.ping(), await client.ping({ select: true }));
  const { meta, data, rows } = await (await client.query({ query: "DESCRIBE TABLE t" })).json();
  console.log(meta, data, rows);

  const table = "t";
  await client.insert({ table, values: [[1, "é\n\"", ["a"], "2025-03-04 12:00:00.123"], ["2", null, [], 0]] });
  await client.insert({ table, values: Readable.from([[3, "x"], [4, "y"]]), columns: ["id", "s"] });
  await client.insert({ table, values: [[5, ["b"], "2025-03-04 12:00:00"]], columns: { except: ["s"] } });
  await client.insert({ table, values: [{ id: 6, tags: ["c"] }], format: "JSONEachRow" });
  const withHeader = [["s", "id"], ["String", "UInt64"], ["z", 7]];
  await client.insert({ table, values: withHeader, format: "JSONCompactEachRowWithNamesAndTypes" });
  await client.command({
    query: "INSERT INTO t VALUES ({id:UInt64}, {s:String}, {tags:Array(String)}, {at:DateTime64(3)})",
    query_params: { id: 8, s: "it's\t\\", tags: ["'", "\\"], at: new Date(1741089600123) },
  });
  const compressing = connect({ compression: { request: true, response: true } });
  await compressing.insert({ table, values: [[9]], columns: ["id"] });
  await compressing.close();
}

async function read(client) {
  const query = "SELECT sum(id) + {more:UInt8} AS total FROM t";
  console.log(await (await client.query({ query, query_params: { more: 1 }, format: "JSONEachRow" })).json());
  await client.query({ query: "SELECT nothing" }).catch((error) => console.log(error.type));
}

const client = connect();
({ insert, read })[action](client).finally(() => client.close());
