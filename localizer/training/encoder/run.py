"""One training run, from cached corpora to an adapter and its comparison with the base encoder."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from localizer.core.errors import DataError, StorageError
from localizer.core.progress import Progress
from localizer.core.storage import compute_cache_key, create_private_directory, write_atomically
from localizer.encoding.adapter import Adapter, AdapterManifest, Tensors, compute_fingerprint
from localizer.encoding.encoder import Encoder, load_model
from localizer.encoding.text_formats import CODE_FORMAT
from localizer.training.encoder import validation
from localizer.training.encoder.batches import BatchSampler
from localizer.training.encoder.corpus import TrainingCorpus
from localizer.training.encoder.network import TrainableNetwork
from localizer.training.encoder.options import EncoderTrainingOptions
from localizer.training.encoder.sources import DataSplit
from localizer.training.encoder.trainer import AdapterTrainer, TrainingState


class EncoderTrainingResult(NamedTuple):
    adapter_file: Path
    state: TrainingState
    base_scores: validation.Scores  # With the base encoder's own text format.
    adapter_scores: validation.Scores


def run_training(
    split: DataSplit,
    initial_adapter: Adapter | None,
    options: EncoderTrainingOptions,
    work_directory: Path,
    progress: Progress,
) -> EncoderTrainingResult:
    """Start or resume the run that the inputs identify, apart from `max_epochs` and `max_steps`."""
    encoder_name = Encoder().name
    network = load_model(encoder_name, initial_adapter, TrainableNetwork)
    if initial_adapter:
        initial_adapter.check_base(network.base_weights)
        factors = initial_adapter.factors
    else:
        factors = network.create_factors(options.rank, options.layers)
    training_files = [(s.get_cache_file(work_directory), weight) for s, weight in split.training]
    validation_files = [source.get_cache_file(work_directory) for source in split.validation]
    fingerprint = compute_fingerprint(network.base_weights)
    run_key = compute_cache_key(
        compute_cache_key(fingerprint, [file.name for file in validation_files]),
        [(file.name, weight) for file, weight in training_files],
        initial_adapter and initial_adapter.compute_digest(),
        replace(options, max_epochs=0, max_steps=0),
    )
    directory = create_private_directory(work_directory / "runs" / run_key[:12])
    adapter_file, scores_file = directory / "adapter.safetensors", directory / "scores.json"
    try:
        lock = FileLock(directory / "lock", blocking=False).acquire()
    except Timeout:
        raise StorageError(f"Another process is training in {directory}. Stop it first.") from None
    with lock:
        samplers = []
        for done, (file, weight) in enumerate(training_files, 1):
            samplers.append(BatchSampler(TrainingCorpus.read(file), weight, network, options))
            progress("Tokenizing", done, len(training_files))
        repositories = {sampler.repo for sampler in samplers if sampler.reports}
        if not repositories:
            raise DataError("No row of DATA changed a source function. Check its lines and commit.")
        repositories.update(initial_adapter.manifest.repositories if initial_adapter else ())
        manifest = AdapterManifest(
            encoder_name,
            None if Path(encoder_name).is_dir() else network.files.compute_revision(),
            compute_fingerprint(network.base_weights, factors),
            options.text_format,
            options.report_tokens,
            options.function_tokens,
            sorted(repositories),
            initial_adapter.manifest.runs if initial_adapter else [],
        )
        trainer = AdapterTrainer(network, samplers, factors, options, directory)
        validator = validation.AdapterValidator(validation_files, network, work_directory, progress)

        def save_best(best_factors: Tensors, scores: validation.Scores) -> None:
            run = {"options": asdict(options), "epochs": trainer.state.learning_curve}
            adapter = Adapter(replace(manifest, runs=[*manifest.runs, run]), best_factors)
            write_atomically(adapter_file, adapter.to_bytes())
            validation.write_scores(scores_file, scores)

        validate = partial(validator.compute_scores, manifest.get_text_format())
        trainer.train(validate, save_best, progress)
        network.set_factors({})
        base_scores = validator.compute_scores(CODE_FORMAT, "Validating the base")
        adapter_scores = validation.read_scores(scores_file)
    return EncoderTrainingResult(adapter_file, trainer.state, base_scores, adapter_scores)
