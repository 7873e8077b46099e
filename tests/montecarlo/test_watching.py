"""A long check as its user meets it: in a terminal, in a pipe and in a notebook."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.slow

# Its 256 first trials outlast the second for which a bar stays hidden.
LONG_CHECK = """
import time
import theorykit as tk
verdict = tk.check(1, lambda rng: time.sleep(0.008) or rng.normal(1, 0.01), rng=0)
"""

ENDLESS_CHECK = """
import sys, time
import theorykit as tk

def trial(rng, log=sys.argv[1]):
    with open(log, "a") as file:
        file.write(".")
    time.sleep(0.002)
    return rng.normal(1, 1)

try:
    tk.check(1, trial, rng=0, n_jobs=int(sys.argv[2]))
except KeyboardInterrupt as interrupt:
    print(interrupt.partial.trials, interrupt.partial.estimate, interrupt.partial.stderr)
"""


def test_a_pipe_gets_nothing():
    done = subprocess.run([sys.executable, "-c", LONG_CHECK], capture_output=True, check=True)
    assert done.stdout == done.stderr == b""


def test_a_terminal_gets_a_bar():
    pty, termios = pytest.importorskip("pty"), pytest.importorskip("termios")
    screen, terminal = pty.openpty()
    if hasattr(termios, "tcsetwinsize"):
        termios.tcsetwinsize(terminal, (24, 80))
    shown = b""
    with subprocess.Popen([sys.executable, "-c", LONG_CHECK], stderr=terminal):
        os.close(terminal)
        with contextlib.suppress(OSError):
            while text := os.read(screen, 4096):
                shown += text
    os.close(screen)
    assert b"%|" in shown and b" trials" in shown


def test_a_notebook_gets_a_widget_and_a_typeset_verdict():
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    pytest.importorskip("ipywidgets")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(LONG_CHECK + "verdict")])
    nbclient.NotebookClient(notebook, timeout=300, kernel_name="python3").execute()
    bar, verdict = (output["data"] for output in notebook.cells[0].outputs)
    assert "application/vnd.jupyter.widget-view+json" in bar
    assert r"\textbf{agrees}" in verdict["text/latex"]


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a POSIX signal")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_real_ctrl_c_keeps_the_trials_that_ran(n_jobs, tmp_path):
    log = tmp_path / "trials"
    log.touch()
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS_CHECK, str(log), str(n_jobs)],
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while log.stat().st_size < 600 and process.poll() is None:
            time.sleep(0.05)
        # As a terminal does, to the workers too.
        os.killpg(process.pid, signal.SIGINT)
        trials, estimate, stderr = map(float, process.communicate(timeout=120)[0].split())
    assert 0.7 * log.stat().st_size < trials <= log.stat().st_size
    assert abs(estimate - 1) < 4 * stderr
