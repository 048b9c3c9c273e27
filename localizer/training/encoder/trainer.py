"""The optimization loop: epochs, validation, early stopping and the checkpoint."""

import json
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import batched
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import save
from torch import Tensor

from localizer.core.errors import DataError
from localizer.core.progress import Progress
from localizer.core.storage import create_storage_error, write_atomically
from localizer.encoding.adapter import Tensors, read_safetensors
from localizer.training.encoder.batches import BatchSampler, compute_contrastive_loss
from localizer.training.encoder.network import TrainableNetwork
from localizer.training.encoder.options import EncoderTrainingOptions
from localizer.training.encoder.validation import Scores

_WARMUP_STEPS = 40
_AVERAGE_DECAY = 0.99
_MAX_GRADIENT_NORM = 1.0
_MIN_MRR_GAIN = 0.001  # An epoch that gains less is a plateau.
_PLATEAU_FACTOR = 0.4  # Multiplies the learning rate.
_MAX_PLATEAUS = 3
_CHECKPOINT_INTERVAL_SECONDS = 120.0

type _Step = Sequence[tuple[int, Sequence[int]]]  # Each batch's sampler and report indices.


@dataclass
class TrainingState:
    """The field names are stored in checkpoints."""

    total_steps: int = 0
    epoch_steps: int = 0
    epoch_loss_sum: float = 0.0
    report_count: int = 0
    plateau_count: int = 0
    learning_curve: list[dict[str, float]] = field(default_factory=list)  # A row for each epoch.

    @property
    def has_converged(self) -> bool:
        return self.plateau_count >= _MAX_PLATEAUS


class AdapterTrainer:
    """Each step has its own seed, so a resumed run continues as an uninterrupted one would."""

    def __init__(
        self,
        network: TrainableNetwork,
        samplers: Sequence[BatchSampler],
        initial_factors: Tensors,
        options: EncoderTrainingOptions,
        run_directory: Path,
    ) -> None:
        self._network, self._samplers, self._options = network, samplers, options
        self._checkpoint_file = run_directory / "checkpoint.safetensors"
        self._factors = {
            name: factor.to(network.device, torch.float32, copy=True).requires_grad_()
            for name, factor in sorted(initial_factors.items())
        }
        # The moving average is validated and saved, since it has less noise from the last steps.
        self._average = {name: factor.detach().clone() for name, factor in self._factors.items()}
        self._optimizer = torch.optim.AdamW(self._factors.values(), fused=True)
        self._nearest_negatives: dict[int, Tensor] = {}  # By sampler, for this epoch.
        self.state = TrainingState()
        if self._checkpoint_file.exists():
            self._load_checkpoint()

    def train(
        self,
        validate: Callable[[str], Scores],
        on_best: Callable[[Tensors, Scores], None],
        progress: Progress,
    ) -> None:
        """Call `on_best` after each epoch that has the best validation MRR so far."""
        state = self.state
        while state.epoch_steps or not self._is_finished():  # A started epoch is always validated.
            epoch = len(state.learning_curve) + 1
            self._train_epoch(epoch, progress)
            self._network.set_factors(self._average)
            scores = validate(f"Validating epoch {epoch}")
            means = {name: float(values.mean()) for name, values in scores.items()}
            gain = means["MRR"] - max((row["MRR"] for row in state.learning_curve), default=-1)
            loss = state.epoch_loss_sum / state.epoch_steps
            state.learning_curve.append({"Reports": state.report_count, "Loss": loss, **means})
            state.plateau_count += gain < _MIN_MRR_GAIN
            state.epoch_steps, state.epoch_loss_sum = 0, 0.0
            self._nearest_negatives.clear()
            if gain > 0:
                on_best(self._average, scores)
            self._save_checkpoint()

    def _is_finished(self) -> bool:
        return (
            self.state.has_converged
            or len(self.state.learning_curve) >= self._options.max_epochs
            or self.state.total_steps >= self._options.max_steps
        )

    def _train_epoch(self, epoch: int, progress: Progress) -> None:
        generator = random.Random(epoch)
        batches = [
            (sampler_index, indices)
            for sampler_index, sampler in enumerate(self._samplers)
            for indices in sampler.split_epoch(generator)
        ]
        if not batches:
            raise DataError("No report is left to train on. Raise --weights or --max-rank.")
        generator.shuffle(batches)
        steps = list(batched(batches, self._options.batches_per_step, strict=False))
        remaining_steps = max(0, self._options.max_steps - self.state.total_steps)
        del steps[self.state.epoch_steps + remaining_steps :]
        task, saved_at = f"Training epoch {epoch}", time.monotonic()
        for step in steps[self.state.epoch_steps :]:
            progress(task, self.state.epoch_steps, len(steps))
            self._train_step(step)
            if time.monotonic() - saved_at >= _CHECKPOINT_INTERVAL_SECONDS:
                self._save_checkpoint()
                saved_at = time.monotonic()
        self._save_checkpoint()
        progress(task, len(steps), len(steps))

    def _train_step(self, step: _Step) -> None:
        state, options = self.state, self._options
        generator, batches = random.Random(state.total_steps), []
        self._network.set_factors(self._factors)
        for sampler_index, indices in step:
            sampler, negatives = self._samplers[sampler_index], self._nearest_negatives
            # Refreshing at a corpus's first batch spreads the cost between checkpoints.
            if options.model_negatives and sampler_index not in negatives:
                negatives[sampler_index] = sampler.find_nearest_negatives(generator)
            batches.append(sampler.sample_batch(indices, negatives.get(sampler_index), generator))
        loss = compute_contrastive_loss(batches, self._network, options.temperature)
        torch.autograd.backward(loss)

        state.total_steps += 1
        warmup = min(1, state.total_steps / _WARMUP_STEPS)
        learning_rate = options.learning_rate * warmup * _PLATEAU_FACTOR**state.plateau_count
        self._optimizer.param_groups[0]["lr"] = learning_rate
        torch.nn.utils.clip_grad_norm_(self._factors.values(), _MAX_GRADIENT_NORM)
        self._optimizer.step()
        self._optimizer.zero_grad()
        decay = min(_AVERAGE_DECAY, state.total_steps / (state.total_steps + 10))
        for name, factor in self._factors.items():
            self._average[name].lerp_(factor.detach(), 1 - decay)
        state.epoch_steps += 1
        state.epoch_loss_sum += loss.item()
        state.report_count += sum(len(indices) for _, indices in step)

    def _save_checkpoint(self) -> None:
        tensors = {f"negatives/{index}": t for index, t in self._nearest_negatives.items()}
        for name, factor in self._factors.items():
            fields = {"factor": factor, "average": self._average[name]}
            fields |= self._optimizer.state[factor]
            tensors |= {f"{name}/{key}": tensor.detach().cpu() for key, tensor in fields.items()}
        metadata = {"state": json.dumps(asdict(self.state))}
        write_atomically(self._checkpoint_file, save(tensors, metadata))

    def _load_checkpoint(self) -> None:
        try:
            tensors, state = read_safetensors(self._checkpoint_file, "state")
        except (OSError, SafetensorError) as error:
            hint = "Delete it to train from the start."
            raise create_storage_error(error, self._checkpoint_file, hint) from error
        self.state, groups = TrainingState(**state), dict[str, dict[str, Tensor]]()
        for full_key, tensor in tensors.items():
            name, _, key = full_key.partition("/")
            groups.setdefault(name, {})[key] = tensor
        self._nearest_negatives = {int(key): t for key, t in groups.get("negatives", {}).items()}
        for name, factor in self._factors.items():
            factor.detach().copy_(groups[name].pop("factor"))
            self._average[name].copy_(groups[name].pop("average"))
        moments = dict(enumerate(groups[name] for name in self._factors))
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
