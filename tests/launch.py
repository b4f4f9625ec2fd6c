"""Commands in processes of their own: one that can be killed, or real gloo ranks on loopback."""

import multiprocessing
import os
import resource
import signal
import socket
import subprocess
import sys
from pathlib import Path

from plangrad.pipelines.commands.cli import main

ROOT = Path(__file__).parents[1]


def launch_two(*arguments, nodes=1):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        *(sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"),
        *("--main_process_ip=127.0.0.1", f"--main_process_port={port}", "--rdzv_backend=static"),
        f"--num_machines={nodes}",
    ]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": loopback}
    started = [
        subprocess.Popen(
            [*command, f"--machine_rank={node}", *map(str, arguments)],
            cwd=ROOT,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for node in range(nodes)
    ]
    try:
        outputs = [process.communicate(timeout=400)[0] for process in started]
    finally:
        for process in started:
            process.terminate()
    assert [process.returncode for process in started] == [0] * nodes, "\n".join(outputs)


def _run(arguments, ready, file_size_limit):
    if file_size_limit:
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size_limit, file_size_limit))
        sys.stderr = open(arguments[2].removeprefix("out=") + ".log", "w")  # noqa: PTH123, SIM115
    ready.set()
    sys.exit(main(arguments))


def start(arguments, file_size_limit=None):
    # A fork server imports the libraries once, so that kills land in the work and not before it.
    context = multiprocessing.get_context("forkserver")
    stages = ("warmstart", "collect", "score", "train", "jobs.selection", "eval", "export")
    context.set_forkserver_preload([f"plangrad.pipelines.{stage}" for stage in stages])
    ready = context.Event()
    process = context.Process(target=_run, args=(arguments, ready, file_size_limit))
    process.start()
    assert ready.wait(200)
    return process


if __name__ == "__main__":
    # A command, which must leave none of gloo's threads: now and then they abort an exit.
    status = main()
    threads = [name.read_text() for name in Path("/proc/self/task").glob("*/comm")]
    assert not [name for name in threads if "gloo" in name], threads
    sys.exit(status)
