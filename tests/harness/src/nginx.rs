//! A real nginx, with its default limits.

use std::fs;
use std::process::Command;

use crate::process::Process;

/// It is killed when dropped.
pub struct Nginx(Process);

impl Nginx {
    /// Starts one that passes every request on to `upstream`. `directives` go into its location.
    pub fn start(upstream: &str, directives: &str) -> Self {
        let mut process = Process::spawn(|directory, port| {
            let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
                .map(|module| format!("{module}_temp_path {module};"))
                .concat();
            let config = format!(
                "daemon off; master_process off; pid pid; error_log stderr; events {{}} \
                 http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port}; \
                 location / {{ {directives} proxy_http_version 1.1; proxy_pass {upstream}; }} }} }}"
            );
            fs::write(directory.join("nginx.conf"), config).unwrap();
            let mut command = Command::new("nginx");
            command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(directory);
            command
        });
        process.await_listening();
        Self(process)
    }

    /// The URL to use in place of the upstream's.
    pub fn url(&self) -> String {
        self.0.url()
    }
}
