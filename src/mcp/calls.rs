//! Calls in progress. Each is this binary in a process of its own, so that nothing a test prints can
//! reach the protocol's stream, and cancelling one ends just its tests.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use rmcp::model::CallToolResult;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Caller, answer};
use crate::model::{Secrets, text};
use crate::process::{Ending, Job, Stream};

/// Clients give up on a call after half a minute or so.
const PATIENCE: Duration = Duration::from_secs(20);
/// How much of the end of a failed command's log comes with its error.
const LOG_BYTES: usize = 6_000;

struct Call {
    cancelled: Arc<AtomicBool>,
    answer: watch::Receiver<Option<CallToolResult>>,
    thread: JoinHandle<()>,
}

#[derive(Clone)]
pub struct Calls {
    common: Vec<String>,
    /// A handle is a place in this list, counted from 1.
    all: Arc<Mutex<Vec<Call>>>,
}

impl Calls {
    pub fn new(common: Vec<String>) -> Self {
        Self { common, all: Arc::default() }
    }

    fn all(&self) -> MutexGuard<'_, Vec<Call>> {
        self.all.lock().expect("nothing panics while it holds the list")
    }

    fn with<T>(&self, handle: &str, work: impl FnOnce(&Call) -> T) -> Option<T> {
        self.all()
            .get(handle.strip_prefix("call-")?.parse::<usize>().ok()?.checked_sub(1)?)
            .map(work)
    }

    pub async fn start(&self, arguments: Vec<String>, caller: Caller) -> CallToolResult {
        let arguments = [self.common.clone(), arguments].concat();
        let (cancelled, (sender, answer)) =
            (Arc::new(AtomicBool::new(false)), watch::channel(None));
        let wanted = Arc::clone(&cancelled);
        let thread = std::thread::spawn(move || {
            let answer = execute(&arguments, &|| wanted.load(Ordering::SeqCst));
            sender.send_replace(Some(answer.unwrap_or_else(|error| failure(format!("{error:#}")))));
        });
        let handle = {
            let mut all = self.all();
            all.push(Call { cancelled, answer, thread });
            format!("call-{}", all.len())
        };
        self.wait(&handle, caller).await
    }

    pub async fn wait(&self, handle: &str, caller: Caller) -> CallToolResult {
        let Some(mut answer) = self.with(handle, |call| call.answer.clone()) else {
            return failure(format!("no call has the handle `{handle}`"));
        };
        tokio::select! {
            Ok(answer) = answer.wait_for(Option::is_some) => return answer.clone().unwrap_or_default(),
            () = caller.ct.cancelled() => self.cancel(handle),
            () = tokio::time::sleep(PATIENCE) => {}
        }
        CallToolResult::structured(json!({
            "state": "running",
            "handle": handle,
            "next": "call `wait` with this handle, or `cancel`",
        }))
    }

    pub fn cancel(&self, handle: &str) {
        self.with(handle, |call| call.cancelled.store(true, Ordering::SeqCst));
    }

    pub fn end_all(&self) {
        let calls = std::mem::take(&mut *self.all());
        calls.iter().for_each(|call| call.cancelled.store(true, Ordering::SeqCst));
        calls.into_iter().for_each(|call| drop(call.thread.join()));
    }
}

fn execute(arguments: &[String], cancelled: &(dyn Fn() -> bool + Sync)) -> Result<CallToolResult> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(arguments);
    let (mut document, mut log) = (Vec::new(), Vec::new());
    let job = Job::new(command).graceful().cancel(cancelled).watch(|stream, bytes| match stream {
        Stream::Out => document.extend(bytes),
        Stream::Err => {
            log.extend(bytes);
            log.drain(..log.len().saturating_sub(4 * LOG_BYTES));
        }
    });
    if job.run()?.ending != Ending::Exited {
        return Ok(CallToolResult::structured(json!({ "state": "cancelled" })));
    }
    let mut document: Value = serde_json::from_slice(&document)
        .unwrap_or_else(|_| json!({ "error": "it gave no result" }));
    answer::shorten(&mut document);
    // Red tests are an answer. Only a command that could not do its work is an error.
    if document.get("error").is_none_or(Value::is_null) {
        return Ok(CallToolResult::structured(document));
    }
    let log = String::from_utf8_lossy(&log);
    let log = text::strip_colour(&log);
    let log = Secrets::of_process().mask(&log);
    document["log"] = log[log.ceil_char_boundary(log.len().saturating_sub(LOG_BYTES))..].into();
    Ok(CallToolResult::structured_error(document))
}

fn failure(message: String) -> CallToolResult {
    CallToolResult::structured_error(json!({ "ok": false, "error": message }))
}
