"""One command's use of Ray. It connects when a unit first needs it, so a finished study answers at once."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from hcan.data.features import Features
from hcan.encoder.cache import Encoding, encode_here
from tuning.connection import PRIVATE, connect, find_address
from tuning.shares import Resources
from tuning.variables import set_all_variables

if TYPE_CHECKING:
    from tuning.pool import Pool


class Cluster:
    def __init__(self, resources: Resources, exits: ExitStack) -> None:
        self.resources, self._exits = resources, exits

    @cached_property
    def address(self) -> str:
        return find_address(self.resources.address)

    @cached_property
    def pool(self) -> "Pool":
        """Refuses resources that no machine can give."""
        set_all_variables()
        self._exits.enter_context(connect(self.address))
        from tuning.pool import Pool  # after `connect`, which has to import Ray first

        return Pool(self.resources, is_private=self.address == PRIVATE)

    def encode(self, job: Encoding, encoder_folder: Path) -> Features:
        """On a cluster's GPU if trials use them, and otherwise where the command runs."""
        if self.address == PRIVATE or not self.pool.on_gpus:
            return encode_here(job, encoder_folder)
        from tuning.remote_encoder import encode_on_gpu

        self.pool.await_machines()
        return encode_on_gpu(job, encoder_folder)
