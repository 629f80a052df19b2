"""Give an AWS cluster's workers the image that its head runs. Usage: pin_image.py CONFIG HEAD_INSTANCE_ID

The role that Ray gives the head may not look up `resolve:ssm:` names, and a newer image could bring another Python.
"""

import json
import sys
from pathlib import Path

import boto3

from hcan.files import write_text


def pin_image(path: Path, head_id: str) -> None:
    config = json.loads(path.read_bytes())
    kinds = config["available_node_types"]
    named = kinds[config["head_node_type"]]["node_config"]["ImageId"]
    image = boto3.resource("ec2", config["provider"]["region"]).Instance(head_id).image_id
    for name, kind in kinds.items():
        if name != config["head_node_type"] and kind["node_config"]["ImageId"] == named:
            kind["node_config"]["ImageId"] = image
    write_text(path, json.dumps(config))


if __name__ == "__main__":
    pin_image(Path(sys.argv[1]), sys.argv[2])
