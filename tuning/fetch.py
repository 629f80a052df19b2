"""Copy the studies from a cluster's head into runs/ here, and into MLflow here. It can be repeated at any time."""

import shlex
import subprocess
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from hcan.cli import Answer, Parser, run, user_path
from hcan.errors import UserError

VANISHED_FILES = 24  # rsync's status where a running command has replaced a file meanwhile


def fetch(arguments: Namespace) -> Answer:
    from hcan.folders import RUNS, STUDY_FILE
    from tuning.copies import adopt_copy
    from tuning.report import replay

    home, head = arguments.to or RUNS, head_login(arguments.cluster)
    home.mkdir(parents=True, exist_ok=True)
    folders, refusals = [], []
    with TemporaryDirectory(prefix=".partial-", dir=home) as scratch:
        download(head, arrived := Path(scratch, "head", "runs"), home)
        for copy in sorted(header.parent for header in arrived.rglob(STUDY_FILE)):
            try:
                adopt_copy(copy, folder := home / copy.relative_to(arrived))
                folders.append(folder)
            except UserError as error:
                refusals.append(str(error))
    if not folders and not refusals:
        raise UserError("The head has no study in ~/runs.")
    store = replay(folders)
    text = "\n".join([*(f"Study:  {folder}" for folder in folders), f"MLflow: {store}  (run `mlflow ui`)"])
    if refusals:
        raise UserError("\n".join([*refusals, *([text] if folders else [])]))
    return Answer({"studies": list(map(str, folders)), "mlflow": store}, text)


def head_login(cluster: Path) -> tuple[str, list[str]]:
    """user@host, and the ssh command that Ray itself would use."""
    from ray.autoscaler import sdk
    from ray.autoscaler._private.command_runner import SSHOptions

    from hcan.files import read_yaml

    config = read_yaml(cluster)
    if not {"cluster_name", "provider", "auth"} <= config.keys():
        raise UserError(f"{cluster} is not a file for `ray up`: it needs cluster_name, provider and auth.")
    provider = config["provider"]
    try:
        # A listed head answers even after `ray down`, and whatever Ray has forgotten since this machine restarted.
        host = provider.get("external_head_ip") or provider.get("head_ip") or sdk.get_head_node_ip(str(cluster))
        auth = config["auth"] if "head_ip" in provider else sdk.bootstrap_config(config)["auth"]
    except Exception as error:  # each cloud has errors of its own
        raise UserError(f"Could not find the head of {cluster}. If it is down, run `ray up` first. {error}") from None
    options = SSHOptions(auth.get("ssh_private_key"), ProxyCommand=auth.get("ssh_proxy_command"), LogLevel="ERROR")
    return f"{auth['ssh_user']}@{host}", ["ssh", *options.to_ssh_options_list(timeout=30)]


def download(head: tuple[str, list[str]], target: Path, earlier: Path) -> None:
    """Files that are unchanged since `earlier` was fetched do not travel again."""
    login, ssh = head
    target.parent.mkdir()
    options = ["-rtz", "--exclude=.partial-*", "--exclude=.lock", f"--link-dest={earlier.resolve()}"]
    line = ["rsync", *options, "--rsh", shlex.join(ssh), "--", f"{login}:runs/", str(target.resolve())]
    done = subprocess.run(line, capture_output=True, text=True)
    if done.returncode not in (0, VANISHED_FILES):
        raise UserError(f"Could not copy ~/runs from {login}. Nothing here has changed.\n{done.stderr.strip()}")


if __name__ == "__main__":
    parser = Parser("tuning.fetch", __doc__)
    parser.add_argument("cluster", type=user_path, metavar="FILE", help="the file that `ray up` was given")
    parser.add_argument("--to", type=user_path, metavar="DIR", help="in place of runs/")
    run(parser, fetch)
