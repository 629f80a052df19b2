import ipaddress
import os
import re
import socket
import subprocess
import sys

from tests.helpers import command_line

NEW_VARIABLES = """
import os, runpy, sys

def watch(event, arguments):
    if event == "os.putenv" and arguments[0] not in os.environb and "tuning.pool" in sys.modules:
        print("new variable", arguments[0], file=sys.stderr)

sys.addaudithook(watch)
runpy.run_module("tuning.search", run_name="__main__")
os.environ["THE_TESTS_OWN"] = ""
"""


def test_a_quarter_of_one_gpu_runs_four_trials_at_once(workspace, one_gpu):
    (workspace.path / "space.yaml").write_text(
        "loss.alpha: {low: 0, high: 1}\ntrain.epochs: 9999\ntrain.patience: 9999"
    )
    options = "--dataset toy.parquet --space space.yaml --trials 5 --gpus-per-trial 0.25 --seeds 1"
    probe = "import os, runpy, tuning.selection as s\n" + (
        "training = set()\n"
        "def watch(self, job, result):\n"
        "    training.add(job.trial)\n"
        "    if len(training) == 4:\n"
        "        import ray\n"
        "        print('trials', sorted(training), 'free GPU', ray.available_resources().get('GPU', 0))\n"
        "        raise KeyboardInterrupt\n"
        "s.Search.reason_to_stop = watch\n"
        "runpy.run_module('tuning.search', run_name='__main__')"
    )
    command = [sys.executable, "-c", probe, *options.split()]
    done = subprocess.run(command, cwd=workspace.path, env=one_gpu, capture_output=True, text=True, timeout=200)
    assert "4 at a time, each with 0.25 of a GPU" in done.stderr
    assert "trials [0, 1, 2, 3] free GPU 0" in done.stderr
    assert not workspace.study.records  # none of the four had ended


def test_no_environment_variable_is_added_while_ray_runs(tmp_path, make_encoder, empty_cache):
    """With --concurrency, Ray starts before the encoder, MLflow and Matplotlib are imported."""
    options = f"--dataset demo --encoder {make_encoder()} --set encoder.epochs=1 --trials 1 --seeds 1 --concurrency 1"
    env = {name: os.environ[name] for name in ("PATH", "HCAN_CACHE_DIR", "CUDA_VISIBLE_DEVICES", "RAY_ADDRESS")}
    command = [sys.executable, "-c", NEW_VARIABLES, *options.split(), "--set", "train.epochs=1"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=200)
    assert re.findall("new variable b'(.*)'", done.stderr) == ["THE_TESTS_OWN"], done.stderr


def test_a_gpu_that_is_not_there_is_refused(workspace):
    assert "Ray has none" in workspace.search("--gpus-per-trial", 0.5, fails=True).stderr


def test_an_address_that_does_not_answer_is_refused(workspace):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = workspace.search("--address", f"127.0.0.1:{closed.getsockname()[1]}", fails=True)
    assert "No Ray cluster answers" in done.stderr


def test_a_local_run_stays_on_loopback_and_out_of_the_home_folder(workspace, namespaces):
    """In a network namespace with an address to be tempted by and no route out, watching every system call."""
    home, trace = workspace.path / "home", workspace.path / "trace"
    home.mkdir()
    env = {name: os.environ[name] for name in ("PATH", "HCAN_CACHE_DIR", "CUDA_VISIBLE_DEVICES")} | {"HOME": str(home)}
    network = (
        "ip link set lo up && ip link add near type veth peer name far && ip address add 192.0.2.1/24 dev near"
        ' && ip link set near up && ip link set far up && exec "$@"'
    )
    namespace = ["unshare", "-rnpf", "--mount-proc", "--kill-child", "sh", "-c", network, "sh"]
    watch = ["strace", "-f", "--seccomp-bpf", "-o", trace, "-e", "trace=bind,connect,sendto,sendmmsg", "-s", "0"]
    search = command_line(*workspace.arguments("--trials", 1, "--seeds", 1))
    done = subprocess.run([*namespace, *watch, *search], cwd=workspace.path, env=env, capture_output=True, timeout=280)
    assert done.returncode == 0, done.stderr.decode()

    calls = re.findall(r'(\w+)\(.*?sin6?_port=htons\((\d+)\).*?"([^"]+)"', trace.read_text())
    assert {"bind", "connect"} <= {call for call, _, _ in calls}
    assert [call for call in calls if call[1] == "53" or not is_loopback(call[2])] == []
    assert list(home.iterdir()) == []


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_a_worker_with_other_code_trains_nothing_and_says_why(workspace):
    other = "import hcan, runpy; hcan.__version__ = '0.0'; runpy.run_module('tuning.search', run_name='__main__')"
    line = [sys.executable, "-c", other, *map(str, workspace.arguments()[1:])]
    done = subprocess.run(line, cwd=workspace.path, capture_output=True, text=True, timeout=200)
    assert re.search(r"error: Workers die as they start: .* and this command has 0\.0\+", done.stderr), done.stderr
    assert not workspace.study.records


def test_the_driver_holds_no_trial_of_tunes_once_it_has_ended(workspace):
    probe = "import gc, runpy, tuning.selection as s\n" + (
        "def watch(self, job, result):\n"
        "    if job.trial == 9:\n"
        "        gc.collect()\n"
        "        from ray.tune.experiment import Trial\n"
        "        print('held', sum(type(it) is Trial for it in gc.get_objects()))\n"
        "        raise KeyboardInterrupt\n"
        "s.Search.reason_to_stop = watch\n"
        "runpy.run_module('tuning.search', run_name='__main__')"
    )
    line = [sys.executable, "-c", probe, *map(str, workspace.arguments()[1:])]
    assert "held 1\n" in subprocess.run(line, cwd=workspace.path, capture_output=True, text=True, timeout=200).stderr
