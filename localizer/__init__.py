"""Finds the files and methods that an issue's fix is most likely to change."""

# The lazy imports keep `--help` fast, and numpy and torch out of the webhook receiver.
from localizer.core.errors import (
    DamagedCacheError,
    DataError,
    EncoderError,
    FetchError,
    LlmError,
    LocalizerError,
    ModelError,
    ReportError,
    RepositoryError,
    StorageError,
    TooLargeError,
)
lazy from localizer.api import Localizer
lazy from localizer.core.hit_rates import (
    HitCounts,
    PairedRates,
    count_by_threshold,
    is_confident,
    is_hit,
)
lazy from localizer.core.issues import FixedReport, PastIssue
lazy from localizer.core.progress import EMBEDDING_TASK, Progress, quiet_model_libraries
lazy from localizer.core.results import (
    NO_EVIDENCE,
    SEMANTIC_REASON,
    FileSuggestion,
    Head,
    LaterFix,
    LlmAssessment,
    Localization,
    MethodSuggestion,
    Place,
    Replayed,
    SuspectCommit,
)
lazy from localizer.core.settings import is_loopback
lazy from localizer.core.stderr_progress import StderrProgress
lazy from localizer.core.storage import data_home, translate_storage_errors
lazy from localizer.core.text import title_and_body
lazy from localizer.encoding.encoder import Encoder
lazy from localizer.git.mirror import mirror
lazy from localizer.llm.endpoint import ChatEndpoint, Completion
lazy from localizer.llm.language_model import LanguageModel
lazy from localizer.llm.probe import probe_endpoint
lazy from localizer.llm.prompt import Prompt
lazy from localizer.llm.settings import LlmSettings
lazy from localizer.llm.store import LlmUsage
lazy from localizer.ranking.bundle import Bundle
lazy from localizer.training.example_cache import prune_examples
lazy from localizer.training.lesson import Lesson
lazy from localizer.training.llm_calibration import fit_llm_calibration

__all__ = [
    "EMBEDDING_TASK",
    "NO_EVIDENCE",
    "SEMANTIC_REASON",
    "Bundle",
    "ChatEndpoint",
    "Completion",
    "DamagedCacheError",
    "DataError",
    "Encoder",
    "EncoderError",
    "FetchError",
    "FileSuggestion",
    "FixedReport",
    "Head",
    "HitCounts",
    "LanguageModel",
    "LaterFix",
    "Lesson",
    "LlmAssessment",
    "LlmError",
    "LlmSettings",
    "LlmUsage",
    "Localization",
    "Localizer",
    "LocalizerError",
    "MethodSuggestion",
    "ModelError",
    "PairedRates",
    "PastIssue",
    "Place",
    "Progress",
    "Prompt",
    "Replayed",
    "ReportError",
    "RepositoryError",
    "StderrProgress",
    "StorageError",
    "SuspectCommit",
    "TooLargeError",
    "count_by_threshold",
    "data_home",
    "fit_llm_calibration",
    "is_confident",
    "is_hit",
    "is_loopback",
    "mirror",
    "probe_endpoint",
    "prune_examples",
    "quiet_model_libraries",
    "title_and_body",
    "translate_storage_errors",
]
