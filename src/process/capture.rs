//! Running one child to its end, within limits, leaving nothing behind.

use std::io::{Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::{Limits, interrupt, platform, progress, variables};
use crate::model::Problem;

/// How often a quiet child is checked for a timeout or Ctrl-C.
const TICK: Duration = Duration::from_millis(10);
/// How long to wait for the end of the output when a stray process still holds the pipe.
const DRAIN: Duration = Duration::from_millis(250);
/// nextest gives its tests ten seconds to end; it needs a little more to report.
const GRACE: Duration = Duration::from_secs(12);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It ended by itself, or by a signal that was not ours.
    Exited,
    TimedOut,
    TooMuchOutput,
    Interrupted,
    /// The caller's `cancel` asked for it.
    Cancelled,
}

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub ending: Ending,
    pub duration: Duration,
    /// With [`Job::merged`], both streams.
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Finished {
    pub fn success(&self) -> bool {
        self.ending == Ending::Exited && self.status.success()
    }

    pub fn stdout_text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.stdout)
    }

    pub fn stderr_text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.stderr)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Capture,
    Inherit,
    /// Standard output goes to our standard error.
    ToStderr,
    /// Standard error goes into the pipe of standard output.
    ToStdout,
}

type Watcher<'a> = Box<dyn FnMut(Stream, &[u8]) + 'a>;

/// A command and how to run it. By default it gets no input and its own process group, both its
/// streams are captured, and the first Ctrl-C kills it with everything that it started. So does
/// our own death.
pub struct Job<'a> {
    command: Command,
    input: Option<Vec<u8>>,
    out: Route,
    err: Route,
    foreground: bool,
    graceful: bool,
    ends_daemons: bool,
    timeout: Option<Duration>,
    output_limit: usize,
    interrupts: u32,
    cancel: Option<&'a (dyn Fn() -> bool + Sync)>,
    watcher: Option<Watcher<'a>>,
}

enum Event {
    Data(Stream, Vec<u8>),
    Closed,
    Exited(Instant),
}

impl<'a> Job<'a> {
    pub fn new(mut command: Command) -> Self {
        variables::set(&mut command);
        Self {
            command,
            input: None,
            out: Route::Capture,
            err: Route::Capture,
            foreground: false,
            graceful: false,
            ends_daemons: Limits::current().ends_daemons,
            timeout: Limits::current().timeout,
            output_limit: usize::MAX,
            interrupts: 1,
            cancel: None,
            watcher: None,
        }
    }

    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = Some(bytes.into());
        self
    }

    /// Captures both streams as one, in the order written.
    pub fn merged(mut self) -> Self {
        self.err = Route::ToStdout;
        self
    }

    /// Leaves the child our terminal: input, standard error and process group. Implies `graceful`.
    pub fn foreground(mut self) -> Self {
        (self.foreground, self.graceful, self.err) = (true, true, Route::Inherit);
        self
    }

    /// Shows standard error as it comes, and keeps it too.
    pub fn tee_stderr(mut self, kept: &'a mut Vec<u8>) -> Self {
        self.err = Route::Capture;
        self.watch(|_, bytes| {
            kept.extend_from_slice(bytes);
            let _ = std::io::stderr().write_all(bytes);
        })
    }

    /// Shows standard output on the given stream of ours instead of capturing it.
    pub fn show_stdout(mut self, on: Stream) -> Self {
        self.out = if on == Stream::Out { Route::Inherit } else { Route::ToStderr };
        self
    }

    /// To stop it, asks first and waits: a runner has children of its own to end.
    pub fn graceful(mut self) -> Self {
        self.graceful = true;
        self
    }

    /// Also ends what the child leaves running outside its group. That is for each run of a test
    /// after its first: those would pile up daemons, whereas the first may start one for all to use.
    pub fn ends_daemons(mut self, wanted: bool) -> Self {
        self.ends_daemons = wanted;
        self
    }

    pub fn timeout(mut self, limit: Option<Duration>) -> Self {
        self.timeout = limit.or(self.timeout);
        self
    }

    /// Stops it once it has written more than this.
    pub fn output_limit(mut self, bytes: usize) -> Self {
        self.output_limit = bytes;
        self
    }

    /// Lets it finish after the first Ctrl-C; the second stops it.
    pub fn outlasts_first_interrupt(mut self) -> Self {
        self.interrupts = 2;
        self
    }

    /// Stops it as soon as `wanted` returns true.
    pub fn cancel(mut self, wanted: &'a (dyn Fn() -> bool + Sync)) -> Self {
        self.cancel = Some(wanted);
        self
    }

    /// Hands output to `watcher` as it comes, instead of keeping it.
    pub fn watch(mut self, watcher: impl FnMut(Stream, &[u8]) + 'a) -> Self {
        self.watcher = Some(Box::new(watcher));
        self
    }

    /// Returns standard output, or an error with standard error if the child did not succeed.
    pub fn output(self) -> Result<Vec<u8>> {
        let program = self.command.get_program().display().to_string();
        let finished = self.run()?;
        interrupt::check()?;
        if !finished.success() {
            let status = platform::describe(finished.status);
            bail!("`{program}` ended with {status}\n{}", finished.stderr_text().trim_end());
        }
        Ok(finished.stdout)
    }

    /// The same as text.
    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.output()?).into_owned())
    }

    pub fn run(self) -> Result<Finished> {
        // The child writes to our terminal, which the line must leave to it.
        if self.foreground { progress::hidden(|| self.run_to_end()) } else { self.run_to_end() }
    }

    fn run_to_end(mut self) -> Result<Finished> {
        interrupt::watch();
        let mut guard = platform::Guard::new(self.ends_daemons);
        let started = Instant::now();
        let (sender, events) = mpsc::sync_channel(64);
        let (mut child, mut open) = self.spawn(&sender, &mut guard)?;
        let mut guard = Some(guard);
        platform::notify_exit(&child, move || drop(sender.send(Event::Exited(Instant::now()))));

        let (mut stdout, mut stderr, mut written) = (Vec::new(), Vec::new(), 0usize);
        let (mut ending, mut asked, mut exited) = (Ending::Exited, None, None::<Instant>);
        let mut drained = Duration::ZERO;
        while exited.is_none() || (open > 0 && drained < DRAIN) {
            let waiting = Instant::now();
            let event = events.recv_timeout(TICK);
            if exited.is_some() {
                drained += waiting.elapsed();
            }
            match event {
                Ok(Event::Data(stream, bytes)) => {
                    written = written.saturating_add(bytes.len());
                    match (&mut self.watcher, stream) {
                        (Some(watcher), _) => watcher(stream, &bytes),
                        _ if ending == Ending::TooMuchOutput => {}
                        (None, Stream::Out) => stdout.extend(bytes),
                        (None, Stream::Err) => stderr.extend(bytes),
                    }
                }
                Ok(Event::Closed) => open -= 1,
                Ok(Event::Exited(at)) => {
                    exited = Some(at);
                    // A daemon may hold the pipes, so it is ended before they are drained.
                    guard
                        .take()
                        .map(|guard| guard.reap(&mut child, self.foreground))
                        .transpose()?;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            if let Some(guard) = &mut guard {
                guard.tend(&child, self.foreground);
            }
            if ending == Ending::Exited {
                ending =
                    self.reason_to_stop(exited.unwrap_or_else(Instant::now) - started, written);
            }
            if let Some(guard) = guard.as_mut().filter(|_| ending != Ending::Exited)
                && !self.may_end_by_itself(&child, &mut asked)
            {
                guard.kill_tree(&mut child);
            }
        }
        if ending == Ending::TimedOut {
            Limits::note_timeout();
        }
        let status = child.wait()?;
        let duration = exited.unwrap_or_else(Instant::now) - started;
        Ok(Finished { status, ending, duration, stdout, stderr })
    }

    fn reason_to_stop(&self, elapsed: Duration, written: usize) -> Ending {
        if interrupt::count() >= self.interrupts {
            Ending::Interrupted
        } else if written > self.output_limit {
            Ending::TooMuchOutput
        } else if self.timeout.is_some_and(|limit| elapsed > limit) {
            Ending::TimedOut
        } else if self.cancel.is_some_and(|wanted| wanted()) {
            Ending::Cancelled
        } else {
            Ending::Exited
        }
    }

    /// Asks a graceful child to end, and tells whether it still has time to. `asked` is when that was,
    /// and how many interrupts had come by then.
    fn may_end_by_itself(&self, child: &Child, asked: &mut Option<(Instant, u32)>) -> bool {
        if asked.is_none() && self.graceful && platform::ask_to_end(child, self.foreground) {
            *asked = Some((Instant::now(), interrupt::count()));
        }
        asked.is_some_and(|(since, count)| since.elapsed() <= GRACE && interrupt::count() <= count)
    }

    /// Returns the child and the number of pipes being read.
    fn spawn(
        &mut self,
        events: &SyncSender<Event>,
        guard: &mut platform::Guard,
    ) -> Result<(Child, usize)> {
        // Taking the command drops our copies of the pipes' write ends when this returns.
        let mut command = std::mem::replace(&mut self.command, Command::new(""));
        let mut pipes = Vec::new();
        command.stdin(match (&self.input, self.foreground) {
            (Some(_), _) => Stdio::piped(),
            (None, true) => Stdio::inherit(),
            (None, false) => Stdio::null(),
        });
        if self.out == Route::Capture {
            let (reader, writer) = std::io::pipe()?;
            if self.err == Route::ToStdout {
                command.stderr(writer.try_clone()?);
            }
            command.stdout(writer);
            pipes.push((Stream::Out, reader));
        } else if self.out == Route::ToStderr {
            command.stdout(std::io::stderr());
        }
        if self.err == Route::Capture {
            let (reader, writer) = std::io::pipe()?;
            command.stderr(writer);
            pipes.push((Stream::Err, reader));
        }
        if !self.foreground {
            platform::own_group(&mut command);
        }
        let mut child = command.spawn().map_err(|error| {
            let program = command.get_program().display();
            Problem::cannot_start(format!("cannot start `{program}`: {error}"))
        })?;
        guard.cover(&child, self.graceful);
        if let Some((mut stdin, input)) = child.stdin.take().zip(self.input.take()) {
            // A child that stops reading early has only lost interest.
            thread::spawn(move || drop(stdin.write_all(&input)));
        }
        let open = pipes.len();
        for (stream, reader) in pipes {
            let events = events.clone();
            thread::spawn(move || forward(stream, reader, &events));
        }
        Ok((child, open))
    }
}

fn forward(stream: Stream, mut reader: impl Read, events: &SyncSender<Event>) {
    let mut buffer = [0; 16 * 1024];
    loop {
        match reader.read(&mut buffer) {
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => return drop(events.send(Event::Closed)),
            Ok(n) if events.send(Event::Data(stream, buffer[..n].to_vec())).is_err() => return,
            Ok(_) => {}
        }
    }
}
