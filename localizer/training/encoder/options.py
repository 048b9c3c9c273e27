"""The options of `train-encoder`. The command line reads them before torch is imported."""

from dataclasses import dataclass, field
from typing import Any

COMMITS_PER_REPOSITORY = 400
VALIDATION_SAMPLE = 100


def _define_option(default: float, description: str, *, minimum: int = 1) -> Any:
    return field(default=default, metadata={"help": description, "minimum": minimum})


@dataclass(frozen=True)
class EncoderTrainingOptions:
    __qualname__ = "TrainingOptions"  # The `repr` is part of the key of stored runs.

    max_epochs: int = _define_option(30, "stop after this many epochs, converged or not")
    max_steps: int = _define_option(1_000_000, "stop and validate after this many steps")
    rank: int = _define_option(32, "the rank of the adapter")
    layers: int = _define_option(8, "adapt this many of the last layers")
    learning_rate: float = _define_option(6e-4, "AdamW's initial learning rate")
    temperature: float = _define_option(0.02, "the temperature of the contrastive loss")
    batch_size: int = _define_option(16, "reports of one repository that share their negatives")
    batches_per_step: int = _define_option(1, "batches in each step of the optimizer")
    text_format: str = field(
        default="words-1",
        metadata={"help": "the input text format", "choices": ("code-2", "words-1")},
    )
    report_tokens: int = _define_option(256, "the token limit of a report", minimum=8)
    function_tokens: int = _define_option(64, "the token limit of a function", minimum=8)
    max_rank: int = _define_option(64, "drop a pair that no first stage ranks this high")
    positives: int = _define_option(1, "changed functions sampled for each report")
    siblings: int = _define_option(1, "negatives sampled from the changed files", minimum=0)
    lexical_negatives: int = _define_option(2, "negatives sampled from the first stage", minimum=0)
    model_negatives: int = _define_option(2, "negatives sampled by cosine similarity", minimum=0)
