//! `mcp`, spoken to in plain JSON-RPC. `.ci/web` also drives it with the official client.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::run::WOBBLY;
use crate::support::{Project, entry, is_running, wait_until};

struct Client {
    server: Child,
    answers: BufReader<ChildStdout>,
    id: u32,
}

impl Client {
    fn start(project: &Project) -> Self {
        let mut server = project
            .flaky_command(&["mcp"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut client =
            Self { answers: BufReader::new(server.stdout.take().unwrap()), server, id: 0 };
        client.ask("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "tests", "version": "1"}}));
        client.send(json!({"method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.id += 1;
        self.send(json!({"id": self.id, "method": method, "params": params}));
        let mut answers = (&mut self.answers)
            .lines()
            .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        answers.find(|answer| answer["id"] == self.id).unwrap()["result"].take()
    }

    /// The final answer, however long it takes.
    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let answer = self.ask("tools/call", json!({"name": tool, "arguments": arguments}));
        match answer["structuredContent"].get("handle") {
            Some(handle) => self.call("wait", json!({"handle": handle})),
            None => answer,
        }
    }

    fn leave(mut self) {
        drop(self.server.stdin.take());
        assert!(self.server.wait().unwrap().success());
    }
}

#[test]
fn tools_answer_with_the_commands_documents() {
    let project = Project::cargo(WOBBLY);
    let mut client = Client::start(&project);
    let tools = client.ask("tools/list", json!({}));
    let names: Vec<_> = tools["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap())
        .collect();
    assert_eq!(
        names,
        ["cancel", "diagnose", "repeat", "run", "status", "stress", "verify", "wait"]
    );

    assert_eq!(
        entry(&client.call("run", json!({"package": "shop"}))["structuredContent"], "wobbly")["verdict"],
        "flaky"
    );
    assert_eq!(client.call("status", json!({}))["structuredContent"], project.json(&["status"], 0));
    assert_eq!(client.call("status", json!({"test": "--help"}))["isError"], true);
    assert_eq!(client.call("wait", json!({"handle": "call-99"}))["isError"], true);

    project.write("src/lib.rs", "not rust");
    let unbuilt = client.call("run", json!({}));
    assert!(
        unbuilt["structuredContent"]["log"].as_str().unwrap().contains("not rust"),
        "{unbuilt}"
    );
    client.leave();
}

#[test]
fn cancelling_a_request_or_leaving_ends_its_tests() {
    let project = Project::cargo(crate::run::WAITS);
    let mut client = Client::start(&project);
    let start = |client: &mut Client, id: u32| {
        client.send(
            json!({"id": id, "method": "tools/call", "params": {"name": "run", "arguments": {}}}),
        );
        crate::run::waiting_test(&project)
    };
    let pid = start(&mut client, 100);
    // If the build took long, the request has been answered with a handle, which is cancelled too.
    client.send(json!({"method": "notifications/cancelled", "params": {"requestId": 100}}));
    assert_eq!(
        client.call("cancel", json!({"handle": "call-1"}))["structuredContent"]["state"],
        "cancelled"
    );
    wait_until("the test has ended", || !is_running(&pid));

    let pid = start(&mut client, 101);
    client.leave();
    wait_until("the test has ended", || !is_running(&pid));
}
