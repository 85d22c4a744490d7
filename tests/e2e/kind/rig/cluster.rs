//! kubectl and helm for what a user would type, and the plain API for looking.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use super::until;

/// Runs a program in the repository's root, and returns its output or its complaint.
pub fn run<'a>(
    program: &str,
    args: impl IntoIterator<Item = &'a str>,
    input: &str,
) -> Result<String, String> {
    let mut child = Command::new(program)
        .args(args)
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

#[track_caller]
pub fn helm(line: &str) {
    run("helm", line.split_whitespace(), "").unwrap();
}

pub fn name(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().to_owned()
}

/// The API, through a `kubectl proxy` on loopback. Polling with kubectl would starve a small node.
pub struct Cluster {
    proxy: Child,
    url: String,
    agent: ureq::Agent,
}

impl Cluster {
    pub fn connect() -> Self {
        let mut proxy = Command::new("kubectl")
            .args(["proxy", "--port=0"])
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut greeting = String::new();
        BufReader::new(proxy.stdout.as_mut().unwrap()).read_line(&mut greeting).unwrap();
        let url = format!("http://{}", greeting.split_whitespace().last().unwrap());
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent = config.timeout_global(Some(Duration::from_secs(30))).build().into();
        Self { proxy, url, agent }
    }

    /// Sends a GET, or a POST of `body`, and returns the reply's status and text. Status 0 means no
    /// reply.
    pub fn request(&self, path: &str, body: Option<&str>) -> (u16, String) {
        let url = format!("{}{path}", self.url);
        let response = match body {
            Some(body) => self.agent.post(url).send(body),
            None => self.agent.get(url).call(),
        };
        let read = response.and_then(|mut reply| {
            Ok((reply.status().as_u16(), reply.body_mut().read_to_string()?))
        });
        read.unwrap_or_else(|error| (0, error.to_string()))
    }

    /// Gets an object or a list, or null if there is none.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        match until(|| self.request(path, None), |(status, _)| matches!(status, 200 | 404)) {
            (200, body) => serde_json::from_str(&body).unwrap(),
            _ => Value::Null,
        }
    }

    #[track_caller]
    pub fn list(&self, namespace: &str, plural: &str, selector: &str) -> Vec<Value> {
        let mut list =
            self.get(&format!("{}?labelSelector={selector}", Self::path(namespace, plural)));
        serde_json::from_value(list["items"].take()).unwrap()
    }

    /// The metrics on a port of a pod.
    #[track_caller]
    pub fn metrics(&self, namespace: &str, pod: &str, port: u16) -> String {
        let path = Self::proxy_path(namespace, &format!("{pod}:{port}")) + "/metrics";
        until(|| self.request(&path, None), |(status, _)| *status == 200).1
    }

    /// Where the API passes requests on to `target`, which is `[SCHEME:]POD:PORT`.
    pub fn proxy_path(namespace: &str, target: &str) -> String {
        format!("{}/{target}/proxy", Self::path(namespace, "pods"))
    }

    pub fn path(namespace: &str, plural: &str) -> String {
        let group = match plural {
            "clickhousesinks" => "apis/chsink.dev",
            "deployments" | "statefulsets" => "apis/apps",
            "jobs" => "apis/batch",
            "leases" => "apis/coordination.k8s.io",
            "poddisruptionbudgets" => "apis/policy",
            _ => "api",
        };
        format!("/{group}/v1/namespaces/{namespace}/{plural}")
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.proxy.kill();
        let _ = self.proxy.wait();
    }
}
